"""Named pairs of a model's size and its training recipe."""

from dataclasses import dataclass

from pimae.reconstruction.intensity.autoencoder import Architecture
from pimae.reconstruction.learning.optimiser import Recipe


@dataclass(frozen=True)
class Preset:
    kind: str
    size: Architecture
    recipe: Recipe
    remembers: bool = False
    """Whether the model gets a memory, and trains on movies."""
    shipped: str | None = None
    """The weights that `--from shipped` stands for."""


_DEFAULT_RECIPE = Recipe(10_000, 16, 2.5e-3, restart_share=0.775)
FINE_TUNING = Recipe(steps=1000, batch_size=16, learning_rate=3e-4)
PRESETS = {
    "default": Preset("intensity", Architecture(), _DEFAULT_RECIPE, shipped="intensity"),
    "movie": Preset(
        "intensity", Architecture(), Recipe(10_000, 12, 2e-3), remembers=True, shipped="movie"
    ),
    "depth": Preset(
        "depth",
        Architecture(encoder_width=96, encoder_depth=1, decoder_width=96, heads=3),
        Recipe(3600, 8, 2.5e-3),
        shipped="depth",
    ),
    "pooling": Preset(
        "pooling",
        Architecture(
            encoder_width=64,
            encoder_depth=1,
            decoder_width=64,
            decoder_depth=1,
            heads=2,
            head_width=24,
        ),
        Recipe(12_000, 8, 3e-3),
        shipped="pooling",
    ),
    "small": Preset(
        "intensity",
        Architecture(
            encoder_width=32,
            encoder_depth=1,
            decoder_width=32,
            decoder_depth=1,
            heads=2,
            head_width=8,
        ),
        Recipe(1000, 8, 4e-3),
    ),
    "large": Preset(
        "intensity",
        Architecture(decoder_depth=4, head_width=48),
        _DEFAULT_RECIPE,
        shipped="intensity",
    ),
    "convolutions": Preset(
        "intensity", Architecture(encoder_depth=0), _DEFAULT_RECIPE, shipped="fast"
    ),
    # 50 passes over 40,000 digits. The output is linear for each patch, where the paper has one
    # dense layer of 100 M weights to the whole picture.
    "paper": Preset(
        "intensity",
        Architecture(
            patch_px=2, window_patches=16, encoder_depth=6, decoder_width=64, head_width=0
        ),
        Recipe(7813, 256, 5e-3, weight_decay=1e-4, warmup_share=0.15, optimiser="adamw"),
    ),
}

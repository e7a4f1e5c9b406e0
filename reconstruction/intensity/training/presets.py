"""Named pairs of a model's size and its training recipe."""

from dataclasses import dataclass, replace

from pimae.reconstruction.intensity.autoencoder import Architecture
from pimae.reconstruction.intensity.network import Design
from pimae.reconstruction.learning.optimiser import Recipe


@dataclass(frozen=True)
class Preset:
    kind: str
    size: Architecture | Design
    recipe: Recipe


_FIRST = Architecture(encoder_depth=0, activation="relu", output_gain=0.3)
_SECOND = replace(
    _FIRST,
    patch_px=4,
    encoder_width=64,
    encoder_depth=1,
    decoder_width=80,
    decoder_depth=3,
    heads=2,
    head_width=40,
    seeks_likeness=True,
)
_MOVIE = replace(_SECOND, decoder_width=64, decoder_depth=1, head_width=32)
_SMALL = replace(_SECOND, encoder_width=32, decoder_width=32, decoder_depth=1, head_width=8)
_LARGE = replace(_SECOND, encoder_width=128, decoder_width=128, heads=4, head_width=64)
_PAPER = Architecture(
    patch_px=2, window_patches=16, encoder_depth=6, decoder_width=64, head_width=0
)
_DEFAULT_RECIPE = Recipe(12_000, 8, 2e-3)
FINE_TUNING = Recipe(steps=1000, batch_size=8, learning_rate=1e-4)
PRESETS = {
    "default": Preset("intensity", Design((_FIRST, _SECOND)), _DEFAULT_RECIPE),
    "movie": Preset("intensity", Design((_MOVIE,), remembers=True), Recipe(5000, 16, 2e-3)),
    "speckle": Preset(
        "speckle", replace(_FIRST, head_width=16, decoder_width=16), Recipe(2000, 8, 3e-3)
    ),
    "depth": Preset(
        "depth",
        replace(_FIRST, encoder_width=96, encoder_depth=1, decoder_width=96, heads=3),
        Recipe(6000, 8, 3.5e-3),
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
            activation="relu",
            output_gain=0.5,
        ),
        Recipe(9000, 8, 2.5e-3),
    ),
    "small": Preset(
        "intensity", Design((replace(_FIRST, head_width=8), _SMALL)), Recipe(1000, 8, 4e-3)
    ),
    "large": Preset("intensity", Design((_FIRST, _LARGE, _LARGE)), Recipe(100_000, 64, 1e-3)),
    "convolutions": Preset(
        "intensity",
        Design((_FIRST, replace(_SECOND, encoder_depth=0))),
        _DEFAULT_RECIPE,
    ),
    # 50 passes over 40,000 digits. The output is linear for each patch, where the paper has one
    # dense layer of 100 M weights to the whole picture.
    "paper": Preset(
        "intensity",
        Design((_PAPER,), filters=False),
        Recipe(7813, 256, 5e-3, weight_decay=1e-4, warmup_share=0.15, optimiser="adamw"),
    ),
}

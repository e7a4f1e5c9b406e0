"""Patterns that repeat, as bricks, weaves, fences and print do."""

import numpy as np
from PIL import Image

from pimae.sim.random_scenes import focused, log_uniform, texture

_MOTIF_PX = 32


def _motif(rng: np.random.Generator) -> np.ndarray:
    """One period: stripes, blocks or blobs, some with joints between the periods."""
    cells = (rng.integers(2, 7), 1 if rng.random() < 0.45 else rng.integers(2, 7))
    resampling = Image.Resampling.NEAREST if rng.random() < 0.5 else Image.Resampling.BICUBIC
    coarse = Image.fromarray(np.tile(rng.standard_normal(cells, np.float32), (3, 3)))
    motif = np.array(coarse.resize((3 * _MOTIF_PX,) * 2, resampling))
    motif = motif[_MOTIF_PX:-_MOTIF_PX, _MOTIF_PX:-_MOTIF_PX]
    if rng.random() < 0.35:
        motif *= rng.uniform(0, 0.5)
        width, tone = rng.integers(3, 10), rng.choice([-2, 2])
        motif[:width] = tone
        motif[:, : width * (cells[1] > 1)] = tone
    return (motif - motif.mean()) / (motif.std() + 1e-6)


def periodic(rng: np.random.Generator, side: int, shortest_px: float) -> np.ndarray:
    """A motif of unit variance that repeats over a surface, seen askew and perhaps bent."""
    row, column = np.ogrid[-side // 2 : side // 2, -side // 2 : side // 2]
    angle = rng.integers(4) * np.pi / 2 + rng.choice([0, rng.normal(0, 0.05), rng.uniform(0, 7)])
    place = (column + 1j * row) * np.exp(1j * angle)
    if rng.random() < 0.6:
        place = place / (1 + (place * complex(*rng.normal(0, 0.15 / side, 2))).real)
    if rng.random() < 0.5:
        place = place + side * log_uniform(rng, 0.002, 0.04) * texture(rng, side, 2.8) * (1 + 1j)
    period_px = shortest_px * log_uniform(rng, 1, 9)
    down = place.imag / period_px
    across = place.real / (period_px * log_uniform(rng, 0.7, 2.5))
    across = across + rng.choice([0, 0, 0.5]) * np.floor(down)  # bricks are staggered
    row, column = (np.floor(each * _MOTIF_PX).astype(int) % _MOTIF_PX for each in (down, across))
    return _motif(rng)[row, column]


def patterned_wall(rng: np.random.Generator, side: int) -> np.ndarray:
    """One repeating pattern under uneven light, a little soiled."""
    log_light = log_uniform(rng, 0.1, 0.7) * periodic(rng, 2 * side, 5)
    log_light += rng.uniform(0, 0.3) * texture(rng, 2 * side, rng.uniform(1.2, 2.5))
    return focused(np.exp(log_light), log_uniform(rng, 0.15, 0.7))

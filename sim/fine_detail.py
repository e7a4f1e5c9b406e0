"""Detail as fine as one pixel, to lay over a training scene."""

import numpy as np

from pimae.sim.random_scenes import log_uniform, texture


def _distance_px(rng: np.random.Generator, side: int) -> np.ndarray:
    """From a random line, counted so that lines along rows, columns and diagonals hit pixels."""
    angle = rng.integers(4) * np.pi / 4 if rng.random() < 0.6 else rng.uniform(0, np.pi)
    normal = np.array([np.sin(angle), np.cos(angle)])
    offset = np.indices((side, side)) - rng.integers(side, size=(2, 1, 1))
    return np.tensordot(normal / np.abs(normal).max(), offset, 1)


def with_fine_detail(rng: np.random.Generator, picture: np.ndarray) -> np.ndarray:
    """Adds spots, wires or stripes to a square picture; mostly bright ones."""
    side, kind, brightest = len(picture), rng.random(), 15
    if kind < 0.35:
        spots = rng.random(picture.shape) < log_uniform(rng, 1, 40) / 2000
        detail, brightest = spots * rng.uniform(0.4, 1, picture.shape), 80
    elif kind < 0.62:
        wires = [1 - np.abs(_distance_px(rng, side)) for _ in range(rng.integers(1, 5))]
        detail = np.max(wires, 0).clip(0)
    else:
        period_px = rng.choice([2, 3, 4, rng.uniform(2, 9)], p=[0.4, 0.1, 0.1, 0.4])
        wave = np.cos(2 * np.pi * _distance_px(rng, side) / period_px)
        detail = (0.5 + rng.uniform(0.5, 2.5) * wave).clip(0, 1)
        if rng.random() < 0.5:
            detail *= texture(rng, side, 2.5) > 0
    if rng.random() < 0.2:
        return picture * (1 - rng.uniform(0.4, 0.97) * detail)
    return picture + detail * picture.mean() * log_uniform(rng, 0.5, brightest)

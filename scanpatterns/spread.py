"""Picking many cells at once, where a score is high but apart from one another."""

import numpy as np
from scipy import ndimage

_SWEEPS = 4


def spread_picks(score: np.ndarray, free: np.ndarray, count: int, radius: float) -> np.ndarray:
    """A mask of `count` free cells. Each pick lowers the positive `score` within `radius`."""
    picked = np.zeros(free.shape, bool)
    score = np.maximum(score, 1e-12).astype(np.float32)
    count = min(count, int(free.sum()))
    per_sweep = -(-count // _SWEEPS)
    while (wanted := min(per_sweep, count - int(picked.sum()))) > 0:
        open_score = np.where(free & ~picked, score, -1)
        highest = ndimage.maximum_filter(open_score, 2 * max(1, round(radius)) + 1)
        peaks = np.flatnonzero((open_score == highest) & (open_score >= 0))
        new = np.zeros(free.shape, np.float32)
        new.flat[peaks[np.argsort(-open_score.flat[peaks], kind="stable")[:wanted]]] = 1
        picked |= new > 0
        nearness = ndimage.gaussian_filter(new, radius, mode="constant", truncate=3)
        score *= np.clip(1 - nearness * 2 * np.pi * radius**2, 0.01, 1)
    return picked


def fill_voids(taken: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Blue noise: `count` more cells, each in one of the emptiest places that are left."""
    cells = taken.copy()
    total = min(int(taken.sum()) + count, taken.size)
    while (have := int(cells.sum())) < total:
        step = min(total - have, max(1, have // 4, total // 8))
        spacing = np.sqrt(cells.size / (have + step))
        crowding = ndimage.gaussian_filter(cells.astype(np.float32), 0.5 * spacing, truncate=3)
        emptiness = np.exp(-crowding * spacing**2) * (
            1 + 0.01 * rng.random(cells.shape, np.float32)
        )
        cells |= spread_picks(emptiness, ~cells, step, 0.5 * spacing)
    return cells & ~taken

"""Steps from which the flaws of range pictures are made."""

import numpy as np
from scipy import ndimage


def ripples(shape: tuple[int, ...], width: float, rng: np.random.Generator) -> np.ndarray:
    """Noise of unit spread that is alike over `width` beams."""
    noise = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), width, truncate=2.5)
    return noise / noise.std()


def blurred(depth: np.ndarray, most_apart: float) -> np.ndarray:
    """Creases and corners are rounded and narrow gaps closed, but steps stay."""
    padded, (rows, columns) = np.pad(depth, 1, "edge"), depth.shape
    around = np.array([padded[i : i + rows, k : k + columns] for i, k in np.ndindex(3, 3)])
    near = np.abs(around - depth) < most_apart
    return (around * near).sum(0) / near.sum(0)


def rise_a_pixel(depth: np.ndarray) -> np.ndarray:
    """Towards the nearer neighbour on each axis, so that a step in depth does not count."""
    down, across = (np.abs(np.diff(depth, axis=axis, prepend=0, append=0)) for axis in (0, 1))
    return np.hypot(np.minimum(down[1:], down[:-1]), np.minimum(across[:, 1:], across[:, :-1]))

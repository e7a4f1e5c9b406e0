"""Classical methods that fill in a sparse picture of counts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from pimae.core.frame import Frame
from pimae.core.layers import INTENSITY, Layer
from pimae.reconstruction.stage import Conditions, Draft, Stage
from pimae.reconstruction.tiles import tiles

_SMOOTHING_WIDTHS_PX = (0.6, 1, 1.5, 2, 3, 4)


def nearest(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    source = ndimage.distance_transform_edt(~mask, return_distances=False, return_indices=True)
    return values[tuple(source)].astype(float)


def biharmonic(counts: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Inpaints the square root, where Poisson noise is even."""
    from skimage.restoration import inpaint_biharmonic

    filled = nearest(counts, mask)
    for tile in tiles(mask.shape):
        known = mask[tile.source]
        if known.sum() > 2 and not known.all():
            amplitude = inpaint_biharmonic(np.sqrt(counts[tile.source].astype(float)), ~known)
            filled[tile.target] = amplitude[tile.kept] ** 2
    return filled


def _convolved(
    counts: np.ndarray, dwells: np.ndarray, sigma_px: float, far: np.ndarray | float
) -> np.ndarray:
    total, weight = (
        ndimage.gaussian_filter(plane.astype(float), sigma_px, truncate=6)
        for plane in (counts * dwells, dwells)
    )
    return (total + 1e-9 * far) / (weight + 1e-9)


def smooth(counts: np.ndarray, dwells: np.ndarray) -> np.ndarray:
    """Convolution weighted by exposure, at the width that best predicts pixels held back."""
    mask = dwells > 0
    held = held_back(mask, 0, 5)
    sigma_px = _SMOOTHING_WIDTHS_PX[2]
    if held.any() and (kept := mask & ~held).any():
        far = nearest(counts, kept)
        misses = [
            ((_convolved(counts, dwells * kept, s, far) - counts)[held] ** 2 * dwells[held]).sum()
            for s in _SMOOTHING_WIDTHS_PX
        ]
        sigma_px = _SMOOTHING_WIDTHS_PX[int(np.argmin(misses))]
    return _convolved(counts, dwells, sigma_px, nearest(counts, mask))


def held_back(mask: np.ndarray, fold: int, folds: int) -> np.ndarray:
    """One of `folds` shares of the scanned pixels.

    Whole 2x2 blocks go together, since a pixel beside its patch's others is too easy to predict.
    """
    row, column = np.nonzero(mask)
    blocks, block_of = np.unique(row // 2 * mask.shape[1] + column // 2, return_inverse=True)
    held = np.zeros_like(mask)
    held[mask] = np.random.default_rng(0).permutation(len(blocks))[block_of] % folds == fold
    return held


def spread_with_distance(
    values: np.ndarray, mask: np.ndarray, noise_variance: np.ndarray
) -> np.ndarray:
    """A rough variance for each filled pixel, growing with its distance from a scanned one.

    The growth is that of the squared differences between scanned pixels, less their noise.
    """
    points, known = np.argwhere(mask), values[mask]
    sample = np.arange(0, len(points), max(1, len(points) // 20_000))
    if len(points) < 2:
        return np.zeros(mask.shape)
    distance, other = KDTree(points).query(points[sample], range(2, min(9, len(points)) + 1))
    noise = noise_variance[mask]
    excess = (known[sample, None] - known[other]) ** 2 - noise[sample, None] - noise[other]
    return max(0.0, excess.mean() / distance.mean()) * ndimage.distance_transform_edt(~mask)


FILLS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "nearest": lambda counts, dwells: nearest(counts, dwells > 0),
    "biharmonic": lambda counts, dwells: biharmonic(counts, dwells > 0),
    "smooth": smooth,
}
"""Each takes the counts in one dwell, and each pixel's exposure in dwells."""


@dataclass(frozen=True)
class ClassicalReconstructor:
    method: str
    remembers = False

    def stages(self, shape: Sequence[int], conditions: Conditions) -> list[Stage]:
        return [Stage("intensity", self._fill_all, [INTENSITY], {"method": self.method})]

    def _fill_all(self, drafts: Sequence[Draft]) -> None:
        for draft in drafts:
            draft.add(self._fill(draft.frame))

    def _fill(self, frame: Frame) -> Layer:
        counts, mask, dwells = frame.counts_per_dwell, frame.mask, frame.dwells
        intensity, nearest_dwells = FILLS[self.method](counts, dwells), nearest(dwells, mask)
        noise = np.maximum(intensity * nearest_dwells, 1) / nearest_dwells**2
        variance = noise + spread_with_distance(counts, mask, counts / nearest_dwells)
        return INTENSITY.of(intensity.astype(np.float32), np.sqrt(variance).astype(np.float32))

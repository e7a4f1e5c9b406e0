"""The order in which to visit scanned pixels, so that the mirror travels little."""

import numpy as np
from scipy.ndimage import maximum_filter1d

_LONGEST_REVERSAL = 10


def travel_px(pixels: np.ndarray) -> float:
    return float(np.hypot(*np.diff(pixels, axis=0).T).sum())


def to_and_fro(mask: np.ndarray) -> np.ndarray:
    """The True pixels row by row, every other such row backwards."""
    backwards = np.cumsum(mask.any(1)) % 2 == 0
    row, column = np.nonzero(np.where(backwards[:, None], mask[:, ::-1], mask))
    return np.stack([row, np.where(backwards[row], mask.shape[1] - 1 - column, column)]).T


def route(mask: np.ndarray, patch_px: int = 1) -> np.ndarray:
    """The True pixels of `mask` as (n, 2) rows and columns, patch by patch, from the top.

    It sweeps to and fro in bands. That takes linear time and, unlike always going to the
    nearest pixel, leaves no long jumps for the end.
    """
    if mask.all() or np.count_nonzero(mask) < 2:
        return to_and_fro(mask)
    pixels = np.argwhere(mask)
    across = mask.shape[1]
    keys, patch_of = np.unique(pixels // patch_px @ np.array([across, 1]), return_inverse=True)
    patches = np.stack(np.divmod(keys, across), 1)
    spacing = np.sqrt(np.prod(np.ptp(patches, axis=0) + 1) / len(patches))
    sweeps = (_sweep(patches, height) for height in (1, 2 * spacing, 3 * spacing))
    order = min(
        (_untangled(patches, sweep) for sweep in sweeps), key=lambda o: travel_px(patches[o])
    )
    rank = np.argsort(order)[patch_of]
    # Cross each patch column by column, towards the side where the next one lies.
    leftwards = (np.diff(patches[order, 1], append=patches[order[-1], 1]) < 0)[rank]
    row, column = pixels.T
    return pixels[
        np.lexsort((np.where(column % 2, -row, row), np.where(leftwards, -column, column), rank))
    ]


def _sweep(points: np.ndarray, band_height: float) -> np.ndarray:
    row, column = points.T
    band = np.unique(row // band_height, return_inverse=True)[1]
    return np.lexsort((np.where(column % 2, -row, row), np.where(band % 2, -column, column), band))


def _untangled(points: np.ndarray, order: np.ndarray) -> np.ndarray:
    """2-opt on short stretches: reverse those where that saves travel, many at a time."""
    place = (points @ np.array([1, 1j])).astype(np.complex64)
    for length in 2 * [*range(2, min(_LONGEST_REVERSAL, len(order) - 2) + 1)]:
        path = place[order]
        before, first, last, after = (
            path[: -length - 1],
            path[1:-length],
            path[length:-1],
            path[length + 1 :],
        )
        saving = abs(before - first) + abs(last - after) - abs(before - last) - abs(first - after)
        starts = np.flatnonzero(
            (saving > 1e-3) & (saving == maximum_filter1d(saving, 2 * length + 1))
        )
        starts = starts[np.diff(starts, prepend=-length - 1) > length]
        stretch = starts[:, None] + 1 + np.arange(length)
        order[stretch] = order[stretch[:, ::-1]]
    return order

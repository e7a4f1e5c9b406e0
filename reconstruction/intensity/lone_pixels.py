"""Scanned pixels that are unlike all around them: glints, bursts of counts, and fine detail."""

import numpy as np
from scipy import ndimage

_NEIGHBOURS = 24
_FARTHEST_PX = 16
_HOT_TIMES, _HOT_COUNTS = 15, 30
_DETAIL_SIGMAS = 5
_DETAIL_REACH = 2
"""In steps between scanned pixels."""


class _Surroundings:
    """Squares that hold about two dozen scanned pixels."""

    def __init__(self, counts: np.ndarray, dwells: np.ndarray) -> None:
        self.mask = dwells > 0
        self.rate = np.divide(counts, dwells, out=np.zeros(counts.shape), where=self.mask)
        self.step_px = self.mask.mean() ** -0.5
        self.reach_px = min(round(self.step_px * _NEIGHBOURS**0.5 / 2), _FARTHEST_PX)

    def sums(self, plane: np.ndarray) -> np.ndarray:
        side_px = 2 * self.reach_px + 1
        return ndimage.uniform_filter(plane, side_px, float, mode="constant") * side_px**2

    def nearest(self, at: tuple[np.ndarray, ...], count: int) -> tuple[np.ndarray, np.ndarray]:
        """Other scanned pixels, nearest first: their rates, and their offsets as x + iy.

        A rate is NaN where there are too few.
        """
        down, across = np.indices((2 * self.reach_px + 1,) * 2).reshape(2, -1)
        offsets = (across - self.reach_px) + 1j * (down - self.reach_px)
        order = np.abs(offsets).argsort(kind="stable")[1:]
        marked = np.pad(
            np.where(self.mask, self.rate, np.nan), self.reach_px, constant_values=np.nan
        )
        rates = marked[at[0][:, None] + down[order], at[1][:, None] + across[order]]
        scanned_first = np.isnan(rates).argsort(1, kind="stable")[:, :count]
        return np.take_along_axis(rates, scanned_first, 1), offsets[order][scanned_first]


def hot_pixels(counts: np.ndarray, dwells: np.ndarray) -> np.ndarray:
    """True where a pixel has 15 times the light of all but one of the two dozen scanned nearby.

    The network would take it for the middle of something large, and for the level of light there.
    """
    near, hot = _Surroundings(counts, dwells), np.zeros(counts.shape, bool)
    # A quick test first, which every hot pixel passes.
    at = np.nonzero((counts > _HOT_COUNTS) & (near.rate > 0.15 * near.sums(near.rate)))
    ranked = -np.sort(-near.nearest(at, _NEIGHBOURS)[0])
    allowed = _HOT_TIMES * (ranked[:, 1] + 2 / dwells[at])
    hot[at] = np.isfinite(ranked[:, 4]) & (near.rate[at] > allowed)
    return hot


def beside_hot_pixels(counts: np.ndarray, dwells: np.ndarray, hot: np.ndarray) -> np.ndarray:
    """The light of the unscanned pixels next to a hot one, if it were a small object."""
    if not hot.any():
        return np.zeros(hot.shape, np.float32)
    near = _Surroundings(counts, dwells)
    light = np.minimum(near.rate * hot, _HOT_TIMES * (near.rate[~hot].max() + 2), dtype=np.float32)
    return ndimage.maximum_filter(light, 2 * round(near.step_px / 2 + 0.1) + 1) * ~near.mask


def detail_nearby(counts: np.ndarray, dwells: np.ndarray, contrast: float) -> np.ndarray:
    """For each unscanned pixel, by how much detail of one pixel nearby stands out of its ground.

    A wire or a stripe that the beam met in one place may as well run through this one.
    """
    near, heights = _Surroundings(counts, dwells), np.zeros(counts.shape, np.float32)
    if near.mask.all():
        return heights
    number, total, squares = map(near.sums, (near.mask, near.rate, near.rate**2))
    # A quick test first: it is one of a few that lie far from the others' mean.
    at = np.nonzero(
        near.mask & ((near.rate * number - total) ** 2 > 2 * (squares * number - total**2))
    )
    around, offsets = near.nearest(at, _NEIGHBOURS // 2)
    ground = np.median(around, 1)
    gaps, height = np.abs(around - ground[:, None]), np.abs(near.rate[at] - ground)
    noise = np.sqrt((ground + 1 / dwells[at]) / dwells[at] + (contrast * ground) ** 2)
    is_like = gaps > height[:, None] / 2  # as the pixels on its own side of an edge would be
    stands_out = height > _DETAIL_SIGMAS * np.maximum(noise, 2 * np.median(gaps, 1))
    is_lone = (is_like[:, :4].sum(1) <= 1) & (is_like.sum(1) <= 3)
    # Its ground lies on all sides, and not only towards an edge that was scanned more densely.
    is_lone &= np.abs(np.mean(offsets / np.abs(offsets) * ~is_like, 1)) < 0.25
    is_lone &= number[at] < 2 * _NEIGHBOURS
    heights[at] = np.where(stands_out & is_lone, height, 0)
    side_px = 2 * min(round(_DETAIL_REACH * near.step_px), _FARTHEST_PX) + 1
    return ndimage.maximum_filter(heights, side_px) * ~near.mask

"""Many pixels' histograms, kept sparse: one sorted list of times, searched by bisection."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from pimae.core.visits import ranges


def distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct ones of whole numbers from 0, and each number's place among them."""
    if values.max(initial=0) > 4 * len(values):
        return np.unique(values, return_inverse=True)
    occurs = np.bincount(values) > 0
    place = np.cumsum(occurs, dtype=np.int32) - 1
    return np.flatnonzero(occurs), place[values]


def block_summer(shape: tuple[int, ...], side_px: int) -> tuple[sparse.csr_array, tuple[int, int]]:
    """The matrix that sums a flat picture over square blocks, and the shape of the sums."""
    height, width = (-(-length // side_px) for length in shape)
    block = (
        np.arange(shape[0])[:, None] // side_px * width + np.arange(shape[1]) // side_px
    ).ravel()
    places = block.astype(np.int32), np.arange(block.size, dtype=np.int32)
    ones = np.ones(block.size, np.float32)
    return sparse.csr_array((ones, places), (height * width, block.size)), (height, width)


def enlarged(blocks: np.ndarray, side_px: int, shape: tuple[int, ...]) -> np.ndarray:
    """Each block's values, at every pixel of it."""
    return blocks.take(np.arange(shape[1]) // side_px, 1).take(np.arange(shape[0]) // side_px, 0)


@dataclass(frozen=True, eq=False)
class Histograms:
    """Row i holds `weight[i]` photons that came to the flat pixel `pixel[i]` at `time_ps[i]`.

    Rows are sorted by pixel and then by time, and times are zero or more.
    """

    pixel: np.ndarray
    time_ps: np.ndarray
    weight: np.ndarray
    pixels: int
    tick_ps: float
    bin_ps: float
    """A whole number of ticks. Surfaces are looked for bin by bin, and timed more finely later."""

    def where(self, keep: np.ndarray) -> "Histograms":
        rows = np.flatnonzero(keep)
        return replace(
            self, pixel=self.pixel[rows], time_ps=self.time_ps[rows], weight=self.weight[rows]
        )

    @cached_property
    def binned(self) -> tuple[sparse.csr_array, np.ndarray]:
        """Photons by pixel and bin, and the bin of each column. Empty bins may have none."""
        bins_per_ps = (1 + 1e-12) / self.bin_ps
        if (count := int(self._latest_ps * bins_per_ps) + 1) < len(self.time_ps) / 16:
            bins, column = np.arange(count), np.empty(len(self.time_ps), np.int32)
            np.multiply(self.time_ps, bins_per_ps, out=column, casting="unsafe")
        else:
            bins, column = distinct((self.time_ps * bins_per_ps).astype(np.int64))
        starts = np.searchsorted(self.pixel, np.arange(self.pixels + 1)).astype(np.int32)
        parts = self.weight, column.astype(np.int32, copy=False), starts
        return sparse.csr_array(parts, (self.pixels, len(bins))), bins

    def centre_ps(self, bins: np.ndarray) -> np.ndarray:
        return bins * self.bin_ps + (self.bin_ps - self.tick_ps) / 2

    @cached_property
    def _latest_ps(self) -> float:
        return float(self.time_ps.max(initial=0))

    @property
    def _stride_ps(self) -> float:
        return 2 * self._latest_ps + 100 * self.bin_ps

    @cached_property
    def _keys(self) -> np.ndarray:
        """Times that rise from row to row, as if the pixels came long after one another."""
        keys = self.pixel * self._stride_ps
        keys += self.time_ps
        return keys

    @cached_property
    def _cumulative(self) -> np.ndarray:
        cumulative = np.zeros(len(self.weight) + 1)
        np.cumsum(self.weight, dtype=float, out=cumulative[1:])
        return cumulative

    def _bounds(
        self, pixel: np.ndarray, from_ps: np.ndarray, to_ps: np.ndarray
    ) -> list[np.ndarray]:
        start = pixel * self._stride_ps
        return [
            np.searchsorted(self._keys, start + np.clip(t, -1, self._stride_ps - 2))
            for t in (from_ps, to_ps)
        ]

    def within(self, pixel: np.ndarray, centre_ps: np.ndarray, half_width_ps: float) -> np.ndarray:
        """Photons of each pixel around each centre."""
        low, high = self._bounds(pixel, centre_ps - half_width_ps, centre_ps + half_width_ps)
        return self._cumulative[high] - self._cumulative[low]

    def rows_between(
        self, pixel: np.ndarray, from_ps: np.ndarray, to_ps: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows in each window, and for each row the window that it lies in."""
        low, high = self._bounds(pixel, from_ps, to_ps)
        return ranges(low, high - low), np.arange(len(pixel)).repeat(high - low)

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
    """Row i holds `count[i]` photons that came to the flat pixel `pixel[i]` at `time_ps[i]`.

    Rows are sorted by pixel and then by time, and times are zero or more.
    """

    pixel: np.ndarray
    time_ps: np.ndarray
    count: np.ndarray
    pixels: int
    tick_ps: float
    bin_ps: float
    """A whole number of ticks. Surfaces are looked for bin by bin, and timed more finely later."""
    channel: np.ndarray | int = 0

    def where(self, keep: np.ndarray) -> "Histograms":
        """`keep` is a mask of the rows, or their indices."""
        rows = np.flatnonzero(keep) if keep.dtype == bool else keep
        return replace(
            self,
            pixel=self.pixel[rows],
            time_ps=self.time_ps[rows],
            count=self.count[rows],
            channel=self.channel if isinstance(self.channel, int) else self.channel[rows],
        )

    def in_order(self) -> "Histograms":
        """From rows in any order."""
        pixel, time_ps = self.pixel, self.time_ps
        if np.where(
            pixel[1:] == pixel[:-1], time_ps[1:] >= time_ps[:-1], pixel[1:] > pixel[:-1]
        ).all():
            return self
        return self.where(np.argsort(self._keys, kind="stable"))

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.searchsorted(self.pixel, np.arange(self.pixels + 1))

    @cached_property
    def totals(self) -> np.ndarray:
        """Each pixel's photons."""
        return self.binned[0] @ np.ones(len(self.binned[1]))

    @cached_property
    def binned(self) -> tuple[sparse.csr_array, np.ndarray]:
        """Photons by pixel and bin, and the bin of each column. Empty bins may have none."""
        bins_per_ps = (1 + 1e-12) / self.bin_ps
        if (count := int(self._latest_ps * bins_per_ps) + 1) < len(self.time_ps) / 16:
            bins, column = np.arange(count), np.empty(len(self.time_ps), np.int32)
            np.multiply(self.time_ps, bins_per_ps, out=column, casting="unsafe")
        else:
            bins, column = distinct((self.time_ps * bins_per_ps).astype(np.int64))
        parts = self.count, column.astype(np.int32, copy=False), self._starts.astype(np.int32)
        return sparse.csr_array(parts, (self.pixels, len(bins))), bins

    def centre_ps(self, bins: np.ndarray) -> np.ndarray:
        return bins * self.bin_ps + (self.bin_ps - self.tick_ps) / 2

    def column_cells(self, edges_ps: np.ndarray) -> np.ndarray:
        """For each column of `binned`, the cell that it lies in."""
        return np.searchsorted(edges_ps[1:-1], self.centre_ps(self.binned[1]), "right")

    def in_cells(self, summer: sparse.csr_array, edges_ps: np.ndarray) -> np.ndarray:
        """Dense histograms (groups, cells) of the groups of pixels that `summer` sums."""
        sums, cells = summer @ self.binned[0], self.column_cells(edges_ps)
        parts = sums.data, cells[sums.indices], sums.indptr
        return sparse.csr_array(parts, (sums.shape[0], len(edges_ps) - 1)).toarray()

    def of_sums(self, sums: sparse.csr_array) -> "Histograms":
        """From sums of the rows of `binned`, which become its pixels."""
        sums, groups = sums.sorted_indices(), sums.shape[0]
        group = np.arange(groups).repeat(np.diff(sums.indptr))
        time_ps = self.centre_ps(self.binned[1])
        return Histograms(
            group, time_ps[sums.indices], sums.data, groups, self.tick_ps, self.bin_ps
        )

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
        cumulative = np.empty(len(self.count) + 1)
        cumulative[0], cumulative[1:] = 0, self.count
        return np.cumsum(cumulative, out=cumulative)

    def first_row(self, pixel: np.ndarray, time_ps: np.ndarray) -> np.ndarray:
        """Of those of each pixel that come at that time or later."""
        keys = pixel * self._stride_ps + np.clip(time_ps, -1, self._stride_ps - 2)
        return np.searchsorted(self._keys, keys)

    def before(self, pixel: np.ndarray, time_ps: np.ndarray) -> np.ndarray:
        """Photons of each pixel before each time."""
        first = self._starts[pixel]
        return self._cumulative[self.first_row(pixel, time_ps)] - self._cumulative[first]

    def within(
        self, pixel: np.ndarray, centre_ps: np.ndarray, half_width_ps: np.ndarray | float
    ) -> np.ndarray:
        """Photons of each pixel around each centre."""
        low, high = (self.first_row(pixel, centre_ps + side * half_width_ps) for side in (-1, 1))
        return self._cumulative[high] - self._cumulative[low]

    def without(self, pixel: np.ndarray, from_ps: np.ndarray, to_ps: np.ndarray) -> "Histograms":
        """Without the rows in those windows."""
        low, high = self.first_row(pixel, from_ps), self.first_row(pixel, to_ps)
        keep = np.ones(len(self.count), bool)
        keep[ranges(low, high - low)] = False
        return self.where(keep)

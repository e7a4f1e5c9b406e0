"""The background: ambient light, which is each pixel's own and steady, and fog, which is not.

Fog is any light that varies only slowly with the delay. Blocks of pixels share it.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage, sparse

from pimae.core.visits import ranges
from pimae.reconstruction.depth.arrivals import Arrivals
from pimae.reconstruction.depth.histograms import block_summer, enlarged

_BLOCK_PX = 8
_CELLS = 192
_CELL_BINS = 2
_PEAK_SIGMAS = 3
_FLANK_SIGMAS = (6, 20)
_FOG_SIGMAS = 20
"""Fog outlasts two stretches of this length. Whatever is shorter may be a surface."""
_FOG_BLOCKS, _FOG_SHARE, _LEAST_FOGGY = 5, 0.7, 0.02
"""It also shows in this share of a square of blocks, and in that of the whole frame."""


@dataclass(frozen=True, eq=False)
class Background:
    arrivals: Arrivals
    edges_ps: np.ndarray
    """Of the cells in time."""
    side_px: int
    """Of the blocks."""
    live: np.ndarray
    """(blocks, cells)."""
    ambient_per_ps: np.ndarray
    """A picture of what each pixel's whole exposure would gather without dead time."""
    fog_per_ps: np.ndarray | None = None
    """The same for one dwell: (blocks, cells)."""

    @cached_property
    def _blocks(self) -> tuple[sparse.csr_array, tuple[int, int]]:
        return block_summer(self.arrivals.dwells.shape, self.side_px)

    @cached_property
    def block(self) -> np.ndarray:
        """A picture of the block that each pixel is in."""
        shape = self._blocks[1]
        return enlarged(
            np.arange(len(self.live)).reshape(shape), self.side_px, self.arrivals.dwells.shape
        )

    def summed(self, picture: np.ndarray) -> np.ndarray:
        """Over each block, as a column."""
        return (self._blocks[0] @ picture.ravel().astype(np.float32))[:, None]

    def cell(self, time_ps: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.edges_ps[1:-1], time_ps, "right")

    @property
    def is_flat(self) -> bool:
        """Whether it is counted alike at all times."""
        return self.fog_per_ps is None and not self.arrivals.live.channels

    def per_ps(self, pixel: np.ndarray, time_ps: np.ndarray) -> np.ndarray:
        """What would be counted without dead time."""
        ambient = self.ambient_per_ps.take(pixel)
        if self.fog_per_ps is None:
            return ambient + 0 * time_ps
        fog = self.fog_per_ps[self.block.take(pixel), self.cell(time_ps)]
        return ambient + fog * self.arrivals.dwells.take(pixel)

    def counted_per_ps(self, pixel: np.ndarray, time_ps: np.ndarray) -> np.ndarray:
        return self.per_ps(pixel, time_ps) * self.arrivals.live.at(pixel, time_ps)

    @cached_property
    def block_counted_per_ps(self) -> np.ndarray:
        """(blocks, cells)."""
        fog = 0 if self.fog_per_ps is None else self.fog_per_ps * self.summed(self.arrivals.dwells)
        return (self.summed(self.ambient_per_ps) + fog) * self.live

    @cached_property
    def mean_counted_per_ps(self) -> np.ndarray:
        """A picture of the mean over the window."""
        shares = (np.diff(self.edges_ps) / self.edges_ps[-1]).astype(np.float32)
        counted = self.ambient_per_ps * (self.live @ shares)[self.block]
        if self.fog_per_ps is not None:
            counted += self.arrivals.dwells * ((self.fog_per_ps * self.live) @ shares)[self.block]
        return counted

    def total(self, open_share: np.ndarray) -> np.ndarray:
        """A picture of one dwell's photons without dead time, in that share of each cell."""
        widths_ps, dwells = np.diff(self.edges_ps) * open_share, self.arrivals.dwells
        fog = 0 if self.fog_per_ps is None else (self.fog_per_ps @ widths_ps)[self.block]
        return self.ambient_per_ps * widths_ps.sum() / np.where(dwells, dwells, 1) + fog

    def with_fog(self, pixel: np.ndarray, from_ps: np.ndarray, to_ps: np.ndarray) -> "Background":
        """Fitted again, block by block, without the known returns in those windows of time."""
        photons = self.arrivals.photons
        widths_ps = np.diff(self.edges_ps).astype(np.float32)
        counts = photons.in_cells(self._blocks[0], self.edges_ps)
        dwells = self.summed(self.arrivals.dwells) + 0 * counts
        first = self.cell(from_ps)
        lengths = self.cell(to_ps) - first + 1
        taken = np.sort(pixel.repeat(lengths) * len(widths_ps) + ranges(first, lengths))
        pixel, cell = np.divmod(taken[np.diff(taken, prepend=-1) > 0], len(widths_ps))
        place = self.block.take(pixel) * len(widths_ps) + cell
        half_ps = widths_ps[cell] / 2
        inside = photons.within(pixel, self.edges_ps[cell] + half_ps - 1e-3, half_ps)
        for total, part in (counts, inside), (dwells, self.arrivals.dwells.take(pixel)):
            total -= np.bincount(place, part, total.size).reshape(total.shape)
        exposure = (
            np.where(dwells > 1e-3 * dwells.max(1, keepdims=True), dwells, 0)
            * widths_ps
            * self.live
        )
        floor, fog = _floor_and_fog(
            np.maximum(counts, 0),
            exposure,
            self.edges_ps / self.arrivals.response.sigma_ps,
            self._blocks[1],
        )
        # Surfaces at all depths leave the frame no quiet time, but each block still has some.
        excess = self.summed(self.ambient_per_ps) / (
            floor * self.summed(self.arrivals.dwells) + 1e-30
        )
        return replace(
            self,
            ambient_per_ps=self.ambient_per_ps / excess.clip(1).take(self.block),
            fog_per_ps=fog,
        )


def _spans(edges: np.ndarray, start: float, stop: float) -> np.ndarray:
    """The matrix that sums, for each cell, the cells from `start` to `stop` away: one at least."""
    middles, cells = (edges[1:] + edges[:-1]) / 2, np.arange(len(edges) - 1)
    first = np.searchsorted(middles, middles + start)
    end = np.searchsorted(middles, middles + stop)
    first, end = np.minimum(first, end - 1), np.maximum(end, first + 1)
    first, end = (
        (first, end) if start * stop <= 0 else (first + (first == cells), end - (end == cells + 1))
    )
    return ((cells[:, None] >= first) & (cells[:, None] < end)).astype(np.float32)


def _floor_and_fog(
    counts: np.ndarray, exposure: np.ndarray, edges: np.ndarray, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray | None]:
    """The most that each block's steady rate can be, and any fog above it. Edges are in sigmas."""

    def sums(start: float, stop: float) -> tuple[np.ndarray, np.ndarray]:
        spans = _spans(edges, start, stop)
        return counts @ spans, exposure @ spans + 1e-20

    # A surface stands above both of its flanks. The near edge of fog stands above only one.
    near, far = _FLANK_SIGMAS
    flank = np.maximum(np.divide(*sums(-far, -near)), np.divide(*sums(near, far)))
    peak, peak_exposure = sums(-_PEAK_SIGMAS, _PEAK_SIGMAS)
    flank *= peak_exposure
    surface = (peak > 1.3 * flank + 3 * np.sqrt(flank) + 2).astype(np.float32)
    smooth = surface @ _spans(edges, -1.5 * _PEAK_SIGMAS, 1.5 * _PEAK_SIGMAS) == 0
    counts, exposure = counts * smooth, exposure * smooth

    wide, wide_exposure = sums(-_FOG_SIGMAS / 2, _FOG_SIGMAS / 2)
    steady = np.ones(counts.shape, bool)
    for _ in range(4):
        total, total_exposure = (np.vecdot(part, steady)[:, None] for part in (counts, exposure))
        floor = total / (total_exposure + 1e-20)
        above = (wide - floor * wide_exposure) / np.sqrt(floor * wide_exposure + 1)
        steady = above < 3
        if steady.all():
            break
    most = (total + 3 * np.sqrt(total) + 3) / (total_exposure + 1e-20)
    middles = (edges[1:] + edges[:-1]) / 2
    later = np.searchsorted(middles, middles + _FOG_SIGMAS)
    lasting = (
        (above > 4) & (above[:, later.clip(max=len(middles) - 1)] > 3) & (later < len(middles))
    )
    # A slope spreads a block's light too, but those above and below it have theirs at other times.
    cells = np.flatnonzero(lasting.any(0))
    shared = ndimage.uniform_filter(
        (above[:, cells] > 2).astype(np.float32).reshape(*shape, -1), (_FOG_BLOCKS, _FOG_BLOCKS, 1)
    )
    lasting[:, cells] &= shared.reshape(len(above), -1) > _FOG_SHARE
    if lasting.any(1).mean() < _LEAST_FOGGY:
        return most, None
    within = lasting.astype(np.float32) @ _spans(edges, -3 * _FOG_SIGMAS, 2 * _FOG_SIGMAS) > 0
    broad, broad_exposure = sums(-2 * _FOG_SIGMAS, 2 * _FOG_SIGMAS)
    # Where surfaces hide a stretch, a wider one stands in.
    rate = within * (wide + 0.02 * broad) / (wide_exposure + 0.02 * broad_exposure)
    # All blocks together show what smoothing has blurred, such as the fog's near edge.
    rate *= ((counts * within).sum(0) + 10) / ((rate * exposure).sum(0) + 10)
    return most, np.maximum(rate - floor, 0)


def _cell_edges_ps(arrivals: Arrivals, totals: np.ndarray) -> np.ndarray:
    """Even cells, and more where the photons are. A long period thus costs no more."""
    photons, span_ps = arrivals.photons, arrivals.window.span_ps
    shares, least_ps = np.linspace(0, 1, _CELLS + 1), _CELL_BINS * photons.bin_ps
    time_ps = np.r_[0, photons.centre_ps(photons.binned[1])]
    crowded_ps = np.interp(shares * totals.sum(), np.r_[0, np.cumsum(totals)], time_ps)
    even_ps = np.linspace(0, span_ps, min(int(span_ps / least_ps) + 2, _CELLS + 1))
    edges_ps = np.unique(np.r_[crowded_ps, even_ps] // least_ps) * least_ps
    return np.r_[0, edges_ps[(edges_ps > 0) & (edges_ps < span_ps - least_ps / 2)], span_ps]


def steady_background(arrivals: Arrivals) -> Background:
    """Each pixel's ambient light, from the times at which the frame as a whole is quiet."""
    photons, dwells = arrivals.photons, arrivals.dwells
    totals = np.ones(dwells.size, np.float32) @ photons.binned[0]
    edges_ps = _cell_edges_ps(arrivals, totals)
    side_px = round(_BLOCK_PX * arrivals.spacing_px)
    cells = photons.column_cells(edges_ps)
    widths_ps = np.diff(edges_ps)
    summer = block_summer(dwells.shape, side_px)[0]
    block_dwells = summer @ dwells.ravel()
    live = arrivals.live.in_cells(
        (summer * dwells.ravel() / (block_dwells[:, None] + 1e-20)).tocsr(), edges_ps
    )
    exposure = block_dwells @ live * widths_ps
    totals = np.bincount(cells, totals, len(widths_ps))
    floor = exposure * np.quantile(totals / exposure, 0.3, weights=exposure, method="inverted_cdf")
    quiet = totals <= floor + 4 * np.sqrt(floor + 0.5)
    stray = (
        (photons.binned[0] @ quiet[cells].astype(np.float32)).reshape(dwells.shape).astype(float)
    )
    quiet_ps = np.broadcast_to(arrivals.live.total_ps(quiet, edges_ps), dwells.size).reshape(
        dwells.shape
    )
    exposure = dwells * quiet_ps
    # A pixel's own count is drawn towards its neighbours', and theirs towards the frame's, by as
    # much as ten and five photons' evidence.
    near_stray, near_exposure = (25 * arrivals.local_mean(plane) for plane in (stray, exposure))
    rate = (near_stray + 5) / (near_exposure + 5 * exposure.sum() / (stray.sum() + 0.1))
    ambient_per_ps = dwells * (stray + 10) / (exposure + 10 / rate)
    ambient_per_ps = np.maximum(ambient_per_ps, (stray - 2 * np.sqrt(stray) - 2) / quiet_ps)
    return Background(arrivals, edges_ps, side_px, live, ambient_per_ps)

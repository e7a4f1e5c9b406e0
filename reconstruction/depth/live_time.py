"""Live time: the share of the laser's periods in which a detector was armed, at each delay.

It follows from the clicks alone. A detector is blind at some delay in as many periods as it
clicked in the blind time before it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import sparse

from pimae.core.calibration import DetectorKind
from pimae.reconstruction.depth.histograms import Histograms

NEGLIGIBLE_SHARE = 0.003
"""A pixel that is never blind in more periods than this is taken to be always live."""
_LEAST_LIVE = 1e-4
_ROWS_AT_ONCE = 2**16


@dataclass(frozen=True)
class Detector:
    kind: DetectorKind
    dead_time_ps: float
    period_ps: float
    rearming_ps: float = 0
    """When in the period a re-armed detector is armed."""

    @property
    def whole_periods(self) -> float:
        return self.dead_time_ps // self.period_ps

    def blind_since_ps(self, time_ps: np.ndarray) -> np.ndarray:
        """A click between this time and `time_ps` leaves the detector blind at `time_ps`."""
        if self.kind == "free-running":
            return time_ps - self.dead_time_ps
        armed_ps = (time_ps - self.rearming_ps) % self.period_ps
        return time_ps - armed_ps - self.whole_periods * self.period_ps

    def blind_until_ps(self, click_ps: np.ndarray) -> np.ndarray:
        if self.kind == "free-running":
            return click_ps + self.dead_time_ps
        return self.blind_since_ps(click_ps) + (2 * self.whole_periods + 1) * self.period_ps

    def blinding(self, counts: np.ndarray, edges_ps: np.ndarray) -> np.ndarray:
        """Of histograms (..., cells) over one period, the clicks that blind each cell's middle."""
        middles_ps = (edges_ps[1:] + edges_ps[:-1]) / 2
        before = _sum_before(counts, edges_ps)
        return before(middles_ps) - before(self.blind_since_ps(middles_ps))


def _sum_before(counts: np.ndarray, edges_ps: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The running sum of histograms (..., cells) that repeat, as a function of time."""
    sums = np.cumsum(counts, -1)

    def before(time_ps: np.ndarray) -> np.ndarray:
        turns, time_ps = np.divmod(time_ps, edges_ps[-1])
        place = np.interp(time_ps, edges_ps, np.arange(len(edges_ps)))
        cell = np.minimum(place.astype(np.intp), counts.shape[-1] - 1)
        return turns * sums[..., -1:] + sums[..., cell] - (cell + 1 - place) * counts[..., cell]

    return before


@dataclass(frozen=True, eq=False)
class BlindChannel:
    """One detector's clicks over the whole period, and what each costs its pixel."""

    number: int
    detector: Detector
    clicks: Histograms
    periods: np.ndarray
    """For each flat pixel, the laser's periods in its exposure."""
    cost: np.ndarray
    """For each flat pixel, the share of all channels' live time that one click takes."""

    def clicks_before(self, pixel: np.ndarray, time_ps: np.ndarray) -> np.ndarray:
        """From time zero on, and so negative for a time in an earlier period."""
        turns, time_ps = np.divmod(time_ps, self.detector.period_ps)
        return turns * self.clicks.totals[pixel] + self.clicks.before(pixel, time_ps)

    def blinding(self, pixel: np.ndarray, time_ps: np.ndarray, until_ps: np.ndarray) -> np.ndarray:
        since_ps = self.detector.blind_since_ps(time_ps)
        return self.clicks_before(pixel, until_ps) - self.clicks_before(pixel, since_ps)


@dataclass(frozen=True, eq=False)
class LiveTime:
    """Of all channels together, each weighed by its share of the pixel's light."""

    channels: Sequence[BlindChannel] = ()
    """Those that lose any time."""

    def affects(self, pixel: np.ndarray) -> np.ndarray:
        return sum((each.cost[pixel] for each in self.channels), np.zeros(len(pixel))) > 0

    def at(
        self, pixel: np.ndarray, time_ps: np.ndarray, until_ps: np.ndarray | None = None
    ) -> np.ndarray:
        """At times (pixels,) or (pixels, times). With `until_ps`, later clicks are left out."""
        live, some = np.ones(time_ps.shape), np.flatnonzero(self.affects(pixel))
        column = (slice(None), *[None] * (time_ps.ndim - 1))
        pixel, time_ps = pixel[some][column], time_ps[some]
        until_ps = time_ps if until_ps is None else until_ps[some][column]
        for each in self.channels:
            live[some] -= each.cost[pixel] * each.blinding(pixel, time_ps, until_ps)
        return np.maximum(live, _LEAST_LIVE, out=live)

    def click_costs(self, pixel: np.ndarray, channel: np.ndarray | int) -> np.ndarray:
        return np.sum([each.cost[pixel] * (channel == each.number) for each in self.channels], 0)

    def without_loss(self, photons: Histograms) -> np.ndarray:
        """What each row would have counted if its detector had never been blind (Coates, 1968)."""
        counts = photons.count.astype(float)
        for each, start in product(self.channels, range(0, len(counts), _ROWS_AT_ONCE)):
            own = (each.cost > 0)[photons.pixel[start : start + _ROWS_AT_ONCE]]
            rows = start + np.flatnonzero(own)
            if not isinstance(photons.channel, int):
                rows = rows[photons.channel[rows] == each.number]
            pixel, clicks = photons.pixel[rows], counts[rows]
            start_ps, periods = photons.time_ps[rows] - photons.tick_ps / 2, each.periods[pixel]
            armed = periods - each.blinding(pixel, start_ps, start_ps)
            counts[rows] = -periods * np.log1p(-clicks / np.maximum(armed, clicks + 0.5))
        return counts

    def in_cells(self, averager: sparse.csr_array, edges_ps: np.ndarray) -> np.ndarray:
        """(groups, cells), where `averager` takes a mean over each group of pixels."""
        live = np.ones((averager.shape[0], len(edges_ps) - 1), np.float32)
        for each in self.channels:
            whole_ps = np.unique(
                np.r_[edges_ps, np.linspace(edges_ps[-1], each.detector.period_ps, 17)]
            )
            costs = each.clicks.in_cells(averager * each.cost.astype(np.float32), whole_ps)
            live -= each.detector.blinding(costs, whole_ps)[:, : live.shape[1]]
        return np.maximum(live, _LEAST_LIVE, out=live)

    def total_ps(self, chosen: np.ndarray, edges_ps: np.ndarray) -> np.ndarray | float:
        """For each flat pixel, the live time of an average period within the `chosen` cells."""
        widths_ps = chosen * np.diff(edges_ps)
        total_ps: np.ndarray | float = widths_ps.sum()
        for each in self.channels:
            matrix, bins = each.clicks.binned
            before = _sum_before(np.r_[widths_ps, 0], np.r_[edges_ps, each.detector.period_ps])
            click_ps = each.clicks.centre_ps(bins)
            lost_ps = before(each.detector.blind_until_ps(click_ps)) - before(click_ps)
            total_ps = total_ps - each.cost * (matrix @ lost_ps.astype(np.float32))
        return np.maximum(total_ps, 0.01 * widths_ps.sum())

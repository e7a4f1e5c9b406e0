"""The stretch of the laser's period that was recorded, and where to cut that period open."""

from typing import NamedTuple

import numpy as np

from pimae.core.frame import Photons
from pimae.reconstruction.depth.histograms import distinct

_SHORTEST_SIGMAS = 40
_SLICES = 32
_MISSED_PHOTONS = 20
"""A gap was not recorded if the dimmest light beside it would have put this many in it."""


class Window(NamedTuple):
    start_ps: float
    """On the detector's clock."""
    span_ps: float


def _quiet_start_ps(time_ps: np.ndarray, counts: np.ndarray, period_ps: float) -> float:
    """The period's own start, or the quiet time nearest to it, so as to cut through no pulse."""
    coarse = np.bincount((time_ps * (_SLICES / period_ps)).astype(int) % _SLICES, counts, _SLICES)
    busy, slices = coarse + np.roll(coarse, 1), np.arange(_SLICES)
    quiet = busy <= np.median(busy) + 2 * np.sqrt(np.median(busy))
    cut = np.where(quiet, np.minimum(slices, _SLICES - slices), _SLICES).argmin()
    return float(cut / _SLICES * period_ps)


def find_window(photons: Photons, sigma_ps: float) -> Window:
    """All of the period, unless the background light stops short at a gap in which nothing came."""
    tick_ps, period_ps = photons.timebase.tick_ps, photons.timebase.period_ps
    shortest_ps = _SHORTEST_SIGMAS * sigma_ps
    if not len(photons.tick):
        return Window(0, period_ps or shortest_ps)
    if not period_ps:
        first, last = float(photons.tick.min()), float(photons.tick.max())
        span_ps = (last - first + 1) * tick_ps
        lacking = max(0, int((shortest_ps - span_ps) / tick_ps / 2))
        return Window((first - lacking) * tick_ps, span_ps + 2 * lacking * tick_ps)
    ticks, place = distinct(photons.tick)
    time_ps, counts = ticks * tick_ps % period_ps, np.bincount(place, photons.count)
    ordered_ps = np.sort(time_ps)
    gaps_ps = np.diff(ordered_ps, prepend=ordered_ps[-1] - period_ps)
    start_ps = float(ordered_ps[gaps_ps.argmax()])
    gap_ps = float(gaps_ps.max()) - tick_ps
    if (span_ps := period_ps - gap_ps) > shortest_ps and gap_ps > max(
        4 * sigma_ps, 0.002 * period_ps
    ):
        coarse = np.histogram(
            (time_ps - start_ps) % period_ps, _SLICES, (0, span_ps), weights=counts
        )[0]
        if np.quantile(coarse, 0.2) * _SLICES * gap_ps / span_ps > _MISSED_PHOTONS:
            return Window(start_ps, span_ps)
    return Window(round(_quiet_start_ps(time_ps, counts, period_ps) / tick_ps) * tick_ps, period_ps)

"""The shape of the instrument response, from many clear returns laid on one another.

It is fitted as a Gaussian with exponential tails. What else lies about a return is fitted beside
it and then dropped: steady light, fog, and the broad returns of steep surfaces.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage, optimize, special

from pimae.core.visits import ranges
from pimae.reconstruction.depth.arrivals import Arrivals
from pimae.reconstruction.depth.response import NARROWEST_TICKS, Response

LEAST_PHOTONS = 12
_ENOUGH_PHOTONS = 1000
_STEPS_A_SIGMA = 16
_EDGES = np.r_[-20:-5:1.5, -5:6:0.25, np.geomspace(6, 100, 30)]
"""Of the cells, in sigmas."""
_TAILS = np.array([1, 2, 4, 8, 16])
_BROAD, _FOG = np.array([2, 4, 8]), np.array([32, 64, 128])
_MISFIT = 0.01
"""The share of each cell's photons that the model may miss for nothing."""
_TAIL_GAIN = 30
"""The fall in chi-squared that proves a tail."""


class Shape(NamedTuple):
    response: Response
    """With its peak at zero."""
    tail_share: float


def _tailed(z: np.ndarray, tails: np.ndarray) -> np.ndarray:
    """(points, 1 + tails): the share before z, of a unit Gaussian and of that with each tail."""
    z = z[:, None]
    core = special.ndtr(z)
    return np.c_[core, core - np.exp(0.5 / tails**2 - z / tails + special.log_ndtr(z - 1 / tails))]


def _stacked(arrivals: Arrivals, pulses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Photons without dead time in each cell about the returns, and their variance."""
    photons, sigma_ps = arrivals.photons, arrivals.response.sigma_ps
    fine = np.arange(_EDGES[0] - 2, _EDGES[-1] + 2, 1 / _STEPS_A_SIGMA)
    low, high = (
        photons.first_row(pulses["pixel"], pulses["time_ps"] + end * sigma_ps)
        for end in fine[[0, -1]]
    )
    rows, owner = ranges(low, high - low), np.arange(len(pulses)).repeat(high - low)
    offset = (photons.time_ps[rows] - pulses["time_ps"][owner]) / sigma_ps
    # A return's time was fitted to these very photons, which draws them closer to it.
    offset *= np.where(np.abs(offset) < 3, 1 + 0.5 / pulses["counted"][owner], 1)
    weight = arrivals.without_loss[rows]
    first = np.searchsorted(fine, _EDGES - 1e-6)[:-1]
    ticks = max(1, round(photons.tick_ps / sigma_ps * _STEPS_A_SIGMA)) | 1
    # Near the ends of the window, only some of the returns have a cell.
    middles_ps = pulses["time_ps"][:, None] + (_EDGES[1:] + _EDGES[:-1]) / 2 * sigma_ps
    recorded = (middles_ps > 0) & (middles_ps < arrivals.window.span_ps)
    seen = pulses["signal"] @ recorded / pulses["signal"].sum()

    def in_cells(weights: np.ndarray) -> np.ndarray:
        spread = ndimage.uniform_filter1d(
            np.histogram(offset, fine, weights=weights)[0].astype(float), ticks
        )
        return np.add.reduceat(spread[: np.searchsorted(fine, _EDGES[-1])], first)

    counts, variance = in_cells(weight), in_cells(weight**2 / photons.count[rows])
    seen = np.where(seen > 0.3, seen, 1e-9)
    return counts / seen * (seen > 0.3), (variance + 1) / seen**2


def _other_surfaces(density: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The cells that rise again, going outwards from the peak."""
    peak, rising = int(np.searchsorted(_EDGES, 0)), np.zeros(len(density), bool)
    for side in (slice(peak + 8, None), slice(peak - 8, None, -1)):
        lowest = np.minimum.accumulate((density + 2 * noise)[side])
        rising[side] = (density - 3 * noise)[side] > 1.2 * lowest
    return ndimage.maximum_filter1d(rising, 3)


def fit_shape(arrivals: Arrivals, pulses: np.ndarray, width_is_known: bool) -> Shape | None:
    """From one channel's arrivals, and the brightest return of each pixel. None for too few."""
    pulses = pulses[pulses["counted"] >= LEAST_PHOTONS]
    sigma_ps = arrivals.response.sigma_ps
    tick_ps = arrivals.photons.tick_ps
    unblinded = pulses[pulses["counted"] > 0.6 * pulses["signal"]]
    pulses = unblinded if unblinded["counted"].sum() > 3 * _ENOUGH_PHOTONS else pulses
    if pulses["counted"].sum() < _ENOUGH_PHOTONS:
        return None
    counts, variance = _stacked(arrivals, pulses)
    edges = np.round(_EDGES * _STEPS_A_SIGMA) / _STEPS_A_SIGMA
    widths, noise = np.diff(edges), np.sqrt(variance + (_MISFIT * counts) ** 2)
    weight = ~_other_surfaces(counts / widths, noise / widths) / noise
    fog = -np.diff(np.exp(-edges[:, None] / _FOG), axis=0)
    others = np.c_[
        widths,
        widths * (edges[1:] <= 0),
        fog,
        np.diff(special.ndtr(edges[:, None] / _BROAD), axis=0),
    ]
    # Spreading each count over its tick has widened the pulse once more.
    blur = (tick_ps / sigma_ps) ** 2 / 12
    fixed = width_is_known or sigma_ps < tick_ps

    def solve(values: np.ndarray, tails: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        centre, width = values[0], np.sqrt((1 if fixed else values[1] ** 2) + blur)
        parts = (
            np.c_[np.diff(_tailed((edges - centre) / width, tails), axis=0), others]
            * weight[:, None]
        )
        scale = np.linalg.norm(parts, axis=0) + 1e-30
        amounts = optimize.nnls(parts / scale, counts * weight, maxiter=1000)[0] / scale
        return amounts[: 1 + len(tails)], parts @ amounts - counts * weight

    def fitted(start: ArrayLike, tails: np.ndarray) -> optimize.OptimizeResult:
        limits = {"bounds": ([-3, 0.3], [3, 2]), "diff_step": 1e-3, "xtol": 1e-3, "max_nfev": 20}
        return optimize.least_squares(lambda values: solve(values, tails)[1], start, **limits)

    # From too wide a start, a narrow core with a short tail would imitate the true core.
    plain = fitted([0, 1], _TAILS[:0])
    tailed = fitted(plain.x * [1, 0.9] + [0, 0.03], _TAILS)
    best, tails = (
        (tailed, _TAILS) if 2 * (plain.cost - tailed.cost) > _TAIL_GAIN else (plain, _TAILS[:0])
    )
    if (amounts := solve(best.x, tails)[0]).sum() < 0.2 * pulses["counted"].sum():
        return None
    z = np.arange(-6, 6 + 9 * tails[amounts[1:] > 0].max(initial=0), 1 / _STEPS_A_SIGMA)
    shape = np.diff(_tailed(z, tails) @ amounts).clip(0)
    top = int(shape.argmax())
    before, at, after = shape[top - 1 : top + 2]
    z = (z[1:] + z[:-1]) / 2
    peak = z[top] + (after - before) / (2 * at - before - after) / 2 / _STEPS_A_SIGMA
    core_ps = max(sigma_ps * (1 if fixed else best.x[1]), NARROWEST_TICKS * tick_ps)
    response = Response((z - peak) * core_ps, shape / at)
    late = response.share_between(50 * core_ps + 1.5 * response.fwhm_ps, 100 * core_ps)
    return Shape(response, float(late))

"""Telling a detector's kind and dead time from the shadows that its clicks cast on the background.

Every candidate gives a live time, and so says how steady light would have been counted. The one
that foretells the counts best wins. Where they hardly differ, the commonest detector is assumed.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, sparse
from scipy.special import xlogy

from pimae.core.calibration import DetectorKind
from pimae.reconstruction.depth.arrivals import Arrivals
from pimae.reconstruction.depth.live_time import NEGLIGIBLE_SHARE, Detector

USUAL_DEAD_TIME_PS = 50_000
_DEAD_TIMES_PS = np.geomspace(2_000, 1_000_000, 80)
_CELLS = 400
_GROUPS = 12
_SHAPE_KNOTS = 12
_SHAPE_COST = 30
"""In log-likelihood, of a background that is smooth and not steady."""
_REARMED_COST, _IDEAL_COST, _PROOF = 4, 6, 8


class Found(NamedTuple):
    detector: Detector
    kind_is_proven: bool = False
    """Whether the photons show it, or else only allow it."""
    dead_time_is_proven: bool = False


def _hats(time_ps: np.ndarray, light: np.ndarray) -> np.ndarray:
    """(cells, knots): a basis of broken lines, with more knots where the light is."""
    shares = np.linspace(0, 1, _SHAPE_KNOTS)
    crowded_ps = np.quantile(time_ps, shares**2, weights=light + 1e-9, method="inverted_cdf")
    knots_ps = np.union1d(np.quantile(time_ps, shares), crowded_ps)
    return np.column_stack([np.interp(time_ps, knots_ps, hat) for hat in np.eye(len(knots_ps))])


class _Shadows:
    """Histograms of groups of pixels that are about equally bright, on the detector's clock."""

    def __init__(self, arrivals: Arrivals, periods: np.ndarray, period_ps: float) -> None:
        photons, span_ps = arrivals.photons, arrivals.window.span_ps
        pixel = np.flatnonzero(photons.totals)
        pixel = pixel[
            np.argsort(np.log2(photons.totals[pixel] / periods[pixel]).round(), kind="stable")
        ]
        light = np.cumsum(photons.totals[pixel])
        group = ((light - 1) / light[-1] * _GROUPS).astype(int)
        summer = sparse.csr_array(
            (np.ones(len(pixel), np.float32), (group, pixel)), (_GROUPS, photons.pixels)
        )
        cell_ps = np.ceil(span_ps / _CELLS / photons.bin_ps) * photons.bin_ps
        edges_ps = np.r_[np.arange(0, span_ps - cell_ps / 2, cell_ps), span_ps]
        used = summer @ periods > 0
        self.counts = photons.in_cells(summer, edges_ps)[used].astype(float)
        self.periods = (summer @ periods)[used, None]
        self.widths_ps = np.diff(edges_ps)
        self.free = self._free_of_returns()
        # While nothing was recorded, the background went on.
        unseen = np.median(self.counts / self.widths_ps, 1, keepdims=True) * (period_ps - span_ps)
        # A dead time of nearly whole periods would otherwise foretell each cell's own noise.
        total, weight = (
            ndimage.uniform_filter1d(each * self.free, 15) for each in (self.counts, self.widths_ps)
        )
        smooth = np.where(self.free, self.widths_ps * total / weight.clip(1e-9), self.counts)
        self.clicks, self.edges_ps = np.c_[smooth, unseen], np.r_[edges_ps, period_ps]
        phase = (edges_ps[:-1] + self.widths_ps / 2 + arrivals.window.start_ps) % period_ps
        self.basis = _hats(phase, (self.counts * self.free).sum(0))

    def _free_of_returns(self) -> np.ndarray:
        """A peak is left out, and so is its tail for as long as the counts stay high."""
        rate = self.counts / self.widths_ps
        around = ndimage.median_filter(rate, (1, 31), mode="reflect")
        usual = np.median(rate, 1, keepdims=True)
        around, usual = around * self.widths_ps, usual * self.widths_ps
        peak = self.counts > around + 4 * np.sqrt(around + 1)
        high = ndimage.uniform_filter1d(self.counts, 3) > 1.2 * usual + np.sqrt(usual + 0.3)
        peak = ndimage.binary_propagation(peak, np.array([[0, 1, 1]]), peak | high)
        return ~ndimage.maximum_filter1d(peak, 5)

    def log_likelihood(self, detector: Detector) -> float:
        """Less that of a model that foretells every count exactly."""
        clicks = self.clicks.copy()
        clicks[:, -1] *= detector.kind == "free-running"
        live = 1 - detector.blinding(clicks, self.edges_ps)[:, :-1] / self.periods
        if live.min() < -0.05:
            return -np.inf
        counts = self.counts * self.free
        exposure = live.clip(1e-3) * self.widths_ps * self.free
        expected = exposure * (counts.sum(1) / (exposure.sum(1) + 1e-20))[:, None] + 1e-9
        steady = np.sum(xlogy(counts, expected / (counts + 1e-20)) + counts - expected)
        seen, due = counts.sum(0), expected.sum(0)
        shape = np.zeros(len(due))
        for _ in range(5):
            weight = due * np.exp(shape)
            normal = (self.basis.T * weight) @ self.basis + 1e-3 * np.eye(self.basis.shape[1])
            step = np.linalg.solve(normal, (seen - weight) @ self.basis)
            shape += (self.basis @ step).clip(-1, 1)
        return float(steady + max(0, seen @ shape - due @ np.expm1(shape) - _SHAPE_COST))


def _cost(detector: Detector) -> float:
    """How unusual it is, in log-likelihood."""
    if not detector.dead_time_ps:
        return _REARMED_COST if detector.kind == "rearmed" else _IDEAL_COST
    cost = np.log(detector.dead_time_ps / USUAL_DEAD_TIME_PS) ** 2
    return cost + _REARMED_COST * (detector.kind == "rearmed")


def find_detector(
    arrivals: Arrivals,
    periods: np.ndarray,
    period_ps: float,
    kind: DetectorKind | None,
    dead_time_ps: float | None,
) -> Found:
    """From one channel's arrivals and each flat pixel's laser periods. What is given stands."""
    rearming_ps = -arrivals.photons.tick_ps / 2

    def options(kind: DetectorKind, dead_times_ps: np.ndarray | list[float]) -> list[Detector]:
        given = dead_times_ps if dead_time_ps is None else [dead_time_ps]
        return [Detector(kind, float(each), period_ps, rearming_ps) for each in given]

    rearmed = options(
        "rearmed", [USUAL_DEAD_TIME_PS, *period_ps * np.arange(min(1e6 / period_ps, 20))]
    )
    free = options("free-running", [USUAL_DEAD_TIME_PS, 0, *_DEAD_TIMES_PS])
    trials = [each for each in free + rearmed if kind in (None, each.kind)]
    usual = trials[0]
    blind = arrivals.photons.totals * (1 + usual.whole_periods) / np.maximum(periods, 1)
    if len(trials) == 1 or blind.max() < NEGLIGIBLE_SHARE:
        return Found(usual)
    shadows = _Shadows(arrivals, periods, period_ps)

    def score(detector: Detector) -> float:
        shifted = rearming_ps - arrivals.window.start_ps
        return shadows.log_likelihood(
            Detector(detector.kind, detector.dead_time_ps, period_ps, shifted)
        )

    scores = {each: score(each) for each in trials}
    if np.isinf(max(scores.values())):
        return Found(usual if dead_time_ps else free[-1 if kind == "rearmed" else 1])
    # What no candidate explains, such as fog that ends at a wall, may sway any of them as much.
    noise = 1 + 0.05 * max(0, -max(scores.values()) - 0.6 * shadows.free.sum())
    best = max(scores, key=lambda each: scores[each] / noise - _cost(each))
    if best.kind == "free-running" and best.dead_time_ps:
        scores |= {
            each: score(each)
            for each in options(best.kind, best.dead_time_ps * np.linspace(0.92, 1.08, 33))
        }
        best = max(scores, key=lambda each: scores[each] / noise - _cost(each))
    if scores[best] - scores[usual] < _PROOF * noise:
        best = usual
    close = [each for each in scores if scores[best] - scores[each] < _PROOF * noise]
    spread_ps = max(abs(each.dead_time_ps - best.dead_time_ps) for each in close)
    one_kind = all(each.kind == best.kind for each in close)
    return Found(best, one_kind, spread_ps <= 0.3 * best.dead_time_ps)

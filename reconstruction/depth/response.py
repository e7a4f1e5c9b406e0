"""The instrument response: how one surface's photons spread in time."""

import logging
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy import ndimage
from scipy.optimize import nnls

from pimae.core.calibration import Calibration
from pimae.core.frame import Photons
from pimae.reconstruction.depth.histograms import distinct

_FWHM_PER_SIGMA = 2.3548
# Pairs to draw, their largest gap as a share of the period, and the significance asked for.
# Under much background only close pairs are worth drawing.
_ATTEMPTS = ((60_000, 1, 12), (2_000_000, 0.06, 8))
_NARROWEST_TICKS = 0.4


@dataclass(frozen=True, eq=False)
class Response:
    offsets_ps: np.ndarray
    """Evenly spaced, with the surface at zero."""
    shape: np.ndarray

    @staticmethod
    def gaussian(sigma_ps: float, tick_ps: float) -> "Response":
        steps = np.linspace(-6, 6, 241)
        return Response(steps * max(sigma_ps, _NARROWEST_TICKS * tick_ps), np.exp(-(steps**2) / 2))

    @cached_property
    def _density(self) -> np.ndarray:
        return self.shape / np.trapezoid(self.shape, self.offsets_ps)

    def density_per_ps(self, offset_ps: np.ndarray) -> np.ndarray:
        return np.interp(offset_ps, self.offsets_ps, self._density, left=0, right=0)

    @cached_property
    def sigma_ps(self) -> float:
        """That of a Gaussian as wide as the main peak at half height."""
        fine_ps = np.linspace(self.offsets_ps[0], self.offsets_ps[-1], 20 * len(self.shape))
        density = self.density_per_ps(fine_ps)
        low = np.r_[-1, np.flatnonzero(density < density.max() / 2), len(density)]
        after = np.searchsorted(low, density.argmax())
        return float(
            (low[after] - low[after - 1] - 1) * (fine_ps[1] - fine_ps[0]) / _FWHM_PER_SIGMA
        )

    @cached_property
    def reach_ps(self) -> float:
        """How far from the surface's time its photons still come in numbers."""
        return float(np.abs(self.offsets_ps[self.shape > 1e-3 * self.shape.max()]).max())

    @cached_property
    def _smooth_density(self) -> np.ndarray:
        """Without the noise of a measured response, which would swamp its slope."""
        step_ps = self.offsets_ps[1] - self.offsets_ps[0]
        return ndimage.gaussian_filter1d(self._density, 0.2 * self.sigma_ps / step_ps)

    @cached_property
    def lobes_ps(self) -> np.ndarray:
        """Where the response peaks: once, or several times if it has echoes."""
        density = self._smooth_density
        steps = int(2 * self.sigma_ps / (self.offsets_ps[1] - self.offsets_ps[0]))
        highest = ndimage.maximum_filter1d(density, 2 * steps + 1)
        return self.offsets_ps[(density == highest) & (density > 0.15 * density.max())]

    def pull_per_ps(self, offset_ps: np.ndarray, floor_per_ps: np.ndarray) -> np.ndarray:
        """The slope of one photon's log-likelihood against the surface's time."""
        density = np.r_[0, self._smooth_density, 0]
        step_ps = self.offsets_ps[1] - self.offsets_ps[0]
        place = np.clip((offset_ps - self.offsets_ps[0]) / step_ps + 1, 0, len(density) - 1)
        below = place.astype(np.intp)
        place -= below
        height, slope = (
            table[below] + place * np.diff(table, append=0)[below]
            for table in (density, np.r_[0, np.gradient(density[1:-1], step_ps), 0])
        )
        return -slope / (height + floor_per_ps)

    def share_between(self, offset_ps: np.ndarray | float, width_ps: float) -> np.ndarray:
        """The share of a surface's photons in a window of this width around each offset."""
        below = np.r_[0, np.cumsum(self._density[1:] + self._density[:-1])]
        late, early = (
            np.interp(offset_ps + side * width_ps / 2, self.offsets_ps, below) for side in (1, -1)
        )
        return (late - early) / below[-1]

    def bound_ps(self, signal: np.ndarray, background_per_ps: np.ndarray) -> np.ndarray:
        """The Cramér-Rao bound on the standard deviation of a surface's time."""
        log_ratios = np.linspace(-6, 3, 46)  # of the background to the signal's peak
        floors = 10 ** log_ratios[:, None] * self._density.max()
        slope = np.gradient(self._density, self.offsets_ps)
        per_photon = np.trapezoid(slope**2 / (self._density + floors), self.offsets_ps)
        ratio = np.log10(background_per_ps / (signal * self._density.max()) + 1e-9)
        return (signal * np.exp(np.interp(ratio, log_ratios, np.log(per_photon)))) ** -0.5


def choose_response(photons: Photons, width_px: int, calibration: Calibration) -> Response:
    """The calibrated one, else a Gaussian of the given width, else of the width in the photons."""
    if calibration.response and calibration.response_step_ps:
        steps_ps = np.arange(len(calibration.response)) * calibration.response_step_ps
        return Response(
            (calibration.response_start_ps or 0) + steps_ps, np.maximum(calibration.response, 0)
        )
    sigma_ps = photons.timebase.pulse_sigma_ps or calibration.pulse_sigma_ps
    if sigma_ps is None and len(photons.tick):
        sigma_ps = estimate_sigma_ps(photons, width_px)
    return Response.gaussian(sigma_ps or 0, photons.timebase.tick_ps)


def _ticks_a_step(photons: Photons) -> float:
    """Many taggers count in picoseconds, but resolve only every 25th or so."""
    ticks, place = distinct(photons.tick - photons.tick.min())
    gaps = np.diff(ticks)
    busy = np.bincount(place, photons.count)[1:-1] >= 20
    widest = np.maximum(gaps[1:], gaps[:-1])[busy]
    if len(widest) < 30 or np.ptp(np.quantile(widest, (0.2, 0.8))) > 0.2 * np.median(widest) + 1:
        return 1
    return float(np.median(widest))


def estimate_sigma_ps(photons: Photons, width_px: int) -> float:
    """The pulse's width, from how closely pairs of photons in one place follow each other.

    Differences do not depend on the surface's distance. Pixels are joined only where each
    holds too few photons, as joining adds the surface's slope.
    """
    rng = np.random.default_rng(0)
    row, column = np.divmod(photons.pixel, width_px)
    ticks_a_step = _ticks_a_step(photons)
    step, step_ps = photons.tick / ticks_a_step, photons.timebase.tick_ps * ticks_a_step
    span = float(np.ptp(step)) + 1
    for side_px, (pairs, share, needed_z) in product((1, 2, 4, 8), _ATTEMPTS):
        place = row // side_px * width_px + column // side_px
        gaps = _pair_gaps(place * 3 * span + step, photons.count, share * span, pairs, rng)
        if sigma := _peak_width(gaps, span, share * span, needed_z if side_px < 8 else 5):
            # Each time was dithered by a tick, on top of its own rounding.
            return float(np.sqrt(max(sigma**2 / 2 - 1 / 12, _NARROWEST_TICKS**2))) * step_ps
    logging.getLogger("pimae").warning(
        "no pulse shows in the photons, so it is taken as one tick wide"
    )
    return step_ps


def _pair_gaps(
    tick: np.ndarray, count: np.ndarray, reach: float, pairs: int, rng: np.random.Generator
) -> np.ndarray:
    """Sorted differences between random pairs of photons at most `reach` ticks apart."""
    order = np.argsort(tick)
    tick, ends = tick[order], np.cumsum(count[order])
    starts, total = ends - count[order], int(ends[-1])
    low = starts[np.searchsorted(tick, tick - reach)]
    high = ends[np.searchsorted(tick, tick + reach, "right") - 1]
    first = np.sort(rng.integers(total, size=min(pairs, total * int((high - low).max()))))
    first_row = np.searchsorted(ends, first, "right")
    second = rng.integers(low[first_row], high[first_row])
    # Each pair once, or chance repeats would pass for a peak.
    keys = np.minimum(first, second) * float(total) + np.maximum(first, second)
    once = np.unique(keys, return_index=True)[1]
    once = once[first[once] != second[once]]
    gaps = tick[first_row[once]] - tick[np.searchsorted(ends, second[once], "right")]
    return np.sort(np.abs(gaps + rng.random(len(gaps)) - rng.random(len(gaps))))


def _peak_width(gaps: np.ndarray, span: float, reach: float, needed_z: float) -> float | None:
    """Sigma of the narrowest clear half-normal peak at zero, on a floor of background pairs."""
    radii = 0.3 * 1.1 ** np.arange(int(np.log(4 * span) / np.log(1.1)) + 10)
    inner, outer = np.searchsorted(gaps, radii), np.searchsorted(gaps, 3 * radii)
    # Gaps between uniform times fall off linearly, to zero at the span.
    below = [1 - np.maximum(1 - gap / span, 0) ** 2 for gap in (radii, 3 * radii)]
    chance = np.minimum(below[0] / below[1], 0.5)
    z = (
        (inner - chance * outer)
        / np.sqrt(outer * chance * (1 - chance) + 1)
        * (radii < reach / 4 + 1)
    )
    best_nearby = ndimage.maximum_filter1d(z, 15)
    if not len(peaks := np.flatnonzero((z > needed_z) & (z == best_nearby))):
        return None
    counts, edges = np.histogram(gaps, 30, (0, 3 * radii[peaks[0]]))
    centres, noise = (edges[1:] + edges[:-1]) / 2, np.sqrt(counts + 0.02 * counts.max())
    sigmas = radii[peaks[0]] * np.geomspace(0.15, 2, 150)
    misfits = [
        nnls(
            np.c_[np.exp(-((centres / sigma) ** 2) / 2), np.maximum(1 - centres / span, 0)]
            / noise[:, None],
            counts / noise,
        )[1]
        for sigma in sigmas
    ]
    return float(sigmas[np.argmin(misfits)])

"""The instrument response: how one surface's photons spread in time."""

import logging
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy import ndimage
from scipy.optimize import nnls

from pimae.core.frame import Photons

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

    def share_within(self, half_width_ps: float) -> float:
        offsets_ps = np.linspace(-half_width_ps, half_width_ps, 201)
        return float(np.trapezoid(self.density_per_ps(offsets_ps), offsets_ps))

    def bound_ps(self, signal: np.ndarray, background_per_ps: np.ndarray) -> np.ndarray:
        """The Cramér-Rao bound on the standard deviation of a surface's time."""
        log_ratios = np.linspace(-6, 3, 46)  # of the background to the signal's peak
        floors = 10 ** log_ratios[:, None] * self._density.max()
        slope = np.gradient(self._density, self.offsets_ps)
        per_photon = np.trapezoid(slope**2 / (self._density + floors), self.offsets_ps)
        ratio = np.log10(background_per_ps / (signal * self._density.max()) + 1e-9)
        return (signal * np.exp(np.interp(ratio, log_ratios, np.log(per_photon)))) ** -0.5


def estimate_sigma_ps(photons: Photons, width_px: int) -> float:
    """The pulse's width, from how closely pairs of photons in one place follow each other.

    Differences do not depend on the surface's distance. Pixels are joined only where each
    holds too few photons, as joining adds the surface's slope.
    """
    rng = np.random.default_rng(0)
    row, column = np.divmod(photons.pixel, width_px)
    span = float(np.ptp(photons.tick)) + 1
    for side_px, (pairs, share, needed_z) in product((1, 2, 4, 8), _ATTEMPTS):
        place = row // side_px * width_px + column // side_px
        gaps = _pair_gaps(place * 3 * span + photons.tick, photons.count, share * span, pairs, rng)
        if sigma := _peak_width(gaps, span, share * span, needed_z if side_px < 8 else 5):
            # Each time was dithered by a tick, on top of its own rounding.
            return float(np.sqrt(max(sigma**2 / 2 - 1 / 12, 0))) * photons.timebase.tick_ps
    logging.getLogger("pimae").warning(
        "no pulse shows in the photons, so it is taken as one tick wide"
    )
    return photons.timebase.tick_ps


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

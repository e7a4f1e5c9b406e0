"""The instrument response: how one surface's photons spread in time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pimae.core.frame import Photons

_FWHM_PER_SIGMA = 2.3548
_PAIRS = 300_000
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
    for side_px in (1, 2, 4, 8, 32):
        place = row // side_px * width_px + column // side_px
        gaps = _pair_gaps(place, photons, rng)
        if (sigma := _peak_width(gaps, needed_z=12 if side_px < 32 else 4)) is not None:
            # Each time was dithered by a tick, on top of its own rounding.
            return float(np.sqrt(max(sigma**2 / 2 - 1 / 12, 0))) * photons.timebase.tick_ps
    return photons.timebase.tick_ps


def _pair_gaps(place: np.ndarray, photons: Photons, rng: np.random.Generator) -> np.ndarray:
    order = np.argsort(place, kind="stable")
    place, tick, ends = place[order], photons.tick[order], np.cumsum(photons.count[order])
    starts = ends - photons.count[order]
    first = np.sort(rng.integers(ends[-1], size=min(_PAIRS, 8 * int(ends[-1]))))
    first_row = np.searchsorted(ends, first, "right")
    low = starts[np.searchsorted(place, place[first_row])]
    second = rng.integers(low, ends[np.searchsorted(place, place[first_row], "right") - 1])
    # Each pair once, or chance repeats would pass for a peak.
    first, second = np.unique(np.sort([first, second], 0)[:, first != second], axis=1)
    gaps = (
        tick[np.searchsorted(ends, first, "right")] - tick[np.searchsorted(ends, second, "right")]
    )
    return np.sort(np.abs(gaps + rng.random(len(gaps)) - rng.random(len(gaps))))


def _peak_width(gaps: np.ndarray, needed_z: float) -> float | None:
    """Sigma of a half-normal peak at zero on a flat floor, if there clearly is one."""
    if len(gaps) < 5:
        return None
    radii = np.geomspace(0.3, max(gaps[-1], 1), 120)
    inner, outer = np.searchsorted(gaps, radii), np.searchsorted(gaps, 3 * radii)
    excess = (inner - (outer - inner) / 2) / np.sqrt(outer / 2 + 1)
    # Pairs of background photons also crowd towards zero, but only on the scale of the period.
    strong = np.flatnonzero((excess > needed_z) & (inner > 0.55 * outer))
    if not len(strong):
        return None
    best = strong[0]
    while (
        best + 1 < len(radii)
        and inner[best + 1] / outer[best + 1] > inner[best] / outer[best] - 1e-3
        and inner[best] < 0.9 * outer[best]
    ):
        best += 1
    near = gaps[gaps < 3 * radii[best]]
    sigma, share = radii[best] / 2, 0.7
    for _ in range(60):
        peak = share * np.exp(-((near / sigma) ** 2) / 2) * np.sqrt(2 / np.pi) / sigma
        belongs = peak / (peak + (1 - share) / (3 * radii[best]) + 1e-300)
        share, sigma = belongs.mean(), np.sqrt((belongs * near**2).sum() / belongs.sum())
    return float(sigma)

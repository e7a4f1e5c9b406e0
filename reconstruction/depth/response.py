"""The instrument response: how one surface's photons spread in time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

_FWHM_PER_SIGMA = 2.3548
NARROWEST_TICKS = 0.4


@dataclass(frozen=True, eq=False)
class Response:
    offsets_ps: np.ndarray
    """Evenly spaced, with the surface at zero."""
    shape: np.ndarray

    @staticmethod
    def gaussian(sigma_ps: float, tick_ps: float) -> "Response":
        steps = np.linspace(-6, 6, 241)
        return Response(steps * max(sigma_ps, NARROWEST_TICKS * tick_ps), np.exp(-(steps**2) / 2))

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

"""The instrument response: how one surface's photons spread in time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

NARROWEST_TICKS = 0.4
_STEPS_A_SIGMA = 64
_MOST_STEPS = 2**18
_EXTENT_STEP, _EXTENT_LEVELS = 0.1, 250


@dataclass(frozen=True, eq=False)
class Response:
    offsets_ps: np.ndarray
    """Evenly spaced, with the surface at zero."""
    shape: np.ndarray

    @staticmethod
    def gaussian(sigma_ps: float, tick_ps: float) -> "Response":
        steps = np.linspace(-6, 6, 241)
        return Response(steps * max(sigma_ps, NARROWEST_TICKS * tick_ps), np.exp(-(steps**2) / 2))

    @staticmethod
    def mixed(parts: Sequence["Response"], shares: Sequence[float]) -> "Response":
        if len(parts) == 1:
            return parts[0]
        ends_ps = [end for part in parts for end in part.offsets_ps[[0, -1]]]
        offsets_ps = np.arange(min(ends_ps), max(ends_ps), min(p.sigma_ps for p in parts) / 16)
        return Response(offsets_ps, np.dot(shares, [p.density_per_ps(offsets_ps) for p in parts]))

    @cached_property
    def sigma_ps(self) -> float:
        """That of a Gaussian whose photons come as close together. A tail makes it larger."""
        step_ps = self.offsets_ps[1] - self.offsets_ps[0]
        return float(self.shape.sum() ** 2 * step_ps / (self.shape @ self.shape) / (2 * np.pi**0.5))

    @cached_property
    def fwhm_ps(self) -> float:
        """Of the main peak."""
        fine_ps = np.linspace(self.offsets_ps[0], self.offsets_ps[-1], 20 * len(self.shape))
        shape = np.interp(fine_ps, self.offsets_ps, self.shape)
        low = np.r_[-1, np.flatnonzero(shape < shape.max() / 2), len(shape)]
        after = np.searchsorted(low, shape.argmax())
        return float((low[after] - low[after - 1] - 1) * (fine_ps[1] - fine_ps[0]))

    @cached_property
    def _fine_ps(self) -> np.ndarray:
        """So close that the nearest sample will do. The first and last lie outside the response."""
        first_ps, last_ps = self.offsets_ps[[0, -1]]
        step_ps = max(self.sigma_ps / _STEPS_A_SIGMA, (last_ps - first_ps) / _MOST_STEPS)
        return np.arange(first_ps - step_ps, last_ps + 2 * step_ps, step_ps)

    @cached_property
    def _tables(self) -> np.ndarray:
        """The density, its slope, and the share of the photons that come later."""
        step_ps = self._fine_ps[1] - self._fine_ps[0]
        density = np.interp(self._fine_ps, self.offsets_ps, self.shape, left=0, right=0)
        density /= density.sum() * step_ps
        # The slope would otherwise jump at each sample.
        blur = max(
            1, min(0.5 * (self.offsets_ps[1] - self.offsets_ps[0]), 0.04 * self.fwhm_ps) / step_ps
        )
        slope = ndimage.gaussian_filter1d(density, blur, order=1, mode="constant") / step_ps
        slope[[0, -1]] = 0
        later = (np.cumsum(density[::-1])[::-1] - density / 2) * step_ps
        return np.array([density, slope, later], np.float32)

    def _places(self, offset_ps: np.ndarray | float) -> np.ndarray:
        first_ps, second_ps = self._fine_ps[:2].tolist()
        place = (np.asarray(offset_ps) - first_ps) * (1 / (second_ps - first_ps)) + 0.5
        return place.clip(0, len(self._fine_ps) - 1).astype(np.intp)

    def at(self, offset_ps: np.ndarray) -> np.ndarray:
        """The density per ps, its slope, and the share of the photons that come later."""
        return self._tables.take(self._places(offset_ps), 1)

    def density_per_ps(self, offset_ps: np.ndarray) -> np.ndarray:
        return self._tables[0].take(self._places(offset_ps))

    def share_between(
        self, offset_ps: np.ndarray | float, width_ps: np.ndarray | float
    ) -> np.ndarray:
        """The share of a surface's photons in a window of this width around each offset."""
        early, late = (self._places(offset_ps + side * width_ps / 2) for side in (-1, 1))
        return self._tables[2].take(early) - self._tables[2].take(late)

    @cached_property
    def _extents_ps(self) -> np.ndarray:
        """For densities that fall from the peak's by _EXTENT_STEP in the logarithm."""
        density = self._tables[0]
        levels = 0.99 * density.max() * np.exp(-_EXTENT_STEP * np.arange(_EXTENT_LEVELS))
        first, last = (
            np.searchsorted(np.maximum.accumulate(side), levels)
            for side in (density, density[::-1])
        )
        return np.array([self._fine_ps[first], self._fine_ps[::-1][last]])

    def extent_ps(self, least_per_ps: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """The first and the last offset at which the density is about that high."""
        level = np.log(self._tables[0].max() / least_per_ps) / _EXTENT_STEP
        first, last = self._extents_ps.take(level.clip(0, _EXTENT_LEVELS - 1).astype(np.intp), 1)
        return first, last

    @cached_property
    def lobes_ps(self) -> np.ndarray:
        """Where the response peaks: once, or several times if it has echoes."""
        steps = 0.42 * self.fwhm_ps / (self.offsets_ps[1] - self.offsets_ps[0])
        shape = ndimage.gaussian_filter1d(self.shape.astype(float), 0.2 * steps)
        highest = ndimage.maximum_filter1d(shape, 2 * int(2 * steps) + 1)
        return self.offsets_ps[(shape == highest) & (shape > 0.15 * shape.max())]

    @cached_property
    def _information(self) -> tuple[np.ndarray, np.ndarray]:
        """The logarithms of some backgrounds per signal photon, and of a photon's worth in each."""
        density, slope, _ = self._tables[:, ::4]
        step_ps = self._fine_ps[4] - self._fine_ps[0]
        floors = np.geomspace(1e-5, 1e4, 46) * density.max()
        return np.log(floors), np.log((slope**2 / (density + floors[:, None])).sum(1) * step_ps)

    def bound_ps(self, signal: np.ndarray, background_per_ps: np.ndarray) -> np.ndarray:
        """The Cramér-Rao bound on the standard deviation of a surface's time."""
        worth = np.interp(np.log(background_per_ps / signal + 1e-30), *self._information)
        return (signal * np.exp(worth)) ** -0.5

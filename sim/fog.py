"""Fog: it dims what lies behind it, and sends light back from every range."""

from functools import cached_property

import numpy as np
from scipy.integrate import cumulative_trapezoid

_LIDAR_RATIO_SR = 19  # extinction over backscatter, for water droplets
_OVERLAP_M = 1.0  # nearer than this, the detector sees less and less of the beam
_STEPS, _DEEPEST = 2048, 10  # the latter in optical depths


class Fog:
    def __init__(self, extinction_per_m: float) -> None:
        self._extinction_per_m = extinction_per_m

    def transmission(self, range_m: np.ndarray) -> np.ndarray:
        """There and back."""
        return np.exp(-2 * self._extinction_per_m * np.nan_to_num(range_m))

    @cached_property
    def _summed(self) -> tuple[np.ndarray, np.ndarray]:
        """Ranges, and the echo of all the fog that is nearer than each."""
        deepest_m = _DEEPEST / self._extinction_per_m
        range_m = np.expm1(np.linspace(0, np.log1p(deepest_m), _STEPS))
        reflectivity_per_m = np.pi * self._extinction_per_m / _LIDAR_RATIO_SR
        seen_per_m2 = (range_m / (range_m**2 + _OVERLAP_M**2)) ** 2
        echo_per_m = reflectivity_per_m * seen_per_m2 * self.transmission(range_m)
        return range_m, cumulative_trapezoid(echo_per_m, range_m, initial=0)

    def echo(self, end_m: np.ndarray) -> np.ndarray:
        """Of the fog up to `end_m`, which is NaN for no end. A white surface at 1 m gives 1."""
        return np.interp(np.nan_to_num(end_m, nan=np.inf), *self._summed)

    def ranges_m(self, echo: np.ndarray) -> np.ndarray:
        """The inverse of `echo`."""
        return np.interp(echo, *self._summed[::-1])

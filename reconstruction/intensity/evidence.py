"""Counts and exposure, set against the level of light around them."""

from functools import cached_property

import torch
from torch import Tensor

from pimae.reconstruction.intensity.smooth_fills import local_mean, smooth_fills

_DIMMEST_LEVEL = 0.05  # counts; keeps an all-dark scan finite
_AMPLE_COUNTS = 10
_TINY = 1e-12


def typical_dwells(dwells: Tensor) -> Tensor:
    """The geometric mean of the exposures nearby."""
    mask = (dwells > 0).float()
    longest = dwells.amax((2, 3), keepdim=True).clamp(min=_TINY)
    if torch.equal(dwells, mask * longest):
        return longest
    return longest * local_mean((dwells / longest + (1 - mask)).log(), mask).exp()


def light_level(counts: Tensor, exposure: Tensor) -> Tensor:
    """Mean counts in an exposure of 1, among the scanned pixels nearby."""
    rate = counts / exposure.clamp(min=_TINY)
    return local_mean(rate, exposure.sqrt()).clamp(min=0) + _DIMMEST_LEVEL


def squashed(values: Tensor) -> Tensor:
    """Linear near zero and logarithmic far from it, like asinh but faster."""
    return values.abs().log1p_().copysign_(values)


class Evidence:
    """What a scan says of each pixel's rate, which is 1 at the `level` of counts."""

    def __init__(self, counts: Tensor, exposure: Tensor, level: Tensor, contrast: Tensor) -> None:
        """`contrast` is the speckle's: the standard deviation of a pixel's light over its mean."""
        self.counts, self.exposure, self.level, self.contrast = counts, exposure, level, contrast
        self.mask = (exposure > 0).float()
        self.expected = exposure * level
        self.rate = counts * self.mask / self.expected.clamp(min=_TINY)
        self.amplitude = self.rate.sqrt()
        self.strength = torch.log1p(self.expected) / 4
        # Once a pixel has ample counts, a second pixel tells more than a longer look would.
        self.weight = exposure * (level + _AMPLE_COUNTS) / (self.expected + _AMPLE_COUNTS)

    @cached_property
    def log_exposure(self) -> Tensor:
        return (self.exposure + (1 - self.mask)).log()

    @cached_property
    def log_noise(self) -> Tensor:
        """Log of the standard deviation of the measured rate."""
        variance = (self.counts + 1) * self.excess_noise(self.rate)
        return (variance.sqrt() / (self.expected + (1 - self.mask))).log()

    def excess_noise(self, rate: Tensor) -> Tensor:
        """The variance of the counts at that rate, over the variance of shot noise alone."""
        return 1 + self.contrast**2 * self.expected * rate

    def fills(self) -> Tensor:
        return smooth_fills(self.rate, self.weight, prior=1.0)[0]

    def sigmas_from(self, amplitude: Tensor) -> Tensor:
        """How far the counts lie above those of `amplitude`, in shot noise; 0 if unscanned."""
        roots = (self.expected * each + 0.375 for each in (self.rate, amplitude**2))
        return 2 * (next(roots).sqrt() - next(roots).sqrt())

    def excess_over(self, amplitude: Tensor) -> Tensor:
        """The measured amplitude less `amplitude`, faded where few photons were to be had."""
        return (self.amplitude - amplitude) * (self.expected / (self.expected + 1)).sqrt()

"""The step that takes a network's guess back to the counts."""

from typing import NamedTuple

import torch
from torch import Tensor

from pimae.reconstruction.intensity.evidence import Evidence

OUTPUTS = 5
_CLEAR_SIGMAS = (3.5, 5.5)
"""From the first, a count begins to overrule the guess. From the second it stands as measured."""


class Estimate(NamedTuple):
    """Each (batch, 1, height, width), relative to the local level of light."""

    amplitude: Tensor
    """Square root of the expected counts."""
    log_std: Tensor
    """Log of the standard deviation of the expected counts."""


def data_step(start: Tensor, answer: Tensor, now: Evidence) -> Estimate:
    """A mean of the guess and the measurement, weighted by how far the network trusts each.

    The `answer` is a change to the amplitude `start`, the trust in the measurement, the error bar,
    and how far a surprising count raises those two. Whatever the weights, no scanned pixel ends
    further than 3.5 standard deviations of shot noise and speckle from its count.
    """
    change, trust, log_std, alarm, widen = answer.split(1, 1)
    guess = start + change / 2
    fixed = guess.detach().clamp(min=0)
    squared_sigmas = now.sigmas_from(fixed) ** 2
    surprise = torch.log1p(squared_sigmas) / 2
    # As in Bayes' rule, the odds that a pixel keeps its own value grow with its exposure.
    kept = now.mask * torch.sigmoid(2 * trust - 2 + now.log_exposure + alarm * surprise)
    low, high = _CLEAR_SIGMAS
    sigmas = (squared_sigmas / now.excess_noise(fixed**2)).sqrt()
    clear = ((sigmas - low) / (high - low)).clamp(0, 1)
    amplitude = torch.lerp(guess, now.amplitude, kept + clear * (1 - kept))
    log_std = (2 * log_std - 1 + widen * surprise).clamp(-9, 6)
    return Estimate(amplitude, torch.lerp(log_std, now.log_noise, clear))

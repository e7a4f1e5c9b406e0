"""Widening error bars that the counts themselves belie."""

import torch
from torch import Tensor

from pimae.reconstruction.intensity.smooth_fills import blur

_STEPS_PX = (1, 1, 2, 4, 8)
_MOST_SIGMAS = 3


def unexplained_variance(counts: Tensor, dwells: Tensor, rate: Tensor, std: Tensor) -> Tensor:
    """How much more the counts within about 7 pixels scatter about `rate` than they should.

    It is relative to the rate squared, and is speckle or texture that was smoothed away. An
    estimate that follows its counts has taken up some of their shot noise, at most as much as its
    own variance. Half of that is allowed for.
    """
    expected = rate * dwells
    squared = torch.minimum(
        (counts - expected) ** 2, _MOST_SIGMAS**2 * (expected + 1) + expected**2
    )
    sums = torch.cat(
        [squared - (expected - (std * dwells) ** 2 / 2).clamp(min=0), expected**2], 1
    ).double()
    for step_px in _STEPS_PX:
        sums = blur(sums, step_px)
    return (sums[:, :1] / (sums[:, 1:] + 0.1)).clamp(0, 1).float()

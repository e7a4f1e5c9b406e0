"""Widening error bars that the counts themselves belie."""

import torch
from torch import Tensor

from pimae.reconstruction.intensity.smooth_fills import blur

_STEPS_PX = (1, 1, 2, 4, 8)
_WINDOW_PX = 540
"""How many pixels those steps average over, in effect."""
_FAINT_TEXTURE = 0.04
_MOST_SIGMAS = 3


def unexplained_variance(counts: Tensor, dwells: Tensor, rate: Tensor, std: Tensor) -> Tensor:
    """How much more the counts within about 7 pixels scatter about `rate` than they should.

    It is relative to the rate squared, and is speckle or texture that was smoothed away. An
    estimate that follows its counts has taken up some of their shot noise, at most as much as its
    own variance. Most of that is allowed for.
    """
    expected = rate * dwells
    squared = torch.minimum(
        (counts - expected) ** 2, _MOST_SIGMAS**2 * (expected + 1) + expected**2
    )
    excess = squared - (expected - 0.8 * (std * dwells) ** 2).clamp(min=0)
    sums = torch.cat([excess, expected**2, (dwells > 0).to(rate.dtype)], 1).double()
    for step_px in _STEPS_PX:
        sums = blur(sums, step_px)
    excess, power, share = sums.split(1, 1)
    # Between the scanned pixels, texture that is too faint to show in so few of them counts too.
    unseen = (2 / (_WINDOW_PX * (power + 0.1))).sqrt().clamp(max=_FAINT_TEXTURE**2)
    unseen *= (dwells == 0) & (share > 0.01)
    return ((excess / (power + 0.1)).clamp(min=0) + unseen).clamp(max=1).float()

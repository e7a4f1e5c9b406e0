"""Filters that keep what stands out of the noise in the local spectrum of the counts.

A network takes days to learn them. Given them, it only has to learn where they go wrong.
"""

from functools import cache

import numpy as np
import torch
from scipy.fft import dct
from torch import Tensor
from torch.nn import functional as F

BLOCKS_PX = ((4, 1), (8, 2))
"""The side of each filter's blocks, and the step from one block to the next."""
_THRESHOLD_SIGMAS = 2.5


@cache
def _cosines(side_px: int) -> np.ndarray:
    waves = dct(np.eye(side_px, dtype=np.float32), norm="ortho", axis=0)
    return np.einsum("ay,bx->abyx", waves, waves).reshape(-1, 1, side_px, side_px)


def filtered(
    picture: Tensor, variance: Tensor, side_px: int, step_px: int, pilot: Tensor | None = None
) -> Tensor:
    """Shrinks the cosine transform of overlapping blocks, given each pixel's noise `variance`.

    With a `pilot`, which is an earlier estimate, it is the Wiener filter for the pilot's spectrum.
    Without, it is a soft step at 2.5 standard deviations.
    """
    (height, width), rim = picture.shape[2:], side_px - step_px
    cosines = torch.from_numpy(_cosines(side_px)).to(picture.device)

    def padded(plane: Tensor) -> Tensor:
        margins = (rim, rim + -width % step_px, rim, rim + -height % step_px)
        return F.pad(plane, margins, "replicate").contiguous(memory_format=torch.channels_last)

    spectra = F.conv2d(padded(picture), cosines, stride=step_px)
    noise = F.avg_pool2d(padded(variance), side_px, step_px) + 1e-9
    if pilot is None:
        power = (spectra / (_THRESHOLD_SIGMAS * noise.sqrt())).square_().square_()
    else:
        power = F.conv2d(padded(pilot), cosines, stride=step_px).square_().div_(noise)
    gain = power.div_(power + 1)
    gain[:, 0] = 1  # the block's mean
    weight = 1 / gain.square().sum(1, keepdim=True)  # a block that lets less noise through
    total = F.conv_transpose2d(spectra.mul_(gain).mul_(weight), cosines, stride=step_px)
    total /= F.conv_transpose2d(weight, side_px * cosines[:1], stride=step_px)
    return total[:, :, rim : rim + height, rim : rim + width]

"""PI-MAE for photon counts: what goes in, and what its outputs mean."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from pimae.reconstruction.image.autoencoder import Architecture, PiMae
from pimae.reconstruction.image.fills import FILL_COUNT, local_mean, smooth_fills

_DIMMEST_LEVEL = 0.05  # counts; keeps an all-dark scan finite


class Estimate(NamedTuple):
    """Each (batch, 1, height, width), relative to the local level of light."""

    amplitude: Tensor
    """Square root of the expected counts."""
    log_std: Tensor
    """Log of the standard deviation of the expected counts."""


def light_level(counts: Tensor, mask: Tensor) -> Tensor:
    """Mean counts of the scanned pixels nearby. Dividing by it lets one model serve any flux."""
    return local_mean(counts, mask).clamp(min=0) + _DIMMEST_LEVEL


class IntensityModel(nn.Module):
    kind = "intensity"

    def __init__(self, size: Architecture) -> None:
        super().__init__()
        self.size = size
        self.autoencoder = PiMae(size, 1, context_channels=2 * FILL_COUNT + 1, outputs=3)

    def forward(self, counts: Tensor, mask: Tensor, level: Tensor) -> Estimate:
        # The square root evens out Poisson noise, to about 0.5 / sqrt(level).
        amplitude = (counts * mask / level).sqrt()
        fills, support = smooth_fills(amplitude, mask, prior=1.0)
        context = torch.cat([2 * (fills - 1), 2 * support - 1, 2 * level**-0.25 - 1], 1)
        change, trust, log_std = self.autoencoder(2 * (amplitude - 1), context, mask).split(1, 1)
        start = fills[:, 1:2] if self.size.head_width else 1.0
        filled = start + change / 2
        # A scanned pixel keeps as much of its own value as its noise deserves.
        kept = mask * torch.sigmoid(2 * trust - 2)
        return Estimate(filled + kept * (amplitude - filled), (2 * log_std - 1).clamp(-9, 4))

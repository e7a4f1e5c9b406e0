"""What the intensity model is noise on."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pimae.reconstruction.image.intensity import IntensityModel, light_level
from pimae.reconstruction.training.examples import Batch

_ERROR_BAR_WEIGHT = 0.02


class IntensityLoss(nn.Module):
    """Each picture's RMS error in amplitude, plus the likelihood of its error bars.

    The root keeps hard pictures from drowning out easy ones.
    """

    def __init__(self, model: IntensityModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Batch) -> Tensor:
        device = next(self.parameters()).device
        total, pixels = torch.zeros((), device=device), 0
        for group in batch:
            counts, mask, target, noise, crisp = (
                torch.from_numpy(np.stack(column).astype(np.float32))[:, None].to(device)
                for column in zip(*group, strict=True)
            )
            total = total + self._group_loss(counts, mask, target, noise, crisp) * counts.numel()
            pixels += counts.numel()
        return total / pixels

    def _group_loss(
        self, counts: Tensor, mask: Tensor, target: Tensor, noise: Tensor, crisp: Tensor
    ) -> Tensor:
        level = light_level(counts, mask)
        amplitude, log_std = self.model(counts, mask, level)
        weight = 1 / noise.clamp(min=1)
        share = weight / weight.sum((1, 2, 3), keepdim=True).clamp(min=1e-9)
        # In units of the frame's true mean, so that a scan that missed the target is no outlier.
        frame_mean = (target * share).sum((1, 2, 3), keepdim=True) + 0.05
        target, estimate = target / level, amplitude.detach().clamp(min=0) ** 2
        # The root of a noisy count is too low on average, so that is compared in counts.
        in_counts = (amplitude * amplitude.abs() - target) / (2 * (estimate + 0.1).sqrt())
        error = torch.where(noise > 0, in_counts, amplitude - target.sqrt())
        squared = error**2 * level / frame_mean
        rms = ((squared * share).sum((1, 2, 3)) + 1e-5).sqrt()
        absolute = ((squared + 1e-3).sqrt() * share).sum((1, 2, 3))
        picture_loss = rms + crisp[:, 0] * (absolute - 0.6 * rms)
        log_spread = (
            torch.exp(2 * log_std) + noise.nan_to_num(posinf=0) * estimate / level
        ).log() / 2
        miss = (estimate - target) * torch.exp(-log_spread)
        surprise = F.huber_loss(miss, torch.zeros_like(miss), reduction="none", delta=4.0)
        error_bar_loss = ((log_spread + surprise.clamp(max=100)) * share).sum((1, 2, 3))
        return (picture_loss + _ERROR_BAR_WEIGHT * error_bar_loss).mean()

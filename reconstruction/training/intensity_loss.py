"""What the intensity model is graded on."""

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
            counts, mask, target, graded = (
                torch.from_numpy(np.stack(column).astype(np.float32))[:, None].to(device)
                for column in zip(*group, strict=True)
            )
            total = total + self._group_loss(counts, mask, target, graded) * counts.numel()
            pixels += counts.numel()
        return total / pixels

    def _group_loss(self, counts: Tensor, mask: Tensor, target: Tensor, graded: Tensor) -> Tensor:
        level = light_level(counts, mask)
        amplitude, log_std = self.model(counts, mask, level)
        share = graded / graded.sum((1, 2, 3), keepdim=True).clamp(min=1)
        squared_error = (amplitude - (target / level).sqrt()) ** 2
        # In units of the frame's true mean, so that a scan that missed the target is no outlier.
        frame_mean = (target * share).sum((1, 2, 3), keepdim=True) + 0.05
        picture_loss = ((squared_error * level / frame_mean * share).sum((1, 2, 3)) + 1e-5).sqrt()
        miss = (amplitude.detach().clamp(min=0) ** 2 - target / level) * torch.exp(-log_std)
        surprise = F.huber_loss(miss, torch.zeros_like(miss), reduction="none", delta=4.0)
        error_bar_loss = ((log_std + surprise.clamp(max=100)) * share).sum((1, 2, 3))
        return (picture_loss + _ERROR_BAR_WEIGHT * error_bar_loss).mean()

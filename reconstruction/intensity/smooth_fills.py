"""Smooth fills of a sparse picture, which the network starts from and corrects."""

import torch
from torch import Tensor
from torch.nn import functional as F

_FILL_STEPS_PX = (1, 1, 2, 4, 8)
_LEVEL_STEPS_PX = (*_FILL_STEPS_PX, 16, 16)
_LEVEL_MARGIN_PX = 16
"""Without it, each blur's cut at the frame's edge would leave a seam that far in."""
FILL_COUNT = 3


def blur(maps: Tensor, step_px: int) -> Tensor:
    """A 1-2-1 filter with taps `step_px` apart. Chained, these give any width at flat cost."""
    padded = F.pad(maps, (step_px,) * 4)
    gap = 2 * step_px
    rows = (padded[..., :-gap, :] + padded[..., gap:, :]).add_(
        padded[..., step_px:-step_px, :], alpha=2
    )
    both = (rows[..., :-gap] + rows[..., gap:]).add_(rows[..., step_px:-step_px], alpha=2)
    return both.mul_(1 / 16)


def local_mean(values: Tensor, weight: Tensor) -> Tensor:
    """Weighted mean within about 17 pixels, and the frame's mean where nothing is that near."""
    sums = torch.cat([values * weight, weight], 1)
    total = sums.sum((2, 3), keepdim=True)
    sums = F.pad(sums, (_LEVEL_MARGIN_PX,) * 4)
    for step_px in _LEVEL_STEPS_PX:
        sums = blur(sums, step_px)
    sums = F.pad(sums, (-_LEVEL_MARGIN_PX,) * 4)
    frame_mean = total[:, :1] / total[:, 1:].clamp(min=1e-6)
    return (sums[:, :1] + 1e-4 * frame_mean) / (sums[:, 1:] + 1e-4)


def smooth_fills(values: Tensor, weight: Tensor, prior: float) -> tuple[Tensor, Tensor]:
    """Normalised convolutions 1, 1.7 and 3.3 pixels wide, and how much data lies under each.

    Where one has little data it leans on the next wider one, and the widest on `prior`.
    """
    levels = [torch.cat([values * weight, weight], 1)]
    for step_px in _FILL_STEPS_PX:
        levels.append(blur(levels[-1], step_px))
    fills = [torch.full_like(values, prior)]
    for sums, leaning in zip(levels[:1:-1], (0.002, 0.005, 0.01, 0.02), strict=True):
        fills.append((sums[:, :1] + leaning * fills[-1]) / (sums[:, 1:] + leaning))
    support = [sums[:, 1:].sqrt() for sums in levels[2 : 2 + FILL_COUNT]]
    return torch.cat(fills[: -FILL_COUNT - 1 : -1], 1), torch.cat(support, 1)

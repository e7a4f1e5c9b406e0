"""A Wiener filter across patches that look alike, for scans in which every pixel was visited.

It is the second step of NL-Ridge (Herbreteau and Kervrann, 2022), with the network as its pilot.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

_PATCH_PX, _STEP_PX, _REACH_PX = 7, 4, 16
_GROUP = 48
_SHARES = ((0.02, 0.25, 1), (0.8, 0.4, 0))
"""The relative variance of the noise, and the filter's share in the result there."""
_MOST_SIGMAS = 3.5


def _groups(pilot: Tensor) -> Tensor:
    """For each of a grid of patches, the numbers of those nearby that are most like it."""
    rows, columns = (side - _PATCH_PX + 1 for side in pilot.shape)
    row, column = (
        torch.arange(0, count + _STEP_PX - 1, _STEP_PX).clamp(max=count - 1).to(pilot.device)
        for count in (rows, columns)
    )
    shifted = F.pad(pilot, (_REACH_PX,) * 4, value=1e6).unfold(1, pilot.shape[1], 1).transpose(0, 1)
    gaps = []
    for top in range(len(shifted)):  # a row of shifts at a time, to spare memory
        squares = (shifted[:, top : top + len(pilot)] - pilot).square_()
        down = squares.unfold(1, _PATCH_PX, 1)[:, row].sum(3)
        gaps.append(down.unfold(2, _PATCH_PX, 1)[:, :, column].sum(3))
    distances = torch.cat(gaps).flatten(1).T
    distances[:, distances.shape[1] // 2] = -1  # each patch is in its own group
    best = distances.topk(_GROUP, largest=False)[1]
    down, across = best // len(shifted) - _REACH_PX, best % len(shifted) - _REACH_PX
    return (row[:, None] * columns + column).view(-1, 1) + down * columns + across


def pooled_over_like_patches(picture: Tensor, variance: Tensor, pilot: Tensor) -> Tensor:
    """Each (height, width). A patch becomes the mix of its group that would suit the pilot best."""
    groups = _groups(pilot)
    noisy, noise, clean = F.unfold(torch.stack([picture, variance, pilot])[:, None], _PATCH_PX).mT
    noise, alike = noise.sum(1)[groups], clean[groups].double()
    inverse = torch.linalg.inv(alike @ alike.mT + noise.diag_embed())
    mixes = (torch.eye(_GROUP, device=pilot.device) - noise[..., None] * inverse).float()
    weights = 1 / (mixes.square().sum(2, keepdim=True) + 1 / _GROUP)
    parts = torch.stack([mixes @ noisy[groups] * weights, weights.expand(-1, -1, _PATCH_PX**2)])
    sums = noisy.new_zeros(2, *noisy.shape).index_add_(1, groups.flatten(), parts.flatten(1, 2))
    total, weight = F.fold(sums.mT, pilot.shape, _PATCH_PX)[:, 0]
    return total / weight


def refined(
    counts: np.ndarray, dwells: np.ndarray, rate: np.ndarray, contrast: float
) -> np.ndarray:
    """The estimate `rate`, mixed with what like patches say. It needs an even, nearly full scan."""
    mask = dwells > 0
    is_even = mask.mean() > 0.99 and dwells.max() <= 2 * dwells[mask].min()
    if not is_even or min(rate.shape) < _PATCH_PX + _REACH_PX:
        return rate
    time, unit = np.where(mask, dwells, dwells.max()), rate.mean() + 1e-6
    measured = np.where(mask, counts / time, rate)
    variance = (rate + 0.05 / time) / time + (contrast * rate) ** 2
    planes = np.array([measured / unit, variance / unit**2 + 1e-7, rate / unit], np.float32)
    pooled = unit * pooled_over_like_patches(*torch.from_numpy(planes)).numpy().clip(0)
    share = np.interp(np.log(planes[1].mean()), np.log(_SHARES[0]), _SHARES[1])
    mixed = rate + np.float32(share) * (pooled - rate)
    # As in the data step, no pixel is moved far from its count.
    return np.where((mixed - measured) ** 2 < _MOST_SIGMAS**2 * variance, mixed, rate)

"""Cutting clouds (batch, points, 3) into patches: far-apart centres and their nearest points."""

from typing import NamedTuple

import fpsample
import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

POINTS_A_PATCH = 32
POINTS_A_CENTRE = 16


class Patches(NamedTuple):
    centres: Tensor
    """(batch, patches, 3)"""
    offsets: Tensor
    """(batch, patches, POINTS_A_PATCH, 3), from their centre."""


def gather(values: Tensor, index: Tensor) -> Tensor:
    """values (batch, n, channels) at index (batch, ...)."""
    batch = torch.arange(len(values), device=values.device).view(-1, *[1] * (index.ndim - 1))
    return values[batch, index]


def farthest_points(points: Tensor, count: int) -> Tensor:
    """Indices (batch, count). It starts from the first point, as the authors' does."""
    if points.device.type == "cpu":
        picks = [fpsample.fps_sampling(cloud, count, start_idx=0) for cloud in points.numpy()]
        return torch.from_numpy(np.array(picks, np.int64))
    return farthest_points_in_torch(points, count)


def farthest_points_in_torch(points: Tensor, count: int) -> Tensor:
    picks = [torch.zeros(len(points), dtype=torch.long, device=points.device)]
    gaps = torch.full(points.shape[:2], torch.inf, device=points.device)
    for _ in range(count - 1):
        gaps = gaps.minimum((points - gather(points, picks[-1][:, None])).square().sum(2))
        picks.append(gaps.argmax(1))
    return torch.stack(picks, 1)


def nearest(points: Tensor, queries: Tensor, count: int) -> Tensor:
    """Indices (batch, queries, count) into `points`, the nearest first."""
    if points.device.type != "cpu":
        return torch.cdist(queries, points).topk(count, largest=False).indices
    pairs = zip(points.numpy(), queries.numpy(), strict=True)
    found = [
        KDTree(cloud, balanced_tree=False).query(asked, range(1, count + 1))[1]
        for cloud, asked in pairs
    ]
    return torch.from_numpy(np.array(found, np.int64))


def group(points: Tensor) -> Patches:
    """The number of patches grows with the points: 64 for 1024."""
    centres = gather(points, farthest_points(points, points.shape[1] // POINTS_A_CENTRE))
    return Patches(
        centres, gather(points, nearest(points, centres, POINTS_A_PATCH)) - centres[:, :, None]
    )


def chamfer_l2(first: Tensor, second: Tensor) -> Tensor:
    """Mean squared distance to the nearest point of the other set, summed over both ways."""
    squared = (first[..., :, None, :] - second[..., None, :, :]).square().sum(-1)
    return squared.amin(-1).mean() + squared.amin(-2).mean()

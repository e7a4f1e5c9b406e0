"""Cutting clouds (batch, points, 3) into patches: far-apart centres and their nearest points."""

from typing import Any, NamedTuple

import fpsample
import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from pimae.reconstruction.points.architecture import PointArchitecture

_MOST_POINTS_BY_BRUTE_FORCE = 8192  # the largest cloud of the paper


class Patches(NamedTuple):
    centres: Tensor
    """(batch, patches, 3)"""
    offsets: Tensor
    """(batch, patches, points a patch, 3), from their centre."""

    def points(self) -> np.ndarray:
        """All of them, (n, 3), back in their places."""
        return (self.centres[:, :, None] + self.offsets).flatten(0, 2).cpu().numpy()

    def pick(self, index: Tensor) -> "Patches":
        return Patches(gather(self.centres, index), gather(self.offsets, index))


def gather(values: Tensor, index: Tensor) -> Tensor:
    """values (batch, n, ...) at index (batch, ...)."""
    batch = torch.arange(len(values), device=values.device).view(-1, *[1] * (index.ndim - 1))
    return values[batch, index]


def farthest_from_anywhere(xyz: np.ndarray, count: int) -> np.ndarray:
    """Indices into one cloud (points, 3), by way of a tree, which chooses the first itself."""
    levels = int(np.clip(np.log2(len(xyz) / 128), 1, 9))
    return fpsample.bucket_fps_kdline_sampling(xyz, count, levels, start_idx=0).astype(np.int64)


def farthest_points(points: Tensor, count: int) -> Tensor:
    """Indices (batch, count). Up to the paper's sizes it starts at 0, as the authors' does."""
    planes = points.transpose(1, 2).contiguous()
    if not points.is_cpu:
        return _farthest(planes, count, torch)
    if points.shape[1] <= _MOST_POINTS_BY_BRUTE_FORCE:
        return torch.from_numpy(_farthest(planes.numpy(), count, np))  # less overhead a call
    return torch.from_numpy(np.array([farthest_from_anywhere(x, count) for x in points.numpy()]))


def _farthest(planes: Any, count: int, arrays: Any) -> Any:
    """`planes` (batch, 3, points) belongs to `arrays`, which is numpy or torch."""
    batch = arrays.arange(len(planes), device=planes.device)
    picks, gaps = [0 * batch], arrays.full_like(planes[:, 0], np.inf)
    for _ in range(count - 1):
        away = planes - planes[batch, :, picks[-1], None]
        away *= away
        arrays.minimum(gaps, away.sum(1), out=gaps)
        picks.append(gaps.argmax(1))
    return arrays.stack(picks, 1)


def nearest(points: Tensor, queries: Tensor, count: int) -> Tensor:
    """Indices (batch, queries, count) into `points`, the nearest first."""
    if not points.is_cpu:
        few = max(1, 2**26 // points[..., 0].numel())
        return torch.cat(
            [torch.cdist(q, points).topk(count, largest=False)[1] for q in queries.split(few, 1)], 1
        )
    found = [
        KDTree(cloud, 32, compact_nodes=False, balanced_tree=False).query(asked, count)[1]
        for cloud, asked in zip(points.numpy(), queries.numpy(), strict=True)
    ]
    return torch.from_numpy(np.array(found, np.int64)).view(*queries.shape[:2], count)


def around(points: Tensor, centres: Tensor, size: PointArchitecture) -> Patches:
    members = nearest(points, centres, size.points_a_patch)
    return Patches(centres, gather(points, members) - centres[:, :, None])


def group(points: Tensor, size: PointArchitecture) -> Patches:
    """The number of patches grows with the points: in the paper's sizes, 64 for 1024."""
    picks = farthest_points(points, points.shape[1] // size.points_a_centre)
    return around(points, gather(points, picks), size)

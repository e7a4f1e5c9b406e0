"""Cutting clouds (batch, points, 3) into patches: far-apart centres and their nearest points.

A CPU is fastest with one cloud at a time in numpy, and a GPU with the whole batch in torch.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from torch import Tensor

from pimae.reconstruction.points.architecture import PointArchitecture

try:
    import fpsample
except ModuleNotFoundError:  # it has no wheels for Python 3.13 and later
    fpsample = None

_MOST_POINTS_FROM_THE_FIRST = 8192  # the largest cloud of the paper
_MOST_POINTS_WITHOUT_A_TREE = 2**10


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


def _farthest_in_numpy(xyz: np.ndarray, count: int) -> np.ndarray:
    """The authors' sampling, for where fpsample is absent."""
    axes = np.ascontiguousarray(xyz.T)
    gaps, picks = np.full(len(xyz), np.inf, xyz.dtype), [0]
    for _ in range(count - 1):
        x, y, z = np.square(axes - xyz[picks[-1], :, None])
        picks.append(int(np.minimum(gaps, x + y + z, out=gaps).argmax()))
    return np.array(picks, np.int64)


def farthest_from_anywhere(xyz: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` indices into one cloud (points, 3), by a tree, which chooses the first."""
    count, bits = min(count, len(xyz)), np.log2(len(xyz))
    if fpsample is None:
        return _farthest_in_numpy(xyz.astype(np.float32), count)
    levels = int(np.clip(min(bits - 7, bits / 2 - 1), 1, 9))  # the fastest depth, by measurement
    return fpsample.bucket_fps_kdline_sampling(xyz, count, levels, start_idx=0).astype(np.int64)


def _farthest_from_the_first(xyz: np.ndarray, count: int) -> np.ndarray:
    """Backwards, as fpsample gives a tie to the last point and the authors to the first."""
    if fpsample is None:
        return _farthest_in_numpy(xyz, count)
    last = len(xyz) - 1
    return last - fpsample.fps_sampling(xyz[::-1], count, start_idx=last)


def farthest_in_parallel(points: Tensor, count: int) -> Tensor:
    picks = [points.new_zeros(len(points), dtype=torch.long)]
    gaps = torch.full_like(points[..., 0], torch.inf)
    for _ in range(count - 1):
        gaps = gaps.minimum((points - gather(points, picks[-1][:, None])).square().sum(2))
        picks.append(gaps.argmax(1))
    return torch.stack(picks, 1)


def farthest_points(points: Tensor, count: int) -> Tensor:
    """Indices (batch, count). Up to the paper's sizes it starts at 0, as the authors' does."""
    if not points.is_cpu:
        return farthest_in_parallel(points, count)
    small = points.shape[1] <= _MOST_POINTS_FROM_THE_FIRST
    sample = _farthest_from_the_first if small else farthest_from_anywhere
    return torch.from_numpy(np.array([sample(xyz, count) for xyz in points.numpy()], np.int64))


def nearest(xyz: np.ndarray, queries: np.ndarray, count: int) -> np.ndarray:
    """Indices (queries, count) into one cloud, the nearest first."""
    if len(xyz) > _MOST_POINTS_WITHOUT_A_TREE:
        tree = KDTree(xyz, 64, compact_nodes=False, balanced_tree=False)
        return tree.query(queries, count)[1].reshape(-1, count)
    # Positive floats sort as their bits do. With the index in the lowest ones, which are far below
    # the points' own precision, a plain partition does an argpartition's work, and faster.
    index_bits = _MOST_POINTS_WITHOUT_A_TREE - 1
    keys = cdist(queries, xyz, "sqeuclidean").view(np.int64)
    keys &= ~index_bits
    keys |= np.arange(len(xyz))
    keys.partition(count - 1)
    return np.sort(keys[:, :count]) & index_bits


def nearest_in_parallel(points: Tensor, queries: Tensor, count: int) -> Tensor:
    few = max(1, 2**26 // points[..., 0].numel())  # queries at a time, to bound the memory
    return torch.cat(
        [torch.cdist(q, points).topk(count, largest=False)[1] for q in queries.split(few, 1)], 1
    )


def around(points: Tensor, centres: Tensor, size: PointArchitecture) -> Patches:
    count = size.points_a_patch
    if not points.is_cpu:
        members = nearest_in_parallel(points, centres, count)
        return Patches(centres, gather(points, members) - centres[:, :, None])
    offsets = [
        xyz.take(nearest(xyz, places, count), 0) - places[:, None]
        for xyz, places in zip(points.numpy(), centres.numpy(), strict=True)
    ]
    return Patches(centres, torch.from_numpy(np.array(offsets)))


def group(points: Tensor, size: PointArchitecture) -> Patches:
    """The number of patches grows with the points: in the paper's sizes, 64 for 1024."""
    picks = farthest_points(points, points.shape[1] // size.points_a_centre)
    if not points.is_cpu:
        return around(points, gather(points, picks), size)
    # numpy has less overhead a call than `gather`, which shows on one small cloud.
    centres = [xyz.take(own, 0) for xyz, own in zip(points.numpy(), picks.numpy(), strict=True)]
    return around(points, torch.from_numpy(np.array(centres)), size)

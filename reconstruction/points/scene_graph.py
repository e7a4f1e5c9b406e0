"""What the separator is told of a scene: its patches, and how pairs of them lie to each other.

Lengths are in steps between neighbouring points, so the scene's size and unit do not matter.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import distance_transform_edt
from scipy.spatial import KDTree

from pimae.reconstruction.points.perspective import Perspective
from pimae.reconstruction.points.planes import Plane, largest_planes, sides_of_planes
from pimae.reconstruction.points.surface_patches import SurfacePatches, cut_into_patches

NEIGHBOURS = 16
"""Each patch is paired with this many near ones, itself among them, and as many farther ones."""
PATCH_CUES, PAIR_CUES, POINT_CUES = 33, 24, 8
POINTS_A_PATCH = 8
_FARTHEST_RANK = 160
_STRAY_STEPS = 5.0
_FACE_SHARE = 0.4
_CELL_STEPS = 0.8
_PROFILE = np.linspace(0.15, 0.85, 7, dtype=np.float32)
_RING = np.exp(2j * np.pi * np.arange(8) / 8)
_NEAR_CANDIDATES, _CANDIDATES = 10, 4


class SceneCues(NamedTuple):
    """Arrays, or the same as tensors."""

    places: Any
    """(patches, 3): in the field, from about -1 to 1."""
    offsets: Any
    """(patches, points, 3): some of its points, from its centre and in its own size."""
    patches: Any
    partners: Any
    """(patches, 2 * NEIGHBOURS)"""
    pairs: Any
    apart: Any
    """(patches, 2 * NEIGHBOURS, 3): from each centre to its partners', in steps."""
    touching: Any
    """(patches, NEIGHBOURS)"""
    centres: Any
    """(patches, 4), in steps: x, y, z and the height over the most level of the large planes."""
    counts: Any


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("...x,...x->...", first, second)


class _Picture:
    """The farthest point in each direction, so that a window or a net hides nothing."""

    def __init__(self, xyz: np.ndarray, step: float) -> None:
        self.cell = _CELL_STEPS * step
        tangents = xyz[:, ::2] / xyz[:, 1:2]
        low, high = np.percentile(tangents, [0.02, 99.98], axis=0)
        self.low, high = low - 3 * step, high + 3 * step
        self.shape = np.minimum((high - self.low) / self.cell, 1024).astype(int) + 1
        order, point = xyz[:, 1].argsort(), np.full(self.shape.prod(), -1)
        point[self.cells(*tangents[order].T)] = order
        point = point.reshape(self.shape)
        gaps, nearest = distance_transform_edt(point < 0, return_indices=True)
        self.xyz = xyz.astype(np.float32)[point[tuple(nearest)].ravel()]
        self.is_empty = gaps.ravel() > 1.2

    def cells(self, across: np.ndarray, up: np.ndarray) -> np.ndarray:
        column, row = (
            ((along - low) / self.cell).astype(np.int32).clip(0, count - 1)
            for along, low, count in zip((across, up), self.low.tolist(), self.shape, strict=True)
        )
        return column * self.shape[1] + row


@dataclass(frozen=True, eq=False)
class SceneGraph:
    perspective: Perspective
    patches: SurfacePatches
    patch_of: np.ndarray
    """For each of the perspective's points; -1 for a stray."""
    touches: np.ndarray
    """(patches, patches): how many of their points are each other's neighbours."""

    @classmethod
    def of(cls, perspective: Perspective) -> "SceneGraph":
        places = perspective.places
        tree = KDTree(places, 24, compact_nodes=False, balanced_tree=False)
        gaps, nearest = tree.query(places, [2, 3, 4, 5], distance_upper_bound=_STRAY_STEPS)
        kept = np.isfinite(gaps[:, 2])
        kept |= ~kept.any()
        patch_of = np.full(len(places) + 1, -1)
        patches, patch_of[:-1][kept] = cut_into_patches(perspective.xyz[kept], perspective.step)
        side = len(patches) + 1
        pairs = (patch_of[:-1, None] + 1) * side + patch_of[nearest] + 1
        touches = np.bincount(pairs.ravel(), minlength=side**2).reshape(side, side)[1:, 1:]
        return cls(perspective, patches, patch_of[:-1], touches + touches.T)

    @cached_property
    def _sides(self) -> tuple[np.ndarray, np.ndarray]:
        return sides_of_planes(self.patches)

    def planes(self, among: np.ndarray, count: int) -> list[Plane]:
        return largest_planes(self.patches, self._sides[0], among, count)

    def line_up(self, first: np.ndarray, second: np.ndarray) -> bool:
        """Whether two sets of patches lie largely in one plane, but do not touch."""
        counts, coplanar = self.patches.counts, self._sides[0]
        shares = (
            (coplanar[one] @ (counts * other)).max() / (counts @ other)
            for one, other in ((first, second), (second, first))
        )
        return not self.touches[first][:, second].any() and min(shares) > _FACE_SHARE

    @cached_property
    def _main_planes(self) -> list[Plane]:
        """The two largest, the more level one first. One that dwarfs the other stands for both."""
        first, *others = self.planes(np.ones(len(self.patches), bool), 2)
        counts = self.patches.counts
        large = [other for other in others if counts @ other.members > 0.04 * counts.sum()]
        return sorted([first, *(large or [first])], key=lambda plane: -plane.normal[2])

    @cached_property
    def _picture(self) -> _Picture:
        return _Picture(self.perspective.xyz[self.patch_of >= 0], self.perspective.step)

    def _surroundings(self) -> list[np.ndarray]:
        """How much of a ring about each patch is empty, farther away or nearer."""
        patches, picture = self.patches, self._picture
        (x, y, z), radii = patches.centres.T, (2.5 + np.sqrt(patches.counts / 3)) * patches.step
        ring = ((x + 1j * z) / y)[:, None] + radii[:, None] * _RING
        cells = picture.cells(ring.real, ring.imag)
        heights = _dot(picture.xyz[cells] - patches.centres[:, None], patches.normals[:, None])
        empty, reach = picture.is_empty[cells], 3 * patches.steps[:, None]
        return [2 * each.mean(1) for each in (empty, heights < -reach, heights > reach)]

    def _patch_cues(self, places: np.ndarray) -> np.ndarray:
        patches, shares = self.patches, self.patches.counts / self.patches.counts.sum()
        centres, normals, steps = patches.centres, patches.normals, patches.steps
        cues = [
            np.log(patches.counts) - 3,
            *np.log(patches.spreads + 0.1).T,
            np.full(len(patches), np.log(patches.noise) + 1.5),
            np.full(len(patches), np.log(len(patches)) - 6),
            np.log(patches.counts / 12 / (patches.spreads[:, 1:] + 0.3).prod(1)),
            *normals.T,
            2 * _dot(normals, centres) / np.linalg.norm(centres, axis=1) + 1,
            *np.abs(patches.long_axes).T,
            np.abs(patches.long_axes @ self._main_planes[0].normal),
            *(np.log(side @ shares + 0.002) / 2 + 1.5 for side in self._sides),
            *(np.arcsinh(10 * (1 - np.abs(places[:, :2]))) - 2).T,
            *self._surroundings(),
        ]
        for plane in self._main_planes:
            heights = plane.heights(centres) / steps
            cues += [np.arcsinh(heights) / 2, np.tanh(heights / 40) * 2, normals @ plane.normal]
            wholes = shares @ plane.members, shares @ (heights < -3 - 3 * patches.noise)
            cues += [np.full(len(patches), 2 * np.sqrt(share) - 0.5) for share in wholes]
        cues.append(np.log(centres[:, 1] / (shares @ centres[:, 1])) * 3)
        return np.stack(cues, 1)

    def pair_cues(self, partners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(patches, partners, PAIR_CUES), and the vectors between their centres in steps."""
        patches, picture = self.patches, self._picture
        centres, normals, long_axes, steps, spreads = (
            each.astype(np.float32)
            for each in (
                patches.centres,
                patches.normals,
                patches.long_axes,
                patches.steps,
                patches.spreads,
            )
        )
        chord, step = centres[partners] - centres[:, None], (steps[partners] + steps[:, None]) / 2
        apart = chord / step[..., None]
        length = np.sqrt(_dot(apart, apart)) + 1e-3
        rises = _dot(apart, normals[:, None]), _dot(apart, normals[partners])
        aligned = [
            np.abs(_dot(apart, axes)) / length for axes in (long_axes[:, None], long_axes[partners])
        ]
        reach = sum(
            own[..., 1] + share * (own[..., 2] - own[..., 1])
            for own, share in zip((spreads[:, None], spreads[partners]), aligned, strict=True)
        )
        # What the scanner saw between the two: a groove, a gap, or something in front.
        x, y, z = (
            centres.T[:, None, :, None]
            + chord.transpose(2, 0, 1)[:, None] * _PROFILE[:, None, None]
        )
        cells, facing = picture.cells(x / y, z / y), normals[partners] + normals[:, None]
        profile = _dot(picture.xyz.take(cells, 0), facing) - _dot(centres[:, None], facing)
        profile = profile / step - _PROFILE[:, None, None] * _dot(apart, facing)
        tangents = centres[:, ::2] / centres[:, 1:2] / patches.step
        across = tangents[partners] - tangents[:, None]
        lengths = [
            *apart.transpose(2, 0, 1),
            apart @ self._main_planes[0].normal.astype(np.float32),
            *rises,
        ]
        cues = [
            *np.arcsinh(lengths) / 2,
            *np.arcsinh(profile) / 1.5,
            np.log1p(length) - 2.5,
            np.log1p(_dot(across, across)) / 2 - 2.5,
            np.log((length + 1) / (reach + 0.6)) - 1,
            *(2 * rise / length for rise in rises),
            *aligned,
            _dot(normals[partners], normals[:, None]),
            np.log1p(np.take_along_axis(self.touches, partners, 1), dtype=np.float32) / 2,
            4 * picture.is_empty[cells].mean(0, dtype=np.float32),
            np.log(spreads[partners, 0] + 0.1) + 1,
        ]
        return np.stack(cues, -1), apart

    def _offsets(self) -> np.ndarray:
        patches, order = self.patches, self.patch_of.argsort(kind="stable")
        firsts = len(order) - patches.counts[::-1].cumsum()[::-1]
        shares = (np.arange(POINTS_A_PATCH) + 0.5) / POINTS_A_PATCH
        picks = order[(firsts[:, None] + patches.counts[:, None] * shares).astype(int)]
        sizes = (patches.spreads[:, 2] + 0.5) * patches.steps
        return (self.perspective.xyz[picks] - patches.centres[:, None]) / sizes[:, None, None]

    def cues(self) -> SceneCues:
        count, everything = len(self.patches), self.perspective.places[self.patch_of >= 0]
        low, high = np.percentile(everything, [0.2, 99.8], axis=0)
        places = self.perspective.place(self.patches.centres + self.perspective.scanner)
        places = (2 * places - low - high) / np.maximum(high - low, [1, 1, max(high - low) + 1])
        farther = np.geomspace(
            NEIGHBOURS, np.clip(count - 1, NEIGHBOURS, _FARTHEST_RANK), NEIGHBOURS
        )
        ranks = np.r_[:NEIGHBOURS, farther.round().astype(int)] % count
        partners = self.patches.by_nearness[:, ranks]
        places, offsets, cues = (
            each.astype(np.float32) for each in (places, self._offsets(), self._patch_cues(places))
        )
        touching = np.take_along_axis(self.touches, partners[:, :NEIGHBOURS], 1) > 0
        centres, steps = self.patches.centres, np.median(self.patches.steps)
        centres = np.c_[centres - centres.mean(0), self._main_planes[0].heights(centres)] / steps
        pairs, apart = self.pair_cues(partners)
        counts = self.patches.counts
        return SceneCues(places, offsets, cues, partners, pairs, apart, touching, centres, counts)

    def near_patches(self) -> np.ndarray:
        """(patches, k): those that a point of each patch may really belong with."""
        return self.patches.by_nearness[:, :_NEAR_CANDIDATES]

    def point_cues(self, xyz: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For points of the patches `own`: the likeliest patches (n, k), and how each fits."""
        patches, near = self.patches, self.near_patches()[own]
        densities = patches.densities(xyz, near)
        best = (-densities).argsort(1)[:, :_CANDIDATES]
        candidates, densities = (np.take_along_axis(each, best, 1) for each in (near, densities))
        steps, spreads = patches.steps[candidates], patches.spreads[candidates] + 0.1
        offsets = (xyz[:, None] - patches.centres[candidates]) / steps[..., None]
        rise, along = (
            _dot(offsets, axes[candidates]) for axes in (patches.normals, patches.long_axes)
        )
        aside = np.sqrt(np.abs(_dot(offsets, offsets) - rise**2 - along**2))
        lengths = [
            densities[:, :1] - densities,
            2 * rise,
            rise / spreads[..., 0],
            aside / spreads[..., 1],
            np.abs(along) / spreads[..., 2],
            np.hypot(along, aside) / 2,
            *(plane.heights(xyz)[:, None] / steps for plane in self._main_planes),
        ]
        return candidates, np.arcsinh(np.stack(lengths, -1), dtype=np.float32)

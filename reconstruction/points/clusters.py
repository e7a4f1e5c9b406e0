"""Parting a scene into its objects, by the separator's answers."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import torch
from scipy.spatial import KDTree

from pimae.core.cloud import BACKGROUND, Cloud
from pimae.reconstruction.learning.weights import shipped
from pimae.reconstruction.points.checkpoints import load_trained
from pimae.reconstruction.points.gallery import Gallery
from pimae.reconstruction.points.perspective import Perspective
from pimae.reconstruction.points.planes import Plane
from pimae.reconstruction.points.sampling import FEWEST_POINTS
from pimae.reconstruction.points.scene_graph import SceneGraph
from pimae.reconstruction.points.separator import Parted, Separator

_FEWEST_IN_AN_OBJECT = 16
_FEWEST_MEASURED = 4
_LEAST_BOND = 0.5
_LEAST_BOND_OF_A_CRUMB = 0.15
_LEAST_SURE = 0.8
_CRUMB = 0.1
_LEAST_DOUBTFUL_BOND = 0.25
_LONELY = 6.0
"""Times the usual distance from a point of an object to its second nearest."""
_MOST_DOUBTS = 12
_POINTS_AT_A_TIME = 2**16
_LEVEL = 0.5
"""The least z of the normal of a floor or a bench, for a scanner that looks down by 60 degrees."""


@cache
def _separator() -> Separator:
    """It stays on the CPU, as cutting a scene into patches takes longer than it does."""
    model = load_trained(shipped(Separator.kind), Separator.kind).model
    assert isinstance(model, Separator)
    return model


def were_measured(cloud: Cloud) -> np.ndarray:
    """False for the points that a reconstruction filled in."""
    return cloud.fields.get("measured", np.ones(len(cloud))) > 0


@dataclass(frozen=True, eq=False)
class PartedScene:
    graph: SceneGraph
    group_of_patch: np.ndarray
    objects: list[np.ndarray]
    """Each one's indices into the cloud."""

    @cached_property
    def _level_planes(self) -> list[Plane]:
        counts = self.graph.patches.counts
        planes = self.graph.planes(self.group_of_patch == BACKGROUND, 4)
        large = (plane for plane in planes if counts @ plane.members > 0.01 * counts.sum())
        return [plane for plane in large if plane.normal[2] > _LEVEL]

    def ground(self, xyz: np.ndarray) -> Plane | None:
        """The highest floor or bench that is below most of these points, given from the scanner."""
        heights = [float(np.median(plane.heights(xyz))) for plane in self._level_planes]
        below = [(height, number) for number, height in enumerate(heights) if height > 0]
        return self._level_planes[min(below)[1]] if below else None


def linked(bonds: np.ndarray, weights: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """A group for each item: the two with the firmest mean bond are joined, again and again.

    `bonds` and `weights` are symmetric sums. A small group needs less to join a large one.
    """
    groups, sizes = np.arange(len(sizes)), sizes.astype(float)
    means = bonds / np.maximum(weights, 1e-9)
    for least, crumbs_only in (_LEAST_BOND, False), (_LEAST_BOND_OF_A_CRUMB, True):
        while True:
            offers = means * (sizes < _CRUMB * sizes[:, None]) if crumbs_only else means
            kept, joined = divmod(int(offers.argmax()), len(sizes))
            if offers[kept, joined] <= least:
                break
            for sums in bonds, weights:
                sums[:, kept] = sums[kept] = sums[kept] + sums[joined]
                sums[joined] = sums[:, joined] = sums[kept, kept] = 0
            means[:, kept] = means[kept] = bonds[kept] / np.maximum(weights[kept], 1e-9)
            means[joined] = means[:, joined] = 0
            groups[groups == joined] = kept
            sizes[kept] += sizes[joined]
    return groups


def _with_doubts_settled(
    graph: SceneGraph, groups: np.ndarray, sums: np.ndarray, gallery: Gallery | None
) -> np.ndarray:
    """Where the separator is in doubt, two groups are one if they line up or make a known shape."""
    numbers = np.unique(groups[groups >= 0])
    members = (groups == numbers[:, None]).astype(np.float32)
    bonds, weights = members @ sums @ members.T
    means = np.triu(bonds / np.maximum(weights, 1e-9), 1)
    doubtful = sorted(np.argwhere(means > _LEAST_DOUBTFUL_BOND), key=lambda at: -means[*at])
    for pair in doubtful[:_MOST_DOUBTS]:
        both = np.isin(groups, groups[members[pair].argmax(1)])
        xyz = graph.perspective.xyz[np.append(both, False)[graph.patch_of]]
        if graph.line_up(*members[pair] > 0) or (
            gallery and len(xyz) >= FEWEST_POINTS and gallery.judge([xyz])[1][0] > 0
        ):
            groups = np.where(both, groups[both].min(), groups)
    return groups


def _groups_of_patches(
    model: Separator, graph: SceneGraph, gallery: Gallery | None
) -> tuple[np.ndarray, Parted]:
    (parted,) = model([scene := model.on_device(graph.cues())])
    chances, partners = parted.is_object.sigmoid().numpy(), scene.partners.numpy()
    groups, counts = np.full(len(chances), BACKGROUND), graph.patches.counts
    if not (taken := chances > 0.5).any():
        return groups, parted
    pairs = np.nonzero(taken[:, None] & taken[partners] & (partners != partners[:, :1]))
    bonds = model.bonds(scene, parted, *map(torch.from_numpy, pairs)).sigmoid().numpy()
    first, second = pairs[0], partners[pairs]
    weights = np.sqrt(counts[first] * counts[second])
    sums = np.zeros((2, len(taken), len(taken)), np.float32)
    sums[:, first, second] = weights * bonds, weights
    sums = sums + sums.mT
    among_taken = sums[:, taken][:, :, taken]
    groups[taken] = linked(among_taken[0], among_taken[1], counts[taken])
    groups = _with_doubts_settled(graph, groups, sums, gallery)
    sure, whole = (np.bincount(groups + 1, counts * each) for each in (chances, 1))
    return np.where((sure > _LEAST_SURE * whole)[groups + 1], groups, BACKGROUND), parted


def _groups_of_points(
    model: Separator, graph: SceneGraph, parted: Parted, groups: np.ndarray, xyz: np.ndarray
) -> np.ndarray:
    """A point takes its patch's group. Near an object, the separator chooses for each point."""
    own = np.append(graph.patch_of, -1)[graph.perspective.representative]
    found, near = np.append(groups, BACKGROUND)[own], groups[graph.near_patches()]
    is_plain = (near == near[:, :1]).all(1) & ((groups < 0) | (len(xyz) > _POINTS_AT_A_TIME))
    asked = np.flatnonzero(~np.append(is_plain, True)[own])
    for first in range(0, len(asked), _POINTS_AT_A_TIME):
        some = asked[first : first + _POINTS_AT_A_TIME]
        candidates, cues = graph.point_cues(xyz[some] - graph.perspective.scanner, own[some])
        chances = (
            model.memberships(parted, *map(torch.from_numpy, (candidates, cues))).exp().numpy()
        )
        offered = np.pad(groups[candidates], ((0, 0), (0, 1)), constant_values=BACKGROUND)
        totals = np.einsum("nk,njk->nj", chances, offered[:, None] == offered[..., None])
        found[some] = offered[np.arange(len(some)), totals.argmax(1)]
    return found


def _without_strays(xyz: np.ndarray, own: np.ndarray) -> np.ndarray:
    """One stray return would widen an object's box."""
    gaps = KDTree(xyz[own], balanced_tree=False).query(xyz[own], [3])[0][:, 0]
    return own[gaps <= _LONELY * np.median(gaps)] if np.median(gaps) else own


@torch.inference_mode()
def separate(cloud: Cloud, gallery: Gallery | None = None) -> PartedScene | None:
    """None for a cloud that is too small to hold an object."""
    if len(xyz := cloud.xyz) < _FEWEST_IN_AN_OBJECT or not np.ptp(xyz, axis=0).any():
        return None
    graph, measured = SceneGraph.of(Perspective.of(xyz)), were_measured(cloud)
    groups, parted = _groups_of_patches(model := _separator(), graph, gallery)
    found = _groups_of_points(model, graph, parted, groups, xyz)
    members = (np.flatnonzero(found == group) for group in np.unique(groups[groups >= 0]))
    large = (_without_strays(xyz, own) for own in members if len(own) >= _FEWEST_IN_AN_OBJECT)
    return PartedScene(
        graph, groups, [own for own in large if measured[own].sum() >= _FEWEST_MEASURED]
    )

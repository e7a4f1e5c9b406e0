"""The box about what could be seen of an object: its lowest and its highest corner."""

import numpy as np
from scipy.spatial import KDTree

from pimae.reconstruction.points.background import CLEAR
from pimae.reconstruction.points.rule_networks import weighed
from pimae.reconstruction.points.sampling import at_most
from pimae.reconstruction.points.segmented_scene import SegmentedScene

SIDES = ((0, -1), (0, 1), (2, -1), (2, 1))
"""Left, right, bottom and top, each as its axis and its direction."""
_MOST_TRIMMED_PERCENT = 0.5
_MOST_MOVED_STEPS = 4.0
_HIGH_STEPS = 20.0


def roughness(xyz: np.ndarray) -> float:
    """The scatter of the points about their surface."""
    xyz = xyz[at_most(len(xyz), 2000)]
    around = xyz[KDTree(xyz).query(xyz[at_most(len(xyz), 50)], min(20, len(xyz)))[1]]
    thinnest = np.linalg.svd(around - around.mean(1, keepdims=True), compute_uv=False)[:, 2]
    return float(np.median(thinnest) / np.sqrt(around.shape[1]))


def with_foot(xyz: np.ndarray, scene: SegmentedScene) -> np.ndarray:
    """An object reaches down to what it stands on."""
    if not (ground := scene.ground):
        return xyz
    heights = ground.heights(xyz)
    is_foot = (heights > 0) & (heights < CLEAR * ground.thickness)
    return np.r_[xyz, xyz[is_foot] - heights[is_foot, None] * ground.axes[2]]


def _box_without_noise(xyz: np.ndarray, scene: SegmentedScene) -> np.ndarray:
    """The more points there are, the farther noise carries the outermost."""
    trimmed = [_MOST_TRIMMED_PERCENT, 100 - _MOST_TRIMMED_PERCENT]
    low, high = np.percentile(xyz, trimmed, axis=0)
    fringe = 2.5 * roughness(xyz)
    xyz = xyz.clip(np.minimum(low, xyz.min(0) + fringe), np.maximum(high, xyz.max(0) - fringe))
    xyz = with_foot(xyz, scene)
    return np.array([xyz.min(0), xyz.max(0)])


def step_at(xyz: np.ndarray, scene: SegmentedScene) -> float:
    """In the cloud's unit."""
    return scene.perspective.step * float(np.median(xyz[:, 1]))


def side_cues(xyz: np.ndarray, measured: np.ndarray, scene: SegmentedScene) -> list[np.ndarray]:
    """For each side: how the points thin out towards it, and how near it is to the ground."""
    step, ground, found = step_at(xyz, scene), scene.ground, []
    heights = ground.heights(xyz) / step if ground else np.full(len(xyz), _HIGH_STEPS)
    heights, places = heights.clip(0, _HIGH_STEPS), xyz / step
    for axis, direction in SIDES:
        order = np.argsort(-direction * places[:, axis], kind="stable")
        insets = np.abs(places[order, axis] - places[order[0], axis])
        lengths = [
            *insets.take([1, 2, 4, 7, 12, 20, 33, 54, len(xyz)], mode="clip"),
            *np.append(insets[measured[order]], insets[-1]).take([0, 1, 2, 4, 7], mode="clip"),
            heights[order[:3]].mean(),
            heights.min(),
            ground.thickness / step if ground else 0,
            places[order[:12], 2 - axis].std(),
            len(xyz),
        ]
        slant = np.tanh((places[order[:3], 1].mean() - places[order[:30], 1].mean()) / 3)
        found.append(np.r_[np.log1p(lengths), slant, np.equal(axis * direction, [-2, 2])])
    return found


def _box_of_filled_in(xyz: np.ndarray, measured: np.ndarray, scene: SegmentedScene) -> np.ndarray:
    """Filling in a sparse scan blunts tips and frays straight edges. A fitted rule undoes that."""
    box, step = np.array([xyz.min(0), xyz.max(0)]), step_at(xyz, scene)
    moves = weighed("sides", side_cues(xyz, measured, scene))
    most_inward = np.ptp(box, axis=0) / 4
    for (axis, direction), move in zip(SIDES, moves, strict=True):
        outward = np.clip(move * step, -most_inward[axis], _MOST_MOVED_STEPS * step)
        box[int(direction > 0), axis] += direction * outward
    return box


def box_about(xyz: np.ndarray, measured: np.ndarray, scene: SegmentedScene) -> np.ndarray:
    """`measured` is False for the points that a reconstruction filled in."""
    own = xyz - (scanner := scene.perspective.scanner)
    is_sparse = measured.mean() < 0.7
    return scanner + (
        _box_of_filled_in(own, measured, scene) if is_sparse else _box_without_noise(own, scene)
    )

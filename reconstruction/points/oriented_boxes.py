"""The box about an object along the object's own axes, with an error bar on each side."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from pimae.core.cloud import to_camera
from pimae.reconstruction.points.bounding_boxes import SeenSide, neighbourhoods
from pimae.reconstruction.points.sampling import at_most

Triple = tuple[float, float, float]
_FITTED_POINTS = 300
_TURNING_GAIN, _LEANING_GAIN = 0.8, 0.6
"""The share of its misfit that a box must get down to, or a round thing would get any angle."""
_FACE_SHARE = 0.08
_HIDDEN_COSINES = (0.93, 0.99)
"""Between a side and the beam. From the first to the second, its far end goes out of sight."""


@dataclass(frozen=True)
class OrientedBox:
    """The box about what was seen of an object, turned to fit it. It is a `SceneObject`'s `box`."""

    centre_m: Triple
    """The x, y and z of its middle, in metres."""
    axes: tuple[Triple, Triple, Triple]
    """Unit vectors along its sides: across, away from the scanner, and up, as nearly as may be."""
    sides_m: Triple
    """Its length along each of those, in metres."""
    sides_std_m: Triple
    """Their standard deviations. That of a side which points along the beam is very wide."""

    @classmethod
    def of(cls, centre: np.ndarray, axes: np.ndarray, *sides: np.ndarray) -> "OrientedBox":
        rows: Any = tuple(map(tuple, axes.tolist()))
        return cls(tuple(centre.tolist()), rows, *(tuple(each.tolist()) for each in sides))

    def in_camera_axes(self) -> "OrientedBox":
        turned = (to_camera(np.array(each)) for each in (self.centre_m, self.axes))
        return self.of(*turned, np.array(self.sides_m), np.array(self.sides_std_m))


def _misfits(xyz: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """For each set of axes, the points' mean distance from the nearest face of their box.

    The smallest box would not do: about two faces seen from a corner, the diagonal one is as small.
    """
    local = frames @ xyz.T
    low, high = np.percentile(local, [1, 99], axis=2, keepdims=True)
    return np.minimum(np.abs(local - low), np.abs(high - local)).min(1).mean(1)


def _best(xyz: np.ndarray, frames: np.ndarray) -> tuple[np.ndarray, float]:
    misfits = _misfits(xyz, frames)
    return frames[misfits.argmin()], float(misfits.min())


def _frames_of_faces(xyz: np.ndarray) -> np.ndarray:
    """Axes that lie square to the surface in one place, and as nearly as may be in another."""
    normals = np.linalg.svd(neighbourhoods(xyz, 12, 12))[2][:, 2]
    pairs = np.array([*combinations(normals, 2)]).mT
    frames = np.linalg.qr(pairs, "complete")[0].mT
    return frames * np.linalg.det(frames)[:, None, None]


def _own_axes(xyz: np.ndarray, up: np.ndarray, noise_m: float) -> np.ndarray:
    """Upright and facing the scanner, unless turning or leaning fits clearly better."""
    across = np.cross([0, 1, 0], up)
    across /= np.linalg.norm(across)
    facing = np.array([across, np.cross(up, across), up])
    axes, misfit = _best(xyz, facing[None])
    yaws = Rotation.from_rotvec(np.radians(np.arange(-45, 45))[:, None] * up)
    turned, least = _best(xyz, facing @ yaws.as_matrix())
    if least < _TURNING_GAIN * misfit:
        axes, misfit = turned, least
    if misfit < 2 * noise_m:
        return axes
    leaning, rng = _best(xyz, _frames_of_faces(xyz))[0], np.random.default_rng(0)
    for spread_rad in (0.08, 0.04, 0.02, 0.01):
        turns = Rotation.from_rotvec(np.r_[[[0, 0, 0]], rng.normal(0, spread_rad, (60, 3))])
        leaning, least = _best(xyz, leaning @ turns.as_matrix())
    if least >= _LEANING_GAIN * misfit:
        return axes
    names = Rotation.create_group("O").as_matrix() @ leaning  # the same box, its sides renamed
    return names[(names * facing).sum((1, 2)).argmax()]


def _end(along: np.ndarray, noise_m: float, step_m: float) -> tuple[float, float, bool]:
    """The high end of the points along one axis, its standard deviation, and if it is a face."""
    outermost = np.sort(along)[-1 - len(along) // 1000]
    near = along[along > outermost - 5 * noise_m - 0.3 * step_m]
    # An edge cuts evenly spread points off. A face piles them up, far above their mean density.
    crowding = len(near) / len(along) * np.ptp(along) / (np.ptp(near) + 1e-3 * step_m)
    if len(near) > _FACE_SHARE * len(along) and crowding > 2.5:
        return float(np.median(near)), float(np.hypot(noise_m / 3, step_m / 10)), True
    end = outermost - noise_m + 0.1 * step_m  # the last beam falls short, and noise carries it out
    return float(end), float(np.hypot(noise_m / 2, 0.25 * step_m)), False


def oriented_box(seen: SeenSide) -> OrientedBox:
    own, noise_m, step_m = seen.xyz, seen.noise_m, seen.gap_m
    up = seen.ground.normal if seen.ground else np.array([0.0, 0, 1])
    axes = _own_axes(own[at_most(len(own), _FITTED_POINTS)], up, noise_m)
    cosines = np.abs(axes @ own.mean(0)) / np.linalg.norm(own.mean(0))
    local = (seen.with_foot() if np.allclose(axes[2], up) else own) @ axes.T
    ends = [
        [_end(sign * along, noise_m, step_m / np.sqrt(1.04 - cosine**2)) for sign in (-1, 1)]
        for along, cosine in zip(local.T, cosines, strict=True)
    ]
    reach, stds, is_face = np.array(ends).T
    sides = np.maximum(reach.sum(0), 0)
    is_closed = is_face.all(0) & (sides > 10 * noise_m + step_m)
    hidden = np.interp(cosines, _HIDDEN_COSINES, (0, sides.max() / 2)) * ~is_closed
    centre = seen.scanner + (reach[1] - reach[0]) / 2 @ axes
    return OrientedBox.of(centre, axes, sides, np.sqrt((stds**2).sum(0) + hidden**2))

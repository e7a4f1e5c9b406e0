"""From a cloud of any size and place to the few points in the unit ball that a model sees."""

from dataclasses import dataclass, replace

import numpy as np

from pimae.core.cloud import Cloud
from pimae.core.errors import InputError

FEWEST_POINTS = 64
_MOST_CANDIDATES = 32_768
_POINTS_FROM_A_MESH = 8192
_LARGEST_COORDINATE = 1e15


@dataclass(frozen=True)
class Placement:
    """Kept in float64, as float32 would lose a UTM coordinate's centimetres."""

    centre: np.ndarray
    radius: float

    @classmethod
    def of(cls, xyz: np.ndarray, normalize: bool = True) -> "Placement":
        if not normalize:
            return cls(np.zeros(3), 1.0)
        return cls(centre := xyz.mean(0), float(np.linalg.norm(xyz - centre, axis=1).max()))

    def to_unit(self, xyz: np.ndarray) -> np.ndarray:
        return ((xyz - self.centre) / self.radius).astype(np.float32)

    def from_unit(self, unit: np.ndarray) -> np.ndarray:
        return unit.astype(np.float64) * self.radius + self.centre


def surface(cloud: Cloud, name: str = "the cloud") -> Cloud:
    """Its points, or for a mesh, whose vertices crowd at corners, points drawn evenly by area."""
    if (farthest := np.abs(cloud.xyz).max(initial=0)) > _LARGEST_COORDINATE:
        raise InputError(f"{name} has a coordinate of {farthest:g}; mark missing points with NaN")
    if cloud.triangles is not None:
        corners = cloud.xyz[cloud.triangles]
        areas = np.linalg.norm(np.cross(*(corners[:, 1:] - corners[:, :1]).swapaxes(0, 1)), axis=1)
        if areas.sum():
            rng = np.random.default_rng(0)
            faces = rng.choice(len(areas), _POINTS_FROM_A_MESH, p=areas / areas.sum())
            shares = rng.dirichlet(np.ones(3), len(faces))
            nearest = cloud.pick(cloud.triangles[faces, shares.argmax(1)])
            return replace(nearest, xyz=np.einsum("nk,nkx->nx", shares, corners[faces]))
    if len(cloud) < FEWEST_POINTS:
        raise InputError(
            f"{name} has {len(cloud)} points, but Point-MAE needs at least {FEWEST_POINTS}"
        )
    if np.ptp(cloud.xyz, axis=0).max() < 1 / _LARGEST_COORDINATE:
        raise InputError(f"all the points of {name} lie in one place")
    return cloud


def at_most(length: int, count: int = _MOST_CANDIDATES) -> np.ndarray:
    """Indices of all, or of a fixed random choice."""
    if length <= count:
        return np.arange(length)
    return np.random.default_rng(0).choice(length, count, replace=False)

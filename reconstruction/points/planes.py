"""The large flat surfaces among a scene's patches."""

from typing import NamedTuple

import numpy as np

from pimae.reconstruction.points.surface_patches import SurfacePatches

_PARALLEL = 0.9


class Plane(NamedTuple):
    normal: np.ndarray
    """Towards the scanner."""
    offset: float
    members: np.ndarray
    """True for its patches."""

    def heights(self, xyz: np.ndarray) -> np.ndarray:
        return xyz @ self.normal - self.offset


def sides_of_planes(patches: SurfacePatches) -> tuple[np.ndarray, np.ndarray]:
    """Both (patches, patches): whether the second lies on the first one's plane, or behind it."""
    centres, normals = patches.centres.astype(np.float32), patches.normals.astype(np.float32)
    heights = normals @ centres.T - (normals * centres).sum(1)[:, None]
    apart = np.sqrt(sum((along[:, None] - along) ** 2 for along in centres.T))
    reach = ((0.5 + 2 * patches.noise) * patches.steps).astype(np.float32) + 0.025 * apart
    return (np.abs(heights) < reach) & (normals @ normals.T > _PARALLEL), heights < -2 * reach


def _fitted(patches: SurfacePatches, members: np.ndarray) -> Plane:
    weights = patches.counts * members / (patches.counts @ members)
    offsets = patches.centres - (centre := weights @ patches.centres)
    scatter = (weights * offsets.T) @ offsets + np.tensordot(weights, patches.covariances, 1)
    normal = np.linalg.eigh(scatter)[1][:, 0]
    normal = -normal if normal @ centre > 0 else normal
    return Plane(normal, float(normal @ centre), members)


def largest_planes(
    patches: SurfacePatches, coplanar: np.ndarray, among: np.ndarray, count: int
) -> list[Plane]:
    """Up to `count`, the largest first. `coplanar` is the first of `sides_of_planes`."""
    found, left = list[Plane](), among.copy()
    while len(found) < count and left.any():
        seed = ((coplanar @ (patches.counts * left)) * left).argmax()
        plane = _fitted(patches, (coplanar[seed] & left) | (np.arange(len(left)) == seed))
        for _ in range(2):
            near = (
                np.abs(plane.heights(patches.centres)) < (0.7 + 2 * patches.noise) * patches.steps
            )
            if (members := near & left & (patches.normals @ plane.normal > _PARALLEL)).any():
                plane = _fitted(patches, members)
        found.append(plane)
        left &= ~(near | plane.members)
    return found

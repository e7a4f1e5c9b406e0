"""The flat surfaces of a cloud, as seen from a scanner at the origin."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import ConvexHull

FEWEST_ON_A_PLANE = 12
_MOST_PLANES = 8
_TRIALS = 32
_LEAST_SHARE_A_PLANE = 0.006
_LEVEL = 0.7
"""The least z of a floor's or bench's normal, for a scanner that looks down by 45 degrees."""


def _terms(flat: np.ndarray) -> np.ndarray:
    u, v = flat.T
    return np.array([np.ones(len(u)), u, v, u * u, v * v, u * v]).T


def beyond_outline(own: np.ndarray, others: np.ndarray) -> np.ndarray:
    """In two dimensions, how far each of the others lies outside the convex hull."""
    sides = ConvexHull(own, qhull_options="QJ").equations
    return (others @ sides[:, :2].T + sides[:, 2]).max(1)


@dataclass(frozen=True, eq=False)
class Plane:
    """It may bow a little, as a scanner with uncalibrated geometry makes walls do."""

    centre: np.ndarray
    axes: np.ndarray
    """Rows: two directions in it, and its normal, which points up or to the scanner."""
    bow: np.ndarray
    limits: tuple[np.ndarray, np.ndarray]
    """Of where the bow was measured."""
    thickness: float
    """Nearer to it than this, a point belongs to it."""
    members: np.ndarray
    """The points that it was fitted to."""

    @property
    def is_level(self) -> bool:
        return self.axes[2, 2] > _LEVEL

    def flat(self, xyz: np.ndarray) -> np.ndarray:
        return (xyz - self.centre) @ self.axes[:2].T

    def heights(self, xyz: np.ndarray) -> np.ndarray:
        local = (xyz - self.centre) @ self.axes.T
        return local[:, 2] - _terms(np.clip(local[:, :2], *self.limits)) @ self.bow

    def beyond_edge(self, xyz: np.ndarray) -> np.ndarray:
        """How far outside its outline each point lies, seen square on; negative within."""
        return beyond_outline(self.flat(self.members), self.flat(xyz))


def _fitted(members: np.ndarray, thinnest: float) -> Plane:
    centre = members.mean(0)
    axes = np.linalg.svd(members - centre, full_matrices=False)[2]
    overhead = centre[2] > 0 and axes[2] @ centre * axes[2, 2] > 0.1 * np.linalg.norm(centre)
    upward = abs(axes[2, 2]) > _LEVEL and not overhead
    axes[2] *= np.copysign(1, axes[2, 2] if upward else -axes[2] @ centre)
    local = (members - centre) @ axes.T
    terms = _terms(local[:, :2])
    sizes = np.abs(terms).max(0) + 1e-300
    bow = np.linalg.lstsq(terms / sizes, local[:, 2])[0] / sizes
    if np.ptp(terms @ bow) > 0.04 * np.ptp(local[:, 1]):  # that is a round object's side
        bow[:] = 0
    noise = 1.5 * np.median(np.abs(local[:, 2] - terms @ bow))
    limits = local[:, :2].min(0), local[:, :2].max(0)
    return Plane(centre, axes, bow, limits, max(4 * noise, thinnest), members)


def _is_roughness(plane: Plane, of: Plane) -> bool:
    parallel = abs(plane.axes[2] @ of.axes[2]) > 0.95
    return parallel and np.median(np.abs(of.heights(plane.members))) < 3 * of.thickness


def planes_in(xyz: np.ndarray, around: np.ndarray, step: float) -> list[Plane]:
    """By RANSAC, the largest first. `around` holds each point's neighbours."""
    offsets = xyz[around] - xyz[around].mean(1, keepdims=True)
    spreads, directions = np.linalg.eigh(offsets.swapaxes(1, 2) @ offsets / around.shape[1])
    normals, noise = directions[..., 0], np.sqrt(np.abs(spreads[:, 0]))
    left, rng, found = np.arange(len(xyz)), np.random.default_rng(0), list[Plane]()
    fewest = max(FEWEST_ON_A_PLANE, _LEAST_SHARE_A_PLANE * len(xyz))
    for _ in range(_MOST_PLANES):
        if len(left) < fewest:
            break
        seeds, points = rng.choice(left, _TRIALS), xyz[left]
        reach = np.maximum(step * xyz[seeds, 1], 3 * np.median(noise))
        gaps = points @ normals[seeds].T - (xyz[seeds] * normals[seeds]).sum(1)
        fits = (np.abs(gaps) < reach) & (np.abs(normals[left] @ normals[seeds].T) > 0.9)
        on = fits[:, fits.sum(0).argmax()]
        for _ in range(3):
            if on.sum() < fewest:
                return found
            plane = _fitted(points[on], step * np.median(points[on, 1]) / 2)
            near = np.abs(plane.heights(points)) < plane.thickness
            on = near & (np.abs(normals[left] @ plane.axes[2]) > 0.8)
        left = left[~near]
        # A small and thick one is clutter. A large one may face the beam, and so show more noise.
        is_flat = plane.thickness < 3 * reach.max() or len(plane.members) > 0.05 * len(xyz)
        if is_flat and not any(_is_roughness(plane, p) for p in found):
            found.append(plane)
    return found

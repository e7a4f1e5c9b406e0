"""Cutting an object from the wall behind it and the floor or bench beneath it.

The scanner is at the origin and looks along y. A background is a plane that reaches the rim of
the field, so an object that was scanned against empty space has none, and stays whole.
"""

import numpy as np
from scipy.spatial import KDTree

from pimae.reconstruction.points.sampling import FEWEST_POINTS, at_most

_RIM = 0.93
_RIM_SECTORS = 32
_LEAST_RIM_REACHED = 0.5
_LEAST_RIM_A_PLANE = 0.15
_MOST_PLANES = 3
_PLANE_TRIALS = 64
_LEAST_CLEARANCE = 0.04
"""Of the field's width. Nearer to a plane than this, a point belongs to it."""


def foreground(xyz: np.ndarray) -> np.ndarray:
    """True for the points of the object; for all, where no background is found."""
    kept = np.ones(len(xyz), bool)
    if len(xyz) < FEWEST_POINTS or (rim := _rim(xyz)) is None:
        return kept
    tangents = xyz[:, ::2] / xyz[:, 1:2]
    clearance = _LEAST_CLEARANCE * np.ptp(tangents, axis=0).max() * np.median(xyz[:, 1])
    rng = np.random.default_rng(0)
    for _ in range(_MOST_PLANES):
        if len(left := xyz[rim & kept]) < max(3, _LEAST_RIM_A_PLANE * rim.sum()):
            break
        plane, members = _plane(left[at_most(len(left), 2000)], clearance, rng)
        if members * len(left) < _LEAST_RIM_A_PLANE * rim.sum():
            break
        heights = xyz @ plane[:3] + plane[3]
        noise = 1.5 * np.median(np.abs(heights[rim & (np.abs(heights) < 2 * clearance)]))
        kept &= heights > max(clearance, 4 * noise)
    if kept.sum() < FEWEST_POINTS // 2:  # the plane was the object itself
        return np.ones(len(xyz), bool)
    if not kept.all():
        kept[kept] = ~_stray(xyz[kept])
    return kept


def _rim(xyz: np.ndarray) -> np.ndarray | None:
    """The points at the edge of the field, if the cloud fills a field at all."""
    if xyz[:, 1].min() <= 0:
        return None
    tangents = xyz[:, ::2] / xyz[:, 1:2]
    half = np.ptp(tangents, axis=0) / 2
    place = (tangents - tangents.min(0) - half) / np.maximum(half, 1e-300)
    rim = np.abs(place).max(1) > _RIM
    sectors, _ = np.histogram(np.arctan2(*place[rim].T), _RIM_SECTORS, (-np.pi, np.pi))
    # A field is a rectangle: an object alone does not reach three corners of its outline's box.
    corners = np.unique(np.sign(place[np.abs(place).min(1) > _RIM - 0.05]), axis=0)
    return rim if np.mean(sectors > 0) >= _LEAST_RIM_REACHED and len(corners) >= 3 else None


def _plane(xyz: np.ndarray, reach: float, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """By RANSAC: (normal towards the scanner, offset), and the share of points within reach."""
    triples = xyz[rng.integers(len(xyz), size=(_PLANE_TRIALS, 3))]
    normals = np.linalg.svd(triples - triples.mean(1, keepdims=True))[2][:, 2]
    near = np.abs(np.einsum("tnx,tx->tn", xyz - triples[:, :1], normals)) < reach / 2
    members = xyz[near[near.sum(1).argmax()]]
    centre = members.mean(0)
    normal = np.linalg.eigh((members - centre).T @ (members - centre))[1][:, 0]
    normal *= -1 if normal @ centre > 0 else 1
    return np.r_[normal, -normal @ centre], len(members) / len(xyz)


def _stray(xyz: np.ndarray) -> np.ndarray:
    """Points that hang alone, between the object's outline and the wall."""
    sample = xyz[at_most(len(xyz), 2000)]
    gaps = KDTree(sample).query(xyz, [max(6, len(sample) // 50)])[0][:, 0]
    return gaps > 3 * np.median(gaps)

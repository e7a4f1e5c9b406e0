"""Cutting an object from the wall behind it and the floor or bench beneath it.

The scanner is at the origin and looks along y. A background is a plane that runs along the rim of
the field into a corner, and all behind it. An object that was scanned against empty space has
none, and stays whole.
"""

import numpy as np
from scipy.spatial import KDTree

from pimae.reconstruction.points.sampling import FEWEST_POINTS, at_most

_RIM = 0.93
_CORNER = 0.88
_RIM_SECTORS = 32
_LEAST_RIM_REACHED = 0.5
_LEAST_RIM_A_PLANE = 0.15
_MOST_PLANES = 3
_PLANE_TRIALS = 128
_LEAST_CLEARANCE = 0.04
"""Of the field's width. Nearer to a plane than this, a point belongs to it."""


def foreground(xyz: np.ndarray) -> np.ndarray:
    """True for the points of the object; for all, where no background is found."""
    kept: np.ndarray = np.abs(xyz).sum(1) > 0
    if not kept.all():  # some scanners put a beam without a return at the origin
        found = foreground(xyz[kept])
        kept[kept] = found
        return kept | found.all()
    if len(xyz) < FEWEST_POINTS or xyz[:, 1].min() <= 0:
        return kept
    tangents = xyz[:, ::2] / xyz[:, 1:2]
    widths = np.ptp(tangents, axis=0)
    places = (2 * (tangents - tangents.min(0)) - widths) / np.maximum(widths, 1e-300)
    rim, corner = np.abs(places).max(1) > _RIM, np.abs(places).min(1) > _CORNER
    if not _fills_a_field(places[rim], places[corner]):
        return kept
    clearance = _LEAST_CLEARANCE * widths.max() * np.median(xyz[:, 1])
    fewest, rng = max(3, _LEAST_RIM_A_PLANE * rim.sum()), np.random.default_rng(0)
    for _ in range(_MOST_PLANES):
        if (left := (rim & kept).sum()) < fewest or not (corner & kept).any():
            break
        edge, corners = _some(xyz[rim & kept]), xyz[corner & kept]
        members = _on_background(edge, corners, clearance, rng)
        if members.mean() * left < fewest:
            break
        heights = _heights(xyz, edge[None, members])[0]
        noise = 1.5 * np.median(np.abs(heights[rim & (np.abs(heights) < 2 * clearance)]))
        before = kept & (heights > max(clearance, 4 * noise))
        if before.sum() < FEWEST_POINTS // 2:  # the plane is the object itself
            break
        kept = before
    if not kept.all():
        kept[kept] = ~_stray(xyz[kept])
    return kept


def _some(xyz: np.ndarray) -> np.ndarray:
    return xyz[at_most(len(xyz), 2000)]


def _fills_a_field(rim: np.ndarray, corners: np.ndarray) -> bool:
    """A field is a rectangle: an object alone does not reach three corners of its outline's box."""
    sectors, _ = np.histogram(np.arctan2(*rim.T), _RIM_SECTORS, (-np.pi, np.pi))
    reached = np.mean(sectors > 0) >= _LEAST_RIM_REACHED
    return bool(reached) and len(np.unique(np.sign(corners), axis=0)) >= 3


def _heights(xyz: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """(planes, points): over the plane through each of `fitted`, towards the scanner."""
    centres = fitted.mean(1, keepdims=True)
    normals = np.linalg.svd(fitted - centres, full_matrices=False)[2][:, 2]
    offsets = np.einsum("px,px->p", normals, centres[:, 0])[:, None]
    return (offsets - normals @ xyz.T) * np.copysign(1, offsets)


def _on_background(
    edge: np.ndarray, corners: np.ndarray, reach: float, rng: np.random.Generator
) -> np.ndarray:
    """By RANSAC: which of the `edge` share a plane with one of the `corners`."""
    triples = edge[rng.integers(len(edge), size=(_PLANE_TRIALS, 3))]
    triples[:, 0] = corners[rng.integers(len(corners), size=_PLANE_TRIALS)]
    members = np.abs(_heights(edge, triples)) < reach / 2
    return members[members.sum(1).argmax()]


def _stray(xyz: np.ndarray) -> np.ndarray:
    """Points that hang alone, between the object's outline and the wall."""
    sample = _some(xyz)
    gaps = KDTree(sample).query(xyz, [max(6, len(sample) // 50)])[0][:, 0]
    return gaps > 3 * np.median(gaps)

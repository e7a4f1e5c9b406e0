"""Cutting the one object of a scan from the wall behind it and the floor or bench beneath it.

The scanner is at the origin and looks along y. An object that was scanned against empty space has
no background, and stays whole.
"""

import numpy as np

from pimae.core.cloud import Cloud
from pimae.reconstruction.points.clusters import separate
from pimae.reconstruction.points.sampling import FEWEST_POINTS

_RIM = 0.93
_CORNER = 0.88
_RIM_SECTORS = 32
_LEAST_RIM_REACHED = 0.5


def foreground(xyz: np.ndarray) -> np.ndarray:
    """True for the points of the object; for all, where no background is found."""
    kept: np.ndarray = np.abs(xyz).sum(1) > 0
    if not kept.all():  # some scanners put a beam without a return at the origin
        found = foreground(xyz[kept])
        kept[kept] = found
        return kept | found.all()
    if len(xyz) < FEWEST_POINTS or xyz[:, 1].min() <= 0 or not _fills_a_field(xyz):
        return kept
    scene, on_objects = separate(Cloud(xyz)), ~kept
    for indices in scene.objects if scene else ():
        on_objects[indices] = True
    return on_objects if on_objects.sum() >= FEWEST_POINTS // 2 else kept


def _fills_a_field(xyz: np.ndarray) -> bool:
    """A field is a rectangle: an object alone does not reach three corners of its outline's box."""
    tangents = xyz[:, ::2] / xyz[:, 1:2]
    widths = np.ptp(tangents, axis=0)
    places = (2 * (tangents - tangents.min(0)) - widths) / np.maximum(widths, 1e-300)
    rim, corners = places[np.abs(places).max(1) > _RIM], places[np.abs(places).min(1) > _CORNER]
    sectors, _ = np.histogram(np.arctan2(*rim.T), _RIM_SECTORS, (-np.pi, np.pi))
    reached = np.mean(sectors > 0) >= _LEAST_RIM_REACHED
    return bool(reached) and len(np.unique(np.sign(corners), axis=0)) >= 3

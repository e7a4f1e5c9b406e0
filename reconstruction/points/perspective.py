"""A cloud in the scanner's perspective, where near and far surfaces are sampled alike."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from pimae.reconstruction.points.sampling import at_most

DEPTH_SQUEEZE = 2.0
"""Depth counts for less than width, as a slanted surface has its points far apart in it."""
_WIDEST_TANGENT = 4.0
_FARTHEST_OFF_AXIS = 0.7
_MOST_STEPS_ACROSS = 256
_MOST_POINTS = 36_000


def _in_view(xyz: np.ndarray) -> np.ndarray:
    return (np.abs(xyz[:, ::2]) < _WIDEST_TANGENT * xyz[:, 1:2]).all(1)


def scanner_place(xyz: np.ndarray) -> np.ndarray:
    """The scanner's assumed place: the origin if the cloud lies before it, or else in front."""
    xyz = xyz[at_most(len(xyz))]
    low, high = np.percentile(xyz, [0.5, 99.5], axis=0)
    centre = (low + high) / 2
    if _in_view(xyz).mean() > 0.99 and np.hypot(*centre[::2]) < _FARTHEST_OFF_AXIS * centre[1]:
        return np.zeros(3)
    return np.array([centre[0], low[1] - 2 * ((high - low).max() or 1), centre[2]])


def in_perspective(xyz: np.ndarray) -> np.ndarray:
    return np.c_[xyz[:, ::2] / xyz[:, 1:2], np.log(xyz[:, 1]) / DEPTH_SQUEEZE]


def _one_a_cell(places: np.ndarray, cell: float) -> tuple[np.ndarray, np.ndarray]:
    """One point of each cubic cell, and for every point which of those stands for it."""
    cells = ((places - places.min(0)) / cell).astype(np.int64)
    keys = cells @ np.array([1, 2**21, 2**42])
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


def spacing(places: np.ndarray) -> float:
    """The typical step between points. A flat raster has 12 others within two steps."""
    asked, rank = places[at_most(len(places), 500)], min(13, len(places))
    tree = KDTree(places, 32, compact_nodes=False, balanced_tree=False)
    return float(np.percentile(tree.query(asked, [rank])[0], 35)) / 2


@dataclass(frozen=True, eq=False)
class Perspective:
    scanner: np.ndarray
    xyz: np.ndarray
    """From the scanner. A cloud that is finer than need be is thinned."""
    places: np.ndarray
    """(n, 3): across, up and in depth, in steps between neighbouring points."""
    step: float
    """As an angle."""
    representative: np.ndarray
    """For each point of the whole cloud, its index here; -1 for a stray behind the scanner."""

    @classmethod
    def of(cls, xyz: np.ndarray) -> "Perspective":
        xyz = xyz - (scanner := scanner_place(xyz))
        seen, representative = _in_view(xyz), np.full(len(xyz), -1)
        places = in_perspective(xyz := xyz[seen])
        spans = np.ptp(np.percentile(places[at_most(len(places))], [1, 99], axis=0), axis=0)
        finest = max(spans[:2].max(), spans[2] / 4, 1e-12) / _MOST_STEPS_ACROSS
        kept, representative[seen] = _one_a_cell(places, finest)
        while len(kept) > _MOST_POINTS:
            finest *= 1.05 * np.sqrt(len(kept) / _MOST_POINTS)
            fewer, among_fewer = _one_a_cell(places[kept], finest)
            kept, representative[seen] = kept[fewer], among_fewer[representative[seen]]
        places = places[kept]
        step = max(spacing(places), finest)
        return cls(scanner, xyz[kept], places / step, step, representative)

    def place(self, xyz: np.ndarray) -> np.ndarray:
        """For other points, in the cloud's own coordinates."""
        return in_perspective(xyz - self.scanner) / self.step

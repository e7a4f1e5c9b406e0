"""Whether a cloud is in a depth camera's axes: x to the right, y down and z forward."""

import numpy as np
from scipy.spatial import KDTree

from pimae.reconstruction.points.sampling import at_most

_WIDEST_DEG, _OFF_AXIS_DEG = 70, 35
_FARTHEST_M = 20
"""Beyond a depth camera's reach, z is more likely a height above the sea."""
_STEEPEST_SLOPE, _ON_A_SURFACE = 3, 0.8
_RANGE_NOISE = 0.02
"""As a share of the range."""


def _is_one_sided(xyz: np.ndarray) -> bool:
    """Seen from the origin, neighbours mostly lie on one surface. A whole solid has two."""
    range_m = np.linalg.norm(xyz, axis=1)
    rays = xyz / np.maximum(range_m, 1e-9)[:, None]
    angle, nearest = (each[:, 1] for each in KDTree(rays).query(rays, 2))
    allowed = _STEEPEST_SLOPE * angle + _RANGE_NOISE
    return bool(np.mean(np.abs(range_m - range_m[nearest]) < allowed * range_m) > _ON_A_SURFACE)


def camera_view_deg(xyz: np.ndarray) -> float | None:
    """The angle that it fills along its narrower side, if a camera could have seen it so."""
    xyz = xyz[at_most(len(xyz))]
    if len(xyz) < 2 or not 0 < np.median(xyz[:, 2]) < _FARTHEST_M:
        return None
    off_axis_deg = np.degrees(np.arctan2(np.hypot(*xyz[:, :2].T), xyz[:, 2]))
    angles_deg = np.degrees(np.arctan2(xyz[:, :2], xyz[:, 2:]))
    low, middle, high = np.percentile(angles_deg, [1, 50, 99], axis=0)
    if np.percentile(off_axis_deg, 99) > _WIDEST_DEG or np.hypot(*middle) > _OFF_AXIS_DEG:
        return None
    return float((high - low).min()) if _is_one_sided(xyz) else None

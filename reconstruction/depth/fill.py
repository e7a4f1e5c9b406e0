"""Classical filling of depth: pool photons along each surface, then take the nearest."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from pimae.reconstruction.classical import nearest, spread_with_distance
from pimae.reconstruction.depth.returns import Returns

_POOL = 24
_ENOUGH_PHOTONS = 60
_CHUNK = 100_000


class DepthFill(NamedTuple):
    """NaN for no surface."""

    time_ps: np.ndarray
    time_std_ps: np.ndarray


def _pooled(returns: Returns, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Average each return with the nearest that agree with it, until there are enough photons."""
    points = np.argwhere(found)
    time_ps, std_ps, photons = (
        plane[found] for plane in (returns.time_ps, returns.time_std_ps, returns.photons)
    )
    tree, mean_ps, mean_std_ps = KDTree(points), np.empty(len(points)), np.empty(len(points))
    for start in range(0, len(points), _CHUNK):
        own = slice(start, start + _CHUNK)
        near = tree.query(points[own], range(1, min(_POOL, len(points)) + 1))[1]
        agrees = np.abs(time_ps[near] - time_ps[own, None]) < 3 * np.hypot(
            std_ps[near], std_ps[own, None]
        )
        gathered = np.cumsum(photons[near] * agrees, 1) - photons[near]
        weight = (agrees & (gathered < _ENOUGH_PHOTONS)) / std_ps[near] ** 2
        mean_ps[own] = (weight * time_ps[near]).sum(1) / weight.sum(1)
        mean_std_ps[own] = weight.sum(1) ** -0.5
    return mean_ps, mean_std_ps


def within_surface(found: np.ndarray, returns: Returns) -> np.ndarray:
    """Where the nearest of `found` is not so far that a surface would have shown in between."""
    # With fewer photons a pixel, more scanned pixels in a row stay empty by chance.
    typical = max(float(np.mean(returns.photons[found])) - 1, 0.1)
    spacing_px = np.sqrt(returns.mask.size / returns.mask.sum())
    slack_px = spacing_px * min(3.0, np.sqrt(6 / typical))
    to_found, to_scanned = (
        ndimage.distance_transform_edt(~plane) for plane in (found, returns.mask)
    )
    return to_found <= to_scanned + slack_px


def fill_nearest(returns: Returns) -> DepthFill:
    found = returns.photons > 0
    time_ps, std_ps = np.zeros((2, *found.shape))
    time_ps[found], std_ps[found] = _pooled(returns, found)
    variance = nearest(std_ps, found) ** 2 + spread_with_distance(time_ps, found, std_ps**2)
    absent = np.where(within_surface(found, returns), 0, np.nan)
    return DepthFill(nearest(time_ps, found) + absent, np.sqrt(variance) + absent)

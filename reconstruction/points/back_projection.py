"""From returns to points in metres: x to the right, y away from the scanner, z up."""

import numpy as np
from scipy.ndimage import grey_opening

from pimae.core.cloud import Cloud
from pimae.core.geometry import Grid
from pimae.core.reconstruction import Reconstruction
from pimae.core.returns import Returns

_STEEPEST_SLOPE = 6.0  # range over sideways step: a surface about 80 degrees from facing us
_BROAD_PX = 11


def flying(depth_m: np.ndarray, std_m: np.ndarray, tangent_per_px: float) -> np.ndarray:
    """Pixels that hang between the two sides of an edge, and so lie on neither surface."""
    # The typical error, not the pixel's own: that is as tall as the edge just where it matters.
    noise_m = float(np.nanmedian(std_m)) if np.isfinite(std_m).any() else 0.0
    allowed_m = np.maximum(_STEEPEST_SLOPE * tangent_per_px * depth_m, 3 * noise_m)
    padded = np.pad(depth_m, 1, constant_values=np.nan)
    height, width = depth_m.shape
    found = np.zeros(depth_m.shape, bool)
    for down, across in ((0, 1), (1, 0), (1, 1), (1, -1)):
        before, after = (
            padded[
                1 + side * down : 1 + side * down + height,
                1 + side * across : 1 + side * across + width,
            ]
            - depth_m
            for side in (-1, 1)
        )
        found |= (before * after < 0) & (
            np.minimum(abs(before), abs(after)) > allowed_m * np.hypot(down, across)
        )
    return found


def even_tangents(shape: tuple[int, int], tangent_per_px: float) -> np.ndarray:
    """(height, width, 2): where a flawless scanner's beams land on a wall 1 m away."""
    grid = Grid(shape, tangent_per_px * max(shape) / 2)
    return grid.positions(np.indices(shape).reshape(2, -1).T).reshape(*shape, 2)


def directions(tangents: np.ndarray) -> np.ndarray:
    """Unit vectors (..., 3) for beams that meet a wall 1 m away at `tangents` (..., 2)."""
    rays = np.stack([tangents[..., 0], np.ones(tangents.shape[:-1]), tangents[..., 1]], -1)
    return rays / np.linalg.norm(rays, axis=-1, keepdims=True)


def back_project(
    result: Reconstruction, mask: np.ndarray, tangents: np.ndarray, tangent_per_px: float
) -> Cloud:
    """A point for each return that was measured or fills in a surface, and is not `flying`."""
    returns = result.returns or Returns()
    rows, std_m = returns.rows, returns.picture("std_m", 0, mask.shape)
    kept = np.zeros(len(rows), bool)
    for rank in np.unique(rows["rank"]).tolist():
        depth_m, own = returns.picture("range_m", rank, mask.shape), rows["rank"] == rank
        is_point = ~flying(depth_m, std_m, tangent_per_px)
        if rank:  # where a beam is split at an edge, its second return is no surface to fill in
            is_broad = grey_opening(np.isfinite(depth_m), _BROAD_PX)
            is_point = mask | (is_point & is_broad)
        kept[own] = is_point.ravel()[rows["pixel"][own]]
    rows = rows[kept]
    pixel, (place, number) = rows["pixel"], Returns(rows).numbers()
    fields = {
        "intensity": result.intensity.ravel()[pixel].astype(np.float32),
        "range_std_m": np.where(
            np.isnan(rows["std_m"]), std_m.ravel()[pixel], rows["std_m"]
        ).astype(np.float32),
        "reflectivity": rows["reflectivity"],
        "return_number": (place + 1).astype(np.uint8),
        "number_of_returns": number.astype(np.uint8),
        "measured": mask.ravel()[pixel].astype(np.uint8),
        "second_return": (rows["rank"] > 0).astype(np.uint8),
    }
    return Cloud(directions(tangents.reshape(-1, 2)[pixel]) * rows["range_m"][:, None], fields)

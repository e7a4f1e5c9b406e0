"""Depth in a movie: each pixel's main surface is joined to what the frames before made of it."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from pimae.core.returns import Returns, with_reflectivity
from pimae.core.units import METRES_PER_PS
from pimae.reconstruction.depth.arrivals import Arrivals

_AGREEING_STDS = 3
_STEP_SIGMAS = 3
_AGEING = 0.03
"""Of the present variance, which a remembered range gains in each frame of a still scene."""
_MOVING = 15
"""The same, where every measurement nearby contradicts the memory."""
_FRESH_SHARE = 0.7
"""Of a frame's variance. The rest comes again in every frame, and does not average away."""


class DepthMemory(NamedTuple):
    """Pictures; NaN for no surface."""

    range_m: np.ndarray
    std_m: np.ndarray


def _stirring(misfit: np.ndarray, arrivals: Arrivals) -> np.ndarray:
    """Around each pixel, the share of the scanned ones at which the scene has clearly changed."""
    scanned, width_px = arrivals.dwells > 0, 1.5 * arrivals.spacing_px
    changed, count = (
        ndimage.gaussian_filter(each.astype(np.float32), width_px)
        for each in (scanned & (misfit > _AGREEING_STDS), scanned)
    )
    return changed / (count + 1e-6)


def remembering(
    returns: Returns, arrivals: Arrivals, memory: DepthMemory | None
) -> tuple[Returns, DepthMemory]:
    """The present frame decides where there is a surface, and stands wherever it disagrees."""
    shape, sigma_m = arrivals.dwells.shape, arrivals.response.sigma_ps * METRES_PER_PS
    range_m, lean_m, std_m = (
        returns.picture(column, 0, shape) for column in ("range_m", "lean_m", "std_m")
    )
    mean_m = range_m + lean_m
    if memory is None or memory.range_m.shape != shape:
        return returns, DepthMemory(mean_m, std_m)
    apart_m = memory.range_m - mean_m
    misfit = np.abs(apart_m) / np.hypot(memory.std_m, std_m)
    past = memory.std_m**2 + (_AGEING + _MOVING * _stirring(misfit, arrivals)) * std_m**2
    weight = np.where(misfit < _AGREEING_STDS, std_m**2 / (std_m**2 + past), 0)
    noise_m, std_m = (std_m * np.sqrt(1 - share * weight) for share in (1, _FRESH_SHARE))
    # At an edge, a pixel lies on one surface or the other.
    weight = np.where(
        (np.abs(apart_m) > _STEP_SIGMAS * sigma_m) & (lean_m == 0), weight > 0.5, weight
    )
    mean_m = mean_m + weight * np.nan_to_num(apart_m)
    lean_m = lean_m * (1 - weight)

    rows, main = returns.rows.copy(), returns.rows["rank"] == 0
    for column, picture in {"range_m": mean_m - lean_m, "lean_m": lean_m, "std_m": std_m}.items():
        rows[column][main] = picture.take(rows["pixel"][main])
    return Returns(with_reflectivity(rows)), DepthMemory(mean_m, noise_m)

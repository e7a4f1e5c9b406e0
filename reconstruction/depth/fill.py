"""Filling in depth between the scanned pixels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from pimae.reconstruction.depth.background import Background
from pimae.reconstruction.depth.peaks import CLEAR_PHOTONS
from pimae.reconstruction.depth.smoothing import Timed, fit_planes
from pimae.reconstruction.depth.surfaces import Surface
from pimae.reconstruction.intensity.classical import nearest, spread_with_distance

_NEIGHBOURS = 12
_UNSURE_SIGMAS, _STEP_SIGMAS = 0.3, 2
_FAINT_SHARE = 0.25
Filler = Callable[[Background, Timed], tuple[Timed, np.ndarray]]
"""Gives every pixel a time from those measured at some, and marks where it is sure of a surface.

Its standard deviation need not hold the error that neighbouring times have in common.
"""


class Filled(NamedTuple):
    """Pictures; NaN for no surface."""

    time_ps: np.ndarray
    std_ps: np.ndarray
    lean_ps: np.ndarray
    """From there to the mean over the surfaces that the pixel may lie on."""


def fill_nearest(background: Background, measured: Timed) -> tuple[Timed, np.ndarray]:
    time_ps, std_ps = measured
    found = np.isfinite(time_ps)
    variance = spread_with_distance(time_ps, found, std_ps**2)
    return Timed(nearest(time_ps, found), np.sqrt(variance)), found


def _on_a_surface(
    time_ps: np.ndarray, std_ps: np.ndarray, measured: Timed, sigma_ps: float
) -> np.ndarray:
    """Where a guess hangs in the step between nearby returns, the nearer side of that step."""
    found = np.isfinite(measured.time_ps)
    unsure = np.argwhere(~found & (std_ps > _UNSURE_SIGMAS * sigma_ps))
    places, guess_ps = np.argwhere(found), time_ps[*unsure.T]
    index = KDTree(places).query(unsure, range(1, min(_NEIGHBOURS, len(places)) + 1))[1]
    near_ps = measured.time_ps[found][index] - guess_ps[:, None]
    below_ps, above_ps = (
        np.where(side * near_ps > 0, side * near_ps, np.inf).min(1) for side in (-1, 1)
    )
    # On a slope the returns are spread evenly, and the guess is surer than they are apart.
    step_ps = below_ps + above_ps
    hangs = np.isfinite(step_ps) & (
        step_ps > np.maximum(0.5 * np.ptp(near_ps, axis=1), _STEP_SIGMAS * sigma_ps)
    )
    hangs &= std_ps[*unsure.T] > 0.25 * np.minimum(below_ps, above_ps)
    snapped_ps = time_ps.copy()
    snapped_ps[*unsure[hangs].T] += np.where(below_ps < above_ps, -below_ps, above_ps)[hangs]
    return snapped_ps


def fill_surface(background: Background, layer: Surface, filler: Filler) -> Filled:
    """A surface's time at every pixel. Scanned ones keep theirs, and `filler` gives the rest."""
    arrivals = background.arrivals
    mask, sigma_ps = arrivals.dwells > 0, arrivals.response.sigma_ps
    fitted = fit_planes(layer, mask, sigma_ps)
    found = np.isfinite(fitted.time_ps)
    measured = found & (layer.photons > 0)
    filled = Filled(fitted.time_ps, np.hypot(fitted.time_std_ps, layer.doubt_ps), layer.lean_ps)
    if not mask.all() and measured.any():
        known = Timed(*np.where(measured, fitted, np.nan))
        (time_ps, std_ps), surface = filler(background, known)
        std_ps = np.hypot(std_ps, nearest(fitted.time_std_ps, measured))
        snapped_ps = time_ps
        if filler is not fill_nearest:
            snapped_ps = _on_a_surface(time_ps, std_ps, known, sigma_ps)
        surface |= nearest(found, mask) > 0
        between = np.where(surface, (snapped_ps, std_ps, time_ps - snapped_ps), np.nan)
        filled = Filled(*np.where(mask, filled, between))
    # Among clear returns an edge is sharp. Only among faint ones is a pixel given the mean.
    faint = arrivals.local_mean(
        found & (layer.photons < CLEAR_PHOTONS), 3
    ) > _FAINT_SHARE * arrivals.local_mean(found, 3)
    std_ps = np.where(faint, filled.std_ps, np.hypot(filled.std_ps, filled.lean_ps))
    return Filled(filled.time_ps, std_ps, filled.lean_ps * faint)

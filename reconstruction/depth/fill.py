"""Filling in depth between the scanned pixels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pimae.reconstruction.depth.background import Background
from pimae.reconstruction.depth.peaks import CLEAR_PHOTONS
from pimae.reconstruction.depth.smoothing import Timed, fit_planes
from pimae.reconstruction.depth.surfaces import Surface
from pimae.reconstruction.intensity.classical import nearest, spread_with_distance

_FAINT_SHARE = 0.25


class Filled(NamedTuple):
    """Pictures; NaN for no surface."""

    time_ps: np.ndarray
    std_ps: np.ndarray
    lean_ps: np.ndarray
    """From there to the mean over the surfaces that the pixel may lie on."""


Filler = Callable[[Background, Timed], tuple[Filled, np.ndarray]]
"""Gives every pixel a time from those measured at some, and marks where it is sure of a surface.

Its standard deviation need not hold the error that neighbouring times have in common.
"""


def fill_nearest(background: Background, measured: Timed) -> tuple[Filled, np.ndarray]:
    time_ps, std_ps = measured
    found = np.isfinite(time_ps)
    variance = spread_with_distance(time_ps, found, std_ps**2)
    return Filled(nearest(time_ps, found), np.sqrt(variance), np.zeros(found.shape)), found


def fill_surface(background: Background, layer: Surface, filler: Filler) -> Filled:
    """A surface's time at every pixel. Scanned ones keep theirs, and `filler` gives the rest."""
    arrivals = background.arrivals
    mask = arrivals.dwells > 0
    fitted = fit_planes(layer, mask, arrivals.response.sigma_ps)
    found = np.isfinite(fitted.time_ps)
    measured = found & (layer.photons > 0)
    filled = Filled(fitted.time_ps, np.hypot(fitted.time_std_ps, layer.doubt_ps), layer.lean_ps)
    if not mask.all() and measured.any():
        guess, sure = filler(background, Timed(*np.where(measured, fitted, np.nan)))
        guess = guess._replace(std_ps=np.hypot(guess.std_ps, nearest(fitted.time_std_ps, measured)))
        between = np.where(sure | (nearest(found, mask) > 0), guess, np.nan)
        filled = Filled(*np.where(mask, filled, between))
    # Among clear returns an edge is sharp. Only among faint ones is a pixel given the mean.
    faint = arrivals.local_mean(found * ((layer.photons < CLEAR_PHOTONS) - _FAINT_SHARE), 3) > 1e-6
    std_ps = np.where(faint, filled.std_ps, np.hypot(filled.std_ps, filled.lean_ps))
    return Filled(filled.time_ps, std_ps, filled.lean_ps * faint)

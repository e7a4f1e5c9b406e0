"""Pooling: weighing each pixel's evidence with its neighbours' before deciding its surface."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pimae.reconstruction.depth.arrivals import Arrivals
from pimae.reconstruction.depth.background import Background
from pimae.reconstruction.depth.cube import Cube
from pimae.reconstruction.depth.guide import Guide
from pimae.reconstruction.depth.occupancy import Occupancy
from pimae.reconstruction.tiles import Window

NO_SURFACE_LOGIT = -1.0  # a surface wrongly dropped is worse than one wrongly kept
_SURFACE_SIGMAS = 3
_LIKELY = 0.3


class Question(NamedTuple):
    """Which surface each pixel has."""

    background: Background
    arrivals: Arrivals
    """With the photons that no surface has explained yet."""
    occupancy: Occupancy
    guide: Guide
    settled: np.ndarray
    """A picture of the photons in each pixel's clear return, and zero where it has none."""


class Pooled(NamedTuple):
    """Pictures of where each pixel's surface lies, if it has one."""

    time_ps: np.ndarray
    """Of the likeliest surface. NaN where no depth near the pixel is occupied."""
    lean_ps: np.ndarray
    """From there to the mean over all the surfaces that the pixel may lie on."""
    doubt_ps: np.ndarray
    """The standard deviation over those surfaces."""
    signal: np.ndarray
    """Its photons above background, where the others foretold them. Sky averages zero."""
    surface_logit: np.ndarray
    """Whether there is a surface at all."""


class Weighed(NamedTuple):
    """One tile's probabilities, each (height, width, bins)."""

    chances: np.ndarray
    foretold: np.ndarray
    """As the other pixels have them."""
    surface_logit: np.ndarray | float = np.inf


Pooler = Callable[[Question], Pooled]


def _moments(chances: np.ndarray, time_ps: np.ndarray, sigma_ps: float) -> tuple[np.ndarray, ...]:
    """The likeliest surface's time, and the lean and doubt that the others add."""
    offset_ps = (time_ps - time_ps[:, None]).astype(np.float32)
    best, same = chances.argmax(2), np.abs(offset_ps) < _SURFACE_SIGMAS * sigma_ps
    weight, along_ps, lean_ps, square = (
        np.vecdot(chances, table.astype(np.float32).take(best, 0)).astype(float)
        for table in (same, offset_ps * same, offset_ps * ~same, offset_ps**2 * ~same)
    )
    # A remote chance of a far surface would swell the variance, but hardly a 90% interval.
    variance = np.maximum(square - lean_ps**2, 0) * np.clip((1 - weight) / _LIKELY, 0, 1)
    return time_ps[best] + along_ps / weight, lean_ps, np.sqrt(variance)


def by_tiles(question: Question, weigh: Callable[[Cube, Window], Weighed]) -> Pooled:
    background, arrivals, occupancy = question[:3]
    height, width = arrivals.dwells.shape
    pooled = Pooled(np.full((height, width), np.nan), *np.zeros((4, height, width)))
    unsettled = (arrivals.dwells > 0) & (question.settled == 0)
    for tile, bins in occupancy.tiles(slice(0, height), slice(0, width)):
        if unsettled[tile.target].any():
            cube = Cube.of(arrivals, background, tile.source, bins)
            cube = cube.levelled(question.settled[tile.source])
            chances, foretold, logit = weigh(cube, tile.source)
            decided = _moments(chances, cube.time_ps, arrivals.response.sigma_ps)
            signal = cube.signal(foretold, 1.5 * arrivals.photons.bin_ps)
            for whole, part in zip(pooled, (*decided, signal, logit), strict=True):
                whole[tile.target] = np.broadcast_to(part, signal.shape)[tile.kept]
    return pooled

"""Pile-up: a detector that fires early in a pulse misses what comes later."""

import numpy as np

from pimae.core.frame import Photons


def coates(photons: Photons, exposure_s: np.ndarray | None, dead_time_s: float = 0.0) -> np.ndarray:
    """What each histogram row would have counted without pile-up (Coates, 1968).

    Rows must be sorted by pixel and tick, and `exposure_s` is the frame's. Without a known
    period and exposure nothing changes.
    """
    period_ps = photons.timebase.period_ps
    if not period_ps or exposure_s is None or not len(photons.count):
        return photons.count
    counts, begins = photons.count.astype(float), np.diff(photons.pixel, prepend=-1) > 0
    first, owner = np.flatnonzero(begins), np.cumsum(begins) - 1
    earlier = np.cumsum(counts) - counts
    earlier -= earlier[first][owner]
    totals = np.bincount(owner, counts)[owner]
    # Each click also blinds the detector for the whole pulses that its dead time spans.
    pulses = exposure_s.ravel()[photons.pixel] * 1e12 / period_ps
    armed = pulses - totals * np.floor(dead_time_s * 1e12 / period_ps)
    # More clicks than pulses: this detector fires several times a pulse, and Coates does not hold.
    holds = armed >= totals
    still_armed = np.maximum(armed - earlier, counts + 0.5)
    return np.where(holds, -pulses * np.log1p(-counts / still_armed), counts)

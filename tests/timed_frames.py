"""Frames of timed photons, drawn without the simulator."""

import numpy as np

from pimae.core.frame import Timebase
from pimae.core.visits import sparse_histograms
from pimae.formats.photon_frames import timed_frame

SIGMA_PS, TICK_PS, PERIOD_PS = 150, 50, 50_000


def timed(
    surfaces,
    background,
    shape=(32, 32),
    mask=None,
    sigma_ps=SIGMA_PS,
    given=None,
    seed=0,
    period_ps=PERIOD_PS,
):
    """`surfaces` are pairs of time in ps and mean photons, each a number or a picture."""
    rng, pixels = np.random.default_rng(seed), np.arange(shape[0] * shape[1])
    owners = [pixels.repeat(rng.poisson(np.broadcast_to(background, shape).ravel()))]
    times = [rng.uniform(0, period_ps, len(owners[0]))]
    for time_ps, photons in surfaces:
        owners.append(pixels.repeat(rng.poisson(np.broadcast_to(photons, shape).ravel())))
        times.append(rng.normal(np.broadcast_to(time_ps, shape).ravel()[owners[-1]], sigma_ps))
    ticks = np.round(np.concatenate(times) / TICK_PS).astype(int) % (period_ps // TICK_PS)
    rows, lengths = sparse_histograms(np.concatenate(owners), ticks, len(pixels))
    mask = np.ones(shape, bool) if mask is None else mask
    return timed_frame(
        mask,
        pixels.repeat(lengths),
        rows["tick"],
        rows["count"],
        Timebase(TICK_PS, period_ps, given),
    )

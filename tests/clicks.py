"""Timed scans from a detector that meets its photons one at a time. It knows no live time."""

import numpy as np

import pimae
from pimae.core.frame import Photons

TICK_PS, SIGMA_PS, PERIOD_PS, SHAPE = 20, 120, 80_000, (16, 16)
ROW, COLUMN = np.indices(SHAPE)
WALL_PS = 30_000 + 70.0 * COLUMN + 20 * ROW


def clicks_ps(arrivals_ps, dead_ps, rearmed, period_ps):
    """Those that find the detector armed, of sorted times since the pixel's first pulse."""
    kept, blind_until_ps = [], -1
    for time_ps in arrivals_ps.tolist():
        if time_ps > blind_until_ps:
            kept.append(time_ps)
            blind_until_ps = time_ps + dead_ps
            if rearmed:
                blind_until_ps = (time_ps // period_ps + 1 + dead_ps // period_ps) * period_ps
    return np.array(kept)


def clicked(
    surfaces,
    ambient=5,
    *,
    fog=0,
    pulses=4000,
    dead_ps=45_000,
    rearmed=False,
    tail=(0, 1),
    recorded_ps=(0, np.inf),
    channels=((1, 0),),
    period_ps=PERIOD_PS,
    given=SIGMA_PS,
    mask=None,
    seed=0,
):
    """`surfaces` are pairs of time in ps and photons that reach the detector, as are `ambient` and
    `fog`. `tail` is a share and a time constant, and each channel a share of light and a delay."""
    rng, rows = np.random.default_rng(seed), []
    mask = np.ones(SHAPE, bool) if mask is None else mask
    for pixel in np.flatnonzero(mask):

        def own(value, pixel=pixel):
            return np.broadcast_to(value, mask.shape).flat[pixel]

        for channel, (share, delay_ps) in enumerate(channels):
            delays_ps = [
                period_ps * rng.random(rng.poisson(own(share) * own(ambient))),
                rng.gamma(2, 5000, rng.poisson(own(share) * fog)),
            ]
            for time_ps, photons in surfaces:
                n = rng.poisson(own(share) * own(photons))
                late_ps = rng.exponential(tail[1], n) * (rng.random(n) < tail[0])
                delays_ps.append(rng.normal(own(time_ps), SIGMA_PS, n) + late_ps)
            phase_ps = (np.concatenate(delays_ps) + delay_ps + TICK_PS / 2) % period_ps
            arrivals_ps = np.sort(phase_ps + period_ps * rng.integers(pulses, size=len(phase_ps)))
            phase_ps = clicks_ps(arrivals_ps, dead_ps, rearmed, period_ps) % period_ps
            tick = phase_ps[(recorded_ps[0] <= phase_ps) & (phase_ps < recorded_ps[1])] // TICK_PS
            rows.append(np.c_[0 * tick + pixel, tick, 0 * tick + channel].astype(int))
    (pixel, tick, channel), count = (
        each.T for each in np.unique(np.vstack(rows), axis=0, return_counts=True)
    )
    apart = np.bincount(channel * mask.size + pixel, count, len(channels) * mask.size)
    apart, several = apart.reshape(-1, *mask.shape), len(channels) > 1
    timebase = pimae.Timebase(TICK_PS, period_ps, given)
    photons = Photons(pixel, tick, count, timebase, channel if several else 0)
    dwell_s = pulses * period_ps * 1e-12
    return pimae.Frame(apart.sum(0), mask, dwell_s, photons, None, apart if several else None)


def imported(frame, name="run.zarr", **facts):
    """As a run, by way of an npz."""
    photons, timebase = frame.photons, frame.photons.timebase
    arrays = {"times": photons.tick.repeat(photons.count), "counts": frame.counts.astype(int)}
    if frame.channels > 1:
        arrays["channel"] = photons.channel.repeat(photons.count)
    facts |= {"tick_ps": timebase.tick_ps, "period_ps": timebase.period_ps, "mask": frame.mask}
    np.savez(f"{name}.npz", **arrays, **facts, dwell_s=frame.dwell_s)
    return pimae.import_scan(f"{name}.npz", name)

"""Live time, against a count of the periods in which a detector really was armed."""

import numpy as np
import pytest
from clicks import clicks_ps
from hypothesis import given
from hypothesis import strategies as st

import pimae
from pimae.core.frame import Photons
from pimae.reconstruction.depth.arrivals import ChannelModel, read_arrivals
from pimae.reconstruction.depth.live_time import Detector
from pimae.reconstruction.depth.response import Response
from pimae.reconstruction.depth.window import Window

PERIOD_PS, PULSES = 10_000, 3000


def arrivals_of(tick, count, detector, pulses):
    photons = Photons(0 * tick, tick, count, pimae.Timebase(1, PERIOD_PS))
    dwell_s = pulses * PERIOD_PS * 1e-12
    frame = pimae.Frame(np.full((1, 1), count.sum()), np.ones((1, 1), bool), dwell_s, photons)
    return read_arrivals(
        frame, [ChannelModel(Response.gaussian(50, 1), detector)], Window(0, PERIOD_PS)
    )


@given(st.booleans(), st.integers(500, 35_000), st.floats(0.05, 3), st.integers(0, 99))
def test_it_is_the_share_of_periods_in_which_the_detector_was_armed(rearmed, dead_ps, flux, seed):
    rng, photons = np.random.default_rng(seed), int(flux * PULSES)
    phase_ps = np.where(
        rng.random(photons) < 0.5,
        rng.normal(7000, 300, photons),
        rng.uniform(0, PERIOD_PS, photons),
    )
    time_ps = np.sort(
        phase_ps.astype(int) % PERIOD_PS + PERIOD_PS * rng.integers(PULSES, size=photons)
    )
    time_ps = clicks_ps(time_ps + 0.25, dead_ps, rearmed, PERIOD_PS).astype(int)
    ends_ps = time_ps + dead_ps
    if rearmed:
        ends_ps = (time_ps // PERIOD_PS + 1 + dead_ps // PERIOD_PS) * PERIOD_PS
    delays_ps = np.arange(100.5, PERIOD_PS, 450)
    asked_ps = delays_ps + PERIOD_PS * np.arange(PULSES)[:, None]
    last = np.searchsorted(time_ps, asked_ps) - 1
    armed = (last < 0) | (asked_ps > ends_ps[last])

    detector = Detector("rearmed" if rearmed else "free-running", dead_ps, PERIOD_PS, -0.5)
    arrivals = arrivals_of(*np.unique(time_ps % PERIOD_PS, return_counts=True), detector, PULSES)
    live = arrivals.live.at(np.zeros(1, int), delays_ps[None])[0]
    assert live == pytest.approx(armed.mean(0), abs=5 / PULSES)


def test_pile_up_is_undone_exactly():
    flux, pulses = np.array([0.1, 0.5, 0.2, 0.3]), 1e6
    first_clicks = pulses * np.exp(flux - np.cumsum(flux)) * (1 - np.exp(-flux))
    arrivals = arrivals_of(
        np.arange(4), first_clicks, Detector("rearmed", 0, PERIOD_PS, -0.5), pulses
    )
    assert arrivals.without_loss == pytest.approx(pulses * flux, rel=1e-5)

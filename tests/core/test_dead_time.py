"""Dead time and afterpulsing from a run's own tags, against a detector that is followed by hand."""

import numpy as np
import pytest
from photon_streams import detected, save_tags

import pimae
from pimae.core.dead_time import measured_detectors, with_measured_detectors

PERIOD_PS = 100_000


def clicks(signal_hz, background_hz, seconds, *detector, seed=0):
    rng, pulses = np.random.default_rng(seed), round(seconds * 1e12 / PERIOD_PS)
    returns = rng.integers(0, pulses, round(signal_hz * seconds)) * PERIOD_PS
    daylight = rng.uniform(0, seconds * 1e12, round(background_hz * seconds))
    return detected(np.r_[returns + rng.normal(9000, 100, len(returns)), daylight], rng, *detector)


def run_of(*detectors, timed=True):
    inputs = dict(enumerate(detectors))
    laser = {"sync_channel": 9, "period_ps": PERIOD_PS} if timed else {}
    if timed:
        inputs[9] = np.unique(np.concatenate(detectors) // PERIOD_PS) * PERIOD_PS
    return pimae.import_scan(save_tags(inputs), "run.zarr", dwell_s=0.01, **laser)


@pytest.mark.parametrize("timed", [False, True])
def test_each_channel_shows_its_own_dead_time_and_afterpulsing(timed, cli):
    truth = [(22e3, 0.0), (145e3, 0.04), (2e6, 0.1)]
    rates_hz = [2e4, 2e4, 3e3]
    each = [clicks(hz, hz, 3e4 / hz, *truth[n], seed=n) for n, hz in enumerate(rates_hz)]
    run = run_of(*each, timed=timed)
    for found, (dead_ps, chance) in zip(measured_detectors(run), truth, strict=True):
        assert found.get("detector") == ("free-running" if timed else None)
        assert abs(found["dead_time_s"] * 1e12 - dead_ps) < 4e12 * found["dead_time_std_s"]
        assert found["dead_time_s"] * 1e12 == pytest.approx(dead_ps, rel=0.05)
        assert found["afterpulse_probability"] == pytest.approx(chance, abs=0.008)
    assert "dead time 2000 ± " in cli("info", run.path)


def test_it_is_measured_in_light_that_keeps_the_detector_blind_half_the_time():
    (found,) = measured_detectors(run_of(clicks(8e6, 2e7, 0.002, 45e3, 0.02)))
    assert found["dead_time_s"] == pytest.approx(45e-9, rel=1e-3)
    assert "afterpulse_probability" not in found


def test_the_gap_between_laser_pulses_is_not_taken_for_a_dead_time(cli):
    run = run_of(clicks(1e6, 0, 0.03, 30e3))
    assert "dead_time_s" not in measured_detectors(run)[0]
    assert "its tags do not tell its dead time" in cli("info", run.path)


@pytest.mark.parametrize("skipped", [0, 2])
def test_a_rearmed_detector_is_recognised(skipped):
    run = run_of(clicks(3e5, 3e5, 0.05, skipped * PERIOD_PS, 0, PERIOD_PS))
    (found,) = measured_detectors(run)
    assert found["detector"] == "rearmed"
    assert found.get("dead_time_s", 0) * 1e12 // PERIOD_PS == skipped


def test_a_few_echoes_of_a_cable_do_not_shorten_it():
    true = clicks(3e5, 3e5, 0.1, 45e3)
    (found,) = measured_detectors(run_of(np.sort(np.r_[true, true[::10_000] + 6000])))
    assert found["dead_time_s"] == pytest.approx(45e-9, rel=0.01)


def test_nothing_is_claimed_from_a_few_photons_or_from_detectors_that_were_merged():
    merged = np.concatenate([clicks(1e6, 1e6, 0.01, 45e3, seed=seed) for seed in (1, 2)])
    assert measured_detectors(run_of(clicks(1e4, 1e4, 0.003, 45e3), merged)) == [{}, {}]


def test_a_scan_of_any_scene_fills_in_only_what_its_calibration_lacks():
    detectors = {"channel_dead_times_s": [3e-8, 8e-8], "background_rate_hz": 3e5}
    options = {"pattern": "flying", "size": 12, "dwell_s": 2e-3, "seed": 0, "simulator": detectors}
    run = pimae.acquire(scene="polarisation", keep_tags=True, **options)
    filled = with_measured_detectors(run, pimae.Calibration(dark_rate_hz=5))
    dead_s = [filled.of_channel(channel).dead_time_s for channel in (0, 1)]
    assert (dead_s, filled.dark_rate_hz) == (pytest.approx([3e-8, 8e-8], rel=0.02), 5)
    stated = with_measured_detectors(run, pimae.Calibration(dead_time_s=1e-8))
    assert (stated.of_channel(1).dead_time_s, stated.dead_time_std_s) == (1e-8, None)
    plain = pimae.acquire("plain.zarr", size=4, timing=True)
    assert with_measured_detectors(plain, stated) is stated

"""Timed photons against closed forms."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from runs import cut_short
from scipy.integrate import quad

import pimae
from pimae.core.errors import InputError
from pimae.core.units import METRES_PER_PS
from pimae.sim.field_scenes import FIELD_SCENES
from pimae.sim.photons import Light, PhotonCounter
from pimae.sim.physics import Physics

CLEAN = {"dead_time_s": 0, "afterpulse_probability": 0, "dark_rate_hz": 0, "speckle_shape": 0}
DARKROOM = CLEAN | {"background_rate_hz": 0, "mirror_lag_s": 0}
SHARP = {"pulse_sigma_ps": 0, "jitter_sigma_ps": 0, "tail_share": 0}


def clicks(gate_s, steady_hz=0.0, echo_hz=0.0, flight_ps=0.0, gates=1, rearmed=False, **changes):
    """The time and the delay of each, in picoseconds. The gates follow each other at once."""
    physics = Physics(**CLEAN | {"period_ps": 100_000, "tick_ps": 0.01} | changes)
    ones = np.ones((gates, 1))
    light = Light(echo_hz * ones, flight_ps * METRES_PER_PS * ones, steady_hz * ones[:, 0])
    _, pulse, delay_ps = PhotonCounter(physics, 0).clicks(
        light, np.arange(gates) * gate_s * 1e12, np.full(gates, gate_s), rearmed
    )
    return pulse * physics.period_ps + delay_ps, delay_ps


@pytest.mark.parametrize("dead_ns", [20, 100, 350])
@pytest.mark.parametrize("gates", [1, 20_000])
def test_a_free_running_detector_is_a_renewal_process(dead_ns, gates):
    times_ps, _ = clicks(0.02 / gates, 1e7, gates=gates, dead_time_s=dead_ns * 1e-9)
    waits_ns = np.diff(times_ps) / 1000 - dead_ns
    assert len(times_ps) == pytest.approx(2e7 / (100 + dead_ns), rel=0.005)
    assert 0 <= waits_ns.min() + 1e-6 < 0.05
    assert waits_ns.std() == pytest.approx(100, rel=0.02)


@pytest.mark.parametrize(("dead_ns", "skipped"), [(50, 0), (250, 2)])
def test_a_rearmed_detector_sees_the_first_photon_of_a_period(dead_ns, skipped):
    _, delay_ps = clicks(0.02, 1e7, rearmed=True, dead_time_s=dead_ns * 1e-9)
    fires = 1 - np.exp(-1)
    assert len(delay_ps) == pytest.approx(2e5 / (1 / fires + skipped), rel=0.01)
    assert (delay_ps < 50_000).mean() == pytest.approx((1 - np.exp(-0.5)) / fires, abs=0.006)


def test_a_bright_return_casts_a_shadow_one_dead_time_long_round_the_period():
    _, delay_ps = clicks(0.1, 2e5, 2e7, 80_000, dead_time_s=40e-9, **SHARP)
    since_ns = (delay_ps - 80_000) % 100_000 / 1000
    shaded, lit = (np.histogram(since_ns, [low, low + 5])[0][0] for low in (34.9, 40.1))
    assert shaded / lit == pytest.approx(np.exp(-2), abs=0.04)


def test_afterpulses_follow_their_clicks_and_have_afterpulses_themselves():
    flaws = {"dead_time_s": 50e-9, "afterpulse_probability": 0.2, "afterpulse_decay_s": 2e-7}
    gaps_ns = np.diff(clicks(100, 1000, **flaws)[0]) / 1000
    assert len(gaps_ns) == pytest.approx(1e5 / (1 - 0.2), rel=0.01)
    assert (gaps_ns < 3000).mean() == pytest.approx(0.2, abs=0.006)
    assert np.median(gaps_ns[gaps_ns < 3000]) == pytest.approx(50 + 200 * np.log(2), rel=0.04)


def test_afterpulses_are_lost_in_dead_time_and_lost_photons_have_none():
    """Few afterpulses come at once, so they act as more light: p for each click."""
    flaws = {"dead_time_s": 1e-7, "afterpulse_probability": 0.3, "afterpulse_decay_s": 2e-5}
    times_ps, _ = clicks(0.05, 1e7, gates=1, **flaws)
    counted_hz = len(times_ps) / 0.05
    light_hz = 1e7 + 0.3 * counted_hz
    assert counted_hz == pytest.approx(1 / (1 / light_hz + 1e-7), rel=0.004)
    assert np.diff(times_ps).min() >= 1e5 - 1e-3


def test_a_far_return_wraps_round_with_its_pulse_shape():
    _, delay_ps = clicks(4.0, 0, 2e4, 1_020_000, tail_share=0.2, tail_ps=300)
    assert delay_ps.mean() == pytest.approx(20_000 + 0.2 * 300, abs=3)
    assert delay_ps.var() == pytest.approx(80**2 + 50**2 + 300**2 * (2 * 0.2 - 0.2**2), rel=0.05)


def test_gates_shorter_than_a_period_lose_no_echo():
    times_ps, _ = clicks(3e-8, 0, 5e7, 31_000, gates=100_000)
    assert len(times_ps) == pytest.approx(5e7 * 3e-3, rel=0.01)


@pytest.mark.parametrize("rearmed", [False, True])
def test_clicks_do_not_depend_on_how_gates_are_grouped(rearmed):
    physics = Physics(afterpulse_probability=0.4, fog_extinction_per_m=0.3)
    light = Light(np.full((60, 2), 1e7), np.full((60, 2), 4.0), np.full(60, 5e6), fogs=1)
    opens_ps, gates_s = np.arange(60) * 2.5e6, np.full(60, 2e-6)

    def grouped(size):
        counter, groups = (
            PhotonCounter(physics, 3),
            [slice(i, i + size) for i in range(0, 60, size)],
        )
        parts = [
            counter.clicks(light.of_gates(s), opens_ps[s], gates_s[s], rearmed) for s in groups
        ]
        return np.hstack([part[1:] for part in parts])

    assert grouped(60).shape[1] > 1000
    assert np.array_equal(grouped(1), grouped(60))
    assert np.array_equal(grouped(7), grouped(60))


def scan(scene, out="run.zarr", simulator={}, **options):  # noqa: B006
    given = {"pattern": "raster", "size": 8, "timing": True, "seed": 1} | options
    return pimae.acquire(out, scene=scene, simulator=DARKROOM | simulator, **given)


def photons_between(run, near_m, far_m, pixels=slice(None)):
    photons = run.frame().photons
    range_m = photons.tick * photons.timebase.tick_ps * METRES_PER_PS
    within = photons.count * ((near_m < range_m) & (range_m < far_m))
    return np.bincount(photons.pixel, within, 64).reshape(8, 8)[:, pixels].sum()


def test_fog_dims_by_beer_and_lambert_and_shines_only_before_the_wall():
    narrow = {"full_scale_deg": 1, "signal_rate_hz": 3e5}
    run = scan("wall", simulator=narrow | {"fog_extinction_per_m": 0.25})
    white = 64 * 3000

    def fog(near_m, far_m):
        per_m = np.pi * 0.25 / 19 * 2.0**2
        return (
            white
            * per_m
            * quad(lambda r: np.exp(-r / 2) * (r / (r * r + 1)) ** 2, near_m, far_m)[0]
        )

    assert photons_between(run, 0.2, 1.0) == pytest.approx(fog(0.2, 1.0), rel=0.06)
    assert photons_between(run, 1.0, 1.9) == pytest.approx(fog(1.0, 1.9), rel=0.06)
    assert photons_between(run, 1.9, 2.4) == pytest.approx(white / np.e + fog(1.9, 2), rel=0.01)
    assert photons_between(run, 2.4, 9.5) == 0
    assert run.frame().counts.sum() == pytest.approx(run.truth()["intensity"].sum(), rel=0.01)


def test_the_fog_scene_outshines_its_wall():
    run = scan("fog")
    assert photons_between(run, 0, 3.3, 7) > 2 * photons_between(run, 4.9, 6, 7) > 0


def test_each_layer_dims_those_behind_it_twice():
    run = scan("window", simulator={"full_scale_deg": 1}, dwell_s=0.1)
    glass, net, wall = (photons_between(run, m - 0.3, m + 0.5, slice(5, 8)) for m in (2, 3.5, 5))
    assert net / glass == pytest.approx(0.25 * 0.92**2 / 3.5**2 / (0.06 / 2**2), rel=0.03)
    assert wall / net == pytest.approx(0.9 * 0.7**2 / 5**2 / (0.25 / 3.5**2), rel=0.03)
    truth = run.truth()
    ranges_m = [
        truth[name][4, [0, 7]] for name in ("see_through_0_m", "see_through_1_m", "depth_m")
    ]
    np.testing.assert_allclose(ranges_m, [[2, 2], [np.nan, 3.5], [5, 5]], atol=1e-3)


def test_the_sign_of_the_retro_scene_clicks_at_most_pulses():
    run = scan("retro", simulator={"dead_time_s": 50e-9}, size=16, dwell_s=1e-4)
    assert run.frame().counts.max() / (1e8 / 65_536) == pytest.approx(1 - np.exp(-1.95), abs=0.04)


def test_daylight_follows_reflectivity_and_the_sky_has_no_range():
    run = scan("outdoors", simulator={"signal_rate_hz": 0}, size=16, dwell_s=1e-3)
    counts, depth_m = run.frame().counts, run.truth()["depth_m"]
    assert counts[0, 8:].mean() == pytest.approx(0.9 * 4000, rel=0.02)
    assert counts[-1].mean() == pytest.approx(0.3 * 4000, rel=0.02)
    assert np.isnan(depth_m[0, 8:]).all()
    assert np.nanmax(depth_m) < 65_536 * METRES_PER_PS


@pytest.mark.parametrize("timing", [False, True])
def test_each_channel_is_a_detector_of_its_own(timing, cli):
    constants = {
        "signal_rate_hz": 0,
        "background_rate_hz": 1e6,
        "afterpulse_probability": 0,
        "channel_efficiencies": "0.6,0.4,0",
        "channel_dead_times_s": "1e-6, 0, 0",
        "channel_dark_rates_hz": "[0,0,5e4]",
    }
    options = [word for pair in constants.items() for word in ("--sim", "{}={}".format(*pair))]
    cli("acquire", "--size", "8", "--pattern", "raster", *["--timing"] * timing, *options)
    frame = pimae.Run("run.zarr").frame()
    assert frame.channel_counts.mean((1, 2)) == pytest.approx([6000 / 1.6, 4000, 500], rel=0.02)
    assert np.array_equal(frame.channel_counts.sum(0), frame.counts)


def test_a_channel_is_late_by_its_delay():
    photons = scan("wall", simulator={"channel_delays_ps": (0, 1200)}).frame().photons
    first, second = (
        np.average(photons.tick, weights=photons.count * (photons.channel == each))
        for each in (0, 1)
    )
    assert (second - first) * 16 == pytest.approx(1200, abs=10)


def test_polarisation_shows_in_the_ratio_of_the_channels_alone():
    run = scan("polarisation", size=16, timing=False, dwell_s=1.0)
    frame, truth = run.frame(), run.truth()
    assert (frame.channel_counts[1] / frame.counts)[[5, 11, 1], [4, 11, 14]] == pytest.approx(
        [0.04, 0.25, 0.47], abs=0.01
    )
    assert np.ptp(truth["intensity"]) < 0.1 * truth["intensity"].mean()
    assert frame.channel_counts[1] == pytest.approx(truth["channel_1_intensity"], rel=0.15)


@pytest.mark.parametrize(
    ("constants", "said"),
    [
        ({"channel_delays_ps": [0, 1], "channel_efficiencies": [1] * 3}, "has 2 and .* has 3"),
        ({"channel_efficiencies": [1, -1]}, "channel_efficiencies is -1"),
        ({"channel_delays_ps": "0;5"}, "channel_delays_ps is '0;5'"),
        ({"detector": "gated"}, "'free-running' or 'rearmed'"),
    ],
)
def test_wrong_constants_are_named(constants, said):
    with pytest.raises(InputError, match=said):
        scan("wall", simulator=constants)


@pytest.mark.parametrize("scene", [*FIELD_SCENES, "moving:window"])
def test_a_resumed_scan_of_any_scene_equals_a_whole_one(scene, monkeypatch):
    options = {"scene": scene, "size": 12, "frames": 2, "dwell_s": 2e-4, "timing": True, "seed": 2}
    whole = pimae.acquire("whole.zarr", **options)
    cut = cut_short(whole, 9)
    monkeypatch.setattr("pimae.scan.simulated_scene.FIELD_SCENES", {})
    finished = pimae.resume(cut)
    for index in range(2):
        assert np.array_equal(
            finished.frame_visits(index).photons, whole.frame_visits(index).photons
        )


@pytest.mark.parametrize("version", [1, 2])
def test_a_released_timed_run_goes_on_with_its_rearmed_detector(version):
    shutil.unpack_archive(Path(__file__).parents[1] / "samples" / f"run-{version}.zip")
    assert pimae.Run("run.zarr").header.scan.simulator["detector"] == "rearmed"

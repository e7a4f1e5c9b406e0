import laspy
import numpy as np
import plyfile
import pytest
import tifffile
from timed_frames import PERIOD_PS, SIGMA_PS, timed

import pimae
from pimae.core.calibration import Calibration
from pimae.core.frame import Photons, Timebase
from pimae.core.units import METRES_PER_PS
from pimae.reconstruction.depth.clear_returns import clear_returns
from pimae.reconstruction.depth.pulse_width import estimate_sigma_ps
from pimae.reconstruction.depth.receiver import find_receiver
from pimae.reconstruction.depth.response import Response
from pimae.reconstruction.metrics import depth_error_m
from pimae.reconstruction.pipeline import Pipeline
from pimae.reconstruction.points.back_projection import flying


def test_the_bound_without_background_is_sigma_over_root_n():
    assert Response.gaussian(100, 1).bound_ps(np.array([25.0]), np.array([0.0]))[
        0
    ] == pytest.approx(20, rel=0.01)


@pytest.mark.parametrize(("signal", "background"), [(30, 0), (30, 100), (2000, 2000)])
def test_pixels_reach_the_cramer_rao_bound_finer_than_a_tick(signal, background):
    frame = timed([(20_013, signal)], background)
    pulses, stray = clear_returns(find_receiver([frame], Calibration()).read(frame))
    time_ps = np.linspace(-900, 900, 2001)
    pulse = signal * np.exp(-((time_ps / SIGMA_PS) ** 2) / 2) / (SIGMA_PS * np.sqrt(2 * np.pi))
    bound_ps = (
        np.trapezoid(
            (pulse * time_ps / SIGMA_PS**2) ** 2 / (pulse + background / PERIOD_PS), time_ps
        )
        ** -0.5
    )
    assert len(pulses) == frame.mask.size
    assert pulses["time_ps"].mean() == pytest.approx(20_013, abs=bound_ps / 8)
    assert 0.93 < pulses["time_ps"].std() / bound_ps < 1.15
    assert np.median(pulses["std_ps"]) == pytest.approx(bound_ps, rel=0.08)
    assert pulses["signal"].mean() == pytest.approx(signal, rel=0.03)
    assert stray.ambient_per_ps.mean() * PERIOD_PS == pytest.approx(background, rel=0.05, abs=0.05)


@pytest.mark.parametrize(
    ("sigma_ps", "signal", "background"),
    [
        (150, 10, 10),
        (60, 1, 0.1),
        (600, 5, 20),
        (150, 2, 50),
        (150, 5, 250),
        (300, 2, 50),
    ],
)
def test_the_pulse_width_is_found_from_the_photons(sigma_ps, signal, background):
    slope = np.linspace(20_000, 20_500, 64)
    frame = timed([(slope, signal)], background, (64, 64), sigma_ps=sigma_ps)
    assert estimate_sigma_ps(frame.photons, 64) == pytest.approx(sigma_ps, rel=0.2)


def test_the_pulse_width_is_found_roughly_under_a_hundred_times_the_background():
    frame = timed([(np.linspace(20_000, 20_500, 64), 1)], 100, (64, 64))
    assert estimate_sigma_ps(frame.photons, 64) == pytest.approx(SIGMA_PS, rel=0.3)


def test_the_pulse_width_is_found_when_the_tagger_skips_ticks():
    photons = timed([(np.linspace(15_000, 25_000, 64), 10)], 1, (64, 64)).photons
    in_ps = Photons(photons.pixel, photons.tick * 50, photons.count, Timebase(1))
    assert estimate_sigma_ps(in_ps, 64) == pytest.approx(SIGMA_PS, rel=0.2)


def test_pile_up_does_not_pull_a_bright_wall_nearer():
    run = pimae.acquire(
        timing=True,
        scene="wall",
        size=4,
        pattern="raster",
        dwell_s=1e-3,
        simulator={"signal_rate_hz": 2e7, "tail_share": 0, "full_scale_deg": 1},
    )
    photons = run.frame().photons
    raw_m = (
        np.average(photons.tick, weights=photons.count * (abs(photons.tick - 840) < 60))
        * 16
        * METRES_PER_PS
    )
    truth_m = run.truth()["depth_m"].mean()
    assert raw_m < truth_m - 0.003
    assert np.mean(Pipeline("nearest")([run.frame()])[0].depth_m) == pytest.approx(
        truth_m, abs=0.001
    )


@pytest.mark.parametrize("method", ["pimae", "nearest"])
class TestWholeFrames:
    def test_background_alone_is_no_surface(self, method):
        for frame in (timed([], 20, given=SIGMA_PS), timed([], 20), timed([], 0)):
            assert np.isnan(Pipeline(method)([frame])[0].depth_m).mean() > 0.97

    def test_sky_beside_a_surface(self, method):
        depth_m = Pipeline(method)([timed([(20_000, 20 * (np.arange(32) < 16))], 5)])[0].depth_m
        assert np.isfinite(depth_m[:, :15]).all()
        assert np.isnan(depth_m[:, 19:]).mean() > 0.99

    def test_one_photon_a_pixel_is_pooled(self, method):
        depth_m = Pipeline(method)([timed([(20_000, 1)], 2)])[0].depth_m
        assert (
            depth_error_m(depth_m, np.full((32, 32), 20_000 * METRES_PER_PS))
            < 0.4 * SIGMA_PS * METRES_PER_PS
        )

    def test_two_layers_keep_their_order(self, method):
        result = Pipeline(method)([timed([(10_000, 15), (14_000, 20)], 5)])[0]
        assert np.mean(np.abs(result.depth_m / METRES_PER_PS - 10_000) < 150) > 0.98
        assert np.mean(np.abs(result.second_depth_m / METRES_PER_PS - 14_000) < 150) > 0.98

    def test_a_surface_at_the_periods_end(self, method):
        depth_ps = Pipeline(method)([timed([(PERIOD_PS - 20, 50)], 5)])[0].depth_m / METRES_PER_PS
        assert np.abs((depth_ps + 1020) % PERIOD_PS - 1000).max() < 90


def test_a_measured_response_with_an_echo_gives_one_true_return():
    offsets_ps = np.arange(-600, 3000, 25.0)
    shape = np.exp(-((offsets_ps / 150) ** 2) / 2) + 0.8 * np.exp(
        -(((offsets_ps - 2000) / 150) ** 2) / 2
    )
    calibration = Calibration(response=shape.tolist(), response_start_ps=-600, response_step_ps=25)
    frame = timed([(20_000, 25), (22_000, 20)], 5)
    result = Pipeline("nearest")([frame], calibration)[0]
    assert np.abs(result.depth_m / METRES_PER_PS - 20_000).max() < 150
    assert np.isnan(result.second_depth_m).mean() > 0.99


def test_the_network_beats_nearest_filling_and_knows_its_errors():
    run = pimae.acquire(
        timing=True,
        scene="solids",
        size=96,
        pattern="random75",
        seed=5,
        simulator={"signal_rate_hz": 3000, "tail_share": 0},
    )
    ours, plain = (Pipeline(method)([run.frame()])[0] for method in ("pimae", "nearest"))
    truth_m = run.truth()["depth_m"]
    assert depth_error_m(ours.depth_m, truth_m) < 0.95 * depth_error_m(plain.depth_m, truth_m)
    assert 0.8 < np.mean(np.abs(ours.depth_m - truth_m) < 1.645 * ours.depth_std_m) < 0.99


def test_only_pixels_between_two_surfaces_fly():
    depth_m = np.tile([1, 1, 1.3, 1.7, 2, 2, 1, 2, 2.01, 2.02], (3, 1))
    assert np.flatnonzero(flying(depth_m, np.full(depth_m.shape, 1e-3), 0.005)[1]).tolist() == [
        2,
        3,
    ]


def test_points_are_in_metres_and_other_programs_read_them(cli):
    cli("acquire", "--timing", "--scene", "L", "--size", 48, "--pattern", "random50", "--seed", 0)
    cli("reconstruct", "run.zarr")
    for name in ("c.ply", "c.las", "c.laz", "d.tif", "r.npz"):
        cli("export", "run.zarr", name)
    vertex = plyfile.PlyData.read("c.ply")["vertex"]
    letter, wall = np.abs(vertex["y"] - 1.5) < 0.03, np.abs(vertex["y"] - 2) < 0.03
    assert (letter | wall).mean() > 0.995
    assert np.ptp(vertex["x"][wall]) == pytest.approx(
        2 * np.tan(np.radians(20)) * 47 / 48, rel=0.01
    )
    assert vertex["x"][letter].mean() < -0.02  # an L is heavy on the left
    assert vertex["z"][letter].mean() < -0.02  # and at the bottom
    assert vertex["measured"].mean() == pytest.approx(0.5, abs=0.05)
    for name in ("c.las", "c.laz"):
        points = laspy.read(name)
        assert np.asarray(points.z) == pytest.approx(vertex["z"], abs=1e-6)
        assert (points["range_std_m"] == vertex["range_std_m"]).all()
    assert tifffile.imread("d.tif") == pytest.approx(np.load("r.npz")["depth_m"][0], nan_ok=True)
    assert (
        pimae.import_scan("r.npz", "again.zarr").frame().counts
        == pimae.Run("run.zarr").frame().counts
    ).all()

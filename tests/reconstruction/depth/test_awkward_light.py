"""Daylight, fog, glare, tails and layers, with photons that were made one at a time."""

import numpy as np
import pytest
from clicks import COLUMN, PERIOD_PS, ROW, SHAPE, SIGMA_PS, WALL_PS, clicked

from pimae.core.calibration import Calibration
from pimae.core.units import METRES_PER_PS
from pimae.reconstruction.depth.gates import Gate
from pimae.reconstruction.depth.receiver import find_receiver
from pimae.reconstruction.pipeline import Pipeline

KNOWN = Calibration(dead_time_s=45e-9)
SIGN = (ROW > 4) & (ROW < 12) & (COLUMN > 4) & (COLUMN < 12)


@pytest.fixture(scope="module", params=["pimae", "nearest"])
def pipeline(request):
    return Pipeline(request.param, thorough=False)


def surfaces(result):
    """Times and their bars in ps, and photons: each (returns, height, width)."""
    stacks = result.returns.stacks(SHAPE, max(1, result.returns.most))
    times_ps, stds_ps = (stacks[name] / METRES_PER_PS for name in ("returns_m", "returns_std_m"))
    return times_ps, stds_ps, stacks["returns_signal"]


def assert_found(result, *truths, most_error_ps=25):
    """Each truth is a time and its photons, and is seen by all pixels."""
    found = surfaces(result)
    assert np.isfinite(found[0]).sum() <= (len(truths) + 0.02) * ROW.size
    for (true_ps, true_photons), time_ps, std_ps, photons in zip(truths, *found, strict=False):
        miss_ps = time_ps - true_ps
        assert np.sqrt(np.mean(miss_ps**2)) < most_error_ps
        assert np.mean(np.abs(miss_ps) < 1.645 * std_ps) > 0.8
        assert np.mean(photons / true_photons) == pytest.approx(1, abs=0.07)
    assert len(found[0]) >= len(truths)


@pytest.mark.parametrize(
    ("rearmed", "dead_ps"), [(False, 25_000), (False, 45_000), (False, 130_000), (True, 45_000)]
)
def test_daylight_makes_no_phantom_and_takes_no_signal(pipeline, rearmed, dead_ps):
    frame = clicked([(WALL_PS, 100)], 1500, dead_ps=dead_ps, rearmed=rearmed)
    result = pipeline([frame], Calibration(dead_time_s=dead_ps * 1e-12))[0]
    assert_found(result, (WALL_PS, 100))
    assert result.intensity.mean() == pytest.approx(1600, rel=0.03)
    assert result.signal.mean() == pytest.approx(100, rel=0.1)


@pytest.mark.parametrize("rearmed", [False, True])
def test_the_detectors_kind_is_found_from_the_photons(rearmed):
    frame = clicked([(WALL_PS, 100)], 1500, rearmed=rearmed)
    (facts,) = find_receiver([frame], Calibration()).assumptions["channels"]
    assert facts["detector"] == ("rearmed" if rearmed else "free-running")
    assert facts["detector_from"] == "found"


def test_the_dead_time_is_found_from_a_bright_returns_shadow():
    frame = clicked([(WALL_PS, 1500)], 600, dead_ps=27_000)
    (facts,) = find_receiver([frame], Calibration()).assumptions["channels"]
    assert facts["dead_time_s"] == pytest.approx(27e-9, rel=0.03)
    assert facts["dead_time_from"] == "found"


@pytest.mark.parametrize("rearmed", [False, True])
def test_daylight_alone_is_no_surface(pipeline, rearmed):
    assert len(pipeline([clicked([], 1500, rearmed=rearmed)], KNOWN)[0].returns.rows) <= 2


@pytest.mark.parametrize("light", [{"fog": 300}, {"ambient": 3000, "dead_ps": 22_000}])
def test_neither_fog_nor_noise_passes_for_a_dead_time_or_a_pulse(light):
    frame = clicked([(WALL_PS, 200 * ("fog" in light))], given=None, **light)
    (facts,) = find_receiver([frame], Calibration()).assumptions["channels"]
    assert facts["dead_time_from"] == "assumed"
    assert facts["pulse_from"] == ("found" if "fog" in light else "assumed")


def test_the_wall_behind_fog_is_found(pipeline):
    assert_found(pipeline([clicked([(WALL_PS, 14)], fog=120)], KNOWN)[0], (WALL_PS, 14))


@pytest.mark.parametrize("rearmed", [False, True])
def test_a_retroreflector_does_not_walk(pipeline, rearmed):
    photons = np.where(SIGN, 5000, 60)
    frame = clicked([(WALL_PS, photons)], pulses=1500, rearmed=rearmed)
    result = pipeline([frame], KNOWN)[0]
    assert_found(result, (WALL_PS, photons))
    assert np.abs(surfaces(result)[0][0] - WALL_PS)[SIGN].mean() < 5


def test_the_noise_in_a_calibrated_walk_does_not_move_a_bright_return():
    known = Calibration(dead_time_s=45e-9, range_walk_ps_per_mhz=77, range_walk_std_ps_per_mhz=65)
    result = Pipeline("nearest")([clicked([(WALL_PS, 1000)], pulses=1000)], known)[0]
    assert_found(result, (WALL_PS, 1000))


def test_a_saturated_pixel_says_so_in_its_bar(pipeline):
    spot = (ROW == 8) & (COLUMN > 11)
    frame = clicked([(WALL_PS, np.where(spot, 60_000, 40))], pulses=500)
    (time_ps, *_), (std_ps, *_), _ = surfaces(pipeline([frame], KNOWN)[0])
    assert (np.abs(time_ps - WALL_PS) < 2.5 * std_ps)[spot].all()
    assert std_ps[spot].min() > 3 * np.median(std_ps)


@pytest.mark.parametrize("given", [SIGMA_PS, None])
def test_a_tail_is_no_second_surface(pipeline, given):
    frame = clicked([(WALL_PS, 300)], tail=(0.35, 1200), given=given)
    peak_ps = 5  # behind the core's centre, from the tail's slope there
    assert_found(pipeline([frame], KNOWN)[0], (WALL_PS + peak_ps, 300))


@pytest.mark.parametrize("recorded_ps", [(0, 40_000), (20_000, 50_000)])
def test_sky_stays_sky_in_a_short_histogram(pipeline, recorded_ps):
    frame = clicked([(WALL_PS, 60 * (ROW > 7))], 80, pulses=40_000, recorded_ps=recorded_ps)
    time_ps = pipeline([frame], KNOWN)[0].depth_m / METRES_PER_PS
    assert np.isfinite(time_ps[:8]).sum() <= 2
    assert np.abs(time_ps - WALL_PS)[8:].max() < 80
    window_ps = find_receiver([frame], KNOWN).assumptions["window_ps"]
    assert window_ps == pytest.approx(recorded_ps, abs=100)


def test_each_of_five_layers_has_its_own_range_bar_and_photons(pipeline):
    layers = [(8000, 400), (14_000, 30), (15_500, 90), (22_000, 25), (WALL_PS, 60)]
    result = pipeline([clicked(layers)], KNOWN)[0]
    assert_found(result, *layers)
    stds_ps, rows = surfaces(result)[1].mean((1, 2)), result.returns.rows
    assert stds_ps[0] < 0.8 * stds_ps[1]
    assert rows["reflectivity"] == pytest.approx(rows["photons"] * rows["range_m"] ** 2, rel=1e-5)


def test_shallow_pits_stand_as_measured(pipeline):
    pits = (ROW % 8 > 4) & (COLUMN % 8 > 4)
    frame = clicked([(13_000 + 27 * pits, 1000)], pulses=50_000)
    time_ps = pipeline([frame], KNOWN)[0].depth_m / METRES_PER_PS
    assert time_ps[pits].mean() - time_ps[~pits].mean() == pytest.approx(27, abs=2)


@pytest.mark.parametrize("share", [1, 0.25])
def test_no_pixel_lies_between_two_clear_surfaces(pipeline, share):
    mask = np.random.default_rng(0).random((32, 32)) < share
    row, column = np.indices(mask.shape)
    frame = clicked(
        [(np.where(np.hypot(row - 15, column - 16) < 9, 20_000, 26_000), 50)], mask=mask
    )
    time_ps = pipeline([frame], KNOWN)[0].depth_m / METRES_PER_PS
    assert (np.abs(np.abs(time_ps - 23_000) - 3000) < 3 * SIGMA_PS).all()


def test_without_pooling_no_pixel_hears_its_neighbours():
    mask, alone = (ROW + COLUMN) % 2 == 0, Pipeline("nearest", pooling=False)
    time_ps = alone([clicked([(30_000, 36)], mask=mask)], KNOWN)[0].depth_m / METRES_PER_PS
    assert (np.isfinite(time_ps) == mask).all()
    assert np.nanstd(time_ps) == pytest.approx(SIGMA_PS / 6, rel=0.15)
    assert abs(np.corrcoef(time_ps[:, 2:][mask[:, 2:]], time_ps[:, :-2][mask[:, 2:]])[0, 1]) < 0.25


@pytest.mark.parametrize("turns", [0, 12.6])
def test_a_gate_past_the_period_unwraps_into_it(pipeline, turns):
    """The second wall straddles the end of a period."""
    wall_ps = WALL_PS + (12 + turns) * PERIOD_PS + 1500 * (turns > 0)
    middle_m = wall_ps.mean() * METRES_PER_PS
    result = pipeline([clicked([(wall_ps, 60)])], KNOWN, gate=Gate(middle_m - 4, middle_m + 3))[0]
    assert_found(result, (wall_ps, 60))


def test_a_steep_surface_is_one_return_and_does_not_widen_the_pulse(pipeline):
    spread = [(WALL_PS + (ROW > 3) * step_ps, 40) for step_ps in np.linspace(-700, 700, 11)]
    frame = clicked(spread, given=None, pulses=40_000)
    (facts,) = find_receiver([frame], KNOWN).assumptions["channels"]
    assert facts["pulse_fwhm_ps"] == pytest.approx(2.355 * SIGMA_PS, rel=0.05)
    time_ps, std_ps, photons = surfaces(pipeline([frame], KNOWN)[0])
    assert np.isfinite(time_ps[1:]).sum() < 0.1 * ROW.size
    assert np.mean(np.abs(time_ps[0] - WALL_PS) < 1.645 * std_ps[0]) > 0.8
    assert np.median(photons[0]) == pytest.approx(440, rel=0.1)

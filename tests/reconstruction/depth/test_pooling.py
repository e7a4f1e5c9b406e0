"""Depth from few photons, and what pooling must leave alone."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from timed_frames import SIGMA_PS, TICK_PS, timed

from pimae.core.frame import Frame, Photons
from pimae.core.units import METRES_PER_PS
from pimae.reconstruction.depth.arrivals import ChannelModel, read_arrivals
from pimae.reconstruction.depth.background import steady_background
from pimae.reconstruction.depth.occupancy import find_occupancy
from pimae.reconstruction.depth.propagation import Edges, propagate
from pimae.reconstruction.depth.response import Response
from pimae.reconstruction.pipeline import Pipeline

ROW, COLUMN = np.indices((64, 64))
DISC, BAR = np.hypot(ROW - 24, COLUMN - 22) < 14, np.abs(ROW + COLUMN - 88) < 6
SCENE_PS = np.select([DISC, BAR], [17_000 + 6 * ROW, 18_500], 20_000 + 10 * COLUMN)
TONE = np.select([DISC, BAR], [1.6, 0.6], 1)


def times_ps(frame, method="nearest"):
    result = Pipeline(method, thorough=False)([frame])[0]
    layers = result.depth_m, result.depth_std_m, result.second_depth_m
    return [layer / METRES_PER_PS for layer in layers]


def pooled_matched_filter_ps(frame, width_px):
    cube = np.zeros((frame.mask.size, 1000), np.float32)
    cube[frame.photons.pixel, frame.photons.tick] = frame.photons.count
    cube = cube.reshape(64, 64, -1)[..., 320:440]  # told where the scene is
    blurred = ndimage.gaussian_filter(cube, (width_px, width_px, SIGMA_PS / TICK_PS))
    return (320 + blurred.argmax(2)) * TICK_PS


@pytest.mark.parametrize("shape", [(1, 6), (6, 1)])
def test_propagation_is_exact_along_a_line(shape):
    rng = np.random.default_rng(0)
    own, breaks = rng.uniform(0.1, 1, (6, 3)), rng.uniform(0, 2, 6)
    steps = np.stack([np.eye(3), np.full((3, 3), 0.2)])
    states = np.indices((3,) * 6).reshape(6, -1)
    chance = np.prod([own[i, states[i]] for i in range(6)], 0)
    for i in range(5):
        chance *= (steps[0] + breaks[i] * steps[1])[states[i], states[i + 1]]
    exact = np.array([np.bincount(line, chance) for line in states]) / chance.sum()
    edges = Edges(breaks.reshape(shape), breaks.reshape(shape))
    belief = own * propagate(own.reshape(*shape, 3), edges, steps).reshape(6, 3)
    assert belief / belief.sum(1, keepdims=True) == pytest.approx(exact, rel=1e-5)


@pytest.mark.parametrize(("signal", "background"), [(10, 2), (2, 10), (2, 50), (1, 100)])
def test_starved_depth_beats_a_pooled_matched_filter_and_knows_its_errors(signal, background):
    frame = timed([(SCENE_PS, signal * TONE)], background * TONE, (64, 64), given=SIGMA_PS)
    time_ps, std_ps, second_ps = times_ps(frame, "pimae")
    rival = min(np.mean((pooled_matched_filter_ps(frame, w) - SCENE_PS) ** 2) for w in (0, 1, 2))
    assert np.isfinite(time_ps).mean() > 0.99
    assert np.nanmean((time_ps - SCENE_PS) ** 2) < 0.6**2 * rival
    assert 0.82 < np.mean(np.abs(time_ps - SCENE_PS) < 1.645 * std_ps) < 0.985
    assert np.isnan(second_ps).mean() > 0.99


@pytest.mark.parametrize("method", ["pimae", "nearest"])
@pytest.mark.parametrize(("photons", "background", "step_ps"), [(450, 5, 200), (20, 20, 3000)])
@pytest.mark.parametrize("share", [1, 0.25])
def test_dots_and_wires_keep_their_measured_depth(method, photons, background, step_ps, share):
    row, column = np.indices((32, 32))
    thin = (column == 8) | (row == column - 12) | ((row % 6 == 4) & (column == 20) & (row > 12))
    mask = np.random.default_rng(1).random((32, 32)) < share
    truth_ps = 20_000 - step_ps * thin
    frame = timed([(truth_ps, photons)], background, mask=mask, given=SIGMA_PS)
    assert np.abs(times_ps(frame, method)[0] - truth_ps)[mask].max() < 5 * SIGMA_PS / photons**0.5


def test_a_narrow_gap_between_straddling_pixels_is_no_layer():
    gap = COLUMN == 30
    surfaces = [(10_000, 30 * ~gap), (20_000, 12 * (np.abs(COLUMN - 30) <= 2))]
    time_ps = times_ps(timed(surfaces, 1, (64, 64), given=SIGMA_PS))[0]
    assert np.mean(np.abs(time_ps[gap] - 20_000) < SIGMA_PS) > 0.95


def test_one_bright_pixel_in_the_sky_is_a_surface_and_the_rest_is_none():
    dot = (ROW == 30) & (COLUMN == 30)
    time_ps = times_ps(timed([(20_000, 40 * dot)], 20, (64, 64), given=SIGMA_PS))[0]
    assert time_ps[dot] == pytest.approx(20_000, abs=100)
    assert np.isfinite(time_ps).sum() < 10


@pytest.mark.parametrize(("signal", "background"), [(2, 50), (2, 0), (1, 100)])
def test_sky_beside_a_starved_surface_is_no_surface(signal, background):
    frame = timed([(20_000, signal * (COLUMN < 32))], background, (64, 64), given=SIGMA_PS)
    time_ps = times_ps(frame)[0]
    assert np.isfinite(time_ps[:, :30]).mean() > 0.99
    assert np.isnan(time_ps[:, 38:]).mean() > 0.95


@pytest.mark.parametrize("share", [1, 0.25])
def test_sky_shows_through_a_lattice(share):
    struts, mask = (
        (ROW % 16 < 4) | (COLUMN % 16 < 4),
        np.random.default_rng(0).random((64, 64)) < share,
    )
    frame = timed([(20_000, 20 * struts)], 2, (64, 64), mask, given=SIGMA_PS)
    time_ps = times_ps(frame, "pimae")[0]
    assert np.isfinite(time_ps[struts]).mean() > 0.9
    assert np.isnan(time_ps[~ndimage.maximum_filter(struts, 5)]).mean() > 0.9


@pytest.mark.parametrize("bar_ps", [17_150, 18_500])
def test_dim_surfaces_beside_a_bright_one_are_found_even_at_its_depth(bar_ps):
    truth_ps = np.where(BAR, bar_ps, SCENE_PS)
    frame = timed([(truth_ps, np.where(DISC, 300, 1))], 10, (64, 64), given=SIGMA_PS)
    assert np.mean(np.abs(times_ps(frame)[0] - truth_ps) < SIGMA_PS) > 0.95


def test_in_daylight_a_faint_pixel_takes_neither_a_bright_depth_nor_a_chance_one():
    sky, near = ROW < 16, ROW > 40
    truth_ps = np.where(near, 10_000 + 150 * (63 - ROW), 30_000)
    surfaces = [(truth_ps, np.where(near, 400, 10) * ~sky)]
    frame = timed(surfaces, 1000 * (1 + sky), (64, 64), given=SIGMA_PS)
    time_ps = times_ps(frame, "pimae")[0]
    assert np.mean(np.abs(time_ps - truth_ps)[~sky] < 2 * SIGMA_PS) > 0.99
    assert np.isfinite(time_ps[:13]).mean() < 0.02


@pytest.mark.parametrize("seed", range(3))
def test_a_sparse_scan_in_daylight_leaves_the_sky_open(seed):
    sky, mask = ROW < 28, np.random.default_rng(seed).random((64, 64)) < 0.25
    surfaces = [(SCENE_PS, 10 * TONE**3 * ~sky)]
    frame = timed(surfaces, 1000 * (1 + sky), (64, 64), mask, given=SIGMA_PS, seed=seed)
    time_ps = times_ps(frame, "pimae")[0]
    assert np.isfinite(time_ps[:22]).mean() < 0.02
    assert np.isfinite(time_ps[(ROW > 31) & ~BAR]).mean() > 0.95


def test_a_chance_cluster_of_background_is_no_depth_to_choose_from():
    for seed in range(40):
        frame = timed([(20_000, 2)], 50, given=SIGMA_PS, seed=seed)
        arrivals = read_arrivals(frame, [ChannelModel(Response.gaussian(SIGMA_PS, TICK_PS))])
        none = np.zeros((32, 32))
        occupancy = find_occupancy(arrivals, steady_background(arrivals), none, none, none)
        assert np.ptp(arrivals.photons.centre_ps(occupancy.bin)) < 2000


def test_late_photons_at_a_dark_rim_make_no_far_patches():
    rim, wall = np.abs(COLUMN - 24) < 4, COLUMN > 50
    bounced = 0.5 * rim + 10 * wall
    surfaces = [(20_000, np.where(rim, 1, 10) * ~wall), (25_000, bounced)]
    time_ps = times_ps(timed(surfaces, 0.1, (64, 64), given=SIGMA_PS), "pimae")[0]
    assert np.mean(np.abs(time_ps[rim] - 20_000) < 2 * SIGMA_PS) > 0.87


def test_a_scene_hundreds_of_metres_deep():
    ground_ps = 2_500_000 - 30_000 * ROW - 700 * COLUMN  # 375 m to 85 m, steep in both directions
    truth_ps = np.select([DISC, ROW < 20], [300_000, 2_800_000], ground_ps)
    signal = np.where(truth_ps == ground_ps, 10, 2)
    frame = timed([(truth_ps, signal)], 20, (64, 64), given=SIGMA_PS, period_ps=3_000_000)
    assert np.mean(np.abs(times_ps(frame)[0] - truth_ps) < 2 * SIGMA_PS) > 0.94


def test_tiles_leave_no_seam():
    truth_ps = 20_000 + 5.0 * np.arange(800)
    time_ps = times_ps(timed([(truth_ps, 2)], 10, (12, 800), given=SIGMA_PS))[0]
    assert np.abs(time_ps - truth_ps).mean(0).max() < 0.5 * SIGMA_PS


def test_long_exposures_are_not_taken_for_surfaces_and_get_narrower_bars():
    dwells = np.where((ROW // 16 + COLUMN // 16) % 2, 30.0, 1.0)
    frame = timed([(20_000, 2 * dwells * (ROW < 32))], 10 * dwells, (64, 64), given=SIGMA_PS)
    time_ps, std_ps, _ = times_ps(Frame(frame.counts, frame.mask, 1.0, frame.photons, dwells))
    assert np.isnan(time_ps[36:]).mean() > 0.97
    assert np.abs(time_ps[:30] - 20_000).max() < SIGMA_PS
    assert np.median(std_ps[:16, 16:32]) < np.median(std_ps[:16, :16])


def test_the_order_of_the_photons_does_not_matter():
    frame = timed([(SCENE_PS[:32, :32], 2)], 10, given=SIGMA_PS)
    shuffled = frame.photons.where(np.random.default_rng(0).permutation(len(frame.photons.tick)))
    np.testing.assert_array_equal(times_ps(frame), times_ps(replace(frame, photons=shuffled)))


@pytest.mark.parametrize("method", ["pimae", "nearest"])
def test_a_faint_second_surface_is_filled_in_like_the_first(method):
    mask = np.random.default_rng(0).random((64, 64)) < 0.25
    frame = timed([(10_000, 10), (SCENE_PS, 3)], 5, (64, 64), mask, given=SIGMA_PS)
    first_ps, _, second_ps = times_ps(frame, method)
    assert np.mean(np.abs(first_ps - 10_000) < SIGMA_PS) > 0.98
    assert np.mean(np.abs(second_ps - SCENE_PS)[~mask] < SIGMA_PS) > 0.88


@pytest.mark.parametrize("seed", range(30))
def test_any_small_frame_gives_bars_wherever_it_gives_depth(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.choice([1, 2, 5, 17], 2))
    mask = rng.random(shape) < rng.choice([0.1, 1])
    mask.flat[0] = True
    surfaces = [(rng.uniform(0, 50_000), rng.choice([0, 0.5, 5, 3000])) for _ in range(2)]
    frame = timed(surfaces, rng.choice([0, 1, 300]), shape, mask, rng.choice([1, 150]), SIGMA_PS)
    if seed % 2:
        timebase = replace(frame.photons.timebase, period_ps=None)
        photons = Photons(frame.photons.pixel, frame.photons.tick, frame.photons.count, timebase)
        frame = replace(frame, photons=photons)
    with np.errstate(divide="raise", invalid="raise", over="raise"):
        time_ps, std_ps, _ = times_ps(frame)
    assert (np.isfinite(time_ps) == (std_ps > 0)).all()

"""New runs from the time tags of another."""

import numpy as np
import pytest
from photon_streams import listed_photons, save_tags

import pimae
from pimae.reconstruction.points.run_geometry import run_cloud

PERIOD_PS, PIXEL_PULSES = 25_000, 4000
DWELL_S = PERIOD_PS * PIXEL_PULSES / 1e12


def scanned(pattern="raster", **options):
    options = {"size": 6, "frames": 4, "dwell_s": 1e-3, "seed": 2} | options
    return pimae.acquire(
        "run.zarr", pattern=pattern, scene="polarisation", keep_tags=True, **options
    )


def stack(run):
    return np.array([run.frame(index).channel_counts for index in range(run.header.frames)])


def counted_within(run, begin, end):
    """The photons between those shares of their visits, as pictures."""
    counts = np.zeros_like(stack(run))
    for index in range(run.header.frames):
        tags = run.time_tags(index)
        own = run.frame_rows(index)[tags.visit]
        share = (tags.pulse + 0.5) * run.header.tag_period_ps / 1e12 / own["dwell_s"]
        inside = (begin <= share) & (share < end)
        np.add.at(counts[index], (tags.channel, own["row"], own["column"]), inside)
    return counts


@pytest.mark.parametrize("first_part", [{"share": 0.25}, {"dwell_s": 2.5e-4}])
def test_the_first_part_of_each_dwell_is_a_shorter_scan(first_part):
    run = scanned("random50")
    short = pimae.cut(run, "short.zarr", **first_part)
    short.verify()
    assert np.array_equal(stack(short), counted_within(run, 0, 0.25))
    assert np.array_equal(short.frame(2).mask, run.frame(2).mask)
    assert short.dwell_s == pytest.approx(2.5e-4)
    assert short.truth()["intensity"] == pytest.approx(run.truth()["intensity"] / 4)
    assert short.frame().photons.count.sum() == short.frame().counts.sum() > 100


def test_frames_can_be_chosen_split_and_joined(cli):
    run = scanned()
    assert np.array_equal(listed_photons(pimae.cut(run, "same.zarr")), listed_photons(run))
    cli("cut", run.path, "--frame-range", "1:4", "--join", 2, "--out", "joined.zarr")
    joined, frames = pimae.Run("joined.zarr"), stack(run)
    assert np.array_equal(stack(joined), [frames[1] + frames[2], frames[3]])
    assert joined.dwell_s == pytest.approx(2e-3)
    assert joined.frame(1).exposure_s == pytest.approx(np.full((6, 6), 1e-3))
    assert "cut from run.zarr --frame-range 1:4 --join 2" in cli("info", joined.path)
    halves = pimae.cut(run, "halves.zarr", split=2)
    assert np.array_equal(stack(halves)[::2], counted_within(run, 0, 0.5))
    assert np.array_equal(stack(halves)[1::2], counted_within(run, 0.5, 2))
    whole = pimae.cut(halves, "whole.zarr", join=2)
    assert np.array_equal(listed_photons(whole), listed_photons(run))


def test_a_cut_run_has_the_depth_and_the_points_of_its_source():
    known = pimae.Calibration(time_zero_ps=300)
    run = scanned(size=8, frames=1, dwell_s=4e-3, calibration=known)
    points = []
    for each in run, pimae.cut(run, "same.zarr"):
        pimae.reconstruct(each, method="nearest")
        points.append(run_cloud(pimae.Run(each)).xyz)
    assert points[1] == pytest.approx(points[0], abs=1e-5)


def flown_past_a_stripe(lag_px):
    """Four lines of eight pixels, both ways. A lagging mirror is lit from 3.25 to 5 pixels."""
    starts = 100 + np.arange(4) * 9 * PIXEL_PULSES
    pulses = np.random.default_rng(0).permutation(8 * PIXEL_PULSES)[::4]
    beam_px, photons = (pulses + 0.5) / PIXEL_PULSES, []
    for line, start in enumerate(starts):
        place = 8 - beam_px + lag_px if line % 2 else beam_px
        photons.append(start + pulses[(place >= 3.25) & (place < 5)])
    inputs = {1: np.concatenate(photons) + 0.3, 2: np.arange(starts[-1] + 9 * PIXEL_PULSES)}
    inputs |= {3: starts + 0.1, 4: starts + 8 * PIXEL_PULSES + 0.1}
    path = save_tags({number: each * PERIOD_PS for number, each in inputs.items()})
    options = {"sync_channel": 2, "markers": {"line": 3, "stop": 4}, "size": (4, 8)}
    return path, options | {"both_ways": True}


@pytest.mark.parametrize("lag_px", [0.5, 1.25, -0.75])
def test_shifted_lines_meet_again(lag_px):
    path, options = flown_past_a_stripe(lag_px)
    combed = pimae.import_scan(path, "combed.zarr", **options)
    stripe = np.tile([0, 0, 0, 750, 1000, 0, 0, 0], (4, 1))
    assert abs(combed.frame().counts - stripe).max() > 400
    frame = pimae.cut(combed, "shifted.zarr", line_shift_px=lag_px).frame()
    assert frame.counts == pytest.approx(stripe, rel=0.1)
    at_once = pimae.import_scan(path, "b.zarr", line_shift_px=lag_px, **options).frame()
    assert np.array_equal(frame.counts, at_once.counts)
    assert np.array_equal(frame.mask, at_once.mask)
    assert frame.exposure_s == pytest.approx(at_once.exposure_s)
    assert frame.exposure_s[1].sum() <= (8 - abs(lag_px) + 1e-6) * DWELL_S


def test_lines_flown_both_ways_are_not_combed_by_a_shorter_dwell():
    path, options = flown_past_a_stripe(0)
    short = pimae.cut(pimae.import_scan(path, "a.zarr", **options), "short.zarr", share=0.25)
    assert short.frame().counts == pytest.approx(np.tile([0, 0, 0, 250, 250, 0, 0, 0], (4, 1)), 0.2)
    run = scanned("flying")
    short = pimae.cut(run, "b.zarr", share=0.5)
    assert np.array_equal(stack(short), counted_within(run, 0.25, 0.75))


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"frame_range": (2, 9)}, "has the frames 0:4"),
        ({"frame_range": 2}, "the first frame and the one after"),
        ({"dwell_s": 2e-3}, "the longest visit .* is 1 ms"),
        ({"dwell_s": 1e-8}, "the least is 10 laser periods"),
        ({"share": 25}, "the share"),
        ({"share": float("nan")}, "the share"),
        ({"line_shift_px": 1}, "no lines that were flown"),
        ({"join": 5}, "--join"),
        ({"split": 0}, "--split"),
    ],
)
def test_a_cut_that_does_not_fit_is_refused(options, said):
    with pytest.raises(pimae.InputError, match=said):
        pimae.cut(scanned(size=2), "new.zarr", **options)


def test_nothing_is_overwritten_and_tags_are_needed():
    with pytest.raises(pimae.InputError, match="exists"):
        pimae.cut(run := scanned(size=2), run.path)
    with pytest.raises(pimae.InputError, match="--keep-tags"):
        pimae.cut(pimae.acquire("plain.zarr", size=2), "new.zarr")

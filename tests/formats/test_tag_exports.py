"""Time tags as PTU files and as arrays."""

import numpy as np
import ptufile
import pytest
from photon_streams import in_order, listed_photons, save_tags
from runs import cut_short

import pimae
from pimae.core.visits import Visits

TWO_CHANNELS = {"scene": "polarisation", "keep_tags": True, "dwell_s": 5e-4, "seed": 1}


def photons_in_picture(path):
    """As ptufile's own pictures place them."""
    with ptufile.PtuFile(path, trimdims="") as file:
        cube = file.decode_image(dtime=0, dtype="u2")[..., :2, :]
    return np.argwhere(cube).repeat(cube[cube > 0], 0)


@pytest.mark.parametrize("pattern", ["raster", "flying", "random50", "joined"])
def test_ptufile_reads_back_the_same_photons(pattern, caplog):
    options = {"size": (5, 8), "frames": 4, **TWO_CHANNELS}
    run = pimae.acquire(pattern=pattern.replace("joined", "flying"), **options)
    run = pimae.cut(run, "joined.zarr", join=2) if pattern == "joined" else run
    path, photons = pimae.export(run, "tags.ptu"), listed_photons(run)
    assert len(photons) > 400
    assert ("those look dark" in caplog.text) == (pattern == "random50")
    assert np.array_equal(photons_in_picture(path), photons)
    with ptufile.PtuFile(path) as file:
        stated_ps = file.tcspc_resolution * 1e12, file.global_resolution * 1e12
    timebase = run.header.timebase
    assert stated_ps == pytest.approx((timebase.tick_ps, timebase.period_ps))
    back = pimae.import_scan(path, "back.zarr", keep_tags=True, keep_frames=True)
    assert np.array_equal(listed_photons(back), photons)


def test_a_ptu_keeps_each_photons_pulse_within_its_pixel():
    run = pimae.acquire(pattern="flying", size=4, **TWO_CHANNELS)
    back = pimae.import_scan(pimae.export(run, "tags.ptu"), "back.zarr", keep_tags=True)
    pulses = []
    for each in run, back:
        tags, pixel = each.time_tags(), Visits(each.frame_rows(0)).flat_pixels((4, 4))
        pulses.append(in_order(np.c_[pixel[tags.visit], tags.pulse, tags.tick]))
    assert np.array_equal(*pulses)


@pytest.mark.parametrize("timed", [False, True])
def test_a_single_point_keeps_its_absolute_times(timed):
    times = np.sort(np.random.default_rng(0).integers(0, 10**10, 500))
    inputs = {1: times[::2], 3: times[1::2], 2: np.arange(0, 10**10, 20_000)[: timed * 10**6]}
    sync = {"sync_channel": 2} if timed else {}
    run = pimae.import_scan(save_tags(inputs), "run.zarr", dwell_s=1e-3, **sync)
    with ptufile.PtuFile(pimae.export(run, "tags.ptu")) as file:
        records = file.decode_records()
        assert file.is_t3 == timed
    records = records[records["channel"] >= 0]
    found = records["time"] * 20_000 + records["dtime"] if timed else records["time"] + times[0]
    assert np.array_equal(found, times)
    assert np.array_equal(records["channel"], np.arange(500) % 2)


def test_ticks_that_a_ptu_cannot_hold_are_joined_and_that_is_said(caplog):
    syncs = np.arange(100) * 100_000
    path = save_tags({1: syncs[:4] + np.array([0, 7, 8, 99_999]), 2: syncs})
    run = pimae.import_scan(path, "run.zarr", sync_channel=2)
    with ptufile.PtuFile(pimae.export(run, "tags.ptu")) as file:
        assert file.decode_records()["dtime"].tolist() == [0, 1, 2, 24_999]
        assert file.tcspc_resolution == pytest.approx(4e-12)
    assert "each holds 4 ticks" in caplog.text


def test_an_npz_lists_every_photon_and_comes_back_whole():
    run = pimae.acquire(pattern="random50", size=8, frames=2, note="A3", **TWO_CHANNELS)
    held = dict(np.load(pimae.export(run, "tags.npz")))
    place = (held[f"visit_{n}"].repeat(held["visit_counts"]) for n in ("frame", "row", "column"))
    rows = np.stack([*place, held["tag_channel"], held["tag_tick"]], 1)
    assert np.array_equal(in_order(rows), listed_photons(run))
    since_s = held["tag_pulse"] * held["tag_period_ps"] / 1e12
    left_s = run.visits["time_s"].repeat(run.visits["counts"]) - since_s
    assert -1e-7 < left_s.min() < left_s.max() < 5.001e-4

    back = pimae.import_scan("tags.npz", "back.zarr", keep_tags=True)
    again = np.load(pimae.export(back, "again.npz"))
    assert again["note"] == "A3"
    for name in (name for name in held if held[name].dtype.kind != "U"):
        assert again[name] == pytest.approx(held[name], rel=1e-9), name
    with pytest.raises(pimae.InputError, match="no option can change"):
        pimae.import_scan("tags.npz", "c.zarr", keep_tags=True, channel=1)
    for name in "visit_counts", "visit_row", "tag_channel":
        np.savez("bad.npz", **held | {name: held[name] + 70})
        with pytest.raises(pimae.InputError, match=r"bad\.npz"):
            pimae.import_scan("bad.npz", "c.zarr", keep_tags=True)


def test_one_frame_or_an_unfinished_run_can_be_exported():
    run = pimae.acquire(pattern="raster", size=4, frames=3, **TWO_CHANNELS)
    photons = listed_photons(run)
    second = photons[photons[:, 0] == 1] * [0, 1, 1, 1, 1]
    assert np.array_equal(photons_in_picture(pimae.export(run, "one.ptu", frame=1)), second)
    pimae.export(run, "one.npz", frame=1)
    back = pimae.import_scan("one.npz", "back.zarr", keep_tags=True)
    assert np.array_equal(listed_photons(back), second)
    begun = pimae.Run(cut_short(run, 20))
    assert np.array_equal(photons_in_picture(pimae.export(begun, "a.ptu")), listed_photons(begun))


def test_a_run_without_tags_has_no_ptu():
    with pytest.raises(pimae.InputError, match="holds no time tags"):
        pimae.export(pimae.acquire(size=4, timing=True), "tags.ptu")

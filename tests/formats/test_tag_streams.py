"""Importing T2 streams and lists of absolute time tags."""

from pathlib import Path

import numpy as np
import pytest
from photon_streams import SYNC_INPUT, in_order, listed_photons, save_t2, save_tags

import pimae
from pimae.formats import ptu, sync_pulses, tagged_scans

PERIOD_PS, PIXEL_PULSES, FLYBACK_PULSES, SHAPE = 50_000, 40, 25, (3, 4)


class Scan:
    """Two frames on two detectors. Each photon lies in a known pixel, pulse and delay."""

    def __init__(self, both_ways=False, period_ps=PERIOD_PS):
        rng, (height, width) = np.random.default_rng(0), SHAPE
        lines = 10 + np.arange(2 * height) * (width * PIXEL_PULSES + FLYBACK_PULSES)
        pixels = (lines[:, None] + np.arange(width) * PIXEL_PULSES).ravel()
        step = np.arange(len(pixels)).repeat(rng.integers(2, 20, len(pixels)))
        self.pulse = pixels[step] + rng.integers(1, PIXEL_PULSES - 1, len(step))
        channel, delay_ps = rng.integers(0, 2, len(step)), 4 * rng.integers(5, 12_000, len(step))
        frame, row, column = np.unravel_index(step, (2, *SHAPE))
        column = np.where(both_ways & (row % 2 == 1), width - 1 - column, column)
        self.photons = in_order(np.stack([frame, row, column, channel, delay_ps], 1))
        time_ps = np.rint(self.pulse * period_ps) + delay_ps
        self.detectors = [np.sort(time_ps[channel == each]) for each in (0, 1)]
        self.syncs = np.rint(np.arange(pixels[-1] + 60) * period_ps)
        pulses = {"pixel": pixels, "line": lines, "stop": lines + width * PIXEL_PULSES}
        pulses["frame"] = lines[::height] - 2
        self.markers = {kind: at * period_ps + 400 for kind, at in pulses.items()}

    def listed(self, *kinds, syncs=None):
        """The file and its options, with the detectors on 1 and 4, and the laser on 2."""
        numbers = {kind: 5 + place for place, kind in enumerate(kinds)}
        inputs = {1: self.detectors[0], 4: self.detectors[1]}
        inputs |= {2: self.syncs if syncs is None else syncs}
        inputs |= {number: self.markers[kind] for kind, number in numbers.items()}
        path = save_tags({number: times + 7e12 for number, times in inputs.items()})
        return path, {"sync_channel": 2, "markers": numbers, "size": SHAPE, "keep_frames": True}


def imported(path, options=None, **more):
    return pimae.import_scan(path, f"{len(list(Path().iterdir()))}.zarr", **(options or {}) | more)


def delays_ps(run):
    photons = listed_photons(run)
    photons[:, 4] *= round(run.header.timebase.tick_ps)
    return photons


@pytest.mark.parametrize("both_ways", [False, True])
@pytest.mark.parametrize(
    "kinds", [("pixel",), ("pixel", "line", "frame"), ("line", "stop", "frame"), ("line",)]
)
def test_a_list_of_tags_gives_each_photon_its_pixel_channel_and_delay(kinds, both_ways):
    scan, dwell_s = Scan(both_ways), PIXEL_PULSES * PERIOD_PS / 1e12
    given = {"dwell_s": dwell_s} if kinds == ("line",) else {}
    run = imported(*scan.listed(*kinds), both_ways=both_ways, **given)
    assert np.array_equal(delays_ps(run), scan.photons)
    assert (run.header.timebase.period_ps, run.dwell_s) == pytest.approx((PERIOD_PS, dwell_s))
    assert [channel.name for channel in run.header.channels] == ["input 1", "input 4"]
    pulses = [tags.marker[tags.visit] + tags.pulse for tags in map(run.time_tags, (0, 1))]
    assert np.array_equal(np.concatenate(pulses), np.sort(scan.pulse))
    frame, counted = run.frame(1), np.zeros((2, 2, *SHAPE), int)
    np.add.at(counted, tuple(scan.photons[:, [0, 3, 1, 2]].T), 1)
    assert np.array_equal(frame.channel_counts, counted[1])
    assert frame.photons.count.sum() == counted[1].sum()


@pytest.mark.parametrize("kind", ["generic", "hydraharp", "picoharp"])
def test_a_t2_stream_is_placed_by_its_markers_however_it_is_cut(kind, monkeypatch):
    monkeypatch.setattr(ptu, "_RECORDS_AT_ONCE", 301)
    monkeypatch.setattr(sync_pulses, "_FIRST_SYNCS", 5)
    monkeypatch.setattr(tagged_scans, "_TAGS_AT_ONCE", 50)
    scan, options = Scan(), {}
    inputs = {SYNC_INPUT: scan.syncs, 0: scan.detectors[0], 1: scan.detectors[1]}
    if kind == "picoharp":  # one of its two inputs takes the laser
        inputs, options = {0: scan.syncs, 1: scan.detectors[0]}, {"sync_channel": 0}
        scan.photons = scan.photons[scan.photons[:, 3] == 0]
    markers = {1: scan.markers["line"], 2: scan.markers["stop"], 3: scan.markers["frame"]}
    header = {"PixY": 3, "PixX": 4, "LineStart": 1, "LineStop": 2, "Frame": 3, "Dimensions": 3}
    path = save_t2(inputs, markers, kind, **{f"ImgHdr_{k}": v for k, v in header.items()})
    assert np.array_equal(delays_ps(imported(path, options, keep_frames=True)), scan.photons)
    summed = imported(path, options)
    assert (summed.header.frames, summed.visit_count) == (1, 24)
    assert summed.frame().counts.sum() == len(scan.photons)
    path = save_t2(inputs, {4: scan.markers["pixel"]}, kind)
    run = imported(path, options, markers={"pixel": 4}, size=SHAPE, keep_frames=True)
    assert np.array_equal(delays_ps(run), scan.photons)


@pytest.mark.parametrize("period_ps", [PERIOD_PS, 49_873.37])
@pytest.mark.parametrize("passed", ["after each photon", "every eighth"])
def test_a_filtered_or_divided_sync_gives_the_same(passed, period_ps):
    scan = Scan(period_ps=period_ps)
    syncs = scan.syncs[np.unique(scan.pulse) + 1] if passed[0] == "a" else scan.syncs[::8]
    run = imported(*scan.listed("pixel", syncs=syncs), period_ps=50_000)
    assert run.header.timebase.period_ps == pytest.approx(period_ps, abs=0.05)
    assert np.array_equal(delays_ps(run)[:, :4], scan.photons[:, :4])
    assert abs(delays_ps(run) - scan.photons).max() <= 1


def test_a_sync_that_drops_out_is_said_once_and_no_photon_is_lost(caplog):
    scan = Scan()
    run = imported(*scan.listed("pixel", syncs=np.delete(scan.syncs, np.s_[300:500])))
    assert caplog.text.count("the sync in tags.npz was missing") == 1
    assert np.array_equal(delays_ps(run), scan.photons)


@pytest.mark.parametrize(
    ("header", "scale", "columns"),
    [
        ("Channel,Timestamp (ps)", 1, "%d,%d"),
        ("ch;time_ns", 1e-3, "%d;%.3f"),
        ("Channel\tTime tag [s]", 1e-12, "%d\t%.12f"),
        ("Channel,Time\nnumber,ns", 1e-3, "%d,%.3f"),
        ("", 1, "%d %d"),
    ],
)
def test_a_table_gives_what_the_arrays_give(header, scale, columns, cli):
    scan = Scan()
    held = np.load(scan.listed("pixel")[0])
    rows = np.c_[held["channels"], held["timestamps"] * scale]
    np.savetxt("tags.txt", rows, columns, header=header, comments="")
    options = "--sync 2 --markers pixel=5 --size 3x4 --keep-frames --out run.zarr"
    cli("import", "tags.txt", *options.split())
    assert np.array_equal(delays_ps(pimae.Run("run.zarr")), scan.photons)


def test_a_tick_that_overrules_the_tables_own_is_said_and_recorded(caplog):
    held = np.load(Scan().listed("pixel")[0])
    np.savetxt(
        "tags.txt",
        np.c_[held["channels"], held["timestamps"]],
        "%d,%d",
        header="channel,time_ns",
        comments="",
    )
    options = {"sync_channel": 2, "markers": {"pixel": 5}, "size": (3, 4), "tick_ps": 1}
    assert pimae.import_scan("tags.txt", "run.zarr", **options).header.overruled == {
        "tick_ps": 1000
    }
    assert "states a tick of 1 ns" in caplog.text


def test_tags_that_were_saved_input_by_input_or_with_overflows(caplog):
    scan = Scan()
    path, options = scan.listed("pixel")
    held = np.load(path)
    order = np.argsort(held["channels"], kind="stable")
    times, channels = (np.r_[held[name][order], 0] for name in ("timestamps", "channels"))
    kinds = np.r_[0 * order, 4]
    np.savez("by input.npz", timestamps=times, channels=channels, event_types=kinds, serial=7)
    assert np.array_equal(delays_ps(imported("by input.npz", options)), scan.photons)
    assert "the tagger overflowed" in caplog.text


@pytest.mark.parametrize("timed", [False, True])
def test_a_stream_without_markers_is_one_point_over_time(timed):
    scan = Scan()
    inputs = {0: scan.detectors[0], 1: scan.detectors[1]} | {SYNC_INPUT: scan.syncs[: timed * 9999]}
    run = imported(save_t2(inputs), dwell_s=1e-5)
    assert (run.header.shape, bool(run.header.timebase), run.dwell_s) == ((1, 1), timed, 1e-5)
    traces = np.array([run.frame(n).channel_counts.ravel() for n in range(run.header.frames)])
    expected = [np.bincount((each // 1e7).astype(int)) for each in scan.detectors]
    assert np.array_equal(traces.T, expected)
    pimae.reconstruct(run, method="nearest")


def test_one_detector_can_be_taken():
    scan = Scan()
    run = imported(*scan.listed("pixel"), channel=4, dead_time_s=2e-8)
    second = scan.photons[scan.photons[:, 3] == 1] * [1, 1, 1, 0, 1]
    assert np.array_equal(delays_ps(run), second)
    assert run.calibration().dead_time_s == 2e-8


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"sync_channel": 3}, r"no channel 3; its channels are: 1 \(1\d\d photons\), 2 \("),
        ({"channel": 3}, r"no channel 3; its channels are: 1 \(1\d\d photons\), 4 \("),
        ({"sync_channel": None}, "channel 2 of tags.npz ticks every 50 ns.* --sync 2"),
        ({"sync_channel": 1}, "are uneven"),
        ({"markers": None}, "channel 5 of tags.npz ticks every 2 us.* --markers"),
        ({"markers": {"pixel": 9}}, "no pixel marker on input 9"),
        ({"markers": {"pixel": 2}}, "an input of their own"),
        ({"markers": {"frame": 5}}, "a pixel or a line marker"),
        ({"markers": {"pixle": 5}}, "pixel"),
        ({"markers": {"line": 5}}, "give as --dwell"),
        ({"size": None}, "give --size"),
        ({"period_ps": 35_000}, "not whole periods of 35 ns"),
    ],
)
def test_a_wrong_option_is_named_and_leaves_no_run(change, said):
    path, options = Scan().listed("pixel")
    with pytest.raises(pimae.InputError, match=said):
        imported(path, options | change)
    assert list(Path().iterdir()) == [path]


def test_a_detector_that_clicks_at_every_pulse_is_no_clock():
    syncs = np.arange(2000) * PERIOD_PS
    assert imported(save_tags({1: syncs + 900, 2: syncs}), sync_channel=2).totals.counts == 2000


def test_other_files_with_a_time_and_a_channel_are_no_streams():
    np.savez("scan.npz", counts=[[2, 1]], times=[5, 6, 7], channel=[0, 1, 1], tick_ps=8)
    assert imported("scan.npz").header.shape == (1, 2)
    with pytest.raises(pimae.InputError, match=r"scan\.npz has none"):
        imported("scan.npz", keep_tags=True)
    Path("a.csv").write_text("x_mm,y_mm,time,channel,signal\n0,0,1,1,5\n1,0,2,1,7\n")
    assert imported("a.csv").frame().counts.tolist() == [[5, 7]]


def test_too_many_tags_are_refused(monkeypatch):
    monkeypatch.setattr(tagged_scans, "MAX_TAGS", 100)
    with pytest.raises(pimae.InputError, match="more than 100 time tags"):
        imported(save_t2({0: Scan().detectors[0]}))

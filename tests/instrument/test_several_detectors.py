"""Several detectors on one instrument, and their time tags, through the real drivers."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from rigs import bench_for, eventually, ni_rig, recording, rig_file, write_rig
from runs import cut_short

import pimae
from pimae.core.rig_file import RigFile
from pimae.instrument.drivers import swabian
from pimae.instrument.waveforms import wanted_tick_s
from pimae.scan.monitoring import monitoring
from pimae.scan.preparing import resumed_scan
from pimae.sim.bench import Detections

pytest.importorskip("nidaqmx")
TAGGERS = ["swabian", "multiharp", "hydraharp400", "picoharp330"]
TWO_COUNTERS = {"address": ["Dev1/ctr1", "Dev1/ctr0"], "terminal": ["PFI9", "/Dev1/PFI8"]}


def two(detector, clocked=True, **keys):
    rig = ni_rig(detector)
    rig.detector.update(TWO_COUNTERS if detector == "ni-counter" else {"channel": [4, 1]}, **keys)
    return rig if clocked else RigFile(rig_file("optotune-mre2").scanner, rig.detector)


def scan(rig, on_assembly=lambda assembly: None, path="run.zarr", **settings):
    settings = {"pattern": "raster", "shape": (3, 4), "dwell_s": 2e-3, "scene": "wall"} | settings
    return recording(rig, on_assembly, **settings).start(Path(path))


def overheard(sent):
    """Keeps the times, channels and delays of all that the bench sends to the tagger."""

    def on_assembly(assembly):
        bench, detect = assembly.bench, assembly.bench.detect

        def spy(*given):
            clicks = detect(*given)
            sent.append((bench.times_ps(clicks), clicks.channel, clicks.delay_ps))
            return clicks

        def markers(stretch):
            sent.markers += list(stretch.start_ps + stretch.markers * stretch.tick_s * 1e12)

        bench.detect = spy
        bench.light_listeners.append(markers)

    return on_assembly


class Sent(list):
    def __init__(self):
        self.markers = []

    def by_visit(self, dwell_ps):
        if not self.markers:
            return self
        times_ps, *rest = map(np.concatenate, zip(*self, strict=True))
        gates = [(at <= times_ps) & (times_ps < at + dwell_ps) for at in self.markers[:-1]]
        return [(times_ps[gate], *(each[gate] for each in rest)) for gate in gates]


@pytest.mark.parametrize("clocked", [True, False])
@pytest.mark.parametrize("detector", TAGGERS)
def test_a_tagger_gives_the_photons_that_were_sent_channel_by_channel(
    detector, clocked, monkeypatch
):
    monkeypatch.setattr(swabian, "_TAGS_AT_ONCE", 37)
    run = scan(two(detector, clocked), overheard(sent := Sent()), timing=True, keep_tags=True)
    visits, tags, timebase = run.frame_visits(0), run.time_tags(), run.header.timebase
    assert [channel.name for channel in run.header.channels] == ["input 4", "input 1"]
    assert len(sent.by_visit(2e9)) == 12
    times_ps = tags.pulse * timebase.period_ps + tags.tick * timebase.tick_ps
    for index, (sent_ps, channel, delay_ps) in enumerate(sent.by_visit(2e9)):
        assert visits.channel_counts(2)[index].tolist() == np.bincount(channel).tolist()
        for each in (0, 1):
            own = (tags.visit == index) & (tags.channel == each)
            gaps_ps = np.diff(sent_ps[channel == each])
            assert np.diff(times_ps[own]) == pytest.approx(gaps_ps, abs=2 * timebase.tick_ps + 2)
            delays_ps = tags.tick[own] * timebase.tick_ps
            assert np.median(abs(delays_ps - delay_ps[channel == each])) <= timebase.tick_ps + 1
    assert 0 <= tags.pulse.min() < 0.02 * 80_000 < 0.98 * 80_000 < tags.pulse.max() <= 80_004
    opens_s = visits.rows["time_s"] - 2e-3
    assert tags.marker * 25e-9 == pytest.approx(opens_s, abs=1e-7 if clocked else 6e-3)


@pytest.mark.parametrize("clocked", [True, False])
@pytest.mark.parametrize("detector", ["swabian", "multiharp", "ni-counter"])
def test_channels_are_counted_apart_without_timing(detector, clocked):
    rig = two(detector, clocked, channel_names=["red", "green"])
    run = scan(rig, simulator={"speckle_shape": 0, "signal_rate_hz": 3e5})
    truth = [run.truth()[f"channel_{each}_intensity"].sum() for each in (0, 1)]
    assert truth[0] == pytest.approx(1.5 * truth[1])
    assert run.frame().channel_counts.sum((1, 2)) == pytest.approx(truth, rel=0.06)
    assert [channel.name for channel in run.header.channels] == ["red", "green"]


def coded(assembly):
    """In every tick, the two channels click as often as the beam's row and column, from 1."""
    bench = assembly.bench

    def detect(path, opens_ps, gates_s):
        places = bench.grid.shares(path[:, 4].real, path[:, 4].imag)
        counts = 1 + (np.stack(places) * 4).astype(int).clip(0, 3)
        channel, gate = np.indices(counts.shape).reshape(2, -1).repeat(counts.ravel(), 1)
        times_ps = (opens_ps + gates_s * 0.5e12)[gate]
        return Detections(gate, *np.divmod(times_ps, bench.physics.period_ps), channel)

    bench.detect = detect


def scan_until_killed(detector):
    options = {"shape": (4, 4), "dwell_s": 0.01, "frames": 12, "realtime": True}
    scan(two(detector), coded, timing=True, keep_tags=True, **options)


@pytest.mark.parametrize("detector", TAGGERS)
def test_counts_and_tags_are_whole_across_a_kill_and_a_resume(detector):
    folders = [str(Path(__file__).parent), str(Path(__file__).parents[1])]
    program = f"import sys; sys.path += {folders}; import test_several_detectors as t; "
    with subprocess.Popen(
        [sys.executable, "-c", f"{program}t.scan_until_killed({detector!r})"]
    ) as p:
        stored = eventually(lambda: Path("run.zarr").exists() and pimae.Run("run.zarr").visit_count)
        p.kill()
    assert 0 < stored <= pimae.Run("run.zarr").visit_count < 12 * 16
    resumed = resumed_scan(pimae.Run("run.zarr"), None, None)
    resumed.on_assembly = coded
    resumed.resume(Path("run.zarr"))
    (run := pimae.Run("run.zarr")).verify()
    expected = round(0.01 / wanted_tick_s(0.01)) * (1 + np.indices((4, 4)))
    for index in range(12):
        tags, visits = run.time_tags(index), run.frame_visits(index)
        assert np.array_equal(run.frame(index).channel_counts, expected)
        assert np.array_equal(np.bincount(tags.visit, tags.channel), visits.channel_counts(2)[:, 1])
    assert (np.diff(np.hstack([run.time_tags(index).marker for index in range(12)])) > 0).all()


@pytest.mark.parametrize(
    ("detector", "keys", "said"),
    [
        ("swabian", {"channel": [1, 9]}, "channel is 9, but the Time Tagger Ultra has .* 1 to 8"),
        ("multiharp", {"channel": [1, 5]}, "channel is 5, but this multiharp has .* 1 to 4"),
        ("swabian", {"channel": [1, 2]}, "channel and sync_channel must be different.*both are 2"),
        ("multiharp", {"channel": [1, 1]}, "channel has 1 twice"),
        ("multiharp", {"channel": []}, "channel has 0 values"),
        ("swabian", {"channel": "1, 4"}, "must be a whole number"),
        ("swabian", {"channel_names": ["a"]}, "channel_names needs one value for each of 2"),
        ("swabian", {"threshold_v": [0.5, 9]}, "threshold_v, for input 1 .* is 9"),
        ("multiharp", {"threshold_v": [-0.1, -0.5], "pulse_v": -0.3}, "never cross .* -0.5 V"),
        ("ni-counter", {"terminal": "PFI8"}, "address has 2 and terminal has 1"),
        ("ni-counter", {"terminal": ["PFI8", "/Dev1/PFI8"]}, "the same terminal"),
        ("ni-counter", {"address": ["Dev1/ctr0", "Dev1/ctr7"]}, "no such channel"),
    ],
)
def test_a_wrong_channel_is_named(detector, keys, said):
    with pytest.raises(pimae.PimaeError, match=said):
        scan(two(detector, **keys))


def test_a_released_rig_file_may_spell_its_channel_with_a_point():
    assert scan(two("swabian", channel=4.0)).header.channels[0].name == ""


def test_a_silent_channel_is_named_once_and_the_other_is_kept(caplog, cli):
    dead = {"channel_efficiencies": [1, 0], "channel_dark_rates_hz": [0, 0], "signal_rate_hz": 2e6}
    run = scan(two("swabian"), simulator=dead, frames=2)
    assert caplog.text.count("channel 1 (input 1) counted nothing while") == 1
    assert run.complete
    assert run.frame(1).channel_counts[0].all()
    rig = write_rig(two("multiharp"))
    with Path(rig).open("a") as file:
        file.write("[simulator]\nchannel_efficiencies = [1, 0]\ndark_rate_hz = 0\n")
    assert "0 on channel 1 (input 1); it is silent" in cli("rig", "check", "--emulate")


def test_a_lone_detector_that_counts_nothing_is_named(caplog):
    dark = dict.fromkeys(("signal_rate_hz", "background_rate_hz", "dark_rate_hz"), 0)
    pimae.acquire(size=8, simulator=dark)
    assert caplog.text.count("counted nothing at all") == 1


@pytest.mark.parametrize("detector", ["swabian", "multiharp"])
def test_a_lost_sync_is_said_once_and_what_came_before_is_kept(detector, caplog):
    def unplug(assembly):
        for stream in (5, 6, 7):
            assembly.emulators["detector"].inject("lost-sync", stream)

    with pytest.raises(pimae.DeviceError, match="lost the laser's sync"):
        scan(two(detector, clocked=False), unplug, timing=True, keep_tags=True)
    assert "sync" not in caplog.text
    kept = pimae.Run("run.zarr").time_tags()
    assert len(kept.counts) == 5
    assert np.array_equal(pimae.resume("run.zarr").time_tags().head(5).tick, kept.tick)


@pytest.mark.parametrize("detector", ["swabian", "multiharp"])
def test_a_clocked_scan_that_loses_its_sync_keeps_its_finished_pieces(detector, caplog):
    def unplug(assembly):
        for stream in range(1, 9):
            assembly.emulators["detector"].inject("lost-sync", stream)

    with pytest.raises(pimae.DeviceError, match="lost the laser's sync"):
        scan(two(detector), unplug, timing=True, keep_tags=True, frames=2)
    assert "sync" not in caplog.text
    assert pimae.Run("run.zarr").frame().channel_counts.all()
    assert pimae.resume("run.zarr").visit_count == 24


def test_the_rate_limit_holds_for_each_detector_and_not_for_their_sum():
    light = {"signal_rate_hz": 0, "background_rate_hz": 1e6, "channel_efficiencies": [0.4, 0.6]}
    assert scan(two("ni-counter", max_rate_hz=7e5), simulator=light).complete
    with pytest.raises(pimae.SafetyError, match=r"channel 1 \(ctr0\) counts 5\d\d,\d\d\d a second"):
        scan(two("ni-counter", max_rate_hz=5e5), path="b.zarr", simulator=light)


def test_monitoring_calibration_runs_and_time_stamps_have_the_channels(cli):
    with monitoring(write_rig(two("swabian")), True, scene="wall", realtime=False) as live:
        first, second = live.read().channel_rates_hz
    assert first / second == pytest.approx(1.5, rel=0.15)
    assert "input 1: " in cli("rig", "monitor", "--emulate", "--readings", "1")
    with (
        bench_for(two("swabian"), channel_dead_times_s=[1e-5, 3e-5]) as assembly,
        assembly.rig.opened(0.5) as rig,
    ):
        gaps_s = [np.diff(stamps).min() for stamps in rig.channel_timestamps_s()]
    assert gaps_s == pytest.approx([1e-5, 3e-5], rel=0.02)


OWN = """
class Counter:
    counted_channels = ["near", "far"]
    def __init__(self, answer: str): self.answer = [[5, 7], 12, [5, 7, 1], [5, -1]][int(answer)]
    def open(self): return "own"
    def set_dwell(self, dwell_s): return dwell_s
    def count(self): return self.answer
    def timebase(self):
        import pimae
        return pimae.Timebase(10, 1000)
    def histogram(self): return [3, 3, 9], [1, 2, 4], [0, 1, 1]
    def close(self): pass

class Mirror:
    def open(self): return "own"
    def move_to(self, x, y): pass
    def close(self): pass
"""


def own_rig(answer=0):
    Path("own.py").write_text(OWN)
    scanner = {"driver": "own.py:Mirror", "limit": 0.5, "settle_ms": 0}
    return write_rig(RigFile(scanner, {"driver": "own.py:Counter", "answer": str(answer)}))


@pytest.mark.parametrize(("timing", "each"), [(False, [5, 7]), (True, [1, 6])])
def test_a_users_own_detector_may_have_channels(timing, each):
    options = {"rig": own_rig(), "size": 2, "pattern": "raster", "timing": timing}
    run = pimae.acquire(**options)
    assert run.frame().channel_counts[:, 1, 1].tolist() == each
    rehearsed = pimae.acquire("b.zarr", emulate=True, **options)
    assert rehearsed.header.channels == run.header.channels
    assert rehearsed.frame().channel_counts.any((1, 2)).all()


@pytest.mark.parametrize("answer", [1, 2, 3])
def test_its_answer_must_have_a_count_for_each(answer):
    with pytest.raises(pimae.DeviceError, match=r"count must (have a count for each|be whole)"):
        pimae.acquire(rig=own_rig(answer), size=4)


def test_tags_are_refused_where_there_are_none():
    with pytest.raises(pimae.InputError, match=r"only the drivers swabian and .* is ni-counter"):
        pimae.acquire(rig=write_rig(ni_rig()), keep_tags=True)
    plain = pimae.acquire(pattern="raster", size=4, timing=True)
    with pytest.raises(pimae.InputError, match="a replay"):
        pimae.acquire("b.zarr", replay=plain, keep_tags=True)
    with pytest.raises(pimae.InputError, match="holds no time tags"):
        plain.time_tags()


@pytest.mark.parametrize("timing", [False, True])
def test_replays_extensions_and_adaptive_scans_keep_the_channels(timing):
    options = {"scene": "polarisation", "size": 16, "dwell_s": 1e-3, "keep_tags": timing}
    full = pimae.acquire("full.zarr", pattern="raster", **options)
    part = pimae.acquire("part.zarr", replay=full, pattern="adaptive75").frame()
    assert np.array_equal(part.channel_counts, full.frame().channel_counts * part.mask)
    begun = pimae.acquire("begun.zarr", **options)
    more = pimae.acquire("more.zarr", extend=begun, pattern="random50")
    assert np.array_equal(
        more.frame().channel_counts * begun.frame().mask, begun.frame().channel_counts
    )
    if timing:
        assert np.array_equal(
            more.time_tags().head(begun.visit_count).pulse, begun.time_tags().pulse
        )
        assert len(more.time_tags().pulse) == more.frame().counts.sum()


def test_simulated_tags_make_the_histograms_and_resume_exactly():
    run = pimae.acquire(scene="polarisation", keep_tags=True, size=12, frames=2, seed=4)
    tags, photons = run.time_tags(1), run.frame_visits(1).photons
    order = np.lexsort((tags.channel, tags.tick, tags.visit))
    assert np.array_equal(tags.tick[order], photons["tick"].repeat(photons["count"]))
    assert np.array_equal(tags.channel[order], photons["channel"].repeat(photons["count"]))
    assert (np.diff(tags.marker[tags.visit] + tags.pulse) >= 0).all()
    again = pimae.resume(cut_short(run, 5)).time_tags(1)
    assert all(map(np.array_equal, vars(again).values(), vars(tags).values()))

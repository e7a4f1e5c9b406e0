"""The NI card and the time taggers, through their real drivers."""

import inspect
import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from rigs import CLOCKED_DETECTORS, bench_for, ni_rig, recording, rig_file, visit, write_rig

import pimae
from pimae.core.geometry import Aim, Grid
from pimae.core.plan import Round
from pimae.core.rig_file import RigFile
from pimae.core.units import METRES_PER_PS
from pimae.instrument.drivers import make_driver
from pimae.instrument.engine import Engine
from pimae.instrument.executors import waveform_bench
from pimae.instrument.stopping import StopRequested
from pimae.scanpatterns.routes import route
from pimae.sim.bench import Detections
from pimae.sim.scene import WALL_M

pytest.importorskip("nidaqmx")
GRID = Grid((6, 6))
SNAKE = route(np.ones(GRID.shape, bool))
AIM = Aim(GRID, 1.5e-3)


def test_the_sample_rig_flies_for_most_of_its_time_and_lines_meet():
    bench = {
        "signal_rate_hz": 2e6,
        "speckle_shape": 0,
        "dead_time_s": 0,
        "afterpulse_probability": 0,
    }
    run = pimae.acquire(
        rig=Path(__file__).parents[1] / "samples" / "rig-2.toml",
        emulate=True,
        pattern="flying",
        size=(24, 128),
        dwell_s=2e-4,
        scene="chart",
        simulator=bench,
        seed=0,
    )
    visits, counts, truth = run.visits, run.frame().counts, run.truth()["intensity"]
    assert visits["dwell_s"].sum() > 0.8 * visits["time_s"][-1]
    for lines in (slice(0, None, 2), slice(1, None, 2)):
        misses = [abs(np.roll(counts, by, 1) - truth)[lines].mean() for by in (-1, 0, 1)]
        assert misses[1] < min(misses[0], misses[2]) / 2


def test_a_sparse_scan_idles_less_than_it_counts_and_keeps_its_budget():
    rig = write_rig(ni_rig())
    visits = pimae.acquire(rig=rig, emulate=True, size=64, dwell_s=1e-3, seed=0).visits
    assert visits["time_s"][-1] / len(visits) < 2e-3
    timed = pimae.acquire("b.zarr", rig=rig, emulate=True, size=64, dwell_s=1e-3, budget_s=0.2)
    assert 0.12 < timed.visits["time_s"][-1] <= 0.2


def test_auto_spends_each_frames_budget_and_no_more():
    rig = write_rig(ni_rig(shutter="ni-line"))
    run = pimae.acquire(
        rig=rig, emulate=True, pattern="auto", budget_s=1, size=24, frames=2, seed=1
    )
    spent_s = np.diff([0, *(run.frame_rows(index)["time_s"][-1] for index in range(2))])
    assert 0.9 < spent_s.min() <= spent_s.max() <= 1 + 1e-8


def test_a_piece_that_starts_late_keeps_no_gate_past_its_deadline():
    with bench_for(ni_rig()) as assembly, assembly.rig.opened() as rig:
        arm = rig.detector.arm
        rig.detector.arm = lambda *given: rig.clock.sleep_ns(30_000_000) or arm(*given)
        deadline_s = rig.clock.now_ns() / 1e9 + 0.08
        (visits,) = Engine(rig, AIM).measure(Round(1, SNAKE, 1e-3), deadline_s=deadline_s)
    assert deadline_s - 0.004 < visits.rows["time_s"][-1] <= deadline_s


@pytest.mark.parametrize("detector", ["ni-counter", "swabian"])
def test_a_very_long_visit_is_the_sum_of_shorter_waveforms(monkeypatch, detector):
    monkeypatch.setattr(waveform_bench, "_LONGEST_WAVEFORM_S", 0.3)
    timing = detector == "swabian"
    with bench_for(ni_rig(detector), speckle_shape=0) as assembly, assembly.rig.opened() as rig:
        visits = Engine(rig, AIM, timing).look(Round(1, SNAKE[14:16], 0.75))
        expected = assembly.bench.truth(0.75)["intensity"][16, 16]
    card = assembly.emulators["scanner"]
    assert (card.waveforms, card.outputs.fastest_per_s <= 400.001) == (6, True)
    assert visits.rows["dwell_s"] == pytest.approx(0.75)
    assert visits.rows["counts"] == pytest.approx(expected, rel=0.1)
    assert visits.photons["count"].sum() == visits.rows["counts"].sum() * timing


def test_dwell_and_time_are_the_cards_own(caplog):
    run = pimae.acquire(rig=write_rig(ni_rig()), emulate=True, size=8, dwell_s=123.456e-6)
    assert run.visits["dwell_s"] == pytest.approx(123.5e-6, rel=1e-9)
    assert run.header.dwell_s == pytest.approx(123.5e-6, rel=1e-9)
    ticks = np.diff(run.visits["time_s"]) / 12.35e-6
    assert ticks == pytest.approx(ticks.round(), abs=1e-4)
    assert "cannot gate" in caplog.text


@pytest.mark.parametrize("marked", [True, False])
@pytest.mark.parametrize("detector", CLOCKED_DETECTORS)
def test_each_detector_counts_and_times_clocked_or_stepped(detector, marked):
    rig, timing = ni_rig(detector), detector != "ni-counter"
    if not marked:
        rig = RigFile(rig_file("optotune-mre2").scanner, rig.detector)
    with bench_for(rig, speckle_shape=0) as assembly, assembly.rig.opened() as opened:
        assert bool(opened.clocked) == marked
        assert opened.gating.set(0.02) == pytest.approx(0.02)
        expected = assembly.bench.truth(0.02)["intensity"][16, 16]
        assert visit(opened, (0, 0), (0.01, 0)) == pytest.approx(expected, rel=0.2)
        if timing:
            visits = Engine(opened, AIM, True).look(
                Round(1, SNAKE[:1], 0.02, commands=np.zeros((1, 2)))
            )
            ticks = visits.photons["tick"].repeat(visits.photons["count"])
            assert len(ticks) == visits.rows["counts"][0]
            range_m = np.median(ticks) * opened.gating.timebase().tick_ps * METRES_PER_PS
            assert range_m == pytest.approx(WALL_M, abs=0.01)


def coded(bench):
    """Each tick yields a code for the pixel that the beam is on, so a shifted count shows."""

    def count(path, gates_s):
        down, across = GRID.shares(path[:, 4].real, path[:, 4].imag)
        return (1 + down * 6 // 1 * 6 + across * 6 // 1).astype(int)[:, None]

    def detect(path, opens_ps, gates_s):
        gate = np.arange(len(path)).repeat(count(path, gates_s)[:, 0])
        times_ps = (opens_ps + gates_s * 0.5e12)[gate]
        return Detections(gate, *np.divmod(times_ps, bench.physics.period_ps), 0 * gate)

    bench.count, bench.detect = count, detect


CARD_FAULTS = [
    ("ni-counter", "underflow", "ran out"),
    ("ni-counter", "overwritten", "overwritten"),
    ("ni-counter", "unread", "overwritten.*-200141"),
    ("ni-counter", "memory-overflow", "overflowed.*-200010"),
]
TAGGER_FAULTS = [
    (detector, *fault)
    for detector in ("swabian", "multiharp")
    for fault in [
        ("missing-marker", "36 pixel markers of 37"),
        ("extra-marker", "38 pixel markers of 37"),
        ("moved-marker", "wrong time"),
        ("fifo-full", "overflowed|FIFO ran full"),
        ("lost-sync", "lost the laser's sync"),
    ]
]


@pytest.mark.parametrize(("detector", "fault", "cause"), CARD_FAULTS + TAGGER_FAULTS)
def test_a_fault_shifts_no_count_and_is_named(detector, fault, cause, caplog):
    """The emulated counter also wraps round in every waveform."""
    with bench_for(ni_rig(detector)) as assembly, assembly.rig.opened() as rig:
        coded(assembly.bench)
        faulty = assembly.emulators[
            "detector" if fault in ("fifo-full", "lost-sync") else "scanner"
        ]
        faulty.inject(fault)
        engine = Engine(rig, AIM, timing=fault == "lost-sync")
        counts = engine.look(Round(1, SNAKE, 5e-4)).rows["counts"]
    assert counts == pytest.approx(10 * (1 + SNAKE @ [6, 1]), abs=2)
    assert re.search(cause, caplog.text)
    assert assembly.emulators["scanner"].outputs.fastest_per_s <= 400.001


@pytest.mark.parametrize("skew_ps", [-3000, 0, 3000])
def test_a_skew_across_the_conditional_filter_only_shifts_the_delays(skew_ps):
    with (
        bench_for(ni_rig("swabian"), background_rate_hz=1e5) as assembly,
        assembly.rig.opened() as rig,
    ):
        assembly.emulators["detector"].skew_ps = skew_ps
        photons = Engine(rig, AIM, True).look(Round(1, SNAKE[14:16], 0.02)).photons
    ticks = photons["tick"].repeat(photons["count"])
    assert len(ticks) > 4000
    peak_ps = 10 * np.convolve(np.bincount(ticks), np.ones(21), "same").argmax()
    assert peak_ps == pytest.approx(WALL_M / METRES_PER_PS + skew_ps, abs=400)


@pytest.mark.parametrize(("detector", "waits_s"), [("swabian", 4e-3), ("multiharp", 5e-3)])
def test_a_rehearsal_counts_the_time_that_a_stepped_tagger_waits(detector, waits_s):
    rig = RigFile(rig_file("optotune-mre2", settle_ms=0).scanner, ni_rig(detector).detector)
    run = pimae.acquire(rig=write_rig(rig), emulate=True, size=2, pattern="raster", dwell_s=1e-3)
    assert np.diff(run.visits["time_s"]) == pytest.approx(1e-3 + waits_s)


def test_a_fault_that_lasts_stops_the_scan_and_it_can_be_resumed():
    def sabotage(assembly):
        for waveform in (1, 2, 3):
            assembly.emulators["scanner"].inject("underflow", waveform)

    with pytest.raises(pimae.DeviceError, match=r"3 tries.*ran out of samples"):
        recording(ni_rig(), sabotage, pattern="raster", shape=(2, 3), dwell_s=0.1).start(
            Path("r.zarr")
        )
    assert pimae.Run("r.zarr").visit_count == 4
    assert pimae.resume("r.zarr").frame().mask.all()


def test_a_stop_in_mid_waveform_shuts_then_ramps_from_where_the_mirror_is():
    with bench_for(ni_rig(shutter="ni-line", max_slew_per_s=20)) as assembly:
        card, bench, rig = assembly.emulators["scanner"], assembly.bench, assembly.rig
        bench.light_listeners.append(lambda stretch: rig.stop.request())
        hold, parking = card.outputs.hold, []

        def spy(volts):
            if rig.stop.requested:
                parking.append((abs(volts) / 8, bench.shutter_open))
            hold(volts)

        card.outputs.hold = spy
        with pytest.raises(StopRequested), rig.opened():
            Engine(rig, AIM).look(Round(1, SNAKE, 2e-3, flying=True))
    distances, lit = zip(*parking, strict=True)
    assert distances[0] > 0.3
    assert not any(lit)
    assert (card.outputs.volts, card.tasks) == (0, {})
    assert card.outputs.fastest_per_s <= 20.001


def test_outputs_left_by_a_crash_are_ramped_home_within_the_acceleration_limit(caplog):
    with bench_for(ni_rig(max_acceleration_per_s2=5000)) as assembly:
        outputs, path = assembly.emulators["scanner"].outputs, [3 - 2j] * 2
        outputs.volts, outputs.hold = path[0], path.append
        with assembly.rig.opened():
            pass
    assert abs(np.diff([*path, 0], 2)).max() / 8 / 1e-6 == pytest.approx(5000, rel=0.11)
    assert abs(np.diff([*path, 0], 2)).max() / 8 / 1e-6 <= 5000
    assert "earlier program" in caplog.text


def test_the_card_refuses_what_a_real_one_would():
    with bench_for(ni_rig()) as assembly, assembly.rig.opened() as rig:
        card = rig.scanner._card
        with card.brief_task() as task:
            task.ao_channels.add_ao_voltage_chan("Dev1/ao0")
            with pytest.raises(pimae.DeviceError, match="in use"), card.doing("start"):
                task.start()
            with pytest.raises(pimae.DeviceError, match="not a supported"), card.doing("time"):
                card.clock(task, 1e-6, 10)
        with card.brief_task() as task:
            task.ci_channels.add_ci_count_edges_chan("Dev1/ctr0")
            with pytest.raises(pimae.DeviceError, match="clock source"), card.doing("time"):
                card.clock(task, 1e-3, 10)
        assert rig.gating.set(1e-6) == pytest.approx(4e-6)


@pytest.mark.parametrize("detector", ["ni-counter", "swabian", "picoquant"])
def test_a_new_rig_file_works_once_it_is_filled_in(cli, detector):
    cli("rig", "init", "--scanner", "ni-daq", "--detector", detector, "--shutter", "ni-line")
    values = iter([0.8, 10, 400, 0.5])
    text = re.sub(
        r"# (\w+) = \?", lambda key: f"{key[1]} = {next(values)}", Path("rig.toml").read_text()
    )
    Path("rig.toml").write_text(text)
    assert "flying" in cli("rig", "check", "--emulate", "--wire-log", "wire.log")
    assert re.search(
        r"(?s)open the shutter.*play \d+ samples.*close the shutter", Path("wire.log").read_text()
    )
    assert detector in "".join(cli("rig", "init", "--help").split())


@pytest.mark.parametrize(
    ("detector", "module", "advice"),
    [
        ("ni-counter", "nidaqmx", "pip install.*nidaqmx"),
        ("swabian", "Swabian.TimeTagger", "pip install Swabian-TimeTagger"),
        ("multiharp", "", "needs PicoQuant's library"),
    ],
)
def test_a_missing_package_is_named(monkeypatch, detector, module, advice):
    monkeypatch.setitem(sys.modules, module or "unused", None)
    keys = {} if module else {"library": str(Path("absent.so").resolve())}
    with pytest.raises(pimae.PimaeError, match=advice):
        make_driver(ni_rig(detector), "detector", **keys).open()


def test_the_emulated_time_tagger_has_the_makers_signatures():
    maker = pytest.importorskip("Swabian.TimeTagger")
    from pimae.sim.emulators.swabian import Buffer, TimeTagger

    owners = (maker.TimeTagger, maker.TimeTagStream, maker.TimeTagStreamBuffer, maker)
    ours = {**vars(TimeTagger), **vars(Buffer)}
    for name in (
        name for name, value in ours.items() if inspect.isfunction(value) and name[0] != "_"
    ):
        theirs = next(getattr(owner, name) for owner in owners if hasattr(owner, name))
        wanted = [key for key in inspect.signature(theirs).parameters if key != "self"]
        assert wanted in (list(inspect.signature(ours[name]).parameters)[1:], ["args", "kwargs"])


def test_a_second_pimae_cannot_take_the_outputs_between_two_waveforms():
    with bench_for(ni_rig()) as assembly:
        second = replace(assembly.rig.scanner)
        with assembly.rig.opened(), pytest.raises(pimae.DeviceError, match="busy"):
            second.open()
        second.open()
        second.close()

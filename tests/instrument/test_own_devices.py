"""Devices that users write, with the mistakes that they make."""

import signal
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import pimae

MOVES = []


class Mirror:
    position = traits = "its own business"

    def __init__(self, bias_V: float = 0, port: int | str = 1, link: "serial.Serial" = None):  # noqa: F821
        self.identity = f"{bias_V} V on {port}"

    def open(self):
        return self.identity

    def move_to(self, x, y):
        MOVES.append((x, y))

    def close(self):
        MOVES.append("closed")


class Counter:
    def open(self):
        return "counter"

    def set_dwell(self, dwell_s):
        return dwell_s

    def count(self):
        return 3

    def timebase(self):
        return pimae.Timebase(100)

    def histogram(self):
        return [133], [50]

    def close(self):
        pass


def rig(**scanner):
    MOVES.clear()
    keys = "".join(f"{k} = {v!r}\n" for k, v in ({"limit": 0.2} | scanner).items())
    text = (
        f"[scanner]\ndriver = '{__name__}:Mirror'\n{keys}[detector]\ndriver = '{__name__}:Counter'"
    )
    Path("rig.toml").write_text(text)
    return "rig.toml"


def test_an_ordinary_class_is_configured_and_kept_within_the_limit():
    run = pimae.acquire(rig=rig(bias_V=80, port="COM3"), size=4, pattern="raster")
    assert run.header.devices["scanner"] == "80 V on COM3"
    assert np.abs(MOVES[:-1]).max() <= 0.2


def test_a_class_without_close_is_never_opened(monkeypatch):
    monkeypatch.delattr(Mirror, "close")
    with pytest.raises(pimae.InputError, match="no method close"):
        pimae.acquire(rig=rig())
    assert not MOVES


@pytest.mark.parametrize(
    ("method", "answer"),
    [
        *(("set_dwell", each) for each in (None, 0, np.nan)),
        *(("count", each) for each in (None, "12", np.array([3]), 2.5)),
        *(("timebase", each) for each in ((16, 65536), pimae.Timebase(0))),
        *(("histogram", each) for each in (None, ([1, 2], [1]), ([13.3], [1]), ([1], [0.9]))),
    ],
    ids=str,
)
def test_an_unfit_answer_parks_the_mirror_and_is_named(monkeypatch, method, answer):
    monkeypatch.setattr(Counter, method, lambda *arguments: answer)
    with pytest.raises(pimae.DeviceError):
        pimae.acquire(rig=rig(), size=4, pattern="raster", timing=method != "count")
    assert MOVES[-2:] == [(0, 0), "closed"]


def test_the_second_signal_ends_a_move_that_hangs(monkeypatch, request):
    release = threading.Event()
    request.addfinalizer(release.set)

    def hanging(self, x, y):
        if x:
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.raise_signal(number)
                time.sleep(0.2)
            release.wait(60)
        else:
            MOVES.append((x, y))

    monkeypatch.setattr(Mirror, "move_to", hanging)
    with pytest.raises(KeyboardInterrupt):
        pimae.acquire(rig=rig(deadline_s=3600), size=4, pattern="raster")
    assert MOVES == [(0, 0), "closed"]


def test_a_driver_is_always_called_on_one_thread(monkeypatch):
    threads = set()
    for kind, method in ((Mirror, "move_to"), (Mirror, "close"), (Counter, "open")):
        monkeypatch.setattr(kind, method, lambda *arguments: threads.add(threading.get_ident()))
    pimae.acquire(rig=rig(), size=4, pattern="raster")
    assert len(threads) == 1


def test_old_voltages_are_not_sent_once_the_rig_file_has_new_ones():
    run = pimae.acquire(rig=rig(bias_V=90), size=4, pattern="random75")
    Path("old.toml").write_text(Path("rig.toml").read_text())
    rig(bias_V=70)
    with pytest.raises(pimae.SafetyError, match=r"scanner\.bias_v"):
        pimae.acquire("more.zarr", extend=run, pattern="raster")
    assert not MOVES
    assert (
        pimae.acquire("more.zarr", extend=run, pattern="raster", rig="old.toml").visit_count == 16
    )


def test_a_mirror_turns_the_beam_in_proportion_to_its_command():
    run = pimae.acquire(rig=rig(limit=0.25, full_scale_deg=40), size=8, pattern="raster")
    assert 4 * run.header.tangent_per_px == pytest.approx(np.tan(np.radians(10)))
    for each in (run, pimae.acquire("replay.zarr", replay=run)):
        assert each.to_xarray().x.values == pytest.approx(2.5 * (np.arange(8) - 3.5))


def test_a_typed_settling_time_is_waited_for():
    slow = pimae.Calibration(settling_time_s=0.02)
    run = pimae.acquire(size=4, pattern="raster", calibration=slow)
    assert np.diff(run.visits["time_s"]) == pytest.approx(0.03)


def documented_clocked_rig(changes=""):
    example = (Path(__file__).parents[2] / "examples" / "clocked_device.py").read_text("utf-8")
    Path("board.py").write_text(example + changes)
    Path("rig.toml").write_text(
        "[scanner]\ndriver = 'board.py:Mirror'\nlimit = 0.5\nmax_slew_per_s = 100\n"
        "[detector]\ndriver = 'board.py:Counter'"
    )
    return {"rig": "rig.toml", "pattern": "flying", "size": 8, "dwell_s": 2e-4}


def test_the_documented_clocked_pair_flies_and_can_be_rehearsed():
    run = pimae.acquire(**documented_clocked_rig())
    assert (run.frame().counts.T == [10] * 4 + [0] * 4).all()
    assert pimae.acquire("dry.zarr", emulate=True, **documented_clocked_rig()).complete


def test_a_run_goes_on_after_its_drivers_folder_was_moved():
    run = pimae.acquire(**documented_clocked_rig() | {"pattern": "random75"})
    Path("moved").mkdir()
    for name in ("board.py", "rig.toml"):
        Path(name).rename(Path("moved", name))
    more = pimae.acquire("more.zarr", extend=run, pattern="raster", rig="moved/rig.toml")
    assert more.frame().mask.all()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("Counter.gate_counts = lambda self: [1, 2]", "2 counts for 64 gates"),
        ("Counter.gate_counts = lambda self: None", "list of numbers"),
        ("Mirror.nearest_tick_s = lambda self, tick_s: None", "nearest_tick_s gave None"),
        ("Mirror.halt = lambda self: None", "halt gave None.*MAY STILL BE ENABLED"),
    ],
)
def test_an_unfit_answer_of_a_clocked_device_is_named(change, cause):
    with pytest.raises(pimae.PimaeError, match=cause):
        pimae.acquire(**documented_clocked_rig(change))


@pytest.mark.parametrize("answer", [None, (0.1, np.nan), ("0", "0")], ids=str)
def test_a_mirror_at_an_unknown_place_is_not_thrown_to_the_centre(monkeypatch, answer):
    monkeypatch.setattr(Mirror, "found_at", lambda self: answer, raising=False)
    with pytest.raises(pimae.DeviceError, match="found_at"):
        pimae.acquire(rig=rig(max_slew_per_s=1))
    assert MOVES == ["closed"]


def test_a_slip_in_a_drivers_file_is_named_with_its_line(cli):
    documented_clocked_rig("\nCounter.gate_counts = lambda self: misspelt\n")
    line = len(Path("board.py").read_text().splitlines())
    message = cli("acquire", "--rig", "rig.toml", "--size", 4, fails=True)
    for fact in ("board.py", f"line {line}", "misspelt", "--resume run.zarr"):
        assert fact in message


def test_a_run_that_is_lost_does_not_hide_a_mirror_that_is_still_enabled(monkeypatch):
    def close(self):
        Path("run.zarr/zarr.json").write_text("")
        raise OSError("the hub is unplugged")

    monkeypatch.setattr(Mirror, "close", close)
    with pytest.raises(pimae.SafetyError):
        pimae.acquire(rig=rig(), size=2, pattern="raster")

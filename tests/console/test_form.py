"""The set-up form: its mistakes, its forecast and its command line."""

from pathlib import Path

import numpy as np
import pytest
from systems import split_by_shell

import pimae
from pimae.console.form import quantity
from pimae.console.server import open_session
from pimae.reports.summaries import bench_seconds

QUICK = {"size": "24", "scene": "wall", "instant": "on", "seed": "3"}


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"size": "12z", "dwell": "5", "tags": "x"}, {"size", "dwell", "tags"}),
        ({"size": "99999", "masked": "100", "seed": "-1"}, {"size", "masked", "seed"}),
        ({"dwell": "", "masked": "1,6", "scene": "H"}, {"dwell", "masked"}),
        ({"size": "4096", "frames": "100", "masked": "nan"}, {"frames", "masked"}),
        ({"pattern": "auto", "dwell": "", "frames": "1.5"}, {"budget", "frames"}),
        ({"budget": "1us"}, {"budget"}),
        ({"note": "x" * 100_001, "scene": "solid"}, {"note", "scene"}),
    ],
)
def test_each_mistake_is_named_by_its_field(console, fields, named):
    assert console.post("plan", **fields)["mistakes"].keys() == named


@pytest.mark.parametrize(
    "fields",
    [
        {"pattern": "random", "masked": "90", "size": "100x80", "dwell": "1 ms"},
        {"pattern": "coarse", "masked": "75%", "frames": "2"},
        {"pattern": "flying", "size": "80", "dwell": "20us"},
        {"pattern": "raster", "budget": "1s"},
        {"pattern": "raster", "size": "1"},
    ],
)
def test_the_forecast_is_the_time_that_the_command_takes(console, cli, fields):
    forecast = console.post("plan", **QUICK | fields)
    cli(*split_by_shell(forecast["command"])[1:])
    expected_s = forecast["frame_s"] * forecast["frames"]
    assert expected_s == pytest.approx(bench_seconds(pimae.Run("run.zarr")), rel=0.15)


def test_the_command_makes_the_same_run_as_the_button(console, cli):
    note = 'it\'s "$(odd) & \\"; --rig\\'
    fields = QUICK | {"note": note, "tags": "sample=A,3, lens = 50 mm", "timing": "on"}

    def both_ways(out, **more):
        cli(*split_by_shell(console.post("plan", **fields | more)["command"])[1:], "--out", out)
        assert console.post("scan", **fields | more)["mistakes"] == {}
        pressed, typed = pimae.Run(console.settled()["latest_run"]), pimae.Run(out)
        assert pressed.header.settings == typed.header.settings
        np.testing.assert_array_equal(pressed.visits, typed.visits)
        return pressed

    run = both_ways("whole.zarr")
    assert run.header.settings["note"] == note
    assert run.header.settings["tags"] == {"sample": "A,3", "lens": "50 mm"}
    closer = {"of": run.path.name, "box": "2,4,6,12"}
    assert both_ways("zoom.zarr", closer="zoom", **closer).header.shape == (12, 24)
    longer = both_ways("more.zarr", closer="extend", pattern="raster", **closer).frame().mask
    assert longer[2:8, 4:16].all()
    assert (longer[8:] == run.frame().mask[8:]).all()
    coarser = console.post("plan", **fields | closer | {"closer": "zoom", "size": "8"})
    assert list(coarser["mistakes"]) == ["size"]


def test_a_contrast_is_read_as_the_command_line_reads_it():
    typed = [("1600mm", "m"), ("1.6", "m"), ("0.0016 m", "mm"), ("1600us", "ms"), ("1.6", "counts")]
    assert [quantity(*each) for each in typed] == pytest.approx([1.6] * 5)
    assert quantity("0mm", "m") == 0
    for each in [("1,6", "m"), ("1.6kg", "m"), ("5mm", "counts"), ("nan", ""), ("1 6", "ms")]:
        with pytest.raises(pimae.InputError, match="cannot read"):
            quantity(*each)


@pytest.mark.parametrize("stopped", [True, False])
def test_time_is_added_only_where_the_run_has_been(console, stopped):
    options = {"size": 32, "pattern": "bluenoise75", "scene": "wall", "seed": 1}
    if stopped:
        with pimae.start(**options, dwell_s=0.02, realtime=True) as scan:
            console.until(
                lambda: Path("run.zarr").exists() and pimae.Run(scan.path).visit_count > 9
            )
        before = scan.wait().frame().mask
    else:
        before = pimae.acquire(**options, region=(0, 0, 12, 20)).frame().mask
    rows, columns = (slice(each.min(), each.max() + 1) for each in before.nonzero())
    unreached = np.ones(before.shape, bool)
    unreached[(rows, columns) if stopped else np.s_[:12, :20]] = False
    order = QUICK | {"closer": "extend", "of": "run.zarr", "pattern": "adaptive", "masked": "75"}
    assert "nothing in the box" in console.post("plan", **order, box="29,29,3,3")["mistakes"][""]
    foretold = console.post("plan", **order, box="0,0,32,32")["pixels"]
    name = console.post("scan", **order, box="0,0,32,32")["run"]
    console.settled()
    added = (run := pimae.Run(name)).frame().mask.sum() - before.sum()
    assert added == foretold == pytest.approx((~unreached & ~before).sum() / 4, abs=1)
    assert unreached.any()
    np.testing.assert_array_equal(np.isnan(run.reconstruction().intensity), unreached)


def test_a_calibration_serves_only_the_kind_of_bench_that_it_was_measured_on(console, rig_console):
    assert console.post("plan", **QUICK)["calibration"] == "Not calibrated"
    pimae.calibrate("dark")
    assert "--calibration calibration.json" in console.post("plan", **QUICK)["command"]
    assert rig_console.post("plan")["calibration"] == "Not calibrated"
    assert "do not use" in rig_console.get("calibration")["use"]
    rehearsal = open_session(None, Path("rig.toml"), True)
    assert rehearsal.plan(QUICK)["calibration"] == "Not calibrated"
    pimae.calibrate("dark", rig="rig.toml", emulate=True)
    assert "--calibration calibration-emulated.json" in rehearsal.plan(QUICK)["command"]

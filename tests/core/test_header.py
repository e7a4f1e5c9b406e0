"""A run describes itself: its typed header, its rounds and its channels."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st
from rigs import ni_rig, write_rig
from runs import cut_short

import pimae
from pimae.core.frame import Channel, Frame, Photons, Timebase
from pimae.core.pattern import KINDS, WITHOUT_PERCENTAGE, Pattern
from pimae.core.store import RunHeader, create_run, disk
from pimae.core.validation import as_json, build, from_json
from pimae.core.visits import Visits


@given(st.sampled_from(KINDS), st.integers(0, 9999))
def test_a_pattern_is_its_name_again(kind, hundredths):
    pattern = Pattern(kind, hundredths / 100 * (kind not in WITHOUT_PERCENTAGE))
    assert Pattern.parse(str(pattern).upper()) == pattern


def test_settings_come_back_as_the_values_that_went_in():
    lag, rig = pimae.Calibration(mirror_lag_s=1e-4), write_rig(ni_rig())
    options = {"size": np.array([6, 8]), "region": [1, 2, 3, 4], "frames": np.int64(2)}
    pimae.acquire(pattern="Blue noise 50%", rig=rig, emulate="yes", calibration=lag, **options)
    header = pimae.Run("run.zarr").header
    scan = header.scan
    assert (scan.pattern, scan.shape, scan.frames) == (Pattern("bluenoise", 50), (6, 8), 2)
    assert (scan.emulate, scan.rig, header.region) == (True, ni_rig(), (1, 2, 3, 4))
    assert header.bench_calibration == scan.calibration == lag
    assert from_json(RunHeader, json.loads(json.dumps(as_json(header))), "") == header
    assert header.settings["pattern"] == "bluenoise50"


def test_no_means_no():
    run = pimae.acquire(size=4, emulate="no", timing="false", realtime=0)
    assert (run.header.source, run.header.timebase) == ("simulator", None)


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("emulate", "perhaps", "true or false"),
        ("dwell_s", "10ms", "without quotes or a unit"),
        ("dwell_s", 4000, "from 1e-09 to 3600"),
        ("frames", 1.5, "whole number"),
        ("budget_s", np.nan, "at least"),
        ("budget_s", 1e-6, "too short"),
        ("region", (1, 2), "top row"),
        ("size", 0, "at least 1"),
        ("pattern", "spiral", "unknown pattern"),
    ],
)
def test_a_mistake_names_its_field(option, value, cause):
    with pytest.raises(pimae.InputError, match=cause) as raised:
        pimae.acquire(**{option: value})
    assert raised.value.field == option


def test_a_file_must_spell_its_types_but_a_driver_may_have_any():
    def device(volts: float, ports: list[int] | None = None, log: Path = Path(), odd: [int] = ()):
        return volts, ports, log, odd

    table = {"volts": 3, "ports": [1], "log": "a.txt", "odd": [2]}
    assert build(device, table, "it") == (3, [1], "a.txt", [2])
    for wrong in ({"volts": True}, {"volts": "3"}, {"volts": np.inf}, {"ports": [1, "2"]}):
        with pytest.raises(pimae.InputError, match=f"{next(iter(wrong))} in it .* must be"):
            build(device, table | wrong, "it")


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"polarised": True}, "newer pimae"), ({"seed": "x"}, "damaged in its header")],
)
def test_a_header_that_pimae_did_not_write_is_named(change, cause):
    header = as_json(pimae.acquire(size=4).header)
    header["scan"] |= change
    disk.open_group(Path("run.zarr"), writable=True).update_attributes(disk.sealed(header))
    with pytest.raises(pimae.PimaeError, match=cause):
        pimae.Run("run.zarr")


def test_each_round_is_stored_once_with_its_reason(cli):
    scan, planned = pimae.start(pattern="auto", budget_s=0.3, size=24, frames=2, seed=1), []
    scan.subscribe(
        lambda event: isinstance(event, pimae.events.RoundPlanned) and planned.append(event)
    )
    run = scan.wait()
    told = [(e.frame_index, e.round.number, e.round.flying, e.round.reason) for e in planned]
    assert run.rounds.tolist() == told
    assert ({*run.rounds["flying"]}, all(run.rounds["reason"])) == ({False, True}, True)
    line_ends = np.flatnonzero(np.diff(run.visits["row"])) + 1  # a stop falls between two lines
    assert pimae.resume(cut_short(run, line_ends[len(line_ends) // 3])).rounds.tolist() == told

    tree = xarray.open_datatree(run.path, engine="zarr", consolidated=False)
    assert tree["rounds"]["reason"].values.tolist() == run.rounds["reason"].tolist()
    reasons = json.loads(cli("info", run.path, "--json"))["reasons"]
    assert sum(reasons.values()) == len(told)


def test_photons_keep_their_channels_through_the_store():
    pixel, tick, channel = np.array([[0, 0, 0, 3], [7, 7, 9, 7], [0, 1, 1, 1]])
    photons = Photons(pixel, tick, np.array([1, 2, 3, 4]), Timebase(10), channel)
    frame = Frame(np.array([[6, 0], [0, 4]]), np.ones((2, 2)), 0.1, photons)
    header = RunHeader((2, 2), 1, "import", timebase=photons.timebase)
    two = replace(header, channels=(Channel("parallel"), Channel("crossed")))
    create_run(Path("two.zarr"), two, all_visits=[Visits.from_frame(frame, 0)] * 2)
    run = pimae.Run("two.zarr")
    read = run.frame().photons
    assert np.array_equal([read.pixel, read.tick, read.channel], [pixel, tick, channel])
    assert (read.count.tolist(), run.header.channels[1].name) == ([2, 4, 6, 8], "crossed")
    create_run(Path("one.zarr"), header)
    assert not Path("one.zarr/photons/channel").exists()

"""From what a user asks for to a scan's settings, with what earlier runs have to add."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pimae.bench.trust import require_trusted
from pimae.core.calibration import Calibration
from pimae.core.errors import InputError, SafetyError
from pimae.core.files import File
from pimae.core.messages import warn
from pimae.core.pattern import Pattern
from pimae.core.rig_file import RigFile
from pimae.core.settings import Region, ScanSettings
from pimae.core.store import Run, refuse_links
from pimae.core.visits import Visits
from pimae.formats.masks import read_mask
from pimae.scan.options import read_options, settings_of
from pimae.scan.recording import Recording
from pimae.scan.zooming import overview, zoomed_field

Fields = dict[str, Any]
Inputs = dict[str, np.ndarray]
_FREE_IN_A_ZOOM = {"zoom", "of", "shape", "dwell_s", "frames", "timing", "keep_tags"}


def new_scan(options: Mapping[str, Any]) -> Recording:
    """`options` are the arguments of `acquire`."""
    given = read_options(options)
    inputs: Inputs = {}
    if "mask" in given and "pattern" in given:
        raise InputError("--mask names the very pixels to scan; leave out --pattern")
    if "extend" in given:
        given, inputs = _extending(Run(given["extend"]), given)
    elif "zoom" in given or "of" in given:
        if not ("zoom" in given and "of" in given):
            raise InputError("--zoom and --of go together, as in --zoom 8,16,12x12 --of run.zarr")
        given, inputs = _zooming(Run(given["of"]), given)
    elif "replay" in given:
        source = Run(given["replay"])
        given = {"calibration": source.calibration()} | as_replayed(source, given)
    elif "calibration" not in given and "rig" in given and given["rig"].calibration:
        given["calibration"] = Calibration.of(given["rig"].calibration)
    if given.get("keep_tags"):
        given["timing"] = True
    if "mask" in given:
        inputs["mask"] = read_mask(Path(given["mask"]), given.get("shape"))
        given |= {"pattern": Pattern("raster"), "shape": inputs["mask"].shape}
    settings = ScanSettings(**given)
    return Recording(replace(settings, source_marks=_marks_of_sources(settings)), inputs)


def resumed_scan(run: Run, rig: File | None, wire_log: File | None) -> Recording:
    settings = settings_of(run)
    refuse_links(run.path)
    if settings.source_marks not in (None, _marks_of_sources(settings)):
        source = " or ".join(filter(None, (settings.replay, settings.extend)))
        raise InputError(f"{source} is no longer the run that {run.path} was begun from")
    given = read_options({"rig": rig, "wire_log": wire_log})
    settings = _going_on(settings, run, given.get("rig"))
    return Recording(replace(settings, wire_log=given.get("wire_log")), run.inputs())


def _marks_of_sources(settings: ScanSettings) -> list[str]:
    headers = [Run(path).header for path in (settings.replay, settings.extend) if path]
    return [f"{each.created} {each.shape} {each.scan and each.scan.seed}" for each in headers]


def _extending(earlier: Run, given: Fields) -> tuple[Fields, Inputs]:
    settings = settings_of(earlier)
    if given.keys() & settings.of_bench().keys() - {"rig"}:
        raise InputError(
            "--extend keeps the earlier run's bench, size, dwell and calibration; "
            "give only where to scan"
        )
    if "region" in given and (reached := reached_region(earlier)):
        boxes = np.array([reached, given["region"]])
        corner, far = boxes[:, :2].min(0), (boxes[:, :2] + boxes[:, 2:]).max(0)
        given = given | {"joint_region": (*corner.tolist(), *(far - corner).tolist())}
    return given | _going_on(settings, earlier, given.get("rig")).of_bench(), _inputs_of(earlier)


def reached_region(run: Run) -> Region | None:
    """What was measured, where that is not the whole frame. A stop may have cut it short."""
    if run.complete or run.last_frame or not run.visit_count:
        return run.header.region
    pixels = Visits(run.frame_rows(0)).pixels
    (top, left), (height, width) = pixels.min(0).tolist(), (np.ptp(pixels, 0) + 1).tolist()
    return top, left, height, width


def _zooming(parent: Run, given: Fields) -> tuple[Fields, Inputs]:
    settings = _going_on(settings_of(parent), parent, given.get("rig"))
    bench = settings.of_bench()
    if "simulator" in given:  # a run may hold more constants than were typed, such as its scene's
        given = given | {"simulator": settings.simulator | given["simulator"]}
    for name in given.keys() & bench.keys() - _FREE_IN_A_ZOOM:
        if given[name] != bench[name]:
            raise InputError(f"a zoom keeps the bench and scene of {parent.path}; leave out {name}")
    if "mask" in given:
        raise InputError("a zoom takes a --pattern, not a --mask")
    field = zoomed_field(settings, given["zoom"], given.get("shape"))
    inputs = _inputs_of(parent) | overview(parent, given["zoom"])
    return bench | {"frames": 1} | given | field, inputs


def _inputs_of(earlier: Run) -> Inputs:
    refuse_links(earlier.path)
    return {name: array for name, array in earlier.inputs().items() if name != "mask"}


def _going_on(settings: ScanSettings, run: Run, rig: RigFile | None) -> ScanSettings:
    """The run's own settings, unless its mirror may since have been given others."""
    if rig:
        if changed := rig.differences(settings.rig) if settings.rig else ["the whole bench"]:
            raise InputError(
                f"to go on with {run.path}, only how devices are reached may change, "
                f"but {rig.origin} changes {', '.join(changed)}"
            )
        return replace(settings, rig=rig)
    if settings.rig:
        require_trusted(settings.rig, run.path)
        if not settings.emulate and (changed := settings.rig.scanner_changes()):
            raise SafetyError(
                f"{settings.rig.origin} has changed {', '.join(changed)} since {run.path} was "
                "begun. If the old values still suit the mirror, give a file with them as --rig"
            )
    return settings


def as_replayed(source: Run, asked: Fields, by_time: bool = False) -> Fields:
    """`by_time` is that the replay will be judged by how long it takes."""
    header = source.header
    for name, recorded in (("shape", header.shape), ("frames", header.frames)):
        if asked.get(name, recorded) != recorded:
            raise InputError(f"a replay keeps the {name} of {source.path}, {recorded}")
    dwell = {"dwell_s": recorded_s} if (recorded_s := source.dwell_s) else {}
    if recorded_s and not math.isclose(asked.get("dwell_s", recorded_s), recorded_s):
        warn(f"a replay keeps the dwell of {source.path}, {recorded_s:g} s")
    if not dwell and "dwell_s" not in asked:
        known = asked.get("calibration") or source.calibration()
        if by_time or "budget_s" in asked or known.dead_time_s or known.dark_rate_hz:
            raise InputError(
                f"{source.path} has no dwell time, on which the bench time and the corrections of "
                "a replay depend; give it as --dwell",
                "dwell_s",
            )
        warn(f"{source.path} has no dwell time, so the replay states 10 ms; --dwell gives another")
    timing = asked.get("timing") or header.timebase is not None
    return asked | dwell | {"shape": header.shape, "frames": header.frames, "timing": timing}

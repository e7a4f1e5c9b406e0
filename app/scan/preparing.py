"""From what a user asks for to a scan's settings, with what earlier runs have to add."""

import logging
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
from pimae.core.store import Run, refuse_links
from pimae.formats.pictures import read_mask
from pimae.instrument.rig_file import RigFile
from pimae.scan.recording import Recording
from pimae.scan.settings import ScanSettings, read_options

log = logging.getLogger("pimae")


def new_scan(options: Mapping[str, Any]) -> Recording:
    """`options` are the arguments of `acquire`."""
    given = read_options(options)
    inputs: dict[str, np.ndarray] = {}
    if "mask" in given and "pattern" in given:
        raise InputError("--mask names the very pixels to scan; leave out --pattern")
    if "extend" in given:
        refuse_links((earlier := Run(given["extend"])).path)
        given = _on_the_bench_of(earlier, given)
        inputs = {name: array for name, array in earlier.inputs().items() if name != "mask"}
    elif "replay" in given:
        source = Run(given["replay"])
        given = {"calibration": Calibration.from_json(source.header.calibration)} | as_replayed(
            source, given
        )
    elif "calibration" not in given and "rig" in given and given["rig"].calibration:
        given["calibration"] = Calibration.of(given["rig"].calibration)
    if "mask" in given:
        inputs["mask"] = read_mask(Path(given["mask"]), given.get("shape"))
        given |= {"pattern": "raster", "shape": inputs["mask"].shape}
    settings = ScanSettings(**given)
    return Recording(replace(settings, source_marks=settings.marks_of_sources()), inputs)


def resumed_scan(run: Run, rig: File | None, wire_log: File | None) -> Recording:
    settings = ScanSettings.of(run)
    if settings.source_marks not in (None, settings.marks_of_sources()):
        source = " or ".join(filter(None, (settings.replay, settings.extend)))
        raise InputError(f"{source} is no longer the run that {run.path} was begun from")
    given = read_options({"rig": rig, "wire_log": wire_log})
    settings = _going_on(settings, run, given.get("rig"))
    return Recording(replace(settings, wire_log=given.get("wire_log")), run.inputs())


def _on_the_bench_of(earlier: Run, given: dict[str, Any]) -> dict[str, Any]:
    settings = ScanSettings.of(earlier)
    if given.keys() & settings.of_bench().keys() - {"rig"}:
        raise InputError(
            "--extend keeps the earlier run's bench, size, dwell and calibration; "
            "give only where to scan"
        )
    return given | _going_on(settings, earlier, given.get("rig")).of_bench()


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


def as_replayed(source: Run, asked: dict[str, Any]) -> dict[str, Any]:
    header = source.header
    for name, recorded in (("shape", header.shape), ("frames", header.frames)):
        if asked.get(name, recorded) != recorded:
            raise InputError(f"a replay keeps the {name} of {source.path}, {recorded}")
    dwell = {"dwell_s": recorded_s} if (recorded_s := source.dwell_s) else {}
    if recorded_s and not math.isclose(asked.get("dwell_s", recorded_s), recorded_s):
        log.warning("a replay keeps the dwell of %s, %g s", source.path, recorded_s)
    if not dwell and "dwell_s" not in asked:
        log.warning("%s has no dwell time, so 10 ms is assumed; --dwell gives another", source.path)
    timing = asked.get("timing") or header.timebase is not None
    return asked | dwell | {"shape": header.shape, "frames": header.frames, "timing": timing}

"""`acquire` and `resume`: from what the user asks for to a scan's settings."""

import logging
import math
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pimae.bench.plan import chosen_calibration, wire_logging
from pimae.core.calibration import Calibration
from pimae.core.errors import InputError, PimaeError, SafetyError
from pimae.core.files import File, as_typed, require_free
from pimae.core.frame import as_shape
from pimae.core.store import Run
from pimae.core.tables import whole
from pimae.formats.pictures import read_mask, read_scene
from pimae.instrument.rig_file import RigFile
from pimae.scan.recording import Recording
from pimae.scan.settings import ScanSettings
from pimae.sim import scenes

log = logging.getLogger("pimae")


def acquire(
    out: File = "run.zarr",
    *,
    pattern: str | None = None,
    size: int | tuple[int, int] | None = None,
    patch_px: int | None = None,
    dwell_s: float | None = None,
    frames: int | None = None,
    seed: int | None = None,
    region: tuple[int, int, int, int] | None = None,
    mask: File | None = None,
    budget_s: float | None = None,
    until_share: float | None = None,
    until_m: float | None = None,
    timing: bool = False,
    scene: File | None = None,
    simulator: Mapping[str, Any] | None = None,
    rig: File | None = None,
    emulate: bool = False,
    realtime: bool = False,
    replay: File | None = None,
    extend: File | None = None,
    calibration: Calibration | File | None = None,
    wire_log: File | None = None,
) -> Run:
    """Scan into a new run: on the rig if one is named, else on the simulator.

    The arguments are those of `pimae acquire`. Without a seed a random one is drawn and stored.
    """
    out = Path(out)
    require_free(out)
    if isinstance(mask, np.ndarray) or isinstance(scene, np.ndarray):
        raise InputError("a mask or a scene is a file; save the array with numpy.save")
    if mask and (pattern or budget_s):
        raise InputError("--mask names the very pixels to scan; leave out --pattern and --budget")
    where: dict[str, Any] = {
        "pattern": "raster" if mask else pattern or "random90",
        "patch_px": None if patch_px is None else whole("the patch size", patch_px, 1),
        "seed": secrets.randbelow(2**31) if seed is None else whole("the seed", seed, 0),
        "region": None if region is None else tuple(whole("a region", n, 0) for n in region),
        "budget_s": budget_s,
        "until_share": until_share,
        "until_m": until_m,
        "realtime": realtime,
    }
    bench: dict[str, Any] = {
        "shape": None if size is None else as_shape(size),
        "dwell_s": dwell_s,
        "frames": None if frames is None else whole("the number of frames", frames, 1),
        "timing": timing or None,
        "scene": scene and str(scene),
        "simulator": dict(simulator or {}) or None,
        "rig": rig and RigFile.load(Path(rig)),
        "emulate": emulate or None,
        "replay": replay and str(Path(replay).resolve()),
    }
    bench = {name: value for name, value in bench.items() if value is not None}
    if extend:
        if bench.keys() - {"rig"} or calibration:
            raise InputError(
                "--extend keeps the earlier run's bench, size, dwell and calibration; "
                "give only where to scan"
            )
        earlier = Run(extend)
        bench = vars(_going_on(ScanSettings.of(earlier), earlier, rig)) | {
            "extend": str(earlier.path.resolve())
        }
    elif replay:
        bench = as_replayed(Run(replay), bench)
    own_mask = read_mask(Path(mask), bench.get("shape")) if mask else None
    if own_mask is not None:
        bench["shape"] = own_mask.shape
    settings = ScanSettings(**bench | where)
    settings = replace(settings, source_marks=settings.marks_of_sources())

    if extend:
        used = Calibration.from_json(earlier.header.calibration)
        inputs = {name: array for name, array in earlier.inputs().items() if name != "mask"}
    else:
        used = chosen_calibration(calibration, settings.rig)
        if replay and not calibration:
            used = Calibration.from_json(Run(replay).header.calibration)
        inputs = scene_inputs(settings, used)
    if own_mask is not None:
        inputs["mask"] = own_mask
    recording = Recording(_within_budget(settings, used), inputs, used)
    with wire_logging(Path(wire_log) if wire_log else None), _resume_hint(out):
        recording.start(out)
    run = Run(out)
    if extend and not run.visits["round"].any():
        log.warning("nothing was added: give a --pattern that masks less than %s does", extend)
    return run


def resume(run: File, *, rig: File | None = None, wire_log: File | None = None) -> Run:
    """Finish an interrupted run with its own settings. `rig` may give devices new addresses."""
    stored = Run(run)
    settings = ScanSettings.of(stored)
    if stored.complete:
        log.warning("%s is complete already", stored.path)
        return stored
    if settings.source_marks not in (None, settings.marks_of_sources()):
        source = " or ".join(filter(None, (settings.replay, settings.extend)))
        raise InputError(f"{source} is no longer the run that {stored.path} was begun from")
    settings = _going_on(settings, stored, rig)
    recording = Recording(
        settings, stored.inputs(), Calibration.from_json(stored.header.calibration)
    )
    with wire_logging(Path(wire_log) if wire_log else None), _resume_hint(stored.path):
        recording.resume(stored.path)
    return Run(run)


def _going_on(settings: ScanSettings, run: Run, rig: File | None) -> ScanSettings:
    """The run's own settings, unless its mirror may since have been given others."""
    if rig:
        rig_file = RigFile.load(Path(rig))
        if changed := rig_file.differences(settings.rig) if settings.rig else ["the whole bench"]:
            raise InputError(
                f"to go on with {run.path}, only how devices are reached may change, "
                f"but {rig} changes {', '.join(changed)}"
            )
        return replace(settings, rig=rig_file)
    if settings.rig:
        settings.rig.require_harmless(run.path)
        if not settings.emulate and (changed := settings.rig.scanner_changes()):
            raise SafetyError(
                f"{settings.rig.origin} has changed {', '.join(changed)} since {run.path} was "
                "begun. If the old values still suit the mirror, give a file with them as --rig"
            )
    return settings


@contextmanager
def _resume_hint(path: Path) -> Iterator[None]:
    try:
        yield
    except (PimaeError, KeyboardInterrupt) as error:
        if path.exists() and not isinstance(error, InputError) and not (run := Run(path)).complete:
            error.add_note(
                f"{run.visit_count:,} pixels are saved. "
                f"To go on: pimae acquire --resume {as_typed(path)}"
            )
        raise


def as_replayed(source: Run, asked: dict[str, Any]) -> dict[str, Any]:
    header = source.header
    for name, recorded in (("shape", header.shape), ("frames", header.frames)):
        if asked.get(name, recorded) != recorded:
            raise InputError(f"a replay keeps the {name} of {source.path}, {recorded}")
    recorded_s = float(source.visits["dwell_s"][0]) if source.visit_count else math.nan
    dwell = {} if math.isnan(recorded_s) else {"dwell_s": recorded_s}
    if dwell and not math.isclose(asked.get("dwell_s", recorded_s), recorded_s):
        log.warning("a replay keeps the dwell of %s, %g s", source.path, recorded_s)
    if not dwell and "dwell_s" not in asked:
        log.warning("%s has no dwell time, so 10 ms is assumed; --dwell gives another", source.path)
    timing = asked.get("timing") or header.timebase is not None
    return asked | dwell | {"shape": header.shape, "frames": header.frames, "timing": timing}


def scene_inputs(settings: ScanSettings, calibration: Calibration) -> dict[str, np.ndarray]:
    """What a simulated run must keep, so that it resumes without the user's files."""
    plan = settings.bench_plan()
    if settings.replay or not plan.simulated:
        return {}
    view = plan.view(plan.aim(settings.shape, calibration, settings.half_span).grid)
    name = settings.scene or "letters"
    if Path(name).is_file() or (Path(name).suffix and not name.startswith("text:")):
        scene = scenes.from_pictures(view, *read_scene(Path(name)))
    else:
        scene = scenes.built_in(name, view, np.random.default_rng([settings.seed, *b"scene"]))
    response = plan.response()
    return {"scene_reflectivity": scene.reflectivity, "scene_range_m": scene.range_m} | (
        {} if response is None else {"response": response}
    )


def _within_budget(settings: ScanSettings, calibration: Calibration) -> ScanSettings:
    """Thin the pattern to fit, so that the time does not run out halfway down the frame."""
    if settings.budget_s is None:
        return settings
    plan, pattern = settings.bench_plan(), settings.scan_pattern
    aim = plan.aim(settings.shape, calibration, settings.half_span)
    cells = pattern.grid[0] * pattern.grid[1]
    spacing_px = math.sqrt(cells * pattern.patch_px**2 * settings.dwell_s / settings.budget_s)
    jump = np.array(
        [max(1, spacing_px * (4 if pattern.kind == "adaptive" else 1)) * aim.grid.pitch]
    )
    visit_s = settings.dwell_s + aim.waits_s(jump)[0] + plan.limits.travel_s(jump)[0]
    affordable = int(settings.budget_s / visit_s / pattern.patch_px**2)
    if affordable < 1:
        raise InputError("the time budget is too short for even one patch")
    if settings.extend:  # its pixels cost nothing
        affordable += Run(settings.extend).visit_count // settings.frames // pattern.patch_px**2
    if affordable >= pattern.cell_count:
        return settings
    kind = "coarse" if pattern.kind == "raster" else pattern.kind
    name = f"{kind}{100 * (1 - (affordable + 0.5) / cells):.8f}"
    log.warning(
        "the time budget allows %s pixels a frame, so the pattern is thinned",
        f"{affordable * pattern.patch_px**2:,}",
    )
    return replace(settings, pattern=name)

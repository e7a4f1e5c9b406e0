"""`reconstruct` for runs and `fill` for arrays."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from pimae.core.calibration import Calibration
from pimae.core.errors import InputError
from pimae.core.files import File
from pimae.core.frame import Frame, Reconstruction, Reconstructor
from pimae.core.store import Run, RunWriter, copy_run
from pimae.reconstruction.check import hold_out
from pimae.reconstruction.classical import ClassicalReconstructor
from pimae.reconstruction.pipeline import Pipeline, corrected

log = logging.getLogger("pimae")
_CHECKED_FRAMES = 8


def _path(file: File | None) -> Path | None:
    return Path(file) if file else None


def fill(
    counts: ArrayLike,
    mask: ArrayLike,
    *,
    method: str = "pimae",
    weights: File | None = None,
    device: str = "auto",
) -> Reconstruction:
    """Fill in one picture of counts (height, width). `mask` is True where it was scanned."""
    frame = Frame(np.asarray(counts), np.asarray(mask))
    if not frame.mask.any():
        raise InputError("the mask has no scanned pixel")
    return Pipeline(method, _path(weights), device=device)([frame])[0]


def reconstruct(
    run: File,
    *,
    method: str = "pimae",
    weights: File | None = None,
    depth_weights: File | None = None,
    calibration: Calibration | File | None = None,
    device: str = "auto",
    check: bool = False,
    out: File | None = None,
) -> Run:
    """Reconstruct every frame and store the result in the run, beside any earlier ones.

    `calibration` takes the place of the one that the run was acquired with.
    With `out`, the run is left alone and a new copy of it gets the result.
    """
    path = Run(run).path
    other = Calibration.of(calibration) if calibration else None
    pipeline = Pipeline(method, _path(weights), _path(depth_weights), device)
    path = copy_run(path, Path(out)) if out else path
    reconstruct_with(pipeline, path, other, check)
    return Run(path)


def reconstruct_with(
    pipeline: Pipeline, path: Path, calibration: Calibration | None, check: bool
) -> str:
    """Returns the name under which the result is stored."""
    with RunWriter.locked(path) as writer:
        run = writer.run
        if not run.visit_count:
            raise InputError(f"{path} has no scanned pixel to reconstruct from")
        if not run.complete:
            log.warning(
                "%s is unfinished; reconstructing from the %s pixels that it has",
                path,
                f"{run.visit_count:,}",
            )
        if calibration and run.header.source != "replay":
            calibration.warn_of_other_devices(run.header.devices)
        used = calibration or Calibration.from_json(run.header.calibration)
        if run.header.timebase:
            used.warn_of_other_period(run.header.timebase.period_ps)
        if (used.dead_time_s or used.dark_rate_hz) and run.dwell_s is None:
            log.warning(
                "%s has no dwell time, so dead time and dark counts are not corrected; "
                "import it with --dwell",
                path,
            )
        details: dict[str, Any] = pipeline.details(timed=run.header.timebase is not None)
        details["calibration"] = None if used == Calibration() else used.to_json()
        if check:
            details["check"] = _check(run, pipeline, used)
        return writer.add_reconstruction(details, _blocks(run, pipeline, used))


def _blocks(
    run: Run, pipeline: Pipeline, calibration: Calibration
) -> Iterator[list[Reconstruction]]:
    with tqdm(
        desc="reconstructing",
        total=run.header.frames,
        unit="frame",
        delay=1,
        leave=False,
        disable=None,
    ) as bar:
        for block in run.frame_blocks():
            yield pipeline([run.frame(index) for index in block], calibration)
            bar.update(len(block))


def _check(run: Run, pipeline: Pipeline, calibration: Calibration) -> dict[str, dict[str, float]]:
    reached = np.unique(run.visits["frame"])
    chosen = reached[:: -(-len(reached) // _CHECKED_FRAMES)]
    methods: dict[str, Reconstructor] = {
        name: ClassicalReconstructor(name) for name in ("biharmonic", "smooth")
    }
    frames = [corrected(run.frame(int(index)), calibration) for index in chosen]
    return hold_out(frames, {pipeline.method: pipeline.intensity} | methods)

"""Where a run's beams went, and the 3D points that follow from its depth."""

from dataclasses import replace

import numpy as np

from pimae.core.calibration import Calibration
from pimae.core.cloud import Cloud
from pimae.core.errors import InputError
from pimae.core.geometry import Aim, Grid, tangent_per_px
from pimae.core.store import Run
from pimae.reconstruction.points.back_projection import back_project, even_tangents


def is_mapped(run: Run, name: str | None) -> bool:
    """Whether a geometry calibration went into that reconstruction, by default the latest."""
    return "tangent_x_terms" in (run.details(name).get("calibration") or {})


def field_is_known(run: Run, name: str | None, field_deg: float | None = None) -> bool:
    mapped = run.header.source not in ("import", "replay") and is_mapped(run, name)
    return bool(field_deg is not None or run.header.tangent_per_px or mapped)


def range_is_relative(run: Run, name: str | None) -> bool:
    """Whether that reconstruction, by default the latest, had no calibrated time zero."""
    return "time_zero_ps" not in (run.details(name).get("calibration") or {})


def beam_tangents(
    run: Run, name: str | None = None, field_deg: float | None = None
) -> tuple[np.ndarray, float]:
    """On a wall 1 m away: where each pixel's beam lands (height, width, 2), and its width."""
    if not field_is_known(run, name, field_deg):
        raise InputError(
            f"the field of view of {run.path} is not known, and points need it. Give it in degrees "
            "as --field, here or to `pimae import`, or calibrate the rig's geometry",
            "field_deg",
        )
    imported = run.inputs() if run.header.source == "import" else {}
    if field_deg is None and "beam_tangents" in imported:
        return imported["beam_tangents"], run.header.tangent_per_px or 0
    shape = run.header.shape
    applied = Calibration.from_json(run.details(name).get("calibration"))
    grid = run.header.grid or Grid(shape, 1)
    replayed = run.header.source == "replay"
    if applied.tangent_x_terms and run.header.grid and field_deg is None and not replayed:
        acquired = run.calibration()
        scale = run.header.tangent_per_px and np.degrees(
            np.arctan(run.header.tangent_per_px / grid.pitch)
        )
        pixels = np.indices(shape).reshape(2, -1).T
        tangents = applied.tangents(Aim(grid, 0, scale, acquired).commands(pixels))
        return tangents.reshape(*shape, 2), grid.pitch * (
            Aim(grid, 0, None, applied).tangent_per_command or 0
        )
    if (turn_deg := run.header.degrees_per_command) and field_deg is None:
        commands = grid.positions(np.indices(shape).reshape(2, -1).T).reshape(*shape, 2)
        return np.tan(np.radians(commands * turn_deg)), run.header.tangent_per_px or 0
    step = (
        (run.header.tangent_per_px or 0) if field_deg is None else tangent_per_px(field_deg, shape)
    )
    return even_tangents(shape, step) + np.multiply(grid.centre, step / grid.pitch), step


def run_cloud(
    run: Run, frame: int = 0, name: str | None = None, field_deg: float | None = None
) -> Cloud:
    if run.header.timebase is None:
        raise InputError(
            f"{run.path} has no photon timing, and so no points; acquire with --timing"
        )
    result = run.reconstruction(frame, name)
    cloud = back_project(result, run.frame(frame).mask, *beam_tangents(run, name, field_deg))
    relative = {"range_is_relative": True} if range_is_relative(run, name) else {}
    return replace(cloud, notes=run.header.notes | relative)

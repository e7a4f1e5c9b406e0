"""`export`: a run as arrays, pictures, a table or points."""

from collections.abc import Container, Iterable
from pathlib import Path

import numpy as np

from pimae.core.checks import unknown, whole
from pimae.core.errors import InputError
from pimae.core.files import File, discard_leftovers, new_path
from pimae.core.messages import inform, warn
from pimae.core.store import Run
from pimae.core.visits import VISIT
from pimae.files.npz_export import export_npz
from pimae.files.tag_export import export_ptu
from pimae.formats import cloud_writing, picture_writing
from pimae.reconstruction.points.run_geometry import range_is_relative, run_cloud
from pimae.reports import arrays
from pimae.reports.rulers import Ruler

_PICTURE_SUFFIXES = (".png", ".gif", ".tif", ".tiff")
_FIGURE_SUFFIXES = (".pdf", ".svg")
_FRAMES_TO_TIME = 64


def export(
    run: File,
    file: File,
    *,
    layer: str | None = None,
    frame: int | None = None,
    reconstruction: str | None = None,
    field_deg: float | None = None,
) -> Path:
    """Write a run to a new file, in the format that the file's suffix names.

    Parameters
    ----------
    run : Run or path
        The run.
    file : path
        The new file. An .npz holds all arrays, and a .csv the table of visits. A .tif, .png or .gif
        holds one layer, pixel for pixel. A .pdf or .svg is a figure with axes and a colour bar.
        A .ply, .las or .laz holds 3D points in metres. A .ptu holds the time tags of a run that
        keeps them, and so does its .npz.
    layer : str, optional
        What a picture or a figure shows, such as "intensity_std". "overview" is the figure of all
        layers. Without it, that is the first of "depth_m", "intensity" and "counts" that the run
        has.
    frame : int, optional
        One frame, from 0. Without it, all are written, but only the first to a .png, a figure or a
        file of points.
    reconstruction : str, optional
        A name from `Run.reconstructions`. Without it, the latest is taken.
    field_deg : float, optional
        The field of view across the longer side, in degrees, in place of the run's own.

    Returns
    -------
    pathlib.Path
        The new file.

    Raises
    ------
    InputError
        If `file` exists, its suffix is unknown, or the run lacks what is asked for.

    Examples
    --------
    >>> run = pimae.acquire("run.zarr", size=16)
    >>> file = pimae.export(run, "scan.npz")
    >>> with np.load(file) as arrays:
    ...     print(arrays["counts"].shape)  # frames, height, width
    (1, 16, 16)
    """
    run, file = Run(run), Path(file)
    suffix = file.suffix.lower()
    discard_leftovers(file)
    if frame is not None:
        run.require_frame(frame := whole("the frame", frame, 0))
    if reconstruction and suffix == ".csv":
        warn("a CSV holds the visits alone, so --reconstruction is unused")
    if suffix in _FIGURE_SUFFIXES or (layer == "overview" and suffix == ".png"):
        _figure(run, file, layer, frame or 0, reconstruction, field_deg)
        return file
    if layer and suffix not in _PICTURE_SUFFIXES:
        raise InputError(
            "--layer chooses what a picture or a figure shows; other formats hold everything"
        )
    every = frame is None and suffix != ".png"
    frames = range(run.dense_frames) if every else range(frame or 0, (frame or 0) + 1)
    with new_path(file) as scratch:
        if suffix == ".npz":
            export_npz(run, scratch, frames, reconstruction, field_deg)
        elif suffix == ".ptu":
            export_ptu(run, scratch, frames)
        elif suffix in _PICTURE_SUFFIXES:
            _pictures(run, scratch, layer, frames, reconstruction, field_deg)
        elif suffix == ".csv":
            _visits(scratch, run.visit_blocks() if frame is None else [run.frame_rows(frame)])
        elif suffix in cloud_writing.WRITTEN_SUFFIXES:
            cloud_writing.write_cloud(scratch, run_cloud(run, frames[0], reconstruction, field_deg))
        else:
            raise InputError(
                f"cannot export to {file}: end it in .npz, .tif, .png, .gif, .pdf, .svg, .csv, "
                ".ptu, .ply, .las or .laz"
            )
    return file


def _visits(path: Path, blocks: Iterable[np.ndarray]) -> None:
    with path.open("w", encoding="ascii") as file:
        file.write(",".join(VISIT.names or ()) + "\n")
        for rows in blocks:
            np.savetxt(file, rows, "%s", ",")


def _main_layer(layers: Container[str]) -> str:
    return next((each for each in ("depth_m", "intensity") if each in layers), "counts")


def _figure(
    run: Run, path: Path, layer: str | None, frame: int, name: str | None, field_deg: float | None
) -> None:
    from pimae.reports import figures
    from pimae.reports.run_figure import FrameFigures

    figures.require_savable(path)
    frame_figures = FrameFigures(run, name, frame, field_deg)
    layer = layer or _main_layer(frame_figures.panels)
    figures.save(frame_figures.figure(layer), path)
    inform(f"the figure shows {layer}")


def _pictures(
    run: Run,
    path: Path,
    layer: str | None,
    frames: range,
    name: str | None,
    field_deg: float | None,
) -> None:
    made = arrays.pictures(run, frames, name)
    stacks = {key: each for key, each in arrays.measured(run, frames).items() if not each.further}
    stacks |= {"counts": arrays.counts_or_nan(run, frames)} | made
    layer = layer or _main_layer(stacks)
    if layer == "exposure_s" and layer not in stacks:
        raise InputError(f"the exposure of {run.path} is not known; import it with --dwell")
    if layer not in stacks:
        raise unknown(
            "layer" if made else "layer of a run that is not reconstructed:", layer, stacks
        )
    inform(f"the picture shows {layer}")
    write_stack(run, path, stacks[layer], name, field_deg)


def write_stack(
    run: Run, path: Path, stack: arrays.Stack, name: str | None, field_deg: float | None = None
) -> None:
    """As a picture file, with the run's notes and the scale of its reconstruction `name`."""
    notes = run.header.notes
    unit, from_zero = stack.layer.unit, stack.layer.display.from_zero
    if unit == "m" and range_is_relative(run, name):
        notes |= {"range_is_relative": True}
    if path.suffix.lower() == ".png":
        picture_writing.write_png(path, stack, from_zero, notes)
    elif path.suffix.lower() == ".gif":
        picture_writing.write_gif(path, stack, from_zero, notes, _frame_time_s(run))
    else:
        pixel_deg = Ruler.of(run, name, field_deg).pixel_deg
        picture_writing.write_tiff(path, stack, notes, _frame_time_s(run), unit, pixel_deg)


def _frame_time_s(run: Run) -> float | None:
    """The typical time from the start of one frame to that of the next, among the first ones."""
    firsts = np.unique(run.totals.frame_starts)[:-1][:_FRAMES_TO_TIME]
    starts_s = [run.column("visits", "time_s", first, first + 1)[0] for first in firsts]
    typical_s = float(np.median(np.diff(starts_s))) if len(starts_s) > 1 else 0
    return typical_s if typical_s > 0 else None

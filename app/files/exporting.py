"""`export`: a run as arrays, pictures, a table or points."""

import logging
from pathlib import Path

import numpy as np

from pimae.core.errors import InputError
from pimae.core.files import File, new_path
from pimae.core.store import Run
from pimae.core.tables import unknown, whole
from pimae.formats import cloud_writing, pictures
from pimae.reconstruction.run_points import run_cloud

log = logging.getLogger("pimae")


def export(
    run: File,
    file: File,
    *,
    layer: str | None = None,
    frame: int | None = None,
    reconstruction: str | None = None,
    field_deg: float | None = None,
) -> Path:
    """Write a new file, in the format that its suffix names."""
    run, file = Run(run), Path(file)
    suffix = file.suffix.lower()
    if frame is not None:
        run.require_frame(frame := whole("the frame", frame, 0))
    if reconstruction and suffix == ".csv":
        log.warning("a CSV holds the visits alone, so --reconstruction is unused")
    if layer and suffix not in (".png", ".tif", ".tiff"):
        raise InputError("--layer chooses what a PNG or TIFF shows; other formats hold everything")
    with new_path(file) as scratch:
        if suffix == ".npz":
            with scratch.open("wb") as opened:
                np.savez(opened, **_arrays(run, reconstruction, frame), **_photons(run, frame))  # type: ignore[arg-type]
        elif suffix in (".png", ".tif", ".tiff"):
            _picture(
                run, scratch, layer, (frame or 0) if suffix == ".png" else frame, reconstruction
            )
        elif suffix == ".csv":
            visits = run.visits if frame is None else run.frame_visits(frame).rows
            np.savetxt(
                scratch, visits, "%s", ",", header=",".join(visits.dtype.names or ()), comments=""
            )
        elif suffix in cloud_writing.WRITTEN_SUFFIXES:
            cloud_writing.write_cloud(
                scratch, run_cloud(run, frame or 0, reconstruction, field_deg)
            )
        else:
            raise InputError(
                f"cannot export to {file}: end it in .npz, .tif, .png, .csv, .ply, .las or .laz"
            )
    return file


def _arrays(run: Run, name: str | None, frame: int | None) -> dict[str, np.ndarray]:
    chosen = slice(0, run.header.frames) if frame is None else slice(frame, frame + 1)
    shape = (chosen.stop - chosen.start, *run.header.shape)
    counts, mask = np.zeros(shape, np.int64), np.zeros(shape, bool)
    rows = run.visits[(run.visits["frame"] >= chosen.start) & (run.visits["frame"] < chosen.stop)]
    where = rows["frame"] - chosen.start, rows["row"], rows["column"]
    counts[where], mask[where] = rows["counts"], True
    if name or run.latest_reconstruction():
        return {"counts": counts, "mask": mask, **run.layers(name, chosen)}
    if run.reconstructions():
        log.warning(
            "%s has grown since it was reconstructed, so only its counts are exported", run.path
        )
    return {"counts": counts, "mask": mask}


def _photons(run: Run, frame: int | None) -> dict[str, np.ndarray]:
    """In the form that `import` reads."""
    if run.header.timebase is None:
        return {}
    times = []
    for index in range(run.header.frames) if frame is None else [frame]:
        photons = run.frame(index).photons
        assert photons is not None
        order = np.lexsort((photons.tick, photons.pixel))
        smallest = np.promote_types(np.min_scalar_type(photons.tick.max(initial=0)), np.int32)
        times.append(photons.tick[order].astype(smallest).repeat(photons.count[order]))
    timebase, dwell_s = run.header.timebase, run.visits["dwell_s"].max(initial=0)
    known = {"tick_ps": timebase.tick_ps, "period_ps": timebase.period_ps or 0, "dwell_s": dwell_s}
    return {"times": np.concatenate(times)} | {k: np.array(v) for k, v in known.items() if v > 0}


def _picture(run: Run, path: Path, layer: str | None, frame: int | None, name: str | None) -> None:
    arrays = _arrays(run, name, frame)
    layer = layer or next(
        choice for choice in ("depth_m", "intensity", "counts") if choice in arrays
    )
    if layer not in arrays:
        raise unknown(
            "layer" if len(arrays) > 2 else "layer of a run that is not reconstructed:",
            layer,
            arrays,
        )
    log.info("the picture shows %s", layer)
    if path.suffix.lower() == ".png":
        pictures.write_png(path, arrays[layer][0], from_zero=not layer.endswith("depth_m"))
    else:
        pictures.write_tiff(
            path,
            np.where(arrays["mask"], arrays[layer], np.nan) if layer == "counts" else arrays[layer],
        )

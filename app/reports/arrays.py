"""A run's frames as dense arrays, plain or with xarray's labels."""

import logging
from collections.abc import Iterable
from typing import Any

import numpy as np

from pimae.core.errors import import_extra
from pimae.core.frame import Frame
from pimae.core.store import Run
from pimae.reports.rulers import Ruler

log = logging.getLogger("pimae")
_NAMES_AND_UNITS = {
    "counts": ("photons counted", "counts"),
    "mask": ("scanned", None),
    "exposure_s": ("exposure", "s"),
    "intensity": ("expected counts in one dwell", "counts"),
    "intensity_std": ("standard deviation of the intensity", "counts"),
    "signal": ("counts from the surface in one dwell", "counts"),
    "depth_m": ("range", "m"),
    "depth_std_m": ("standard deviation of the range", "m"),
    "second_depth_m": ("range of the second return", "m"),
}


def measured(run: Run, frames: Iterable[Frame], number: int) -> dict[str, np.ndarray]:
    """Counts, mask and, where it is known, exposure: each (frames, height, width)."""
    shape = (number, *run.header.shape)
    arrays = {"counts": np.zeros(shape, np.int64), "mask": np.zeros(shape, bool)}
    if run.dwell_s:
        arrays["exposure_s"] = np.zeros(shape)
    for place, frame in enumerate(frames):
        for name, stack in arrays.items():
            stack[place] = getattr(frame, name)
    return arrays


def reconstructed(run: Run, frames: range, name: str | None) -> dict[str, np.ndarray]:
    if name or run.latest_reconstruction():
        layers = run.layers(name, slice(frames.start, frames.stop))
        return {layer: _padded(stack, len(frames)) for layer, stack in layers.items()}
    if run.reconstructions():
        log.warning(
            "%s has grown since it was reconstructed, so only its counts are exported", run.path
        )
    return {}


def _padded(stack: np.ndarray, frames: int) -> np.ndarray:
    """A scan may have gone on since it was reconstructed."""
    lacking = [(0, frames - len(stack)), (0, 0), (0, 0)]
    return np.pad(stack, lacking, constant_values=np.nan) if frames > len(stack) else stack


def _attributes(long_name: str, units: str | None) -> dict[str, str]:
    return {"long_name": long_name} | ({"units": units} if units else {})


def _coordinates(run: Run, name: str | None) -> dict[str, Any]:
    ruler, (height, width) = Ruler.of(run, name), run.header.shape
    x, y = ("angle to the right", "angle upwards") if ruler.in_degrees else ("column", "row")
    units = "degrees" if ruler.in_degrees else "pixels"
    times_s = np.full(run.dense_frames, np.nan)
    for index in range(run.last_frame + 1):
        if len(rows := run.frame_rows(index)):
            times_s[index] = rows["time_s"][-1]
    return {
        "frame": np.arange(run.dense_frames),
        "y": ("y", ruler.y, _attributes(y, units)),
        "x": ("x", ruler.x, _attributes(x, units)),
        "row": ("y", np.arange(height)),
        "column": ("x", np.arange(width)),
        "time_s": ("frame", times_s, _attributes("bench time at the frame's end", "s")),
    }


def dataset(run: Run, name: str | None) -> Any:
    """Its attributes are plain text and numbers, which netCDF can hold."""
    xarray = import_extra("xarray", "Run.to_xarray")
    header, frames = run.header, range(run.dense_frames)
    layers = reconstructed(run, frames, name)
    layers = measured(run, map(run.frame, frames), len(frames)) | layers
    layers["counts"] = np.where(layers["mask"], layers["counts"], np.nan)
    name = name or run.latest_reconstruction()
    facts = {
        "source": header.source,
        "created": header.created,
        "dwell_s": run.dwell_s,
        "reconstruction": name,
        "note": header.settings.get("note"),
        **{f"tag_{key}": value for key, value in (header.settings.get("tags") or {}).items()},
    }
    return xarray.Dataset(
        {
            layer: (("frame", "y", "x"), stack, _attributes(*_NAMES_AND_UNITS[layer]))
            for layer, stack in layers.items()
        },
        _coordinates(run, name),
        {key: value for key, value in facts.items() if value is not None},
    )

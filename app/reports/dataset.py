"""A run as an xarray Dataset."""

import json
import re
from typing import Any

import numpy as np

from pimae.core.errors import import_extra
from pimae.core.store import Run
from pimae.reconstruction.points.run_geometry import range_is_relative
from pimae.reports.arrays import channel_names, counts_or_nan, measured, reconstructed
from pimae.reports.rulers import Ruler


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
    coordinates = {
        "frame": np.arange(run.dense_frames),
        "y": ("y", ruler.y, _attributes(y, units)),
        "x": ("x", ruler.x, _attributes(x, units)),
        "row": ("y", np.arange(height)),
        "column": ("x", np.arange(width)),
        "time_s": ("frame", times_s, _attributes("bench time at the frame's end", "s")),
    }
    if names := channel_names(run):
        coordinates |= {"channel": np.arange(len(names)), "channel_name": ("channel", names)}
    return coordinates


def _tags(tags: dict[str, str]) -> dict[str, str]:
    """netCDF allows few characters in a name, so `tags` has them all as they were typed."""
    plain = {
        f"tag_{key}": text for key, text in tags.items() if re.fullmatch(r"[\w.+-]{1,60}", key)
    }
    return plain | ({"tags": json.dumps(tags, ensure_ascii=False)} if tags else {})


def _storable(value: object) -> object:
    """netCDF ends a text at a zero byte."""
    return value.replace("\0", "\\x00") if isinstance(value, str) else value


def dataset(run: Run, name: str | None) -> Any:
    """Its attributes are text and numbers, which netCDF can hold."""
    xarray = import_extra("xarray", "Run.to_xarray")
    header, frames = run.header, range(run.dense_frames)
    stacks = measured(run, frames) | reconstructed(run, frames, name)
    stacks["counts"] = counts_or_nan(run, frames)
    name = name or run.latest_reconstruction()
    facts = {
        "source": header.source,
        "created": header.created,
        "dwell_s": run.dwell_s,
        "reconstruction": name,
        "range_is_relative": int(range_is_relative(run, name)) if "returns_m" in stacks else None,
        "note": header.note,
        **_tags(header.tags),
    }
    variables = {
        key: (
            ("frame", *each.further, "y", "x"),
            each.whole(),
            _attributes(each.layer.meaning or each.layer.display.quantity, each.layer.unit),
        )
        for key, each in stacks.items()
    }
    known = {key: _storable(value) for key, value in facts.items() if value is not None}
    found = xarray.Dataset(variables, _coordinates(run, name), known)
    if "channel_counts" in found:
        found["channel_counts"] = found["channel_counts"].where(found["mask"])
    return found

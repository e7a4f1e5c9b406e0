"""Point clouds as tables: which columns are the coordinates."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pimae.core.cloud import MAX_POINTS, Cloud, finite_cloud, require_few_points
from pimae.core.errors import InputError
from pimae.core.messages import inform
from pimae.formats.cloud_units import METRES, in_degrees, metres_in, unit_in_comments
from pimae.formats.matrices import is_numbered
from pimae.formats.text_tables import MAX_BYTES, Table, read_table

_AXIS_NAMES = (
    ("x", "easting", "east", "e", "points:0"),
    ("y", "northing", "north", "n", "points:1"),
    ("z", "elevation", "height", "altitude", "h", "points:2"),
)
_ANGLES = ("lat", "latitude", "lon", "long", "longitude", "azimuth", "theta", "phi")
_PTS_FIELDS = {
    4: ["intensity"],
    6: ["red", "green", "blue"],
    7: ["intensity", "red", "green", "blue"],
}
_MOST_COLUMNS = 63
_MOST_UNNAMED_PARTS = 64  # more would be an intensity or a colour
_SHORTEST_LINE = len("0 0 0\n")
_BYTES_AT_ONCE = 2**22


def number_fields(names: Iterable[str], column: Callable[[str], Any]) -> dict[str, np.ndarray]:
    """All that are one number a point. CloudCompare puts `scalar_` before their names."""
    columns = {name: np.asarray(column(name)) for name in names}
    return {
        name.removeprefix("scalar_"): values.reshape(-1)
        for name, values in columns.items()
        if re.fullmatch(r"(?![xyzXYZ]$)\w.*", name)
        and values.dtype.kind in "iuf"
        and values.size == len(values)
    }


def require_all(path: Path, found: int, promised: int, what: str = "points") -> None:
    if found < promised:
        raise InputError(f"{path} is cut short: it has {found:,} of its {promised:,} {what}")


def require_rows_of_points(path: Path, shape: tuple[int, ...]) -> None:
    """One that is too wide is a picture, or turned over."""
    if len(shape) != 2 or not 3 <= shape[1] <= _MOST_COLUMNS:
        raise InputError(
            f"{path} should be up to {MAX_POINTS:,} rows of x, y, z, but its shape is {shape}"
        )


def without_running_number(path: Path, values: np.ndarray) -> np.ndarray:
    """Such numbers are whole and all differ, also where points were deleted or sorted."""
    first = values[:, 0]
    if len(first) < 3 or not np.isfinite(first).all() or (first % 1).any():
        return values
    if values.shape[1] == 3 or len(np.unique(first)) < len(first):
        return values
    if (np.abs(np.modf(values[:, 1:4])[0]) > 0).any(0).all():
        inform(f"the first column of {path} is a running number, as the next three have fractions")
        return values[:, 1:]
    if (np.diff(first) == 1).all():
        raise InputError(
            f"the first column of {path} counts up. Save it as a table whose header begins with "
            "id,x,y,z if that is a running number, or with x,y,z if it is x"
        )
    return values


def _refuse_too_many_lines(path: Path) -> None:
    """Counting them takes a second a gigabyte, and no memory."""
    if not _SHORTEST_LINE * MAX_POINTS <= path.stat().st_size <= MAX_BYTES:
        return
    with path.open("rb") as file:
        head = file.read(2**16).replace(b"\0", b"").splitlines()[:-1]
        numbers = re.compile(rb'[\s"]*[-+.\d]\S*[\s,;|]+"?[-+.\d]')
        points = -sum(bool(line.strip()) and not numbers.match(line) for line in head)
        file.seek(0)
        for block in iter(partial(file.read, _BYTES_AT_ONCE), b""):
            codes = np.frombuffer(block.replace(b"\0", b""), np.uint8)  # UTF-16 has zeros between
            ends = (codes == ord("\n")) | (codes == ord("\r"))
            points += int(np.count_nonzero(ends[1:] > ends[:-1]))
            if points > MAX_POINTS:
                raise InputError(f"{path} has more than {MAX_POINTS:,} points, which is the limit")


def _by_names(table: Table, unit_m: float | None) -> Cloud:
    xyz = np.stack([table.column(*names) for names in _AXIS_NAMES], 1)
    axes = [table.find(*names) or 0 for names in _AXIS_NAMES]
    units = [table.unit(index) for index in axes]
    stated = next(filter(None, units), unit_in_comments("\n".join(table.heading)))
    xyz *= unit_m or np.array([metres_in(table.path, each or stated) for each in units])
    header = next(row for row in table.headers if len({row[index] for index in axes}) == 3)
    rest = {name: table.values[:, n] for n, name in enumerate(header) if n not in axes}
    return finite_cloud(xyz, number_fields(rest, rest.__getitem__))


def _require_counted(table: Table) -> None:
    """A PTS file has the number of points above each of its scans."""
    for promised, found in table.counted:
        require_all(table.path, found, promised)
        if found > promised and table.path.suffix.lower() == ".pts":
            raise InputError(f"a scan in {table.path} has {found:,} points, but says {promised:,}")


def _unnamed_fields(table: Table, values: np.ndarray, in_a_set: bool) -> dict[str, np.ndarray]:
    if table.counted:
        return dict(zip(_PTS_FIELDS.get(values.shape[1], ()), values[:, 3:].T, strict=False))
    # ShapeNetPart's layout: the point, perhaps its normal, and last its part.
    normals = values.shape[1] == 7 and np.nanmax(np.abs(values[:, 3:6])) <= 1.01
    laid_out = in_a_set and (normals or values.shape[1] == 4)
    labelled = laid_out and np.isin(values[:, -1], range(_MOST_UNNAMED_PARTS)).all()
    return {"part": values[:, -1].astype(np.int32)} if labelled else {}


def read_cloud_table(path: Path, unit_m: float | None, in_a_set: bool) -> Cloud:
    _refuse_too_many_lines(path)
    table = read_table(path, empty_is_nan=True, counted=True)
    values = table.values
    require_few_points(path, len(values))
    _require_counted(table)
    # Two are enough to show that the columns go by name, and so that the third is amiss.
    if sum(table.find(*names) is not None for names in _AXIS_NAMES) >= 2:
        return _by_names(table, unit_m)
    if table.find(*_ANGLES) is not None and not unit_m:
        raise in_degrees(path)
    require_rows_of_points(path, values.shape)
    names = (
        table.headers[-1]
        if table.titles and not any(table.titles[-1][table.used[-1] + 1 :])
        else []
    )
    if names and names[0] == "" and not (values[:, 0] % 1).any():  # an index
        values, names = values[:, 1:], names[1:]
        require_rows_of_points(path, values.shape)
    elif not table.counted:
        values = without_running_number(path, values)
    if names and values.shape[1] > 3 and not is_numbered(names):
        raise InputError(
            f"{path} has the columns {', '.join(names)}; name its coordinates x, y and z, or "
            "delete that line if they are the first three"
        )
    unit_m = unit_m or METRES[unit_in_comments("\n".join(table.heading))]
    return finite_cloud(values[:, :3] * unit_m, _unnamed_fields(table, values, in_a_set))

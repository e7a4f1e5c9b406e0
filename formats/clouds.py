"""Reading point clouds."""

import io
import logging
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from pimae.core.cloud import MAX_POINTS, Cloud, finite_cloud
from pimae.core.errors import InputError, import_extra
from pimae.formats.reading import reading
from pimae.formats.text_tables import read_table

_AXIS_NAMES = (
    ("x", "easting", "east", "e", "points:0"),
    ("y", "northing", "north", "n", "points:1"),
    ("z", "elevation", "height", "altitude", "h", "points:2"),
)
_ABOUT_AN_AXIS = re.compile(r"^(pos(ition)?|point|coord)[ ._]|[ ._](coord(inate)?|pos|[mcuµ]?m)$")
_MOST_COLUMNS = 63
_MOST_UNNAMED_PARTS = 64  # more would be an intensity or a colour
_LONGEST_PLY_HEADER = 2**16


def _require_all(path: Path, found: int, promised: int, what: str = "points") -> None:
    if found < promised:
        raise InputError(f"{path} is cut short: it has {found:,} of its {promised:,} {what}")


def _fields(names: Iterable[str], column: Callable[[str], Any]) -> dict[str, np.ndarray]:
    """All that are one number a point. CloudCompare puts `scalar_` before their names."""
    columns = {name: np.asarray(column(name)) for name in names}
    return {
        name.removeprefix("scalar_"): values.reshape(-1)
        for name, values in columns.items()
        if re.fullmatch(r"(?![xyzXYZ]$)\w.*", name)  # pypcd4 gives padding a name of symbols
        and values.dtype.kind in "iuf"
        and values.size == len(values)
    }


def _triangles(polygons: Iterable[Sequence[int]]) -> np.ndarray | None:
    fans = [(each[0], each[k], each[k + 1]) for each in polygons for k in range(1, len(each) - 1)]
    return np.array(fans, np.intp) if fans else None


def _read_las(path: Path) -> Cloud:
    with import_extra("laspy", f"reading {path}").open(path) as file:
        if (promised := file.header.point_count) > MAX_POINTS:
            raise InputError(f"{path} has {promised:,} points; the limit is {MAX_POINTS:,}")
        points = file.read()
    _require_all(path, len(xyz := points.xyz), promised)
    own = list(points.point_format.extra_dimension_names)
    standard = [
        name for name in points.point_format.standard_dimension_names if np.any(points[name])
    ]
    return replace(finite_cloud(xyz, _fields(standard + own, points.__getitem__)), las_source=path)


def _read_pcd(path: Path) -> Cloud:
    cloud = import_extra("pypcd4", f"reading {path}").PointCloud.from_path(path)
    _require_all(path, len(xyz := cloud.numpy(("x", "y", "z"))), cloud.metadata.points)
    return finite_cloud(xyz, _fields(cloud.fields, cloud.pc_data.__getitem__))


def _read_ply(path: Path) -> Cloud:
    from trimesh.exchange.ply import load_ply

    with path.open("rb") as file:
        header = file.read(_LONGEST_PLY_HEADER).partition(b"end_header")[0]
        file.seek(0)
        source: BinaryIO = file
        # trimesh stumbles over comments that are not UTF-8, and over elements without members.
        odd = rb"(?m)^(comment.*[\x80-\xff].*\n|element \w+ 0\s*\n(property.*\n)*)"
        if (mended := re.sub(odd, b"", header)) != header:
            source = io.BytesIO(file.read().replace(header, mended, 1))
        loaded = load_ply(source, fix_texture=False, skip_materials=True)
    if not len(xyz := loaded.get("vertices", ())):
        return Cloud(np.empty((0, 3)))
    elements = loaded["metadata"]["_ply_raw"]
    _require_all(path, len(xyz), (vertex := elements["vertex"])["length"])
    _require_all(
        path, len(loaded.get("faces", ())), elements.get("face", {}).get("length", 0), "faces"
    )
    fields = _fields(vertex["properties"], vertex["data"].__getitem__)
    return finite_cloud(xyz, fields, _triangles(loaded["faces"]) if "faces" in loaded else None)


def _read_off(path: Path) -> Cloud:
    """Some files run their counts on from the word OFF, without a space."""
    text = re.sub(r"#.*", "", path.read_text(encoding="utf-8-sig"))
    counts, *lines = filter(str.strip, text.partition("OFF")[2].splitlines())
    points, faces = map(int, counts.split()[:2])
    _require_all(path, len(lines), points)
    _require_all(path, len(lines) - points, faces, "faces")
    rows = (line.split() for line in lines[points : points + faces])
    polygons = ([int(index) for index in row[1 : 1 + int(row[0])]] for row in rows)
    xyz = np.loadtxt(lines[:points], usecols=range(3), ndmin=2)
    return finite_cloud(xyz, {}, _triangles(polygons))


def _from_columns(path: Path, values: np.ndarray, fields: dict[str, np.ndarray]) -> Cloud:
    too_wide = not fields and values.shape[-1:] > (_MOST_COLUMNS,)  # a picture, or turned over
    if values.ndim != 2 or values.shape[1] < 3 or too_wide or len(values) > MAX_POINTS:
        raise InputError(
            f"{path} should be up to {MAX_POINTS:,} rows of x, y, z, "
            f"but its shape is {values.shape}"
        )
    return finite_cloud(values[:, :3], fields)


def _read_text(path: Path) -> Cloud:
    table = read_table(path, empty_is_nan=True)
    values = table.values
    for header in table.headers:
        stripped = (_ABOUT_AN_AXIS.sub("", name) for name in header)
        bare = [
            own if short in header else short for own, short in zip(header, stripped, strict=True)
        ]
        named = replace(table, headers=[bare])
        # Two are enough to show that the columns go by name, and so that the third is amiss.
        if sum(not set(names).isdisjoint(bare) for names in _AXIS_NAMES) >= 2:
            xyz = np.stack([named.column(*names) for names in _AXIS_NAMES], 1)
            axes = {next(name for name in names if name in bare) for names in _AXIS_NAMES}
            rest = {name: values[:, n] for n, name in enumerate(header) if bare[n] not in axes}
            return _from_columns(path, xyz, _fields(rest, rest.__getitem__))
    if table.headers and table.headers[-1][0] == "" and not (values[:, 0] % 1).any():  # an index
        values = values[:, 1:]
    if table.headers and values.shape[1] > 3:
        logging.getLogger("pimae").warning(
            "%s has no columns named x, y and z, so the first three are taken", path
        )
    # ShapeNetPart's layout: the point, perhaps its normal, and last its part.
    last = values[:, -1]
    labelled = values.shape[1] in (4, 7) and np.isin(last, range(_MOST_UNNAMED_PARTS)).all()
    return _from_columns(path, values, {"part": last.astype(np.int32)} if labelled else {})


_READERS: dict[str, Callable[[Path], Cloud]] = {
    ".ply": _read_ply,
    ".pcd": _read_pcd,
    ".off": _read_off,
    ".npy": lambda path: _from_columns(path, np.load(path, "r"), {}),
    **dict.fromkeys((".las", ".laz"), _read_las),
    **dict.fromkeys((".xyz", ".txt", ".csv", ".pts", ".asc"), _read_text),
}
READ_SUFFIXES = tuple(_READERS)


def read_cloud(path: Path) -> Cloud:
    """Of a table without a header, the first three columns are the coordinates."""
    with reading(path, "a point cloud"):
        if not (reader := _READERS.get(path.suffix.lower())):
            raise InputError(
                f"{path} is neither a run nor a cloud; clouds end in {', '.join(_READERS)}"
            )
        return reader(path)

"""Reading point clouds."""

import io
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pimae.core.cloud import Cloud, finite_cloud, require_few_points
from pimae.core.errors import InputError, import_extra
from pimae.formats import text_tables
from pimae.formats.arrays import variables
from pimae.formats.cloud_tables import (
    number_fields,
    read_cloud_table,
    require_rows_of_points,
    without_running_number,
)
from pimae.formats.pcd import read_pcd
from pimae.formats.reading import read_text, reading

_LONGEST_HEADER = 2**20


def _require_all(path: Path, found: int, promised: int, what: str = "points") -> None:
    if found < promised:
        raise InputError(f"{path} is cut short: it has {found:,} of its {promised:,} {what}")


def _triangles(polygons: Iterable[Sequence[int]]) -> np.ndarray | None:
    fans = [(each[0], each[k], each[k + 1]) for each in polygons for k in range(1, len(each) - 1)]
    return np.array(fans, np.intp) if fans else None


def _read_las(path: Path) -> Cloud:
    with import_extra("laspy", f"reading {path}").open(path) as file:
        require_few_points(path, promised := file.header.point_count)
        points = file.read()
    _require_all(path, len(xyz := points.xyz), promised)
    own = list(points.point_format.extra_dimension_names)
    standard = [
        name for name in points.point_format.standard_dimension_names if np.any(points[name])
    ]
    return replace(
        finite_cloud(xyz, number_fields(standard + own, points.__getitem__)), las_source=path
    )


def _read_pcd(path: Path) -> Cloud:
    fields, promised = read_pcd(path)
    _require_all(path, len(xyz := np.hstack([fields[axis] for axis in "xyz"])), promised)
    return finite_cloud(xyz, number_fields(fields, fields.__getitem__))


def _read_ply(path: Path) -> Cloud:
    from trimesh.exchange.ply import load_ply

    with path.open("rb") as file:
        header = file.read(_LONGEST_HEADER).partition(b"end_header")[0]
        for promised in re.findall(rb"(?m)^\s*element\s+vertex\s+(\d+)", header):
            require_few_points(path, int(promised))
        file.seek(0)
        source: BinaryIO = file
        # trimesh stumbles over comments that are not UTF-8, empty elements, and booleans.
        odd = rb"(?m)^(comment.*[\x80-\xff].*\n|element \w+ 0\s*\n(property.*\n)*)"
        mended = re.sub(rb"(?m)^property\s+bool(ean)?\s", b"property uchar ", header)
        if (mended := re.sub(odd, b"", mended)) != header:
            source = io.BytesIO(file.read().replace(header, mended, 1))
        loaded = load_ply(source, fix_texture=False, skip_materials=True)
    if not len(xyz := loaded.get("vertices", ())):
        return Cloud(np.empty((0, 3)))
    elements = loaded["metadata"]["_ply_raw"]
    _require_all(path, len(xyz), (vertex := elements["vertex"])["length"])
    _require_all(
        path, len(loaded.get("faces", ())), elements.get("face", {}).get("length", 0), "faces"
    )
    fields = number_fields(vertex["properties"], vertex["data"].__getitem__)
    return finite_cloud(xyz, fields, _triangles(loaded["faces"]) if "faces" in loaded else None)


def _read_off(path: Path) -> Cloud:
    """Some files run their counts on from the word OFF, without a space."""
    with path.open("rb") as file:
        head = re.sub(rb"#.*", b"", file.read(_LONGEST_HEADER))
    for promised in re.findall(rb"OFF\s*(\d+)", head):
        require_few_points(path, int(promised))
    text = re.sub(r"#.*", "", read_text(path))
    if "OFF" not in text:
        raise InputError(f"{path} does not begin with the word OFF")
    counts, *lines = filter(str.strip, text.partition("OFF")[2].splitlines())
    points, faces = map(int, counts.split()[:2])
    _require_all(path, len(lines), points)
    _require_all(path, len(lines) - points, faces, "faces")
    rows = (line.split() for line in lines[points : points + faces])
    polygons = ([int(index) for index in row[1 : 1 + int(row[0])]] for row in rows)
    xyz = np.loadtxt(lines[:points], usecols=range(3), ndmin=2)
    return finite_cloud(xyz, {}, _triangles(polygons))


def _read_npy(path: Path) -> Cloud:
    with variables(path) as held:
        (stored,) = held.values()
        require_few_points(path, stored.shape[0] if stored.shape else 0)
        require_rows_of_points(path, stored.shape)
        if stored.kind == "other":
            raise InputError(f"{path} should be a plain array of numbers, with rows of x, y, z")
        return finite_cloud(without_running_number(path, stored.load())[:, :3])


_READERS: dict[str, Callable[[Path], Cloud]] = {
    ".ply": _read_ply,
    ".pcd": _read_pcd,
    ".off": _read_off,
    ".npy": _read_npy,
    **dict.fromkeys((".las", ".laz"), _read_las),
    **dict.fromkeys((".xyz", ".pts", *text_tables.SUFFIXES), read_cloud_table),
}
READ_SUFFIXES = tuple(_READERS)


def read_cloud(path: Path) -> Cloud:
    with reading(path, "a point cloud"):
        if not (reader := _READERS.get(path.suffix.lower())):
            raise InputError(
                f"{path} is neither a run nor a cloud; clouds end in {', '.join(_READERS)}"
            )
        return reader(path)

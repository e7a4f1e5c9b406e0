"""Reading point clouds."""

import io
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pimae.core.cloud import Cloud, finite_cloud, require_few_points
from pimae.core.errors import InputError
from pimae.formats import text_tables
from pimae.formats.arrays import variables
from pimae.formats.cloud_notes import own_notes
from pimae.formats.cloud_tables import (
    number_fields,
    read_cloud_table,
    require_all,
    require_rows_of_points,
    without_running_number,
)
from pimae.formats.cloud_units import METRES, require_lengths, unit_in_comments
from pimae.formats.las import read_las
from pimae.formats.pcd import read_pcd
from pimae.formats.reading import read_text, reading

_LONGEST_HEADER = 2**20


def _triangles(polygons: Iterable[Sequence[int]]) -> np.ndarray | None:
    fans = [(each[0], each[k], each[k + 1]) for each in polygons for k in range(1, len(each) - 1)]
    return np.array(fans, np.intp) if fans else None


def _read_pcd(path: Path) -> Cloud:
    fields, promised = read_pcd(path)
    require_all(path, len(xyz := np.hstack([fields[axis] for axis in "xyz"])), promised)
    return finite_cloud(xyz, number_fields(fields, fields.__getitem__))


def _read_ply(path: Path, unit_m: float | None) -> Cloud:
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
        mended = re.sub(rb"(?m)^(property\s+\w+\s+[XYZ])\b", lambda axis: axis[1].lower(), mended)
        if is_text := b"format ascii" in header:  # which may have more digits than a float holds
            mended = re.sub(rb"(?m)^property\s+float(32)?\s", b"property double ", mended)
        if (mended := re.sub(odd, b"", mended)) != header:
            source = io.BytesIO(file.read().replace(header, mended, 1))
        try:
            loaded = load_ply(source, fix_texture=False, skip_materials=True)
        except ValueError as error:
            if "unexpected length" not in str(error):
                raise
            raise InputError(f"{path} is cut short, or holds more than its header says") from None
    if is_text:
        lines = path.read_bytes().partition(b"end_header")[2].splitlines()
        stored = sum(bool(line.strip(b" \t\0\x1a")) for line in lines)
        counted = sum(map(int, re.findall(rb"(?m)^\s*element\s+\S+\s+(\d+)", header)))
        if stored > counted:
            raise InputError(f"{path} has {stored:,} records, but its header says {counted:,}")
    if not len(xyz := loaded.get("vertices", ())):
        return Cloud(np.empty((0, 3)))
    elements = loaded["metadata"]["_ply_raw"]
    require_all(path, len(xyz), (vertex := elements["vertex"])["length"])
    require_all(
        path, len(loaded.get("faces", ())), elements.get("face", {}).get("length", 0), "faces"
    )
    fields = number_fields(vertex["properties"], vertex["data"].__getitem__)
    cloud = finite_cloud(xyz, fields, _triangles(loaded["faces"]) if "faces" in loaded else None)
    comments = re.findall(r"(?m)^comment (.*)", header.decode("latin-1"))
    notes = own_notes("".join(comments))
    unit_m = unit_m or (1 if notes else METRES[unit_in_comments("\n".join(comments))])
    return replace(cloud, xyz=cloud.xyz * unit_m, notes=notes)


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
    points, faces, *edges = map(int, counts.split()[:3])
    if len(lines) > (counted := points + faces + sum(edges)):
        raise InputError(f"{path} has {len(lines):,} records, but its header says {counted:,}")
    require_all(path, len(lines), points)
    require_all(path, len(lines) - points, faces, "faces")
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


_WITHOUT_UNITS: dict[str, Callable[[Path], Cloud]] = {
    ".pcd": _read_pcd,
    ".off": _read_off,
    ".npy": _read_npy,
}
_LAS, _TABLES = (".las", ".laz"), (".xyz", ".pts", *text_tables.SUFFIXES)
READ_SUFFIXES = (".ply", *_WITHOUT_UNITS, *_LAS, *_TABLES)


def read_cloud(path: Path, unit_m: float | None = None, in_a_set: bool = False) -> Cloud:
    """In metres, from `unit_m` or else the file's own unit, and in the file's own axes.

    Only `in_a_set` may a table's fourth column be the points' parts without being named so.
    """
    with reading(path, "a point cloud"):
        cloud = _in_metres(path, unit_m, in_a_set)
    if not unit_m:
        require_lengths(path, cloud.xyz)
    return cloud


def _in_metres(path: Path, unit_m: float | None, in_a_set: bool) -> Cloud:
    if (suffix := path.suffix.lower()) in _LAS:
        return read_las(path, unit_m)
    if suffix in _TABLES:
        return read_cloud_table(path, unit_m, in_a_set)
    if suffix == ".ply":
        return _read_ply(path, unit_m)
    if suffix not in _WITHOUT_UNITS:
        known = ", ".join(READ_SUFFIXES)
        raise InputError(f"{path} is neither a run nor a cloud; clouds end in {known}")
    cloud = _WITHOUT_UNITS[suffix](path)
    return replace(cloud, xyz=cloud.xyz * unit_m) if unit_m else cloud

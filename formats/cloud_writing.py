"""Writing point clouds, with every field that they have."""

import io
import re
from pathlib import Path
from typing import Any

import numpy as np

from pimae.core.cloud import Cloud, returned
from pimae.core.errors import InputError, import_extra
from pimae.formats.cloud_notes import notes_text
from pimae.formats.las import TEXT_AREA, read_points

WRITTEN_SUFFIXES = (".ply", ".las", ".laz")
_PLY_TYPES = {
    **{"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int", "u4": "uint"},
    **{"f4": "float", "f8": "double"},
}
_LONGEST_PLY_COMMENT = 900  # the PLY library of Open3D and CloudCompare stops at 1,024
_LONGEST_LAS_RECORD = 2**16 - 1
_LAS_NUMBERS, _MOST_LAS_RETURNS = ("return_number", "number_of_returns"), 15


def write_cloud(path: Path, cloud: Cloud) -> None:
    """In the axes of the file that it came from."""
    text, cloud = notes_text(cloud), cloud.as_in_its_file()
    if path.suffix.lower() not in WRITTEN_SUFFIXES:
        raise InputError(
            f"points are written as {', '.join(WRITTEN_SUFFIXES)}, not as {path.suffix!r}"
        )
    if path.suffix.lower() == ".ply":
        _write_ply(path, cloud, text)
    elif cloud.las_source:
        _copy_las(path, cloud.las_source, cloud)
    else:
        _write_las(path, cloud, text)


def _storable(fields: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Under names and of types that both formats allow."""
    stored: dict[str, np.ndarray] = {}
    for number, (name, values) in enumerate(fields.items()):
        name, code = re.sub(r"\W", "_", name, flags=re.A)[:24], values.dtype.str[1:]
        unique = f"{name[:20]}_{number}" if name in stored else name
        stored[unique] = values.astype("<" + (code if code in _PLY_TYPES else "f8"), copy=False)
    return stored


def _ply_comments(text: str) -> list[str]:
    """Some readers act on these words wherever they stand, so JSON spells them another way."""
    text = re.sub("(?i)end_header|texturefile", lambda word: _escaped_last(word[0]), text)
    starts = range(0, len(text), _LONGEST_PLY_COMMENT)
    return [f"comment {text[start : start + _LONGEST_PLY_COMMENT]}" for start in starts]


def _escaped_last(word: str) -> str:
    return f"{word[:-1]}\\u{ord(word[-1]):04x}"


def _write_ply(path: Path, cloud: Cloud, text: str) -> None:
    columns = _storable({**dict(zip("xyz", cloud.xyz.T, strict=True)), **cloud.fields})
    header = [
        "ply",
        "format binary_little_endian 1.0",
        *_ply_comments(text),
        f"element vertex {len(cloud)}",
        *(f"property {_PLY_TYPES[each.dtype.str[1:]]} {name}" for name, each in columns.items()),
    ]
    body = np.rec.fromarrays(list(columns.values())).tobytes()
    if cloud.triangles is not None:
        header += [f"element face {len(cloud.triangles)}", "property list uchar int vertex_indices"]
        corners = np.full(len(cloud.triangles), 3, np.uint8)
        body += np.rec.fromarrays([corners, *cloud.triangles.T.astype("<i4")]).tobytes()
    path.write_bytes("\n".join([*header, "end_header\n"]).encode() + body)


def _copy_las(path: Path, source: Path, cloud: Cloud) -> None:
    """The source itself with the labels added, so that its projection, units and records stay."""
    laspy = import_extra("laspy", f"writing a {path.suffix} file")
    points = read_points(source)
    if len(points) > len(cloud):
        points.points = points.points[returned(points.xyz)]
    for name in (each for each in ("part", "object") if each in cloud.fields):
        if name in points.point_format.extra_dimension_names:
            points.remove_extra_dim(name)
        points.add_extra_dim(laspy.ExtraBytesParams(name, np.int32))
        points[name] = cloud.fields[name]
    _save_las(path, points)


def _save_las(path: Path, points: Any) -> None:
    """Through memory, as the compressor hides why a disk refused."""
    points.write(content := io.BytesIO(), do_compress=path.suffix.lower() == ".laz")
    path.write_bytes(content.getbuffer())


def _write_las(path: Path, cloud: Cloud, text: str) -> None:
    laspy = import_extra("laspy", f"writing a {path.suffix} file")
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.global_encoding.wkt = True  # required with this point format, even without a projection
    if len(cloud):
        header.offsets = np.floor(cloud.xyz.min(0))
        # The finest power of ten at which the cloud still fits LAS's 32-bit integers.
        reach = float((cloud.xyz - header.offsets).max()) + 1
        header.scales = np.full(3, max(1e-6, 10 ** np.ceil(np.log10(reach / 2**31))))
    # LAS has fields such as `intensity` of its own, but only for small integers.
    taken = {
        *header.point_format.dimension_names,
        *header.point_format.dtype().names,
        "red",
        "green",
        "blue",
        "nir",
    }
    taken |= {"header", "points", "scales", "offsets", "vlrs", "evlrs", "xyz"}  # laspy's own
    renamed = {name: f"source_{name}" for name in taken}
    renamed |= {"intensity": "photons"} if "measured" in cloud.fields else {}
    fields = _storable(cloud.fields)
    numbers = {name: fields.pop(name, np.ones(len(cloud))) for name in _LAS_NUMBERS}
    extra = {renamed.get(name, name): values for name, values in fields.items()}
    header.add_extra_dims(
        [laspy.ExtraBytesParams(name, values.dtype) for name, values in extra.items()]
    )
    points = laspy.LasData(header)
    if text:
        record = laspy.VLR(*TEXT_AREA, "Text area description", text.encode() + b"\0")
        if len(text) < _LONGEST_LAS_RECORD:
            points.vlrs.append(record)
        else:
            points.evlrs = laspy.vlrs.vlrlist.VLRList([record])
    points.x, points.y, points.z = cloud.xyz.T
    for name, values in extra.items():
        points.points.array[name] = values
    intensity = np.nan_to_num(cloud.fields.get("intensity", np.zeros(len(cloud))))
    points.intensity = np.round(intensity).clip(0, 65_535).astype(np.uint16)
    for name, values in numbers.items():
        points[name] = values.clip(1, _MOST_LAS_RETURNS).astype(np.uint8)
    _save_las(path, points)

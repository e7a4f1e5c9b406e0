"""The Point Cloud Library's PCD files: text, binary or compressed."""

import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pimae.core.cloud import require_few_points
from pimae.core.errors import InputError, import_extra

_LONGEST_HEADER = 2**16
_KINDS = {"F": "f", "I": "i", "U": "u", "B": "u"}


def _header(file: BinaryIO) -> dict[str, list[str]]:
    header: dict[str, list[str]] = {}
    while "DATA" not in header:
        line = file.readline(_LONGEST_HEADER)
        if not line or file.tell() > _LONGEST_HEADER:
            raise ValueError("its header has no line DATA")
        key, *values = line.decode("utf-8-sig", "replace").split() or [""]
        header[key.upper()] = values
    if missing := {"FIELDS", "SIZE", "TYPE"} - header.keys():
        raise ValueError(f"its header has no line {min(missing)}")
    return header


def read_pcd(path: Path) -> tuple[dict[str, np.ndarray], int]:
    """Each field as (points, count), and the number of points that the header promises."""
    with path.open("rb") as file:
        header = _header(file)
        sides = header.get("POINTS") or header["WIDTH"] + header.get("HEIGHT", [])
        points = int(np.prod([int(side) for side in sides], dtype=object))
        require_few_points(path, points)
        counts = header.get("COUNT", ["1"] * len(header["FIELDS"]))
        described = zip(header["FIELDS"], header["TYPE"], header["SIZE"], counts, strict=True)
        present = [each for each in described if int(each[3])]
        # By number, as padding is always named _.
        dtype = np.dtype([("", f"<{_KINDS[t.upper()]}{n}", (int(c),)) for _, t, n, c in present])
        columns = _columns(file, header["DATA"][0].lower(), dtype, points)
    fields = {each[0]: column for each, column in zip(present, columns, strict=True)}
    fields = {
        name.lower() if name in "XYZ" and name.lower() not in fields else name: each
        for name, each in fields.items()
    }
    if not fields.keys() >= set("xyz"):
        raise InputError(f"{path} needs the fields x, y and z, but has {', '.join(fields)}")
    fields.pop("_", None)
    return fields, points


def _columns(file: BinaryIO, encoding: str, dtype: np.dtype, points: int) -> list[np.ndarray]:
    types = [dtype[name] for name in dtype.names or ()]
    if not points:
        if encoding in ("ascii", "binary") and file.read(_LONGEST_HEADER).strip(b"\0\r\n "):
            raise ValueError("it has points, but its header says 0")
        return [np.empty(0, each) for each in types]
    if encoding == "ascii":
        widths = [each.shape[0] for each in types]
        if (values := np.loadtxt(file, ndmin=2)).shape[1] != sum(widths):
            raise ValueError(f"its lines have {values.shape[1]} numbers, not {sum(widths)}")
        parts = zip(np.split(values, np.cumsum(widths)[:-1], 1), types, strict=True)
        # Text may have more digits than the type that it is declared as.
        return [part if each.base.kind == "f" else part.astype(each.base) for part, each in parts]
    if encoding == "binary":
        rows = np.fromfile(file, dtype, points)
        if len(more := file.read(dtype.itemsize)) == dtype.itemsize and more.strip(b"\0\r\n "):
            raise ValueError(f"it has more points than the {points:,} that its header says")
        return [rows[name] for name in dtype.names or ()]
    if encoding not in ("binary_compressed", "binaryscompressed"):
        raise ValueError(f"its data are {encoding}, not ascii, binary or binary_compressed")
    packed, size = struct.unpack("<II", file.read(8))
    if size != points * dtype.itemsize:
        raise ValueError(f"its data do not fit its {points:,} points")
    codecs = import_extra("imagecodecs", "reading a compressed PCD file")
    content = codecs.lzf_decode(file.read(packed), out=size)
    starts = points * np.cumsum([0] + [each.itemsize for each in types])  # field after field
    return [np.frombuffer(content, t, points, at) for t, at in zip(types, starts, strict=False)]

"""Point cloud files."""

from pathlib import Path
from typing import Any

import numpy as np

from pimae.core.cloud import Cloud
from pimae.core.errors import InputError, missing_extra

WRITTEN_SUFFIXES = (".ply", ".las", ".laz")


def _laspy() -> Any:
    try:
        import laspy
    except ImportError:
        raise missing_extra("a LAS or LAZ file", "laspy[lazrs]") from None
    return laspy


def write_cloud(path: Path, cloud: Cloud) -> None:
    if path.suffix.lower() not in WRITTEN_SUFFIXES:
        raise InputError(
            f"points are written as {', '.join(WRITTEN_SUFFIXES)}, not as {path.suffix!r}"
        )
    (_write_ply if path.suffix.lower() == ".ply" else _write_las)(path, cloud)


def _write_ply(path: Path, cloud: Cloud) -> None:
    columns = {**dict(zip("xyz", cloud.xyz.T, strict=True)), **cloud.fields}
    vertices = np.rec.fromarrays(
        list(columns.values()),
        [(name, values.dtype.newbyteorder("<")) for name, values in columns.items()],
    )
    types = {"f8": "double", "f4": "float", "u1": "uchar", "i4": "int"}
    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"element vertex {len(cloud)}",
        *(f"property {types[values.dtype.str[1:]]} {name}" for name, values in columns.items()),
        "end_header\n",
    ]
    path.write_bytes("\n".join(header).encode() + vertices.tobytes())


def _write_las(path: Path, cloud: Cloud) -> None:
    laspy = _laspy()
    header = laspy.LasHeader(version="1.4", point_format=6)
    if len(cloud):
        header.offsets = np.floor(cloud.xyz.min(0))
        # The finest power of ten at which the cloud still fits LAS's 32-bit integers.
        reach = float((cloud.xyz - header.offsets).max()) + 1
        header.scales = np.full(3, max(1e-6, 10 ** np.ceil(np.log10(reach / 2**31))))
    # LAS has a field `intensity` of its own, but only for 16-bit integers.
    extra = {
        "photons" if name == "intensity" else name: values for name, values in cloud.fields.items()
    }
    header.add_extra_dims(
        [laspy.ExtraBytesParams(name, values.dtype) for name, values in extra.items()]
    )
    points = laspy.LasData(header)
    points.x, points.y, points.z = cloud.xyz.T
    for name, values in extra.items():
        points[name] = values
    points.intensity = np.clip(
        np.round(extra.get("photons", np.zeros(len(cloud)))), 0, 65_535
    ).astype(np.uint16)
    points.return_number = points.number_of_returns = 1 + extra.get(
        "second_return", np.zeros(len(cloud), np.uint8)
    )
    points.write(path)

"""Point cloud files."""

import re
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from pimae.core.cloud import MAX_POINTS, Cloud
from pimae.core.errors import InputError, missing_extra
from pimae.formats.reading import reading
from pimae.formats.text_tables import read_table

WRITTEN_SUFFIXES = (".ply", ".las", ".laz")


def _optional(module: str, package: str, path: Path) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise missing_extra(f"a {path.suffix} file", package) from None


def _require_all(path: Path, found: int, promised: int) -> None:
    if found < promised:
        raise InputError(f"{path} is cut short: it has {found:,} of its {promised:,} points")


def _read_las(path: Path) -> np.ndarray:
    with _optional("laspy", "laspy[lazrs]", path).open(path) as file:
        if (promised := file.header.point_count) > MAX_POINTS:
            raise InputError(f"{path} has {promised:,} points; the limit is {MAX_POINTS:,}")
        xyz = file.read().xyz
    _require_all(path, len(xyz), promised)
    return xyz


def _read_pcd(path: Path) -> np.ndarray:
    cloud = _optional("pypcd4", "pypcd4", path).PointCloud.from_path(path)
    _require_all(path, len(xyz := cloud.numpy(("x", "y", "z"))), cloud.metadata.points)
    return xyz


def _read_ply(path: Path) -> np.ndarray:
    load_ply = _optional("trimesh.exchange.ply", "trimesh", path).load_ply
    with path.open("rb") as file:
        loaded = load_ply(file, fix_texture=False, skip_materials=True)
    xyz = loaded.get("vertices", np.empty((0, 3)))
    _require_all(
        path, len(xyz), loaded["metadata"]["_ply_raw"]["vertex"]["length"] if len(xyz) else 0
    )
    return xyz


def _read_off(path: Path) -> np.ndarray:
    """A mesh's vertices. Some files run their counts on from the word OFF, without a space."""
    text = re.sub(r"#.*", "", path.read_text(encoding="utf-8-sig"))
    counts, *lines = filter(str.strip, text.partition("OFF")[2].splitlines())
    _require_all(path, len(lines), promised := int(counts.split()[0]))
    return np.loadtxt(lines[:promised], usecols=range(3), ndmin=2)


def _read_text(path: Path) -> np.ndarray:
    table = read_table(path)
    if any({"x", "y", "z"} <= set(header) for header in table.headers):
        return np.stack([table.column(axis) for axis in "xyz"], 1)
    return table.values


_READERS: dict[str, Callable[[Path], np.ndarray]] = {
    ".ply": _read_ply,
    ".pcd": _read_pcd,
    ".off": _read_off,
    ".npy": np.load,
    **dict.fromkeys((".las", ".laz"), _read_las),
    **dict.fromkeys((".xyz", ".txt", ".csv", ".pts", ".asc"), _read_text),
}


def read_cloud(path: Path) -> Cloud:
    """The coordinates alone. Of a table without a header, the first three columns."""
    with reading(path, "a point cloud"):
        if not (reader := _READERS.get(path.suffix.lower())):
            raise InputError(
                f"{path} is neither a run nor a cloud; clouds end in {', '.join(_READERS)}"
            )
        values = reader(path)
        if values.ndim != 2 or values.shape[1] < 3 or len(values) > MAX_POINTS:
            raise InputError(
                f"{path} should be up to {MAX_POINTS:,} rows of x, y, z, "
                f"but its shape is {values.shape}"
            )
        xyz = values[:, :3].astype(np.float64)
    finite = np.isfinite(xyz).all(1)
    return Cloud(xyz[finite], dropped=int((~finite).sum()))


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
    laspy = _optional("laspy", "laspy[lazrs]", path)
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

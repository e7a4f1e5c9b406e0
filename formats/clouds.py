"""Point cloud files."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pimae.core.cloud import MAX_PARTS, MAX_POINTS, Cloud, finite_cloud
from pimae.core.errors import InputError, import_extra
from pimae.formats.reading import reading
from pimae.formats.text_tables import read_table

WRITTEN_SUFFIXES = (".ply", ".las", ".laz")
_AXIS_NAMES = (
    ("x", "x_m", "easting", "east", "e"),
    ("y", "y_m", "northing", "north", "n"),
    ("z", "z_m", "elevation", "height", "altitude", "h"),
)
_FIELDS = ("part", "measured")


def _require_all(path: Path, found: int, promised: int, what: str = "points") -> None:
    if found < promised:
        raise InputError(f"{path} is cut short: it has {found:,} of its {promised:,} {what}")


def _kept(names: Iterable[str], column: Callable[[str], Any]) -> dict[str, np.ndarray]:
    return {name: np.ravel(column(name)).astype(np.int32) for name in _FIELDS if name in names}


def _triangles(polygons: Iterable[Sequence[int]]) -> np.ndarray | None:
    fans = [(each[0], each[k], each[k + 1]) for each in polygons for k in range(1, len(each) - 1)]
    return np.array(fans, np.intp) if fans else None


def _read_las(path: Path) -> Cloud:
    with import_extra("laspy", f"reading {path}").open(path) as file:
        if (promised := file.header.point_count) > MAX_POINTS:
            raise InputError(f"{path} has {promised:,} points; the limit is {MAX_POINTS:,}")
        points = file.read()
    _require_all(path, len(xyz := points.xyz), promised)
    return finite_cloud(xyz, _kept(list(points.point_format.dimension_names), points.__getitem__))


def _read_pcd(path: Path) -> Cloud:
    cloud = import_extra("pypcd4", f"reading {path}").PointCloud.from_path(path)
    _require_all(path, len(xyz := cloud.numpy(("x", "y", "z"))), cloud.metadata.points)
    return finite_cloud(xyz, _kept(cloud.fields, cloud.pc_data.__getitem__))


def _read_ply(path: Path) -> Cloud:
    from trimesh.exchange.ply import load_ply

    with path.open("rb") as file:
        loaded = load_ply(file, fix_texture=False, skip_materials=True)
    if not len(xyz := loaded.get("vertices", ())):
        return Cloud(np.empty((0, 3)))
    elements = loaded["metadata"]["_ply_raw"]
    _require_all(path, len(xyz), (vertex := elements["vertex"])["length"])
    _require_all(
        path, len(loaded.get("faces", ())), elements.get("face", {}).get("length", 0), "faces"
    )
    fields = _kept(vertex["properties"], vertex["data"].__getitem__)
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
    if values.ndim != 2 or values.shape[1] < 3 or len(values) > MAX_POINTS:
        raise InputError(
            f"{path} should be up to {MAX_POINTS:,} rows of x, y, z, "
            f"but its shape is {values.shape}"
        )
    return finite_cloud(values[:, :3], fields)


def _read_text(path: Path) -> Cloud:
    table = read_table(path)
    for header in table.headers:
        # Two are enough to show that the columns go by name, and so that the third is amiss.
        if sum(not set(names).isdisjoint(header) for names in _AXIS_NAMES) >= 2:
            xyz = np.stack([table.column(*names) for names in _AXIS_NAMES], 1)
            return _from_columns(path, xyz, _kept(header, table.column))
    # ShapeNetPart's layout: the point, perhaps its normal, and last a whole number.
    last = table.values[:, -1]
    labelled = table.values.shape[1] in (4, 7) and np.isin(last, np.arange(MAX_PARTS)).all()
    return _from_columns(path, table.values, {"part": last.astype(np.int32)} if labelled else {})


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
    laspy = import_extra("laspy", f"writing a {path.suffix} file")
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

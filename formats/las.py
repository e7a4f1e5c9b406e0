"""Reading LAS and LAZ, with the units of their coordinate system."""

import re
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pimae.core.cloud import MAX_POINTS, Cloud, finite_cloud, require_few_points
from pimae.core.errors import InputError, import_extra
from pimae.formats.cloud_notes import own_notes
from pimae.formats.cloud_tables import number_fields, require_all
from pimae.formats.cloud_units import in_degrees, unknown_unit

TEXT_AREA = ("LASF_Spec", 3)
# GeoTIFF's keys, and the values that matter here.
_MODEL, _PROJECTED, _LINEAR_UNIT, _VERTICAL, _VERTICAL_UNIT = 1024, 3072, 3076, 4096, 4099
_GEOGRAPHIC_MODEL, _GEOGRAPHIC, _EPSG_CODES = 2, 2048, range(1024, 32767)
_WKT = 2112
_UNCHUNKED, _CHUNKED, _TABLE_NOTED_LAST = 1, 2, -1
_HEADER_BYTES, _RECORD_BYTES, _LATER_RECORD_BYTES = 375, 54, 60


def read_points(path: Path) -> Any:
    """All of the file, as laspy's `LasData`."""
    laspy = import_extra("laspy", f"reading {path}")
    _require_room_for_records(path)
    with laspy.open(path) as file:
        header = file.header
        require_few_points(path, header.point_count)
        if path.stat().st_size < header.offset_to_point_data:
            raise InputError(f"{path} is cut short within its header")
        if not header.are_points_compressed:
            _require_counted(path, header)
        elif _compressor(path, header) == _UNCHUNKED:
            packed = laspy.PackedPointRecord.from_buffer(
                _unchunked(path, header), header.point_format
            )
            return laspy.LasData(header, packed)
        elif header.point_count:
            _require_sound_chunks(path, header)
        return file.read()


def _require_room_for_records(path: Path) -> None:
    """laspy goes on reading as many records as a damaged header lists, which may take hours."""
    with path.open("rb") as file:
        head, size = file.read(_HEADER_BYTES).ljust(_HEADER_BYTES, b"\0"), path.stat().st_size
    start, records = struct.unpack_from("<II", head, 96)
    later_start, later = struct.unpack_from("<QI", head, 235) if head[25] >= 4 else (0, 0)
    fits = records * _RECORD_BYTES <= min(start, size)
    fits &= not later or later_start + later * _LATER_RECORD_BYTES <= size
    if head.startswith(b"LASF") and not fits:
        raise InputError(f"{path} is damaged or cut short: it lacks records that its header lists")


def _compressor(path: Path, header: Any) -> int:
    """lazrs breaks down if the compressed points are not those of the header."""
    lazrs = import_extra("lazrs", f"reading {path}")
    settings = header.vlrs.get("LasZipVlr")[0].record_data
    if lazrs.LazVlr(settings).item_size() != header.point_format.size:
        raise InputError(f"{path} is damaged: its compressed points do not fit its header")
    return int(struct.unpack_from("<H", settings)[0])


def _require_sound_chunks(path: Path, header: Any) -> None:
    """lazrs ends the whole program if it cannot get the memory that a damaged table asks for."""
    lazrs, size = import_extra("lazrs", f"reading {path}"), path.stat().st_size
    settings = lazrs.LazVlr(header.vlrs.get("LasZipVlr")[0].record_data)
    with path.open("rb") as file:
        file.seek(header.offset_to_point_data)
        if (table := int.from_bytes(file.read(8), "little", signed=True)) == _TABLE_NOTED_LAST:
            file.seek(size - 8)
            table = int.from_bytes(file.read(8), "little")
        if not header.offset_to_point_data < table <= size - 8:
            raise InputError(f"{path} is cut short: the table of its compressed chunks is missing")
        file.seek(table + 4)
        sound = int.from_bytes(file.read(4), "little") <= header.point_count + 1
        file.seek(header.offset_to_point_data)
        chunks = lazrs.read_chunk_table(file, settings) if sound else []
    sound &= all(points <= MAX_POINTS and stored <= size for points, stored in chunks)
    if not sound:
        raise InputError(f"{path} is damaged in the table of its compressed chunks")


def _require_counted(path: Path, header: Any) -> None:
    later = header.start_of_first_evlr, header.start_of_waveform_data_packet_record
    end = min(filter(None, (*later, path.stat().st_size)))
    stored = max(end - header.offset_to_point_data, 0) // header.point_format.size
    require_all(path, stored, header.point_count)
    with path.open("rb") as file:
        file.seek(header.offset_to_point_data + header.point_count * header.point_format.size)
        if stored > header.point_count and any(file.read(header.point_format.size)):
            raise InputError(
                f"{path} has {stored:,} points, but its header says {header.point_count:,}; "
                "`lasinfo -repair_counters` mends that"
            )


def _unchunked(path: Path, header: Any) -> bytearray:
    """The oldest LAZ is one long chunk, which lazrs decodes if it is told so."""
    lazrs = import_extra("lazrs", f"reading {path}")
    settings = bytearray(header.vlrs.extract("LasZipVlr")[0].record_data)
    struct.pack_into("<H", settings, 0, _CHUNKED)
    struct.pack_into("<I", settings, 12, max(header.point_count, 1))
    packed = path.read_bytes()[header.offset_to_point_data :]
    points = bytearray(header.point_count * header.point_format.size)
    table = [(header.point_count, len(packed))]
    lazrs.decompress_points_with_chunk_table(packed, bytes(settings), points, table)
    return points


def _axes_m(crs: Any, path: Path) -> list[float]:
    if crs.is_geographic:
        raise in_degrees(path)
    return [axis.unit_conversion_factor for axis in crs.axis_info]


def _metres_a_unit(path: Path, header: Any) -> list[float]:
    """Along x, y and z. Heights have the unit of the map, unless they have one of their own."""
    records = [*header.vlrs, *(header.evlrs or ())]
    text = next((each.string for each in records if each.record_id == _WKT), "")
    keys = {
        key.id: key.value_offset
        for each in records
        for key in getattr(each, "geo_keys", ())
        if not key.tiff_tag_location
    }
    if not (text or keys):
        return [1, 1, 1]
    pyproj = import_extra("pyproj", f"reading the coordinate system of {path}")
    try:
        axes_m = _axes_m(pyproj.CRS.from_wkt(text), path) if text else []
    except pyproj.exceptions.CRSError:
        if re.match(r"\s*GEO[GD]", text):
            raise in_degrees(path) from None
        if not keys and (feet := re.search(r"(?i)f(oo|ee)t|ft(US)?\b", text)):
            raise unknown_unit(path, feet[0]) from None
        axes_m = []
    axes_m = axes_m or _of_keys(path, keys, pyproj)
    return [*axes_m, axes_m[0]][:3]


def _of_keys(path: Path, keys: dict[int, int], pyproj: Any) -> list[float]:
    """A key for a unit holds over the unit of the system that another key names."""
    mapped = keys.keys() & {_PROJECTED, _LINEAR_UNIT, _MODEL}
    if keys.get(_MODEL) == _GEOGRAPHIC_MODEL or (_GEOGRAPHIC in keys and not mapped):
        raise in_degrees(path)
    units = pyproj.database.get_units_map("EPSG", "linear").values()
    known_m = {int(each.code): each.conv_factor for each in units}

    def metres(unit: int, system: int) -> float | None:
        if keys.get(unit):
            if keys[unit] not in known_m:
                raise unknown_unit(path, f"code {keys[unit]}")
            return known_m[keys[unit]]
        code = keys.get(system, 0)
        if code not in _EPSG_CODES or str(code) not in pyproj.get_codes("EPSG", "CRS", True):
            return None
        axes = pyproj.CRS.from_epsg(code).axis_info
        return axes[-1 if system == _VERTICAL else 0].unit_conversion_factor

    across_m = metres(_LINEAR_UNIT, _PROJECTED) or 1
    return [across_m, across_m, metres(_VERTICAL_UNIT, _VERTICAL) or across_m]


def read_las(path: Path, unit_m: float | None) -> Cloud:
    points = read_points(path)
    own = list(points.point_format.extra_dimension_names)
    standard = [
        name for name in points.point_format.standard_dimension_names if np.any(points[name])
    ]
    xyz = points.xyz * (unit_m or np.array(_metres_a_unit(path, points.header)))
    cloud = finite_cloud(xyz, number_fields(standard + own, points.__getitem__))
    records = [*points.vlrs, *(points.evlrs or ())]
    texts = (each.record_data for each in records if (each.user_id, each.record_id) == TEXT_AREA)
    notes = own_notes(next(texts, b"").rstrip(b"\0").decode("latin-1"))
    return replace(cloud, las_source=path, notes=notes)

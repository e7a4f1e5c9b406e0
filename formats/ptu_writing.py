"""Writing a PicoQuant PTU file: a header of named values, and then the records."""

import struct
import uuid
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pimae.core import tttr

T3_BINS = 2**15
LINE_START, LINE_STOP, FRAME = 1, 2, 4
_GENERIC_T2, _GENERIC_T3, _POINT, _IMAGE, _LASER_SCANNER = 0x10207, 0x10307, 1, 3, 3
_EMPTY, _BOOL, _INT, _FLOAT, _DATE, _TEXT = (
    0xFFFF0008,
    8,
    0x10000008,
    0x20000008,
    0x21000008,
    0x4001FFFF,
)
_DAY_ZERO = datetime(1899, 12, 30, tzinfo=UTC)
Value = bool | int | float | str | datetime | None


class Stretch(NamedTuple):
    """Photons and markers, each in order, and all later than those of the stretch before."""

    time: np.ndarray
    tick: np.ndarray
    channel: np.ndarray
    marker_time: np.ndarray = np.empty(0, np.int64)
    marker_bits: np.ndarray = np.empty(0, np.int64)


def _entry(name: str, value: Value) -> bytes:
    text = b""
    if isinstance(value, str):
        text = value.encode("ascii", "replace")
        text += bytes(8 - len(text) % 8)
        kind, packed = _TEXT, struct.pack("<q", len(text))
    elif isinstance(value, datetime):
        kind, packed = _DATE, struct.pack("<d", (value - _DAY_ZERO) / timedelta(days=1))
    elif isinstance(value, float):
        kind, packed = _FLOAT, struct.pack("<d", value)
    else:
        kind = _EMPTY if value is None else _BOOL if isinstance(value, bool) else _INT
        packed = struct.pack("<q", value or 0)
    return struct.pack("<32siI", name.encode(), -1, kind) + packed + text


def image_entries(shape: tuple[int, int], frames: int, pixel_s: float) -> dict[str, Value]:
    """For lines that all run to the right, between the markers LINE_START and LINE_STOP."""
    entries: dict[str, Value] = {
        "Dimensions": 3,
        "Ident": _LASER_SCANNER,
        "PixX": shape[1],
        "PixY": shape[0],
        "PixResol": 1.0,
        "MaxFrames": frames,
        "TimePerPixel": pixel_s * 1e3,
        "LineStart": LINE_START.bit_length(),
        "LineStop": LINE_STOP.bit_length(),
        "Frame": FRAME.bit_length(),
        "BiDirect": False,
        "SinCorrection": 0,
    }
    return {"Measurement_SubMode": _IMAGE} | {f"ImgHdr_{k}": v for k, v in entries.items()}


def write_ptu(
    path: Path,
    stretches: Iterable[Stretch],
    unit_ps: float,
    tick_ps: float | None,
    entries: Mapping[str, Value],
) -> None:
    """In T3 mode, where times count laser pulses, or without `tick_ps` in T2 mode."""
    header: dict[str, Value] = {
        "File_GUID": f"{{{uuid.uuid4()}}}".upper(),
        "Measurement_Mode": 3 if tick_ps else 2,
        "Measurement_SubMode": _POINT,
        "MeasDesc_GlobalResolution": unit_ps / 1e12,
        "MeasDesc_Resolution": (tick_ps or unit_ps) / 1e12,
        "MeasDesc_BinningFactor": 1,
        "TTResult_SyncRate": round(1e12 / unit_ps) if tick_ps else 0,
        "TTResultFormat_TTTRRecType": _GENERIC_T3 if tick_ps else _GENERIC_T2,
        "TTResultFormat_BitsPerRecord": 32,
        **entries,
    }
    bits, written, last_time = tttr.T3_TIME_BITS if tick_ps else tttr.T2_TIME_BITS, 0, 0

    def head() -> bytes:
        totals = {
            "MeasDesc_AcquisitionTime": round(last_time * unit_ps / 1e9),
            "TTResult_NumberOfRecords": written,
            "Header_End": None,
        }
        return b"PQTTTR\0\0001.0.00\0\0" + b"".join(
            _entry(*each) for each in (header | totals).items()
        )

    with path.open("wb") as file:
        file.write(head())
        for each in stretches:
            at = np.searchsorted(each.time, each.marker_time)
            fields = each.channel.astype(np.int64) << 25 | each.tick << tttr.T3_TIME_BITS
            fields = np.insert(fields, at, (tttr.SPECIAL | each.marker_bits) << 25)
            times = np.insert(each.time, at, each.marker_time)
            file.write((records := tttr.encode(times, fields, last_time, bits)).astype("<u4").data)
            written, last_time = written + len(records), int(times.max(initial=last_time))
        file.seek(0)
        file.write(head())

"""Photon-HDF5: a scan with markers, an array of detectors, or a single point."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pimae.core.errors import InputError, import_extra
from pimae.core.frame import Frame, Timebase, check_size
from pimae.core.messages import inform
from pimae.formats.hdf5_labels import texts
from pimae.formats.line_scans import Raster, line_frames
from pimae.formats.photon_frames import whole_numbers
from pimae.formats.pixel_clocks import clocked_frames
from pimae.formats.ptu_lines import Markers
from pimae.formats.reading import reading
from pimae.formats.recording import Recording, Wishes, numbered_channels
from pimae.formats.streams import MAX_TICKS, RECORD, Stream

SUFFIXES = (".h5", ".hdf5", ".hdf")
_RECORDS_AT_ONCE = 2**21
_MAX_DETECTOR = 2**24
_BITS = {"line": 1, "frame": 4, "pixel": 8}
_MARKER_BITS = 15


def _spots(file: Any) -> list[Any]:
    """The groups of photons: one, or one for each spot of an array."""
    names = (name for name in file if re.fullmatch(r"photon_data\d*", name))
    return [file[name] for name in names if f"{name}/timestamps" in file]


def is_photon_hdf5(path: Path) -> bool:
    h5py = import_extra("h5py", "reading HDF5 files")
    with reading(path, "an HDF5 file"), h5py.File(path, "r") as file:
        return bool(_spots(file))


def _listed(group: Any, name: str) -> np.ndarray:
    return np.ravel(group[name][()]) if name in group else np.empty(0)


def _one_number(path: Path, name: str, values: list[np.ndarray]) -> float | None:
    """Zero, as the rate of a continuous laser, counts as not given."""
    found = (joined := np.concatenate(values).astype(float))[joined > 0]
    if found.size and not np.allclose(found, found[0], rtol=1e-6, atol=0):
        raise InputError(f"{path} has several values for {name}, and a run can have one")
    return float(found[0]) if found.size else None


def _timebase(path: Path, file: Any, wishes: Wishes) -> Timebase | None:
    spots = _spots(file)
    if not all("nanotimes" in each for each in spots):
        return None
    units = [_listed(each, "nanotimes_specs/tcspc_unit") for each in spots]
    units += [_listed(file, f"setup/detectors/tcspc_unit{end}") for end in ("", "s")]
    tick_s = _one_number(path, "tcspc_unit", units)
    if not (tick_ps := float(f"{tick_s * 1e12:.12g}") if tick_s else wishes.tick_ps):
        raise InputError(f"{path} has no tcspc_unit; give it as in --tick 8ps")
    rates = [_listed(each, "measurement_specs/laser_repetition_rate") for each in spots]
    if not any(map(len, rates)) and not wishes.period_ps:
        rates = [_listed(file, "setup/laser_repetition_rates")]
    rate_hz = _one_number(path, "the laser's rate", rates)
    return Timebase(tick_ps, 1e12 / rate_hz if rate_hz else None)


def _markers(file: Any) -> tuple[dict[int, int], bool]:
    """The marker bits of each id that is no detector, and whether the file says what they mean."""
    specs = _spots(file)[0].get("measurement_specs/detectors_specs", {})
    meanings = texts(_listed(file, "setup/space_time_markers"))
    named = {
        int(each): _BITS.get(meaning.lower(), 0)
        for number, meaning in enumerate(meanings, 1)
        for each in _listed(specs, f"space_time_marker{number}")
    }
    keys = (key for key in specs if key.startswith(("non_photon_id", "space_time_marker")))
    ids = sorted({int(each) for key in keys for each in _listed(specs, key)})
    if any(named.values()):
        return dict.fromkeys(ids, 0) | named, True
    # From PicoQuant's files, an id is the marker's bits plus a power of two.
    shift = 1 << max(ids, default=1).bit_length() >> 1
    source = " ".join(texts(_listed(file, "provenance/filename"))).lower()
    shifted = all(shift < each <= shift + _MARKER_BITS for each in ids)
    if shifted and (shift > _MARKER_BITS or source.endswith((".ptu", ".pt3", ".ht3"))):
        return {each: each - shift for each in ids}, False
    return {each: (1 << place) & _MARKER_BITS for place, each in enumerate(ids)}, False


def _records(path: Path, file: Any, marker_bits: dict[int, int], timed: bool) -> Iterator[Any]:
    ids = _listed(file, "setup/detectors/id")
    spot_of = _listed(file, "setup/detectors/spot")
    for spot in _spots(file):
        length = len(spot["timestamps"])
        if any(len(spot[name]) != length for name in ("detectors", "nanotimes") if name in spot):
            raise InputError(f"the arrays of {spot.name} in {path} differ in their lengths")
        number = int(spot.name.rpartition("data")[2] or 0)
        own = ids[spot_of == number] if len(spot_of) == len(ids) else ids
        for start in range(0, length, _RECORDS_AT_ONCE):
            part = slice(start, start + _RECORDS_AT_ONCE)
            piece = np.zeros(len(time := spot["timestamps"][part]), RECORD)
            detector = spot["detectors"][part] if "detectors" in spot else np.r_[own, number][:1]
            piece["time"] = time
            piece["channel"] = whole_numbers(detector, f"the detectors of {path}", _MAX_DETECTOR)
            for marker, bits in marker_bits.items():
                at = piece["channel"] == marker
                piece["marker"][at], piece["channel"][at] = bits, -1
            if timed:
                delays = np.where(piece["channel"] >= 0, spot["nanotimes"][part], 0)
                piece["dtime"] = whole_numbers(delays, f"the nanotimes of {path}", MAX_TICKS - 1)
            yield piece


def read_photon_hdf5(path: Path, wishes: Wishes) -> Recording:
    h5py = import_extra("h5py", "reading Photon-HDF5 files")
    with reading(path, "a Photon-HDF5 file"), h5py.File(path, "r") as file:
        units = [_listed(each, "timestamps_specs/timestamps_unit") for each in _spots(file)]
        if not (unit_s := _one_number(path, "timestamps_unit", units)):
            raise InputError(f"{path} has no timestamps_unit")
        timebase, (bits, named) = _timebase(path, file, wishes), _markers(file)
        stream = Stream(path, lambda: _records(path, file, bits, bool(timebase)), unit_s, timebase)
        markers, photons = stream.survey()
        duration_s = float(np.r_[_listed(file, "acquisition_duration"), 0][0])
        duration_s = duration_s or (markers.end_time + 1) * unit_s
        # Nothing else tells how far a last line without a stop marker was swept.
        markers = replace(markers, end_time=max(markers.end_time, round(duration_s / unit_s) - 1))
        if not len(markers.time) and "setup/detectors/position" in file:
            return Recording(_array_frames(stream, file, len(photons), duration_s, wishes))
        if len(_spots(file)) > 1:
            raise InputError(f"{path} has several spots, but not one position for each detector")
        channels = stream.channels(photons, wishes.channel)
        ids, labels = (_listed(file, f"setup/detectors/{name}") for name in ("id", "label"))
        names = numbered_channels(path, channels)
        names |= {int(n): text for n, text in zip(ids, texts(labels), strict=False) if n in names}
        if len(markers.time):
            return replace(_scan(stream, markers, named, channels, wishes), channels=names)
        inform(f"{path} has no markers, so it is a single point")
        exposure_s = np.full((1, 1, 1), duration_s)
        return Recording(
            stream.frames(exposure_s, lambda r: 0 * r["time"], channels, wishes), names
        )


def _scan(
    stream: Stream, markers: Markers, named: bool, channels: np.ndarray, wishes: Wishes
) -> Recording:
    line, frame, pixel = (markers.time[markers.where(bit)] for bit in _BITS.values())
    if named and len(pixel):
        return Recording(clocked_frames(stream, pixel, line, frame, channels, wishes))
    if named and not (wishes.dwell_s and wishes.shape):
        raise InputError(
            f"{stream.path} marks only where each line begins; give --size, and as --dwell the "
            "time in which the beam crosses a pixel"
        )
    raster = Raster(pixel_s=wishes.dwell_s or 0, markers=(1, 2, 4)) if named else Raster()
    return Recording(line_frames(stream, markers, raster, channels, wishes), took_dwell=named)


def _array_frames(
    stream: Stream, file: Any, detectors: int, duration_s: float, wishes: Wishes
) -> list[Frame]:
    """Each detector is a pixel. Its position is x and y, and the least y is the top row."""
    path = stream.path
    ids = whole_numbers(_listed(file, "setup/detectors/id"), "detector ids", _MAX_DETECTOR)
    positions = file["setup/detectors/position"][()].astype(np.int64)
    if positions.shape != (len(ids), 2) or len(np.unique(ids)) < len(ids):
        raise InputError(f"{path} must give each detector an id of its own, and an x and a y")
    column, row = (positions - positions.min(0)).T
    check_size(shape := (int(row.max()) + 1, int(column.max()) + 1))
    if len(np.unique(flat := row * shape[1] + column)) < len(ids):
        raise InputError(f"{path} has several detectors at one position, which pimae cannot read")
    place = np.full(max(detectors, ids.max() + 1), -1)
    exposure_s = np.zeros((1, *shape))
    place[ids], exposure_s[0, row, column] = flat, duration_s
    return stream.frames(exposure_s, lambda records: place[records["channel"]], None, wishes)

"""PicoQuant PTU files.

ptufile decodes the records. Its pictures round the pixel time to whole laser periods and cannot
tell dark from never reached, so pimae places the photons.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pimae.core.errors import InputError, import_extra
from pimae.core.frame import Timebase
from pimae.core.messages import warn
from pimae.formats.line_scans import Raster, line_frames
from pimae.formats.ptu_tags import t2_recording, t3_recording
from pimae.formats.reading import reading
from pimae.formats.recording import Recording, Wishes, numbered_channels
from pimae.formats.streams import Stream

_RECORDS_AT_ONCE = 2**21
_MOST_OUT_OF_ORDER = 0.01  # markers may overtake photons


def _pieces(file: Any, stop: int, start: int = 0) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Records as decoded, and as stored.

    Each piece is decoded from time zero, so it repeats one record to find its place.
    """
    last_time = None
    for first in range(start, stop, _RECORDS_AT_ONCE):
        overlap = int(last_time is not None)
        file.filehandle.seek(file.record_offset + 4 * (first - overlap))
        count = min(_RECORDS_AT_ONCE, stop - first) + overlap
        piece = file.decode_records(stored := np.frombuffer(file.filehandle.read(4 * count), "<u4"))
        if last_time is not None:
            piece["time"] += last_time - piece["time"][0]
        last_time = piece["time"][-1]
        yield piece[overlap:], stored[overlap:]


def _records(file: Any, stop: int, start: int = 0) -> Iterator[np.ndarray]:
    return (decoded for decoded, _ in _pieces(file, stop, start))


def _usable_records(path: Path, file: Any, stored: int) -> int:
    """The count in the header is written last, so a crash can leave it too low."""
    if stored <= file.number_records:
        return stored
    piece = next(_records(file, stored, max(file.number_records - 1, 0)))
    steps = np.diff(piece["time"].astype(np.int64))
    if steps.sum() > 0 and np.mean(steps < 0) < _MOST_OUT_OF_ORDER:
        warn(f"{path} has {stored:,} records, though its header says {file.number_records:,}")
        return stored
    warn(f"the last bytes of {path} are no records, and are left out")
    return int(file.number_records)


def _raster(file: Any) -> Raster:
    tags = file.tags
    inputs = (tags.get(f"ImgHdr_{name}") for name in ("LineStart", "LineStop", "Frame"))
    start, stop, frame = (2 ** (each - 1) if each in range(1, 5) else 0 for each in inputs)
    return Raster(
        tags.get("ImgHdr_PixY", 0),
        tags.get("ImgHdr_PixX", 0),
        max(tags.get("ImgHdr_TimePerPixel", 0), 0) * 1e-3,
        (start, stop, frame),
        file.is_bidirectional,
        tags.get("ImgHdr_SinCorrection", 0) / 100,
    )


def read_ptu(path: Path, wishes: Wishes) -> Recording:
    ptufile = import_extra("ptufile", "reading PTU files")
    with reading(path, "a PTU file"), ptufile.PtuFile(path) as file:
        stored, promised = (path.stat().st_size - file.record_offset) // 4, file.number_records
        usable = _usable_records(path, file, stored)
        short = f"{stored:,} of the {promised:,} records that its header promises"
        recording = None
        if file.is_t3 and not wishes.of_tags:
            recording = _summed(path, file, usable, wishes)
        if not recording:
            if stored < promised and file.is_image and not wishes.of_tags and file.is_t3:
                raise InputError(f"{path} has only {short}")
            read = t3_recording if file.is_t3 else t2_recording
            recording = read(path, file, _pieces(file, usable), _raster(file), wishes)
    if stored < promised:
        for first in recording.frames[:1]:
            if not first.mask[-1, 1:-1].all() or not first.mask[-1].any():
                raise InputError(f"{path} is cut short within its first frame: it has {short}")
        warn(f"{path} has only {short}; all that they reached is read")
    return recording


def _summed(path: Path, file: Any, records: int, wishes: Wishes) -> Recording | None:
    """The histograms of a T3 scan, or None if it has no markers."""
    timebase = Timebase(file.tcspc_resolution * 1e12, file.global_resolution * 1e12)
    stream = Stream(path, partial(_records, file, records), file.global_resolution, timebase)
    markers, photons = stream.survey()
    if not len(markers.time):
        return None
    channels = stream.channels(photons, wishes.channel)
    names = numbered_channels(path, channels)
    return Recording(line_frames(stream, markers, _raster(file), channels, wishes), names)

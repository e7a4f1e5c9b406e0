"""PicoQuant PTU image scans.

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
from pimae.formats.reading import reading
from pimae.formats.recording import Recording, Wishes, numbered_channels
from pimae.formats.streams import Stream

_RECORDS_AT_ONCE = 2**21
_MOST_OUT_OF_ORDER = 0.01  # markers may overtake photons


def _records(file: Any, stop: int, start: int = 0) -> Iterator[np.ndarray]:
    """Each piece is decoded from time zero, so it repeats one record to find its place."""
    last_time = None
    for first in range(start, stop, _RECORDS_AT_ONCE):
        overlap = int(last_time is not None)
        file.filehandle.seek(file.record_offset + 4 * (first - overlap))
        count = min(_RECORDS_AT_ONCE, stop - first) + overlap
        piece = file.decode_records(np.frombuffer(file.filehandle.read(4 * count), "<u4"))
        if last_time is not None:
            piece["time"] += last_time - piece["time"][0]
        last_time = piece["time"][-1]
        yield piece[overlap:]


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


def _no_image(path: Path, file: Any) -> InputError:
    return InputError(
        f"{path} holds no image that can be read: it is a {'T3' if file.is_t3 else 'T2'} stream of "
        f"{file.number_records:,} records, and only T3 scans with line markers have pixels"
    )


def _raster(file: Any) -> Raster:
    tags = file.tags
    return Raster(
        tags.get("ImgHdr_PixY", 0),
        tags.get("ImgHdr_PixX", 0),
        max(tags.get("ImgHdr_TimePerPixel", 0), 0) * 1e-3,
        (file.line_start_mask, file.line_stop_mask, file.frame_change_mask),
        file.is_bidirectional,
        tags.get("ImgHdr_SinCorrection", 0) / 100,
    )


def read_ptu(path: Path, wishes: Wishes) -> Recording:
    ptufile = import_extra("ptufile", "reading PTU files")
    with reading(path, "a PTU file"), ptufile.PtuFile(path) as file:
        if not file.is_t3:
            raise _no_image(path, file)
        stored, promised = (path.stat().st_size - file.record_offset) // 4, file.number_records
        timebase = Timebase(file.tcspc_resolution * 1e12, file.global_resolution * 1e12)
        pieces = partial(_records, file, _usable_records(path, file, stored))
        stream = Stream(path, pieces, file.global_resolution, timebase)
        markers, photons = stream.survey()
        short = f"{stored:,} of the {promised:,} records that its header promises"
        if not len(markers.time):
            raise (
                InputError(f"{path} has only {short}")
                if stored < promised
                else _no_image(path, file)
            )
        channels = stream.channels(photons, wishes.channel)
        names = numbered_channels(path, channels)
        frames = line_frames(stream, markers, _raster(file), channels, wishes)
    if stored < promised:
        if not frames[0].mask[-1, 1:-1].all() or not frames[0].mask[-1].any():
            raise InputError(f"{path} is cut short within its first frame: it has {short}")
        warn(f"{path} has only {short}; all that they reached is read")
    return Recording(frames, names)

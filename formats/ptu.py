"""PicoQuant PTU image scans.

ptufile decodes the records. Its pictures round the pixel time to whole laser periods and cannot
tell dark from never reached, so the photons are placed here.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pimae.core.errors import InputError, import_extra
from pimae.core.frame import MAX_CHANNELS, Frame, Photons, Timebase, check_size
from pimae.core.messages import warn
from pimae.formats.ptu_lines import Lines, Markers, find_lines, in_rows
from pimae.formats.reading import reading
from pimae.formats.recording import Recording, no_channel, numbered_channels
from pimae.formats.scans import MAX_PHOTONS, Wishes, timed_frame

_RECORDS_AT_ONCE = 2**21
_TICKS = 2**15  # the most that a record can hold
_LEAST_EXPOSED = 0.5  # of a pixel that the recording stopped in, to count as scanned


@dataclass(frozen=True)
class _Sweep:
    """How the beam crosses a line."""

    width: int
    both_ways: bool
    shift_px: float
    """Of the lines that run backwards."""
    sine: float
    """The share of a resonant mirror's swing that the line uses; 0 for an even speed."""

    def columns(self, elapsed: np.ndarray, duration: np.ndarray, number: np.ndarray) -> np.ndarray:
        place = elapsed * self.width / duration
        if self.sine:
            swing = np.sin((2 * elapsed / duration - 1) * np.arcsin(self.sine)) / self.sine
            place = (swing.clip(-1, 1) + 1) * self.width / 2
        if self.both_ways:
            mirrored = self.width - 1 - np.floor(place - self.shift_px)
            place = np.where(number % 2, mirrored, place)
        return np.floor(place).astype(np.int64)

    def shares(self, odd: bool, reached: float = 1) -> np.ndarray:
        """Of a line's time, in each column."""
        backwards = odd and self.both_ways
        edges = ((np.arange(self.width + 1) + backwards * self.shift_px) / self.width).clip(0, 1)
        if self.sine:
            edges = (np.arcsin((2 * edges - 1) * self.sine) / np.arcsin(self.sine) + 1) / 2
        shares = np.diff(edges.clip(0, reached))
        shares[shares < _LEAST_EXPOSED * np.diff(edges)] = 0
        return shares[::-1] if backwards else shares


def _records(file: Any) -> Iterator[np.ndarray]:
    """Each piece is decoded from time zero, so it repeats one record to find its place."""
    last_time = 0
    for first in range(0, file.number_records, _RECORDS_AT_ONCE):
        overlap = min(first, 1)
        file.filehandle.seek(file.record_offset + 4 * (first - overlap))
        count = min(_RECORDS_AT_ONCE, file.number_records - first) + overlap
        piece = file.decode_records(np.frombuffer(file.filehandle.read(4 * count), "<u4"))
        if overlap:
            piece["time"] += last_time - piece["time"][0]
        last_time = piece["time"][-1]
        yield piece[overlap:]


def _survey(path: Path, file: Any) -> tuple[Markers, np.ndarray]:
    """The markers, and the number of photons on each channel."""
    marked, photons, end_time = [file.decode_records(np.empty(0, "<u4"))], np.zeros(128, int), 0
    after_photon = [np.empty(0, bool)]
    for piece in _records(file):
        marked.append(piece[is_marker := piece["marker"] > 0])
        after_photon.append(np.r_[False, piece["channel"][:-1] >= 0][is_marker])
        photons += np.bincount(piece["channel"][piece["channel"] >= 0], minlength=len(photons))
        end_time = int(piece["time"][-1])
    found = np.concatenate(marked)
    time, bits = found["time"].astype(np.int64), found["marker"]
    return Markers(path, time, bits, np.concatenate(after_photon), end_time), photons


def _channels(path: Path, photons: np.ndarray, asked: int | None) -> np.ndarray:
    active = np.flatnonzero(photons)
    if asked is not None and asked not in active:
        raise no_channel(path, asked, dict(zip(active, photons[active], strict=True)))
    return active if asked is None else np.array([asked])


def _no_image(path: Path, file: Any) -> InputError:
    return InputError(
        f"{path} holds no image that can be read: it is a {'T3' if file.is_t3 else 'T2'} stream of "
        f"{file.number_records:,} records, and only T3 scans with line markers have pixels"
    )


def read_ptu(path: Path, wishes: Wishes) -> Recording:
    """Repeats of the picture are added up, unless wished otherwise."""
    ptufile = import_extra("ptufile", "reading PTU files")
    with reading(path, "a PTU file"), ptufile.PtuFile(path) as file:
        if not file.is_t3:
            raise _no_image(path, file)
        stored = (path.stat().st_size - file.record_offset) // 4
        if stored < file.number_records:
            raise InputError(
                f"{path} is cut short: it has {stored:,} of its {file.number_records:,} records"
            )
        if stored > file.number_records:
            warn(f"{path} has more records than its header says; the rest are left out")
        markers, photons = _survey(path, file)
        if not len(markers.time):
            raise _no_image(path, file)
        channels = _channels(path, photons, wishes.channel)
        names = numbered_channels(path, channels)
        return Recording(_frames(file, markers, channels, wishes), names)


def _frames(file: Any, markers: Markers, channels: np.ndarray, wishes: Wishes) -> list[Frame]:
    path, tags, period_s = markers.path, file.tags, file.global_resolution
    asked_rows, asked_width = wishes.shape or (None, None)
    if not (width := tags.get("ImgHdr_PixX") or asked_width):
        raise InputError(f"{path} does not say how many pixels a line has; give --size")
    if wishes.line_shift_px and not file.is_bidirectional:
        raise InputError(f"{path} is no bidirectional scan, so --line-shift does not apply")
    sine = tags.get("ImgHdr_SinCorrection", 0) / 100
    if not 0 <= sine <= 1:
        raise InputError(f"{path} states a sinusoidal correction of {sine:.0%}, which cannot be")
    sweep = _Sweep(width, file.is_bidirectional, wishes.line_shift_px or 0, sine)
    stated = file.line_start_mask, file.line_stop_mask, file.frame_change_mask
    line_time = max(tags.get("ImgHdr_TimePerPixel", 0), 0) * 1e-3 / period_s * width
    lines = find_lines(markers, stated, line_time)
    lines, row, height = in_rows(markers, lines, tags.get("ImgHdr_PixY"), asked_rows)
    frame = (lines.frame - lines.frame[0]) * wishes.keep_frames
    check_size((height, width), count := int(frame[-1]) + 1)
    row = frame * height + row  # with the frames one below the other

    exposure_s = _exposure(lines, row, count * height, sweep).reshape(count, height, -1) * period_s
    timebase = Timebase(file.tcspc_resolution * 1e12, period_s * 1e12)
    photons = _placed(path, file, lines, row, sweep, channels, timebase)
    typical_s = float(np.median(exposure_s[exposure_s > 0]))
    bounds = np.searchsorted(photons.pixel, np.arange(count + 1) * height * width)
    frames = []
    for index, own_s in enumerate(exposure_s):
        own = photons.where(np.arange(*bounds[index : index + 2]))
        rows = own.pixel % own_s.size, own.tick, own.count
        result = timed_frame(own_s > 0, *rows, timebase, own.channel, max(len(channels), 1))
        frames.append(replace(result, dwell_s=typical_s, exposure_s=own_s))
    return frames


def _exposure(lines: Lines, row: np.ndarray, rows: int, sweep: _Sweep) -> np.ndarray:
    """(rows, width), in laser periods."""
    duration, odd, whole = lines.even_duration, lines.number % 2 == 1, lines.reached == 1
    exposure = np.zeros((rows, sweep.width))
    for parity in (False, True):
        per_row = np.bincount(row, duration * (whole & (odd == parity)), rows)
        exposure += np.outer(per_row, sweep.shares(parity))
    if not whole[-1]:
        exposure[row[-1]] += duration[-1] * sweep.shares(odd[-1], lines.reached[-1])
    return exposure


def _placed(
    path: Path,
    file: Any,
    lines: Lines,
    row: np.ndarray,
    sweep: _Sweep,
    channels: np.ndarray,
    timebase: Timebase,
) -> Photons:
    """In the order of their pixels."""
    last_swept = sweep.shares(lines.number[-1] % 2 == 1, lines.reached[-1]) > 0
    parts, seen, filled = [], 0, 0
    for piece in _records(file):
        piece = piece[np.isin(piece["channel"], channels)]
        time = piece["time"].astype(np.int64)
        line = np.searchsorted(lines.start, time, "right") - 1
        elapsed, duration = time - lines.start[line], lines.duration[line]
        column = sweep.columns(elapsed, duration, lines.number[line])
        inside = (line >= 0) & (elapsed < duration * lines.reached[line])
        inside &= (column >= 0) & (column < sweep.width)
        inside &= (line < len(row) - 1) | last_swept.take(column, mode="clip")
        keys = (row[line] * sweep.width + column) * _TICKS + piece["dtime"]
        keys = keys * MAX_CHANNELS + np.searchsorted(channels, piece["channel"])
        parts.append(np.unique(keys[inside], return_counts=True))
        seen, filled = seen + len(piece), filled + len(parts[-1][0])
        if filled > MAX_PHOTONS:
            raise InputError(f"{path} fills more than {MAX_PHOTONS:,} bins, which is the limit")
    keys, count = map(np.concatenate, zip(*parts, strict=True))
    if count.sum() < seen / 2:
        warn(
            f"only {count.sum():,} of the {seen:,} photons in {path} came during its lines; check "
            "its markers"
        )
    keys, channel = np.divmod(keys, MAX_CHANNELS)
    return Photons(*np.divmod(keys, _TICKS), count, timebase, channel).summed()

"""Scans whose lines are marked: each photon's place follows from its time within its line."""

from dataclasses import dataclass

import numpy as np

from pimae.core.errors import InputError
from pimae.core.frame import Frame, check_size
from pimae.formats.ptu_lines import Lines, Markers, find_lines, in_rows
from pimae.formats.recording import Wishes
from pimae.formats.streams import Stream
from pimae.formats.tagged_scans import Layout, require_few

_LEAST_EXPOSED = 0.5  # of a pixel that the recording stopped in, to count as scanned


@dataclass(frozen=True)
class Raster:
    """What a file's header says of its scan. Zero stands for not stated."""

    rows: int = 0
    width: int = 0
    pixel_s: float = 0
    markers: tuple[int, int, int] = (0, 0, 0)
    """The bits that start a line, stop it and change the frame."""
    both_ways: bool = False
    sine: float = 0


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

    def edges(self, backwards: bool) -> np.ndarray:
        """The shares of a line's time at which the beam passes from one pixel to the next."""
        edges = ((np.arange(self.width + 1) + backwards * self.shift_px) / self.width).clip(0, 1)
        if self.sine:
            edges = (np.arcsin((2 * edges - 1) * self.sine) / np.arcsin(self.sine) + 1) / 2
        return edges

    def shares(self, odd: bool, reached: float = 1) -> np.ndarray:
        """Of a line's time, in each column."""
        edges = self.edges(backwards := odd and self.both_ways)
        shares = np.diff(edges.clip(0, reached))
        shares[shares < _LEAST_EXPOSED * np.diff(edges)] = 0
        return shares[::-1] if backwards else shares


def _swept(
    markers: Markers, unit_s: float, raster: Raster, wishes: Wishes
) -> tuple[_Sweep, Lines, np.ndarray, int]:
    """With each line's row, where the frames lie one below the other, and a frame's height."""
    path, (asked_rows, asked_width) = markers.path, wishes.shape or (None, None)
    if not (width := raster.width or asked_width):
        raise InputError(f"{path} does not say how many pixels a line has; give --size")
    if wishes.line_shift_px and not raster.both_ways:
        raise InputError(f"{path} is no bidirectional scan, so --line-shift does not apply")
    if not 0 <= raster.sine <= 1:
        raise InputError(
            f"{path} states a sinusoidal correction of {raster.sine:.0%}, which cannot be"
        )
    check_size((raster.rows or 1, width))
    sweep = _Sweep(width, raster.both_ways, wishes.line_shift_px or 0, raster.sine)
    lines = find_lines(markers, raster.markers, raster.pixel_s / unit_s * width)
    lines, row, height = in_rows(markers, lines, raster.rows, asked_rows)
    frame = (lines.frame - lines.frame[0]) * wishes.keep_frames
    check_size((height, width), int(frame[-1]) + 1)
    return sweep, lines, frame * height + row, height


def line_layout(markers: Markers, unit_s: float, raster: Raster, wishes: Wishes) -> Layout:
    """A visit for each pixel of each line, as `line_frames` would place the photons."""
    sweep, lines, row, height = _swept(markers, unit_s, raster, wishes)
    require_few(markers.path, visits=len(row) * sweep.width)
    backwards = ((lines.number % 2 == 1) & sweep.both_ways)[:, None]
    whole = np.where(backwards, sweep.edges(True), sweep.edges(False))
    edges, steps = np.minimum(whole, lines.reached[:, None]), np.arange(sweep.width)
    # Rounded, so that an edge which falls on a pulse is not moved to the next by a last digit.
    times = lines.start[:, None] + np.ceil((edges * lines.duration[:, None]).round(6)).astype(int)
    kept = (np.diff(edges) > 0) & (np.diff(edges) >= _LEAST_EXPOSED * np.diff(whole))
    place = row[:, None] * sweep.width + np.where(backwards, steps[::-1], steps)
    columns = place, times[:, :-1], times[:, 1:], np.diff(edges) * lines.even_duration[:, None]
    return Layout.of((height, sweep.width), *(column[kept] for column in columns))


def line_frames(
    stream: Stream, markers: Markers, raster: Raster, channels: np.ndarray, wishes: Wishes
) -> list[Frame]:
    """Repeats of the picture are added up, unless wished otherwise."""
    sweep, lines, row, height = _swept(markers, stream.unit_s, raster, wishes)
    count, width = int(row[-1]) // height + 1, sweep.width
    last_swept = sweep.shares(lines.number[-1] % 2 == 1, lines.reached[-1]) > 0

    def pixels(records: np.ndarray) -> np.ndarray:
        time = records["time"].astype(np.int64)
        line = np.searchsorted(lines.start, time, "right") - 1
        elapsed, duration = time - lines.start[line], lines.duration[line]
        column = sweep.columns(elapsed, duration, lines.number[line])
        inside = (line >= 0) & (elapsed < duration * lines.reached[line])
        inside &= (column >= 0) & (column < sweep.width)
        inside &= (line < len(row) - 1) | last_swept.take(column, mode="clip")
        return np.where(inside, row[line] * sweep.width + column, -1)

    exposure = _exposure(lines, row, count * height, sweep).reshape(count, height, width)
    return stream.frames(exposure * stream.unit_s, pixels, channels, wishes)


def _exposure(lines: Lines, row: np.ndarray, rows: int, sweep: _Sweep) -> np.ndarray:
    """(rows, width), in the unit of the stream's times."""
    duration, odd, whole = lines.even_duration, lines.number % 2 == 1, lines.reached == 1
    exposure = np.zeros((rows, sweep.width))
    for parity in (False, True):
        per_row = np.bincount(row, duration * (whole & (odd == parity)), rows)
        exposure += np.outer(per_row, sweep.shares(parity))
    if not whole[-1]:
        exposure[row[-1]] += duration[-1] * sweep.shares(odd[-1], lines.reached[-1])
    return exposure

"""When each line of a marked scan was swept, and which row of which frame it is.

Times are in the unit of the stream. The header is believed only where the markers agree with it.
"""

from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path

import numpy as np

from pimae.core.errors import InputError
from pimae.core.messages import inform, warn

_JITTER = 0.01
_FAR_OFF = 0.1


@dataclass(frozen=True, eq=False)
class Markers:
    path: Path
    time: np.ndarray
    bits: np.ndarray
    photons_before: np.ndarray
    """How many photons came before each marker, and then how many there are."""
    end_time: int
    """Of the last record of any kind."""

    def where(self, mask: int) -> np.ndarray:
        return np.flatnonzero(self.bits & mask)

    def durations(self, start: int, stop: int) -> np.ndarray:
        """From each start to its stop; NaN where the next start comes first."""
        starts, stops = self.where(start), np.r_[self.where(stop), len(self.time)]
        own = stops[np.searchsorted(stops, starts, "right")]
        closed = own <= np.r_[starts[1:], len(self.time) - 1]
        return np.where(closed, self.time.take(own, mode="clip") - self.time[starts], np.nan)

    def take_turns(self, start: int, stop: int) -> bool:
        most = max(len(self.where(start)), len(self.where(stop)))
        return start != stop and np.isfinite(self.durations(start, stop)).sum() > most / 2


@dataclass(frozen=True, eq=False)
class Lines:
    start: np.ndarray
    duration: np.ndarray
    """That the whole line takes, or would have taken."""
    reached: np.ndarray
    """The share of it that was swept before the recording stopped."""
    frame: np.ndarray
    number: np.ndarray
    """Within its frame."""
    photons: np.ndarray
    """From its start to the next marker."""

    def pick(self, keep: np.ndarray) -> "Lines":
        return Lines(**{name: column[keep] for name, column in vars(self).items()})

    @property
    def even_duration(self) -> np.ndarray:
        """Without the markers' jitter, so that an even scan has one dwell."""
        typical = np.median(self.duration)
        return np.where(np.abs(self.duration / typical - 1) < _JITTER, typical, self.duration)


def _roles(markers: Markers, stated: tuple[int, int, int], line_time: float) -> tuple[int, ...]:
    """The bits that start a line, stop it and change the frame."""
    seen = {bit: len(at) for bit in (1, 2, 4, 8) if len(at := markers.where(bit))}

    def fits(pair: tuple[int, int]) -> bool:
        found = np.nanmedian(markers.durations(*pair))
        return bool(abs(found - line_time) < _FAR_OFF * line_time)

    def merit(pair: tuple[int, int]) -> tuple[bool, ...]:
        first, second = (markers.where(bit)[0] for bit in pair)
        # A wrong line time may happen to fit the flyback, which is often blanked.
        named, lit = (
            set(pair) == set(stated[:2]),
            np.diff(markers.photons_before)[markers.where(pair[0])].any(),
        )
        return named, lit, fits(pair), pair == stated[:2], first < second

    if pairs := [pair for pair in permutations(seen, 2) if markers.take_turns(*pair)]:
        start, stop = max(pairs, key=merit)
    elif stated[0] != stated[1] and seen.get(stated[0]) == max(seen.values()):
        start, stop = stated[:2]  # some programs leave out the stops
    else:
        found = ", ".join(f"{count:,} on input {bit.bit_length()}" for bit, count in seen.items())
        raise InputError(f"the markers in {markers.path} do not start and stop lines: {found}")
    rare = [bit for bit in seen if bit not in (start, stop) and seen[bit] <= seen[start] + 1]
    frame = rare[0] if len(rare) == 1 else stated[2] if stated[2] in rare else 0
    if any(stated) and ((start, stop) != stated[:2] or frame not in (0, stated[2])):
        warn(
            f"the header of {markers.path} names the wrong markers; lines are taken from input "
            f"{start.bit_length()} to input {stop.bit_length()}"
        )
    return start, stop, frame


def find_lines(markers: Markers, stated: tuple[int, int, int], line_time: float) -> Lines:
    """`stated` and `line_time` are the header's; the time is 0 where it has none."""
    start_bit, stop_bit, frame_bit = _roles(markers, stated, line_time)
    start = markers.time[markers.where(start_bit)]
    duration = markers.durations(start_bit, stop_bit)
    duration[duration == 0] = np.nan
    whole = duration[:-1] if np.isfinite(duration[:-1]).any() else duration
    typical = np.nanmedian(whole) if np.isfinite(whole).any() else line_time
    if not typical:
        raise InputError(f"{markers.path} has neither a pixel time nor markers that stop its lines")
    if line_time and abs(typical / line_time - 1) > _FAR_OFF:
        warn(
            f"the lines of {markers.path} last {typical / line_time:.3g} times what its header "
            "says; photons are placed by the markers"
        )
    reached = np.ones(len(start))
    if not duration[-1] > (1 - _JITTER) * min(typical, np.nanmin(whole, initial=typical)):
        # A recording that is stopped ends in the middle of a line, with or without a marker.
        swept = markers.end_time + 1 - start[-1] if np.isnan(duration[-1]) else duration[-1]
        duration[-1], reached[-1] = typical, min(swept / typical, 1)
    duration[np.isnan(duration)] = typical
    if odd := np.count_nonzero(np.abs(duration / typical - 1) > _FAR_OFF):
        warn(f"{odd} lines of {markers.path} last much longer or shorter than the rest")
    # Some microscopes mark a frame just after its first line has begun.
    changes = np.searchsorted(
        markers.time[markers.where(frame_bit)], start + duration * reached / 2
    )
    _, first, frame = np.unique(changes, return_index=True, return_inverse=True)
    marks = np.r_[markers.where(start_bit | stop_bit), len(markers.time)]
    ends = marks[np.searchsorted(marks, starts := markers.where(start_bit), "right")]
    photons = markers.photons_before[ends] - markers.photons_before[starts]
    return Lines(start, duration, reached, frame, np.arange(len(start)) - first[frame], photons)


def in_rows(
    markers: Markers, lines: Lines, stated_rows: int, asked_rows: int | None
) -> tuple[Lines, np.ndarray, int]:
    """The lines that belong to the picture, the row of each, and the number of rows."""
    path, lengths = markers.path, np.bincount(lines.frame)
    usual = int(np.median(lengths[1:-1]) if len(lengths) > 2 else lengths.max())
    rows, repeats = stated_rows or asked_rows or usual, 1
    if asked_rows and asked_rows in (usual, lengths.max()):
        rows = asked_rows
    elif (
        len(lengths) == 1
        and usual > 1.5 * rows
        and int(np.bitwise_or.reduce(markers.bits)).bit_count() < 3
    ):
        inform(f"{path} marks no frames, so a new one begins after every {rows} lines")
        lines = replace(lines, frame=lines.number // rows, number=lines.number % rows)
    elif usual > 1.5 * rows and _leading_lines(lines, rows) is None:
        if asked_rows != rows or usual % rows:
            repeated = "" if usual % rows else f", or {rows} if each row was swept several times"
            raise InputError(
                f"a frame of {path} has {usual} lines, but its header says {rows} rows. "
                f"Give --size with the height {usual} if each line is a row{repeated}"
            )
        repeats = usual // rows
    needed = rows * repeats
    leading = _leading_lines(lines, needed)
    if leading is None and asked_rows != rows:
        raise InputError(
            f"a frame of {path} has {lengths.max()} lines, but its header says {rows} rows. Give "
            f"--size with the height {lengths.max()} to keep all, or {rows} for the first ones"
        )
    number = lines.number - (0 if leading is None else leading[lines.frame])
    keep = (number >= 0) & (number < needed)
    if extra := np.count_nonzero(~keep & (lines.reached == 1)):
        kind = "lines" if leading is None else "dark lines"
        inform(f"{extra} {kind} of {path} lie outside its {rows} rows, and are left out")
    if len(lengths) > 1 and lengths[0] < min(lengths[1:].max(), needed):
        warn(f"{path} begins within a frame, whose {lengths[0]} lines are left out")
        keep &= lines.frame > 0
    return lines.pick(keep), number[keep] // repeats, rows


def _leading_lines(lines: Lines, rows: int) -> np.ndarray | None:
    """For each frame, how many lines come before its rows; None if the photons do not tell.

    Some scanners mark the lines in which they gather speed or fly back, with the light blanked.
    """
    lengths = np.bincount(lines.frame, lines.reached == 1).astype(int)
    leading = np.zeros(len(lengths), int)
    for length in np.unique(lengths[lengths > rows]):
        own = (lengths == length)[lines.frame] & (lines.number < length)
        light = np.bincount(lines.number[own], lines.photons[own])
        before, after = light[: length - rows].any(), light[rows:].any()
        if before == after:
            return None
        leading[lengths == length] = (length - rows) * after
    if len(lengths) > 1 and lengths[-1] < lengths[-2]:  # it stopped early
        leading[-1] = leading[-2]
    return leading

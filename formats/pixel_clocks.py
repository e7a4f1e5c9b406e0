"""Scans in which a marker begins each pixel, and perhaps others each line and each frame."""

import math
from pathlib import Path

import numpy as np

from pimae.core.errors import InputError
from pimae.core.frame import Frame, check_size
from pimae.core.messages import warn
from pimae.formats.recording import Wishes
from pimae.formats.streams import Stream
from pimae.formats.tagged_scans import Layout, require_few


def _within(group: np.ndarray) -> np.ndarray:
    """Each entry's place among those of its group. The groups are in order."""
    return np.arange(len(group)) - np.searchsorted(group, group)


def _placed(
    path: Path,
    starts: np.ndarray,
    line_starts: np.ndarray,
    frame_starts: np.ndarray,
    wishes: Wishes,
) -> tuple[tuple[int, int, int], np.ndarray, np.ndarray, np.ndarray]:
    """The stack's shape; and each pixel's flat place in it, its duration and whether it is kept."""
    size = wishes.shape
    if len(starts) < 2 or not (len(line_starts) or size):
        raise InputError(f"{path} marks {len(starts):,} pixels but no lines; give --size")
    typical = np.median(np.diff(starts))
    middles = starts + typical / 2  # a line's marker may come just after its first pixel's
    frame = np.searchsorted(frame_starts, middles)
    if len(line_starts) or not size:
        line = np.searchsorted(line_starts, middles)
    else:
        line = frame * len(starts) + _within(frame) // size[1]
    column, line = _within(line), np.unique(line, return_inverse=True)[1]
    row = line - line[np.searchsorted(frame, frame)]
    if size and not len(frame_starts):
        frame, row = np.divmod(row, size[0])
    height, width = int(row.max()) + 1, int(column.max()) + 1
    if size and height <= size[0] and width <= size[1]:
        height, width = size
    kept = np.ones(len(starts), bool)
    if len(frame_starts) and frame[0] == 0 < frame[-1] and (frame == 0).sum() < height * width:
        warn(f"{path} begins within a frame, which is left out")
        kept = frame > 0
    frame = np.unique(np.where(kept, frame, frame[kept][0]), return_inverse=True)[1]
    frame *= wishes.keep_frames
    check_size((height, width), count := int(frame[-1]) + 1)
    gaps = np.diff(starts, append=np.inf)
    durations = np.where(np.diff(line, append=-1) == 0, gaps, np.minimum(gaps, typical))
    durations[np.abs(durations - typical) <= 1] = typical  # the clock's own rounding
    return (count, height, width), (frame * height + row) * width + column, durations, kept


def clocked_layout(
    path: Path,
    unit_s: float,
    starts: np.ndarray,
    line_starts: np.ndarray,
    frame_starts: np.ndarray,
    both_ways: bool,
    wishes: Wishes,
) -> Layout:
    """A visit for each marker, which the user's dwell may end before the next."""
    if wishes.line_shift_px:
        raise InputError(
            "--line-shift does not apply to pixel markers; `pimae cut` can shift lines"
        )
    require_few(path, visits=len(starts))
    if wishes.shape and len(starts) % math.prod(wishes.shape) == 1:
        starts = starts[:-1]  # it only closes the last pixel
    (_, height, width), place, lengths, kept = _placed(
        path, starts, line_starts, frame_starts, wishes
    )
    if both_ways:
        place += place // width % height % 2 * (width - 1 - 2 * (place % width))
    if wishes.dwell_s:
        lengths = np.minimum(lengths, wishes.dwell_s / unit_s)
    following = np.r_[starts[1:], 2**62]
    closes = starts + np.rint(lengths).astype(np.int64)
    closes = np.where(closes + 1 >= following, following, closes)
    kept &= lengths > 0
    return Layout.of((height, width), place[kept], starts[kept], closes[kept], lengths[kept])


def clocked_frames(
    stream: Stream,
    starts: np.ndarray,
    line_starts: np.ndarray,
    frame_starts: np.ndarray,
    channels: np.ndarray,
    wishes: Wishes,
) -> list[Frame]:
    """From the times at which the pixels, lines and frames begin."""
    shape, place, durations, kept = _placed(stream.path, starts, line_starts, frame_starts, wishes)
    exposure = np.bincount(place[kept], durations[kept], math.prod(shape))

    def pixels(records: np.ndarray) -> np.ndarray:
        own = np.searchsorted(starts, records["time"], "right") - 1
        inside = (own >= 0) & kept[own] & (records["time"] - starts[own] < durations[own] + 1)
        return np.where(inside, place[own], -1)

    exposure_s = exposure.reshape(shape) * stream.unit_s
    return stream.frames(exposure_s, pixels, channels, wishes)

"""Scans in which a marker begins each pixel, and perhaps others each line and each frame."""

import numpy as np

from pimae.core.errors import InputError
from pimae.core.frame import Frame, check_size
from pimae.core.messages import warn
from pimae.formats.recording import Wishes
from pimae.formats.streams import Stream


def _within(group: np.ndarray) -> np.ndarray:
    """Each entry's place among those of its group. The groups are in order."""
    return np.arange(len(group)) - np.searchsorted(group, group)


def clocked_frames(
    stream: Stream,
    starts: np.ndarray,
    line_starts: np.ndarray,
    frame_starts: np.ndarray,
    channels: np.ndarray,
    wishes: Wishes,
) -> list[Frame]:
    """From the times at which the pixels, lines and frames begin."""
    path, size = stream.path, wishes.shape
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
    place = (frame * height + row) * width + column
    exposure = np.bincount(place[kept], durations[kept], count * height * width)

    def pixels(records: np.ndarray) -> np.ndarray:
        own = np.searchsorted(starts, records["time"], "right") - 1
        inside = (own >= 0) & kept[own] & (records["time"] - starts[own] < durations[own] + 1)
        return np.where(inside, place[own], -1)

    exposure_s = exposure.reshape(count, height, width) * stream.unit_s
    return stream.frames(exposure_s, pixels, channels, wishes)

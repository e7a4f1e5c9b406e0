"""Arrays with a time axis: a histogram for each pixel, or a few arrival times."""

from pathlib import Path

import numpy as np

from pimae.core.errors import InputError
from pimae.core.frame import MAX_COUNTS, Frame, Photons, Timebase
from pimae.formats.arrays import Variable
from pimae.formats.axes import in_order, sides_of
from pimae.formats.photon_frames import (
    MAX_TICK,
    require_few_bins,
    timed_frames,
    whole_numbers,
)
from pimae.formats.recording import Wishes

_FEWEST_BINS = 8
_COUNTS_FOR_EACH_BIN = 16


def require_histograms(path: Path, filled: np.ndarray, bins: int, wishes: Wishes) -> None:
    """Large numbers may as well be the arrival times of each pixel's first photons."""
    if wishes.values or not filled.size:
        return
    plausible = _COUNTS_FOR_EACH_BIN * (bins if bins >= _FEWEST_BINS else 1)
    if (typical := np.median(filled)) > plausible:
        raise InputError(
            f"{path} has {bins} numbers of about {typical:g} for each pixel. Give --values times "
            "if each is a photon's arrival time, or --values counts if they are a histogram"
        )


def histogram_frames(
    path: Path, cube: Variable, axes: str, masks: np.ndarray, timebase: Timebase, wishes: Wishes
) -> list[Frame]:
    """Slab by slab, so that only the filled bins are held. `masks` is (frames, height, width)."""
    sides, stored_axes = sides_of(cube.shape, axes), axes[:: -1 if cube.reversed_axes else 1]
    parts, start, held, missing = [], 0, 0, np.zeros(masks.size, int)
    for slab in cube.slabs():
        index = np.nonzero(slab)
        values, zero = slab[index], np.zeros(len(index[0]), np.intp)
        along = dict(zip(stored_axes, (index[0] + start, *index[1:]), strict=True))
        pixel = np.ravel_multi_index([along.get(each, zero) for each in "TYX"], masks.shape)
        known = ~np.isnan(values)
        np.add.at(missing, pixel[~known], 1)
        count = whole_numbers(values[known], "a histogram's counts", MAX_COUNTS)
        channel = along.get("C", zero)[known].astype(np.int8)
        parts.append((pixel[known], along["H"][known], count, channel))
        start, held = start + len(slab), held + len(count)
        require_few_bins(path, held)
    if (masks.ravel() & (missing % (sides["H"] * sides["C"]) > 0)).any():
        raise InputError(f"a histogram in {path} is nan in part; all nan means unscanned")
    pixel, tick, count, channel = map(np.concatenate, zip(*parts, strict=True))
    require_histograms(path, count, sides["H"], wishes)
    scanned = masks & (missing == 0).reshape(masks.shape)
    return timed_frames(scanned, Photons(pixel, tick, count, timebase, channel), sides["C"])


def arrival_frames(
    times: np.ndarray, axes: str, masks: np.ndarray, timebase: Timebase
) -> list[Frame]:
    """Each value is one photon's arrival in ticks. Zero, NaN or a negative one stands for none."""
    times = in_order(times, axes)
    frame, channel, row, column, _ = index = np.nonzero(times > 0)
    tick = whole_numbers(times[index], "arrival times, in ticks,", MAX_TICK)
    pixel = np.ravel_multi_index((frame, row, column), masks.shape)
    photons = Photons(pixel, tick, np.ones_like(tick), timebase, channel.astype(np.int8))
    return timed_frames(masks, photons.summed() if len(tick) else photons, times.shape[1])

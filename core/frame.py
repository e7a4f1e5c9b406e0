"""Frames of counts and photon times. Row 0 is the top."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pimae.core.checks import whole
from pimae.core.errors import InputError

MAX_SIDE_PX = 16_384
MAX_FRAME_PIXELS = 2**25
MAX_RUN_PIXELS = 2**28
MAX_FRAMES = 100_000
MAX_COUNTS = 2**40
MAX_CHANNELS = 64


def as_shape(size: Any) -> tuple[int, int]:
    """From one side, or from height and width."""
    if len(sides := np.ravel(size).tolist()) not in (1, 2):
        raise InputError(f"a size is one number, or height and width, not {size}")
    return whole("the height", sides[0], 1), whole("the width", sides[-1], 1)


def check_size(shape: Sequence[int], frames: int = 1) -> None:
    height, width = shape
    if min(height, width, frames) < 1:
        raise InputError(f"{frames} frames of {height}x{width} pixels hold nothing")
    if max(shape) > MAX_SIDE_PX or height * width > MAX_FRAME_PIXELS:
        raise InputError(
            f"a frame of {height}x{width} is too large: the limits are {MAX_SIDE_PX:,} pixels "
            f"a side and {MAX_FRAME_PIXELS:,} in all"
        )
    if frames > MAX_FRAMES or frames * height * width > MAX_RUN_PIXELS:
        raise InputError(
            f"{frames:,} frames of {height}x{width} are too many for one run: the limits are "
            f"{MAX_FRAMES:,} frames and {MAX_RUN_PIXELS:,} pixels"
        )


def window(region: Sequence[int]) -> tuple[slice, slice]:
    """The index of a box, which is given by its top row, left column, height and width."""
    top, left, height, width = region
    return slice(top, top + height), slice(left, left + width)


@dataclass(frozen=True)
class Timebase:
    """What a photon's arrival time means. A detector that times photons returns one.

    Examples
    --------
    >>> timebase = pimae.Timebase(tick_ps=8, period_ps=100_000)  # for a laser at 10 MHz
    >>> timebase.period_ps / timebase.tick_ps  # the ticks from pulse to pulse
    12500.0
    """

    tick_ps: float
    """The unit of arrival times, in picoseconds."""
    period_ps: float | None = None
    """The time between laser pulses in picoseconds, or None. Correcting pile-up needs it."""
    pulse_sigma_ps: float | None = None
    """The standard deviation of the instrument response in picoseconds, if the user gave it."""


@dataclass(frozen=True)
class Channel:
    """One detector of a run. A photon names it by its place in the header's list."""

    name: str = ""
    """What the user calls it, such as "crossed"."""


@dataclass(frozen=True, eq=False)
class Photons:
    """A sparse histogram: `count[i]` photons came to flat pixel `pixel[i]` at `tick[i]`."""

    pixel: np.ndarray
    tick: np.ndarray
    count: np.ndarray
    timebase: Timebase
    channel: np.ndarray | int = 0
    """For each row, or one for all."""

    def where(self, keep: np.ndarray) -> "Photons":
        channel = self.channel if isinstance(self.channel, int) else self.channel[keep]
        return Photons(self.pixel[keep], self.tick[keep], self.count[keep], self.timebase, channel)

    def summed(self) -> "Photons":
        """With one row for each pixel, tick and channel, in that order."""
        keys = [key for key in (self.channel, self.tick, self.pixel) if not isinstance(key, int)]
        order = np.lexsort(keys)
        first = np.flatnonzero(np.any([np.diff(key[order], prepend=-1) != 0 for key in keys], 0))
        return replace(self.where(order[first]), count=np.add.reduceat(self.count[order], first))


@dataclass(frozen=True, eq=False)
class Frame:
    """One sparse picture, as `Run.frame` gives it. Row 0 is the top.

    Its counts and photons are sums over each pixel's visits. Counts under a False in `mask` mean
    nothing, and are kept as zero.

    Examples
    --------
    >>> frame = pimae.Frame(np.array([[5, 9]]), np.array([[True, False]]), dwell_s=0.01)
    >>> frame.counts.tolist(), frame.exposure_s.tolist()
    ([[5, 0]], [[0.01, 0.0]])
    """

    counts: np.ndarray
    """The photons counted at each pixel, (height, width)."""
    mask: np.ndarray
    """True where the pixel was scanned."""
    dwell_s: float | None = None
    """The nominal dwell in seconds, for which a reconstruction's intensity is given, or None."""
    photons: Photons | None = None
    """Arrival times, or None if they were not recorded.

    `photons.count[i]` photons came to the pixel `photons.pixel[i]`, counted row by row, at
    `photons.tick[i]`. The ticks are those of `photons.timebase`.
    """
    exposure_s: np.ndarray | None = None
    """Each pixel's whole counting time in seconds, and zero where it is unscanned.

    It is one dwell unless given, and None where no time is known.
    """
    channel_counts: np.ndarray | None = None
    """With several detectors, each one's part of `counts`: (channels, height, width)."""

    def __post_init__(self) -> None:
        counts, mask = np.asarray(self.counts), np.asarray(self.mask)
        if counts.ndim != 2 or counts.shape != mask.shape:
            raise InputError(f"counts {counts.shape} and mask {mask.shape} must be one 2D shape")
        check_size(counts.shape)
        if mask.dtype != bool and not np.isin(mask, (0, 1)).all():
            raise InputError("a mask holds only True (scanned) and False, or 1 and 0")
        if counts.dtype.kind not in "biuf":
            raise InputError(f"counts must be numbers, not {counts.dtype}")
        mask = mask.astype(bool, copy=False)
        if self.exposure_s is not None:
            exposure_s = _checked_exposure(self.exposure_s, mask)
            mask = exposure_s > 0
            object.__setattr__(self, "exposure_s", exposure_s)
            if not self.dwell_s and mask.any():
                object.__setattr__(self, "dwell_s", float(np.median(exposure_s[mask])))
        elif self.dwell_s:
            object.__setattr__(self, "exposure_s", mask * float(self.dwell_s))
        counts = np.where(mask, counts, 0)
        if not (counts.min() >= 0 and float(counts.max()) <= MAX_COUNTS):
            row, column = np.argwhere(~((counts >= 0) & (counts.astype(float) <= MAX_COUNTS)))[0]
            raise InputError(
                f"the count at row {row}, column {column} is {counts[row, column]}; "
                f"counts must be from 0 to {MAX_COUNTS:.1e}"
            )
        object.__setattr__(self, "counts", counts)
        object.__setattr__(self, "mask", mask)
        if self.channel_counts is not None:
            object.__setattr__(self, "channel_counts", np.where(mask, self.channel_counts, 0))

    @property
    def channels(self) -> int:
        return 1 if self.channel_counts is None else len(self.channel_counts)

    @property
    def dwells(self) -> np.ndarray:
        """Each pixel's exposure in nominal dwells. Where no time is known, all count as one."""
        if self.exposure_s is None or not self.dwell_s:
            return self.mask.astype(float)
        return self.exposure_s / self.dwell_s

    @property
    def counts_per_dwell(self) -> np.ndarray:
        return np.divide(self.counts, self.dwells, out=np.zeros(self.mask.shape), where=self.mask)

    def cropped(self, window: tuple[slice, slice]) -> "Frame":
        mask, photons = self.mask[window], self.photons
        if photons:
            inside = np.full(self.mask.shape, -1)
            inside[window] = np.arange(mask.size).reshape(mask.shape)
            pixel = inside.ravel()[photons.pixel]
            photons = replace(photons, pixel=pixel).where(pixel >= 0)
        exposure_s = None if self.exposure_s is None else self.exposure_s[window]
        apart = None if self.channel_counts is None else self.channel_counts[:, *window]
        return Frame(self.counts[window], mask, self.dwell_s, photons, exposure_s, apart)


def _checked_exposure(given: np.ndarray, mask: np.ndarray) -> np.ndarray:
    given = np.asarray(given)
    if given.shape != mask.shape or given.dtype.kind not in "iuf":
        raise InputError(f"exposure_s must be seconds in the shape of the counts, {mask.shape}")
    exposure_s = np.where(mask, given, 0).astype(float, copy=False)
    if not (usable := np.isfinite(exposure_s) & (exposure_s >= 0)).all():
        row, column = np.argwhere(~usable)[0]
        raise InputError(
            f"the exposure at row {row}, column {column} is {exposure_s[row, column]}; "
            "it must be a time in seconds, or 0 for an unscanned pixel"
        )
    return exposure_s


def counts_by_channel(frame: Frame) -> np.ndarray:
    """(channels, height, width), also for a single channel."""
    return frame.counts[None] if frame.channel_counts is None else frame.channel_counts

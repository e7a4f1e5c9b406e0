"""What a reader is told about a file, and what it finds there."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from pimae.core.errors import InputError
from pimae.core.frame import MAX_CHANNELS, Frame, counts_by_channel
from pimae.formats.tagged_scans import TaggedScan

Values = Literal["counts", "rates", "times"]


@dataclass(frozen=True)
class Wishes:
    """What the user said about a file. A reader takes a number only where the file has none."""

    variable: str | None = None
    tick_ps: float | None = None
    bin_axis: int | None = None
    shape: tuple[int, int] | None = None
    dwell_s: float | None = None
    channel: int | None = None
    keep_frames: bool = False
    line_shift_px: float | None = None
    period_ps: float | None = None
    axes: str | None = None
    values: Values | None = None
    keep_tags: bool = False
    sync_channel: int | None = None
    markers: Mapping[str, int] | None = None
    """The input of each kind of marker: "pixel", "line", "stop" or "frame"."""
    both_ways: bool = False
    first_pixel: int | None = None
    """The number that a list gives to the first row and the first column."""

    @property
    def of_tags(self) -> bool:
        """Whether any of them is only for a stream of time tags."""
        return (
            bool(self.keep_tags or self.markers or self.both_ways) or self.sync_channel is not None
        )


@dataclass(frozen=True, eq=False)
class Recording:
    frames: list[Frame]
    channels: dict[int, str] = field(default_factory=lambda: {0: ""})
    """The name of each of the frames' channels, under the number that it has in the file."""
    dead_time_ps: dict[int, float] = field(default_factory=dict)
    """By the same numbers."""
    took_dwell: bool = False
    """The user's dwell has gone into the frames' exposures already."""
    tagged: TaggedScan | None = None
    """In place of the frames, where the time tags are kept."""
    tag_tick_ps: float = 0
    """The unit of those tags as the file states it, if it does."""

    def of_channel(self, path: Path, number: int) -> "Recording":
        if number not in self.channels:
            totals = sum(counts_by_channel(frame).sum((1, 2)) for frame in self.frames)
            raise no_channel(path, number, dict(zip(self.channels, np.ravel(totals), strict=True)))
        place = list(self.channels).index(number)
        frames = [_of_channel(frame, place) for frame in self.frames]
        return replace(self, frames=frames, channels={number: self.channels[number]})


def _of_channel(frame: Frame, place: int) -> Frame:
    if photons := frame.photons:
        own = np.broadcast_to(photons.channel == place, photons.pixel.shape)
        photons = replace(photons.where(own), channel=0)
    return replace(
        frame, counts=counts_by_channel(frame)[place], photons=photons, channel_counts=None
    )


def no_channel(path: Path, number: int, photons: dict[int, int]) -> InputError:
    listing = ", ".join(f"{each} ({int(count):,} photons)" for each, count in photons.items())
    return InputError(f"{path} has no channel {number}; its channels are: {listing or 'none'}")


def numbered_channels(path: Path, numbers: np.ndarray) -> dict[int, str]:
    """Those without names. A gap in their numbers would be lost in a run, so they then get some."""
    if len(numbers) > MAX_CHANNELS:
        raise InputError(f"{path} has {len(numbers)} channels; the limit is {MAX_CHANNELS}")
    plain = np.array_equal(numbers, np.arange(len(numbers)))
    return {int(each): "" if plain else f"input {each}" for each in numbers} or {0: ""}


def frame_of_channels(channel_counts: np.ndarray, mask: np.ndarray) -> Frame:
    """From untimed counts (channels, height, width). NaN in any channel means unscanned."""
    mask = mask & ~np.isnan(channel_counts).any(0)
    if len(channel_counts) == 1:
        return Frame(channel_counts[0], mask)
    apart = np.array([Frame(each, mask).counts for each in channel_counts])  # which checks them
    if (fraction := apart[apart % 1 != 0]).size:
        raise InputError(f"photon counts are whole numbers, but one is {fraction[0]:g}")
    apart = apart.astype(np.int64)
    return Frame(apart.sum(0), mask, channel_counts=apart)

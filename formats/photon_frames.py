"""Frames from photons that a reader has given a pixel, a tick and a channel."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from pimae.core.errors import InputError
from pimae.core.frame import Frame, Photons, Timebase
from pimae.core.visits import sparse_histograms

MAX_PHOTONS = 500_000_000
MAX_TICK = 2**36


def whole_numbers(values: np.ndarray, what: str, largest: int) -> np.ndarray:
    bad = values[~((values >= 0) & (values.astype(float) <= largest) & (values % 1 == 0))]
    if bad.size:
        raise InputError(
            f"{what} must be whole numbers from 0 to {largest:.1e}, but one is {bad[0]:.15g}"
        )
    return values.astype(np.int64)


def require_few_bins(path: Path, filled_bins: int) -> None:
    if filled_bins > MAX_PHOTONS:
        raise InputError(f"{path} has more than {MAX_PHOTONS:,} filled bins, which is the limit")


def timed_frame(
    mask: np.ndarray,
    pixel: np.ndarray,
    tick: np.ndarray,
    count: np.ndarray,
    timebase: Timebase,
    channel: np.ndarray | int = 0,
    channels: int = 1,
) -> Frame:
    """From rows of a sparse histogram. `channel` is each row's place among the `channels`."""
    place = np.asarray(channel, np.int64) * mask.size + pixel
    apart = np.bincount(place, count, channels * mask.size).reshape(channels, *mask.shape)
    several = channels > 1
    frame = Frame(apart.sum(0), mask, channel_counts=apart.astype(np.int64) if several else None)
    photons = Photons(pixel, tick, count, timebase, channel if several else 0)
    return replace(frame, photons=photons.where(frame.mask.ravel()[pixel]))


def timed_frames(masks: np.ndarray, photons: Photons, channels: int) -> list[Frame]:
    """For a stack of masks. The photons' pixels are counted on from frame to frame."""
    size, parts = masks[0].size, [photons]
    if len(masks) > 1:
        order = np.argsort(frame := photons.pixel // size, kind="stable")
        ends = np.cumsum(np.bincount(frame, minlength=len(masks)))[:-1]
        parts = [photons.where(own) for own in np.split(order, ends)]
    return [
        timed_frame(
            mask, own.pixel % size, own.tick, own.count, own.timebase, own.channel, channels
        )
        for mask, own in zip(masks, parts, strict=True)
    ]


def frame_of_tags(
    per_pixel: np.ndarray,
    tags: np.ndarray,
    mask: np.ndarray,
    timebase: Timebase,
    channel: np.ndarray | int = 0,
    channels: int = 1,
) -> Frame:
    """The `tags` are listed pixel after pixel, as many for each as `per_pixel` says."""
    owner = np.arange(per_pixel.size).repeat(per_pixel.ravel())
    ticks = whole_numbers(tags, "time tags, in ticks,", MAX_TICK)
    rows, lengths = sparse_histograms(owner, ticks * channels + channel, mask.size)
    pixel, (tick, place) = np.arange(mask.size).repeat(lengths), np.divmod(rows["tick"], channels)
    return timed_frame(mask, pixel, tick, rows["count"], timebase, place, channels)

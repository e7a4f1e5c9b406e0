"""Small parts of timed frames, from which to learn what holds for all of them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from skimage.util import view_as_blocks

from pimae.core.frame import Frame, Photons

_TILE_PX = 8
_FEWEST_TILES = 64
_SAMPLE_ROWS = 400_000
_SAMPLE_PIXELS = 4096
_LEAST_SHARE = 0.1
"""Of the pixels that may be taken, however many photons each holds."""


def _tiles(frame: Frame, side_px: int, share: float) -> np.ndarray:
    """The flat pixels of that share of the scanned tiles, and -1 for those past the edge."""
    pixel = np.arange(frame.mask.size).reshape(frame.mask.shape)
    pixel = np.pad(
        pixel, [(0, -length % side_px) for length in frame.mask.shape], constant_values=-1
    )
    tiles = view_as_blocks(pixel, (side_px, side_px)).reshape(-1, side_px**2)
    tiles = tiles[(frame.mask.take(tiles) & (tiles >= 0)).any(1)]
    number = min(len(tiles), int(share * len(tiles)) + 1)
    brightest = np.argsort(-frame.counts_per_dwell.take(tiles).max(1), kind="stable")
    drawn = np.random.default_rng(0).permutation(len(tiles))[:number]
    return tiles[np.union1d(drawn, brightest[: number // 8 + 1])].ravel()


def _column(frame: Frame, pixel: np.ndarray, width_px: int) -> Frame:
    assert frame.photons is not None
    place = np.full(frame.mask.size + 1, -1, np.int32)
    place[pixel] = np.arange(len(pixel))
    place = place[frame.photons.pixel]
    photons = replace(frame.photons, pixel=place).where(np.flatnonzero(place >= 0))

    def taken(pictures: np.ndarray) -> np.ndarray:
        values = pictures.reshape(*pictures.shape[:-2], -1)[..., pixel] * (pixel >= 0)
        return values.reshape(*pictures.shape[:-2], -1, width_px)

    more = (
        each if each is None else taken(each) for each in (frame.exposure_s, frame.channel_counts)
    )
    return Frame(taken(frame.counts), taken(frame.mask), frame.dwell_s, photons, *more)


def _stacked(columns: Sequence[Frame]) -> Frame:
    first, parts = columns[0], [each.photons for each in columns if each.photons]
    starts = np.cumsum([0, *(each.mask.size for each in columns[:-1])])
    pixel = np.concatenate([part.pixel + start for part, start in zip(parts, starts, strict=True)])
    tick, count, channel = (
        np.concatenate([np.broadcast_to(getattr(part, name), len(part.tick)) for part in parts])
        for name in ("tick", "count", "channel")
    )
    photons = Photons(pixel, tick, count, parts[0].timebase, channel if first.channels > 1 else 0)
    pictures = {
        name: np.concatenate([getattr(each, name) for each in columns], -2)
        for name in ("counts", "mask", "exposure_s", "channel_counts")
        if getattr(first, name) is not None
    }
    return Frame(dwell_s=first.dwell_s, photons=photons, **pictures)


def sample(frames: Sequence[Frame], most_pixels: int = _SAMPLE_PIXELS) -> Frame:
    """One narrow frame, made of small tiles from all over the frames, the brightest among them."""
    pixels = sum(int(each.mask.sum()) for each in frames)
    rows = sum(len(each.photons.tick) for each in frames if each.photons)
    share = min(most_pixels / pixels, 1)
    share = min(share, max(_SAMPLE_ROWS / (rows + 1), _LEAST_SHARE * share))
    if share >= 1 and len(frames) == 1:
        return frames[0]
    scanned_a_side = np.clip(np.sqrt(share * pixels / _FEWEST_TILES), 2, _TILE_PX)
    side_px = round(scanned_a_side * np.sqrt(len(frames) * frames[0].mask.size / pixels))
    return _stacked([_column(each, _tiles(each, side_px, share), side_px) for each in frames])


def one_channel(frame: Frame, channel: int) -> Frame:
    if frame.channel_counts is None or frame.photons is None:
        return frame
    photons = frame.photons.where(
        np.broadcast_to(frame.photons.channel == channel, len(frame.photons.tick))
    )
    return replace(
        frame,
        counts=frame.channel_counts[channel],
        photons=replace(photons, channel=0),
        channel_counts=None,
    )

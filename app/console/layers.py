"""A frame's pictures on their way to the page, which never gets more pixels than it can show."""

import io
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
from matplotlib import colormaps
from PIL import Image

from pimae.core.errors import InputError
from pimae.core.frame import Frame
from pimae.scanpatterns.pattern import Region

COLOUR_MAPS = ("inferno", "viridis", "turbo", "gray", "cividis", "magma")
_MOST_SENT_PIXELS = 2**23
_SAMPLE_PIXELS = 20_000
_THUMBNAIL_PX = 256
_DEPTHS = ("depth_m", "second_depth_m")


def colour_tables() -> dict[str, list[int]]:
    """Red, green, blue and opacity of 256 levels each."""
    return {
        name: colormaps[name](np.arange(256), bytes=True).ravel().tolist() for name in COLOUR_MAPS
    }


def window(region: Region) -> tuple[slice, slice]:
    top, left, height, width = region
    return slice(top, top + height), slice(left, left + width)


def block_means(picture: np.ndarray, step: int) -> np.ndarray:
    """Over the pixels that have a value. A block with none is NaN."""
    if step == 1:
        return picture
    known = np.isfinite(picture)
    sums, counts = np.where(known, picture, np.float32(0)), known
    for _ in range(2):
        sums, counts = _row_sums(sums, step).T, _row_sums(counts, step).T
    return np.divide(sums, counts, out=np.full_like(sums, np.nan), where=counts > 0)


def _row_sums(picture: np.ndarray, step: int) -> np.ndarray:
    """Of each `step` rows. Ten times quicker than `add.reduceat`."""
    sums = picture[::step].astype(np.float32)
    for offset in range(1, min(step, len(picture))):
        rows = picture[offset::step]
        sums[: len(rows)] += rows
    return sums


@dataclass
class Layers:
    """Pictures of one shape, NaN where they have no value. `mask` is True where measured."""

    pictures: Mapping[str, np.ndarray]
    growing: bool = False
    _reduced: dict[tuple[str, int], np.ndarray] = field(default_factory=dict)

    @staticmethod
    def measured(frame: Frame) -> "Layers":
        pictures = {"counts": frame.counts_per_dwell, "exposure_s": frame.exposure_s}
        return Layers(
            {"mask": frame.mask}
            | {
                name: np.where(frame.mask, picture.astype(np.float32), np.float32(np.nan))
                for name, picture in pictures.items()
                if picture is not None
            }
        )

    def span(self, name: str) -> tuple[float, float, float]:
        """The low end, median and high end for a colour bar, which a few strays do not sway."""
        flat = self.pictures[name].ravel()
        # A stride that shared a factor with the width would see the same few columns.
        stride = max(1, flat.size // _SAMPLE_PIXELS)
        while math.gcd(stride, flat.size) > 1:
            stride += 1
        if not (known := flat[::stride][np.isfinite(flat[::stride])]).size:
            return 0, 0, 1
        low, median, high = np.percentile(known.astype(float), [0.5, 50, 99.5]).tolist()
        low = low if name in _DEPTHS else 0
        high = max(high, 2 * median) if name == "exposure_s" else high  # an even one would glare
        return low, median, high if high > low else low + (1e-3 if name in _DEPTHS else 1)

    def _part(self, name: str, region: Region, step: int) -> np.ndarray:
        if self.growing or step == 1:
            return block_means(self.pictures[name][window(region)], step)
        if (name, step) not in self._reduced:
            self._reduced[name, step] = block_means(self.pictures[name], step)
        top, left, height, width = region
        blocks = top // step, left // step, -(-height // step), -(-width // step)
        return self._reduced[name, step][window(blocks)]

    def packed(self, names: Iterable[str], region: Region, step: int) -> bytes:
        """Four bytes with the length of a JSON header, that header, and the layers in float32.

        The region begins on a multiple of `step`, the side of the blocks that are averaged.
        """
        top, left, height, width = region
        if step < 1 or top % step or left % step or height * width > _MOST_SENT_PIXELS * step**2:
            raise InputError(f"cannot send {height}x{width} pixels in blocks of {step}")
        held = [name for name in self.pictures if name in names]
        header = json.dumps({name: self.span(name) for name in held}).encode()
        header += b" " * (-len(header) % 4)
        parts = [self._part(name, region, step).astype("<f4").tobytes() for name in held]
        return b"".join([len(header).to_bytes(4, "little"), header, *parts])

    def thumbnail(self, name: str) -> bytes:
        """A PNG, clear where there is no value."""
        picture, (low, _, high) = self.pictures[name], self.span(name)
        small = block_means(picture, -(-max(picture.shape) // _THUMBNAIL_PX))
        colours = colormaps["inferno"]((small - low) / (high - low), bytes=True)
        Image.fromarray(colours).save(file := io.BytesIO(), "png", compress_level=1)
        return file.getvalue()

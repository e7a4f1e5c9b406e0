"""Reducing a frame's pictures to what the page can show, and packing them for it."""

import io
import json
import math
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np
from matplotlib import colormaps
from PIL import Image

from pimae.core.errors import InputError
from pimae.core.frame import window
from pimae.core.layers import COUNTS, EXPOSURE, Layer
from pimae.core.reconstruction import Reconstruction
from pimae.core.returns import Returns
from pimae.scanpatterns.layout import Region

COLOUR_MAPS = ("inferno", "viridis", "turbo", "gray", "cividis", "magma")
_MOST_SENT_PIXELS = 2**23
_SAMPLE_PIXELS = 20_000
_THUMBNAIL_PX = 256
_STAMPS = count(1)


def colour_tables() -> dict[str, list[int]]:
    """Red, green, blue and opacity of 256 levels each."""
    return {
        name: colormaps[name](np.arange(256), bytes=True).ravel().tolist() for name in COLOUR_MAPS
    }


def _described(picture: Layer, layer: Layer) -> dict[str, Any]:
    """For the page: `picture` is the `layer` itself, or its error bar."""
    title, colours = picture.display.title, picture.display.colours
    if picture is not layer:
        title = "Error bar" if layer.name == "intensity" else f"{layer.display.title} error"
    return dict(zip(("unit", "factor"), picture.shown_unit, strict=True)) | {
        "name": picture.name,
        "title": title,
        "colours": colours if colours in COLOUR_MAPS else "viridis",
        "part": "measured" if layer in (COUNTS, EXPOSURE) else "result",
        "family": [each.name for each in layer.pictures()],
        "minor": layer.display.least_share > 0,
    }


def offered(layers: Sequence[Layer]) -> list[dict[str, Any]]:
    """The layers as the page lists them, followed by their error bars."""
    bars = [_described(bar, layer) for layer in layers for bar in layer.pictures()[1:]]
    return [_described(layer, layer) for layer in layers] + bars


def block_means(picture: np.ndarray, step: int) -> np.ndarray:
    """The mean of each block of `step` by `step` pixels, without NaN. An empty block is NaN."""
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


class Pictures:
    """Pictures of one shape, NaN where they have no value. `mask` is True where measured."""

    def __init__(self, layers: Iterable[Layer] = (), returns: Returns | None = None) -> None:
        self.held = Reconstruction(layers, returns)
        self._reduced: dict[tuple[str, int], np.ndarray] = {}

    @property
    def pictures(self) -> dict[str, np.ndarray]:
        return self.held.layers()

    def span(self, name: str) -> tuple[float, float, float]:
        """The low end, median and high end for a colour bar, which a few strays do not sway."""
        flat = self.pictures[name].ravel()
        # A stride that shared a factor with the width would see the same few columns.
        stride = max(1, flat.size // _SAMPLE_PIXELS)
        while math.gcd(stride, flat.size) > 1:
            stride += 1
        sample = flat[::stride].astype(np.float32)
        if not (known := np.sort(sample[np.isfinite(sample)])).size:
            return 0, 0, 1
        low, median, high = (float(known[int(share * len(known))]) for share in (0.005, 0.5, 0.995))
        from_zero = self.held.pictures()[name].display.from_zero
        low = 0 if from_zero else low
        high = max(high, 2 * median) if name == "exposure_s" else high  # an even one would glare
        return low, median, high if high > low else low + (1 if from_zero else 1e-3)

    def _part(self, name: str, region: Region, step: int) -> np.ndarray:
        if step == 1 or 4 * region[2] * region[3] < self.pictures[name].size:
            return block_means(self.pictures[name][window(region)], step)
        if (name, step) not in self._reduced:
            self._reduced[name, step] = block_means(self.pictures[name], step)
        top, left, height, width = region
        blocks = top // step, left // step, -(-height // step), -(-width // step)
        return self._reduced[name, step][window(blocks)]

    def packed(self, names: Iterable[str], region: Region, step: int, **news: int) -> bytes:
        """Four bytes with the length of a JSON header, that header, and the layers in float32.

        The region begins on a multiple of `step`, the side of the blocks that are averaged.
        """
        top, left, height, width = region
        if step < 1 or top % step or left % step or height * width > _MOST_SENT_PIXELS * step**2:
            raise InputError(f"cannot send {height}x{width} pixels in blocks of {step}")
        spans = {name: self.span(name) for name in self.pictures if name in names}
        header = json.dumps({"spans": spans, "top": top, "height": height} | news).encode()
        header += b" " * (-len(header) % 4)
        parts = [self._part(name, region, step).astype("<f4").tobytes() for name in spans]
        return b"".join([len(header).to_bytes(4, "little"), header, *parts])

    def thumbnail(self, name: str) -> bytes:
        picture, (low, _, high) = self.pictures[name], self.span(name)
        small = block_means(picture, -(-max(picture.shape) // _THUMBNAIL_PX))
        coloured(small, "inferno", low, high).save(file := io.BytesIO(), "png", compress_level=1)
        return file.getvalue()


def coloured(picture: np.ndarray, colours: str, low: float, high: float) -> Image.Image:
    """As a pane draws it, and clear where there is no value."""
    return Image.fromarray(colormaps[colours]((picture - low) / (high - low or 1), bytes=True))


class GrowingPictures(Pictures):
    """The pictures of a running scan. Each change gets a higher stamp than any before it."""

    def __init__(self, layers: Iterable[Layer], height: int) -> None:
        super().__init__(layers)
        self.stamp = next(_STAMPS)
        self._row_stamps = np.full(height, self.stamp)
        self.visits = 0
        """How many of the scan's visits the pictures are up to date with."""

    def note_change(self, region: Region) -> None:
        self._row_stamps[window(region)[0]] = stamp = next(_STAMPS)
        self.stamp = stamp  # last, so that whoever reads it finds the rows marked

    def _part(self, name: str, region: Region, step: int) -> np.ndarray:
        return block_means(self.pictures[name][window(region)], step)

    def packed_since(self, stamp: int, names: Iterable[str], region: Region, step: int) -> bytes:
        """Only the rows that have changed, for a page that holds the region as of `stamp`."""
        news = {"visits": self.visits, "stamp": self.stamp}
        top, left, height, width = region
        rows = np.flatnonzero(self._row_stamps[top : top + height] > stamp) // step * step
        first, end = (int(rows[0]), min(int(rows[-1]) + step, height)) if len(rows) else (0, 0)
        return self.packed(names, (top + first, left, end - first, width), step, **news)

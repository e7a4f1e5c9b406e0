"""The table of returns: one row for each surface that a pixel looks at."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pimae.core.layers import DEPTH, Display, Layer

RETURN = np.dtype(
    [
        ("pixel", "i4"),
        ("rank", "i1"),
        ("range_m", "f8"),
        ("std_m", "f8"),
        ("photons", "f4"),
        ("reflectivity", "f4"),
        ("lean_m", "f4"),
    ]
)
EXPORTED = {
    "returns_m": "range_m",
    "returns_std_m": "std_m",
    "returns_signal": "photons",
    "returns_reflectivity": "reflectivity",
}
_SECOND = Display("Second return", "range", "turbo", False, 5, least_share=0.2)
SECOND_DEPTH = Layer("second_depth_m", "m", _SECOND, "range of the second return", dtype="f8")


def with_reflectivity(rows: np.ndarray) -> np.ndarray:
    """The same rows, with that column set from their photons and ranges."""
    rows["reflectivity"] = rows["photons"] * rows["range_m"] ** 2
    return rows


def as_relative(layer: Layer) -> Layer:
    display = replace(layer.display, quantity="relative range")
    return replace(layer, display=display, meaning=f"relative {layer.meaning or 'range'}")


@dataclass(frozen=True, eq=False)
class Returns:
    """The surfaces of one frame, in scanned and unscanned pixels alike."""

    rows: np.ndarray = field(default_factory=lambda: np.empty(0, RETURN))
    """`pixel` is a flat index, and `rank` is 0 for that pixel's main surface. `photons` are those
    of one nominal dwell, and NaN where none were measured. `reflectivity` is relative: the photons
    times the square of the range in metres. `lean_m` is zero unless the photons are too few to say
    which surface the pixel lies on. It then leads to the mean over them, which `depth_m` shows."""

    @staticmethod
    def of(range_m: np.ndarray, std_m: Any, photons: Any = np.nan, lean_m: Any = 0) -> "Returns":
        """From stacks of pictures (rank, height, width). A range is NaN where there is none."""
        found = np.isfinite(range_m)
        rows = np.empty(np.count_nonzero(found), RETURN)
        rows["rank"], rows["pixel"] = found.reshape(
            len(found), math.prod(found.shape[1:])
        ).nonzero()
        columns = {"range_m": range_m, "std_m": std_m, "photons": photons, "lean_m": lean_m}
        for name, stack in columns.items():
            rows[name] = np.broadcast_to(stack, found.shape)[found]
        return Returns(with_reflectivity(rows))

    @staticmethod
    def from_pictures(pictures: Mapping[str, np.ndarray]) -> "Returns":
        """As much of a table as its `layers` hold: no photons, and only the main surfaces' bars."""
        depth_m, std_m = (pictures[each.name] for each in DEPTH.pictures())
        ranges_m = np.array([depth_m, pictures[SECOND_DEPTH.name]])
        return Returns.of(ranges_m, [std_m, np.full_like(std_m, np.nan)])

    def picture(self, column: str, rank: int, shape: tuple[int, ...]) -> np.ndarray:
        """One column for each pixel's surface of that rank; NaN where it has none."""
        picture, own = np.full(shape, np.nan), self.rows["rank"] == rank
        picture.ravel()[self.rows["pixel"][own]] = self.rows[column][own]
        return picture

    @property
    def most(self) -> int:
        """The number of surfaces in the pixel that has most."""
        return int(np.bincount(self.rows["pixel"]).max(initial=0))

    def numbers(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's place in its pixel, from 0 for the nearest, and that pixel's count of rows."""
        pixel = self.rows["pixel"]
        order, counts = np.lexsort((self.rows["range_m"], pixel)), np.bincount(pixel)
        place = np.empty(len(pixel), np.intp)
        place[order] = np.arange(len(pixel)) - (np.cumsum(counts) - counts)[pixel[order]]
        return place, counts[pixel]

    def stacks(self, shape: tuple[int, ...], depth: int) -> dict[str, np.ndarray]:
        """As exported: (depth, height, width), nearest first, padded with NaN."""
        place, stacks = self.numbers()[0], {}
        for name, column in EXPORTED.items():
            stacks[name] = np.full((depth, *shape), np.nan, RETURN[column])
            stacks[name].reshape(depth, -1)[place, self.rows["pixel"]] = self.rows[column]
        return stacks

    def layers(self, shape: tuple[int, ...], relative: bool = False) -> list[Layer]:
        """A `relative` range has no calibrated zero."""
        depth_m = self.picture("range_m", 0, shape) + self.picture("lean_m", 0, shape)
        main = DEPTH.of(depth_m, self.picture("std_m", 0, shape))
        layers = [main, SECOND_DEPTH.of(self.picture("range_m", 1, shape))]
        return [as_relative(each) for each in layers] if relative else layers

    def renumbered(self, pixels: np.ndarray) -> "Returns":
        """`pixels` is a picture of each pixel's flat index in another frame, or -1 to drop it."""
        rows = self.rows.copy()
        rows["pixel"] = pixels.ravel()[rows["pixel"]]
        return Returns(rows[rows["pixel"] >= 0])

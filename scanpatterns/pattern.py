"""A scan pattern: its name taken apart, and the cells that it scans."""

import math
import re
from dataclasses import dataclass, replace

import numpy as np

from pimae.core.errors import InputError
from pimae.core.frame import check_size
from pimae.core.plan import Budget
from pimae.core.tables import unknown
from pimae.scanpatterns import masks
from pimae.scanpatterns.spread import fill_voids

KINDS = ("random", "stratified", "bluenoise", "coarse", "adaptive", "raster")
Region = tuple[int, int, int, int]
"""Top row, left column, height and width."""


@dataclass(frozen=True)
class ScanPattern:
    kind: str
    masked_percent: float
    shape: tuple[int, int]
    patch_px: int
    region: Region
    most_cells: int | None = None
    """Fewer than the percentage says, where a time budget allows no more."""

    def __post_init__(self) -> None:
        check_size(self.shape)
        if not 1 <= self.patch_px <= max(self.shape):
            raise InputError(
                f"the patch is {self.patch_px} pixels, but must be from 1 to {max(self.shape)}"
            )
        top, left, height, width = self.region
        if (
            min(
                top,
                left,
                height - 1,
                width - 1,
                self.shape[0] - top - height,
                self.shape[1] - left - width,
            )
            < 0
        ):
            raise InputError(
                f"the region of {height}x{width} at row {top}, column {left} does not lie "
                f"inside the frame of {self.shape[0]}x{self.shape[1]}"
            )

    @staticmethod
    def named(
        name: str, shape: tuple[int, int], patch_px: int | None = None, region: Region | None = None
    ) -> "ScanPattern":
        """Random patterns take the paper's 2x2 patches unless told; the rest single pixels."""
        match = re.fullmatch(r"([a-z_ -]*[a-z]) ?(-?\d+(?:\.\d+)?)?%?", name.strip().lower())
        kind = re.sub("[_ -]", "", match[1]) if match else name
        if not match or kind not in KINDS:
            raise unknown("pattern", name, [k if k == "raster" else f"{k}90" for k in KINDS])
        percent = float(match[2] or 0)
        if kind == "raster" and percent:
            raise InputError(f"a raster scans every pixel; for a thinner one use coarse{match[2]}")
        if (kind != "raster" and not match[2]) or not 0 <= percent < 100:
            raise InputError(
                f"the pattern {name!r} must end in the percentage masked, from 0 to below 100, "
                f"as in {kind}90"
            )
        if patch_px is None:
            patch_px = min(2, max(shape)) if kind == "random" else 1
        return ScanPattern(kind, percent, shape, patch_px, region or (0, 0, *shape))

    @property
    def window(self) -> tuple[slice, slice]:
        top, left, height, width = self.region
        return slice(top, top + height), slice(left, left + width)

    @property
    def grid(self) -> masks.Shape:
        """Rows and columns of cells: the patches of the region."""
        return masks.patch_grid(self.region[2:], self.patch_px)

    @property
    def cell_count(self) -> int:
        return self.most_cells or masks.scanned_count(math.prod(self.grid), self.masked_percent)

    @property
    def pixel_count(self) -> int:
        """At most, as patches on the edges may be cut short."""
        return min(self.cell_count * self.patch_px**2, math.prod(self.region[2:]))

    def within(self, budget: Budget, dwell_s: float, free_pixels: int = 0) -> "ScanPattern":
        """Thinned to fit, so that the time does not run out halfway down the frame."""
        if budget.frame_s == math.inf:
            return self
        patch_pixels = self.patch_px**2
        spacing_px = math.sqrt(math.prod(self.grid) * patch_pixels * dwell_s / budget.frame_s)
        jump_px = max(1, spacing_px * (4 if self.kind == "adaptive" else 1))
        visit_s = dwell_s + budget.move_s(np.array([jump_px]))[0]
        affordable = int(budget.frame_s / visit_s / patch_pixels)
        if affordable < 1:
            raise InputError("the time budget is too short for even one patch")
        if (affordable := affordable + free_pixels // patch_pixels) >= self.cell_count:
            return self
        kind = "coarse" if self.kind == "raster" else self.kind
        return replace(self, kind=kind, most_cells=affordable)

    def to_mask(self, cells: np.ndarray) -> np.ndarray:
        mask = np.zeros(self.shape, bool)
        mask[self.window] = masks.patches_to_pixels(cells, self.region[2:], self.patch_px)
        return mask

    def cell_sums(self, picture: np.ndarray) -> np.ndarray:
        sums = picture[self.window].astype(np.float32)
        for axis in (0, 1):
            sums = np.add.reduceat(sums, np.arange(0, sums.shape[axis], self.patch_px), axis)
        return sums

    def mask(self, rng: np.random.Generator, already: np.ndarray | None = None) -> np.ndarray:
        """The pixels of a fixed pattern. Those scanned `already` count towards its percentage."""
        if self.kind == "adaptive":
            raise InputError("an adaptive pattern depends on the scene: acquire it to see it")
        if self.cell_count == math.prod(self.grid):
            return self.to_mask(np.ones(self.grid, bool))
        taken = np.zeros(self.grid, bool) if already is None else self.cell_sums(already) > 0
        missing = max(0, self.cell_count - int(taken.sum()))
        if self.kind == "random":
            cells = np.zeros(self.grid, bool)
            cells[~taken] = masks.random_cells((1, int((~taken).sum())), missing, rng)[0]
        elif self.kind == "bluenoise" or taken.any():
            cells = fill_voids(taken, missing, rng)
        else:
            choose = masks.coarse_cells if self.kind == "coarse" else masks.stratified_cells
            cells = choose(self.grid, missing, rng)
        return self.to_mask(cells)

"""A frame's visits and their pictures, kept up to date at a cost that follows the new visits."""

import math
from collections import defaultdict
from collections.abc import Iterable
from itertools import product

import numpy as np

from pimae.console.pictures import GrowingPictures
from pimae.console.regions import box_around
from pimae.core.frame import Frame
from pimae.core.layers import COUNTS, EXPOSURE, MASK
from pimae.core.store import Run
from pimae.core.visits import Visits
from pimae.scanpatterns.layout import Region

_CELL_PX = 64


def _cells(region: Region) -> Iterable[tuple[int, ...]]:
    top, left, height, width = region
    return product(
        range(top // _CELL_PX, (top + height - 1) // _CELL_PX + 1),
        range(left // _CELL_PX, (left + width - 1) // _CELL_PX + 1),
    )


class Accumulator:
    def __init__(self, run: Run, index: int) -> None:
        self.index, self._run, shape = index, run, run.header.shape
        self._counts, self._dwells = np.zeros((2, math.prod(shape)), np.float32)
        self._parts: list[Visits] = []
        self._parts_in: dict[tuple[int, ...], list[int]] = defaultdict(list)
        blanks = [layer.of(np.full(shape, np.nan, np.float32)) for layer in (COUNTS, EXPOSURE)]
        self.layers = GrowingPictures([MASK.of(np.zeros(shape, bool)), *blanks], shape[0])

    def add(self, visits: Visits) -> None:
        rows, dwell_s = visits.rows, self._run.dwell_s
        flat = visits.flat_pixels(self._run.header.shape)
        dwells = rows["dwell_s"] / dwell_s if dwell_s else np.ones(len(rows))
        np.add.at(self._counts, flat, rows["counts"].astype(np.float32))
        np.add.at(self._dwells, flat, dwells.astype(np.float32))
        mask, counts, exposure_s = (picture.ravel() for picture in self.layers.pictures.values())
        mask[flat], dwells = True, self._dwells[flat]
        counts[flat], exposure_s[flat] = self._counts[flat] / dwells, dwells * (dwell_s or np.nan)
        self._parts.append(visits)
        for cell in _cells(box := box_around(rows["row"], rows["column"])):
            self._parts_in[cell].append(len(self._parts) - 1)
        self.layers.note_change(box)

    def visits(self, region: Region) -> Visits:
        """The visits within `region`, with rows and columns counted from its corner."""
        top, left, height, width = region
        numbers = set[int]().union(*(self._parts_in.get(cell, ()) for cell in _cells(region)))
        near = Visits.join([self._parts[number] for number in sorted(numbers)])
        if region[2:] == self._run.header.shape:
            return near
        down, across = near.rows["row"] - top, near.rows["column"] - left
        inside = (down >= 0) & (down < height) & (across >= 0) & (across < width)
        rows = near.rows[inside]
        rows["row"], rows["column"] = down[inside], across[inside]
        return Visits(rows, near.photons[inside.repeat(near.rows["photon_rows"])])

    def frame(self, region: Region) -> Frame:
        header = self._run.header
        return self.visits(region).to_frame(
            region[2:], header.timebase, self._run.dwell_s, len(header.channels)
        )


def by_frame(visits: Visits) -> list[Visits]:
    starts = np.flatnonzero(np.diff(visits.rows["frame"])) + 1
    photon_starts = np.cumsum(visits.rows["photon_rows"])[starts - 1]
    return list(map(Visits, np.split(visits.rows, starts), np.split(visits.photons, photon_starts)))

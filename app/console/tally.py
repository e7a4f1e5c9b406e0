"""A frame that is being measured, kept up to date at a cost that follows the new visits."""

import threading
from collections import defaultdict
from collections.abc import Iterable
from itertools import product

import numpy as np

from pimae.console.layers import GrowingLayers
from pimae.core.frame import Frame
from pimae.core.store import RunHeader
from pimae.core.visits import Visits
from pimae.scanpatterns.pattern import Region

_CELL_PX = 64


def _cells(region: Region) -> Iterable[tuple[int, ...]]:
    top, left, height, width = region
    return product(
        range(top // _CELL_PX, (top + height - 1) // _CELL_PX + 1),
        range(left // _CELL_PX, (left + width - 1) // _CELL_PX + 1),
    )


class Unseen:
    """Where visits have come that the preview has not drawn: in each row, from left to right."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self._width, self._newest_row, self._lock = shape[1], 0, threading.Lock()
        self._lefts, self._rights = np.full(shape[0], shape[1]), np.zeros(shape[0], int)

    def add(self, down: np.ndarray, across: np.ndarray) -> None:
        with self._lock:
            np.minimum.at(self._lefts, down, across)
            np.maximum.at(self._rights, down, across + 1)
            self._newest_row = down[-1]

    def take(self, most_pixels: int) -> tuple[Region | None, bool]:
        """A box of it, as near to the beam as can be, and whether that was all."""
        with self._lock:
            if not len(rows := np.flatnonzero(self._rights)):
                return None, True
            nearest = rows[np.abs(rows - self._newest_row).argmin()]
            width = self._rights.max() - self._lefts.min()
            taken = rows[np.abs(rows - nearest) <= most_pixels // width]
            left, right = int(self._lefts[taken].min()), int(self._rights[taken].max())
            self._lefts[taken], self._rights[taken] = self._width, 0
        box = int(taken[0]), left, int(taken[-1] - taken[0]) + 1, right - left
        return box, len(taken) == len(rows)


class Tally:
    def __init__(self, header: RunHeader, index: int, dwell_s: float) -> None:
        self.index, self._header, self._dwell_s = index, header, dwell_s
        self._counts, self._exposure_s = np.zeros((2, *header.shape), np.float32)
        self._parts: list[Visits] = []
        self._parts_in: dict[tuple[int, ...], list[int]] = defaultdict(list)
        blank = np.full(header.shape, np.nan, np.float32)
        pictures = {"mask": np.zeros(header.shape, bool), "counts": blank}
        self.layers = GrowingLayers(pictures | {"exposure_s": blank.copy()}, len(blank))
        self.unseen = Unseen(header.shape)

    def add(self, visits: Visits) -> None:
        rows, pictures = visits.rows, self.layers.pictures
        down, across = place = rows["row"].astype(int), rows["column"].astype(int)
        np.add.at(self._counts, place, rows["counts"])
        np.add.at(self._exposure_s, place, rows["dwell_s"])
        pictures["mask"][place], pictures["exposure_s"][place] = True, self._exposure_s[place]
        pictures["counts"][place] = self._counts[place] / self._exposure_s[place] * self._dwell_s
        top, left = int(down.min()), int(across.min())
        box = top, left, int(down.max()) + 1 - top, int(across.max()) + 1 - left
        self._parts.append(visits)
        for cell in _cells(box):
            self._parts_in[cell].append(len(self._parts) - 1)
        self.layers.note_change(box)
        self.unseen.add(down, across)

    def frame(self, region: Region) -> Frame:
        top, left, height, width = region
        numbers = set[int]().union(*(self._parts_in.get(cell, ()) for cell in _cells(region)))
        near = Visits.join([self._parts[number] for number in sorted(numbers)])
        down, across = near.rows["row"] - top, near.rows["column"] - left
        inside = (down >= 0) & (down < height) & (across >= 0) & (across < width)
        rows = near.rows[inside]
        rows["row"], rows["column"] = down[inside], across[inside]
        visits = Visits(rows, near.photons[inside.repeat(near.rows["photon_rows"])])
        return visits.to_frame((height, width), self._header.timebase, self._dwell_s)


def by_frame(visits: Visits) -> list[Visits]:
    starts = np.flatnonzero(np.diff(visits.rows["frame"])) + 1
    photon_starts = np.cumsum(visits.rows["photon_rows"])[starts - 1]
    return list(map(Visits, np.split(visits.rows, starts), np.split(visits.photons, photon_starts)))

"""A frame that is being measured, kept up to date at a cost that follows the new visits."""

import numpy as np

from pimae.console.layers import Layers
from pimae.core.frame import Frame
from pimae.core.store import RunHeader
from pimae.core.visits import Visits
from pimae.scanpatterns.pattern import Region


class Tally:
    def __init__(self, header: RunHeader, index: int, dwell_s: float) -> None:
        self.index, self._header, self._dwell_s = index, header, dwell_s
        self._counts, self._exposure_s = np.zeros((2, *header.shape), np.float32)
        self._parts: list[tuple[Region, Visits]] = []
        blank = np.full(header.shape, np.nan, np.float32)
        pictures = {"counts": blank, "exposure_s": blank.copy()}
        self.layers = Layers({"mask": np.zeros(header.shape, bool)} | pictures, growing=True)

    def __len__(self) -> int:
        """How many times visits were added."""
        return len(self._parts)

    def add(self, visits: Visits) -> None:
        rows, pictures = visits.rows, self.layers.pictures
        down, across = place = rows["row"], rows["column"]
        np.add.at(self._counts, place, rows["counts"])
        np.add.at(self._exposure_s, place, rows["dwell_s"])
        pictures["mask"][place], pictures["exposure_s"][place] = True, self._exposure_s[place]
        pictures["counts"][place] = self._counts[place] / self._exposure_s[place] * self._dwell_s
        corner = int(down.min()), int(across.min())
        self._parts.append(((*corner, int(np.ptp(down)) + 1, int(np.ptp(across)) + 1), visits))

    def reach(self, start: int, stop: int) -> Region:
        """The box around those additions."""
        boxes = np.array([box for box, _ in self._parts[start:stop]])
        corner = boxes[:, :2].min(0)
        return (*corner.tolist(), *((boxes[:, :2] + boxes[:, 2:]).max(0) - corner).tolist())

    def frame(self, region: Region) -> Frame:
        top, left, height, width = region
        near = Visits.join(
            [each for box, each in self._parts[:] if top - box[2] < box[0] < top + height]
        )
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

"""What goes into an executor, and what a bench gives back."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from pimae.core.visits import PHOTON, Visits, blank_rows


def nanoseconds(seconds: np.ndarray) -> np.ndarray:
    return np.round(seconds * 1e9).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Sweep:
    """A round in the bench's own terms. The arrays have an entry for each visit."""

    frame_index: int
    pixels: np.ndarray
    commands: np.ndarray
    waits_s: np.ndarray
    """From the end of the move until the gate opens."""
    dwell_s: np.ndarray
    timing: bool = False
    deadline_s: float = math.inf
    """On the rig's clock. The sweep ends before the first visit that would run past it."""

    def __len__(self) -> int:
        return len(self.commands)

    def rows(self) -> np.ndarray:
        """VISIT rows, still without their measurement."""
        rows = blank_rows(len(self))
        rows["frame"], rows["photon_rows"] = self.frame_index, 0
        rows["row"], rows["column"] = self.pixels.T
        rows["command_x"], rows["command_y"] = self.commands.T
        return rows


@dataclass(frozen=True, eq=False, kw_only=True)
class Course(Sweep):
    """A sweep that has passed the limits. Only the rig makes one, and executors take no other."""

    start: tuple[float, float]
    """The command that the mirror holds beforehand."""
    travel_s: np.ndarray
    """The least time that the slew limit allows for each move."""

    def durations_ns(self) -> np.ndarray:
        return nanoseconds(self.travel_s) + nanoseconds(self.waits_s) + nanoseconds(self.dwell_s)

    def part(self, first: int, stop: int) -> Self:
        arrays = {k: v[first:stop] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        start = tuple(self.commands[first - 1].tolist()) if first else self.start
        return replace(self, start=start, **arrays)  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Readings:
    """What was measured on a course, with an entry for each visit."""

    counts: np.ndarray
    dwell_s: np.ndarray
    """As the bench's own clock had it."""
    end_s: np.ndarray
    """When each gate closed, on the rig's clock."""
    photons: np.ndarray = field(default_factory=lambda: np.empty(0, PHOTON))
    """Each visit owns the next `photon_rows` of these rows."""
    photon_rows: np.ndarray | int = 0

    def visits(self, course: Course) -> Visits:
        rows = course.rows()
        rows["counts"], rows["dwell_s"], rows["time_s"] = self.counts, self.dwell_s, self.end_s
        rows["photon_rows"] = self.photon_rows
        return Visits(rows, self.photons)

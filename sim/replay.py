"""A detector that answers each visit with what a fully scanned run recorded there."""

import math
from dataclasses import replace

import numpy as np

from pimae.core.errors import InputError
from pimae.core.frame import Timebase
from pimae.core.store import Run
from pimae.core.visits import Visits, ranges
from pimae.instrument.clocks import VirtualClock
from pimae.instrument.stopping import Stop
from pimae.instrument.sweeps import Course, Readings
from pimae.sim.devices import PACED_PIECE_S


class Replay:
    """Stands in for the whole clocked bench, whose scanner has nothing to move."""

    def __init__(self, source: Run, clock: VirtualClock) -> None:
        self.source, self.clock = source, clock
        pixels = math.prod(source.header.shape)
        for index in range(source.header.frames):
            visits = Visits(source.frame_rows(index))
            if (scanned := int(visits.mask(source.header.shape).sum())) < pixels:
                raise InputError(
                    f"{source.path} scanned {scanned:,} of the {pixels:,} pixels of frame {index}; "
                    "only a full raster can be replayed"
                )
        self._frame_index = -1
        self._visits, self._photon_starts = Visits(), np.empty(0)

    def open(self) -> str:
        return f"replay of {self.source.path.name}"

    @property
    def counted_channels(self) -> list[str]:
        return [channel.name for channel in self.source.header.channels]

    def move_to(self, x: float, y: float) -> None:
        """Visits are looked up by pixel."""

    def set_dwell(self, dwell_s: float) -> float:
        return self.source.dwell_s or dwell_s

    def count(self) -> int:
        raise InputError("a replay answers only at its own pixels")

    def histogram(self) -> tuple[np.ndarray, np.ndarray]:
        raise InputError("a replay answers only at its own pixels")

    def timebase(self) -> Timebase:
        if self.source.header.timebase is None:
            raise InputError(f"{self.source.path} holds no photon timing to replay")
        return self.source.header.timebase

    def piece_s(self, course: Course) -> float:
        return PACED_PIECE_S if self.clock.paced else math.inf

    def duration_s(self, course: Course) -> float:
        return float(course.durations_ns().sum()) / 1e9

    def play(self, course: Course, stop: Stop) -> Readings:
        """Each pixel answers with all that was recorded there, and takes that long."""
        if course.frame_index != self._frame_index:
            self._frame_index = course.frame_index
            self._visits = Visits.from_frame(self.source.frame(course.frame_index), 0)
            self._photon_starts = np.r_[0, np.cumsum(self._visits.rows["photon_rows"])]
        chosen = np.ravel_multi_index(tuple(course.pixels.T), self.source.header.shape)
        rows = self._visits.rows[chosen]
        dwell_s = np.where(np.isnan(rows["dwell_s"]), course.dwell_s, rows["dwell_s"])
        ends_ns = self.clock.now_ns() + np.cumsum(replace(course, dwell_s=dwell_s).durations_ns())
        self.clock.sleep_ns(int(ends_ns[-1]) - self.clock.now_ns(), stop)
        if not self.source.header.photon_columns:
            return Readings(rows["counts"], dwell_s, ends_ns / 1e9)
        lengths = rows["photon_rows"]
        photons = self._visits.photons[ranges(self._photon_starts[chosen], lengths)]
        return Readings(rows["counts"], dwell_s, ends_ns / 1e9, photons, lengths)

    def close(self) -> None:
        """Nothing was opened."""

"""One clock on the bench times both the moves and the gates of many visits."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pimae.core.visits import Visits
from pimae.instrument.motion import Steering
from pimae.instrument.stopping import Stop
from pimae.instrument.sweeps import Course, Readings

_MOST_VISITS = 2**15


class ClockedBench(Protocol):
    def piece_s(self, timing: bool) -> float:
        """How much bench time to play at once. A stop and the store both wait for a piece."""

    def play(self, course: Course) -> Readings:
        """Travel, wait and count for at least the course's times, and stay at its last command."""


@dataclass
class ClockedExecutor:
    steering: Steering
    bench: ClockedBench

    def run(self, course: Course, stop: Stop) -> Iterator[Visits]:
        ends_s = np.r_[0, np.cumsum(course.durations_ns())] / 1e9
        first = 0
        while first < len(course):
            stop.check()
            left_s = course.deadline_s - self.steering.clock.now_ns() / 1e9
            in_piece, in_time = (
                int(np.searchsorted(ends_s, ends_s[first] + span_s, "right")) - 1
                for span_s in (self.bench.piece_s(course.timing), left_s)
            )
            if in_time <= first:
                return
            last = min(max(in_piece, first + 1), in_time, first + _MOST_VISITS)
            piece = course.part(first, last)
            with stop.abortable():
                readings = self.bench.play(piece)
            self.steering.position = tuple(piece.commands[-1].tolist())
            yield readings.visits(piece)
            first = last

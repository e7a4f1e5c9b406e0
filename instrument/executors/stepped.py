"""The computer moves, waits and counts, one visit at a time."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pimae.core.visits import PHOTON, Visits
from pimae.instrument.clocks import pause
from pimae.instrument.gating import Gating
from pimae.instrument.motion import Steering
from pimae.instrument.stopping import Stop
from pimae.instrument.sweeps import Course, nanoseconds

_NO_PHOTONS = np.empty(0, PHOTON)


@dataclass
class SteppedExecutor:
    steering: Steering
    gating: Gating
    overheads_s: deque[float]
    """What recent gates took beyond their time, as for replies. A deadline allows for the worst."""

    def run(self, course: Course, stop: Stop) -> Iterator[Visits]:
        clock, rows, waits_ns = self.steering.clock, course.rows(), nanoseconds(course.waits_s)
        moves_s = course.travel_s + course.waits_s
        for index, (x, y) in enumerate(course.commands):
            stop.check()
            # A detector that will not gate for as long as is asked repeats the gate that it has.
            gate_s = self.gating.set(dwell_s := float(course.dwell_s[index]))
            gates = max(1, round(dwell_s / gate_s))
            due_s = clock.now_ns() / 1e9 + moves_s[index] + gates * gate_s
            if due_s + gates * max(self.overheads_s, default=0) > course.deadline_s:
                return
            with stop.abortable(by_signal=3):  # a last resort, for a driver that hangs
                self.steering.travel(float(x), float(y), stop)
            with stop.abortable():
                pause(clock, int(waits_ns[index]), stop)
                counts, photons, gates = self._expose(gates, course.timing, stop)
            self.overheads_s.append(max(clock.now_ns() / 1e9 - due_s, 0) / gates)
            visit = rows[index]
            visit["counts"], visit["photon_rows"] = counts, len(photons)
            visit["dwell_s"], visit["time_s"] = gates * gate_s, clock.now_ns() / 1e9
            yield Visits(rows[index : index + 1], photons)

    def _expose(self, gates: int, timing: bool, stop: Stop) -> tuple[int, np.ndarray, int]:
        """The counts, the photons, and how many of the gates were done before any stop."""
        counts, histograms, done = 0, [], 0
        while not done or (done < gates and not stop.requested):
            if timing:
                histograms.append(self.gating.histogram())
                counts += int(histograms[-1]["count"].sum())
            else:
                counts += self.gating.count()
            done += 1
        return counts, _summed(histograms), done


def _summed(histograms: list[np.ndarray]) -> np.ndarray:
    if len(histograms) < 2:
        return histograms[0] if histograms else _NO_PHOTONS
    rows = np.concatenate(histograms)
    ticks, index = np.unique(rows["tick"], return_inverse=True)
    total = np.empty(len(ticks), PHOTON)
    total["tick"], total["count"] = ticks, np.bincount(index, rows["count"])
    return total

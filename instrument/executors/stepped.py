"""The computer moves, waits and counts, one visit at a time."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pimae.core.time_tags import TimeTags
from pimae.core.visits import Visits
from pimae.instrument.executors import without_loss
from pimae.instrument.gating import Gating
from pimae.instrument.motion import Steering
from pimae.instrument.shuttering import Shuttering
from pimae.instrument.stopping import Stop
from pimae.instrument.sweeps import Course, nanoseconds, summed_histograms


@dataclass
class SteppedExecutor:
    steering: Steering
    light: Shuttering
    gating: Gating
    overheads_s: deque[float]
    """What recent gates took beyond their time, as for replies. A deadline allows for the worst."""

    def run(self, course: Course, stop: Stop) -> Iterator[Visits]:
        clock, rows, waits_ns = self.steering.clock, course.rows(), nanoseconds(course.waits_s)
        moves_s = course.travel_s + course.waits_s

        def visit() -> tuple[int, np.ndarray, TimeTags | None]:
            with self.light.exposing(float(moves_s[index])):
                x, y = course.commands[index].tolist()
                self.steering.travel(x, y, stop)
                clock.sleep_ns(int(waits_ns[index]), stop)
                return self._expose(gates, course, stop)

        for index in range(len(course)):
            # A detector that will not gate for as long as is asked repeats the gate that it has.
            gate_s = self.gating.set(dwell_s := float(course.dwell_s[index]))
            gates = max(1, round(dwell_s / gate_s))
            due_s = clock.now_ns() / 1e9 + moves_s[index] + gates * gate_s
            if due_s + gates * max(self.overheads_s, default=0) > course.deadline_s:
                return
            counts, photons, tags = without_loss(visit, self.steering, stop)
            self.overheads_s.append(max(clock.now_ns() / 1e9 - due_s, 0) / gates)
            row = rows[index]
            row["counts"], row["photon_rows"] = counts, len(photons)
            row["dwell_s"], row["time_s"] = gates * gate_s, clock.now_ns() / 1e9
            yield Visits(rows[index : index + 1], photons, tags)

    def _expose(
        self, gates: int, course: Course, stop: Stop
    ) -> tuple[int, np.ndarray, TimeTags | None]:
        gating, period_s = self.gating, course.tag_period_s
        if period_s:
            gating.detector.ask("keep_tags")
        opened_s, counts, histograms, tags = self.steering.clock.now_ns() / 1e9, 0, [], []
        for _ in range(gates):
            stop.check()
            self.light.progress(gating.gate_s)
            counted, photons = gating.histogram() if course.timing else gating.count()
            counts += counted
            histograms += [photons] * bool(len(photons))
            if period_s:
                tags.append(gating.detector.ask("gate_tags").later(round(opened_s / period_s)))
        whole = TimeTags.of_one_visit(tags, gating.gate_s / period_s) if period_s else None
        return counts, summed_histograms(histograms), whole

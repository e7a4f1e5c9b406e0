"""The one acquisition loop: ask the planner, check, measure, store."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass

from pimae.core.geometry import Aim
from pimae.core.store import Recorder, Run, RunWriter
from pimae.core.visits import Planner, Visits
from pimae.instrument.rig import Rig

log = logging.getLogger("pimae")


@dataclass(frozen=True)
class Scan:
    rig: Rig
    aim: Aim
    planner: Planner
    budget_s: float = math.inf
    """Bench time for each frame."""
    extended: Run | None = None
    """An earlier run, whose visits each frame starts with."""
    progress: Callable[[int], object] = lambda visits: None

    def record(self, writer: RunWriter) -> None:
        """Measure whatever the run still lacks. The rig is open, and the dwell set."""
        run = writer.run
        measured = run.visits[run.visits["round"] > 0]
        # Times go on from the last visit, however long the run lay idle.
        last_s = float(measured["time_s"][-1]) if len(measured) else 0.0
        shift_s = last_s - self.rig.clock.now_ns() / 1e9
        with Recorder(writer) as recorder:
            for index in range(int(run.visits["frame"].max(initial=0)), run.header.frames):
                self._record_frame(run, index, recorder.add, shift_s)

    def _record_frame(
        self, run: Run, index: int, store: Callable[[Visits], None], shift_s: float
    ) -> None:
        so_far = run.frame_visits(index)
        if self.extended and not len(so_far):
            earlier = self.extended.frame_visits(index)
            so_far = Visits(earlier.rows.copy(), earlier.photons)
            so_far.rows["round"] = 0
            store(so_far)
        own = so_far.rows[so_far.rows["round"] > 0]
        start_s = own["time_s"][0] - own["dwell_s"][0] if len(own) else math.nan
        while planned := self.planner.next_round(index, so_far):
            sweep, parts = self.rig.sweep(self.aim, index, planned.pixels), [so_far]
            for visits in self.rig.measure(sweep, timing=run.header.timebase is not None):
                rows = visits.rows
                rows["round"] = planned.number
                rows["time_s"] += shift_s
                if math.isnan(start_s):
                    start_s = rows["time_s"][0] - self.rig.dwell_s
                spent = rows["time_s"][-1] - start_s > self.budget_s
                if spent:
                    visits = visits.head(int((rows["time_s"] - start_s <= self.budget_s).sum()))
                store(visits)
                parts.append(visits)
                self.progress(len(visits))
                if spent:
                    log.info("frame %d used up its time budget", index)
                    return
            so_far = Visits.join(parts)

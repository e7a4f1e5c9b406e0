"""The one acquisition loop: ask the planner, measure, store, and tell the listeners."""

import math
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from contextvars import copy_context
from dataclasses import dataclass, field, replace

import numpy as np

from pimae.core.events import FrameDone, RoundPlanned, Started, VisitsMeasured, VisitsStored
from pimae.core.geometry import Aim
from pimae.core.messages import inform
from pimae.core.plan import NO_ROUNDS, ROUND, Budget, History, Planner, Round
from pimae.core.publisher import Publisher
from pimae.core.store import Recorder, Run, RunWriter
from pimae.core.visits import Visits
from pimae.instrument.channels import Silence
from pimae.instrument.rig import Rig
from pimae.instrument.stopping import POLL_S
from pimae.instrument.sweeps import Sweep

_NEWS_EVERY_S = 0.03


@dataclass
class Engine:
    """Measures on an open rig. Scans, calibrations, the monitor and training sets all use it."""

    rig: Rig
    aim: Aim
    timing: bool = False
    events: Publisher = field(default_factory=Publisher)
    planning_s: float = 0.0
    """How long the mirror has stood still while a planner thought."""
    tag_period_s: float | None = None
    """The laser's period, if the time tags are to be kept."""

    def measure(
        self, planned: Round, frame_index: int = 0, deadline_s: float = math.inf
    ) -> Iterator[Visits]:
        sweep = Sweep.of(planned, self.aim, self.rig.steering.position)
        sweep = replace(sweep, timing=self.timing, tag_period_s=self.tag_period_s)
        for visits in self.rig.measure(
            replace(sweep, frame_index=frame_index, deadline_s=deadline_s)
        ):
            visits.rows["round"] = planned.number
            yield visits

    def look(self, planned: Round) -> Visits:
        """One round that is not stored."""
        with self.rig.light.shut_afterwards():
            return Visits.join(list(self.measure(planned)))

    def record(
        self,
        writer: RunWriter,
        planner: Planner,
        budget: Budget = Budget(),  # noqa: B008
        begin_frame: Callable[[int], Visits | None] = lambda index: None,
    ) -> None:
        """Measure whatever the run still lacks.

        `begin_frame` is called before each new frame, and may give visits for it to start with.
        """
        run = writer.run
        history = run.history(run.last_frame)
        # Times go on from the last visit, however long the run lay idle.
        shift_s = history.end_s - self.rig.clock.now_ns() / 1e9
        self.events.publish(Started(run.path, run.visit_count))
        thinking = futures.ThreadPoolExecutor(1, "pimae-planner")
        try:
            with (
                Recorder(writer, lambda total: self.events.publish(VisitsStored(total))) as store,
                self.rig.light.shut_afterwards(),
            ):
                scan = _Scan(self, planner, budget, run, store, thinking, shift_s)
                for index in range(history.frame_index, run.header.frames):
                    if not len(history.visits) and (carried := begin_frame(index)):
                        history = replace(history, visits=scan.keep(carried, history, 0))
                    history = History(index + 1, Visits(), scan.finish_frame(history).end_s)
                    self.events.publish(FrameDone(index))
                if run.header.scan and not run.visit_count:
                    scan.silence.finish()
        finally:
            thinking.shutdown(wait=False)


@dataclass
class _Scan:
    """The state of one call of `Engine.record`."""

    engine: Engine
    planner: Planner
    budget: Budget
    run: Run
    store: Recorder
    thinking: futures.Executor
    shift_s: float
    """From the rig's clock to the run's."""

    def __post_init__(self) -> None:
        self._total, self._told_s, self._done_share = self.run.visit_count, 0.0, 0.0
        self._untold: list[Visits] = []
        self.silence = Silence(self.run.header.channels)

    def finish_frame(self, history: History) -> History:
        deadline_s = history.start_s + self.budget.frame_s - self.shift_s
        while planned := self._next_round(history):
            self.engine.events.publish(RoundPlanned(history.frame_index, planned))
            parts, before = [history.visits], len(history.visits)
            held = before
            row = (history.frame_index, planned.number, planned.flying, planned.reason)
            # A round that a stop cut short is stored already.
            unstored = np.array([row] * (planned.number > history.last_round), ROUND)
            history = replace(history, rounds=np.concatenate([history.rounds, unstored]))
            try:
                for visits in self.engine.measure(planned, history.frame_index, deadline_s):
                    visits.rows["time_s"] += self.shift_s
                    if visits.time_tags and (period_s := self.engine.tag_period_s):
                        # Rounded up, so that no marker falls before the run's first pulse.
                        later = visits.time_tags.later(math.ceil(self.shift_s / period_s - 1e-3))
                        visits = replace(visits, time_tags=later)
                    held += len(visits)
                    spent = (visits.rows["time_s"][-1] - history.start_s) / self.budget.frame_s
                    share = max(spent, held / (planned.frame_visits or math.inf))
                    rounds = unstored if len(parts) == 1 else NO_ROUNDS
                    parts.append(self.keep(visits, history, share, rounds))
            finally:
                self._tell()
            history = replace(history, visits=Visits.join(parts))
            if held - before < len(planned.pixels):
                inform(f"frame {history.frame_index} used up its time budget")
                break
        return history

    def _next_round(self, history: History) -> Round | None:
        """On another thread, so that a stop need not wait for a slow planner."""
        start_s = time.perf_counter()
        answer = self.thinking.submit(
            copy_context().run, self.planner.next_round, history, self.budget
        )
        while not futures.wait([answer], POLL_S).done:
            self._wait_in_the_dark()
        self.engine.planning_s += time.perf_counter() - start_s
        return answer.result()

    def _wait_in_the_dark(self) -> None:
        """The beam must not rest on the sample while a planner thinks or a disk hangs."""
        self.engine.rig.light.shut()
        self.engine.rig.stop.check()

    def keep(
        self, visits: Visits, history: History, frame_share: float, rounds: np.ndarray = NO_ROUNDS
    ) -> Visits:
        """Returns them without their time tags, which only the store holds on to."""
        # Listeners get these very arrays.
        visits.rows.flags.writeable = visits.photons.flags.writeable = False
        self._untold.append(light := Visits(visits.rows, visits.photons))
        self.store.add(visits, rounds, self._wait_in_the_dark)
        self.silence.hear(visits)
        self._done_share = (history.frame_index + min(frame_share, 1)) / self.run.header.frames
        if time.monotonic() - self._told_s > _NEWS_EVERY_S:
            self._tell()
        return light

    def _tell(self) -> None:
        if self._untold:
            news, self._untold = Visits.join(self._untold), []
            self._total, self._told_s = self._total + len(news), time.monotonic()
            self.engine.events.publish(VisitsMeasured(news, self._total, float(self._done_share)))

"""A running scan as the pages see it. It only listens to the engine."""

import threading
import time
from collections.abc import Callable
from typing import Any

from pimae.console.activity import Notices
from pimae.console.layers import Layers
from pimae.console.preview import FastModel, GrowingPreview
from pimae.console.tally import Tally, by_frame
from pimae.core.calibration import Calibration
from pimae.core.events import Event, FrameDone, Started, Stopped, VisitsMeasured, Warned
from pimae.core.frame import Frame
from pimae.core.store import Run
from pimae.core.visits import Visits
from pimae.scan.handle import Scan
from pimae.scanpatterns.pattern import Region

_IDLE_S, _LONGEST_REST_S = 0.02, 5.0
_REST_SHARE, _YIELD_SHARE = 0.5, 10
_MOVIE_FRAME_S = 1.5
"""Quicker frames are shown whole, as a movie; slower ones as they grow."""


class LiveScan:
    kind = "scan"

    def __init__(
        self,
        scan: Scan,
        model: FastModel,
        notices: Notices,
        watched: Callable[[], bool],
        on_run: Callable[[Run, bool], None],
    ) -> None:
        """`on_run` is called once the run exists, and again, with True, once it is complete."""
        self.running = True
        self.sight: LiveSight | None = None
        self._scan, self._model, self._notices = scan, model, notices
        self._watched, self._on_run = watched, on_run
        self._visits = self._previewed_visits = 0
        self._done_share, self._stopping = 0.0, False
        self._first_news: tuple[float, float] | None = None
        self._left_s: float | None = None

    def begin(self) -> None:
        self._scan.subscribe(self._hear)

    def stop(self) -> None:
        self._stopping = True
        self._scan.stop()

    def state(self) -> dict[str, Any]:
        sight = self.sight
        return {
            "run": sight and sight.run.path.name,
            "frame": sight.shown.index if sight else 0,
            "visits": self._visits,
            "previewed_visits": self._previewed_visits,
            "done_share": self._done_share,
            "left_s": self._left_s,
            "stopping": self._stopping,
        }

    def _hear(self, event: Event) -> None:
        if isinstance(event, Started):
            self.sight = LiveSight(Run(event.run), event.visits_before, self._model)
            self._visits = event.visits_before
            self._on_run(self.sight.run, False)
            threading.Thread(target=self._preview, args=[self.sight], name="pimae-preview").start()
        elif isinstance(event, VisitsMeasured) and self.sight:
            self.sight.add(event.visits)
            self._visits = event.total
            self._advance(event.done_share)
        elif isinstance(event, FrameDone) and self.sight:
            self.sight.end_frame()
        elif isinstance(event, Warned):
            self._notices.add(event.message)
        elif isinstance(event, Stopped):
            with self._notices.reporting():
                if event.error:
                    raise event.error
                if event.complete and self.sight:
                    self._on_run(self.sight.run, True)
            self.running = False

    def _advance(self, done_share: float) -> None:
        self._done_share, now_s = done_share, time.monotonic()
        if not done_share:  # visits carried over from another run, which took no time
            return
        since_s, share_then = self._first_news = self._first_news or (now_s, done_share)
        if done_share > share_then and now_s - since_s > 0.3:
            self._left_s = (now_s - since_s) * (1 - done_share) / (done_share - share_then)

    def _preview(self, sight: "LiveSight") -> None:
        with self._notices.reporting():
            while self.running:
                start_s, cpu_s, visits = time.monotonic(), time.thread_time(), self._visits
                if self._watched() and sight.update_preview():
                    self._previewed_visits = max(visits, self._previewed_visits + 1)
                cpu_s = time.thread_time() - cpu_s
                self._rest(cpu_s, waited_s=time.monotonic() - start_s - cpu_s)

    def _rest(self, cpu_s: float, waited_s: float) -> None:
        """A preview that had to wait for a core has competed with the scan, which comes first."""
        owed_s = _REST_SHARE * cpu_s + _YIELD_SHARE * max(0, waited_s - cpu_s / 2)
        until_s = time.monotonic() + min(max(owed_s, _IDLE_S), _LONGEST_REST_S)
        while self.running and time.monotonic() < until_s:
            time.sleep(_IDLE_S)


class LiveSight:
    def __init__(self, run: Run, visits_before: int, model: FastModel) -> None:
        self.run, header = run, run.header
        self.calibration = Calibration.from_json(header.calibration)
        top, left, height, width = header.region or (0, 0, *header.shape)
        bounds = top, left, height, width
        self._preview = GrowingPreview(model, header.shape, bounds, self.calibration)
        self._previewed: tuple[Tally | None, int] = None, 0
        self._movie, self._frame_began_s = False, time.monotonic()
        self.shown = self._growing = self._new_tally(0)
        if visits_before:
            # The run may have grown since, and those visits are still to be announced.
            starts = run.totals.frame_starts
            index = int(starts.searchsorted(visits_before)) - 1
            self.add(run.frame_visits(index).head(visits_before - starts[index]))

    def _new_tally(self, index: int) -> Tally:
        return Tally(self.run.header, index, self.run.dwell_s or 1)

    def add(self, visits: Visits) -> None:
        for part in by_frame(visits):
            if (index := int(part.rows["frame"][0])) != self._growing.index:
                self._growing = self._new_tally(index)
            self._growing.add(part)
        if not self._movie:
            self.shown = self._growing

    def end_frame(self) -> None:
        began_s, self._frame_began_s = self._frame_began_s, time.monotonic()
        quick = self._frame_began_s - began_s < _MOVIE_FRAME_S
        self.shown, self._movie = self._growing, quick and self.run.header.frames > 1

    def update_preview(self) -> bool:
        """Whether there was anything new."""
        movie, tally, (earlier, drawn) = self._movie, self.shown, self._previewed
        drawn, held = drawn if earlier is tally else 0, len(tally)
        if drawn == held:
            return False
        if movie:
            self._preview.next_frame(tally.frame)
        else:
            self._preview.redraw(tally.reach(drawn, held), tally.frame)
        self._previewed = tally, held
        return True

    def frame(self, region: Region) -> Frame:
        return self.shown.frame(region)

    def measured(self) -> Layers:
        return self.shown.layers

    def result(self) -> Layers:
        return self._preview.layers

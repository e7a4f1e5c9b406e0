"""A running scan as the pages see it. It only listens to the engine."""

import threading
import time
from collections.abc import Callable
from typing import Any

from pimae.console.folder import is_continuous
from pimae.console.live_view import LiveView
from pimae.console.notices import Notices
from pimae.console.preview_process import Previewer
from pimae.core.errors import PimaeError
from pimae.core.events import Event, FrameDone, Started, Stopped, VisitsMeasured, Warned
from pimae.core.store import Run
from pimae.scan.handle import Scan

_PREVIEW_EVERY_S, _LONGEST_REST_S = 0.14, 1.0


class LiveScan:
    kind = "scan"

    def __init__(
        self, scan: Scan, model: Previewer, notices: Notices, on_run: Callable[[Run, bool], None]
    ) -> None:
        """`on_run` is called once the run exists, and again, with True, once the scan is over."""
        self.running = True
        self.view: LiveView | None = None
        self._scan, self._model, self._notices, self._on_run = scan, model, notices, on_run
        self._visits = 0
        self._done_share, self._stopping = 0.0, False
        self._first_news: tuple[float, float] | None = None
        self._left_s: float | None = None

    def begin(self) -> None:
        self._scan.subscribe(self._hear)

    def stop(self) -> None:
        self._stopping = True
        self._scan.stop()

    def state(self) -> dict[str, Any]:
        view = self.view
        return {
            "run": view and view.run.path.name,
            "frame": view.shown.index if view else 0,
            "continuous": bool(view and is_continuous(view.run)),
            "visits": self._visits,
            "done_share": self._done_share,
            "left_s": self._left_s,
            "stopping": self._stopping,
        }

    def _hear(self, event: Event) -> None:
        if isinstance(event, Started):
            self._notices.bench_opened()
            self.view = LiveView(Run(event.run), event.visits_before, self._model)
            self._visits = event.visits_before
            self._on_run(self.view.run, False)
            threading.Thread(target=self._preview, args=[self.view], name="pimae-preview").start()
        elif isinstance(event, VisitsMeasured) and self.view:
            self.view.add(event.visits, event.total)
            self._visits = event.total
            self._advance(event.done_share)
        elif isinstance(event, FrameDone) and self.view:
            self.view.end_frame()
        elif isinstance(event, Warned):
            self._notices.add(event.message)
        elif isinstance(event, Stopped):
            with self._notices.reporting():
                if event.error:
                    raise event.error
                if self.view:
                    self._on_run(Run(self.view.run.path), True)
            self.running = False

    def _advance(self, done_share: float) -> None:
        self._done_share, now_s = done_share, time.monotonic()
        if not done_share:  # visits carried over from another run, which took no time
            return
        since_s, share_then = self._first_news = self._first_news or (now_s, done_share)
        if done_share > share_then and now_s - since_s > 0.3:
            self._left_s = (now_s - since_s) * (1 - done_share) / (done_share - share_then)

    def _preview(self, view: LiveView) -> None:
        """It rests as long as it has worked, so a busy computer gets fewer previews."""
        with self._notices.reporting():
            while self.running:
                start_s = time.monotonic()
                try:
                    if view.watched:
                        view.update_preview()
                except PimaeError:
                    if self.running:  # or else the console is closing, and has ended the model
                        raise
                took_s = time.monotonic() - start_s
                time.sleep(min(max(_PREVIEW_EVERY_S - took_s, took_s), _LONGEST_REST_S))

"""The console's state. It belongs to the server, so every page shows the same."""

import gc
import math
import sys
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from pimae.console.activity import Activity
from pimae.console.aligning import Alignment
from pimae.console.calibrating import GuidedCalibration, read_props
from pimae.console.folder import is_continuous
from pimae.console.forecast import forecast
from pimae.console.form import DEFAULTS, Form, read_scene
from pimae.console.frame_views import StoredRuns
from pimae.console.live import LiveScan
from pimae.console.live_view import LiveView
from pimae.console.notices import Notices, warnings_to
from pimae.console.preview_process import Previewer
from pimae.console.station import Station
from pimae.core.errors import InputError, PimaeError
from pimae.core.store import Run
from pimae.instrument.stopping import POLL_S
from pimae.reconstructing.runs import UNFINISHED, reconstruct
from pimae.scan.acquiring import start, start_resuming
from pimae.scan.handle import Scan

A = TypeVar("A", bound=Activity)
_DOING = {"scan": "a scan", "align": "an alignment", "calibrate": "a calibration"}
_SHORT_MOVIE_PIXELS = 2**20


class Busy(PimaeError):
    """The bench is in use."""


def _deserves_a_result(run: Run) -> bool:
    """A continuous scan ends by being stopped, perhaps after more frames than anyone will watch."""
    pixels = (run.last_frame + 1) * math.prod(run.header.shape)
    short_movie = is_continuous(run) and run.visit_count > 0 and pixels <= _SHORT_MOVIE_PIXELS
    return run.complete or short_movie


class Session:
    def __init__(self, station: Station, opened: str | None = None) -> None:
        self.station, self.previewer = station, Previewer()
        self.notices, self.runs = Notices(station.folder.path), StoredRuns(station.folder)
        self.pages = 0
        self.draft = DEFAULTS | {"timing": "" if station.rig else "on"}
        self._latest_run = opened
        self._activity: Activity | None = None
        self._starting, self._stops, self._closed = threading.Lock(), 0, False
        self._preparing = False
        self._reconstructor = ThreadPoolExecutor(1, "pimae-reconstruct")
        self._reconstructing: list[str] = []
        self._revision = 0
        """Rises whenever what is on the disk has changed."""

    def warm_up(self) -> None:
        """Does now what would otherwise hold up a scan, or the first search."""
        self.previewer.start()
        self.runs.fast_pipeline()
        gc.freeze()  # or each full collection would go through torch, which takes 0.2 s
        self.station.folder.search("", sys.maxsize)

    def doing(self, kind: type[A]) -> A | None:
        activity = self._activity
        return activity if isinstance(activity, kind) and activity.running else None

    def live(self, name: str) -> LiveView | None:
        view = scan.view if (scan := self.doing(LiveScan)) else None
        return view if view and view.run.path.name == name else None

    def state(self) -> dict[str, Any]:
        doing = {"kind": "preparing"} if self._preparing else None
        if (activity := self._activity) and activity.running:
            doing = {"kind": activity.kind} | activity.state()
        return {
            "activity": doing,
            "shutter": self._shutter(),
            "mirror": "moving" if activity and activity.running else self.notices.mirror,
            "latest_run": self._latest_run,
            "reconstructing": list(self._reconstructing),
            "revision": self._revision,
            "notices": self.notices.shown,
        }

    def _shutter(self) -> str:
        """A scan's counts as open throughout, as it may open at any moment."""
        if not self.station.plan.has_shutter:
            return "none"
        if self.notices.bench_failed:
            return "unknown"
        if alignment := self.doing(Alignment):
            return "open" if alignment.shutter_open else "closed"
        if calibration := self.doing(GuidedCalibration):
            return "closed" if calibration.waiting else "open"
        return "open" if self.doing(LiveScan) else "closed"

    def _watched(self) -> bool:
        return self.pages > 0

    def _begin(self, make: Callable[[], Activity]) -> None:
        stops = self._stops
        with self._starting:
            if self._closed:
                raise Busy("the console is shutting down")
            if self._activity and self._activity.running:
                raise Busy(f"{_DOING[self._activity.kind]} is running; stop it first")
            self.notices.begin_job()
            self._preparing = True
            try:
                with warnings_to(self.notices.add):
                    self._activity = activity = make()
            finally:
                self._preparing = False
            if stops != self._stops:  # while it was being prepared
                activity.stop()
            activity.begin()

    def stop(self) -> None:
        self._stops += 1
        if self._activity:
            self._activity.stop()

    def close(self) -> None:
        """Returns once the mirror is parked."""
        self._closed = True
        self.stop()
        with self._starting:
            while self._activity and self._activity.running:
                time.sleep(POLL_S)
        self._reconstructor.shutdown(wait=False, cancel_futures=True)
        self.previewer.close()

    def plan(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        form = Form(fields, self.station)
        if not form.fields["closer"]:
            self.draft = form.fields
        return forecast(form)

    def scan(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the mistakes that kept it from starting, or else the name of its run."""
        if (form := Form(fields, self.station)).mistakes:
            return {"mistakes": form.mistakes}
        kind = {"": "scan", "zoom": "zoom", "extend": "longer"}[form.fields["closer"]]
        path = self.station.folder.new_run(kind)
        self._watch(lambda: start(path, **form.options))
        if not form.fields["closer"]:
            self.draft = form.fields
        return {"mistakes": {}, "run": path.name}

    def resume(self, name: str) -> None:
        self.station.require_own(run := self.station.folder.open(name))
        self._watch(lambda: start_resuming(run.path, rig=self.station.rig))

    def _watch(self, begin: Callable[[], Scan]) -> None:
        def keep(run: Run, over: bool) -> None:
            self._latest_run = run.path.name
            if over and not self._closed and _deserves_a_result(run):
                self.reconstruct(run.path, movie=run.header.frames > 1)

        self._begin(lambda: LiveScan(begin(), self.previewer, self.notices, keep))

    def align(self, scene: str, timing: bool, running: bool = False) -> dict[str, str]:
        """Begins one, or changes the one that is `running`. Returns the mistakes, by field."""
        try:
            read_scene(scene, still=True)
        except InputError as error:
            return {"scene": str(error)}
        if running:
            self.alignment().choice = scene, timing
        else:
            self._begin(lambda: Alignment(self.station, self.notices, self._watched, scene, timing))
        return {}

    def alignment(self) -> Alignment:
        if not (alignment := self.doing(Alignment)):
            raise InputError("no alignment is running")
        return alignment

    def calibrate(self, kind: str, fields: Mapping[str, Any]) -> dict[str, str]:
        """Returns the mistakes that kept it from starting."""
        props, mistakes = read_props(kind, fields, self.station)
        if not mistakes:
            self._begin(lambda: GuidedCalibration(self.station, self.notices, kind, props))
        return mistakes

    def reconstruct(self, path: Path, **options: Any) -> None:
        """In turn, and in the background."""

        def work() -> None:
            # The page itself says that a run is unfinished, where that matters.
            with self.notices.reporting("reconstruction", but=UNFINISHED):
                reconstruct(path, **options)
            self._revision += 1
            self._reconstructing.remove(path.name)

        self.notices.begin_reconstruction()
        self._reconstructing.append(path.name)
        self._reconstructor.submit(work)

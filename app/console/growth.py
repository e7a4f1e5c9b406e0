"""The pictures of a running scan: its measured pixels, and a preview that follows them."""

import math
import threading
import time

from pimae.console.layers import GrowingLayers
from pimae.console.preview import GrowingPreview
from pimae.console.previewer import Previewer
from pimae.console.tally import Tally, by_frame
from pimae.core.calibration import Calibration
from pimae.core.frame import Frame
from pimae.core.store import Run
from pimae.core.visits import Visits
from pimae.scanpatterns.pattern import Region

_PATIENCE_S, _UNWATCHED_S = 0.15, 2.0
_PREVIEWED_AT_ONCE_PIXELS = 2**16
_MOVIE_FRAME_S = 1.5
"""Quicker frames are shown whole, as a movie; slower ones as they grow."""


class LiveSight:
    def __init__(self, run: Run, visits_before: int, model: Previewer) -> None:
        self.run, header = run, run.header
        self.calibration = Calibration.from_json(header.calibration)
        top, left, height, width = header.region or (0, 0, *header.shape)
        bounds = top, left, height, width
        self._preview = GrowingPreview(model, header.shape, bounds, self.calibration)
        self._previewed, self._asked_s = threading.Condition(), -math.inf
        self._movie, self._frame_began_s = False, time.monotonic()
        self.shown = self._growing = self._new_tally(0)
        if visits_before:
            # The run may have grown since, and those visits are still to be announced.
            starts = run.totals.frame_starts
            index = int(starts.searchsorted(visits_before)) - 1
            self.add(run.frame_visits(index).head(visits_before - starts[index]), visits_before)

    def _new_tally(self, index: int) -> Tally:
        return Tally(self.run.header, index, self.run.dwell_s or 1)

    def add(self, visits: Visits, total: int) -> None:
        for part in by_frame(visits):
            if (index := int(part.rows["frame"][0])) != self._growing.index:
                self._growing = self._new_tally(index)
            self._growing.add(part)
        self._growing.layers.visits = total
        if not self._movie:
            self.shown = self._growing

    def end_frame(self) -> None:
        began_s, self._frame_began_s = self._frame_began_s, time.monotonic()
        quick = self._frame_began_s - began_s < _MOVIE_FRAME_S
        self.shown, self._movie = self._growing, quick and self.run.header.frames > 1

    @property
    def watched(self) -> bool:
        return time.monotonic() - self._asked_s < _UNWATCHED_S

    def await_preview(self, stamp: int) -> None:
        """One newer than `stamp`, but not for long, as the measured pixels go on growing."""
        self._asked_s = time.monotonic()
        with self._previewed:
            self._previewed.wait_for(lambda: self.result().stamp > stamp, _PATIENCE_S)

    def update_preview(self) -> bool:
        """Whether there was anything new."""
        movie, tally = self._movie, self.shown
        visits, whole = tally.layers.visits, math.prod(self.run.header.shape)
        unseen, caught_up = tally.unseen.take(whole if movie else _PREVIEWED_AT_ONCE_PIXELS)
        if not unseen:
            return False
        if movie:
            self._preview.next_frame(tally.frame)
        else:
            self._preview.redraw(unseen, tally.frame)
        with self._previewed:
            if caught_up:
                self.result().visits = visits
            self._previewed.notify_all()
        return True

    def frame(self, region: Region) -> Frame:
        return self.shown.frame(region)

    def measured(self) -> GrowingLayers:
        return self.shown.layers

    def result(self) -> GrowingLayers:
        return self._preview.layers

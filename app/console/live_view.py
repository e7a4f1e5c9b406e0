"""The pictures of a running scan: its measured pixels, and a preview that follows them."""

import math
import threading
import time

from pimae.console.accumulator import Accumulator, by_frame
from pimae.console.pictures import GrowingPictures
from pimae.console.preview import DirtyRows, GrowingPreview
from pimae.console.preview_process import Previewer
from pimae.console.regions import scanned_region
from pimae.core.store import Run
from pimae.core.visits import Visits
from pimae.scanpatterns.layout import Region

_PATIENCE_S, _UNWATCHED_S = 0.15, 2.0
_PREVIEWED_AT_ONCE_PIXELS = 2**16
_MOVIE_FRAME_S, _STILL_A_MOVIE_S = 1.5, 4.0
"""Quicker frames are shown whole, and slower ones as they grow. The gap keeps that steady."""


class LiveView:
    def __init__(self, run: Run, visits_before: int, model: Previewer) -> None:
        self.run, header = run, run.header
        self.calibration, self.gate = run.calibration(), None
        bounds, self._dirty = scanned_region(header), DirtyRows(header.shape)
        self._preview = GrowingPreview(model, header.shape, bounds, self.calibration)
        self._previewed, self._asked_s = threading.Condition(), -math.inf
        self._movie, self._frame_began_s = False, time.monotonic()
        self.shown = self._growing = Accumulator(run, 0)
        if visits_before:
            self._frame_began_s = -math.inf  # what is left of this frame may be quick
            # The run may have grown since, and those visits are still to be announced.
            starts = run.totals.frame_starts
            index = int(starts.searchsorted(visits_before)) - 1
            self.add(run.frame_visits(index).head(visits_before - starts[index]), visits_before)

    def add(self, visits: Visits, total: int) -> None:
        for part in by_frame(visits):
            if (index := int(part.rows["frame"][0])) != self._growing.index:
                self._growing = Accumulator(self.run, index)
            self._growing.add(part)
            if not self._movie:
                self._show(part)
        self._growing.layers.visits = total

    def end_frame(self) -> None:
        began_s, self._frame_began_s = self._frame_began_s, time.monotonic()
        if self._movie:
            self._show(self._growing.visits((0, 0, *self.run.header.shape)))
        longest_s = _STILL_A_MOVIE_S if self._movie else _MOVIE_FRAME_S
        self._movie = self._frame_began_s - began_s < longest_s and self.run.header.frames > 1

    def _show(self, news: Visits) -> None:
        if self.shown is not self._growing:
            # The last frame's rows would be drawn from this one, which has not reached them.
            self._dirty = DirtyRows(self.run.header.shape)
        self.shown = self._growing
        self._dirty.add(news.rows["row"], news.rows["column"])

    @property
    def watched(self) -> bool:
        return time.monotonic() - self._asked_s < _UNWATCHED_S

    def await_preview(self, stamp: int) -> None:
        """Wait briefly for a preview that is newer than `stamp`."""
        self._asked_s = time.monotonic()
        with self._previewed:
            self._previewed.wait_for(lambda: self.result().stamp > stamp, _PATIENCE_S)

    def update_preview(self) -> bool:
        """Redraw the preview where visits have come. Returns whether there were any."""
        movie, shown, visits = self._movie, self.shown, self.shown.layers.visits
        most_pixels = math.prod(self.run.header.shape) if movie else _PREVIEWED_AT_ONCE_PIXELS
        unseen, caught_up = self._dirty.take(most_pixels)
        if not unseen:
            return False
        if movie:
            self._preview.next_frame(shown.frame)
        else:
            self._preview.redraw(unseen, shown.frame)
        with self._previewed:
            if caught_up:
                self.result().visits = visits
            self._previewed.notify_all()
        return True

    def visits(self, region: Region) -> Visits:
        return self.shown.visits(region)

    def measured(self) -> GrowingPictures:
        return self.shown.layers

    def result(self) -> GrowingPictures:
        return self._preview.layers

"""A detector that answers each visit with what a fully scanned run recorded there."""

import math

import numpy as np

from pimae.core.errors import InputError
from pimae.core.frame import Timebase
from pimae.core.store import Run
from pimae.core.visits import Visits, ranges
from pimae.instrument.protocols import Readings, Sweep


class Replay:
    """Stands in for the scanner too, which has nothing to move."""

    def __init__(self, source: Run) -> None:
        self.source = source
        pixels = source.header.frames * math.prod(source.header.shape)
        if source.visit_count < pixels:
            raise InputError(
                f"{source.path} scanned {source.visit_count:,} of its {pixels:,} pixels; "
                "only a full raster can be replayed"
            )
        self._frame_index = -1
        self._visits, self._visit_at, self._photon_starts = Visits(), np.empty(0), np.empty(0)

    def open(self) -> str:
        return f"replay of {self.source.path.name}"

    def move_to(self, x: float, y: float) -> None:
        """Visits are looked up by pixel."""

    def set_dwell(self, dwell_s: float) -> float:
        recorded_s = float(self.source.visits["dwell_s"][0])
        return dwell_s if math.isnan(recorded_s) else recorded_s

    def count(self) -> int:
        raise InputError("a replay answers only at its own pixels")

    def histogram(self) -> tuple[np.ndarray, np.ndarray]:
        raise InputError("a replay answers only at its own pixels")

    def timebase(self) -> Timebase:
        if self.source.header.timebase is None:
            raise InputError(f"{self.source.path} holds no photon timing to replay")
        return self.source.header.timebase

    def run_list(self, sweep: Sweep, timing: bool) -> Readings:
        if sweep.frame_index != self._frame_index:
            self._frame_index = sweep.frame_index
            self._visits = self.source.frame_visits(sweep.frame_index)
            self._visit_at = np.empty(self.source.header.shape, np.int64)
            self._visit_at[tuple(self._visits.pixels.T)] = np.arange(len(self._visits))
            self._photon_starts = np.r_[0, np.cumsum(self._visits.rows["photon_rows"])]
        chosen = self._visit_at[tuple(sweep.pixels.T)]
        rows = self._visits.rows[chosen]
        if not timing:
            return Readings(rows["counts"])
        lengths = rows["photon_rows"]
        photons = self._visits.photons[ranges(self._photon_starts[chosen], lengths)]
        return Readings(rows["counts"], photons, lengths)

    def close(self) -> None:
        """Nothing was opened."""

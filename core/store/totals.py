"""What one pass over a run's visits tells, without holding them all."""

import math
from dataclasses import dataclass

import numpy as np

from pimae.core.visits import VISIT

COLUMNS = np.dtype([(name, VISIT[name]) for name in ("frame", "counts", "dwell_s", "photon_rows")])


@dataclass(frozen=True, eq=False)
class Totals:
    frame_starts: np.ndarray
    """Each frame's first row among the visits, and then the number of rows."""
    photon_starts: np.ndarray
    tag_starts: np.ndarray
    """Likewise for time tags, of which a visit has as many as it has counts."""
    counts: float = 0.0
    shortest_dwell_s: float = math.inf
    longest_dwell_s: float = 0.0

    @staticmethod
    def empty(frames: int) -> "Totals":
        return Totals(*np.zeros((3, frames + 1), np.int64))

    def adding(self, rows: np.ndarray) -> "Totals":
        """With the `rows` that come next."""
        starts = np.searchsorted(rows["frame"], np.arange(len(self.frame_starts), dtype="i4"))
        if starts[-1] < len(rows):
            raise ValueError("a visit lies beyond the last frame")
        photon_starts = np.r_[0, np.cumsum(rows["photon_rows"], dtype=np.int64)][starts]
        dwell_s = rows["dwell_s"].copy()
        return Totals(
            self.frame_starts + starts,
            self.photon_starts + photon_starts,
            self.tag_starts + np.r_[0, np.cumsum(rows["counts"])][starts],
            self.counts + rows["counts"].sum(dtype=float),
            dwell_s.min(initial=self.shortest_dwell_s),
            dwell_s.max(initial=self.longest_dwell_s),
        )

"""What one pass over a run's visits tells, without holding them all."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from pimae.core.visits import VISIT

COLUMNS = np.dtype([(name, VISIT[name]) for name in ("frame", "counts", "dwell_s", "photon_rows")])


@dataclass(frozen=True, eq=False)
class Totals:
    frame_starts: np.ndarray
    """Each frame's first row among the visits, and then the number of rows."""
    photon_starts: np.ndarray
    counts: float
    shortest_dwell_s: float
    longest_dwell_s: float

    @staticmethod
    def of(blocks: Iterable[np.ndarray], frames: int) -> "Totals":
        visits, photon_rows = np.zeros((2, frames + 1), np.int64)
        counts, shortest_s, longest_s = 0.0, math.inf, 0.0
        for rows in blocks:
            visits[1:] += np.bincount(rows["frame"], None, frames)
            photon_rows[1:] += np.bincount(rows["frame"], rows["photon_rows"], frames).astype(int)
            counts += rows["counts"].sum(dtype=float)
            shortest_s = min(shortest_s, rows["dwell_s"].min())
            longest_s = max(longest_s, rows["dwell_s"].max())
        return Totals(visits.cumsum(), photon_rows.cumsum(), counts, shortest_s, longest_s)

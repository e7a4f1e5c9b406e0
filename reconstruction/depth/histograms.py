"""Many pixels' histograms, kept sparse: one sorted list of times, searched by bisection."""

import numpy as np

from pimae.core.visits import ranges


class Histograms:
    """Row i holds `weight[i]` photons at `time_ps[i]` in histogram `owner[i]`. Times are >= 0."""

    def __init__(
        self, owner: np.ndarray, time_ps: np.ndarray, weight: np.ndarray, owners: int
    ) -> None:
        self.owners = owners
        self._stride_ps = 2 * float(time_ps.max(initial=0)) + 4
        keys = owner * self._stride_ps + time_ps
        order = np.argsort(keys, kind="stable")
        self._keys = keys[order]
        self.owner, self.time_ps, self.weight = owner[order], time_ps[order], weight[order]
        self._cumulative = np.r_[0, np.cumsum(self.weight)]

    def where(self, keep: np.ndarray) -> "Histograms":
        return Histograms(self.owner[keep], self.time_ps[keep], self.weight[keep], self.owners)

    def _bounds(
        self, owner: np.ndarray, from_ps: np.ndarray, to_ps: np.ndarray
    ) -> list[np.ndarray]:
        start = owner * self._stride_ps
        return [
            np.searchsorted(self._keys, start + np.clip(t, -1, self._stride_ps - 2))
            for t in (from_ps, to_ps)
        ]

    def within(self, owner: np.ndarray, centre_ps: np.ndarray, half_width_ps: float) -> np.ndarray:
        """Photons of each histogram around each centre."""
        low, high = self._bounds(owner, centre_ps - half_width_ps, centre_ps + half_width_ps)
        return self._cumulative[high] - self._cumulative[low]

    def rows_between(
        self, owner: np.ndarray, from_ps: np.ndarray, to_ps: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows in each window, and for each row the window that it lies in."""
        low, high = self._bounds(owner, from_ps, to_ps)
        return ranges(low, high - low), np.arange(len(owner)).repeat(high - low)


def rank_within_owner(owner: np.ndarray, score: np.ndarray) -> np.ndarray:
    """0 for each owner's highest score, 1 for the next. `owner` must be sorted."""
    rank = np.empty(len(owner), np.int64)
    rank[np.lexsort((-score, owner))] = np.arange(len(owner)) - np.searchsorted(owner, owner)
    return rank

"""Planners, which tell the acquisition loop where to look next.

Visits of round 0 were carried over from an earlier run; a planner's own rounds count from 1.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pimae.core.frame import Frame, Timebase
from pimae.core.visits import Round, Visits
from pimae.scanpatterns import masks
from pimae.scanpatterns.pattern import ScanPattern
from pimae.scanpatterns.routes import route
from pimae.scanpatterns.spread import fill_voids, spread_picks

_START_SHARE = 0.36
_EXPLORING_SHARE = 0.1
_ROUNDS = 22
_SPREAD = 0.6  # of the mean distance between scanned cells


def _carried(so_far: Visits) -> Visits:
    return so_far.head(int((so_far.rows["round"] == 0).sum()))


def _unvisited(number: int, pixels: np.ndarray, visited: np.ndarray) -> Round | None:
    left = pixels[~visited[tuple(pixels.T)]]
    return Round(number, left) if len(left) else None


@dataclass
class FixedPlanner:
    """One round a frame, of a pattern drawn anew for each frame or of the user's own mask."""

    pattern: ScanPattern
    seed: int
    own_mask: np.ndarray | None = None

    def __post_init__(self) -> None:
        self._planned: tuple[int, np.ndarray] | None = None

    def next_round(self, frame_index: int, so_far: Visits) -> Round | None:
        shape = self.pattern.shape
        if self._planned is None or self._planned[0] != frame_index:
            rng = np.random.default_rng([self.seed, frame_index])
            mask = self.pattern.mask(rng, _carried(so_far).to_frame(shape).mask)
            if self.own_mask is not None:
                mask &= self.own_mask
            pixels = route(mask, self.pattern.patch_px)
            # Odd frames run backwards, from where the frame before ended.
            self._planned = frame_index, pixels[:: -1 if frame_index % 2 else 1]
        return _unvisited(1, self._planned[1], so_far.to_frame(shape).mask)


@dataclass(frozen=True)
class Doubt:
    """What a reconstruction of the frame so far does not know."""

    worth: np.ndarray
    """For each pixel, how much is to be gained by looking there."""
    small_enough: bool = False


@dataclass(frozen=True)
class AdaptivePlanner:
    """An even start, then rounds that go where the reconstruction is least sure."""

    pattern: ScanPattern
    seed: int
    doubt: Callable[[Frame], Doubt]
    timebase: Timebase | None = None

    def next_round(self, frame_index: int, so_far: Visits) -> Round | None:
        visited = so_far.to_frame(self.pattern.shape).mask
        number = int(so_far.rows["round"].max(initial=0))
        if number:
            before = so_far.head(int((so_far.rows["round"] < number).sum()))
            planned = self._cells_in_round(before)
            done = self._taken(visited) & ~self._taken(before.to_frame(self.pattern.shape).mask)
            if done.sum() < planned or (self.pattern.to_mask(done) & ~visited).any():
                # A round cut short is planned again from what was known when it began.
                rest = _unvisited(number, self._plan(frame_index, number, before), visited)
                if rest:
                    return rest
        return _unvisited(number + 1, self._plan(frame_index, number + 1, so_far), visited)

    def _taken(self, visited: np.ndarray) -> np.ndarray:
        return self.pattern.cell_sums(visited) > 0

    def _start(self, rng: np.random.Generator) -> np.ndarray:
        count = max(1, int(_START_SHARE * self.pattern.cell_count))
        return masks.coarse_cells(self.pattern.grid, count, rng)

    def _cells_in_round(self, before: Visits) -> int:
        total = self.pattern.cell_count
        taken = int(self._taken(before.to_frame(self.pattern.shape).mask).sum())
        if not taken:
            return int(self._start(np.random.default_rng(0)).sum())
        return min(max(0, total - taken), max(1, round(total * (1 - _START_SHARE) / _ROUNDS)))

    def _plan(self, frame_index: int, number: int, before: Visits) -> np.ndarray:
        rng = np.random.default_rng([self.seed, frame_index, number])
        frame = before.to_frame(self.pattern.shape, self.timebase)
        taken, count = self._taken(frame.mask), self._cells_in_round(before)
        if not taken.any():
            cells = self._start(rng)
        elif not count or (doubt := self.doubt(frame)).small_enough:
            cells = np.zeros_like(taken)
        else:
            # Some picks go to the largest gaps, where a small object may hide unsuspected.
            share = _EXPLORING_SHARE * count
            exploring = min(count, int(share * number) - int(share * (number - 1)))
            radius = _SPREAD * np.sqrt(taken.size / taken.sum())
            worth = self.pattern.cell_sums(doubt.worth) * (1 + 0.01 * rng.random(taken.shape))
            cells = spread_picks(worth, ~taken, count - exploring, radius)
            cells |= fill_voids(taken | cells, exploring, rng)
        pixels = route(self.pattern.to_mask(cells), self.pattern.patch_px)
        return pixels[:: 1 if number % 2 else -1]

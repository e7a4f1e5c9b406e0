"""The planner: a probe, an even glance, and then rounds where a second buys most."""

import logging
import math
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from pimae.core.errors import InputError
from pimae.core.frame import Frame, Timebase
from pimae.core.plan import Budget, History, Round
from pimae.core.visits import Visits
from pimae.scanpatterns import masks
from pimae.scanpatterns.auto import lessons, passes
from pimae.scanpatterns.auto.forecast import Belief, Choice, Forecast, Looks, precision
from pimae.scanpatterns.auto.pace import Gates, Pace
from pimae.scanpatterns.pattern import ScanPattern
from pimae.scanpatterns.routes import route

log = logging.getLogger("pimae")
_PROBE_SHARE, _PROBE_PLACES = 0.015, 24
_GLANCE_SHARE, _LEAST_ROUND_SHARE, _STEPPED_PART = 0.25, 0.11, 0.35
_TAIL_SHARE, _UNSPENT_SHARE = 0.06, 0.006
_USUAL_CONTRAST = 0.15  # between neighbours, before anything is known of the scene
_GLANCE_TOLERANCE, _TOLERANCE = 0.1, 0.01
"""How much forecast error one more chance to look and plan again is worth."""
_MOST_VISITS_A_ROUND = 2**22
_OPEN_START_RASTERS, _MOST_OPEN_RASTERS = 0.1, 20
"""Without a budget: the first and the last horizon, in rasters at the nominal dwell."""


@dataclass(frozen=True, eq=False)
class _Draft:
    """A round, and how much of the frame's time should be spent when it is over."""

    round: Round
    starts_s: float
    ends_s: float


@dataclass
class AutoPlanner:
    pattern: ScanPattern
    seed: int
    dwell_s: float
    believe: Callable[[Frame], Belief]
    gates: Gates
    timebase: Timebase | None = None
    may_end_early: bool = False
    looks_ahead: bool = False
    """Each round is drafted while the one before is measured, and so without its counts."""

    def __post_init__(self) -> None:
        self._drafts: dict[tuple[int, int], Future[_Draft | None]] = {}
        self._thinking = ThreadPoolExecutor(1, "pimae-lookahead")

    def next_round(self, history: History, budget: Budget) -> Round | None:
        if number := history.last_round:
            done = len(history.visits) - len(history.visits.before_round(number))
            planned = self._round(history, number, budget)
            if planned and done < len(planned.pixels):
                return lessons.picked(planned, slice(done, None))
        planned = self._round(history, number + 1, budget)
        if planned and self.looks_ahead and number:
            self._draft(history, number + 2, budget)
        return planned

    def _total_s(self, budget: Budget) -> float:
        """Less a margin, as the move to a round's first pixel is not known beforehand."""
        if budget.frame_s == math.inf:
            return _MOST_OPEN_RASTERS * self._raster_s
        longest_s = float(budget.move_s(np.array([math.hypot(*self.pattern.region[2:])]))[0])
        return budget.frame_s - min(longest_s + 0.001 * budget.frame_s, 0.003 * budget.frame_s)

    @property
    def _raster_s(self) -> float:
        return math.prod(self.pattern.region[2:]) * self.dwell_s

    def _round(self, history: History, number: int, budget: Budget) -> Round | None:
        """Its draft, made to end on time although the rounds before it did not."""
        if not (draft := self._draft(history, number, budget).result()):
            return None
        before = replace(history, visits=history.visits.before_round(number))
        late_s = before.end_s - before.start_s - draft.starts_s
        over_s = draft.ends_s + late_s - self._total_s(budget)
        if (share := 1 - over_s / (draft.ends_s - draft.starts_s)) > 0.999:
            return draft.round
        pace = Pace(budget, self.gates, lessons.overheads_s(before.visits, budget))
        return pace.thinned(draft.round, share * (draft.ends_s - draft.starts_s))

    def _draft(self, history: History, number: int, budget: Budget) -> Future[_Draft | None]:
        if (key := (history.frame_index, number)) not in self._drafts:
            self._drafts = {k: v for k, v in self._drafts.items() if k[0] == history.frame_index}
            ahead = self.looks_ahead and number > 2
            pending = self._draft(history, number - 1, budget) if ahead else None
            known = replace(history, visits=history.visits.before_round(number - ahead))
            self._drafts[key] = self._thinking.submit(
                lambda: self._drafted(known, pending and pending.result(), number, budget)
            )
        return self._drafts[key]

    def _drafted(
        self, known: History, pending: _Draft | None, number: int, budget: Budget
    ) -> _Draft | None:
        pace = Pace(budget, self.gates, lessons.overheads_s(known.visits, budget))
        spent_s, total_s = known.end_s - known.start_s, self._total_s(budget)
        spent_s += pending.ends_s - pending.starts_s if pending else 0
        left_s = total_s - spent_s
        if self.may_end_early:  # time is spent in growing helpings, so that little is too much
            first_s = min(_OPEN_START_RASTERS * self._raster_s, 0.2 * total_s)
            total_s = min(total_s, max(first_s, 1.5 * spent_s))
        if number == 1:
            planned = self._probe(pace, total_s)
        elif left_s < _UNSPENT_SHARE * total_s and not pending:
            if budget.frame_s == math.inf:
                log.warning("the error bars are still above --until; --budget can allow more time")
            return None
        elif left_s < _TAIL_SHARE * total_s and number > 2:
            # Too little is left to think about, so some of the last round is measured again.
            last = lessons.as_planned(lessons.rounds_of(known.visits)[-1], budget)
            planned = pace.thinned(last, max(left_s, 0.02 * total_s * bool(pending)))
        else:
            planned = self._chosen(known, pending, pace, total_s - spent_s, total_s, number)
        if not planned:
            return None
        planned = replace(planned, number=number)
        return _Draft(planned, spent_s, spent_s + pace.seconds(planned))

    def _probe(self, pace: Pace, total_s: float) -> Round:
        """A few places, each twice: that tells the flux, the speckle and the devices' delays."""
        shape, seconds = self.pattern.region[2:], _PROBE_SHARE * total_s
        move_s = float(pace.budget.move_s(np.array([max(shape) / 4]))[0])
        places = int(np.clip(seconds / 3 / (move_s + self.gates.shortest_s), 1, _PROBE_PLACES))
        places = min(places if self.gates.free else min(places, 6), math.prod(shape))
        pixels = route(masks.coarse_cells(shape, places, np.random.default_rng(0))).repeat(2, 0)
        probe = Round(1, pixels + self.pattern.region[:2], seconds / 2 / len(pixels))
        planned = pace.fitted(probe, seconds) or pace.fitted(probe, total_s / 3)
        if not planned:
            raise InputError("the time budget is too short for even a few pixels")
        return planned

    def _looks(self, pixels: np.ndarray, dwell_s: np.ndarray | float) -> np.ndarray:
        shape, dwell_s = self.pattern.shape, np.broadcast_to(dwell_s, len(pixels))
        flat = np.ravel_multi_index(tuple(pixels.T), shape)
        sums = [np.bincount(flat, each, math.prod(shape)) for each in (dwell_s, dwell_s**2)]
        return np.reshape(sums, (2, *shape))[:, *self.pattern.window]

    def _chosen(
        self,
        known: History,
        pending: _Draft | None,
        pace: Pace,
        left_s: float,
        total_s: float,
        number: int,
    ) -> Round | None:
        visits, rng = known.visits, np.random.default_rng([self.seed, known.frame_index, number])
        seen = self._looks(visits.pixels, visits.rows["dwell_s"])
        coming = self._looks(pending.round.pixels, pending.round.dwell_s) if pending else 0
        seen, expected = Looks(*seen), Looks(*(seen + coming))
        glancing = known.last_round == 1 and np.count_nonzero(seen.exposure_s) <= _PROBE_PLACES
        if glancing:
            belief, counted = _prior(visits, seen.exposure_s.shape), Looks(*np.zeros_like(seen))
        else:
            frame = visits.to_frame(self.pattern.shape, self.timebase, self.dwell_s)
            belief, counted = self.believe(frame), expected
        if belief.small_enough:
            return None
        scatter = lessons.repeat_scatter(visits, self.pattern.shape)
        forecast = Forecast(belief, seen, counted, scatter, detail_known=glancing)
        photons = float(np.mean(belief.flicker / belief.noise_s)) * left_s / belief.variance.size
        choice = _least_error(forecast, pace, self.pattern, left_s, glancing, scatter * photons)
        if not choice:
            return None

        least_s = min(_LEAST_ROUND_SHARE * total_s, left_s)
        seconds = left_s / choice.passes
        if not choice.motion.flying:
            part = _GLANCE_SHARE / (1 + self.looks_ahead) if glancing else _STEPPED_PART
            seconds = min(seconds, part * left_s)
        seconds = left_s if left_s < 1.5 * least_s else max(seconds, least_s)
        amount = seconds / left_s * choice.passes  # of a pass, or in passes
        if choice.motion.flying:
            turn_s = 2 * float(pace.budget.move_s(np.ones(1))[0])
            pixels, dwell_s = passes.flying_pass(choice, expected.exposure_s, turn_s)
        else:
            added = precision(expected, belief, scatter) - precision(seen, belief, scatter)
            worth = _worth(belief, choice, added, expected.exposure_s)
            scanned = expected.exposure_s > 0
            pixels, dwell_s = passes.stepped_pass(choice, min(amount, 1), worth, scanned, rng)
        repeats = int(np.clip(round(amount), 1, max(1, _MOST_VISITS_A_ROUND // len(pixels))))
        order = np.arange(len(pixels))
        order = np.concatenate([order[:: (-1) ** (number + n)] for n in range(repeats)])
        pixels = pixels[order] + self.pattern.region[:2]
        return pace.fitted(
            Round(number, pixels, dwell_s[order], flying=choice.motion.flying), seconds
        )


def _prior(probe: Visits, shape: tuple[int, ...]) -> Belief:
    """An ordinary scene of the brightness that the probe saw."""
    rate_hz = np.full(shape, (probe.rows["counts"].sum() + 1) / probe.rows["dwell_s"].sum())
    return Belief((_USUAL_CONTRAST * rate_hz) ** 2, rate_hz, rate_hz**2)


def _least_error(
    forecast: Forecast,
    pace: Pace,
    pattern: ScanPattern,
    seconds: float,
    glancing: bool,
    useful_passes: float,
) -> Choice | None:
    motions = [pace.stepping()]
    if pace.budget.can_fly and pattern.region[3] > 3:
        motions.append(pace.flying(pattern.region))
    choices = [
        choice
        for motion in motions
        for count in (1, 2, 4, 8, 16, 32)
        if count <= max(4 * useful_passes, 4 if motion.flying else 1)
        and (choice := forecast.best(motion, count, seconds))
    ]

    def cost(choice: Choice) -> float:
        # Stepping can stop anywhere to plan again, but flying only after a pass.
        blind = (
            max(0, 1 / choice.passes - _GLANCE_SHARE) / (1 - _GLANCE_SHARE) * choice.motion.flying
        )
        return choice.error * (1 + blind * (_GLANCE_TOLERANCE if glancing else _TOLERANCE))

    return min(choices, key=cost, default=None)


def _worth(
    belief: Belief, choice: Choice, added_precision: np.ndarray, exposure_s: np.ndarray
) -> np.ndarray:
    """By how much a second at each pixel would lower its own error."""
    dwell_s = choice.dwell_s + 1e-12
    variance = belief.variance / (1 + belief.variance * added_precision)
    fall = variance ** (1 + belief.power) / (variance + belief.noise_s / dwell_s + 1e-300)
    # Whatever the error bars say, a pixel's second look tells less than its first.
    worth = fall / (dwell_s + choice.motion.quickest_s) * dwell_s / (dwell_s + exposure_s)
    return worth / (worth.mean() + 1e-300)

"""Raw time tags: every single photon of some visits, with its laser pulse and its delay."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

TAG = np.dtype([("pulse", "i8"), ("tick", "i8"), ("channel", "i1")])
MARKER = np.dtype([("pulse", "i8")])
_AT_ONCE = 2**15  # so that the steps between stay in the processor's cache


@dataclass(frozen=True, eq=False)
class TimeTags:
    """The photons of some visits one by one, as `Run.time_tags` gives them.

    They are in the order of their visits, and within a visit in that of their laser pulses. A
    photon came `marker + pulse` times the header's `tag_period_ps` after the scan began, and then
    `tick` ticks later.
    """

    marker: np.ndarray
    """For each visit, the number of the laser pulse at which its gate opened."""
    counts: np.ndarray
    """For each visit, how many of the photons are its own."""
    pulse: np.ndarray
    """For each photon, its laser pulse, counted from its visit's marker."""
    tick: np.ndarray
    """For each photon, its delay after that pulse, in ticks of the run's `Timebase`."""
    channel: np.ndarray
    """For each photon, its detector, from 0."""

    @property
    def visit(self) -> np.ndarray:
        """For each photon, the place of its visit among these."""
        return np.arange(len(self.counts)).repeat(self.counts)

    @staticmethod
    def join(parts: Sequence["TimeTags"]) -> "TimeTags":
        if len(parts) == 1:
            return parts[0]
        return TimeTags(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))

    @staticmethod
    def of_one_visit(gates: Sequence["TimeTags"], gate_pulses: float) -> "TimeTags":
        """From those of its gates, which are laid end to end."""
        whole = TimeTags.join(gates)
        if len(gates) == 1:
            return whole
        pulse = whole.pulse + np.ceil(whole.visit * gate_pulses).astype(np.int64)
        counts = whole.counts.sum(keepdims=True)
        return replace(whole, marker=whole.marker[:1], counts=counts, pulse=pulse)

    def head(self, visits: int) -> "TimeTags":
        photons = slice(int(self.counts[:visits].sum()))
        columns = (column[photons] for column in (self.pulse, self.tick, self.channel))
        return TimeTags(self.marker[:visits], self.counts[:visits], *columns)

    def spans(self, dwells: np.ndarray) -> np.ndarray:
        """From each visit's dwell in pulses, the whole pulses that hold all its photons."""
        spans, lit = np.rint(dwells).astype(np.int64), self.counts > 0
        lasts = np.maximum.reduceat(self.pulse, (np.cumsum(self.counts) - self.counts)[lit])
        spans[lit] = np.maximum(spans[lit], lasts + 1)
        return spans

    def later(self, pulses: int) -> "TimeTags":
        return replace(self, marker=self.marker + pulses)


def pulse_numbers(times_ps: np.ndarray, period_ps: float) -> np.ndarray:
    """Of some of a laser's pulses, from the first. Short gaps stay exact if the period is off."""
    numbers = np.zeros(len(times_ps), np.int64)
    for start in range(0, len(numbers) - 1, _AT_ONCE):
        gaps = np.rint(np.diff(times_ps[start : start + _AT_ONCE + 1]) / period_ps).astype(np.int64)
        numbers[start + 1 : start + _AT_ONCE + 1] = numbers[start] + np.cumsum(gaps)
    return numbers


def pulses_at(
    times_ps: np.ndarray, pulses_ps: np.ndarray, numbers: np.ndarray, period_ps: float
) -> np.ndarray:
    """The number of the last pulse before each time, counted on from the nearest known pulse."""
    after = np.searchsorted(pulses_ps, times_ps).clip(max=len(pulses_ps) - 1)
    before = (after - 1).clip(0)
    nearest = np.where(times_ps - pulses_ps[before] < pulses_ps[after] - times_ps, before, after)
    return numbers[nearest] + np.floor((times_ps - pulses_ps[nearest]) / period_ps).astype(np.int64)


def nearest_pulses(times_ps: np.ndarray, pulses_ps: np.ndarray) -> np.ndarray:
    """Indices into `pulses_ps`, which is in order and not empty."""
    # For times in order, interpolating is twice as fast as a search.
    origin_ps, places = times_ps[:1].sum(), np.arange(0.5, len(pulses_ps))
    return np.interp(times_ps - origin_ps, pulses_ps - origin_ps, places).astype(np.int64)

"""A single-photon detector, click by click: which photons it sees, and the afterpulses it adds."""

from collections.abc import Callable

import numpy as np

from pimae.sim.physics import Physics

_A_PHOTON, _NEVER = -1, -2
"""Causes that are no other event: light, and a click that did not happen."""
_LONG_AGO, _LONGEST = -(2**61), 2**60


class Detector:
    """It remembers its dead time and the afterpulses to come from one call to the next.

    Times are whole units since a laser pulse, and `period` of them lie between two pulses.
    """

    def __init__(
        self, physics: Physics, period: int, stream: Callable[[str], np.random.Generator]
    ) -> None:
        self._physics, self._period, self._stream = physics, period, stream
        self._units_per_s = period / physics.period_ps * 1e12
        self._dead = min(round(physics.dead_time_s * self._units_per_s), _LONGEST)
        self._armed_at = _LONG_AGO
        self._pending = self._pending_causes = np.empty(0, np.int64)

    def move_origin(self, pulses: int) -> None:
        """Count from a later pulse, so that times stay within 64 bits."""
        shift = min(pulses * self._period, _LONGEST)
        self._armed_at = max(self._armed_at - shift, _LONG_AGO)
        self._pending = self._pending - shift

    def clicks(self, photons: np.ndarray, until: int, rearmed: bool) -> np.ndarray:
        """The times of its clicks, from those of all the photons before `until`, in order."""
        times, causes = self._with_afterpulses(photons)
        past = int(np.searchsorted(times, until))
        blind_until = times[:past] + self._dead
        if rearmed:
            blind_until = (times[:past] // self._period + 1) * self._period
            blind_until += self._dead // self._period * self._period
        clicked = _clicked(times[:past], blind_until, causes[:past], self._armed_at)
        self._armed_at = int(blind_until.max(initial=self._armed_at, where=clicked))
        self._pending, causes = times[past:], causes[past:]
        decided = (causes >= 0) & (causes < past)
        self._pending_causes = np.where(causes >= past, causes - past, causes)
        self._pending_causes[decided] = np.where(clicked[causes[decided]], _A_PHOTON, _NEVER)
        return times[:past][clicked]

    def _with_afterpulses(self, photons: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """All that may click, in order, and for each the index of the click that it needs.

        Every photon is dealt beforehand the chain of afterpulses that its click would start.
        """
        times, causes = [self._pending, photons], [self._pending_causes]
        causes.append(np.full(len(photons), _A_PHOTON))
        if chance := self._physics.afterpulse_probability:
            luck = 1 - self._stream("afterpulse").random(len(photons))
            starters = np.flatnonzero(luck <= chance)
            lengths = np.maximum(np.log(luck[starters]) // np.log(chance), 1).astype(int)
            decay = self._physics.afterpulse_decay_s * self._units_per_s
            waits = self._dead + self._stream("afterpulse wait").exponential(decay, lengths.sum())
            waits = np.minimum(waits, _LONGEST >> 10).astype(np.int64)
            firsts, summed = np.cumsum(lengths) - lengths, np.cumsum(waits)
            times.append((photons[starters] - (summed - waits)[firsts]).repeat(lengths) + summed)
            causes.append(len(self._pending) + len(photons) + np.arange(len(waits)) - 1)
            causes[-1][firsts] = len(self._pending) + starters
        time = np.concatenate(times)
        order = np.argsort(time, kind="stable")
        cause = np.concatenate(causes)[order]
        place = np.empty_like(order)
        place[order] = np.arange(len(order))
        cause[cause >= 0] = place[cause[cause >= 0]]
        return time[order], cause


def _clicked(
    times: np.ndarray, blind_until: np.ndarray, causes: np.ndarray, armed_at: int
) -> np.ndarray:
    """An event clicks if its cause did, and the last click has ceased to blind the detector.

    Most are settled at once: one that nothing can have blinded clicks, and those in its dead time
    do not. The rest are gone through in turn.
    """
    sure = (causes == _A_PHOTON) & (
        times >= np.maximum(np.r_[armed_at, blind_until][:-1], armed_at)
    )
    surely_blind = np.maximum.accumulate(np.where(sure, blind_until, armed_at))
    doubtful = np.flatnonzero(~sure & (times >= surely_blind))
    clicked = bytearray(sure.tobytes() + b"\0\1")  # the last two answer for _NEVER and _A_PHOTON
    columns = doubtful, times[doubtful], blind_until[doubtful], causes[doubtful]
    for index, time, until, cause in zip(*(column.data for column in columns), strict=True):
        if time >= armed_at and clicked[cause]:
            clicked[index], armed_at = True, until
    return np.frombuffer(clicked, bool)[:-2]

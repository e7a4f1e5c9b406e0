"""Flying lines: the mirror crosses a run of pixels without stopping, and gates open as it passes.

A line's command leaves its first pixel from rest, gathers speed, and comes to rest on its last, so
it never overshoots the field. Each gate is centred on the moment at which the lagging beam crosses
its pixel, whichever way the line runs.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pimae.core.calibration import Calibration
from pimae.instrument.motion import Limits, progress, ramp

USUAL_LAG_S = 2e-4
"""That of small galvos. It is assumed until the mirror's own is calibrated."""
_LONGEST_LINE_S = 0.5  # a stop and the store both wait for the end of a line
_SHORTEST_EASE_S = 2e-4
_END_PX = 0.1  # the gates of a line's two end pixels are open while the beam is this near
_CUBIC_NODES = np.linspace(0, 1, 4)
_CUBIC_THROUGH_NODES = np.linalg.inv(np.vander(_CUBIC_NODES, increasing=True))


class Lag(NamedTuple):
    """How a mirror follows its command: after a delay, and then with one time constant."""

    constant_s: float = USUAL_LAG_S
    delay_s: float = 0.0

    @staticmethod
    def of(calibration: Calibration) -> "Lag":
        constant_s, delay_s = calibration.mirror_lag_s, calibration.mirror_delay_s
        if constant_s is None and delay_s is None:
            return Lag()
        return Lag(constant_s or 0.0, delay_s or 0.0)


def line_starts(pixels: np.ndarray, dwell_s: np.ndarray) -> np.ndarray:
    """True at each visit that does not carry on from the one before, along its row."""
    down, across = np.diff(pixels, axis=0, prepend=pixels[:1]).T
    heading = np.where((down == 0) & (abs(across) == 1), across, 0)
    heading[1:] *= dwell_s[1:] == dwell_s[:-1]
    starts = (heading == 0) | (heading == -np.roll(heading, 1))
    index = np.arange(len(pixels))
    place = index - np.maximum.accumulate(index * starts)
    return place % np.maximum(_LONGEST_LINE_S // dwell_s, 1) == 0


@dataclass(frozen=True, eq=False)
class Lines:
    """The arrays have an entry for each line. Positions are complex numbers x + iy."""

    first: np.ndarray
    """The index of its first visit."""
    length: np.ndarray
    curve: np.ndarray
    """(4, lines) terms of a cubic in the share of the line. A calibrated geometry bends it."""
    ease_s: np.ndarray
    """For gathering speed, and again for losing it."""
    flight_s: np.ndarray
    launch_s: np.ndarray
    """From the opening of its first gate until the command starts to move."""

    def at(self, line: np.ndarray, since_first_gate_s: np.ndarray, lag_s: float = 0) -> np.ndarray:
        """The command, or with `lag_s` a mirror that was at rest on the first pixel."""
        time_s = since_first_gate_s - self.launch_s[line]
        share = progress(time_s, self.ease_s[line], self.flight_s[line], lag_s)
        return np.polynomial.polynomial.polyval(share, self.curve[:, line], tensor=False)


def plan_lines(
    starts: np.ndarray,
    commands: np.ndarray,
    waits_s: np.ndarray,
    dwell_s: np.ndarray,
    limits: Limits,
    lag: Lag,
) -> tuple[Lines, np.ndarray]:
    """The lines, and the wait before each gate. Only a line's first keeps the wait asked for."""
    first = np.flatnonzero(starts)
    length = np.diff(first, append=len(starts))
    last, steps = first + length - 1, np.maximum(length - 1, 1)
    nodes = first + np.outer(_CUBIC_NODES, length - 1)
    curve = _CUBIC_THROUGH_NODES @ np.interp(nodes, np.arange(len(starts)), commands @ [1, 1j])
    ease_s, flight_s = _ramps(curve, steps * dwell_s[first], limits)

    line = np.arange(len(first)).repeat(length)
    place_px = np.clip(np.arange(len(starts)) - first[line], _END_PX, steps[line] - _END_PX)
    crossed_s = lag.delay_s + _crossings_s(
        place_px / steps[line], ease_s[line], flight_s[line], lag.constant_s, 1e-4 / steps[line]
    )
    opens_s = crossed_s - dwell_s / 2
    opens_s[last] = np.maximum(crossed_s[last], flight_s - dwell_s[last])
    opens_s[first] = (crossed_s - dwell_s)[first] * (length > 1)
    gaps_s = np.diff(opens_s, prepend=0) - dwell_s
    gaps_s[first] = np.maximum(waits_s[first], opens_s[first])
    lines = Lines(first, length, curve, ease_s, flight_s, -opens_s[first])
    return lines, np.maximum(gaps_s, 0).round(9)


def _ramps(curve: np.ndarray, soonest_s: np.ndarray, limits: Limits) -> tuple[np.ndarray, ...]:
    """A line that would be too fast for the limits is flown slower, with gaps between its gates."""
    bend = np.maximum(abs(2 * curve[2]), abs(2 * curve[2] + 6 * curve[3])) + 1e-12
    steepest = abs(curve[1:].sum(0)) + bend / 2
    # In shares of the line. A tenth of the acceleration is kept for following the bend.
    most = limits.acceleration_per_s2 or np.inf
    speed = np.minimum(1 / soonest_s, (limits.slew_per_s or np.inf) / steepest)
    speed = np.minimum(speed, np.sqrt(0.1 * most / bend))
    return ramp(1.0, speed, np.minimum(speed / _SHORTEST_EASE_S, 0.9 * most / steepest))


def _crossings_s(
    share: np.ndarray, ease_s: np.ndarray, flight_s: np.ndarray, lag_s: float, within: np.ndarray
) -> np.ndarray:
    """When the mirror passes each share of its line, counted from the launch."""
    earliest_s = share * (flight_s - ease_s)
    time_s = earliest_s + ease_s / 2 + lag_s  # right wherever it has reached a steady speed
    unsteady = abs(progress(time_s, ease_s, flight_s, lag_s) - share) > within
    low_s, share, ease_s, flight_s = (a[unsteady] for a in (earliest_s, share, ease_s, flight_s))
    span_s = ease_s + 16 * lag_s
    for _ in range(22):
        span_s /= 2
        low_s += span_s * (progress(low_s + span_s, ease_s, flight_s, lag_s) < share)
    time_s[unsteady] = low_s
    return time_s

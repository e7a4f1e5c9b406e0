"""The simulated mirror: it lags behind its commands, and does not point quite where told."""

import math

import numpy as np
from scipy.linalg import lapack
from scipy.special import exprel

from pimae.instrument.sweeps import Course, nanoseconds
from pimae.sim.physics import Physics


class Mirror:
    """A first-order lag. Positions are complex numbers x + iy, in commands."""

    def __init__(self, physics: Physics) -> None:
        self.physics = physics
        self.target = self.position = 0j

    def _left_after(self, duration_s: np.ndarray | float) -> np.ndarray:
        return np.exp(np.maximum(duration_s * (-1 / max(self.physics.mirror_lag_s, 1e-15)), -200))

    def wait(self, duration_s: float) -> None:
        self.position = self.target + (self.position - self.target) * float(
            self._left_after(duration_s)
        )

    def stay(self, gate_s: float, moments: np.ndarray) -> np.ndarray:
        """The position at those shares of a gate, through which the target is kept."""
        path = self.target + (self.position - self.target) * self._left_after(gate_s * moments)
        self.wait(gate_s)
        return path

    def follow(
        self,
        targets: np.ndarray,
        waits_s: np.ndarray,
        gates_s: np.ndarray,
        moments: np.ndarray,
        travel_s: np.ndarray | float = 0.0,
    ) -> np.ndarray:
        """Ramp to each target in `travel_s`, wait, and stay for a gate.

        Returns the position at `moments`, which are shares of the gate: (targets, moments).
        """
        errors = self._errors(targets, travel_s, waits_s + gates_s, targets, targets)
        path = np.empty((len(moments), len(targets)), complex)
        for row, moment in zip(path, moments, strict=True):  # one at a time stays in the cache
            np.multiply(errors, self._left_after(waits_s + gates_s * moment), out=row)
            row += targets
        return path.T

    def fly(self, course: Course, moments: np.ndarray) -> np.ndarray:
        """As `follow`, for a course of flying lines."""
        lines, lag_s = course.lines, self.physics.mirror_lag_s
        assert lines
        first, last = lines.first, lines.first + lines.length - 1
        every, commands = np.arange(len(first)), course.commands @ [1, 1j]
        line, gates_s = every.repeat(lines.length), course.dwell_s
        opens_ns = np.cumsum(course.durations_ns()) - nanoseconds(gates_s)
        opens_s = (opens_ns - opens_ns[first][line]) / 1e9
        spans_s, waits_s = (opens_s + gates_s)[last], course.waits_s[first]
        errors = self._errors(
            commands[first],
            course.travel_s[first],
            waits_s + spans_s,
            commands[last],
            lines.at(every, spans_s, lag_s),
        )
        times_s, line = opens_s[:, None] + gates_s[:, None] * moments, line[:, None]
        left = self._left_after(waits_s[line] + times_s)
        return lines.at(line, times_s, lag_s) + errors[line] * left

    def _errors(
        self,
        targets: np.ndarray,
        travel_s: np.ndarray | float,
        spans_s: np.ndarray,
        ends: np.ndarray,
        reached: np.ndarray,
    ) -> np.ndarray:
        """Go through stretches, and return how far off the mirror is when each one's ramp ends.

        A stretch ramps to its target, and then lasts for its span. By then the command is at
        `ends`, and a mirror that was on the target would be at `reached`.
        """
        ramps = np.broadcast_to(travel_s, len(targets)) / max(self.physics.mirror_lag_s, 1e-15)
        staying = self._left_after(spans_s)
        # Each error is what is left of the one before, and of the move.
        added = (np.r_[self.target, ends[:-1]] - targets) * exprel(-ramps)
        added += np.r_[self.position - self.target, (reached - ends)[:-1]] * np.exp(-ramps)
        kept = np.r_[staying[:-1] * np.exp(-ramps[1:]), 0]
        errors = lapack.ztbtrs([np.ones(len(kept)), -kept], added, "L", diag="U")[0]
        self.position, self.target = reached[-1] + errors[-1] * staying[-1], ends[-1]
        return errors

    def beam(self, position: np.ndarray) -> np.ndarray:
        """Where the beam lands, as the command that an ideal scanner would need."""
        flaws = self.physics
        if flaws.points_true:
            return position
        x = flaws.gain_x * position.real + flaws.offset_x
        y = flaws.gain_y * position.imag + flaws.offset_y
        if flaws.two_mirrors:
            full_scale = math.radians(flaws.full_scale_deg)
            first, second = x * full_scale, y * full_scale
            x, y = np.tan(first) / np.cos(second), np.tan(second)
            x, y = x / math.tan(full_scale), y / math.tan(full_scale)
        skewed = x + math.tan(math.radians(flaws.skew_deg)) * y + 1j * y
        return skewed * np.exp(1j * math.radians(flaws.rotation_deg))

"""The simulated mirror: it lags behind its commands, and does not point quite where told."""

import math

import numpy as np

from pimae.sim.physics import Physics


class Mirror:
    """A first-order lag. Positions are complex numbers x + iy, in commands."""

    def __init__(self, physics: Physics) -> None:
        self.physics = physics
        self.target = self.position = 0j

    def _left_after(self, duration_s: np.ndarray | float) -> np.ndarray:
        return np.exp(-np.asarray(duration_s) / max(self.physics.mirror_lag_s, 1e-15))

    def wait(self, duration_s: float) -> None:
        self.position = self.target + (self.position - self.target) * float(
            self._left_after(duration_s)
        )

    def follow(
        self, targets: np.ndarray, waits_s: np.ndarray, gate_s: float, moments: np.ndarray
    ) -> np.ndarray:
        """Jump to each target, wait, and stay for a gate.

        Returns the position at `moments`, which are shares of the gate: (targets, moments).
        """
        errors = []
        for target, left in zip(
            targets.tolist(), self._left_after(waits_s + gate_s).tolist(), strict=True
        ):
            errors.append(self.position - target)
            self.position, self.target = target + errors[-1] * left, target
        left = self._left_after(waits_s[:, None] + gate_s * moments)
        return targets[:, None] + np.array(errors)[:, None] * left

    def beam(self, position: np.ndarray) -> np.ndarray:
        """Where the beam lands, as the command that an ideal scanner would need."""
        flaws = self.physics
        x = flaws.gain_x * position.real + flaws.offset_x
        y = flaws.gain_y * position.imag + flaws.offset_y
        if flaws.two_mirrors:
            full_scale = math.radians(flaws.full_scale_deg)
            first, second = x * full_scale, y * full_scale
            x, y = np.tan(first) / np.cos(second), np.tan(second)
            x, y = x / math.tan(full_scale), y / math.tan(full_scale)
        skewed = x + math.tan(math.radians(flaws.skew_deg)) * y + 1j * y
        return skewed * np.exp(1j * math.radians(flaws.rotation_deg))

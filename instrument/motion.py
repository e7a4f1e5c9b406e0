"""Where the mirror may go, how fast, and how long it needs to come to rest."""

import math
from dataclasses import dataclass

import numpy as np

from pimae.core.calibration import Calibration
from pimae.core.errors import SafetyError
from pimae.core.frame import Grid

RAMP_STEP_S = 1e-3
_SETTLED_PX = 0.1


@dataclass(frozen=True)
class Limits:
    command: float
    """Largest command on either axis."""
    round_field: bool = False
    slew_per_s: float | None = None
    """Largest change of command in a second."""
    rate_hz: float = math.inf

    def allows(self, commands: np.ndarray) -> np.ndarray:
        inside = (np.abs(commands) <= self.command).all(1)  # False for NaN too
        return inside & (np.hypot(*commands.T) <= 1) if self.round_field else inside

    def check(self, commands: np.ndarray) -> None:
        """The allowed area is convex and holds the centre, so travel and parking are safe too."""
        outside = commands[~self.allows(commands)]
        if len(outside):
            x, y = outside[0]
            beyond_limit = not max(abs(x), abs(y)) <= self.command
            bound = (
                f"the rig's limit of {self.command:g}"
                if beyond_limit
                else "the mirror's unit circle"
            )
            raise SafetyError(
                f"the scan needs the command ({x:.4f}, {y:.4f}), beyond {bound}; "
                "make the field smaller"
            )

    def ramp_steps(self, distance: np.ndarray) -> np.ndarray:
        """Into how many equal steps, RAMP_STEP_S apart, each move must be cut."""
        if self.slew_per_s is None:
            return np.ones(len(distance), np.int64)
        return np.maximum(np.ceil(distance / (self.slew_per_s * RAMP_STEP_S)), 1).astype(np.int64)

    def travel_s(self, distance: np.ndarray) -> np.ndarray:
        return self.ramp_steps(distance) * (RAMP_STEP_S if self.slew_per_s else 0)


@dataclass(frozen=True)
class Aim:
    """Turns pixels into commands and waits, with whatever a calibration knows."""

    grid: Grid
    settle_s: float
    """The wait after every move, where the mirror's lag was not calibrated."""
    full_scale_deg: float | None = None
    calibration: Calibration = Calibration()  # noqa: RUF009

    @property
    def tangent_per_command(self) -> float | None:
        if self.full_scale_deg:
            return math.tan(math.radians(self.full_scale_deg))
        x_terms, y_terms = self.calibration.tangent_x_terms, self.calibration.tangent_y_terms
        if x_terms and y_terms:
            return math.sqrt(abs(x_terms[1] * y_terms[2] - x_terms[2] * y_terms[1]))
        return None

    def commands(self, pixels: np.ndarray) -> np.ndarray:
        positions = self.grid.positions(pixels)
        if self.calibration.tangent_x_terms and (scale := self.tangent_per_command):
            positions = self.calibration.commands(positions * scale)
        # As stored, and finer than any scanner's converter.
        return positions.astype(np.float32).astype(float)

    def waits_s(self, distance: np.ndarray) -> np.ndarray:
        """For each jump, until the beam is within a tenth of a pixel."""
        lag_s = self.calibration.mirror_lag_s
        if lag_s is None:
            known_s = self.calibration.settling_time_s or self.calibration.mirror_delay_s or 0
            return np.full(len(distance), max(self.settle_s, known_s))
        excess = np.maximum(distance / (_SETTLED_PX * self.grid.pitch), 1)
        waits = (self.calibration.mirror_delay_s or 0) + lag_s * np.log(excess)
        return np.where(excess > 1, np.maximum(waits, 0), 0)

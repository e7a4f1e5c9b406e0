"""Where the mirror may go, and how fast."""

import math
from dataclasses import dataclass

import numpy as np

from pimae.core.errors import SafetyError

RAMP_STEP_S = 1e-3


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

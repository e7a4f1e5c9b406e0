"""Where the mirror may go, and how fast."""

import math
from dataclasses import dataclass

import numpy as np

from pimae.core.errors import SafetyError
from pimae.instrument.clocks import Clock
from pimae.instrument.protocols import Scanner
from pimae.instrument.stopping import Stop

RAMP_STEP_S = 1e-3
_RAMP_STEP_NS = round(RAMP_STEP_S * 1e9)


@dataclass(frozen=True)
class Limits:
    command: float
    """Largest command on either axis."""
    round_field: bool = False
    slew_per_s: float | None = None
    """Largest change of command in a second."""
    rate_hz: float = math.inf

    def allows(self, commands: np.ndarray) -> np.ndarray:
        inside = np.maximum(*np.abs(commands).T) <= self.command  # False for NaN too
        return inside & (np.hypot(*commands.T) <= 1) if self.round_field else inside

    def check(self, commands: np.ndarray) -> None:
        """The allowed area is convex and holds the centre, so travel and parking are safe too."""
        if not (allowed := self.allows(commands)).all():
            x, y = commands[allowed.argmin()]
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

    def travel_s(self, distance: np.ndarray, stepped: bool = False) -> np.ndarray:
        """The least time for each move: on a smooth ramp, or in the computer's own steps."""
        if self.slew_per_s is None:
            return np.zeros(len(distance))
        return self.ramp_steps(distance) * RAMP_STEP_S if stepped else distance / self.slew_per_s


@dataclass
class Steering:
    """Knows the mirror's last command, and moves it from there within the slew limit."""

    scanner: Scanner
    limits: Limits
    clock: Clock
    position: tuple[float, float] = (0.0, 0.0)

    def jumps(self, commands: np.ndarray) -> np.ndarray:
        """The length of each move, starting from where the mirror is."""
        return np.hypot(*np.diff(commands, axis=0, prepend=[self.position]).T)

    def travel(self, x: float, y: float, stop: Stop | None = None) -> None:
        if self.limits.slew_per_s is None:
            self._command(x, y)
            return
        from_x, from_y = self.position
        steps = int(self.limits.ramp_steps(np.array([math.hypot(x - from_x, y - from_y)]))[0])
        for left in reversed(range(steps)):
            if stop:
                stop.check()
            self.clock.sleep_ns(_RAMP_STEP_NS)
            self._command(x + (from_x - x) * left / steps, y + (from_y - y) * left / steps)

    def _command(self, x: float, y: float) -> None:
        # Noted first: a command whose answer is lost has usually been carried out.
        self.position = x, y
        self.scanner.move_to(x, y)

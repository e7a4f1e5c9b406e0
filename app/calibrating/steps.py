"""The guided measurement behind each kind of calibration."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pimae.calibration.lag import find_edge
from pimae.core.calibration import Calibration
from pimae.core.geometry import Aim, Grid
from pimae.core.visits import Visits
from pimae.instrument.protocols import Sweep, TimeTagger
from pimae.instrument.rig import Rig
from pimae.scanpatterns.routes import route

_DARK_COUNTS, _DARK_GATES, _LONGEST_DARK_S = 30_000, 100, 600
_AFTERPULSE_GATES, _BRIGHTEST_AFTERPULSE_HZ = 20, 30_000
_LAG_POINTS = 96
_LAG_WAITS_S = (0.05, 0, 2e-4, 5e-4, 1e-3, 2e-3, 3.5e-3, 6e-3, 0.01, 0.017, 0.03)
_GEOMETRY_SIDE_PX = 128


@dataclass(frozen=True)
class Setup:
    """What the operator is asked to arrange."""

    instruction: str
    target: str = "wall"
    transmission: float = 1.0
    laser_on: bool = True
    lamp_on: bool = False


@dataclass(frozen=True)
class Measurement:
    shape: tuple[int, int]
    frames: Sequence[tuple[Setup | None, Sweep]]
    """Each frame's sweep, and what to arrange before it."""
    facts: dict[str, Any] = field(default_factory=dict)
    """What the fit must know besides the counts."""
    inputs: dict[str, np.ndarray] = field(default_factory=dict)
    timing: bool = False


def _filter(density: float) -> str:
    return (
        f"Put a filter of optical density {density:g} in front of the detector."
        if density
        else "Take any filter away from the detector."
    )


@dataclass(frozen=True)
class Guide:
    """Each method may take a quick look first, and then says what to measure."""

    rig: Rig
    aim: Aim
    arrange: Callable[[Setup], None]

    def _staying(self, frame: int, gates: int, command: Sequence[float] = (0, 0)) -> Sweep:
        pixels = np.c_[np.zeros(gates, int), np.arange(gates)]
        return Sweep(
            frame,
            pixels,
            np.tile(np.array(command, float), (gates, 1)),
            np.r_[_LAG_WAITS_S[0], np.zeros(gates - 1)],
        )

    def _look(self, sweep: Sweep, dwell_s: float) -> np.ndarray:
        self.rig.set_dwell(dwell_s, quiet=True)
        return Visits.join(list(self.rig.measure(sweep))).rows["counts"]

    def dark(self) -> Measurement:
        self.arrange(
            Setup("Put the lens cap on the detector, and leave the laser on.", transmission=0)
        )
        rate_hz = max(self._look(self._staying(0, 1), 1.0)[0] / self.rig.dwell_s, 1)
        total_s = min(_DARK_COUNTS / rate_hz, _LONGEST_DARK_S)
        self.rig.set_dwell(round(max(total_s / _DARK_GATES, 0.01), 2), quiet=True)
        ambient = Setup("Take the lens cap off, and block the laser.", laser_on=False)
        return Measurement(
            (1, _DARK_GATES),
            [(None, self._staying(0, _DARK_GATES)), (ambient, self._staying(1, _DARK_GATES // 4))],
        )

    def deadtime(self, densities: Sequence[float]) -> Measurement:
        inputs = {}
        if isinstance(self.rig.detector, TimeTagger):
            self.arrange(
                Setup(
                    "Block the laser, and let dim, steady light reach the detector: "
                    "about 1,000 counts a second.",
                    laser_on=False,
                )
            )
            if 0 < self._look(self._staying(0, 1), 1.0)[0] < _BRIGHTEST_AFTERPULSE_HZ:
                gaps_s = [np.diff(self.rig.timestamps_s()) for _ in range(_AFTERPULSE_GATES)]
                inputs = {"gaps_s": np.concatenate(gaps_s)}
        self.rig.set_dwell(0.1, quiet=True)
        lamp = (
            "Block the laser, and shine a steady lamp at the detector, "
            "bright enough that without a filter it loses a fifth of its counts or more. "
        )
        frames = [
            (
                Setup(
                    lamp * (index == 0) + _filter(density),
                    "wall",
                    10**-density,
                    laser_on=False,
                    lamp_on=True,
                ),
                self._staying(index, 30),
            )
            for index, density in enumerate(densities)
        ]
        return Measurement((1, 30), frames, {"densities": list(densities)}, inputs)

    def lag(self) -> Measurement:
        self.arrange(
            Setup(
                "With the laser on and no filter, "
                "aim the centre of the field at an upright edge between white and black.",
                "edge",
            )
        )
        reach, settled_s = self.aim.grid.half_span, _LAG_WAITS_S[0]
        along = np.linspace(-0.3, 0.3, _LAG_POINTS) * reach
        line = Sweep(
            0,
            np.zeros((len(along), 2), int),
            np.c_[along, 0 * along],
            np.full(len(along), settled_s / 5),
        )
        edge = find_edge(along, self._look(line, 0.01))
        self.rig.set_dwell(0.001, quiet=True)
        along = edge + np.linspace(-0.06, 0.06, _LAG_POINTS) * reach
        # Rows 0 and 2 are the places jumped from, rows 1 and 3 those jumped to.
        pixels = np.c_[np.tile(np.arange(4), len(along)), np.arange(len(along)).repeat(4)]
        frames: list[tuple[Setup | None, Sweep]] = []
        conditions = []
        for step in np.array([0.1, 0.25, 0.7]) * (reach - np.abs(along).max()):
            for wait_s in _LAG_WAITS_S:
                x = (along[:, None] + [-step, 0, step, 0]).ravel()
                waits_s = np.tile([settled_s / 2, wait_s], 2 * len(along))
                frames.append((None, Sweep(len(frames), pixels, np.c_[x, 0 * x], waits_s)))
                ramp_steps = int(self.rig.limits.ramp_steps(np.array([step]))[0])
                conditions.append({"step": float(step), "wait_s": wait_s, "ramp_steps": ramp_steps})
        return Measurement((4, len(along)), frames, {"conditions": conditions})

    def geometry(self, distance_m: float, pitch_m: float) -> Measurement:
        self.arrange(
            Setup(
                f"Stand the printed dot grid square to the beam, {distance_m:.3g} m from "
                "the mirror, with its middle dot at the centre of the field.",
                "dots",
            )
        )
        self.rig.set_dwell(0.005, quiet=True)
        shape = (_GEOMETRY_SIDE_PX, _GEOMETRY_SIDE_PX)
        # Raw commands: an earlier geometry must not shape the measurement of a new one.
        lag_only = Calibration(
            mirror_lag_s=self.aim.calibration.mirror_lag_s,
            mirror_delay_s=self.aim.calibration.mirror_delay_s,
        )
        aim = Aim(Grid(shape, self.aim.grid.half_span * 0.98), self.aim.settle_s, None, lag_only)
        sweep = self.rig.sweep(aim, 0, route(np.ones(shape, bool)))
        return Measurement(shape, [(None, sweep)], {"distance_m": distance_m, "pitch_m": pitch_m})

    def timing(self, distance_m: float, densities: Sequence[float]) -> Measurement:
        self.rig.timebase()
        self.rig.set_dwell(0.1, quiet=True)
        calibration = self.aim.calibration
        centre = (
            calibration.commands(np.zeros((1, 2)))[0] if calibration.tangent_x_terms else (0, 0)
        )
        card = (
            "With the laser on, stand a flat white target square to the beam, "
            f"exactly {distance_m:g} m from the mirror. "
        )
        usable = [
            density for density in sorted(densities) if density <= min(densities) + math.log10(12)
        ]
        frames = [
            (
                Setup(card * (index == 0) + _filter(density), "wall", 10**-density),
                self._staying(index, 40, centre),
            )
            for index, density in enumerate(usable)
        ]
        return Measurement((1, 40), frames, {"distance_m": distance_m}, timing=True)

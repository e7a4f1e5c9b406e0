"""What every calibration's measurement shares."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from pimae.core.calibration import Calibration
from pimae.core.plan import Round, Script, staying
from pimae.core.publisher import Publisher
from pimae.core.store import RunHeader, RunWriter, create_run
from pimae.core.store.header import CalibrationSetup, Source
from pimae.instrument.engine import Engine

SETTLED_S = 0.05
"""Longer than any mirror needs."""
BLOCK_THE_LASER = "Block the laser. "


@dataclass(frozen=True)
class Setup:
    """What the operator is asked to arrange."""

    instruction: str
    target: str = "wall"
    transmission: float = 1.0
    laser_on: bool = True
    lamp_on: bool = False

    def with_shutter(self) -> "Setup":
        """What is left for the operator, where pimae blocks the laser itself."""
        rest = self.instruction.removeprefix(BLOCK_THE_LASER)
        return replace(self, instruction=rest, laser_on=True)


@dataclass(frozen=True)
class Props:
    """What the operator brings to the bench."""

    grid_distance_m: float
    dot_pitch_m: float
    wall_distance_m: float
    densities: Sequence[float]


@dataclass(frozen=True)
class Measurement:
    shape: tuple[int, int]
    frames: Sequence[tuple[Setup | None, Round]]
    """Each frame's one round, and what to arrange before it."""
    setup: CalibrationSetup
    inputs: dict[str, np.ndarray] = field(default_factory=dict)
    timing: bool = False
    assumed: Calibration | None = None
    """To aim with, in place of what was calibrated before."""


@dataclass(frozen=True)
class Guide:
    """The bench and its operator. A kind's `measure` may use it for a quick look."""

    engine: Engine
    arrange: Callable[[Setup], None]
    props: Props
    aiming_keys: dict[str, Any]

    def gate_s(self, dwell_s: float) -> float:
        """The nearest that this detector has."""
        return self.engine.rig.gating.set(dwell_s)

    def staying(self, gates: int, dwell_s: float, command: Sequence[float] = (0, 0)) -> Round:
        return staying(command, gates, self.gate_s(dwell_s), SETTLED_S)

    def rate_hz(self) -> float:
        """At the centre of the field."""
        (visit,) = self.engine.look(self.staying(1, 1.0)).rows
        return float(visit["counts"] / visit["dwell_s"])

    def record(
        self, measurement: Measurement, source: Source, path: Path, events: Publisher
    ) -> None:
        """Into a new run, asking the operator between its frames."""
        (setups, rounds), rig = zip(*measurement.frames, strict=True), self.engine.rig
        rig.limits.check(np.concatenate([planned.commands for planned in rounds]))
        header = RunHeader(
            measurement.shape,
            len(rounds),
            source,
            calibrates=measurement.setup,
            devices=rig.devices,
            channels=rig.gating.channels,
            timebase=rig.gating.timebase() if measurement.timing else None,
        )
        create_run(path, header, inputs=measurement.inputs)

        def arrange(frame_index: int) -> None:
            if setups[frame_index]:
                self.arrange(setups[frame_index])

        aim = self.engine.aim
        aim = replace(aim, calibration=measurement.assumed or aim.calibration)
        script = Script(rounds, f"the calibration of {measurement.setup.kind}")
        with RunWriter.recording(path) as writer:
            Engine(rig, aim, measurement.timing, events).record(writer, script, begin_frame=arrange)


def filter_instruction(density: float) -> str:
    return (
        f"Put a filter of optical density {density:g} in front of the detector."
        if density
        else "Take any filter away from the detector."
    )

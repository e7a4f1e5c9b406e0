"""Counting at one position, to check or align a rig."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from pimae.bench.plan import BenchPlan, wire_logging
from pimae.core.calibration import Calibration
from pimae.core.plan import staying
from pimae.instrument.engine import Engine
from pimae.instrument.rig import Rig
from pimae.instrument.rig_file import RigFile
from pimae.sim.scenes import built_in


@contextmanager
def counting_at(
    path: Path,
    emulate: bool,
    position: tuple[float, float],
    dwell_s: float,
    wire_log: Path | None,
    realtime: bool,
) -> Iterator[tuple[Rig, Callable[[], float]]]:
    """Yields the open rig, and a function that measures the count rate."""
    plan, commands = BenchPlan(RigFile.load(path), emulate), np.array([position], float)
    plan.limits.check(commands)
    aim = plan.aim((32, 32), Calibration())
    grid = aim.grid
    with (
        wire_logging(wire_log),
        plan.assembled(
            grid, lambda: built_in("H", plan.view(grid), np.random.default_rng(0)), 0, realtime
        ) as assembly,
        assembly.rig.opened() as rig,
    ):
        rig.gating.set_nominal(dwell_s)
        engine, gate = Engine(rig, aim), staying(position, 1, rig.gating.gate_s, plan.settle_s)

        def rate_hz() -> float:
            (visit,) = engine.look(gate).rows
            return float(visit["counts"] / visit["dwell_s"])

        yield rig, rate_hz

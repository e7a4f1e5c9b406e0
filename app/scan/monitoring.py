"""Counting at one position, to check or align a rig."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pimae.bench.plan import BenchPlan
from pimae.core.calibration import Calibration
from pimae.core.files import File
from pimae.core.frame import Photons, Timebase
from pimae.core.plan import staying
from pimae.core.publisher import Publisher
from pimae.core.rig_file import RigFile
from pimae.core.visits import Visits
from pimae.instrument.engine import Engine
from pimae.instrument.links.wire_log import wire_logging
from pimae.instrument.rig import Rig
from pimae.instrument.stopping import Stop
from pimae.sim.devices import SimulatedShutter


class Reading(NamedTuple):
    rate_hz: float
    photons: Photons | None
    channel_rates_hz: list[float]


@dataclass
class Monitor:
    """An open rig. Its shutter opens with the first reading, unless it was told to stay shut."""

    rig: Rig
    _engine: Engine
    _timebase: Timebase | None
    position: tuple[float, float]

    def point(self, position: tuple[float, float]) -> None:
        """The beam goes there with the next reading."""
        self.rig.limits.check(np.array([position], float))
        self.position = position

    def set_shutter(self, is_open: bool) -> None:
        self.rig.light.wanted = is_open
        self.rig.light.set(is_open)

    @property
    def shutter_open(self) -> bool | None:
        return None if self.rig.shutter is None else self.rig.light.is_open

    def read(self) -> Reading:
        gate = staying(self.position, 1, self.rig.gating.gate_s, self._engine.aim.settle_s)
        visits = Visits.join(list(self._engine.measure(gate)))
        (visit,) = visits.rows
        photons = visits.to_frame((1, 1), self._timebase).photons
        (rates_hz,) = visits.channel_counts(len(self.rig.gating.channels)) / visit["dwell_s"]
        return Reading(float(visit["counts"] / visit["dwell_s"]), photons, rates_hz.tolist())


@contextmanager
def monitoring(
    rig: File | None,
    emulate: bool = False,
    dwell_s: float = 0.1,
    timing: bool = False,
    scene: str = "H",
    realtime: bool = True,
    stop: Stop | None = None,
    *,
    position: tuple[float, float] = (0.0, 0.0),
    simulator: Mapping[str, Any] | None = None,
    wire_log: File | None = None,
) -> Iterator[Monitor]:
    """Without a `rig`, on the simulator. Once `stop` is requested, a reading raises."""
    plan = BenchPlan(RigFile.load(Path(rig)) if rig else None, emulate, simulator)
    plan.limits.check(np.array([position], float))
    aim = plan.aim((32, 32), Calibration())
    with (
        Publisher().announcing(),
        wire_logging(wire_log),
        plan.assembled(aim.grid, lambda: plan.scene(scene, aim.grid, 0), 0, realtime) as assembly,
    ):
        bench = assembly.rig
        bench.stop = stop or bench.stop
        if assembly.bench and not rig:
            bench.shutter = SimulatedShutter(assembly.bench)
        with bench.opened(dwell_s):
            timebase = bench.gating.timebase() if timing else None
            yield Monitor(bench, Engine(bench, aim, timing), timebase, position)

"""The simulated bench as the devices of a rig."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pimae.core.frame import Timebase
from pimae.core.time_tags import TimeTags
from pimae.instrument.protocols import ScannerTraits
from pimae.instrument.stopping import Stop
from pimae.instrument.sweeps import Course, Readings, nanoseconds
from pimae.sim.bench import MOMENTS, Bench, rates_hz
from pimae.sim.scene import Scene

IDENTITY = "pimae simulator"
SETTLE_S = 1.5e-3
PACED_PIECE_S = 0.05
_PHOTONS_A_PIECE = 1e5
_VISITS_IN_CACHE = 8192


@dataclass
class SimulatedScanner:
    bench: Bench

    @property
    def traits(self) -> ScannerTraits:
        return ScannerTraits(
            SETTLE_S, full_scale_deg=self.bench.physics.full_scale_deg, linear_in_tangent=True
        )

    def open(self) -> str:
        return IDENTITY

    def move_to(self, x: float, y: float) -> None:
        self.bench.steer(x, y)

    def close(self) -> None:
        self.bench.steer(0, 0)


@dataclass
class SimulatedDetector:
    bench: Bench
    gate_s: float = 0.01

    def __post_init__(self) -> None:
        self.counted_channels = [""] * self.bench.physics.channels

    def open(self) -> str:
        return IDENTITY

    def set_dwell(self, dwell_s: float) -> float:
        self.gate_s = dwell_s
        return dwell_s

    def count(self) -> Any:
        clicks = self.bench.gate(self.gate_s)
        return clicks.photons["count"] if len(self.counted_channels) > 1 else int(clicks.counts[0])

    def timebase(self) -> Timebase:
        return Timebase(self.bench.physics.tick_ps, self.bench.physics.period_ps)

    def histogram(self) -> tuple[np.ndarray, ...]:
        photons = self.bench.gate(self.gate_s, timing=True).photons
        columns = photons["tick"], photons["count"], photons["channel"]
        return columns if len(self.counted_channels) > 1 else columns[:2]

    def timestamps_s(self) -> Any:
        channels = self.bench.timestamps_s(self.gate_s)
        return channels if len(channels) > 1 else channels[0]

    def close(self) -> None:
        """Nothing was opened."""


@dataclass
class SimulatedShutter:
    bench: Bench

    def open(self) -> str:
        self.set_light(False)
        return IDENTITY

    def set_light(self, on: bool) -> None:
        self.bench.set_shutter(on)

    def close(self) -> None:
        """Nothing was opened."""


@dataclass
class SimulatedClock:
    """Plays whole courses, which makes a dry run hundreds of times faster than the scan."""

    bench: Bench
    _scene: Scene | None = None
    _mean_hz: float = 0.0

    def piece_s(self, course: Course) -> float:
        bench, affordable_s = self.bench, np.inf
        if course.timing:
            if self._scene is not bench.scene:
                self._scene = bench.scene
                self._mean_hz = float(rates_hz(bench.scene, bench.physics).mean())
            affordable_s = _PHOTONS_A_PIECE / (self._mean_hz + bench.lamp_rate_hz + 5)
        return min(affordable_s, PACED_PIECE_S if bench.clock.paced else np.inf)

    def duration_s(self, course: Course) -> float:
        return float(course.durations_ns().sum()) / 1e9

    def play(self, course: Course, stop: Stop) -> Readings:
        bench, gates_s = self.bench, course.dwell_s
        ends_ns = bench.clock.now_ns() + np.cumsum(course.durations_ns())
        bench.pass_time(int(ends_ns[-1]) - bench.clock.now_ns(), stop)
        if course.lines:
            path = bench.mirror.fly(course, MOMENTS)
        else:
            targets = course.commands @ [1, 1j]
            path = bench.mirror.follow(targets, course.waits_s, gates_s, MOMENTS, course.travel_s)
        opens_ps = (ends_ns - nanoseconds(gates_s)) * 1e3
        tagged = bool(course.tag_period_s)
        parts = [
            bench.expose(path[some], opens_ps[some], gates_s[some], course.timing, tagged)
            for start in range(0, len(course), _VISITS_IN_CACHE)
            for some in [slice(start, start + _VISITS_IN_CACHE)]
        ]
        counts, photons, photon_rows = map(np.concatenate, [*zip(*parts, strict=True)][:3])
        tags = (
            TimeTags.join([each.time_tags for each in parts if each.time_tags]) if tagged else None
        )
        return Readings(counts, gates_s, ends_ns / 1e9, photons, photon_rows, tags)

"""The simulated bench: one scene, one mirror, one detector and one clock."""

from dataclasses import dataclass

import numpy as np

from pimae.core.frame import Timebase
from pimae.core.geometry import Grid
from pimae.core.visits import sparse_histograms
from pimae.instrument.clocks import VirtualClock
from pimae.instrument.protocols import Readings, ScannerTraits, Sweep
from pimae.sim.mirror import Mirror
from pimae.sim.photons import PhotonCounter
from pimae.sim.physics import Physics
from pimae.sim.scenes import Scene

IDENTITY = "pimae simulator"
SETTLE_S = 1.5e-3
_RAYS = 16
_PHOTONS_AT_ONCE = 2e6


def _spot() -> np.ndarray:
    """Rays that stand for a Gaussian beam of unit sigma, in opposite pairs."""
    order = np.arange(_RAYS // 2)
    radius = np.sqrt(-2 * np.log(1 - (order * 3 % len(order) + 0.5) / len(order)))
    half = radius * np.exp(1j * np.pi * (order * 5 % len(order) + 0.25) / len(order))
    return np.stack([half, -half], 1).ravel()


_SPOT = _spot()
_MOMENTS = (np.arange(_RAYS) // 2 + 0.5) / (_RAYS // 2)


class Bench:
    """The scene fills the grid's field. An operator may change scene, filter, laser and lamp."""

    def __init__(
        self,
        scene: Scene,
        grid: Grid,
        physics: Physics,
        seed: int,
        clock: VirtualClock,
        response: np.ndarray | None = None,
    ) -> None:
        self.scene, self.grid, self.physics, self.clock = scene, grid, physics, clock
        self.mirror = Mirror(physics)
        self.counter = PhotonCounter(physics, seed, response)
        self.transmission = 1.0
        """Of a filter in front of the detector."""
        self.laser_on = True
        self.lamp_rate_hz = 0.0
        self._mirror_time_ns = 0

    def _light(self, beam: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each ray's photon rate and range, for beam centres (visits, rays or 1)."""
        height, width = self.grid.shape
        rays = beam / self.grid.pitch + self.physics.spot_sigma_px * _SPOT
        brightness, range_m = self.scene.look(0.5 - rays.imag / height, 0.5 + rays.real / width)
        return brightness * (self.physics.signal_rate_hz / _RAYS), range_m

    def truth(self, gate_s: float) -> dict[str, np.ndarray]:
        """What a flawless scanner and detector would see on average, and the true range."""
        shape = self.grid.shape
        counts, range_m = np.empty(shape, np.float32), np.empty(shape, np.float32)
        for row in range(shape[0]):
            pixels = np.stack([np.full(shape[1], row), np.arange(shape[1])], 1)
            signal_hz, _ = self._light(self.grid.positions(pixels) @ np.array([[1], [1j]]))
            counts[row] = (signal_hz.sum(1) + self.physics.background_rate_hz) * gate_s
            range_m[row] = self.scene.look(*((pixels + 0.5) / shape).T)[1]
        return {"intensity": counts, "depth_m": range_m}

    def _seen(
        self, targets: np.ndarray, waits_s: np.ndarray, gate_s: float
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Signal rate and range of each ray, and the rate of everything else."""
        signal_hz, range_m = self._light(
            self.mirror.beam(self.mirror.follow(targets, waits_s, gate_s, _MOMENTS))
        )
        signal_hz = self.counter.speckled(signal_hz) * (self.transmission * self.laser_on)
        steady_hz = (self.physics.background_rate_hz + self.lamp_rate_hz) * self.transmission
        return signal_hz, range_m, steady_hz + self.physics.dark_rate_hz

    def expose(
        self, targets: np.ndarray, waits_s: np.ndarray, gate_s: float, timing: bool
    ) -> Readings:
        """Visit `targets` (x + iy). The caller moves the clock on."""
        signal_hz, range_m, noise_hz = self._seen(targets, waits_s, gate_s)
        if not timing:
            return Readings(self.counter.counts(signal_hz.sum(1) + noise_hz, gate_s))
        visit, ticks = self.counter.arrivals(signal_hz, np.nan_to_num(range_m), noise_hz, gate_s)
        return Readings(
            np.bincount(visit, minlength=len(targets)),
            *sparse_histograms(visit, ticks, len(targets)),
        )

    def _catch_up(self, then_s: float = 0.0) -> np.ndarray:
        """Bring the mirror up to the clock, let `then_s` pass, and return its target."""
        self.mirror.wait((self.clock.now_ns() - self._mirror_time_ns) / 1e9)
        self.clock.sleep_ns(round(then_s * 1e9))
        self._mirror_time_ns = self.clock.now_ns()
        return np.array([self.mirror.target])

    def steer(self, x: float, y: float) -> None:
        self._catch_up()
        self.mirror.target = complex(x, y)

    def gate(self, gate_s: float, timing: bool = False) -> Readings:
        """One gate, wherever the mirror is."""
        return self.expose(self._catch_up(gate_s), np.zeros(1), gate_s, timing)

    def timestamps_s(self, gate_s: float) -> np.ndarray:
        """Click times under steady light."""
        signal_hz, _, noise_hz = self._seen(self._catch_up(gate_s), np.zeros(1), gate_s)
        return self.counter.timestamps_s(float(signal_hz.sum()) + noise_hz, gate_s)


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

    def open(self) -> str:
        return IDENTITY

    def set_dwell(self, dwell_s: float) -> float:
        self.gate_s = dwell_s
        return dwell_s

    def count(self) -> int:
        return int(self.bench.gate(self.gate_s).counts[0])

    def timebase(self) -> Timebase:
        return Timebase(self.bench.physics.tick_ps, self.bench.physics.period_ps)

    def histogram(self) -> tuple[np.ndarray, np.ndarray]:
        photons = self.bench.gate(self.gate_s, timing=True).photons
        assert photons is not None
        return photons["tick"], photons["count"]

    def timestamps_s(self) -> np.ndarray:
        return self.bench.timestamps_s(self.gate_s)

    def close(self) -> None:
        """Nothing was opened."""


class SimulatedListRunner(SimulatedDetector):
    """Takes whole lists, which makes a dry run hundreds of times faster than the scan."""

    def run_list(self, sweep: Sweep, timing: bool) -> Readings:
        bench, targets = self.bench, sweep.commands @ np.array([1, 1j])
        if not timing:
            return bench.expose(targets, sweep.waits_s, self.gate_s, timing)
        rate_hz = (
            bench.physics.signal_rate_hz + bench.physics.background_rate_hz + bench.lamp_rate_hz
        )
        step = max(1, int(_PHOTONS_AT_ONCE / (rate_hz * self.gate_s + 1)))
        parts = [
            bench.expose(
                targets[start : start + step],
                sweep.waits_s[start : start + step],
                self.gate_s,
                timing,
            )
            for start in range(0, len(targets), step)
        ]
        return Readings(
            *map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True))
        )

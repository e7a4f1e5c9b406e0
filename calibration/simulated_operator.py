"""Does on the simulated bench what a calibration asks the operator to do."""

from dataclasses import dataclass

import numpy as np

from pimae.calibration import dot_grid
from pimae.calibration.measuring import Setup
from pimae.sim.bench import Bench
from pimae.sim.scene import Scene, View


@dataclass
class SimulatedOperator:
    """`bench` looks at a field wider than the scan's, as a flawed scanner strays outside that."""

    bench: Bench
    view: View
    highest_rate_hz: float
    grid_distance_m: float
    dot_pitch_m: float
    wall_distance_m: float

    def __call__(self, setup: Setup) -> None:
        bench = self.bench
        bench.scene, bench.transmission, bench.laser_on = (
            self._scene(setup.target),
            setup.transmission,
            setup.laser_on,
        )
        bright_hz = min(1.5 / max(bench.physics.dead_time_s, 1e-8), 0.9 * self.highest_rate_hz)
        bench.lamp_rate_hz = bright_hz * setup.lamp_on

    def _scene(self, target: str) -> Scene:
        x, y = self.view.tangents()
        if target == "dots":
            pitch = self.dot_pitch_m / self.grid_distance_m
            return self.view.flat(dot_grid.reflectivity(x / pitch, y / pitch), self.grid_distance_m)
        picture = np.where(x > 0, 1, 0.04) if target == "edge" else np.ones(x.shape)
        return self.view.flat(np.broadcast_to(picture, self.view.fine_shape), self.wall_distance_m)

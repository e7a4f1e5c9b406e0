"""What the simulator looks at during a scan."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pimae.bench.plan import BenchPlan
from pimae.core.geometry import Grid
from pimae.core.settings import ScanSettings
from pimae.core.store import RunWriter
from pimae.sim.bench import Bench
from pimae.sim.field_scenes import FIELD_SCENES
from pimae.sim.movies import Movie

_MOVING = "moving"
_WAITING_PIXELS = 2**18


def with_its_physics(settings: ScanSettings) -> ScanSettings:
    """With the constants that a built-in scene needs, such as its fog. The run then keeps them."""
    name = (settings.scene or "").lower().removeprefix(f"{_MOVING}:")
    if name not in FIELD_SCENES or Path(settings.scene or "").is_file():
        return settings
    given = (settings.rig.simulator if settings.rig else {}) | settings.simulator
    # A rig has its own field and detectors.
    left_out: tuple[str, ...] = ("full_scale_", "channel_") if settings.rig else ()
    left_out += ("channel_",) * any(key.startswith("channel_") for key in given)
    needed = {
        key: value
        for key, value in FIELD_SCENES[name].physics.items()
        if key not in given and not key.startswith(left_out)
    }
    return replace(settings, simulator=needed | settings.simulator)


def scene_inputs(name: str, seed: int, plan: BenchPlan, grid: Grid) -> dict[str, np.ndarray]:
    """What a simulated run must keep, so that it resumes without the user's files."""
    view, rng = plan.view(grid), np.random.default_rng([seed, *b"scene"])
    first, colon, rest = name.partition(":")
    if first.lower() != _MOVING or Path(name).is_file():
        movie = Movie(plan.scene(name, grid, seed))
    else:
        movie = Movie.panning(plan.scene(rest, grid, seed)) if colon else Movie.crossing(view, rng)
    response = plan.response()
    return movie.arrays() | ({} if response is None else {"response": response})


@dataclass
class MoviePlayer:
    """Shows the simulator each frame of a moving scene, and stores that frame's truth."""

    bench: Bench
    movie: Movie
    gate_s: float
    writer: RunWriter

    def __post_init__(self) -> None:
        self._stored = self.writer.run.frames_with_truth()
        self._waiting: list[dict[str, np.ndarray]] = []

    def show(self, frame_index: int) -> None:
        # After a kill, the truth of earlier frames may be missing too.
        lacking = math.inf if self._stored is None else self._stored + len(self._waiting)
        for index in range(int(min(lacking, frame_index)), frame_index + 1):
            self.bench.scene = self.movie.scene(index)
            if index >= lacking:
                self._waiting.append(self.bench.truth(self.gate_s))
            if len(self._waiting) * math.prod(self.bench.grid.shape) >= _WAITING_PIXELS:
                self.save()

    def save(self) -> None:
        if self._stored and self._waiting:
            self.writer.add_truth(self._stored, self._waiting)
            self._stored, self._waiting = self._stored + len(self._waiting), []

"""What the simulator looks at during a scan."""

from pathlib import Path

import numpy as np

from pimae.bench.plan import BenchPlan
from pimae.core.geometry import Grid
from pimae.sim.bench import Bench
from pimae.sim.movies import Movie

_MOVING = "moving"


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


def truth(bench: Bench, movie: Movie, frames: int, gate_s: float) -> dict[str, np.ndarray]:
    """By layer (frames, height, width). One frame stands for all of a still scene."""
    each = []
    for index in range(frames if movie.mover else 1):
        bench.scene = movie.scene(index)
        each.append(bench.truth(gate_s))
    return {layer: np.stack([one[layer] for one in each]) for layer in each[0]}

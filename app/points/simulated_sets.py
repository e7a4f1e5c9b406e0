"""Labelled clouds of the simulator's solids, as `acquire` and `reconstruct` would deliver them."""

from collections.abc import Iterator
from functools import cache
from itertools import count as naturals
from itertools import islice
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from tqdm import tqdm

from pimae.bench.plan import BenchPlan
from pimae.core.calibration import Calibration
from pimae.core.cloud import Cloud
from pimae.core.errors import InputError
from pimae.core.files import new_path
from pimae.core.pattern import Pattern
from pimae.core.plan import Budget, History
from pimae.instrument.engine import Engine
from pimae.reconstruction.intensity.classical import ClassicalReconstructor
from pimae.reconstruction.pipeline import Pipeline
from pimae.reconstruction.points.back_projection import back_project, directions, even_tangents
from pimae.reconstruction.points.foreground import foreground
from pimae.reconstruction.points.grouping import sampling_order
from pimae.reconstruction.points.sampling import FEWEST_POINTS
from pimae.scanpatterns.layout import PatternLayout
from pimae.scanpatterns.planners import FixedPlanner
from pimae.sim import solids
from pimae.sim.random_scenes import log_uniform
from pimae.sim.scene import WALL_M, Scene, View

_MOST_POINTS_KEPT = 1024
_MOST_FAILURES = 20
_SIDES_PX = {32: 0.4, 40: 0.15, 48: 0.2, 64: 0.2, 96: 0.05}
_PATTERNS = {"random75": 0.65, "random90": 0.15, "random50": 0.1, "coarse75": 0.1}


def true_parts(pieces: list[solids.Piece], view: View, xyz: np.ndarray) -> np.ndarray:
    """For each point, the part of the nearest surface that the scanner can see."""
    x, y = view.tangents((2 * view.shape[0], 2 * view.shape[1]))
    seen = solids.render(pieces, x, y, WALL_M)
    surface = directions(np.stack(np.broadcast_arrays(x, y), -1)) * seen.range_m[..., None]
    solid = seen.part >= 0
    return seen.part[solid][KDTree(surface[solid]).query(xyz)[1]]


@cache
def _pipeline() -> Pipeline:
    pipeline = Pipeline(thorough=False)
    pipeline.intensity = ClassicalReconstructor("nearest")  # only the depth matters here
    return pipeline


def scanned_cloud(
    plan: BenchPlan, seen: solids.Rendering, pattern: str, shape: tuple[int, int], seed: int
) -> Cloud:
    aim, scene = plan.aim(shape, Calibration()), Scene(seen.reflectivity, seen.range_m)
    planner = FixedPlanner(PatternLayout.of(Pattern.parse(pattern), shape), seed, 0.01)
    planned = planner.next_round(History(), Budget())
    assert planned is not None
    with plan.assembled(aim.grid, lambda: scene, seed) as assembly, assembly.rig.opened() as rig:
        visits = Engine(rig, aim, timing=True).look(planned)
        frame = visits.to_frame(shape, rig.gating.timebase())
    step = plan.view(aim.grid).tangent_per_px
    return back_project(_pipeline()([frame])[0], frame.mask, even_tangents(shape, step), step)


def _drawn(shares: dict, rng: np.random.Generator) -> int | str:
    return list(shares)[rng.choice(len(shares), p=list(shares.values()))]


def scanned_solid(
    name: str,
    rng: np.random.Generator,
    pattern: str | None,
    shape: tuple[int, int] | None,
) -> Cloud:
    """The object alone, with the field `part`. The light and the field vary from scan to scan."""
    side = int(_drawn(_SIDES_PX, rng))
    shape = shape or (side, side)
    physics = {
        "signal_rate_hz": log_uniform(rng, 2e3, 3e4),
        "full_scale_deg": log_uniform(rng, 12, 32),
    }
    plan = BenchPlan(None, simulator=physics)
    view = plan.view(plan.aim(shape, Calibration()).grid)
    pieces = solids.posed(name, rng)
    seen = solids.render(pieces, *view.tangents((3 * shape[0], 3 * shape[1])), WALL_M)
    pattern = pattern or str(_drawn(_PATTERNS, rng))
    xyz = scanned_cloud(plan, seen, pattern, shape, int(rng.integers(2**31))).xyz
    cut = foreground(xyz)
    xyz = xyz[cut & ~cut.all()]  # nothing, where the scan missed the object
    return Cloud(xyz, {"part": true_parts(pieces, view, xyz)})


def _specimens(pattern: str | None, shape: tuple[int, int] | None, seed: int) -> Iterator[Cloud]:
    names = list(solids.OBJECTS)
    for number in naturals():
        rng = np.random.default_rng([seed, number, *b"solids"])
        name = names[number % len(names)]
        tries = (scanned_solid(name, rng, pattern, shape) for _ in range(_MOST_FAILURES))
        if (cloud := next((each for each in tries if len(each) >= FEWEST_POINTS), None)) is None:
            raise InputError(f"such scans give too few points on a {name}; choose a larger --size")
        yield cloud.pick(sampling_order(cloud.xyz, min(len(cloud), _MOST_POINTS_KEPT)))


def save_set(
    out: Path, count: int, pattern: str | None, size: tuple[int, int] | None, seed: int
) -> None:
    """Save `count` scans as an .npz. The classes take turns, and NaN pads the shorter clouds."""
    if out.suffix.lower() != ".npz":
        raise InputError(f"a set is saved as .npz, not as {out.suffix!r}")
    if pattern and pattern.lower().startswith("adaptive"):
        raise InputError("a set is scanned with a fixed pattern, such as random75")
    with new_path(out) as scratch:
        points = np.full((count, _MOST_POINTS_KEPT, 3), np.nan, np.float32)
        parts = np.zeros(points.shape[:2], np.uint8)
        clouds = islice(_specimens(pattern, size, seed), count)
        for index, cloud in enumerate(tqdm(clouds, "scanning", count, leave=False, disable=None)):
            points[index, : len(cloud)], parts[index, : len(cloud)] = (
                cloud.xyz,
                cloud.fields["part"],
            )
        with scratch.open("wb") as file:
            np.savez_compressed(
                file,
                points=points,
                parts=parts,
                labels=np.arange(count) % len(solids.OBJECTS),
                classes=list(solids.OBJECTS),
                part_names=solids.PARTS,
            )

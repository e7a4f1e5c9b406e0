"""Simulated scans of several objects, with the truth about each."""

from itertools import chain
from typing import NamedTuple

import numpy as np
from rooms import room
from scipy.spatial import KDTree

from pimae.bench.plan import BenchPlan
from pimae.core.calibration import Calibration
from pimae.core.cloud import Cloud
from pimae.points.simulated_sets import scanned_cloud
from pimae.reconstruction.points.back_projection import directions
from pimae.sim import solids
from pimae.sim.scene import WALL_M
from pimae.sim.tabletop import tabletop
from pimae.sim.tracing import Piece, Solid


class Cluster(NamedTuple):
    name: str
    visible: np.ndarray
    """Points on all that the scanner can see of it."""
    hidden_share: float
    whole: np.ndarray


Scan = tuple[Cloud, list[Cluster]]


def in_sight(
    things: list[list[Piece]], others: list[Piece], x: np.ndarray, y: np.ndarray
) -> tuple[solids.Rendering, np.ndarray, list[tuple[np.ndarray, float]]]:
    """What these beams meet, and where; each thing's visible points and hidden share."""
    seen = solids.render([*chain(*things), *others], x, y, WALL_M)
    xyz = directions(np.stack(np.broadcast_arrays(x, y), -1)) * seen.range_m[..., None]
    owners = np.repeat(np.arange(len(things)), [len(thing) for thing in things])
    owner, sights = np.r_[owners, [-1] * (len(others) + 1)][seen.piece], []
    for number, thing in enumerate(things):
        alone = 9 * np.sum(solids.render(thing, x[:, 1::3], y[1::3], WALL_M).piece >= 0)
        visible = xyz[owner == number]
        sights.append((visible, max(0, 1 - len(visible) / max(alone, 1))))
    return seen, xyz, sights


def scan(
    names: list[str], things: list[list[Piece]], others: list[Piece], side_px: int, seed: int
) -> Scan:
    """The points of a `random75` scan in the simulator's usual light, and what is in it."""
    plan, shape, rng = BenchPlan(None), (side_px, side_px), np.random.default_rng(seed)
    x, y = plan.view(plan.aim(shape, Calibration()).grid).tangents((3 * side_px, 3 * side_px))
    seen, _, sights = in_sight(things, others, x, y)
    distance_m, scale_m = solids.distance_and_scale_m(x, y, WALL_M)
    truth = []
    for name, thing, sight in zip(names, things, sights, strict=True):
        whole = scale_m * Solid(thing).surface(8192, rng)[:, [0, 2, 1]] + [0, distance_m, 0]
        truth.append(Cluster(name, *sight, whole))
    return scanned_cloud(plan, seen, "random75", shape, seed), truth


def on_a_bench(side_px: int, seed: int) -> Scan:
    scene = tabletop(np.random.default_rng(seed))
    return scan(scene.names, scene.things, [scene.bench], side_px, seed)


def in_a_room(side_px: int, seed: int, layout: str = "apart") -> Scan:
    return scan(*room(np.random.default_rng(seed), layout), side_px, seed)


def floating(side_px: int, seed: int) -> Scan:
    names = np.random.default_rng(seed).permutation(list(solids.OBJECTS))[:4].tolist()
    return scan(names, solids.floating(np.random.default_rng(seed)), [], side_px, seed)


def alone(name: str, side_px: int, seed: int) -> Scan:
    return scan([name], [solids.posed(name, np.random.default_rng(seed))], [], side_px, seed)


def owners(xyz: np.ndarray, truth: list[Cluster]) -> np.ndarray:
    """For each point, the thing that it is within 15 mm of, or -1."""
    visible = [thing.visible for thing in truth]
    nearest = KDTree(np.concatenate(visible)).query(xyz, distance_upper_bound=0.015)[1]
    return np.repeat([*range(len(truth)), -1], [*map(len, visible), 1])[nearest]

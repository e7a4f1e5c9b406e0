"""`objects` on things that touch and are stacked, beside cutting at concave creases (LCCP).

Give an .npz of labelled scans to add them: `NAME_points` in 0.1 mm, and `NAME_object`.
"""

import sys
import time
from collections.abc import Iterable

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components

import pimae
from pimae.reconstruction.points.objects import object_numbers
from pimae.reconstruction.points.perspective import Perspective
from pimae.reconstruction.points.scene_graph import SceneGraph
from pimae.reconstruction.points.training.shapes import FAMILIES
from pimae.sim.heaps import heap
from pimae.sim.range_sensors import sensed

FEWEST_POINTS = 50
FLAT_DEG = 10


def separator(xyz):
    return object_numbers(len(xyz), pimae.objects(xyz))


def lccp(xyz):
    """Stein et al. (2014) with their three criteria, on pimae's patches less the largest plane."""
    graph = SceneGraph.of(Perspective.of(xyz))
    patches = graph.patches
    (plane,) = graph.planes(np.ones(len(patches), bool), 1)
    above = plane.heights(patches.centres) > (1 + 2 * patches.noise) * patches.steps
    normals, apart = patches.normals, patches.centres[:, None] - patches.centres
    apart /= np.linalg.norm(apart, axis=2, keepdims=True) + 1e-12
    bend_deg = np.degrees(np.arccos((normals @ normals.T).clip(-1, 1)))
    convex = (((normals[:, None] - normals) * apart).sum(2) > 0) | (bend_deg < FLAT_DEG)
    crease = np.cross(normals[:, None], normals)
    along = np.abs((crease * apart).sum(2)) / (np.linalg.norm(crease, axis=2) + 1e-12)
    sane = np.degrees(np.arccos(along.clip(0, 1))) > 60 / (1 + np.exp(-0.25 * (bend_deg - 25)))
    touching = (graph.touches > 0) & above & above[:, None] & ~np.eye(len(above), dtype=bool)
    joined = (touching & convex & sane).astype(np.float32)
    groups = connected_components(joined * (joined @ joined))[1]
    sizes = np.bincount(groups, patches.counts)
    for small in sorted(np.flatnonzero(sizes < FEWEST_POINTS), key=sizes.__getitem__):
        beside = groups[touching[groups == small].any(0) & (groups != small)]
        if len(beside):
            groups[groups == small] = beside[sizes[beside].argmax()]
    groups[~above | (np.bincount(groups, patches.counts)[groups] < FEWEST_POINTS)] = -1
    return np.append(groups, -1)[graph.patch_of][graph.perspective.representative]


def overlap(found, truth):
    """The F-measure of Xie et al., and for each true object whether its own reaches 0.75."""
    shared = np.zeros((truth.max() + 2, found.max() + 2))
    np.add.at(shared, (truth + 1, found + 1), 1)
    fits = (2 * shared / np.maximum(shared.sum(1, keepdims=True) + shared.sum(0), 1))[1:, 1:]
    pairs, whole = linear_sum_assignment(-fits), np.zeros(len(fits), bool)
    whole[pairs[0]] = fits[pairs] >= 0.75
    measure = 2 * shared[1:, 1:][pairs].sum() / (np.sum(truth >= 0) + np.sum(found >= 0))
    return measure, whole[shared[1:].sum(1) >= FEWEST_POINTS]


def generated(count):
    """Crowded heaps on a bare bench or floor, which is all that the rival can take away."""
    rng = np.random.default_rng(70_000)
    while count:
        if (scene := heap(rng, FAMILIES)).is_crowded:
            xyz, owner = sensed(scene._replace(fittings=scene.fittings[:1]), rng)
            rest = xyz[owner < 0] - xyz[owner < 0].mean(0)
            spreads = np.linalg.eigvalsh(rest.T @ rest)
            if owner.max() > 0 and spreads[0] < 0.002 * spreads[1]:
                count -= 1
                yield xyz, owner


def report(title: str, scenes: Iterable) -> None:
    scenes = list(scenes)
    for method in (separator, lccp):
        method(scenes[0][0])
        start_s = time.process_time()
        measures, wholes = zip(*(overlap(method(xyz), own) for xyz, own in scenes), strict=True)
        whole, took_s = np.concatenate(wholes), (time.process_time() - start_s) / len(scenes)
        print(
            f"{title}, {method.__name__}: overlap {np.mean(measures):.3f};",
            f"{whole.mean():.0%} of {len(whole)} objects found; {took_s:.2f} s a scene",
        )


if __name__ == "__main__":
    report("generated heaps", generated(40))
    for path in sys.argv[1:]:
        data = np.load(path)
        names = [key.removesuffix("_points") for key in data if key.endswith("_points")]
        report(path, ((data[f"{n}_points"] / 1e4, data[f"{n}_object"].astype(int)) for n in names))

"""`objects` on simulated scenes beside plain clustering, and `complete` beside mirroring."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from plain_clouds import KINDS, fine_bench, plain_cloud
from scanned_scenes import Cluster, Scan, alone, floating, in_a_room, on_a_bench, owners, scan
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

import pimae
from pimae.points.completion import complete
from pimae.reconstruction.points.completion import chamfer_distance
from pimae.reconstruction.points.foreground import foreground
from pimae.reconstruction.points.perspective import Perspective
from pimae.reconstruction.points.training.shapes import FAMILIES
from pimae.sim import families, solids

FIRST_SEED, SCENES = 70_000, 48


def clustered(xyz: np.ndarray, on_objects: list[np.ndarray]) -> list[np.ndarray]:
    """The rival: after the same background, points within 2.5 steps of each other are one."""
    perspective = Perspective.of(xyz)
    standing = np.unique(perspective.representative[np.concatenate([[0], *on_objects])[1:]])
    sets = DisjointSet(standing.tolist())
    for pair in KDTree(perspective.places[standing]).query_pairs(2.5, output_type="ndarray"):
        sets.merge(*standing[pair].tolist())
    large = (list(each) for each in sets.subsets() if len(each) >= 16)
    return [np.flatnonzero(np.isin(perspective.representative, each)) for each in large]


def matches(xyz: np.ndarray, truth: list[Cluster], groups: list[np.ndarray]) -> list[int | None]:
    """For each thing, the group that shares over half of the points that either has."""
    found = []
    for own in owners(xyz, truth) == np.arange(len(truth))[:, None]:
        shared = [own[g].sum() / (len(g) + own.sum() - own[g].sum()) for g in groups]
        found.append(int(np.argmax(shared)) if max(shared, default=0) > 0.5 else None)
    return found


def simple_scene(side_px: int, seed: int) -> Scan:
    return (on_a_bench if seed % 4 else floating)(side_px, seed + side_px)


def scenes(title: str, make: Callable[[int], Scan], count: int = SCENES) -> None:
    """What is more than half hidden need not be found."""
    found, sizes, names, false = [], [], [], np.zeros(2, int)
    for cloud, truth in map(make, range(FIRST_SEED, FIRST_SEED + count)):
        xyz, answers = cloud.xyz, pimae.objects(cloud)
        groups = [answer.indices for answer in answers]
        both = groups, clustered(xyz, groups)
        ours, theirs = (matches(xyz, truth, groups) for groups in both)
        false += [len(g) - len(set(m) - {None}) for g, m in zip(both, (ours, theirs), strict=True)]
        for thing, mine, rivals in zip(truth, ours, theirs, strict=True):
            if thing.hidden_share <= 0.5:
                found.append([mine is not None, rivals is not None, thing.hidden_share > 0.1])
                if mine is not None:
                    sizes.append(np.abs(answers[mine].size_m / np.ptp(thing.visible, 0) - 1)[::2])
                    names.append(answers[mine].name == thing.name.replace("ring", "unknown"))
    print(
        f"{title}, {len(found)} objects:",
        "found {:.3f} ({:.3f}), partly hidden {:.2f};".format(*np.mean(found, 0)),
        "false {} ({});".format(*false),
        f"sizes within 10% {np.mean(np.less(sizes, 0.1)):.3f}, median {np.median(sizes):.3f};",
        f"named {np.mean(names):.3f}",
        flush=True,
    )


def mirrored(xyz: np.ndarray, share: float) -> np.ndarray:
    """With its image in the plane across the beam that has `share` of its points in front."""
    return np.r_[xyz, xyz * [1, -1, 1] + [0, 2 * np.quantile(xyz[:, 1], share), 0]]


def completions(title: str, scans: list[Scan]) -> None:
    rows = []
    for scanned, (thing,) in scans:
        xyz = scanned.xyz
        seen, cloud = xyz[foreground(xyz)], complete(xyz, None, None, 0, "cpu").cloud
        ours = np.r_[seen, cloud.xyz[cloud.fields["hidden"] > 0]]
        rivals = [mirrored(seen, share) for share in (0.8, 0.9, 0.95, 0.99)]
        rows.append([1000 * chamfer_distance(each, thing.whole) for each in (ours, seen, *rivals)])
    ours, seen, *rivals = np.mean(rows, 0)
    worse = sum(row[0] > row[1] for row in rows)
    print(
        f"{title}: Chamfer mm {ours:.1f}, seen side {seen:.1f}, best mirror {min(rivals):.1f}; "
        f"worse than the seen side in {worse} of {len(rows)}",
        flush=True,
    )


def unseen_family(seed: int) -> Scan:
    rng = np.random.default_rng(seed)
    return scan([""], [solids.filling(families.member(FAMILIES + seed, rng), rng)], [], 64, seed)


def a_million_points() -> None:
    cloud, truth = fine_bench(FIRST_SEED, 1000)
    start_s, found = time.process_time(), pimae.objects(cloud)
    took_s = time.process_time() - start_s
    print(f"a million points: {took_s:.1f} CPU s, {len(found)} objects of {len(truth)}")


if __name__ == "__main__":
    for side_px in (128, 96, 64):
        scenes(f"benches at {side_px} px", partial(simple_scene, side_px))
    scenes("rooms at 128 px", partial(in_a_room, 128))
    scenes("benches in fine rasters", fine_bench, SCENES // 2)
    for kind in KINDS:
        scenes(kind, partial(plain_cloud, kind), SCENES // 2)
    for layout in ("screened", "touching"):
        scenes(layout, partial(plain_cloud, "raster", layout=layout), SCENES // 2)
    names = enumerate([*solids.OBJECTS] * 2, FIRST_SEED)
    completions("the nine solids", [alone(name, 64, seed) for seed, name in names])
    completions("unseen families", [unseen_family(FIRST_SEED + n) for n in range(26)])
    a_million_points()

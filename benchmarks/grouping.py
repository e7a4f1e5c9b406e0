"""Cutting clouds into patches, beside fpsample with scipy's cKDTree."""

import timeit
from collections.abc import Callable
from functools import partial

import fpsample
import numpy as np
import torch
from scipy.spatial import cKDTree

from pimae.reconstruction.points.architecture import SIZES
from pimae.reconstruction.points.grouping import group

SIZE = SIZES["A"]
SAMPLERS = {
    "fps_sampling": fpsample.fps_sampling,
    **{f"bucket, h={h}": partial(fpsample.bucket_fps_kdline_sampling, h=h) for h in (3, 5, 7, 9)},
}


def peer(clouds: np.ndarray, sampler: Callable[..., np.ndarray]) -> list[np.ndarray]:
    patches = []
    for cloud in clouds:
        centres = cloud[sampler(cloud, len(cloud) // SIZE.points_a_centre)]
        members = cKDTree(cloud).query(centres, SIZE.points_a_patch)[1]
        patches.append(cloud[members] - centres[:, None])
    return patches


def main() -> None:
    torch.set_num_threads(1)
    print("| Clouds | Points | Time over the peer's | The peer's fastest sampler |\n|-|-|-|-|")
    for count, points, repeats in ((1, 1024, 200), (32, 1024, 20), (1, 100_000, 5)):
        clouds = np.random.default_rng(0).normal(size=(count, points, 3)).astype(np.float32)
        clouds /= np.linalg.norm(clouds, axis=2, keepdims=True)  # scans are surfaces
        jobs = {name: partial(peer, clouds, sampler) for name, sampler in SAMPLERS.items()}
        if points > 10_000:
            del jobs["fps_sampling"]  # tens of times slower there
        jobs["pimae"] = partial(group, torch.from_numpy(clouds), SIZE)
        seconds = {
            name: min(timeit.repeat(job, number=1, repeat=repeats)) for name, job in jobs.items()
        }
        ours_s = seconds.pop("pimae")
        best = min(seconds, key=seconds.__getitem__)
        print(f"| {count} | {points:,} | {ours_s / seconds[best]:.2f} | {best} |")


if __name__ == "__main__":
    main()

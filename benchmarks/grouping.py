"""Cutting clouds into patches, beside fpsample (Python 3.12 at most) with scipy's cKDTree."""

import time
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


def ours(clouds: np.ndarray) -> object:
    return group(torch.from_numpy(clouds), SIZE)


def ratio(sampler: Callable[..., np.ndarray], count: int, points: int, repeats: int) -> float:
    """The two take turns, each on new clouds, so that neither load nor a cache favours one."""
    rng, seconds = np.random.default_rng(0), []
    for job in (ours, partial(peer, sampler=sampler)) * repeats:
        clouds = rng.normal(size=(count, points, 3)).astype(np.float32)
        clouds /= np.linalg.norm(clouds, axis=2, keepdims=True)  # scans are surfaces
        seconds.append(timeit.timeit(partial(job, clouds), timer=time.process_time, number=1))
    return float(np.median(seconds[::2]) / np.median(seconds[1::2]))


def main() -> None:
    torch.set_num_threads(1)
    print("| Clouds | Points | Time over the peer's | The peer's fastest sampler |\n|-|-|-|-|")
    for count, points, repeats in ((1, 1024, 500), (32, 1024, 40), (1, 100_000, 9)):
        ratios = {
            name: ratio(sampler, count, points, repeats)
            for name, sampler in SAMPLERS.items()
            if name != "fps_sampling" or points < 10_000  # it is tens of times slower there
        }
        best = max(ratios, key=ratios.__getitem__)
        print(f"| {count} | {points:,} | {ratios[best]:.2f} | {best} |")


if __name__ == "__main__":
    main()

"""What depth costs: its time beside belief propagation's, and its memory on a large frame.

The one argument is the folder with the public data and the scoring script, which has the rival.
"""

import sys
import time
from pathlib import Path

import numpy as np
from scaling import peak_gb

import pimae
from pimae.core.frame import Photons
from pimae.core.units import METRES_PER_PS
from pimae.reconstruction.pipeline import Pipeline

BIN_M = 1000 * METRES_PER_PS


def as_frame(scan, tick_ps, sigma_ps):
    counts, timebase = scan["counts"], pimae.Timebase(tick_ps, None, sigma_ps)
    pixel = np.arange(counts.size).repeat(counts.ravel())
    photons = Photons(pixel, scan["times"], np.ones(len(pixel), np.uint32), timebase)
    return pimae.Frame(counts, scan["mask"], photons=photons.summed())


def seconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def deep_scan(range_m, rng):
    """Two signal and ten background photons a pixel, in 4,096 bins that span 600 m."""
    signal, stray = (rng.poisson(mean, range_m.size) for mean in (2, 10))
    pixel = np.r_[np.arange(range_m.size).repeat(signal), np.arange(range_m.size).repeat(stray)]
    lit = rng.normal(range_m.ravel().repeat(signal) / BIN_M, 1.5).round().astype(np.int32)
    times = np.r_[lit, rng.integers(4096, size=stray.sum(), dtype=np.int32)]
    counts, mask = (signal + stray).reshape(range_m.shape), np.ones(range_m.shape, bool)
    return {"counts": counts, "mask": mask, "times": times[np.argsort(pixel, kind="stable")]}


def main(shared):
    sys.path.insert(0, str(shared / "bench"))
    import starved

    scenes, pipeline = np.load(shared / "data/scenes.npz"), Pipeline(device="cpu")
    quick = Pipeline(device="cpu", thorough=False)
    truth_m = starved.filled(scenes["Art_depth"])[:512:2, :512:2]
    grey = scenes["Art_intensity"][:512:2, :512:2] + 1.0
    small = starved.simulate(truth_m[:32, :32], grey[:32, :32], starved.LEVELS[-1], 0)
    for each in (pipeline, quick):  # loading the networks does not count
        each([as_frame(small, starved.TICK_PS, starved.SIGMA_PS)])
    for level in starved.LEVELS:
        scan = starved.simulate(truth_m, grey, level, 0)
        frames = [as_frame(scan, starved.TICK_PS, starved.SIGMA_PS)]
        rival = seconds(starved.propagated, scan)
        best, fast = (seconds(each, frames) / rival for each in (pipeline, quick))
        print(f"256x256 at {level[0]}:{level[1]}: {best:.2f} of {rival:.2f} s; fast {fast:.2f}")

    row, column = np.indices((1024, 1024))
    ground_m = 500 - 0.25 * row - 0.02 * column
    range_m = np.where(np.hypot(row - 400, column - 600) < 200, 100, ground_m)
    frame, start = (
        as_frame(deep_scan(range_m, np.random.default_rng(0)), 1e3, 1500),
        time.process_time(),
    )
    right = np.abs(pipeline([frame])[0].depth_m - range_m) < 2 * BIN_M
    print(
        f"1024x1024 with 4,096 bins, 400 m deep: {time.process_time() - start:.0f} s, "
        f"{peak_gb():.2f} GB, {right.mean():.1%} within two bins"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "../shared"))

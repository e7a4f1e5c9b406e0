"""What depth gains from a movie's earlier frames, and how many frames a second `fast` manages."""

import tempfile
import time
from pathlib import Path

import numpy as np

import pimae
from pimae.reconstruction.pipeline import Pipeline

FRAMES, SETTLING = 12, 4
SCANS = {
    "moving, 10% scanned": {"scene": "moving", "pattern": "random90", "dwell_s": 1e-2},
    "moving, 25% scanned": {"scene": "moving", "pattern": "random75", "dwell_s": 4e-4},
    "moving, all scanned": {"scene": "moving", "pattern": "raster", "dwell_s": 1e-4},
    "still, 10% scanned": {"scene": "tabletop", "pattern": "random90", "dwell_s": 1e-2},
}


def summary(results, truths_m):
    errors_m = np.abs([each.depth_m for each in results] - truths_m)[SETTLING:]
    inside = errors_m < 1.645 * np.array([each.depth_std_m for each in results[SETTLING:]])
    errors_mm, inside = (each[np.isfinite(errors_m)] for each in (1000 * errors_m, inside))
    return (
        f"mean {errors_mm.mean():.1f} mm, median {np.median(errors_mm):.2f} mm, "
        f"cover {inside.mean():.0%}"
    )


def main(folder):
    pipeline = Pipeline(device="cpu", thorough=False)
    for number, (name, scan) in enumerate(SCANS.items()):
        run = pimae.acquire(
            folder / f"{number}.zarr", size=128, frames=FRAMES, timing=True, seed=7, **scan
        )
        frames = [run.frame(index) for index in range(FRAMES)]
        truths_m = np.array([run.truth(index)["depth_m"] for index in range(FRAMES)])
        alone, played, state, took_s = [pipeline([each])[0] for each in frames], [], None, []
        for frame in frames:
            start_s = time.process_time()
            result, state = pipeline.step(frame, state)
            took_s.append(time.process_time() - start_s)
            played.append(result)
        print(f"{name}, {frames[0].counts[frames[0].mask].mean():.0f} photons a pixel")
        print(f"  alone: {summary(alone, truths_m)}")
        print(f"  movie: {summary(played, truths_m)}; {1 / np.median(took_s):.1f} frames a second")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))

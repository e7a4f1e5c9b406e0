"""What fine-tuning on a user's own runs does to the true error of scans that it has not seen."""

import tempfile
from pathlib import Path

import numpy as np

import pimae
from pimae.sim.random_scenes import cluttered

SIDE_PX, RUNS = 128, 6


def clutter(rng):
    return cluttered(rng, SIDE_PX)


def circuit(rng):
    """Pads and tracks of two tones on a grid of four pixels, as on a wafer."""
    cells = rng.random((SIDE_PX // 4,) * 2) < 0.5
    pad = np.pad(np.ones((3, 3)), (0, 1))
    return 0.2 + 0.8 * np.kron(cells, pad)


def scans(folder, scene, pattern):
    for seed in range(RUNS):
        picture = scene(np.random.default_rng(seed))
        np.savez(path := folder / f"{seed}.npz", intensity=picture)
        options = {"pattern": pattern, "size": SIDE_PX, "scene": path, "seed": seed}
        yield pimae.acquire(folder / f"{seed}.zarr", **options)


def true_error(run, weights):
    found = pimae.reconstruct(run, weights=weights).reconstruction().intensity
    return np.sqrt(np.mean((found - run.truth()["intensity"]) ** 2))


if __name__ == "__main__":
    for scene, pattern, steps in (
        (clutter, "random75", 30),
        (clutter, "raster", 30),
        (circuit, "random75", 100),
    ):
        with tempfile.TemporaryDirectory() as name:
            *used, unseen = scans(folder := Path(name), scene, pattern)
            outcome = pimae.train(used, folder / "own.safetensors", start="shipped", steps=steps)
            before, after = (true_error(unseen, weights) for weights in (None, outcome.weights))
            kept = outcome.history.steps[outcome.history.kept]
            change = after / before - 1
            print(f"{scene.__name__}, {pattern}: step {kept} kept; true error {change:+.1%}")

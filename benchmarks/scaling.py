"""Time and memory of `reconstruct` against frame size, each size in a fresh process.

Needs `pip install psutil` on Windows.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from memory import peak_gb

import pimae
from pimae.reconstructing.runs import reconstruct_with
from pimae.reconstruction.intensity.classical import biharmonic
from pimae.reconstruction.pipeline import Pipeline
from pimae.reconstruction.stage import Conditions


def measure(path, repeats):
    """Reading the run and storing the result count; loading torch does not."""
    pipeline, seconds = Pipeline(device="cpu"), []
    pipeline([pimae.Frame(np.ones((64, 64)), np.eye(64))])
    for _ in range(repeats):
        start = time.perf_counter()
        reconstruct_with(pipeline, path, Conditions(), check=False)
        seconds.append(time.perf_counter() - start)
    print(np.median(seconds), peak_gb())


def in_fresh_process(folder, side, repeats, *words):
    path = Path(folder, f"{side}.zarr")
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pimae",
            "acquire",
            f"--size={side}",
            "--seed=0",
            f"--out={path}",
            *words,
        ],
        check=True,
        capture_output=True,
    )
    printed = subprocess.run(
        [sys.executable, __file__, path, str(repeats)], check=True, capture_output=True
    )
    return map(float, printed.stdout.split())


def main():
    with tempfile.TemporaryDirectory() as folder:
        base_s, base_gb = in_fresh_process(folder, 512, 5, "--scene=clutter")
        print(f"512x512: {base_s:.2f} s, {base_gb:.2f} GB")
        seconds, gb = in_fresh_process(folder, 2048, 1, "--scene=clutter")
        print(
            f"2048x2048: {seconds:.1f} s, {gb:.2f} GB, "
            f"{seconds / 16 / base_s:.2f} times the time a pixel"
        )
        seconds, gb = in_fresh_process(folder, 1024, 1, "--scene=solids", "--timing")
        print(f"1024x1024 with 4096 time bins: {seconds:.1f} s, {gb:.2f} GB")
        frame, start = pimae.Run(Path(folder, "512.zarr")).frame(), time.perf_counter()
        biharmonic(frame.counts, frame.mask)
        print(
            f"biharmonic at 512x512 takes {(time.perf_counter() - start) / base_s:.1f} "
            "times as long"
        )


if __name__ == "__main__":
    measure(Path(sys.argv[1]), int(sys.argv[2])) if sys.argv[1:] else main()

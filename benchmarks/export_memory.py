"""Time and memory of `export` against the number of frames, each export in a fresh process.

Needs 8 GB of disk, and `pip install psutil` on Windows.
"""

import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from memory import peak_gb

import pimae
from pimae.core.frame import Timebase
from pimae.core.layers import INTENSITY
from pimae.core.reconstruction import Reconstruction
from pimae.core.returns import Returns
from pimae.core.store import RunHeader, RunWriter, create_run
from pimae.core.visits import Visits
from pimae.formats.photon_frames import frame_of_tags

CASES = ((512, False, ("npz", "tif", "gif")), (128, True, ("npz", "csv")))
"""The side of a frame, whether photons are timed, and the formats."""


def make_run(path, side, timed, frames):
    """With a made-up result, as reconstructing would take far longer than exporting."""
    rng, timebase = np.random.default_rng(0), Timebase(50, 1e5) if timed else None
    mask = rng.random((side, side)) < 0.1
    counts = rng.poisson(10 * mask)
    frame = pimae.Frame(counts, mask)
    layers, returns = [INTENSITY.of(counts, np.sqrt(counts))], None
    if timed:
        frame = frame_of_tags(counts, rng.integers(2000, size=counts.sum()), mask, timebase)
        returns = Returns.of(np.full((1, side, side), 2.0), 0.01, 10)
        layers += returns.layers(mask.shape)
    header = RunHeader(mask.shape, frames, "import", timebase=timebase, dwell_s=1e-3)
    create_run(path, header, all_visits=(Visits.from_frame(frame, n) for n in range(frames)))
    with RunWriter.locked(path) as writer:
        blocks = ([Reconstruction(layers, returns)] * len(b) for b in writer.run.frame_blocks())
        writer.add_reconstruction({"method": "made-up", "stages": []}, blocks)


def measure(path, suffix):
    start = time.perf_counter()
    file = pimae.export(path, Path(path).with_suffix(f".{suffix}"))
    seconds, size_gb = time.perf_counter() - start, file.stat().st_size / 1e9
    print(f"{suffix}: {size_gb:.2f} GB in {seconds:.1f} s, with {1000 * peak_gb():.0f} MB")
    file.unlink()


def main():
    for side, timed, suffixes in CASES:
        for frames in (100, 1000):
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "run.zarr")
                with ProcessPoolExecutor(1) as maker:  # a child's peak starts from its parent's
                    maker.submit(make_run, path, side, timed, frames).result()
                print(f"{frames} frames of {side}x{side}{', timed' * timed}", flush=True)
                for suffix in suffixes:
                    subprocess.run([sys.executable, __file__, path, suffix], check=True)


if __name__ == "__main__":
    measure(*sys.argv[1:]) if sys.argv[1:] else main()

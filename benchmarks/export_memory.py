"""Time and memory of `export` against the number of frames, each export in a fresh process.

Needs 8 GB of disk, and `pip install psutil` on Windows.
"""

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
FRAMES = (100, 1000)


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
        writer.add_reconstruction({"method": "made-up", "stages": [], "calibration": {}}, blocks)


def export(path, suffix):
    pimae.export(path, path.with_suffix(f".{suffix}"))


def save_whole(path, suffix):
    """The peer: all arrays in memory, and NumPy's own writer."""
    np.savez(path.with_suffix(f".{suffix}"), **pimae.Run(path).to_xarray())


def measure(write, path, suffix):
    start, file = time.perf_counter(), path.with_suffix(f".{suffix}")
    write(path, suffix)
    seconds, size_gb = time.perf_counter() - start, file.stat().st_size / 1e9
    file.unlink()
    return size_gb, seconds, 1000 * peak_gb()


def afresh(function, *arguments):
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as process:
        return process.submit(function, *arguments).result()


def main():
    print("| Run | Format | Frames | File | Time | Peak memory | Share of the peer's |")
    for side, timed, suffixes in CASES:
        for frames in FRAMES:
            with tempfile.TemporaryDirectory() as folder:
                afresh(make_run, path := Path(folder, "run.zarr"), side, timed, frames)
                jobs = {each: (export, path, each) for each in suffixes}
                if frames == FRAMES[0]:  # the peer could not hold the longer run
                    jobs = {"peer": (save_whole, path, "npz")} | jobs
                for name, job in jobs.items():
                    size_gb, seconds, peak_mb = afresh(measure, *job)
                    if name == "peer":
                        peers_mb = peak_mb
                    print(
                        f"| {side}x{side}{', timed' * timed} | {name} | {frames} "
                        f"| {size_gb:.2f} GB | {seconds:.1f} s | {peak_mb:.0f} MB "
                        f"| {peak_mb / peers_mb:.2f} |",
                        flush=True,
                    )


if __name__ == "__main__":
    main()

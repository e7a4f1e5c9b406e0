"""Visits a second through the clocked executor on the simulator, with storage, and peak memory.

The peer only appends the same table to zarr arrays, with no scan, checksum or flush.
"""

import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

import zarr

import pimae

SIDE = 512


def scan(frames):
    """In a process of its own, so that its peak memory is its own."""
    with tempfile.TemporaryDirectory() as folder:
        pimae.acquire(Path(folder, "warm.zarr"), size=8)
        start_s, start_cpu_s = time.perf_counter(), time.process_time()
        run = pimae.acquire(
            Path(folder, "run.zarr"), pattern="raster", size=SIDE, dwell_s=1e-4, frames=frames
        )
        wall_s, cpu_s = time.perf_counter() - start_s, time.process_time() - start_cpu_s
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        return run.visit_count / wall_s, run.visit_count / cpu_s, peak_mb, appending(run, folder)


def appending(run, folder, frames=8):
    rows, group = run.frame_rows(0), zarr.create_group(Path(folder, "peer.zarr"))
    start_s = time.perf_counter()
    for name in rows.dtype.names:
        column = group.create_array(name, shape=(0,), dtype=rows.dtype[name], chunks=(2**16,))
        for _ in range(frames):
            column.append(rows[name])
    return frames * len(rows) / (time.perf_counter() - start_s)


def main():
    for frames in (16, 64):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            rate, cpu_rate, peak_mb, peer = pool.apply(scan, [frames])
        print(
            f"{frames} frames of {SIDE}x{SIDE}: {rate:,.0f} visits a second ({cpu_rate:,.0f} a CPU "
            f"second), {rate / peer:.2f} of bare zarr's; peak memory {peak_mb:.0f} MB"
        )


if __name__ == "__main__":
    main()

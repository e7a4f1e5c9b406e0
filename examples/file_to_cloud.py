"""Turn a file in a format of your own into a point cloud.

The format here is binary, with a row, a column and an arrival time for each photon. The script
first makes such a file, of a plate at 2 m before a wall at 3 m. Leave that out to read your own.
"""

import numpy as np

import pimae

RECORD = np.dtype([("row", "<u2"), ("column", "<u2"), ("tick", "<u4")])
SHAPE, TICK_PS, METRES_PER_PS = (32, 32), 16, 1.499e-4  # half the speed of light


def make_up_a_file(path: str) -> None:
    rng = np.random.default_rng(0)
    range_m = np.full(SHAPE, 3.0)
    range_m[8:24, 8:24] = 2.0
    records = np.empty(20_000, RECORD)
    records["row"], records["column"] = rng.integers(SHAPE, size=(len(records), 2)).T
    times_ps = rng.normal(range_m[records["row"], records["column"]] / METRES_PER_PS, 100)
    records["tick"] = np.round(times_ps / TICK_PS)
    records.tofile(path)


make_up_a_file("photons.bin")

# pimae takes the counts as a picture, and the arrival times pixel after pixel in row order.
photons = np.sort(np.fromfile("photons.bin", RECORD), order=["row", "column"])
counts = np.zeros(SHAPE, int)
np.add.at(counts, (photons["row"], photons["column"]), 1)
np.savez("photons.npz", counts=counts, times=photons["tick"])

run = pimae.import_scan("photons.npz", "photons.zarr", tick_ps=TICK_PS, field_deg=10)
depth_m = pimae.reconstruct(run).reconstruction().depth_m
print(f"The centre is {depth_m[16, 16]:.3f} m away, and the corner {depth_m[0, 0]:.3f} m.")
print("saved", pimae.export(run, "cloud.ply"))

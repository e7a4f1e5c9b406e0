"""What one point costs in the acquisition loop, storage included, beside bluesky's RunEngine.

Both drive devices that answer at once. Needs `pip install bluesky ophyd`.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
from bluesky import RunEngine
from bluesky.plans import list_scan
from ophyd import sim as ophyd_devices

import pimae

RIG = """
[scanner]
driver = "{scanner}"
limit = 0.5
settle_ms = 0
{scanner_keys}
[detector]
driver = "{detector}"
max_rate_hz = 1e12
{detector_keys}
"""


class Instant:
    """Scanner and detector in one, like ophyd's simulated devices but without their events."""

    def open(self):
        return "instant"

    def move_to(self, x, y):
        self.position = x, y

    def set_dwell(self, dwell_s):
        return dwell_s

    def count(self):
        return 7

    def close(self):
        self.position = None


def cost_ms(job, points):
    """Wall and CPU time a point, start-up and closing included."""
    start = time.perf_counter(), time.process_time()
    job()
    return (np.array([time.perf_counter(), time.process_time()]) - start) / points * 1e3


def ours(side, emulate=False, **rig):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "rig.toml").write_text(RIG.format(**rig))
        options = {"rig": Path(folder, "rig.toml"), "emulate": emulate, "dwell_s": 1e-4}
        pimae.acquire(Path(folder, "warm.zarr"), size=4, **options)
        return cost_ms(
            lambda: pimae.acquire(
                Path(folder, "run.zarr"), pattern="random75", size=side, **options
            ),
            side**2 // 4,
        )


def main():
    x, y = np.random.default_rng(0).uniform(-1, 1, (2, 1024)).tolist()
    engine = RunEngine()
    theirs = cost_ms(
        lambda: engine(
            list_scan([ophyd_devices.det], ophyd_devices.motor1, x, ophyd_devices.motor2, y)
        ),
        len(x),
    )
    driver = f"{Path(__file__).as_posix()}:Instant"
    rows = {
        "bluesky list_scan, storing nothing": theirs,
        "pimae, storing": ours(
            256, scanner=driver, detector=driver, scanner_keys="", detector_keys=""
        ),
        "pimae over two sockets, with both emulators": ours(
            64,
            emulate=True,
            scanner="keysight-33500b",
            scanner_keys=(
                'address = ""\nvolts_per_degree = 1\nmax_angle_deg = 10\nmax_slew_per_s = 1e6'
            ),
            detector="keysight-53220a",
            detector_keys='address = ""\nthreshold_v = 1',
        ),
    }
    for name, (wall_ms, cpu_ms) in rows.items():
        print(
            f"{name:<45}{wall_ms:7.3f} ms a point, {cpu_ms:.3f} ms of CPU: "
            f"{cpu_ms / theirs[1]:.3f} of bluesky's"
        )


if __name__ == "__main__":
    main()

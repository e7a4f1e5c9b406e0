"""Scans on the emulated NI rig, and the decoding of a tagger's records beside ptufile."""

import io
import tempfile
import time
from pathlib import Path

import numpy as np
import ptufile

import pimae
from pimae.core import tttr
from pimae.instrument.drivers.picoquant import decode_t3
from pimae.instrument.executors.markers import Gates
from pimae.reconstruction.metrics import psnr_db

RIG = """
[scanner]
driver = "ni-daq"
address = "Dev1/ao0:1"
volts_per_degree = 0.8
max_angle_deg = 10
limit = 0.5
max_slew_per_s = 400
[detector]
driver = "ni-counter"
address = "Dev1/ctr0"
terminal = "/Dev1/PFI8"
max_rate_hz = 1e9
[shutter]
driver = "ni-line"
address = "Dev1/port0/line0"
"""
MIRROR = {"mirror_lag_s": 3e-4}
NOISELESS = {
    "signal_rate_hz": 1e8,
    "speckle_shape": 0,
    "dead_time_s": 0,
    "afterpulse_probability": 0,
}
RECORDS, CHUNK, PHOTONS_A_PIXEL = 2**23, 2**17, 200


def added_blur_px(run):
    """The RMS blur along the rows, beyond the spot's own, that best explains the counts."""
    counts, truth = run.frame().counts, run.truth()["intensity"]
    bend = np.diff(truth, 2, axis=1)
    variance = 2 * (bend * (counts - truth)[:, 1:-1]).sum() / (bend**2).sum()
    return np.sqrt(max(variance, 0))


def scans(folder):
    (rig := folder / "rig.toml").write_text(RIG)
    bench = {"rig": rig, "emulate": True, "seed": 0}
    known = pimae.calibrate("lag", folder / "lag.json", simulator=MIRROR, **bench)
    print(
        f"a lag of 300 us is measured as {(known.mirror_lag_s + known.mirror_delay_s) * 1e6:.1f} us"
    )
    print("| Scan of 128x128 | Counting | Idle a pixel | PSNR | Added blur |\n|-|-|-|-|-|")
    for index, (pattern, dwell_s, calibration, bright) in enumerate(
        [
            ("random90", 1e-3, None, False),
            ("raster", 2e-4, known, False),
            ("flying", 2e-4, known, False),
            ("raster", 2e-4, known, True),
            ("flying", 2e-4, known, True),
            ("flying", 2e-4, None, True),
            ("flying", 2e-5, known, True),
        ]
    ):
        run = pimae.acquire(
            folder / f"{index}.zarr",
            pattern=pattern,
            size=128,
            dwell_s=dwell_s,
            scene="chart",
            calibration=calibration,
            simulator=MIRROR | NOISELESS if bright else MIRROR,
            **bench,
        )
        visits, whole = run.visits, pattern != "random90"
        counting_s, bench_s = visits["dwell_s"].sum(), visits["time_s"][-1]
        name = f"{pattern}, {dwell_s * 1e6:g} us" + ", bright" * bright
        psnr = f"{psnr_db(run.frame().counts, run.truth()['intensity']):.1f} dB" if whole else ""
        print(
            f"| {name}{'' if calibration else ', not calibrated'} | {counting_s / bench_s:.0%} "
            f"| {(bench_s - counting_s) / len(visits) * 1e3:.3f} ms | {psnr} "
            f"| {f'{added_blur_px(run):.2f} px' if bright else ''} |"
        )


def decoding():
    rng = np.random.default_rng(0)
    syncs = np.cumsum(rng.geometric(1 / 40, RECORDS))
    fields = rng.normal(2000, 30, RECORDS).astype(np.int64) << 10
    fields[::PHOTONS_A_PIXEL] = 0x41 << 25
    chunks = np.array_split(tttr.encode(syncs, fields, 0), RECORDS // CHUNK)
    file = io.BytesIO()
    ptufile.imwrite(
        file, np.ones((1, 1, 2), np.uint8), 1e-8, 1e-9, record_type=ptufile.PtuRecordType.GenericT3
    )
    file.seek(0)
    reader = ptufile.PtuFile(file)

    def ours(cut, timing=False):
        gates, wraps = Gates(np.full(RECORDS // PHOTONS_A_PIXEL, 2**40)), 0
        for chunk in chunks:
            tags, wraps = decode_t3(chunk, [0], 1, wraps)
            if cut:
                gates.add(tags if timing else tags._replace(ticks=None))
        return gates.histograms.columns()

    jobs = {
        "ptufile, decoding": lambda: [len(reader.decode_records(chunk)) for chunk in chunks],
        "pimae, decoding": lambda: ours(False),
        "pimae, decoding and counts for each pixel": lambda: ours(True),
        "pimae, decoding and histograms for each pixel": lambda: ours(True, True),
    }
    print("| T3 records | Million a second |\n|-|-|")
    for name, job in jobs.items():
        times_s = []
        for _ in range(3):
            start_s = time.process_time()
            job()
            times_s.append(time.process_time() - start_s)
        print(f"| {name} | {sum(map(len, chunks)) / min(times_s) / 1e6:.0f} |")


if __name__ == "__main__":
    decoding()
    with tempfile.TemporaryDirectory() as scratch:
        scans(Path(scratch))

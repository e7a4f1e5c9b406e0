"""How fast raw time tags are stored, exported, imported and cut, beside ptufile's decoding.

Times are those of the processor, summed over all threads, so they hold on a busy machine.
"""

import tempfile
import threading
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import ptufile

import pimae
from pimae.core.store import RunWriter, create_run
from pimae.instrument.executors.markers import Tagger
from pimae.sim.emulators.picoquant import Harp
from pimae.sim.emulators.swabian import TimeTagger
from pimae.sim.emulators.tagging import EmulatedTagger

RIG = """
[scanner]
driver = "ni-daq"
address = "Dev1/ao0:1"
volts_per_degree = 0.8
max_angle_deg = 10
limit = 0.5
max_slew_per_s = 400
pixel_marker = "Dev1/port0/line1"
[detector]
channel = [1, 4]
laser_period_ns = 25
max_rate_hz = 1e9
"""
TAGGERS = {
    "MultiHarp": 'driver = "picoquant"\nmodel = "multiharp"\nmarker_v = 2.5\n'
    "threshold_v = -0.1\nsync_threshold_v = -0.1",
    "Time Tagger": 'driver = "swabian"\nmarker_v = 0.8',
}
# Daylight fills a new bin with nearly every photon, which is the hardest case for the store.
LIGHT = {"signal_rate_hz": 2e6, "background_rate_hz": 9e6, "dead_time_s": 1e-8}
SCAN = {"pattern": "flying", "size": 48, "dwell_s": 2e-4, "frames": 5, "scene": "wall", "seed": 0}


class Stopwatch:
    """The time that threads spend in some methods."""

    def __init__(self, *methods):
        self.spent_s, self._inside = 0.0, threading.local()
        for kind, name in methods:
            setattr(kind, name, self._timed(getattr(kind, name)))

    def _timed(self, method):
        def timed(*given):
            if vars(self._inside):
                return method(*given)
            self._inside.since_s = time.thread_time()
            try:
                return method(*given)
            finally:
                self.spent_s += time.thread_time() - vars(self._inside).pop("since_s")

        return timed


def cpu_s(job):
    start_s = time.process_time()
    job()
    return time.process_time() - start_s


def scans(folder):
    """Without the time in which the emulators make photons, as real taggers get those for free."""
    streams = (Harp, "_records"), (TimeTagger, "getData")
    emulating = Stopwatch(*streams, (EmulatedTagger, "_hear"))
    waiting, draining = Stopwatch(*streams), Stopwatch((Tagger, "drain"))
    for name, keys in TAGGERS.items():
        (rig := folder / "rig.toml").write_text(RIG + keys)
        acquire = partial(pimae.acquire, rig=rig, emulate=True, simulator=LIGHT, keep_tags=True)
        acquire(folder / f"warm {name}.zarr", size=4)
        emulating.spent_s = waiting.spent_s = draining.spent_s = 0
        whole_s = cpu_s(partial(acquire, path := folder / f"{name}.zarr", **SCAN))
        photons = pimae.Run(path).totals.counts
        yield f"Following a {name}'s stream", photons / (draining.spent_s - waiting.spent_s)
        yield f"All of `acquire` on a {name}", photons / (whole_s - emulating.spent_s)


def storing(run, path):
    """As a scan does it: commit by commit, each flushed to the disk."""
    create_run(path, run.header)
    spent_s = wall_s = 0
    with RunWriter.recording(path) as writer:
        for index in range(run.header.frames):
            visits = replace(run.frame_visits(index), time_tags=run.time_tags(index))
            start_s = time.perf_counter()
            spent_s += cpu_s(partial(writer.commit, visits))
            wall_s += time.perf_counter() - start_s
    yield "Storing tags and histograms", run.totals.counts / spent_s
    yield "The same by the clock, with the disk's waits", run.totals.counts / wall_s


def decode(path):
    with ptufile.PtuFile(path) as file:
        return len(file.decode_records(file.read_records()))


def main(folder):
    rates = dict(scans(folder))
    run, ptu = pimae.Run(folder / "MultiHarp.zarr"), folder / "tags.ptu"
    rates |= storing(run, folder / "stored.zarr")
    photons = run.totals.counts
    jobs = {
        "`export` to PTU": partial(pimae.export, run, ptu),
        "`import --keep-tags` of that": partial(
            pimae.import_scan, ptu, folder / "back.zarr", keep_tags=True, keep_frames=True
        ),
        "`cut --share 0.5`": partial(pimae.cut, run, folder / "half.zarr", share=0.5),
    }
    rates |= {name: photons / cpu_s(job) for name, job in jobs.items()}
    peer = photons / min(cpu_s(partial(decode, ptu)) for _ in range(3))
    size = sum(file.stat().st_size for file in run.path.rglob("*") if file.is_file())
    rate_hz = photons / run.visits["dwell_s"].sum()
    print(f"{photons:,.0f} photons, at {rate_hz:,.0f} a second, in {size / photons:.1f} bytes each")
    print("| Job | Million photons a second | Time, against ptufile's |\n|-|-|-|")
    for name, rate in {"ptufile, reading and decoding": peer, **rates}.items():
        print(f"| {name} | {rate / 1e6:.1f} | {peer / rate:.1f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))

"""Adaptive against fixed patterns at equal bench time, and what planning costs.

With a file name, it saves the README's picture there instead.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.cbook import get_sample_data
from matplotlib.figure import Figure
from PIL import Image, ImageOps
from skimage import data

import pimae
from pimae.core.pattern import Pattern
from pimae.core.settings import ScanSettings
from pimae.reconstruction.metrics import psnr_db
from pimae.reports import figures
from pimae.reports.summaries import bench_seconds
from pimae.scan.recording import Recording
from pimae.studies.comparison import Comparison, verdicts


def planning_share(folder):
    settings = ScanSettings(Pattern("adaptive", 90), (256, 256), scene="clutter")
    recording = Recording(settings)
    recording.start(path := folder / "planning.zarr")
    scan_s = bench_seconds(pimae.Run(path))
    print(
        f"256x256 at 10 ms: planning {recording.planning_s:.1f} s, "
        f"{recording.planning_s / scan_s:.1%} of the {scan_s:.0f} s scan"
    )


def seconds_saved(folder):
    base, scenes = ScanSettings(shape=(128, 128)), {}
    portrait = Image.open(get_sample_data("grace_hopper.jpg"))  # neither was trained on
    motorcycle = Image.fromarray(data.stereo_motorcycle()[0])
    for name, picture in (("portrait", portrait), ("motorcycle", motorcycle)):
        ImageOps.fit(picture, (512, 512)).save(path := folder / f"{name}.png")
        scenes[name] = replace(base, scene=str(path))
    for name, settings in {
        **scenes,
        "solids, depth": replace(base, scene="solids", timing=True),
    }.items():
        results = list(Comparison(settings).results((95, 90, 75), seeds=2))
        print(f"\n{name}")
        for result in results:
            print(
                f"  {result.strategy:<25}{result.masked_percent}%{result.bench_s:7.1f} "
                f"s{result.network:7.2f}{result.classical:7.2f}"
            )
        print(*verdicts(results, settings.timing), sep="\n", flush=True)


def picture(folder, path):
    figure = Figure((10.5, 4.2), layout="constrained")
    panels = figure.subplots(2, 4)
    cases = [
        ("random90", "biharmonic"),
        ("random90", "pimae"),
        ("adaptive90", "pimae"),
        ("raster", None),
    ]
    for (above, below), (pattern, method) in zip(panels.T, cases, strict=True):
        run = pimae.acquire(
            folder / f"{pattern}-{method}.zarr",
            pattern=pattern,
            size=(64, 96),
            scene="text:R8",
            seed=0,
        )
        frame, truth = run.frame(), run.truth()["intensity"]
        scale = {"vmin": 0, "vmax": 1.15 * truth.max()}
        figures.show(
            above,
            np.where(frame.mask, frame.counts, np.nan),
            f"{pattern}: {bench_seconds(run):.0f} s",
            **scale,
        )
        filled = pimae.fill(frame.counts, frame.mask, method=method).intensity if method else truth
        figures.show(
            below,
            filled,
            f"{method}: {psnr_db(filled, truth):.1f} dB" if method else "truth",
            **scale,
        )
    panels[0, 0].set_ylabel("measured")
    panels[1, 0].set_ylabel("filled in")
    figures.save(figure, path)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1:]:
            picture(Path(scratch), Path(sys.argv[1]))
        else:
            planning_share(Path(scratch))
            seconds_saved(Path(scratch))

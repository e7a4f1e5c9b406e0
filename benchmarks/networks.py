"""The intensity networks side by side, on pictures that none of them trained on.

Name weights files to add them to the table. `--cut FILE` only saves the shipped weights without
their Transformer.
"""

import sys
import time
from itertools import product
from pathlib import Path

import numpy as np
from matplotlib.cbook import get_sample_data
from PIL import Image
from skimage import color, data, transform

import pimae
from pimae.core.pattern import Pattern
from pimae.reconstruction.intensity.network import Design, IntensityModel
from pimae.reconstruction.learning.weights import load_tensors, save_tensors, shipped
from pimae.reconstruction.metrics import psnr_db, silhouette_iou
from pimae.reconstruction.pipeline import Pipeline
from pimae.scanpatterns.layout import PatternLayout
from pimae.sim.random_scenes import target
from pimae.sim.textures import patterned_wall

SHAPE = (96, 128)
SPECKLE_SHAPE = 30


def photographs():
    portrait = np.asarray(Image.open(get_sample_data("grace_hopper.jpg")))
    others = data.page(), data.moon(), data.immunohistochemistry()
    for picture in (portrait, data.stereo_motorcycle()[0], *others):
        picture = transform.resize(color.rgb2gray(picture) if picture.ndim == 3 else picture, SHAPE)
        yield picture / picture.mean()


def scanned(rng, rate, pattern, speckle_shape=None):
    speckle = rng.gamma(speckle_shape, 1 / speckle_shape, rate.shape) if speckle_shape else 1
    mask = PatternLayout.of(Pattern.parse(pattern), rate.shape).mask(rng)
    return pimae.Frame(rng.poisson(rate * speckle), mask), rate


def columns():
    """Each column's measure and scans."""
    rng, pictures = np.random.default_rng(0), list(photographs())
    sparse = product(pictures, ("random75", "random90"), (9, 200))
    full = product(pictures, (2, 30), (None, SPECKLE_SHAPE))
    letters = [100 * (target(rng, 32, cut_out=True) + 0.03) for _ in range(300)]
    walls = [patterned_wall(rng, 64) for _ in range(24)]
    return {
        "sparse, dB": (psnr_db, [scanned(rng, each * n, name) for each, name, n in sparse]),
        "raster, dB": (psnr_db, [scanned(rng, each * n, "raster", k) for each, n, k in full]),
        "repeats, dB": (psnr_db, [scanned(rng, 50 * each, "random75") for each in walls]),
        "letters, IoU": (silhouette_iou, [scanned(rng, each, "random90", 10) for each in letters]),
    }


def save_without_transformer(path):
    """The shipped weights with their Transformer cut out, to train a rival from."""
    weights = load_tensors(shipped("intensity"), "intensity")
    for size in weights.header["architecture"]["iterations"]:
        size["encoder_depth"] = 0
    names = IntensityModel(Design.from_json(weights.header["architecture"])).state_dict()
    save_tensors(path, {name: weights.tensors[name] for name in names}, weights.header)


def main(extra):
    table = columns()
    pipelines = {
        "fast": Pipeline(device="cpu", thorough=False),
        "best": Pipeline(device="cpu", thorough=True),
        "biharmonic": Pipeline("biharmonic"),
        "smooth": Pipeline("smooth"),
    }
    pipelines |= {path.name: Pipeline(weights=path, device="cpu") for path in extra}
    print(f"{'':30}", *(f"{name:>14}" for name in (*table, "CPU time, s")))
    for name, pipeline in pipelines.items():
        print(f"{name:30}", *row(pipeline, table), flush=True)


def row(pipeline, table):
    start_s = time.process_time()
    for measure, scans in table.values():
        frames, truths = zip(*scans, strict=True)
        pictures = [result.intensity for result in pipeline(frames)]
        yield f"{np.mean(list(map(measure, pictures, truths))):14.3f}"
    yield f"{time.process_time() - start_s:14.1f}"


if __name__ == "__main__":
    if sys.argv[1:2] == ["--cut"]:
        save_without_transformer(Path(sys.argv[2]))
    else:
        main(list(map(Path, sys.argv[1:])))

"""Starved depth on generated families that the networks were not trained on.

They are ray-traced tables and still lifes, painted with photographs, and some before a bright sky.
Each is scanned at several levels of light and under several masks. The rival is pimae's classical
method. Any arguments are weights to try in place of the shipped ones.
"""

import sys
from pathlib import Path

import numpy as np
from skimage import color, data, transform

import pimae
from pimae.core.frame import Photons
from pimae.core.units import METRES_PER_PS
from pimae.reconstruction.pipeline import Pipeline
from pimae.sim.scene import View
from pimae.sim.scenes import built_in

SIDE_PX, BINS, TICK_PS, SIGMA_PS = 128, 1000, 64, 110
LEVELS = (
    (10, 2, 1),
    (2, 10, 1),
    (2, 50, 1),
    (1, 100, 1),
    (8, 200, 0.25),
    (10, 10, 0.25),
    (5, 3, 0.1),
)
"""Signal and background photons in a scanned pixel, and the share that is scanned."""
PAINTS = data.coffee, data.astronaut, data.chelsea, data.rocket, data.camera, data.brick


def scene(number):
    """Depth in metres, NaN for sky, and reflectivity."""
    family, view = ("tabletop", "solids")[number % 2], View((SIDE_PX,) * 2, 0.004)
    seen = built_in(family, view, np.random.default_rng(number))
    step = len(seen.range_m) // SIDE_PX
    centres = np.s_[step // 2 :: step, step // 2 :: step]
    depth_m, tone = seen.range_m[centres], seen.reflectivity[centres]
    paint = PAINTS[number % len(PAINTS)]()
    paint = transform.resize(color.rgb2gray(paint) if paint.ndim == 3 else paint, tone.shape)
    depth_m = 2 + 0.7 * (depth_m - np.nanmin(depth_m)) / (np.nanmax(depth_m) - np.nanmin(depth_m))
    if number >= 6:
        depth_m[depth_m > np.nanquantile(depth_m, 0.6)] = np.nan
    return depth_m, tone**0.7 * (0.15 + paint)


def scan(depth_m, tone, level, seed):
    (signal, background, share), rng = level, np.random.default_rng(seed)
    patch_px = 1 + seed % 2
    mask = (rng.random((SIDE_PX // patch_px,) * 2) < share).repeat(patch_px, 0).repeat(patch_px, 1)
    echo = np.nan_to_num(tone / depth_m**2)
    ambient = np.where(np.isnan(depth_m), tone.max(), tone)
    lit, stray = (
        np.arange(mask.size).repeat(rng.poisson(photons * mask * each / each.mean()).ravel())
        for photons, each in ((signal, echo), (background, ambient if seed % 3 else ambient**0))
    )
    ticks = rng.normal(depth_m.ravel()[lit] / METRES_PER_PS, SIGMA_PS) / TICK_PS
    pixel = np.r_[lit, stray]
    tick = np.r_[ticks.round().astype(int), rng.integers(BINS, size=len(stray))]
    photons = Photons(pixel, tick, np.ones_like(tick), pimae.Timebase(TICK_PS, None, SIGMA_PS))
    counts = np.bincount(pixel, minlength=mask.size).reshape(mask.shape)
    return pimae.Frame(counts, mask, photons=photons.summed())


def scores(pipeline, cases):
    """For each level: RMS and mean error in mm, and the shares missed, covered and invented."""
    rows = []
    for depth_m, frame in cases:
        result, surface = pipeline([frame])[0], np.isfinite(depth_m)
        miss = np.abs(result.depth_m - depth_m)[surface]
        invented = np.isfinite(result.depth_m[~surface]).sum() / surface.size
        cover = np.mean(miss < 1.645 * result.depth_std_m[surface])
        rows.append(
            [np.sqrt(np.nanmean(miss**2)), np.nanmean(miss), np.isnan(miss).mean(), cover, invented]
        )
    rows = np.reshape(rows, (-1, len(LEVELS), 5))
    return np.c_[1000 * np.exp(np.log(rows[..., :2]).mean(0)), rows[..., 2:].mean(0)]


def all_cases(scenes=8):
    return [
        (depth_m, scan(depth_m, tone, level, 7 * number + index))
        for number, (depth_m, tone) in enumerate(map(scene, range(scenes)))
        for index, level in enumerate(LEVELS)
    ]


def report(name, table):
    rms_mm, mean_mm = np.exp(np.log(table[:, :2]).mean(0))
    print(f"{name}: RMS {rms_mm:.2f} mm, mean {mean_mm:.2f} mm")
    for (signal, background, share), (rms, mean, missed, cover, invented) in zip(
        LEVELS, table, strict=True
    ):
        print(
            f"  {signal}:{background}, {share:.0%} scanned: RMS {rms:.1f}, mean {mean:.1f}; "
            f"{missed:.1%} missed, {invented:.1%} invented, bars cover {cover:.0%}"
        )


if __name__ == "__main__":
    cases = all_cases()
    report("classical", scores(Pipeline("nearest"), cases))
    for weights in sys.argv[1:] or [None]:
        pipeline = Pipeline(depth_weights=weights and Path(weights), device="cpu", thorough=False)
        report(weights or "network", scores(pipeline, cases))

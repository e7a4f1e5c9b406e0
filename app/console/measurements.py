"""Numbers from a frame: a region's means and returns, a line's profile, and the 3D points."""

import math
from typing import Any

import numpy as np

from pimae.console.frame_views import FrameView
from pimae.console.histograms import photons_of
from pimae.core.errors import InputError
from pimae.core.frame import window
from pimae.core.layers import INTENSITY
from pimae.core.reconstruction import Reconstruction
from pimae.core.returns import Returns
from pimae.reconstruction.points.back_projection import back_project
from pimae.reconstruction.points.run_geometry import beam_tangents
from pimae.scanpatterns.layout import Region

_MOST_POINTS, _MOST_STEPS = 40_000, 2**15


def _listed(values: np.ndarray) -> list[float | None]:
    """JSON has no NaN."""
    return [float(f"{value:.6g}") if math.isfinite(value) else None for value in values.tolist()]


def _range(view: FrameView, region: Region) -> list[float] | None:
    """The mean depth and its bar. Inferred pixels repeat measured ones, so only those count."""
    result = view.result().pictures
    if "depth_m" not in result:
        return None
    depth_m, std_m = (result[name][window(region)] for name in ("depth_m", "depth_std_m"))
    if not (known := np.isfinite(depth_m + std_m)).any():
        return None
    measured = np.count_nonzero(known & view.measured().pictures["mask"][window(region)])
    variance = np.mean(std_m[known] ** 2, dtype=float) / max(1, measured)
    return [float(depth_m[known].mean(dtype=float)), math.sqrt(variance)]


def _returns(view: FrameView, region: Region) -> list[dict[str, float | None]]:
    """Those of a single pixel, nearest first."""
    if region[2:] != (1, 1) or not (returns := view.result().held.returns):
        return []
    rows = returns.rows[returns.rows["pixel"] == region[0] * view.run.header.shape[1] + region[1]]
    columns = "range_m", "std_m", "photons", "reflectivity"
    return [
        {name: float(row[name]) if np.isfinite(row[name]) else None for name in columns}
        for row in np.sort(rows, order="range_m")
    ]


def region_facts(view: FrameView, region: Region) -> dict[str, Any]:
    """A region's means, photons and area. Each surface counts as it faces the beam."""
    measured, result, means = view.measured().pictures, view.result().pictures, {}
    for name, picture in {**measured, **result}.items():
        if name != "mask" and (known := np.isfinite(part := picture[window(region)])).any():
            means[name] = float((part if known.all() else part[known]).mean(dtype=float))
    counts = (visits := view.visits(region)).rows["counts"]
    if view.gate and (photons := photons_of(view, visits)):
        counts = photons.count[view.gate.holds_photons(photons, view.calibration)]
    area_m2, pitch = None, view.run.header.tangent_per_px
    if pitch and "depth_m" in means:
        area_m2 = float(np.nansum((pitch * result["depth_m"][window(region)]) ** 2))
    return {
        "measured": int(np.count_nonzero(measured["mask"][window(region)])),
        "photons": int(counts.sum()),
        "means": means,
        "area_m2": area_m2,
        "range_m": _range(view, region),
        "returns": _returns(view, region),
    }


def profile(view: FrameView, start: list[float], end: list[float]) -> dict[str, Any]:
    """The pixels along a line, as they are: nothing is interpolated. It may leave the frame."""
    steps = min(round(np.abs(np.subtract(end, start)).max()) + 1, _MOST_STEPS)
    pixels = np.linspace(start, end, steps).round()
    inside = np.asarray(((pixels >= 0) & (pixels < view.run.header.shape)).all(1))
    place = tuple(np.where(inside[:, None], pixels, 0).astype(int).T)
    pictures = {**view.measured().pictures, **view.result().pictures}
    along = {
        name: _listed(np.where(inside, picture[place], np.nan))
        for name, picture in pictures.items()
    }
    return along | {"distance_px": _listed(np.linspace(0, math.dist(start, end), steps))}


def points(view: FrameView, result_name: str | None) -> dict[str, Any]:
    """The frame's 3D points as columns; for a large frame, an even sample of them."""
    if "depth_m" not in (pictures := view.result().pictures):
        raise InputError("there is no depth to draw points from yet")
    tangents, pitch = beam_tangents(view.run, result_name)
    step = math.ceil(math.sqrt(pictures["depth_m"].size / _MOST_POINTS))
    mask = view.measured().pictures["mask"]
    # Shifted from row to row, or the sample could miss every pixel of a coarse raster.
    down, across = (np.arange(0, side, step) for side in mask.shape)
    shifts = np.random.default_rng(0).integers(step, size=(2, len(down), len(across)))
    place = (
        np.minimum(down[:, None] + shifts[0], mask.shape[0] - 1),
        np.minimum(across + shifts[1], mask.shape[1] - 1),
    )
    sampled = np.full(mask.shape, -1, np.int32)
    sampled[place] = np.arange(place[0].size).reshape(place[0].shape)
    if returns := view.result().held.returns:
        returns = returns.renumbered(sampled)
    else:  # a running scan's preview keeps only pictures
        returns = Returns.from_pictures({name: each[place] for name, each in pictures.items()})
    sample = Reconstruction([INTENSITY.of(pictures["intensity"][place])], returns)
    cloud = back_project(sample, mask[place], tangents[place], pitch * step)
    columns = dict(zip("xyz", cloud.xyz.T, strict=True)) | {"measured": cloud.fields["measured"]}
    span_m = view.result().span("depth_m")[::2]
    return {name: _listed(column) for name, column in columns.items()} | {"span_m": span_m}

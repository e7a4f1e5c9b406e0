"""Pictures of runs and patterns. They use no pyplot, and so need no screen."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from pimae.core.errors import InputError
from pimae.core.files import new_path
from pimae.core.frame import Frame, Reconstruction
from pimae.core.store import Run
from pimae.files.exporting import beam_tangents
from pimae.formats.pictures import FIGURE_MARK
from pimae.reconstruction.depth.points import back_project
from pimae.reports.summaries import scores

PANEL_IN = 3.3
_UNKNOWN_COLOUR = "#c9d3de"
_MOST_DRAWN_PX = 1024
_MOST_DRAWN_POINTS = 30_000


def save(figure: Figure, path: Path) -> None:
    with new_path(path) as scratch:
        try:
            figure.savefig(
                scratch, dpi=110, metadata=FIGURE_MARK if path.suffix.lower() == ".png" else None
            )
        except ValueError as error:
            raise InputError(f"cannot save the figure {path}: {error}") from error


def show(
    axes: Any,
    picture: np.ndarray,
    title: str,
    unit: str | None = None,
    colours: str = "inferno",
    **scale: Any,
) -> None:
    """NaN, for unscanned or no surface, gets a colour that no value has."""
    step = -(-max(picture.shape) // _MOST_DRAWN_PX)
    colour_map = colormaps[colours].with_extremes(bad=_UNKNOWN_COLOUR)
    image = axes.imshow(picture[::step, ::step], colour_map, interpolation="nearest", **scale)
    axes.set(title=title, xticks=[], yticks=[])
    axes.title.set_fontsize(10)
    if unit:
        axes.figure.colorbar(image, ax=axes, label=unit, shrink=0.75).formatter.set_useOffset(False)


def span(values: np.ndarray, low: float = 1, high: float = 99) -> dict[str, Any]:
    finite = values[np.isfinite(values)]
    bottom, top = np.percentile(finite, [low, high]) if finite.size else (0, 1)
    return {"vmin": float(bottom), "vmax": float(max(top, bottom + 1e-6))}


def draw_intensity(
    figure: Any, frame: Frame, result: Reconstruction, method: str, truth: Mapping[str, np.ndarray]
) -> None:
    panels = figure.subplots(1, 5 if truth else 4)
    scale: dict[str, Any] = span(result.intensity, high=99.9) | {"vmin": 0}
    show(
        panels[0],
        frame.mask,
        f"Pattern: {frame.mask.mean():.1%} scanned",
        colours="gray_r",
        vmin=0,
        vmax=1,
    )
    show(panels[1], np.where(frame.mask, frame.counts, np.nan), "Measured counts", **scale)
    show(panels[2], result.intensity, f"Reconstruction ({method})", "counts", **scale)
    show(panels[3], result.intensity_std, "Standard deviation", "counts", "viridis", vmin=0)
    if truth:
        show(panels[4], truth["intensity"], f"Truth\n{scores(result, truth)['intensity']}", **scale)


def draw_points(axes: Any, xyz: np.ndarray, colours: Any, **style: Any) -> Any:
    """`colours` has one entry a point. A large cloud is thinned."""
    kept = np.random.default_rng(0).permutation(len(xyz))[:_MOST_DRAWN_POINTS]
    size = float(np.clip(12_000 / max(len(kept), 1), 0.4, 12))
    drawn = axes.scatter(
        *xyz[kept].T, c=np.asarray(colours)[kept], s=size, linewidths=0, depthshade=False, **style
    )
    axes.tick_params(labelsize=6, pad=-2)
    axes.locator_params(nbins=3)
    for name in "xyz":
        getattr(axes, f"set_{name}label")(name, labelpad=-8, fontsize=8)
    if len(xyz):
        extent = np.ptp(xyz, axis=0) + 1e-9
        axes.set_box_aspect(np.clip(extent / extent.max(), 0.25, 1))
    return drawn


def _draw_depth(
    figure: Any,
    run: Run,
    name: str,
    frame: Frame,
    result: Reconstruction,
    truth: Mapping[str, np.ndarray],
) -> None:
    assert result.depth_m is not None and result.depth_std_m is not None  # noqa: PT018
    scale = span(result.depth_m, 0.5, 99.5) | {"colours": "turbo"}
    panels = [
        (result.depth_m, "Depth", "m", scale),
        (
            1000 * result.depth_std_m,
            "Standard deviation",
            "mm",
            span(1000 * result.depth_std_m, 0) | {"colours": "viridis"},
        ),
    ]
    if result.second_depth_m is not None and np.isfinite(result.second_depth_m).mean() > 0.2:
        panels.append(
            (
                result.second_depth_m,
                "Second return",
                "m",
                span(result.second_depth_m, 5, 95) | {"colours": "turbo"},
            )
        )
    if truth:
        panels.append((truth["depth_m"], f"Truth\n{scores(result, truth)['depth_m']}", "m", scale))
    for number, (picture, title, unit, style) in enumerate(panels, 1):
        show(figure.add_subplot(1, len(panels) + 1, number), picture, title, unit, **style)
    xyz = back_project(result, frame.mask, *beam_tangents(run, name)).xyz
    range_m = np.linalg.norm(xyz, axis=1)
    low, high = span(range_m, 0.5, 99.5).values()
    xyz = xyz[np.abs(range_m - (low + high) / 2) <= high - low]  # a stray would shrink the view
    axes = figure.add_subplot(1, len(panels) + 1, len(panels) + 1, projection="3d")
    draw_points(
        axes, xyz, np.linalg.norm(xyz, axis=1), cmap="turbo", vmin=scale["vmin"], vmax=scale["vmax"]
    )
    axes.view_init(18, -62)
    axes.set_title("Points (m)", fontsize=10)


def run_figure(run: Run, name: str, index: int) -> Figure:
    frame, result, truth = run.frame(index), run.reconstruction(index, name), run.truth()
    rows = 1 if result.depth_m is None else 2
    figure = Figure((PANEL_IN * (5 if truth else 4) * 0.95, PANEL_IN * rows), layout="constrained")
    parts = figure.subfigures(rows, 1, squeeze=False)[:, 0]
    draw_intensity(parts[0], frame, result, run.reconstructions()[name]["method"], truth)
    if rows == 2:
        _draw_depth(parts[1], run, name, frame, result, truth)
    if run.header.frames > 1:
        figure.suptitle(f"Frame {index} of {run.header.frames}, counted from 0", fontsize=10)
    return figure


def pattern_figure(mask: np.ndarray, pixels: np.ndarray, title: str) -> Figure:
    figure = Figure((5.5, 5.7), layout="constrained")
    axes = figure.subplots()
    show(axes, mask, title, colours="gray_r", vmin=0, vmax=1.3)
    if len(pixels) <= 5000 and max(mask.shape) <= _MOST_DRAWN_PX:
        axes.plot(*pixels.T[::-1], color="tab:orange", linewidth=1)
        axes.plot(*pixels[0, ::-1], "o", color="tab:green")
    return figure

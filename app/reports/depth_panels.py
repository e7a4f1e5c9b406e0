"""The part of a run's figure that shows depth."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pimae.core.calibration import Calibration
from pimae.core.frame import Frame, Reconstruction
from pimae.core.store import Run
from pimae.reconstruction.depth.gates import Gate, range_histogram
from pimae.reconstruction.depth.points import back_project
from pimae.reconstruction.run_points import beam_tangents
from pimae.reports.figures import draw_points, show, span
from pimae.reports.summaries import scores

_HISTOGRAM_SHARE = 0.35
DEPTH_ROWS = 1.25 + _HISTOGRAM_SHARE
"""The height that `draw_depth` needs, in rows of pictures."""


def _draw_histogram(axes: Any, run: Run, name: str, frame: Frame) -> None:
    """With the gates of all the run's results, of which the one shown is the darkest."""
    stored = run.reconstructions()
    if frame.photons is not None and len(frame.photons.tick):
        calibration = Calibration.from_json(stored[name]["calibration"])
        axes.stairs(*range_histogram(frame.photons, calibration), fill=True, color="0.35")
        axes.set(yscale="log", xlim=axes.get_xlim())
    shown = tuple(stored[name].get("gate_m") or ())
    for ends_m in {tuple(details.get("gate_m") or ()) for details in stored.values()} - {()}:
        label = f"gate {Gate(*ends_m)}" if ends_m == shown else None
        axes.axvspan(*ends_m, color="tab:orange", alpha=0.4 if label else 0.12, label=label)
    if shown:
        axes.legend(fontsize=8)
    axes.set(xlabel="Range (m)", ylabel="Photons")
    axes.locator_params("x", nbins=20)


def draw_depth(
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
    columns = len(panels) + 1
    grid = figure.add_gridspec(2, columns, height_ratios=(1, _HISTOGRAM_SHARE))
    _draw_histogram(figure.add_subplot(grid[1, :]), run, name, frame)
    for number, (picture, title, unit, style) in enumerate(panels):
        show(figure.add_subplot(grid[0, number]), picture, title, unit, **style)
    xyz = back_project(result, frame.mask, *beam_tangents(run, name)).xyz
    range_m = np.linalg.norm(xyz, axis=1)
    low, high = span(range_m, 0.5, 99.5).values()
    xyz = xyz[np.abs(range_m - (low + high) / 2) <= high - low]  # a stray would shrink the view
    axes = figure.add_subplot(grid[0, -1], projection="3d")
    draw_points(
        axes, xyz, np.linalg.norm(xyz, axis=1), cmap="turbo", vmin=scale["vmin"], vmax=scale["vmax"]
    )
    axes.view_init(18, -62)
    axes.set_title("Points (m)", fontsize=10)

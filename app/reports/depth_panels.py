"""The part of a run's figure that shows depth."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pimae.core.frame import Frame, Reconstruction
from pimae.core.store import Run
from pimae.reconstruction.depth.points import back_project
from pimae.reconstruction.run_points import beam_tangents
from pimae.reports.figures import draw_points, show, span
from pimae.reports.summaries import scores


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

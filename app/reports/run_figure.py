"""The figure of a reconstructed run."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pimae.core.frame import Frame, Reconstruction
from pimae.core.store import Run
from pimae.reports.depth_panels import draw_depth
from pimae.reports.figures import PANEL_IN, show, span
from pimae.reports.summaries import scores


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


def run_figure(run: Run, name: str, index: int) -> Figure:
    frame, result, truth = run.frame(index), run.reconstruction(index, name), run.truth()
    rows = 1 if result.depth_m is None else 2
    figure = Figure((PANEL_IN * (5 if truth else 4) * 0.95, PANEL_IN * rows), layout="constrained")
    parts = figure.subfigures(rows, 1, squeeze=False)[:, 0]
    draw_intensity(parts[0], frame, result, run.reconstructions()[name]["method"], truth)
    if rows == 2:
        draw_depth(parts[1], run, name, frame, result, truth)
    if run.header.frames > 1:
        figure.suptitle(f"Frame {index} of {run.header.frames}, counted from 0", fontsize=10)
    return figure

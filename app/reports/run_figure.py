"""The figure of a reconstructed run."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from pimae.core.calibration import Calibration
from pimae.core.frame import Frame, Reconstruction
from pimae.core.store import Run
from pimae.reconstruction.depth.gates import Gate
from pimae.reports.depth_panels import DEPTH_ROWS, draw_depth
from pimae.reports.figures import PANEL_IN, show, span
from pimae.reports.summaries import scores


def _draw_exposure(axes: Any, frame: Frame) -> None:
    """The pattern alone, where every scanned pixel had the same time."""
    scanned, dwells = f"{frame.mask.mean():.1%} scanned", frame.dwells[frame.mask]
    if frame.exposure_s is None or not len(dwells) or dwells.max() < 1.01 * dwells.min():
        show(axes, frame.mask, f"Pattern: {scanned}", colours="gray_r", vmin=0, vmax=1)
    else:
        exposure_ms = np.where(frame.mask, 1000 * frame.exposure_s, np.nan)
        least_ms, most_ms = span(exposure_ms, 0.5, 99.5).values()
        scale = LogNorm(least_ms, max(most_ms, 3 * least_ms))
        show(axes, exposure_ms, f"Exposure: {scanned}", "ms", "cividis", norm=scale)


def draw_intensity(
    figure: Any, frame: Frame, result: Reconstruction, method: str, truth: Mapping[str, np.ndarray]
) -> None:
    panels = figure.subplots(1, 5 if truth else 4)
    scale: dict[str, Any] = span(result.intensity, high=99.9) | {"vmin": 0}
    _draw_exposure(panels[0], frame)
    measured = np.where(frame.mask, frame.counts_per_dwell, np.nan)
    show(panels[1], measured, "Measured counts in one dwell", **scale)
    show(panels[2], result.intensity, f"Reconstruction ({method})", "counts", **scale)
    show(panels[3], result.intensity_std, "Standard deviation", "counts", "viridis", vmin=0)
    if truth:
        show(panels[4], truth["intensity"], f"Truth\n{scores(result, truth)['intensity']}", **scale)


def _draw_whereabouts(axes: Any, run: Run) -> None:
    """A zoom's box on the run that it looks into."""
    inputs = run.inputs()
    show(axes, inputs["overview"], "Where the zoom lies", **span(inputs["overview"], 0, 99.9))
    top, left, height, width = inputs["overview_box"]
    axes.add_patch(Rectangle((left - 0.5, top - 0.5), width, height, fill=False, color="cyan"))


def run_figure(run: Run, name: str, index: int) -> Figure:
    frame, result, truth = run.frame(index), run.reconstruction(index, name), run.truth(index)
    details, shown = run.reconstructions()[name], frame
    if gate_m := details.get("gate_m"):
        shown = Gate(*gate_m).counted(frame, frame, Calibration.from_json(details["calibration"]))
        truth = {}  # which knows no gate
    heights = [1.0] if result.depth_m is None else [1, DEPTH_ROWS]
    widths = [5.0 if truth else 4.0] + [0.8] * bool(run.header.settings.get("zoom"))
    figure = Figure((0.95 * PANEL_IN * sum(widths), PANEL_IN * sum(heights)), layout="constrained")
    places = figure.add_gridspec(
        len(heights), len(widths), height_ratios=heights, width_ratios=widths
    )
    draw_intensity(figure.add_subfigure(places[0, 0]), shown, result, details["method"], truth)
    if len(widths) > 1:
        _draw_whereabouts(figure.add_subfigure(places[0, 1]).subplots(), run)
    if result.depth_m is not None:
        draw_depth(figure.add_subfigure(places[1, :]), run, name, frame, result, truth)
    if run.header.frames > 1:
        figure.suptitle(f"Frame {index} of {run.header.frames}, counted from 0", fontsize=10)
    return figure

"""The parts of a run's figure that are no pictures: photons by range, and points."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pimae.core.calibration import Calibration
from pimae.core.frame import Frame
from pimae.core.store import Run
from pimae.reconstruction.depth.gates import Gate, range_histogram
from pimae.reports.figures import FONT_PT, draw_points, span


def _aligning(calibration: Calibration, details: Mapping[str, Any]) -> Calibration:
    """With the delays between the channels that the result used."""
    channels = details.get("assumed", {}).get("channels", [{}])
    zero_ps = calibration.time_zero_ps or 0
    return calibration.with_channels(
        [{"time_zero_ps": zero_ps + each.get("delay_ps", 0)} for each in channels]
    )


def draw_histogram(axes: Any, run: Run, name: str | None, frame: Frame) -> None:
    """Plot photons against range, and shade every result's gate. The one shown is the darkest."""
    stored = run.reconstructions()
    details = stored[name] if name else {}
    if frame.photons is not None and len(frame.photons.tick):
        gate = Gate(*details["gate_m"]) if "gate_m" in details else None
        histogram = range_histogram(frame.photons, _aligning(run.calibration(name), details), gate)
        axes.stairs(*histogram, fill=True, color="0.35")
        axes.set(yscale="log", xlim=axes.get_xlim())
    shown = tuple(details.get("gate_m") or ())
    for ends_m in {tuple(each.get("gate_m") or ()) for each in stored.values()} - {()}:
        label = f"gate {Gate(*ends_m)}" if ends_m == shown else None
        axes.axvspan(*ends_m, color="C1", alpha=0.4 if label else 0.12, label=label, zorder=0)
    if shown:
        axes.legend(fontsize=FONT_PT)
    relative = run.calibration(name).time_zero_ps is None
    axes.set(xlabel="Relative range (m)" if relative else "Range (m)", ylabel="Photons")


def draw_surface(axes: Any, xyz: np.ndarray, scale: Mapping[str, Any]) -> None:
    """Plot the points, coloured by range on the `scale` of the depth picture."""
    range_m = np.linalg.norm(xyz, axis=1)
    low, high = span(range_m, 0.5, 99.5).values()
    near = np.abs(range_m - (low + high) / 2) <= high - low  # a stray would shrink the view
    size = float(np.clip(4000 / max(near.sum(), 1), 0.3, 5))
    draw_points(axes, xyz[near], range_m[near], cmap="turbo", s=size, **scale)
    axes.view_init(18, -62)

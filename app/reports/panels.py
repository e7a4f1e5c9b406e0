"""How each layer of a frame is pictured: its title, unit and colour scale."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm

from pimae.core.frame import Frame
from pimae.core.layers import Layer, measured_layers
from pimae.core.reconstruction import Reconstruction
from pimae.core.units import format_seconds
from pimae.reports.figures import span
from pimae.reports.panel_grid import Panel
from pimae.reports.summaries import nearest_truth_m, scores


def _from_zero(values: np.ndarray, high: float = 99.9) -> dict[str, Any]:
    return {"vmin": 0, "vmax": span(values, 0, high)["vmax"] if np.nansum(values) > 0 else 1}


def is_uneven(frame: Frame) -> bool:
    dwells = frame.dwells[frame.mask]
    return bool(len(dwells) and dwells.max() >= 1.01 * dwells.min())


def _panel(layer: Layer, dwell_s: float | None) -> Panel:
    display, (unit, factor) = layer.display, layer.shown_unit
    values, clip, label = layer.values * factor, display.clip_percent, display.quantity.capitalize()
    if unit == "counts":
        label = f"Counts in {format_seconds(dwell_s)}" if dwell_s else "Counts"
    elif unit:
        label += f" ({unit})"
    scale = _from_zero(values, 100 - clip) if display.from_zero else span(values, clip, 100 - clip)
    return Panel(values, display.title, label, display.colours, scale, layer.has_bar)


def layer_panels(frame: Frame, result: Reconstruction | None, method: str = "") -> dict[str, Panel]:
    """A panel for each layer, by its name. The counts share the intensity's colour scale."""
    layers = measured_layers(frame) + list(result.pictures().values() if result else ())
    panels = {layer.name: _panel(layer, frame.dwell_s) for layer in layers}
    scanned = f"{frame.mask.mean():.1%} scanned"
    panels["mask"] = Panel(
        frame.mask, f"Pattern, {scanned}", None, "gray_r", {"vmin": 0, "vmax": 1}
    )
    if exposure := panels.get("exposure_s"):
        least_ms, most_ms = span(exposure.picture, 0.5, 99.5).values()
        exposure.scale = {"norm": LogNorm(least_ms or 1, max(most_ms, 3 * (least_ms or 1)))}
        exposure.title += f", {scanned}"
    panels["counts"].has_scale_bar = not result
    if result:
        panels["counts"].scale = panels["intensity"].scale
        panels["intensity"].title += f" ({method})"
    return panels


def truth_panels(
    panels: Mapping[str, Panel], result: Reconstruction, truth: Mapping[str, np.ndarray]
) -> dict[str, Panel]:
    """The simulator's truth on the scales of `panels`, and the error of the intensity."""
    scored, truth = scores(result, truth), {**truth, "depth_m": nearest_truth_m(truth)}
    error = result.intensity - truth["intensity"]
    reach = _from_zero(np.abs(error), 99.5)["vmax"]
    titles = {
        "intensity": "Truth",
        "depth_m": f"True depth; {scored.get('depth_m', '').removeprefix('depth ')}",
    }
    title, unit = f"Error; {scored['intensity']}", panels["intensity"].unit
    return {
        f"true_{layer}": replace(
            panels[layer], picture=truth[layer], title=titles[layer], has_scale_bar=False
        )
        for layer in scored
    } | {"error": Panel(error, title, unit, "RdBu_r", {"vmin": -reach, "vmax": reach})}


def main_panels(panels: Mapping[str, Panel], frame: Frame, *more: str) -> list[Panel]:
    """The panels of the pattern and the counts, and those named in `more` that exist."""
    names = ("exposure_s" if is_uneven(frame) else "mask", "counts", *more)
    return [panels[name] for name in names if name in panels]


def typical_range_m(result: Reconstruction | None) -> float | None:
    if result is None or result.depth_m is None or not np.isfinite(result.depth_m).any():
        return None
    return float(np.nanmedian(result.depth_m))

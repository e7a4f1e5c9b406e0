"""A calibration in words and pictures, and the target to print."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from pimae.calibration import dot_grid
from pimae.calibration.fitting import Plot
from pimae.core.calibration import Calibration
from pimae.core.errors import InputError
from pimae.reports import figures

_UNITS = {
    "hz": "/s",
    "s": "s",
    "tangent": "m at 1 m",
    "deg": "degrees",
    "ps": "ps",
    "ps_per_mhz": "ps/MHz",
    "": "",
}
_A4_MM = (210, 297)


def _value_lines(stored: Mapping[str, Any]) -> list[str]:
    lines = [f"  {'detector':<23}{stored['detector']}"] if "detector" in stored else []
    for key, std in stored.items():
        if match := re.fullmatch(r"(.+)_std_?(.*)", key):
            name, unit = match[1], _UNITS[match[2]]
            value = stored.get(key.replace("_std", ""), math.nan)
            if unit == "s":
                unit, factor = ("ns", 1e9) if name == "dead_time" else ("ms", 1e3)
                value, std = value * factor, std * factor
            digits = max(0, 1 - math.floor(math.log10(std))) if std > 0 else 3
            lines.append(
                f"  {name.replace('_', ' '):<23}{value:.{digits}f} +/- "
                f"{std:.{digits}f} {unit}".rstrip()
            )
    # A file typed by hand may give values alone.
    lines += [
        f"  {key:<23}{value:g}"
        for key, value in stored.items()
        if isinstance(value, int | float)
        and not re.search("_std|^response|^format", key)
        and not any(other != key and other.replace("_std", "") == key for other in stored)
    ]
    return lines


def describe(calibration: Calibration, path: Path) -> str:
    lines = [f"{path}:", *_value_lines(calibration.to_json())]
    for number, values in enumerate(calibration.further_channels, 1):
        lines += [f"  channel {number}:", *(f"  {line}" for line in _value_lines(values))]
    for kind, record in calibration.measured.items():
        devices = " and ".join(dict.fromkeys(record.get("devices", {}).values()))
        lines.append(f"  {kind}: measured {record.get('date')} with {devices}")
    return "\n".join(lines)


def save_fit_figure(plot: Plot, kind: str, path: Path) -> None:
    figure = Figure((6.5, 6), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    labels = np.zeros(len(plot.x)) if plot.series is None else plot.series
    for number, label in enumerate(np.unique(labels)):
        rows = np.flatnonzero(labels == label)
        rows, colour = rows[np.argsort(plot.x[rows])], f"C{number}"
        top.plot(
            plot.x[rows],
            plot.y[rows],
            "o",
            color=colour,
            markersize=4,
            fillstyle="none",
            label=None if number else "measured",
        )
        top.plot(
            plot.x[rows],
            plot.fitted[rows],
            "+" if plot.series is None else "-",
            color=colour,
            linewidth=1,
            label=None if number else "fit",
        )
        bottom.plot(plot.x[rows], plot.residuals[rows], ".", color=colour)
    top.set(
        title=f"Calibration: {kind}", ylabel=plot.y_label, xscale=plot.x_scale, yscale=plot.y_scale
    )
    top.legend()
    bottom.axhline(0, color="grey", linewidth=0.7)
    bottom.set(xlabel=plot.x_label, ylabel=plot.residual_label.replace(" (", "\n("))
    figures.save(figure, path)


def save_target(path: Path) -> None:
    """A4, with the grid small enough for US Letter too."""
    if path.suffix.lower() != ".pdf":
        raise InputError(f"the target is a PDF, so that it prints at its true size; {path} is not")
    (width, height), pitch_mm = _A4_MM, dot_grid.PITCH_M * 1000
    figure = Figure((width / 25.4, height / 25.4))
    axes = figure.add_axes(
        (0, 0, 1, 1), xlim=(-width / 2, width / 2), ylim=(-height / 2, height / 2)
    )
    axes.set_axis_off()
    for x, y, radius in dot_grid.dots():
        axes.add_patch(
            Circle((x * pitch_mm, y * pitch_mm), radius * pitch_mm, color="black", linewidth=0)
        )
    axes.text(0, 120, "pimae geometry target: this side up", ha="center", color="grey")
    across_mm = 2 * dot_grid.REACH * pitch_mm
    note = (
        f"Print at 100%. The outer dots' centres are {across_mm:g} mm apart.\nIf they are not, "
        f"divide by {2 * dot_grid.REACH} and give that as --dot-pitch."
    )
    axes.text(0, -125, note, ha="center", color="grey")
    figures.save(figure, path)

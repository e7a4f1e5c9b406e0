"""Where a run's columns and rows point, for the axes and the scale bar of its pictures."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pimae.core.geometry import Grid, tangent_per_px
from pimae.core.store import Run
from pimae.reconstruction.points.run_geometry import beam_tangents, field_is_known, is_mapped

_BAR_SHARE = 0.4


def _round_down(value: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(value))
    return power * max((factor for factor in (2, 5) if factor * power <= value), default=1)


@dataclass(frozen=True, eq=False)
class Ruler:
    x: np.ndarray
    """For each column, its angle to the right of the scanner's axis, or else its number."""
    y: np.ndarray
    """For each row, its angle above that axis, or else its number."""
    in_degrees: bool = False

    @staticmethod
    def in_pixels(shape: tuple[int, ...]) -> "Ruler":
        return Ruler(np.arange(shape[1]), np.arange(shape[0]))

    @staticmethod
    def of(run: Run, name: str | None, field_deg: float | None = None) -> "Ruler":
        """Angles hold along the frame's middle row and column."""
        header, shape = run.header, run.header.shape
        if not field_is_known(run, name, field_deg):
            return Ruler.in_pixels(shape)
        uneven = header.degrees_per_command or (header.source == "import" and run.inputs())
        if uneven or is_mapped(run, name):
            tangents = beam_tangents(run, name, field_deg)[0]
            x, y = tangents[shape[0] // 2, :, 0], tangents[:, shape[1] // 2, 1]
        else:  # an even grid, of which a large frame need not be laid out whole
            step = header.tangent_per_px if field_deg is None else tangent_per_px(field_deg, shape)
            grid = header.grid or Grid(shape, 1)
            diagonal = np.arange(max(shape)).repeat(2).reshape(-1, 2)
            x, y = grid.positions(diagonal).T * (step or 0) / grid.pitch
            x, y = x[: shape[1]], y[: shape[0]]
        if any(abs(np.sign(np.diff(each)).sum()) < len(each) - 1 for each in (x, y)):
            return Ruler.in_pixels(shape)  # the scanner is turned on its side
        return Ruler(np.degrees(np.arctan(x)), np.degrees(np.arctan(y)), in_degrees=True)

    @property
    def pixel_deg(self) -> tuple[float, float] | None:
        """A pixel's mean width and height, where angles are known."""
        steps = [abs(float(np.diff(each).mean())) for each in (self.x, self.y) if len(each) > 1]
        return (steps[0], steps[-1]) if self.in_degrees and steps else None

    def _ticks(self, values: np.ndarray, room: int) -> dict[float, str]:
        from matplotlib.ticker import MaxNLocator  # an export needs a ruler, but no matplotlib

        low, high = values.min(), values.max()
        locator = MaxNLocator(room, steps=[1, 2, 5, 10], integer=not self.in_degrees)
        ticks = [round(low, 3)] if low == high else locator.tick_values(low, high)
        return {
            tick: f"{round(tick, 9) + 0:g}".replace("-", "\N{MINUS SIGN}")
            for tick in ticks
            if low == high or low <= tick <= high
        }

    def mark(self, axes: Any, with_y: bool = True) -> None:
        """Ticks and labels, on a picture that is drawn in pixels."""
        names = ("x (°)", "y (°)") if self.in_degrees else ("Column", "Row")
        for axis, values, name in zip(
            (axes.xaxis, axes.yaxis), (self.x, self.y), names, strict=True
        ):
            room = max(2, round(6 * len(values) / max(len(self.x), len(self.y))))
            ticks = self._ticks(values, room)
            if max(map(len, ticks.values()), default=0) > 4:
                ticks = self._ticks(values, min(room, 3))
            order = np.argsort(values)
            labelled = with_y or axis is axes.xaxis
            axis.set_ticks(
                np.interp(list(ticks), values[order], order), [*ticks.values()] * labelled
            )
            axis.set_label_text(name if labelled else "")

    def scale_bar(self, range_m: float | None) -> tuple[float, str] | None:
        """Its length in pixels and its label: a width at `range_m`, or else an angle."""
        if not self.in_degrees or len(self.x) < 2:
            return None
        middle = len(self.x) // 2
        pixel_deg = abs(self.x[middle] - self.x[middle - 1])
        if not range_m or range_m < 0:
            angle_deg = _round_down(_BAR_SHARE * len(self.x) * pixel_deg)
            return angle_deg / pixel_deg, f"{angle_deg:g}°"
        pixel_m = range_m * math.radians(pixel_deg)
        width_m = _round_down(_BAR_SHARE * len(self.x) * pixel_m)
        width = f"{width_m:g} m" if width_m >= 1 else f"{1000 * width_m:g} mm"
        return width_m / pixel_m, f"{width} at {float(f'{range_m:.3g}'):g} m"

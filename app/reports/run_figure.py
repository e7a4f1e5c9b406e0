"""The figures of a run: an overview, a glance, or one layer."""

from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from pimae.core.calibration import Calibration
from pimae.core.checks import unknown
from pimae.core.store import Run
from pimae.reconstruction.depth.gates import Gate
from pimae.reconstruction.points.back_projection import back_project
from pimae.reconstruction.points.run_geometry import beam_tangents, field_is_known
from pimae.reports.depth_plots import draw_histogram, draw_surface
from pimae.reports.figures import span
from pimae.reports.panel_grid import Panel, PanelGrid
from pimae.reports.panels import layer_panels, main_panels, truth_panels, typical_range_m
from pimae.reports.rulers import Ruler

_LEAST_PLOT_IN = 1.2


class FrameFigures:
    """One frame of a run, with the reconstruction `name`: by default the latest, if any."""

    def __init__(
        self, run: Run, name: str | None = None, index: int = 0, field_deg: float | None = None
    ) -> None:
        self.run, self.index, self.field_deg = run, index, field_deg
        details = run.details(name)
        self.name = name = details.get("name")
        self.frame = shown = run.frame(index)
        self.result = run.reconstruction(index, name) if name else None
        self.is_gated = bool(details.get("gate_m"))
        if self.is_gated:
            calibration = Calibration.from_json(details["calibration"])
            shown = Gate(*details["gate_m"]).counted(shown, calibration)
        self.panels = layer_panels(shown, self.result, details.get("method", ""))
        self.ruler = Ruler.of(run, name, field_deg)

    def _grid(self, pictures: list[Panel], plots: int = 0) -> PanelGrid:
        cells, frames = len(pictures) + plots, self.run.header.frames
        grid = PanelGrid(
            self.ruler,
            cells,
            f"Frame {self.index} of {frames}, counted from 0" if frames > 1 else None,
            least_height=_LEAST_PLOT_IN if plots else 0,
        )
        range_m = typical_range_m(self.result)
        for panel in pictures:
            grid.add_picture(panel, range_m)
        return grid

    def figure(self, layer: str = "overview") -> Figure:
        if layer == "overview":
            return self._overview()
        if layer not in self.panels:
            what = "layer" if self.result else "layer of a run that is not reconstructed:"
            raise unknown(what, layer, [*self.panels, "overview"])
        return self._grid([replace(self.panels[layer], has_scale_bar=True)]).figure

    def glance(self) -> Figure:
        """Three pictures at most."""
        pictures = main_panels(self.panels, self.frame, "intensity", "depth_m")
        return self._grid(pictures[-3:]).figure

    def _overview(self) -> Figure:
        run = self.run
        result = self.result
        timed = self.run.header.timebase is not None
        has_depth = "depth_m" in self.panels
        has_points = has_depth and field_is_known(run, self.name, self.field_deg)
        grid = self._grid(self._all_pictures(), plots=timed + has_points)
        if result and has_points:
            axes = grid.add_space("Points")
            beams = beam_tangents(run, self.name, self.field_deg)
            xyz = back_project(result, self.frame.mask, *beams).xyz
            draw_surface(axes, xyz, self.panels["depth_m"].scale)
        if timed:
            draw_histogram(grid.add_plot("All photons"), run, self.name, self.frame)
        return grid.figure

    def _all_pictures(self) -> list[Panel]:
        panels, result = dict(self.panels), self.result
        if result and not self.is_gated and (truth := self.run.truth(self.index)):
            panels |= truth_panels(panels, result, truth)  # the truth knows no gate
        if (scan := self.run.header.scan) and scan.zoom:
            inputs = self.run.inputs()
            panels["whereabouts"] = Panel(
                inputs["overview"],
                "Where the zoom lies",
                scale=span(inputs["overview"], 0, 99.9),
                box=inputs["overview_box"].tolist(),
            )
            if error := panels.pop("error", None):  # which gives up its place, but not its score
                title = error.title.replace("Error", "Truth")
                panels["true_intensity"] = replace(panels["true_intensity"], title=title)
        names = [] if result else ["whereabouts"]
        for layer in result.values() if result else ():
            least_share = layer.display.least_share
            if not least_share or np.isfinite(layer.values).mean() > least_share:
                names += [*(each.name for each in layer.pictures()), f"true_{layer.name}"]
            if layer.name == "intensity":
                names += ["error", "whereabouts"]
        return main_panels(panels, self.frame, *names)

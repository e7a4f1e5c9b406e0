"""The parts that all figures share. They use no pyplot, and so need no screen."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, StrMethodFormatter

from pimae.core.errors import InputError
from pimae.core.files import new_path
from pimae.formats.pictures import FIGURE_MARK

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
        plain = StrMethodFormatter("{x:.6g}")
        bar = axes.figure.colorbar(image, ax=axes, label=unit, shrink=0.75, format=plain)
        if isinstance(image.norm, LogNorm):
            bar.set_ticks(LogLocator(subs=(1, 2, 5)))
            bar.minorticks_off()


def span(values: np.ndarray, low: float = 1, high: float = 99) -> dict[str, Any]:
    finite = values[np.isfinite(values)]
    bottom, top = np.percentile(finite, [low, high]) if finite.size else (0, 1)
    return {"vmin": float(bottom), "vmax": float(max(top, bottom + 1e-6))}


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


def pattern_figure(mask: np.ndarray, pixels: np.ndarray, title: str) -> Figure:
    figure = Figure((5.5, 5.7), layout="constrained")
    axes = figure.subplots()
    show(axes, mask, title, colours="gray_r", vmin=0, vmax=1.3)
    if len(pixels) <= 5000 and max(mask.shape) <= _MOST_DRAWN_PX:
        axes.plot(*pixels.T[::-1], color="tab:orange", linewidth=1)
        axes.plot(*pixels[0, ::-1], "o", color="tab:green")
    return figure

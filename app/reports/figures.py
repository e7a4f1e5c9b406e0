"""The parts that all figures share. They use no pyplot, and so need no screen."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, StrMethodFormatter

from pimae.core.errors import InputError
from pimae.core.files import free_name, new_path, require_free
from pimae.formats.pictures import FIGURE_MARK
from pimae.reports.rulers import Ruler

FONT_PT = 7
_UNKNOWN_COLOUR = "#c9d3de"
_MOST_DRAWN_PX = 1024
_MOST_DRAWN_POINTS = 30_000
_LEAST_DPI, _PRINT_DPI = 110, 300
# Text stays text, as journals ask and as drawing programs need.
_EDITABLE_TEXT: dict[Any, Any] = {"pdf.fonttype": 42, "ps.fonttype": 42, "svg.fonttype": "none"}
_suffix = ContextVar("figure_suffix", default=".png")


@contextmanager
def in_format(name: str) -> Iterator[None]:
    """Chooses the format of the figures that `beside` names."""
    token = _suffix.set(f".{name}")
    try:
        yield
    finally:
        _suffix.reset(token)


def beside(path: Path) -> Path:
    """A free name for the figure that goes with `path`."""
    return free_name(path.with_suffix(_suffix.get()))


def require_savable(path: Path) -> None:
    if path.suffix.lower()[1:] not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"cannot save the figure {path}: end its name in .png, .pdf or .svg")
    require_free(path)


def save(figure: Figure, path: Path) -> None:
    require_savable(path)
    suffix = path.suffix.lower()
    dpi = _PRINT_DPI if suffix in (".pdf", ".svg", ".eps") else max(figure.dpi, _LEAST_DPI)
    content = io.BytesIO()  # on a full disk, matplotlib's PDF writer loses the cause
    with rc_context(_EDITABLE_TEXT):
        try:
            mark = FIGURE_MARK if suffix == ".png" else None
            figure.savefig(content, format=suffix[1:], dpi=dpi, metadata=mark)
        except ValueError as error:
            raise InputError(f"cannot save the figure {path}: {error}") from error
    with new_path(path) as scratch:
        scratch.write_bytes(content.getbuffer())


def show(
    axes: Any,
    picture: np.ndarray,
    title: str,
    unit: str | None = None,
    colours: str = "inferno",
    **scale: Any,
) -> Any:
    """Draw a picture in pixel coordinates. NaN gets a colour that no value has."""
    (height, width), step = picture.shape, -(-max(picture.shape) // _MOST_DRAWN_PX)
    image = axes.imshow(
        picture[::step, ::step],
        colormaps[colours].with_extremes(bad=_UNKNOWN_COLOUR),
        interpolation="none",
        extent=(-0.5, width - 0.5, height - 0.5, -0.5),
        **scale,
    )
    axes.set(title=title, xticks=[], yticks=[])
    axes.title.set_fontsize(10)
    if unit:
        colour_bar(image, unit, ax=axes, shrink=0.75)
    return image


def colour_bar(image: Any, unit: str, **place: Any) -> Any:
    bar = image.figure.colorbar(image, label=unit, format=StrMethodFormatter("{x:.6g}"), **place)
    if isinstance(image.norm, LogNorm):
        bar.set_ticks(LogLocator(subs=(1, 2, 5)))
        bar.minorticks_off()
    else:
        bar.set_ticks(MaxNLocator("auto", steps=[1, 2, 5, 10]))
    return bar


def span(values: np.ndarray, low: float = 1, high: float = 99) -> dict[str, Any]:
    finite = values[np.isfinite(values)]
    bottom, top = np.percentile(finite, [low, high]) if finite.size else (0, 1)
    return {"vmin": float(bottom), "vmax": float(max(top, bottom + 1e-6))}


def draw_points(axes: Any, xyz: np.ndarray, colours: Any, **style: Any) -> Any:
    """`colours` has one entry a point. A large cloud is thinned."""
    kept = np.random.default_rng(0).permutation(len(xyz))[:_MOST_DRAWN_POINTS]
    size = float(np.clip(12_000 / max(len(kept), 1), 0.4, 12))
    style = {"s": size, "rasterized": len(kept) > 2000} | style  # or a PDF would take megabytes
    drawn = axes.scatter(
        *xyz[kept].T, c=np.asarray(colours)[kept], linewidths=0, depthshade=False, **style
    )
    axes.locator_params(nbins=3)
    for name, pad_pt in zip("xyz", (-3, -3, 1), strict=True):  # z's minus signs face its axis
        axes.tick_params(name, labelsize=FONT_PT - 1, pad=pad_pt)
        getattr(axes, f"set_{name}label")(f"{name} (m)", labelpad=pad_pt - 3, fontsize=FONT_PT)
    if len(xyz):
        extent = np.ptp(xyz, axis=0) + 1e-9
        axes.set_box_aspect(np.clip(extent / extent.max(), 0.25, 1), zoom=0.92)
    return drawn


def pattern_figure(mask: np.ndarray, pixels: np.ndarray, title: str) -> Figure:
    figure = Figure((5.5, 5.7), layout="constrained")
    axes = figure.subplots()
    show(axes, mask, title, colours="gray_r", vmin=0, vmax=1.3)
    Ruler.in_pixels(mask.shape).mark(axes)
    if len(pixels) <= 5000 and max(mask.shape) <= _MOST_DRAWN_PX:
        axes.plot(*pixels.T[::-1], color="tab:orange", linewidth=1)
        axes.plot(*pixels[0, ::-1], "o", color="tab:green")
    return figure

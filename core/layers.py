"""Layers: pictures that carry their own name, unit, error bar and way of being shown."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from pimae.core.frame import Frame


@dataclass(frozen=True)
class Display:
    """How figures, exports and the console show a layer."""

    title: str
    quantity: str
    """What its values are, such as 'range'. It labels the colour bar."""
    colours: str = "inferno"
    """The name of a matplotlib colour map."""
    from_zero: bool = True
    """Whether the colour scale starts at zero, or else at the lowest values."""
    clip_percent: float = 0.1
    """A figure's colour scale leaves out this share of the values at each free end."""
    milli: bool = False
    """Whether it is shown in thousandths of its unit."""
    least_share: float = 0
    """If above 0, the layer is a minor one. The console gives it no pane, and the overview shows
    it only if more than this share of its pixels have a value."""


@dataclass(frozen=True, eq=False)
class Layer:
    """One quantity for each pixel, NaN where it has no value."""

    name: str
    """Its name in runs and exports. That ends in any physical unit, as `depth_m` does."""
    unit: str
    """The unit of its values, such as "m" or "counts"."""
    display: Display
    meaning: str = ""
    """A longer name than the display's quantity, for xarray."""
    has_bar: bool = False
    """Whether it has error bars."""
    dtype: str = "f4"
    """As stored. Error bars are stored in float32."""
    values: np.ndarray = field(default_factory=lambda: np.empty(0), repr=False)
    """The array (height, width)."""
    bar: np.ndarray = field(default_factory=lambda: np.empty(0), repr=False)
    """The standard deviation of each value, if it `has_bar`."""

    def of(self, values: np.ndarray, bar: np.ndarray | None = None) -> "Layer":
        """A copy with these values. A layer without any describes what a stage will add."""
        return replace(self, values=values, bar=self.bar if bar is None else bar)

    @property
    def shown_unit(self) -> tuple[str, int]:
        """The unit in which it is shown, and the factor from its values to that."""
        return (f"m{self.unit}", 1000) if self.display.milli else (self.unit, 1)

    def pictures(self) -> list["Layer"]:
        """Itself, and then its error bar as a layer, such as `depth_std_m` for `depth_m`."""
        stem, quantity = self.name.removesuffix(f"_{self.unit}"), self.display.quantity
        title = f"Standard deviation of {stem.replace('_', ' ')}"
        name = f"{stem}_std{self.name[len(stem) :]}"
        display = Display(title, quantity, "viridis", True, 0.5, self.unit == "m")
        bar = Layer(name, self.unit, display, f"standard deviation of the {quantity}")
        return [self, bar.of(self.bar)] if self.has_bar else [self]

    def to_json(self) -> dict[str, Any]:
        """All but its arrays."""
        stored = {key: each for key, each in vars(self).items() if key not in ("values", "bar")}
        return stored | {"display": asdict(self.display)}

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Layer":
        layer = Layer(**stored)
        return replace(layer, display=Display(**stored["display"]))


COUNTS = Layer("counts", "counts", Display("Measured", "photons counted"))
MASK = Layer("mask", "", Display("Pattern", "scanned", "gray_r", least_share=1))
EXPOSURE = Layer("exposure_s", "s", Display("Exposure", "exposure", "cividis", milli=True))
INTENSITY = Layer(
    "intensity",
    "counts",
    Display("Reconstruction", "intensity"),
    "expected counts in one dwell",
    True,
)
SIGNAL = Layer(
    "signal", "counts", Display("Signal", "counts from the surface in one dwell", least_share=1)
)
DEPTH = Layer("depth_m", "m", Display("Depth", "range", "turbo", False, 0.5), "", True, "f8")


def measured_layers(frame: Frame) -> list[Layer]:
    """Its mask, its counts in one dwell and any known exposure. Unscanned pixels are NaN."""
    known = {COUNTS: frame.counts_per_dwell, EXPOSURE: frame.exposure_s}
    return [MASK.of(frame.mask)] + [
        layer.of(np.where(frame.mask, picture.astype(np.float32), np.float32(np.nan)))
        for layer, picture in known.items()
        if picture is not None
    ]

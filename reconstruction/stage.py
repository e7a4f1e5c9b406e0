"""A stage of the pipeline, and the unfinished result that passes from one to the next."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pimae.core.calibration import Calibration
from pimae.core.frame import Frame
from pimae.core.layers import Layer
from pimae.core.returns import Returns
from pimae.reconstruction.depth.arrivals import Arrivals
from pimae.reconstruction.depth.gates import Gate
from pimae.reconstruction.depth.receiver import Receiver

if TYPE_CHECKING:
    from pimae.reconstruction.depth.two_rates import OtherRate


@dataclass(frozen=True, eq=False)
class Conditions:
    """What holds for all the frames of one result."""

    calibration: Calibration = field(default_factory=Calibration)
    gate: Gate | None = None
    """Only the light from within it is kept."""
    region: Sequence[int] | None = None
    """Top, left, height and width. Outside it nothing is claimed, and every layer is NaN."""
    movie: bool = False
    planning: bool = False
    """The result only tells a planner where to look next."""
    timed: bool = False
    channels: Sequence[str] = ("",)
    """The name of each."""
    ratio: tuple[int, int] = (1, 0)
    """The channels of which the first is divided by the second."""
    receiver: Receiver | None = None
    """If None, it is found from the timed frames at hand."""
    other_rate: "OtherRate | None" = None


@dataclass(eq=False)
class Draft:
    """One frame with at least one scanned pixel, and what the stages have made of it so far."""

    measured: Frame
    frame: Frame
    """The same, with its counts as the stages have corrected them."""
    memories: dict[str, Any] = field(default_factory=dict)
    """In a movie, what the frame before passed on, by subject. A stage replaces its own."""
    layers: dict[str, Layer] = field(default_factory=dict)
    arrivals: Arrivals | None = None
    returns: Returns | None = None

    def add(self, *layers: Layer) -> None:
        """Each takes the place of any earlier one of its name."""
        self.layers |= {layer.name: layer for layer in layers}


@dataclass(frozen=True)
class Stage:
    """One step of a reconstruction. A result records its name, settings and weights' hash."""

    name: str
    apply: Callable[[Sequence[Draft]], None]
    """It gets many drafts of one size at once, so that a network can take them as a batch."""
    layers: Sequence[Layer] = ()
    """Those that it adds, without their values."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    weights_sha256: str | None = None

    def to_json(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("name", "settings", "weights_sha256")}

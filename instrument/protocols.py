"""What a device must do to be driven by pimae. Commands run from -1 to 1 on each axis."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from pimae.core.frame import Timebase


class Scanner(Protocol):
    """Steers the beam."""

    def open(self) -> str:
        """Connect and enable the mirror. Returns the device's identity."""

    def move_to(self, x: float, y: float) -> None:
        """Return once the device has taken the command. Range and slew are already checked."""

    def close(self) -> None:
        """Disable the mirror and disconnect. Called after a failed `open` too."""


@dataclass(frozen=True)
class ScannerTraits:
    """What a scanner knows about itself, offered as its attribute `traits`."""

    settle_s: float = 2e-3
    round_field: bool = False
    """Commands must stay inside the unit circle."""
    needs_slew_limit: bool = False
    full_scale_deg: float | None = None
    """Optical angle at a command of 1."""
    linear_in_tangent: bool = False
    """Commands are in proportion to the beam's place on a wall, and not to its angle."""


@runtime_checkable
class ReadsBack(Protocol):
    """A scanner that may be found away from the centre, and must be brought there slowly."""

    def found_at(self) -> tuple[float, float]: ...


class Detector(Protocol):
    """Counts photons."""

    def open(self) -> str:
        """Connect and set up. Returns the device's identity."""

    def set_dwell(self, dwell_s: float) -> float:
        """Returns the gate that the device will really use."""

    def count(self) -> int:
        """Photons in one gate that starts now."""

    def close(self) -> None:
        """Disconnect. Called after a failed `open` too."""


@runtime_checkable
class TimingDetector(Protocol):
    def timebase(self) -> Timebase: ...

    def histogram(self) -> tuple[np.ndarray, np.ndarray]:
        """For one gate that starts now: ticks since the laser pulse, and the photons at each."""


@runtime_checkable
class TimeTagger(Protocol):
    def timestamps_s(self) -> np.ndarray:
        """When each photon of one gate came, on one continuous clock."""

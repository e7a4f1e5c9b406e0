"""What a device must do to be driven by pimae. Commands run from -1 to 1 on each axis."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from pimae.core.errors import DeviceError
from pimae.core.frame import Timebase


class Scanner(Protocol):
    """Steers the beam."""

    def open(self) -> str:
        """Connect, and enable the mirror.

        Returns
        -------
        str
            The device's identity, which the run keeps.
        """

    def move_to(self, x: float, y: float) -> None:
        """Send a command, and return once the device has taken it. pimae waits for the mirror.

        Parameters
        ----------
        x, y : float
            The command, from -1 to 1, with x to the right and y upwards. Its range and slew are
            already checked.
        """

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
    """Counts photons, in one gate at a time.

    It may state its shortest and longest gate, in seconds, as `dwell_range_s`. To time photons it
    also needs `timebase()`, which returns a `Timebase`, and `histogram()`. That counts for one
    gate, and returns two lists: the ticks since the laser's pulse, and the photons at each.

    For several detectors, list their names in the attribute `counted_channels`. Then `count`
    returns a count for each, and `histogram` a third list with each entry's channel, from 0.
    """

    def open(self) -> str:
        """Connect and set up.

        Returns
        -------
        str
            The device's identity, which the run keeps.
        """

    def set_dwell(self, dwell_s: float) -> float:
        """Set the length of the gates that follow.

        Parameters
        ----------
        dwell_s : float
            The counting time that is wanted, in seconds.

        Returns
        -------
        float
            The gate that the device will really use, in seconds. If that is shorter, pimae counts
            several times.
        """

    def count(self) -> int:
        """Count for one gate that starts now.

        Returns
        -------
        int
            The photons in it.
        """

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
        """When each photon of one gate came, on one continuous clock; an array for each channel
        where there are several."""


class Shutter(Protocol):
    """Blocks the laser."""

    def open(self) -> str:
        """Connect, and block the light.

        Returns
        -------
        str
            The device's identity, which the run keeps.
        """

    def set_light(self, on: bool) -> None:
        """Move the blade, and return once the device has taken the command. pimae waits for it.

        Parameters
        ----------
        on : bool
            True lets the light pass, and False blocks it.
        """

    def close(self) -> None:
        """Disconnect, with the light blocked. Called after a failed `open` too."""


@runtime_checkable
class SensedShutter(Protocol):
    """A shutter that may close by itself, as on an interlock."""

    def passes_light(self) -> bool: ...


@runtime_checkable
class WatchedShutter(Protocol):
    """A shutter that closes by itself unless it is fed within `watchdog_s` while it is open."""

    watchdog_s: float

    def feed_watchdog(self) -> None: ...


@dataclass(frozen=True, eq=False)
class Waveform:
    """Commands and gates on the ticks of one clock. It keeps to all of the rig's limits."""

    tick_s: float
    """The time from one tick to the next, in seconds."""
    commands: np.ndarray
    """(ticks, 2) x and y, from -1 to 1. Each goes out at its tick, and is held until the next."""
    opens: np.ndarray
    """The tick at which each gate opens."""
    closes: np.ndarray
    """The tick at which it closes: two or more later, and before the waveform's last."""
    starts_row: np.ndarray
    """For each gate, whether it is in another row of the frame than the one before."""


class DataLost(DeviceError):
    """Raised by a device that cannot vouch for a waveform or a gate, which is then repeated."""


@runtime_checkable
class ClockedScanner(Protocol):
    """A `Scanner` that can also play waveforms on a clock of its own."""

    def nearest_tick_s(self, tick_s: float) -> float:
        """Say how near its clock can come to a tick.

        Parameters
        ----------
        tick_s : float
            The tick that is wanted, in seconds.

        Returns
        -------
        float
            The tick that the clock will really have, in seconds.
        """

    def start(self, waveform: Waveform) -> None:
        """Begin to play, and return as soon as the first tick is out.

        Parameters
        ----------
        waveform : Waveform
            The commands and their tick.
        """

    def finished(self) -> bool:
        """Say whether it is done, without waiting.

        Returns
        -------
        bool
            True once the waveform has been played to its end.
        """

    def halt(self) -> tuple[float, float]:
        """Stop, whether finished or not. It may be called again.

        Returns
        -------
        (float, float)
            The x and y of the command that is held.
        """


@runtime_checkable
class ClockedDetector(Protocol):
    """A detector whose gates follow a clocked scanner's ticks.

    It has the `open` and `close` of a `Detector`, and these methods in place of the other two.

    It may also have `follows(scanner)`, which says whether it is wired to that scanner's clock;
    `drain()`, which is called every 20 ms while a waveform plays; and, to time photons,
    `timebase()` and `gate_histograms()`, which gives three lists: gate, tick and photons. With
    several `counted_channels`, a fourth list has the channel, and `gate_counts` has a column for
    each.
    """

    def arm(self, waveform: Waveform, timing: bool) -> None:
        """Get ready to count. It is called just before the scanner starts.

        Parameters
        ----------
        waveform : Waveform
            The ticks at which the gates open and close.
        timing : bool
            Whether arrival times are wanted too.
        """

    def gate_counts(self) -> np.ndarray:
        """Read the counts. It is called once the scanner has finished.

        Returns
        -------
        numpy.ndarray
            The photons in each gate.
        """

    def disarm(self) -> None:
        """Stop counting. It is called after every `arm`, however the waveform ended."""


def share_a_clock(scanner: object, detector: object) -> bool:
    return (
        isinstance(scanner, ClockedScanner)
        and isinstance(detector, ClockedDetector)
        and (not hasattr(detector, "follows") or detector.follows(scanner))
    )

"""What a scan tells its listeners."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pimae.core.plan import Round
from pimae.core.visits import Visits


@dataclass(frozen=True)
class Started:
    """The run exists, and the devices are open."""

    run: Path
    visits_before: int
    """Those that a resumed run holds already."""


@dataclass(frozen=True)
class RoundPlanned:
    frame_index: int
    round: Round


@dataclass(frozen=True)
class VisitsMeasured:
    """The newest visits, read-only. They reach the disk within a second."""

    visits: Visits
    total: int
    """All visits of the run, these included."""
    done_share: float
    """An estimate of how much of the scan is over, from 0 to 1."""


@dataclass(frozen=True)
class VisitsStored:
    total: int
    """All visits of the run that are safe on the disk."""


@dataclass(frozen=True)
class FrameDone:
    frame_index: int


@dataclass(frozen=True)
class Warned:
    message: str


@dataclass(frozen=True)
class Stopped:
    """Always the last event. It comes after the mirror is parked and the run is closed."""

    complete: bool
    error: Exception | None = None


Event = Started | RoundPlanned | VisitsMeasured | VisitsStored | FrameDone | Warned | Stopped
Listener = Callable[[Event], object]

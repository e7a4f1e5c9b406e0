"""What is fixed about a run when it is created."""

from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from pimae.core.frame import Timebase, check_size

FORMAT_VERSION = 2
"""Version 1 had one visit a pixel and one dwell a run, and so no `dwell_s` in its header."""


@dataclass(frozen=True)
class RunHeader:
    shape: tuple[int, int]
    frames: int
    source: str
    """simulator, emulators, rig, replay or import."""
    settings: dict[str, Any] = field(default_factory=dict)
    devices: dict[str, str] = field(default_factory=dict)
    calibration: dict[str, Any] | None = None
    timebase: Timebase | None = None
    tangent_per_px: float | None = None
    """A pixel's width on a wall 1 m away, in metres."""
    created: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    pimae_version: str = field(default_factory=lambda: version("pimae"))
    format_version: int = FORMAT_VERSION
    dwell_s: float | None = None
    """The nominal dwell. `Run.dwell_s` finds one for a run that has none here."""

    def __post_init__(self) -> None:
        check_size(self.shape, self.frames)

    @property
    def region(self) -> tuple[int, ...] | None:
        """Top, left, height and width of what was measured, where that is not the whole frame."""
        own = None if self.settings.get("extend") else self.settings.get("region")
        region = self.settings.get("joint_region") or own
        return region and tuple(region)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "RunHeader":
        timebase = stored["timebase"] and Timebase(**stored["timebase"])
        return RunHeader(**{**stored, "shape": tuple(stored["shape"]), "timebase": timebase})

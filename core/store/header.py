"""What is fixed about a run when it is created."""

from dataclasses import field, replace
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Annotated, Any, Literal

from pydantic import Field

from pimae.core.calibration import Calibration
from pimae.core.frame import MAX_CHANNELS, Channel, Timebase, check_size
from pimae.core.geometry import Grid
from pimae.core.settings import Region, ScanSettings
from pimae.core.validation import as_json, validated

FORMAT_VERSION = 3
Source = Literal["simulator", "emulators", "rig", "replay", "import"]


@validated
class CalibrationSetup:
    """What the fit of a calibration must know besides the counts. Each kind gives what it has."""

    kind: str
    conditions_of_use: dict[str, Any] = field(default_factory=dict)
    """What must stay the same for the result to hold."""
    distance_m: float = 0.0
    pitch_m: float = 0.0
    densities: tuple[float, ...] = ()
    jumps: tuple[dict[str, int | float], ...] = ()
    """The step, wait and ramp of each frame that measures the mirror's lag."""
    assumed_lag_s: float = 0.0


@validated
class RunHeader:
    """What is fixed about a run when it is created. It is a run's `header`."""

    shape: tuple[int, int]
    """The height and width of a frame, in pixels."""
    frames: int
    """How many frames were asked for."""
    source: Source
    """What made the data: "simulator", "emulators", "rig", "replay" or "import"."""
    scan: ScanSettings | None = None
    """The `ScanSettings` that `acquire` or `start` was given. None for any other run."""
    calibrates: CalibrationSetup | None = None
    imported_from: str | None = None
    overruled: dict[str, float] = field(default_factory=dict)
    """What an imported file stated, such as its "tick_ps", where the user gave another value."""
    note: str | None = None
    """The user's note, or None."""
    tags: dict[str, str] = field(default_factory=dict)
    """The user's tags, as text by name."""
    devices: dict[str, str] = field(default_factory=dict)
    """The identity of each device, by its role, such as "scanner"."""
    bench_calibration: Calibration | None = None
    """The `Calibration` that the run was acquired with, or None."""
    timebase: Timebase | None = None
    """The `Timebase` of its photons, or None if they were not timed."""
    channels: Annotated[tuple[Channel, ...], Field(min_length=1, max_length=MAX_CHANNELS)] = (
        Channel(),
    )
    """The detectors, each with its `name`. A photon's channel is its place in this list."""
    tag_period_ps: Annotated[float, Field(gt=0)] | None = None
    """What the pulse numbers of its time tags count, in picoseconds. None if it keeps no tags.

    It is the laser's period, or the tick of the tagger's clock for a stream that had no sync.
    """
    tangent_per_px: float | None = None
    """A pixel's width on a wall 1 m away, in metres."""
    degrees_per_command: float | None = None
    """For a real mirror whose angle follows its command, if no calibration evened out the grid."""
    dwell_s: float | None = None
    """The nominal dwell. `Run.dwell_s` finds one for a run that has none here."""
    created: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    """The date and time in UTC, as ISO 8601 text."""
    pimae_version: str = field(default_factory=cache(lambda: version("pimae")))
    format_version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        check_size(self.shape, self.frames)
        if self.scan:  # which is stored without these
            known = self.bench_calibration or Calibration()
            scan = replace(self.scan, calibration=known, note=self.note, tags=self.tags)
            object.__setattr__(self, "scan", scan)

    @property
    def calibration(self) -> dict[str, Any] | None:
        """`bench_calibration`, as the dictionary that a calibration file holds."""
        return self.bench_calibration.to_json() if self.bench_calibration else None

    @property
    def notes(self) -> dict[str, Any]:
        """`note` and `tags`, where it has them."""
        return {key: value for key in ("note", "tags") if (value := getattr(self, key))}

    @property
    def settings(self) -> dict[str, Any]:
        """All that the user gave, as a dictionary of plain values."""
        given: dict[str, Any] = {
            "imported_from": self.imported_from,
            "note": self.note,
            "tags": self.tags,
        }
        if scan := self.scan:
            del given["imported_from"]
            return as_json(scan) | {"pattern": str(scan.pattern)} | given
        given["calibrates"] = self.calibrates and self.calibrates.kind
        return {name: value for name, value in given.items() if value}

    @property
    def region(self) -> Region | None:
        """What was measured, where that is not the whole frame."""
        scan = self.scan
        return scan.joint_region or (None if scan.extend else scan.region) if scan else None

    @property
    def grid(self) -> Grid | None:
        """The commands that its pixels stand for, where pimae steered."""
        scan = self.scan
        return Grid(self.shape, scan.half_span, scan.centre) if scan and scan.half_span else None

    @property
    def photon_columns(self) -> tuple[str, ...]:
        """Those that are stored; the others are 0. One channel without timing needs none."""
        tick, channel = ("tick",) * bool(self.timebase), ("channel",) * (len(self.channels) > 1)
        return (*tick, "count", *channel) if tick or channel else ()

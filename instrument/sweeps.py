"""What goes into an executor, and what a bench gives back."""

import math
from dataclasses import dataclass, field, fields, replace

import numpy as np

from pimae.core.frame import MAX_CHANNELS
from pimae.core.geometry import Aim
from pimae.core.plan import Round
from pimae.core.time_tags import TimeTags
from pimae.core.visits import PHOTON, Visits, blank_rows, photon_rows
from pimae.instrument.flying import Lag, Lines, line_starts, plan_lines
from pimae.instrument.motion import Limits, jumps


def nanoseconds(seconds: np.ndarray) -> np.ndarray:
    return np.round(seconds * 1e9).astype(np.int64)


def summed_histograms(histograms: list[np.ndarray]) -> np.ndarray:
    """The PHOTON rows of one visit, from those of its gates."""
    if len(histograms) < 2:
        return histograms[0] if histograms else np.empty(0, PHOTON)
    rows = np.concatenate(histograms)
    keys, index = np.unique(rows["tick"] * MAX_CHANNELS + rows["channel"], return_inverse=True)
    tick, channel = np.divmod(keys, MAX_CHANNELS)
    return photon_rows(tick, np.bincount(index, rows["count"]), channel)


@dataclass(frozen=True, eq=False)
class Sweep:
    """A round in the bench's own terms. The arrays have an entry for each visit."""

    frame_index: int
    pixels: np.ndarray
    commands: np.ndarray
    waits_s: np.ndarray
    """From the end of the move until the gate opens."""
    dwell_s: np.ndarray
    timing: bool = False
    deadline_s: float = math.inf
    """On the rig's clock. The sweep ends before the first visit that would run past it."""
    starts_line: np.ndarray | None = None
    """None unless it is flown."""
    lag: Lag = Lag()  # noqa: RUF009
    tag_period_s: float | None = None
    """The laser's period, if the time tags are to be kept."""

    @staticmethod
    def of(planned: Round, aim: Aim, start: tuple[float, float]) -> "Sweep":
        commands, waits_s = planned.commands, planned.waits_s
        if commands is None:
            commands = aim.commands(planned.pixels)
        if waits_s is None:
            waits_s = aim.waits_s(jumps(start, commands))
        dwell_s = np.broadcast_to(planned.dwell_s, len(commands))
        starts = line_starts(planned.pixels, dwell_s) if planned.flying else None
        lag = Lag.of(aim.calibration)
        return Sweep(0, planned.pixels, commands, waits_s, dwell_s, starts_line=starts, lag=lag)

    def __len__(self) -> int:
        return len(self.commands)

    def rows(self) -> np.ndarray:
        """VISIT rows, still without their measurement."""
        rows = blank_rows(len(self))
        rows["frame"], rows["photon_rows"] = self.frame_index, 0
        rows["row"], rows["column"] = self.pixels.T
        rows["command_x"], rows["command_y"] = self.commands.T
        return rows


@dataclass(frozen=True, eq=False, kw_only=True)
class Course(Sweep):
    """A sweep that has passed the limits. Executors take no other."""

    start: tuple[float, float]
    """The command that the mirror holds beforehand."""
    limits: Limits
    travel_s: np.ndarray
    """The least time that the limits allow for each move. Within a line, moves take none."""
    lines: Lines | None = None

    @staticmethod
    def plot(
        sweep: Sweep, start: tuple[float, float], limits: Limits, stepped: bool = False
    ) -> "Course":
        limits.check(sweep.commands)
        travel_s = limits.travel_s(jumps(start, sweep.commands), stepped)
        given = {each.name: getattr(sweep, each.name) for each in fields(Sweep)}
        if (starts := sweep.starts_line) is not None and len(sweep):
            given["lines"], given["waits_s"] = plan_lines(
                starts, sweep.commands, sweep.waits_s, sweep.dwell_s, limits, sweep.lag
            )
            travel_s *= starts
        return Course(**given, start=start, limits=limits, travel_s=travel_s)

    def durations_ns(self) -> np.ndarray:
        return nanoseconds(self.travel_s) + nanoseconds(self.waits_s) + nanoseconds(self.dwell_s)

    def part(self, first: int, stop: int) -> "Course":
        """It must begin where a line does. A line that it cuts comes to rest sooner."""
        if stop - first == len(self):
            return self
        arrays = {k: v[first:stop] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        start = tuple(self.commands[first - 1].tolist()) if first else self.start
        part = replace(self, start=start, **arrays)  # type: ignore[arg-type]
        return Course.plot(part, start, self.limits) if self.lines else part


@dataclass(frozen=True, eq=False)
class Readings:
    """What was measured on a course, with an entry for each visit."""

    counts: np.ndarray
    dwell_s: np.ndarray
    """As the bench's own clock had it."""
    end_s: np.ndarray
    """When each gate closed, on the rig's clock."""
    photons: np.ndarray = field(default_factory=lambda: np.empty(0, PHOTON))
    """Each visit owns the next `photon_rows` of these rows."""
    photon_rows: np.ndarray | int = 0
    time_tags: TimeTags | None = None
    """Their markers count laser pulses on the rig's clock."""

    def visits(self, course: Course) -> Visits:
        rows = course.rows()
        rows["counts"], rows["dwell_s"], rows["time_s"] = self.counts, self.dwell_s, self.end_s
        rows["photon_rows"] = self.photon_rows
        return Visits(rows, self.photons, self.time_tags)

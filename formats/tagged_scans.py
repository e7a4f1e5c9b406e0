"""A stream of single photons that is cut into visits, so that a run can keep its time tags."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pimae.core.errors import InputError
from pimae.core.frame import MAX_FRAMES, Timebase
from pimae.core.messages import inform, warn
from pimae.core.time_tags import TimeTags
from pimae.core.units import format_seconds
from pimae.core.visits import Visits, blank_rows, ranges

MAX_TAGS, MAX_VISITS = 200_000_000, 2**26
GATE = np.dtype(
    [("place", "i8"), ("opens", "i8"), ("closes", "i8"), ("length", "f8")],
)
"""`place` is the flat one in the stack of frames, and `length` is the exposure without rounding."""
_TAGS_AT_ONCE, _USUAL_FRAMES = 2**21, 1000


def require_few(path: Path, tags: int = 0, visits: int = 0) -> None:
    for count, most, what in ((tags, MAX_TAGS, "time tags"), (visits, MAX_VISITS, "visits")):
        if count > most:
            raise InputError(f"{path} has more than {most:,} {what}, which is the limit")


@dataclass(frozen=True, eq=False)
class Layout:
    """Which pixel was being counted when. Times are in the unit of the stream."""

    shape: tuple[int, int]
    gates: np.ndarray
    """GATE rows in the order of time."""

    @staticmethod
    def of(
        shape: tuple[int, int],
        place: np.ndarray,
        opens: np.ndarray,
        closes: np.ndarray,
        length: np.ndarray,
    ) -> "Layout":
        gates = np.empty(len(place), GATE)
        gates["place"], gates["length"] = place, length
        gates["opens"], gates["closes"] = opens, closes
        return Layout(shape, gates)

    @staticmethod
    def of_one_point(path: Path, end: int, unit_s: float, dwell_s: float | None) -> "Layout":
        """A frame of one pixel for each dwell, of which the last may be shorter."""
        span_s = end * unit_s
        dwell_s = dwell_s or max(10.0 ** math.ceil(math.log10(span_s / _USUAL_FRAMES)), unit_s)
        if span_s / dwell_s > MAX_FRAMES or dwell_s < unit_s:
            least_s = max(1.01 * span_s / MAX_FRAMES, unit_s)
            raise InputError(
                f"{path} lasts {format_seconds(span_s)}, and a run has at most {MAX_FRAMES:,} "
                f"frames; give a --dwell of at least {format_seconds(least_s)}"
            )
        step = round(dwell_s / unit_s)
        opens = np.arange(0, end, step)
        inform(
            f"{path} has no markers, so it is one point over time, with a frame for every "
            f"{format_seconds(step * unit_s)}; --dwell gives another time"
        )
        closes = np.minimum(opens + step, end)
        return Layout.of((1, 1), np.arange(len(opens)), opens, closes, closes - opens)


@dataclass(frozen=True, eq=False)
class TaggedScan:
    path: Path
    layout: Layout
    starts: np.ndarray
    """Each gate's first photon."""
    counts: np.ndarray
    time: np.ndarray
    """Of each photon, in laser pulses or else in ticks of the tagger's clock."""
    tick: np.ndarray
    channel: np.ndarray
    """From 0, without gaps."""
    unit_ps: float
    timebase: Timebase | None
    stated_dwell_s: float | None = None

    @staticmethod
    def of_stream(
        path: Path,
        layout: Layout,
        time: np.ndarray,
        tick: np.ndarray,
        channel: np.ndarray,
        unit_ps: float,
        timebase: Timebase | None,
    ) -> "TaggedScan":
        """From photons in the order of time, some of which may lie between the gates."""
        starts = np.searchsorted(time, layout.gates["opens"])
        counts = np.searchsorted(time, layout.gates["closes"]) - starts
        if counts.sum() < len(time) / 2:
            warn(
                f"only {counts.sum():,} of the {len(time):,} photons in {path} came during its "
                "pixels; check its markers"
            )
        return TaggedScan(path, layout, starts, counts, time, tick, channel, unit_ps, timebase)

    @property
    def frames(self) -> int:
        return int(self.layout.gates["place"].max()) // math.prod(self.layout.shape) + 1

    @property
    def dwell_s(self) -> float:
        """The typical exposure of a pixel."""
        if self.stated_dwell_s:
            return self.stated_dwell_s
        gates = self.layout.gates
        exposure = np.bincount(gates["place"], gates["length"])
        return float(np.median(exposure[exposure > 0])) * self.unit_ps / 1e12

    def visits(self, channels: int) -> Iterator[Visits]:
        gates, starts, counts = self.layout.gates, self.starts, self.counts
        block = (np.cumsum(counts + 8) - counts) // _TAGS_AT_ONCE
        firsts = [*np.flatnonzero(np.diff(block, prepend=-1)), len(gates)]
        for some in map(slice, firsts, firsts[1:]):
            own, photons = gates[some], ranges(starts[some], counts[some])
            rows = blank_rows(len(own))
            rows["frame"], pixel = np.divmod(own["place"], math.prod(self.layout.shape))
            rows["row"], rows["column"] = np.divmod(pixel, self.layout.shape[1])
            rows["round"], rows["dwell_s"] = 0, own["length"] * self.unit_ps / 1e12
            rows["time_s"] = own["closes"] * self.unit_ps / 1e12
            pulse = self.time[photons] - own["opens"].repeat(counts[some])
            tags = TimeTags(
                own["opens"], counts[some], pulse, self.tick[photons], self.channel[photons]
            )
            yield Visits.of_tags(rows, tags, bool(self.timebase), channels)

"""`cut`: a new run from the time tags of another."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pimae.core.checks import require_between, whole
from pimae.core.errors import InputError
from pimae.core.files import File, require_free
from pimae.core.frame import MAX_FRAMES, MAX_SIDE_PX
from pimae.core.messages import inform
from pimae.core.store import RunHeader, create_run
from pimae.core.time_tags import TimeTags
from pimae.core.units import format_seconds
from pimae.core.visits import Visits, ranges
from pimae.reconstruction.points.run_geometry import beam_tangents, field_is_known
from pimae.reports.run import Run

_FEWEST_PULSES = 10  # a marker is known only to one
_LONGEST_PAUSE = 0.02  # of a dwell, between two gates of a line that was crossed without a stop


def cut(
    run: File,
    out: File,
    *,
    frame_range: tuple[int, int] | None = None,
    line_shift_px: float | None = None,
    dwell_s: float | None = None,
    share: float | None = None,
    split: int = 1,
    join: int = 1,
) -> Run:
    """Cut a new run from the time tags of another, which stays as it is.

    The options apply in the order in which they are listed.

    Parameters
    ----------
    run : Run or path
        A run that keeps its time tags.
    out : path
        The new run. It must not exist yet.
    frame_range : (int, int), optional
        Take only these: the first frame, from 0, and the one after the last.
    line_shift_px : float, optional
        Move the lines that were flown from right to left this many pixels to the right.
    dwell_s : float, optional
        Take only this first part of each visit, in seconds. Where lines were flown both ways, it is
        the middle part, as the first parts of neighbouring lines lie on opposite sides of a pixel.
    share : float, optional
        The same, as a share of each visit from 0 to 1.
    split : int, default 1
        Divide each visit into so many equal times, and make a frame of each.
    join : int, default 1
        Add up so many frames into one.

    Returns
    -------
    Run
        The new run, with its own time tags.

    Raises
    ------
    InputError
        If `run` holds no time tags, `out` exists, or an option does not fit the run.

    Examples
    --------
    >>> run = pimae.acquire("run.zarr", size=16, dwell_s=0.004, keep_tags=True)
    >>> short = pimae.cut(run, "short.zarr", share=0.25)
    >>> round(short.dwell_s, 6)
    0.001
    """
    source, out = Run(run), Path(out)
    unit_s, header = source.require_time_tags() / 1e12, source.header
    require_free(out)
    if not (source.visit_count and source.dwell_s):
        raise InputError(f"{source.path} has no visits to cut")
    chosen = _chosen(source, frame_range)
    both_ways = _flown_both_ways(source, chosen)
    knife = _Knife(
        unit_s,
        both_ways,
        line_shift_px or 0,
        math.inf if dwell_s is None else dwell_s,
        1 if share is None else share,
        whole("--split", split, 1, MAX_FRAMES),
    )
    join = whole("--join", join, 1, len(chosen) * knife.parts)
    require_between("the line shift in pixels", knife.shift_px, -MAX_SIDE_PX, MAX_SIDE_PX)
    require_between("the share", knife.share, 1e-12, 1)
    if dwell_s is not None:
        require_between("the dwell in seconds", dwell_s, 1e-12)
        if dwell_s > 1.001 * (longest_s := source.totals.longest_dwell_s):
            raise InputError(
                f"the longest visit of {source.path} is {format_seconds(longest_s)}, so "
                f"{format_seconds(dwell_s)} cannot be cut from it"
            )
    usual_s = float(np.median(source.frame_rows(chosen[0])["dwell_s"]))
    if (part_s := knife.kept_s(np.array(usual_s)) / knife.parts) < _FEWEST_PULSES * unit_s:
        raise InputError(
            f"that leaves {format_seconds(part_s)} of a visit, but the least is {_FEWEST_PULSES} "
            f"laser periods, which is {format_seconds(_FEWEST_PULSES * unit_s)}"
        )
    if knife.shift_px and not both_ways:
        raise InputError(f"{source.path} has no lines that were flown from right to left, to shift")

    if both_ways and knife.kept_s(np.array(usual_s)) < usual_s:
        inform(f"{source.path} was flown both ways, so the middle of each visit is taken")

    asked = {
        "frame-range": frame_range and f"{chosen.start}:{chosen.stop}",
        "line-shift": line_shift_px,
        "dwell": dwell_s and format_seconds(dwell_s),
        "share": share,
        "split": split > 1 and split,
        "join": join > 1 and join,
    }
    said = [f"--{name} {value}" for name, value in asked.items() if value]
    beams, step = beam_tangents(source) if field_is_known(source, None) else (None, None)
    scale, origins = float(join * part_s / usual_s), np.repeat(chosen, knife.parts)[::join]
    new = RunHeader(
        header.shape,
        len(origins),
        "import",
        imported_from=" ".join([f"cut from {source.path.name}", *said]),
        note=header.note,
        tags=header.tags,
        devices=header.devices,
        bench_calibration=header.bench_calibration,
        timebase=header.timebase,
        channels=header.channels,
        tag_period_ps=header.tag_period_ps,
        tangent_per_px=step,
        dwell_s=source.dwell_s * scale,
    )

    def visits() -> Iterator[Visits]:
        for count, index in enumerate(chosen):
            parts = knife.cut(source.frame_rows(index), source.time_tags(index))
            for part, (rows, tags) in enumerate(parts):
                rows["frame"], rows["round"] = (count * knife.parts + part) // join, 0
                yield Visits.of_tags(rows, tags, bool(header.timebase), len(header.channels))

    inputs = None if beams is None else {"beam_tangents": beams}
    create_run(out, new, inputs=inputs, truth=_truth(source, origins, scale), all_visits=visits())
    return Run(out)


def _chosen(source: Run, frames: tuple[int, int] | None) -> range:
    reached = source.last_frame + 1
    if frames is None:
        return range(reached)
    if np.shape(frames) != (2,):
        raise InputError(f"frame_range is the first frame and the one after the last, not {frames}")
    first, stop = (whole("a frame", each, 0) for each in frames)
    if not first < stop <= reached:
        raise InputError(
            f"{source.path} has the frames 0:{reached}, and {first}:{stop} is not among them"
        )
    return range(first, stop)


def _truth(source: Run, origins: np.ndarray, scale: float) -> dict[str, np.ndarray]:
    """For the new dwell. A frame that was joined has the truth of its first."""
    return {
        name: (stack if len(stack) == 1 else stack.take(origins, 0, mode="clip"))
        * (scale if name.endswith("intensity") else 1)
        for name, stack in source.truth(slice(None)).items()
    }


def _flown_both_ways(source: Run, chosen: range) -> bool:
    """An imported run has no rounds to say that it was stepped."""
    stepped = source.header.scan and not source.rounds["flying"].any()
    return not stepped and any(_flown_back(source.frame_rows(index)).any() for index in chosen)


def _flown_back(rows: np.ndarray) -> np.ndarray:
    """For each visit, whether the beam went on to its left neighbour without a pause."""
    pauses_s = np.diff(rows["time_s"]) - rows["dwell_s"][1:]
    neighbours = (np.diff(rows["row"]) == 0) & (np.diff(rows["column"]) == -1)
    return np.r_[neighbours & (abs(pauses_s) < _LONGEST_PAUSE * rows["dwell_s"][1:]), False]


@dataclass(frozen=True)
class _Knife:
    """It lays a frame's visits end to end on one count of pulses, and puts new gates on that."""

    unit_s: float
    takes_middle: bool
    shift_px: float
    most_s: float
    share: float
    parts: int

    def kept_s(self, dwell_s: np.ndarray) -> np.ndarray:
        return np.minimum(dwell_s * self.share, self.most_s)

    def cut(self, rows: np.ndarray, tags: TimeTags) -> Iterator[tuple[np.ndarray, TimeTags]]:
        if not len(rows):
            return
        linked = _flown_back(rows) & bool(self.shift_px)
        spans = tags.spans(rows["dwell_s"] / self.unit_s)
        spans[linked] = np.diff(tags.marker)[linked[:-1]]
        opens = (closes := np.cumsum(spans)) - spans
        time = opens.repeat(tags.counts) + tags.pulse
        order = np.argsort(time, kind="stable")
        time, to_marker, dwell_s = time[order], tags.marker - opens, rows["dwell_s"]
        if linked.any():
            opens, closes, dwell_s = self._shifted(linked, np.r_[opens, closes[-1]], dwell_s)
        exposed = dwell_s > 0
        rows, opens, closes, dwell_s, to_marker = (
            each[exposed] for each in (rows, opens, closes, dwell_s, to_marker)
        )
        kept_s = self.kept_s(dwell_s)
        skipped_s = (dwell_s - kept_s) / 2 * self.takes_middle
        for part in range(self.parts):
            offsets_s = skipped_s + kept_s * np.array([[part], [part + 1]]) / self.parts
            offsets = np.rint(offsets_s / self.unit_s).astype(np.int64)
            begin, end = np.minimum(opens + offsets, closes)
            if part + 1 == self.parts:
                end = np.where(kept_s < dwell_s, end, closes)
            first = np.searchsorted(time, begin)
            picked = ranges(first, counts := np.searchsorted(time, end) - first)
            pulse, photons = time[picked] - begin.repeat(counts), order[picked]
            new = rows.copy()
            new["dwell_s"] = kept_s / self.parts
            new["time_s"] = (marker := begin + to_marker) * self.unit_s + new["dwell_s"]
            yield new, TimeTags(marker, counts, pulse, tags.tick[photons], tags.channel[photons])

    def _shifted(
        self, linked: np.ndarray, edges: np.ndarray, dwell_s: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The gates of a line that runs to the left come later, but stay within that line."""
        visit, starts_line = np.arange(len(linked)), np.r_[True, ~linked[:-1]]
        line, firsts = np.cumsum(starts_line) - 1, np.flatnonzero(starts_line)
        first, stop = firsts[line], np.r_[firsts[1:], len(linked)][line]
        moved = visit + self.shift_px * (stop - first > 1)
        places = np.clip([moved, moved + 1], first, stop)
        opens, closes = np.rint(np.interp(places, np.arange(len(edges)), edges)).astype(np.int64)
        begin_s, end_s = np.interp(places, np.arange(len(edges)), np.r_[0, np.cumsum(dwell_s)])
        return opens, closes, np.round(end_s - begin_s, 12)

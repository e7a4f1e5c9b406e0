"""A run's time tags as a PTU file, and as the further arrays of an .npz."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from pimae.core.messages import warn
from pimae.core.store import Run
from pimae.core.time_tags import TAG, TimeTags
from pimae.core.visits import Visits
from pimae.formats import ptu_writing
from pimae.formats.ptu_writing import FRAME, LINE_START, LINE_STOP, T3_BINS, Stretch

_UNEVEN = 1.01


@dataclass(frozen=True, eq=False)
class _TagColumn:
    run: Run
    frames: range
    name: str

    @property
    def shape(self) -> tuple[int, ...]:
        starts = self.run.totals.tag_starts
        return (int(starts[self.frames.stop] - starts[self.frames.start]),)

    @property
    def dtype(self) -> np.dtype:
        return TAG[self.name]

    def blocks(self) -> Iterator[np.ndarray]:
        for tags in map(self.run.time_tags, self.frames):
            values = getattr(tags, self.name)
            yield values + tags.marker.repeat(tags.counts) if self.name == "pulse" else values


def tag_arrays(run: Run, frames: range) -> dict[str, Any]:
    """Empty for a run without tags. Here pulses count from the scan's beginning."""
    if not run.header.tag_period_ps:
        return {}
    span = run.totals.frame_starts[[frames.start, frames.stop]]
    of_visits = "frame", "row", "column", "counts", "dwell_s"
    return {
        **{f"tag_{name}": _TagColumn(run, frames, name) for name in TAG.names or ()},
        **{f"visit_{name}": run.column("visits", name, *span) for name in of_visits},
        "visit_marker": run.column("markers", "pulse", *span),
        "tag_period_ps": np.array(run.header.tag_period_ps),
    }


def export_ptu(run: Run, path: Path, frames: range) -> None:
    """A picture's pixels are laid out as a plain raster, which is all that PTU readers know."""
    unit_ps, header = run.require_time_tags(), run.header
    entries: dict[str, ptu_writing.Value] = {
        "File_CreatingTime": datetime.fromisoformat(header.created),
        "File_Comment": header.note or "",
        "CreatorSW_Name": "pimae",
        "CreatorSW_Version": header.pimae_version,
        "HW_InpChannels": len(header.channels),
    }
    slot, uneven, last_tick = 1, False, 0
    for index in frames:
        tags, pixel = run.time_tags(index), Visits(run.frame_rows(index)).flat_pixels(header.shape)
        spans = np.bincount(pixel, _spans(run, index, tags), math.prod(header.shape))
        slot, last_tick = max(slot, int(spans.max())), int(tags.tick.max(initial=last_tick))
        uneven |= spans.min() * _UNEVEN + 2 < slot
    if shift := (last_tick // T3_BINS).bit_length():
        warn(
            f"a PTU file has {T3_BINS:,} time bins, so each holds {2**shift} ticks of {run.path}; "
            "an .npz keeps them all"
        )
    if header.shape == (1, 1):
        stretches = _over_time(run, frames)
    else:
        stretches = _as_raster(run, frames, slot)
        entries |= ptu_writing.image_entries(header.shape, len(frames), slot * unit_ps / 1e12)
        if uneven:
            warn(
                "a PTU file cannot say that a pixel was left out or had a shorter exposure, so "
                "those look dark; an .npz says it"
            )
    tick_ps = header.timebase.tick_ps * 2**shift if header.timebase else None
    coarse = (each._replace(tick=each.tick >> shift) for each in stretches)
    ptu_writing.write_ptu(path, coarse, unit_ps, tick_ps, entries)


def _spans(run: Run, index: int, tags: TimeTags) -> np.ndarray:
    return tags.spans(run.frame_rows(index)["dwell_s"] * 1e12 / run.require_time_tags())


def _over_time(run: Run, frames: range) -> Iterator[Stretch]:
    last = 0
    for tags in map(run.time_tags, frames):
        # An extended run starts its clock again.
        time = tags.marker.repeat(tags.counts) + tags.pulse
        time = time + np.cumsum(np.maximum(-np.diff(time, prepend=last), 0))
        last = time.max(initial=last)
        yield Stretch(time, tags.tick, tags.channel)


def _as_raster(run: Run, frames: range, slot: int) -> Iterator[Stretch]:
    """Each pixel gets `slot` pulses, in which its visits follow each other."""
    height, width = run.header.shape
    line = width * slot + 1
    for count, index in enumerate(frames):
        tags, pixel = (
            run.time_tags(index),
            Visits(run.frame_rows(index)).flat_pixels((height, width)),
        )
        order = np.argsort(pixel, kind="stable")
        before = np.cumsum(spans := _spans(run, index, tags)[order]) - spans
        opens = count * height * line + pixel * slot + pixel // width
        opens[order] += before - before[np.searchsorted(pixel[order], pixel[order])]
        time = opens.repeat(tags.counts) + tags.pulse
        photons = np.argsort(time, kind="stable")
        starts = (count * height + np.arange(height)) * line
        marks = np.c_[starts, starts + line - 1].ravel()
        bits = np.r_[np.tile([LINE_START, LINE_STOP], height), FRAME]
        yield Stretch(
            time[photons], tags.tick[photons], tags.channel[photons], np.r_[marks, marks[-1]], bits
        )

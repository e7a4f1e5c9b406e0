"""Streams whose time tags are kept: T3 records, or absolute times with a sync among them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pimae.core.errors import InputError
from pimae.core.frame import Timebase
from pimae.core.messages import inform, warn
from pimae.core.time_tags import nearest_pulses, pulse_numbers
from pimae.core.units import format_seconds
from pimae.formats.line_scans import Raster, line_layout
from pimae.formats.pixel_clocks import clocked_layout
from pimae.formats.recording import Recording, Wishes, no_channel, numbered_channels
from pimae.formats.streams import RECORD, Stream
from pimae.formats.tagged_scans import Layout, TaggedScan, require_few

MARKER_BITS = {"line": 1, "stop": 2, "frame": 4, "pixel": 8}
NO_PHOTON = np.iinfo(np.int32).min
"""The channel of a marker, as a tagger's falling edges have the negative numbers."""
_FIRST_SYNCS, _EVERY_SYNC = 4096, 1024
_MOST_SKEW_PS = 10_000


class Events(NamedTuple):
    """Of a stream of absolute times, in order."""

    time: np.ndarray
    channel: np.ndarray
    marker: np.ndarray
    is_sync: np.ndarray

    def where(self, keep: np.ndarray) -> "Events":
        return Events(*(column[keep] for column in self))


def with_few_syncs(events: Events) -> Events:
    """Those beside another event, and enough of the rest to count the pulses between."""
    other, count = ~events.is_sync, np.cumsum(events.is_sync)
    beside = np.r_[other[1:], True] | np.r_[True, other[:-1]]
    return events.where(other | beside | (count <= _FIRST_SYNCS) | (count % _EVERY_SYNC == 0))


def joined(path: Path, pieces: Iterable[Events]) -> Events:
    parts, held = [], 0
    for piece in pieces:
        parts.append(with_few_syncs(piece) if len(piece.time) else piece)
        require_few(path, held := held + len(parts[-1].time))
    if not held:
        raise InputError(f"{path} holds no time tags")
    events = Events(*map(np.concatenate, zip(*parts, strict=True)))
    return events.where(np.argsort(events.time, kind="stable"))


def absolute_recording(
    path: Path, events: Events, unit_ps: float, raster: Raster, wishes: Wishes
) -> Recording:
    """Without a sync the photons are only counted, but their tags are kept all the same."""
    syncs, others = events.time[events.is_sync], events.where(~events.is_sync)
    if wishes.channel is None:
        _refuse_clocks(path, others, unit_ps)
    records = np.zeros(len(others.time), RECORD)
    records["time"], records["channel"], records["marker"] = others[:3]
    if not len(syncs):
        if wishes.period_ps:
            raise InputError(
                f"--period needs the laser's sync; name its channel in {path} with --sync"
            )
        inform(f"{path} is read without a sync, so its photons have no range; --sync names one")
        return tagged_recording(path, records, unit_ps, None, raster, wishes)
    period = _period(path, syncs, unit_ps, wishes.period_ps)
    nearest = nearest_pulses(others.time, syncs)
    since = others.time - syncs[nearest]
    reach = 1.5 * max(_shortest(np.diff(syncs)), period) + _MOST_SKEW_PS / unit_ps
    if lost := np.count_nonzero((abs(since) > reach) & (others.channel != NO_PHOTON)):
        warn(
            f"the sync in {path} was missing when {lost:,} of its photons came; they are timed "
            "from the nearest sync pulse, so their ranges may be wrong"
        )
    # From the middle of a tick, so that a period which is no whole number splits none.
    periods, delay = np.divmod(since + 0.5, period)
    pulse = pulse_numbers(syncs, period)[nearest] + periods.astype(np.int64)
    records["time"], records["dtime"] = pulse - pulse.min(initial=0), delay
    timebase = Timebase(unit_ps, period * unit_ps)
    return tagged_recording(path, records, period * unit_ps, timebase, raster, wishes)


def _shortest(gaps: np.ndarray) -> float:
    """The typical one of the shortest gaps, past any stray pulse."""
    least = np.quantile(gaps[gaps > 0], 0.002, method="lower")
    return float(np.median(gaps[(least <= gaps) & (gaps < 1.2 * least)]))


def _period(path: Path, syncs: np.ndarray, unit_ps: float, stated_ps: float | None) -> float:
    """A filter or a divider may have left out pulses, so each gap is a whole number of periods."""
    if not (gaps := np.diff(syncs)).any():
        raise InputError(f"{path} has only one sync pulse")
    period = stated_ps / unit_ps if stated_ps else _shortest(gaps)
    for most in (1.2 * _shortest(gaps), *(period * 30.0 ** np.arange(1, 5))):
        if (pulses := np.rint((short := gaps[gaps <= most]) / period)).sum():
            period = short.sum() / pulses.sum()
    short = gaps[gaps <= max(100 * period, np.quantile(gaps, 0.1))] / period
    astray = stated_ps and abs(period * unit_ps / stated_ps - 1) > 0.01
    if astray or np.mean(abs(short - np.rint(short)) > 0.1) > 0.05:
        if stated_ps:
            raise InputError(
                f"the sync pulses in {path} are not whole periods of "
                f"{format_seconds(stated_ps / 1e12)} apart; check --period and --sync"
            )
        raise InputError(
            f"the sync pulses in {path} are uneven. If a filter has left some out, give the "
            "laser's --period; else check --sync"
        )
    return float(period)


def _refuse_clocks(path: Path, events: Events, unit_ps: float) -> None:
    for channel in np.setdiff1d(events.channel, NO_PHOTON).tolist():
        gaps = np.diff(events.time[events.channel == channel][:1000])
        if len(gaps) >= 8 and np.median(abs(gaps - (usual := np.median(gaps)))) < 0.01 * usual:
            raise InputError(
                f"channel {channel} of {path} ticks every "
                f"{format_seconds(usual * unit_ps / 1e12)}, as no detector does. Give --sync "
                f"{channel} if it is the laser, or name it in --markers, or take one detector with "
                "--channel"
            )


def named_markers(path: Path, inputs: np.ndarray, roles: Mapping[str, int]) -> np.ndarray:
    """MARKER_BITS, from whether each event came in on each role's input (roles, events)."""
    bits = np.zeros(inputs.shape[1], np.uint8)
    for on_input, (role, number) in zip(inputs, roles.items(), strict=True):
        if not on_input.any():
            raise InputError(f"{path} has no {role} marker on input {number}")
        bits[on_input] |= MARKER_BITS[role]
    return bits


def tagged_recording(
    path: Path,
    records: np.ndarray,
    unit_ps: float,
    timebase: Timebase | None,
    raster: Raster,
    wishes: Wishes,
) -> Recording:
    """From RECORD rows in order. With `wishes.markers`, their markers have MARKER_BITS."""
    is_photon = records["channel"] != NO_PHOTON
    numbers, counts = np.unique(records["channel"][is_photon], return_counts=True)
    if wishes.channel is not None:
        if wishes.channel not in numbers:
            raise no_channel(path, wishes.channel, dict(zip(numbers, counts, strict=True)))
        numbers, is_photon = np.array([wishes.channel]), records["channel"] == wishes.channel
    if not len(numbers):
        raise InputError(f"{path} holds no photons")
    names, photons = numbered_channels(path, numbers), records[is_photon]
    records["channel"] = np.where(is_photon, 0, -1)
    stream = Stream(path, lambda: iter([records]), unit_ps / 1e12, timebase)
    layout = _layout(stream, int(records["time"][0]), raster, wishes)
    photons = photons[np.argsort(photons["time"], kind="stable")]
    channel = np.searchsorted(numbers, photons["channel"]).astype(np.int8)
    if timebase:
        timebase = stream.checked_timebase(photons["dtime"], np.ones(len(photons)), wishes)
    time, tick = photons["time"].copy(), photons["dtime"].copy()
    return Recording(
        [], names, tagged=TaggedScan(path, layout, time, tick, channel, unit_ps, timebase)
    )


def _layout(stream: Stream, start: int, raster: Raster, wishes: Wishes) -> Layout:
    path, markers, roles = stream.path, stream.survey()[0], wishes.markers or {}
    if not len(markers.time):
        if wishes.shape not in (None, (1, 1)) or wishes.both_ways or wishes.line_shift_px:
            raise InputError(f"{path} has no markers to place its photons by; --markers names them")
        return Layout.of_one_point(path, start, markers.end_time + 1, stream.unit_s, wishes.dwell_s)
    raster = replace(raster, both_ways=raster.both_ways or wishes.both_ways)
    if "pixel" in roles:
        pixel, line, frame = (
            markers.time[markers.where(MARKER_BITS[role])] for role in ("pixel", "line", "frame")
        )
        return clocked_layout(stream, pixel, line, frame, raster.both_ways, wishes)
    if roles:
        raster = replace(raster, markers=(1, 2, 4))
        if "stop" not in roles and not (wishes.dwell_s or raster.pixel_s):
            raise InputError(
                f"{path} marks only where each line begins; give as --dwell the time in which the "
                "beam crosses a pixel, or name a stop in --markers"
            )
    return line_layout(
        stream, markers, replace(raster, pixel_s=wishes.dwell_s or raster.pixel_s), wishes
    )

"""Absolute time tags, which become pulse numbers and delays by the laser's sync among them."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from pimae.core.errors import InputError
from pimae.core.frame import Timebase
from pimae.core.messages import inform, warn
from pimae.core.time_tags import nearest_pulses, pulse_numbers, pulses_at
from pimae.core.units import format_seconds
from pimae.formats.line_scans import Raster
from pimae.formats.recording import Recording, Wishes
from pimae.formats.tag_streams import Events, tagged_recording

_FIRST_SYNCS, _EVERY_SYNC = 4096, 1024
_MOST_SKEW_PS = 10_000
_AT_ONCE = 2**18
_FEWEST_GAPS_OF_A_CLOCK, _SATURATED_PERIODS = 4, 20


def with_few_syncs(events: Events) -> Events:
    """Those beside a photon, and enough of the rest to count the pulses between."""
    if len(syncs := events.sync_time) <= _FIRST_SYNCS:
        return events
    keep = np.zeros(len(syncs), bool)
    after = np.searchsorted(syncs, events.time).clip(1, len(syncs) - 1)
    keep[:_FIRST_SYNCS] = keep[::_EVERY_SYNC] = keep[-1] = keep[after] = keep[after - 1] = True
    return replace(events, sync_time=syncs[keep])


def absolute_recording(
    path: Path, events: Events, unit_ps: float, raster: Raster, wishes: Wishes
) -> Recording:
    """Without a sync the photons are only counted, but their tags are kept all the same."""
    events, syncs = events.of_channel(path, wishes.channel), events.sync_time
    period = _period(path, syncs, unit_ps, wishes.period_ps) if len(syncs) else 0
    if wishes.channel is None:
        _refuse_clocks(path, events, unit_ps, period)
    if period:
        timed, timebase = _timed(path, events, unit_ps, period), Timebase(unit_ps, period * unit_ps)
        return tagged_recording(path, timed, period * unit_ps, timebase, raster, wishes)
    if wishes.period_ps:
        raise InputError(f"--period needs the laser's sync; name its channel in {path} with --sync")
    recording = tagged_recording(path, events, unit_ps, None, raster, wishes)
    inform(
        f"{path} is read without a sync, so its photons have no range. If the laser is among its "
        f"channels ({', '.join(map(str, recording.channels))}), name that with --sync"
    )
    return recording


def _timed(path: Path, events: Events, unit_ps: float, period: float) -> Events:
    """With times in laser pulses."""
    syncs, numbers = events.sync_time, pulse_numbers(events.sync_time, period)
    reach = 1.5 * max(_shortest(_some_gaps(syncs)), period) + _MOST_SKEW_PS / unit_ps
    pulse, lost = np.empty_like(events.time), 0
    tick = np.empty(len(pulse), np.int32 if period < 2**31 else np.int64)
    for start in range(0, len(pulse), _AT_ONCE):
        time = events.time[some := slice(start, start + _AT_ONCE)]
        first, last = np.searchsorted(syncs, time[[0, -1]]).tolist()
        first = max(first - 1, 0)
        nearest = first + nearest_pulses(time, syncs[first : last + 1])
        lost += int((abs(since := time - syncs[nearest]) > reach).sum())
        # From the middle of a tick, so that a period which is no whole number splits none.
        periods, tick[some] = np.divmod(since + 0.5, period)
        pulse[some] = numbers[nearest] + periods.astype(np.int64)
    if lost:
        warn(
            f"the sync in {path} was missing when {lost:,} of its photons came; they are timed "
            "from the nearest sync pulse, so their ranges may be wrong"
        )
    marked = pulses_at(events.marker_time + 0.5, syncs, numbers, period)
    pulse -= (origin := np.r_[0, pulse[:1], marked[:1]].min())
    return replace(
        events, time=pulse, tick=tick, marker_time=marked - origin, sync_time=numbers[-1:] - origin
    )


def _some_gaps(times: np.ndarray) -> np.ndarray:
    """From all over the stream. The stride is odd, as thinned sync pulses come in pairs."""
    stride = len(times) // _AT_ONCE | 1
    return times[1::stride] - times[:-1:stride]


def _shortest(gaps: np.ndarray) -> float:
    """The typical one of the shortest gaps, past any stray pulse."""
    least = np.quantile(gaps[gaps > 0], 0.002, method="lower")
    return float(np.median(gaps[(least <= gaps) & (gaps < 1.2 * least)]))


def _period(path: Path, syncs: np.ndarray, unit_ps: float, stated_ps: float | None) -> float:
    """A filter or a divider may have left out pulses, so each gap is a whole number of periods."""
    if not (gaps := _some_gaps(syncs)).any():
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


def _refuse_clocks(path: Path, events: Events, unit_ps: float, period: float) -> None:
    """A detector in very bright light clicks evenly too, but then every few laser periods."""
    for channel in events.photons_by_channel():
        gaps = _some_gaps(events.time[events.channel == channel])
        if len(gaps) < _FEWEST_GAPS_OF_A_CLOCK:
            continue
        usual = np.median(gaps)
        if usual > _SATURATED_PERIODS * period and np.mean(abs(gaps - usual) < 0.01 * usual) > 0.6:
            raise InputError(
                f"channel {channel} of {path} ticks every "
                f"{format_seconds(usual * unit_ps / 1e12)}, as no detector does. Give --sync "
                f"{channel} if it is the laser, or name it in --markers, or take one detector with "
                "--channel"
            )

"""Absolute time tags and their channels, as a tagger's program saves them in a table or arrays."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from pimae.core.errors import InputError
from pimae.core.messages import inform, warn
from pimae.formats.arrays import Variable
from pimae.formats.exported_tags import exported_tags
from pimae.formats.line_scans import Raster
from pimae.formats.recording import Recording, Wishes, no_channel
from pimae.formats.sync_pulses import absolute_recording, with_few_syncs
from pimae.formats.tag_streams import Events, named_markers
from pimae.formats.tagged_scans import require_few
from pimae.formats.text_tables import Table

_TIMES = ("timestamp", "timestamps", "timetag", "timetags", "tags", "time", "times", "tag")
_CHANNELS = ("channel", "channels", "ch", "chan")
_FAULTS = ("eventtype", "eventtypes", "missedevents", "overflows", "overflowtype", "overflowtypes")
_ROW_NUMBERS = ("", "index", "n", "no", "number", "event", "tagnumber")
_PS = {"ps": 1.0, "ns": 1e3, "us": 1e6, "µs": 1e6, "μs": 1e6, "ms": 1e9, "s": 1e12}


def _plain(name: str) -> tuple[str, str]:
    """As `Time tag (ps)` or `time_tag_ps` give "timetag" and "ps"."""
    words = "".join(char if char.isalnum() else " " for char in name.lower()).split()
    unit = words.pop() if len(words) > 1 and words[-1] in _PS else ""
    return "".join(words[:-1] if unit and words[-1] == "in" else words), unit


def _roles(names: list[str], wishes: Wishes) -> tuple[int, int, list[int]] | None:
    """Which are the times, the channels and any flags of lost tags, if these are a list of tags.

    A list of pixels may have a time and a channel too, so one that holds more must be said to be.
    """
    plain = [_plain(name)[0] for name in names]
    time, channel = ([plain.index(n) for n in known if n in plain] for known in (_TIMES, _CHANNELS))
    more = set(plain) - {*_TIMES, *_CHANNELS, *_FAULTS, *_ROW_NUMBERS}
    if not (time and channel) or wishes.variable or (more and not wishes.of_tags):
        return None
    if "counts" in more:  # beside which `times` are delays
        return None
    return time[0], channel[0], [index for index, name in enumerate(plain) if name in _FAULTS]


def tags_in_table(table: Table, wishes: Wishes) -> Recording | None:
    """None unless it is such a table. One without a header must be said to be one."""
    values = table.values
    headers = ([row[index] for index in table.used] for row in table.titles)
    roles = next(filter(None, (_roles(names, wishes) for names in headers)), None)
    if not table.titles and wishes.of_tags and values.shape[1] == 2:
        time = int(np.ptp(values, 0).argmax())
        roles = time, 1 - time, []
    if not roles:
        return None
    time, channel, faults = roles
    flags, title = [values[:, index] for index in faults], table.title(time)
    return _recording(table.path, values[:, time], title, values[:, channel], flags, wishes)


def tags_in_arrays(path: Path, held: Mapping[str, Variable], wishes: Wishes) -> Recording | None:
    if wishes.keep_tags and {"pimae_format", "tag_pulse"} <= held.keys():
        return exported_tags(path, held, wishes)
    names = [name for name, variable in held.items() if np.prod(variable.shape) != 1]
    if not (roles := _roles([name.rpartition("/")[2] for name in names], wishes)):
        return None
    chosen = [names[index] for index in (*roles[:2], *roles[2])]
    if any(np.prod(shape := held[name].shape) != max(shape, default=0) for name in chosen):
        return None
    require_few(path, max(held[chosen[0]].shape))
    time, channel, *flags = columns = [held[name].load().ravel() for name in chosen]
    for name, column in zip(chosen, columns, strict=True):
        if len(column) != len(time):
            raise InputError(
                f"{name} in {path} has {len(column):,} entries, but {chosen[0]} has {len(time):,}"
            )
    return _recording(path, time, chosen[0], channel, flags, wishes)


def _in_ticks(path: Path, time: np.ndarray, title: str, wishes: Wishes) -> tuple[np.ndarray, float]:
    """Whole numbers from the first tag, and their unit in picoseconds."""
    if not np.isfinite(time).all():
        raise InputError(f"a time tag in {path} is {time[~np.isfinite(time)][0]}")
    is_whole = time.dtype.kind in "iu" or not (time % 1).any()
    if not (unit_ps := wishes.tick_ps or _PS.get(_plain(title)[1])):
        if not is_whole:
            raise InputError(f"the time tags in {path} have no unit; give it as in --tick 1ns")
        inform(f"the time tags in {path} are taken to be picoseconds; --tick gives another unit")
    unit_ps = unit_ps or 1.0
    if time.dtype.kind == "f" and (step_ps := np.spacing(abs(time).max()) * unit_ps) > max(
        1, is_whole * unit_ps
    ):
        warn(
            f"the time tags in {path} are read only to {step_ps:.0f} ps; save them as "
            "integers in an .npz"
        )
    if is_whole and np.ptp(time.astype(float)) < 2**62:
        return (time - time.min()).astype(np.int64), unit_ps
    if (time_ps := (time.astype(float) - time.min()) * unit_ps).max() >= 2**62:
        raise InputError(f"the time tags in {path} span more than 50 days; check their unit")
    return np.rint(time_ps).astype(np.int64), 1.0


def _recording(
    path: Path,
    time: np.ndarray,
    title: str,
    channel: np.ndarray,
    flags: list[np.ndarray],
    wishes: Wishes,
) -> Recording:
    if np.any(faulty := np.any(flags, 0)):
        warn(
            f"the tagger overflowed, as {np.count_nonzero(faulty):,} rows of {path} say; some "
            "counts are too low"
        )
        time, channel = time[~faulty], channel[~faulty]
    if not len(time):
        raise InputError(f"{path} holds no time tags")
    if (odd := channel[~((abs(channel) < 2**16) & (channel % 1 == 0))]).size:
        raise InputError(f"a channel in {path} is {odd[0]:g}, but channels are small whole numbers")
    (time, unit_ps), channel = _in_ticks(path, time, title, wishes), channel.astype(np.int32)
    roles, is_sync = wishes.markers or {}, channel == wishes.sync_channel
    bits = named_markers(path, channel == np.array([*roles.values()], int)[:, None], roles)
    photons, markers = np.flatnonzero(~is_sync & (bits == 0)), np.flatnonzero(bits)
    no_ticks = np.zeros(len(photons), np.int8)
    events = Events(
        time[photons], channel[photons], no_ticks, time[markers], bits[markers], time[is_sync]
    )
    if wishes.sync_channel is not None and not is_sync.any():
        raise no_channel(path, wishes.sync_channel, events.photons_by_channel())
    events = with_few_syncs(Events.joined(path, [events]))
    recording = absolute_recording(path, events, unit_ps, Raster(), wishes)
    return replace(recording, tag_tick_ps=_PS.get(_plain(title)[1], 0))

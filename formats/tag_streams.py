"""Streams whose time tags are kept: which of their photons belong to which pixel."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import partial
from pathlib import Path

import numpy as np

from pimae.core.errors import InputError
from pimae.core.frame import Timebase
from pimae.formats.line_scans import Raster, line_layout
from pimae.formats.pixel_clocks import clocked_layout
from pimae.formats.ptu_lines import Markers
from pimae.formats.recording import Recording, Wishes, no_channel, numbered_channels
from pimae.formats.tagged_scans import Layout, TaggedScan, require_few

MARKER_BITS = {"line": 1, "stop": 2, "frame": 4, "pixel": 8}
_KINDS = ("time", "channel", "tick"), ("marker_time", "marker_bits"), ("sync_time",)
_none = partial(np.empty, 0, np.int64)


@dataclass(frozen=True, eq=False)
class Events:
    """Photons, markers and the laser's sync pulses. Times are in the unit of the stream."""

    time: np.ndarray
    channel: np.ndarray
    """By its number in the file."""
    tick: np.ndarray
    marker_time: np.ndarray
    marker_bits: np.ndarray
    sync_time: np.ndarray = field(default_factory=_none)

    @staticmethod
    def joined(path: Path, pieces: Iterable["Events"]) -> "Events":
        """With each kind in the order of its times."""
        parts: dict[str, list[np.ndarray]] = {each.name: [] for each in fields(Events)}
        held = 0
        for piece in pieces:
            require_few(path, held := held + len(piece.time) + len(piece.marker_time))
            for name, column in vars(piece).items():
                parts[name].append(column)
        if not held:
            raise InputError(f"{path} holds no photons")
        columns = {name: np.concatenate(parts.pop(name)) for name in list(parts)}
        for names in _KINDS:
            if ((time := columns[names[0]])[1:] < time[:-1]).any():
                order = np.argsort(time, kind="stable")
                columns |= {name: columns[name][order] for name in names}
        return Events(**columns)

    def photons_by_channel(self) -> dict[int, int]:
        numbers, counts = np.unique(self.channel, return_counts=True)
        return dict(zip(numbers.tolist(), counts.tolist(), strict=True))

    def of_channel(self, path: Path, number: int | None) -> "Events":
        """Without the other detectors, if one is named."""
        if number is None:
            return self
        if not (own := self.channel == number).any():
            raise no_channel(path, number, self.photons_by_channel())
        return replace(self, **{name: getattr(self, name)[own] for name in _KINDS[0]})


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
    events: Events,
    unit_ps: float,
    timebase: Timebase | None,
    raster: Raster,
    wishes: Wishes,
) -> Recording:
    """From events that begin at time 0. With `wishes.markers`, their markers have MARKER_BITS."""
    if not len(numbers := np.unique(events.channel)):
        raise InputError(f"{path} holds no photons")
    names, channel = numbered_channels(path, numbers), np.zeros(len(events.time), np.int8)
    for number in numbers[1:]:
        channel += events.channel >= number
    before = np.r_[np.searchsorted(events.time, events.marker_time), len(events.time)]
    end = int(np.r_[events.time[-1], events.marker_time[-1:], events.sync_time[-1:]].max())
    markers = Markers(path, events.marker_time, events.marker_bits.astype(np.int64), before, end)
    layout = _layout(markers, unit_ps / 1e12, raster, wishes)
    scan = TaggedScan.of_stream(path, layout, events.time, events.tick, channel, unit_ps, timebase)
    return Recording([], names, tagged=scan)


def _layout(markers: Markers, unit_s: float, raster: Raster, wishes: Wishes) -> Layout:
    path, roles = markers.path, wishes.markers or {}
    if not len(markers.time):
        if wishes.shape not in (None, (1, 1)) or wishes.both_ways or wishes.line_shift_px:
            raise InputError(f"{path} has no markers to place its photons by; --markers names them")
        return Layout.of_one_point(path, markers.end_time + 1, unit_s, wishes.dwell_s)
    raster = replace(raster, both_ways=raster.both_ways or wishes.both_ways)
    if "pixel" in roles:
        pixel, line, frame = (
            markers.time[markers.where(MARKER_BITS[role])] for role in ("pixel", "line", "frame")
        )
        return clocked_layout(path, unit_s, pixel, line, frame, raster.both_ways, wishes)
    if roles:
        raster = replace(raster, markers=(1, 2, 4))
        if "stop" not in roles and not (wishes.dwell_s or raster.pixel_s):
            raise InputError(
                f"{path} marks only where each line begins; give as --dwell the time in which the "
                "beam crosses a pixel, or name a stop in --markers"
            )
    raster = replace(raster, pixel_s=wishes.dwell_s or raster.pixel_s)
    return line_layout(markers, unit_s, raster, wishes)

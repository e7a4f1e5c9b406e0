"""The single photons of a PTU file, in T2 or T3 mode."""

import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pimae.core.errors import InputError
from pimae.core.frame import Timebase
from pimae.core.tttr import SPECIAL
from pimae.formats.line_scans import Raster
from pimae.formats.recording import Recording, Wishes, no_channel
from pimae.formats.streams import checked_timebase
from pimae.formats.sync_pulses import absolute_recording, with_few_syncs
from pimae.formats.tag_streams import Events, named_markers, tagged_recording

_PICOHARP_T2 = 0x10203
"""It has no sync input in this mode. The laser then comes in as one of its two channels."""
Pieces = Iterable[tuple[np.ndarray, np.ndarray]]
"""Records as ptufile decodes them, and as they are stored."""


def _events(piece: np.ndarray, is_photon: np.ndarray) -> Events:
    photons, markers = np.flatnonzero(is_photon), piece[piece["marker"] > 0]
    timed = "dtime" in (piece.dtype.names or ())
    return Events(
        piece["time"][photons].astype(np.int64),
        piece["channel"][photons],
        piece["dtime"][photons] if timed else np.zeros(len(photons), np.int8),
        markers["time"].astype(np.int64),
        markers["marker"],
    )


def _with_named_markers(path: Path, events: Events, wishes: Wishes) -> Events:
    if not wishes.markers:
        return events
    for role, number in wishes.markers.items():
        if not 1 <= number <= 4:
            raise InputError(f"the {role} marker is {number}, but a PTU file has markers 1 to 4")
    inputs = np.array([events.marker_bits >> n - 1 & 1 for n in wishes.markers.values()], bool)
    bits = named_markers(path, inputs, wishes.markers)
    return replace(events, marker_time=events.marker_time[bits > 0], marker_bits=bits[bits > 0])


def t3_recording(
    path: Path, file: Any, pieces: Pieces, raster: Raster, wishes: Wishes
) -> Recording:
    period_ps = file.global_resolution * 1e12
    if wishes.sync_channel is not None:
        raise InputError(
            f"{path} is in T3 mode, which has timed its photons already; leave out --sync"
        )
    if wishes.period_ps and not math.isclose(wishes.period_ps, period_ps, rel_tol=1e-3):
        raise InputError(
            f"the time tags of {path} count periods of {period_ps / 1000:g} ns, so they cannot be "
            "kept with another --period"
        )
    events = Events.joined(path, (_events(piece, piece["channel"] >= 0) for piece, _ in pieces))
    events = _with_named_markers(path, events.of_channel(path, wishes.channel), wishes)
    timebase = Timebase(wishes.tick_ps or file.tcspc_resolution * 1e12, period_ps)
    timebase = checked_timebase(path, timebase, *np.unique(events.tick, return_counts=True), wishes)
    recording = tagged_recording(path, events, period_ps, timebase, raster, wishes)
    return replace(recording, tag_tick_ps=file.tcspc_resolution * 1e12)


def t2_recording(
    path: Path, file: Any, pieces: Pieces, raster: Raster, wishes: Wishes
) -> Recording:
    has_sync_input = file.tags["TTResultFormat_TTTRRecType"] != _PICOHARP_T2

    def events_of(piece: np.ndarray, stored: np.ndarray) -> Events:
        # ptufile gives the sync input the number of the first detector.
        is_sync = (stored >> 25 == SPECIAL) & has_sync_input
        is_photon = (piece["channel"] >= 0) & ~is_sync
        if wishes.sync_channel is not None:
            is_sync = is_photon & (piece["channel"] == wishes.sync_channel)
        syncs = piece["time"][is_sync].astype(np.int64)
        return with_few_syncs(replace(_events(piece, is_photon & ~is_sync), sync_time=syncs))

    events = Events.joined(path, (events_of(*piece) for piece in pieces))
    if wishes.sync_channel is not None and not len(events.sync_time):
        raise no_channel(path, wishes.sync_channel, events.photons_by_channel())
    unit_ps, events = file.global_resolution * 1e12, _with_named_markers(path, events, wishes)
    recording = absolute_recording(path, events, wishes.tick_ps or unit_ps, raster, wishes)
    return replace(recording, tag_tick_ps=unit_ps)

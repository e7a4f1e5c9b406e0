"""The single photons of a PTU file, in T2 or T3 mode."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from pimae.core.errors import InputError
from pimae.core.frame import Timebase
from pimae.core.tttr import SPECIAL
from pimae.formats.line_scans import Raster
from pimae.formats.recording import Recording, Wishes, no_channel
from pimae.formats.streams import RECORD
from pimae.formats.tag_streams import (
    NO_PHOTON,
    Events,
    absolute_recording,
    joined,
    named_markers,
    tagged_recording,
)
from pimae.formats.tagged_scans import require_few

_PICOHARP_T2 = 0x10203
"""It has no sync input in this mode. The laser then comes in as one of its two channels."""
Pieces = Iterable[tuple[np.ndarray, np.ndarray]]
"""Records as ptufile decodes them, and as they are stored."""


def _markers(path: Path, bits: np.ndarray, wishes: Wishes) -> np.ndarray:
    if not wishes.markers:
        return bits
    for role, number in wishes.markers.items():
        if not 1 <= number <= 4:
            raise InputError(f"the {role} marker is {number}, but a PTU file has markers 1 to 4")
    inputs = np.array([bits >> number - 1 & 1 for number in wishes.markers.values()], bool)
    return named_markers(path, inputs, wishes.markers)


def t3_recording(
    path: Path, file: Any, pieces: Pieces, raster: Raster, wishes: Wishes
) -> Recording:
    if wishes.sync_channel is not None:
        raise InputError(
            f"{path} is in T3 mode, which has timed its photons already; leave out --sync"
        )
    parts, held = [np.empty(0, RECORD)], 0
    for piece, _ in pieces:
        parts.append(piece[(piece["channel"] >= 0) | (piece["marker"] > 0)].astype(RECORD))
        require_few(path, held := held + len(parts[-1]))
    records = np.concatenate(parts)
    records["channel"][records["channel"] < 0] = NO_PHOTON
    records["marker"] = _markers(path, records["marker"], wishes)
    period_ps = file.global_resolution * 1e12
    if wishes.period_ps and not math.isclose(wishes.period_ps, period_ps, rel_tol=1e-3):
        raise InputError(
            f"the time tags of {path} count periods of {period_ps / 1000:g} ns, so they cannot be "
            "kept with another --period"
        )
    timebase = Timebase(wishes.tick_ps or file.tcspc_resolution * 1e12, period_ps)
    return tagged_recording(path, records, period_ps, timebase, raster, wishes)


def t2_recording(
    path: Path, file: Any, pieces: Pieces, raster: Raster, wishes: Wishes
) -> Recording:
    def events_of(piece: np.ndarray, stored: np.ndarray) -> Events:
        # ptufile gives the sync input the number of the first detector.
        on_sync = (stored >> 25 == SPECIAL) & (
            file.tags["TTResultFormat_TTTRRecType"] != _PICOHARP_T2
        )
        is_photon = (piece["channel"] >= 0) & ~on_sync
        is_sync = on_sync
        if wishes.sync_channel is not None:
            is_sync = is_photon & (piece["channel"] == wishes.sync_channel)
        channel = np.where(is_photon, piece["channel"].astype(np.int32), NO_PHOTON)
        events = Events(piece["time"].astype(np.int64), channel, piece["marker"], is_sync)
        return events.where(is_photon | is_sync | (piece["marker"] > 0))

    events = joined(path, (events_of(*piece) for piece in pieces))
    if wishes.sync_channel is not None and not events.is_sync.any():
        present = np.unique(events.channel[events.channel != NO_PHOTON], return_counts=True)
        raise no_channel(path, wishes.sync_channel, dict(zip(*present, strict=True)))
    events = events._replace(marker=_markers(path, events.marker, wishes))
    return absolute_recording(
        path, events, wishes.tick_ps or file.global_resolution * 1e12, raster, wishes
    )

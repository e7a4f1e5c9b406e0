"""The time tags in an .npz that pimae exported, read back."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from pimae.core.errors import InputError
from pimae.core.frame import MAX_CHANNELS, Timebase
from pimae.formats.array_files import ArrayFile
from pimae.formats.arrays import Variable
from pimae.formats.recording import Recording, Wishes
from pimae.formats.tagged_scans import Layout, TaggedScan, require_few

_OF_VISITS, _OF_TAGS = ("frame", "row", "column", "counts", "marker"), ("pulse", "tick", "channel")


def exported_tags(path: Path, held: Mapping[str, Variable], wishes: Wishes) -> Recording:
    if wishes != Wishes(keep_tags=True, markers={}, shape=wishes.shape):
        raise InputError(
            f"{path} states the pixels, channels and times of its tags, so with --keep-tags no "
            "option can change those; `pimae cut` can, afterwards"
        )
    file = ArrayFile(path, dict(held), "counts")
    require_few(path, *(max(held[name].shape) for name in ("tag_pulse", "visit_marker")))
    frame, row, column, counts, marker = (held[f"visit_{name}"].load() for name in _OF_VISITS)
    time, tick, channel = tags = [held[f"tag_{name}"].load() for name in _OF_TAGS]
    unit_ps, tick_ps = file.number("tag_period_ps") or 0, file.number("tick_ps")
    length = held["visit_dwell_s"].load() * 1e12 / unit_ps
    place = np.ravel_multi_index((frame - frame.min(), row, column), file.main.shape)
    if not (
        all(each.dtype.kind == "i" and each.min(initial=0) >= 0 for each in (counts, marker, *tags))
        and all(each.shape == (counts.sum(),) for each in tags)
        and (np.diff(frame) >= 0).all()
        and (length > 0).all()
        and (time >= marker.repeat(counts)).all()
        and channel.max(initial=0) < MAX_CHANNELS
    ):
        raise InputError(f"the time tags in {path} do not fit its visits; export it again")
    _, height, width = file.main.shape
    layout = Layout.of((height, width), place, marker, marker + np.rint(length), length)
    timebase = Timebase(tick_ps, file.optional("period_ps")) if tick_ps else None
    starts = np.cumsum(counts) - counts
    scan = TaggedScan(path, layout, starts, counts, time, tick, channel, unit_ps, timebase)
    names = file.channel_names(np.arange(channel.max(initial=0) + 1))
    return Recording([], names, tagged=replace(scan, stated_dwell_s=file.dwell_s))

"""Streams of time tags, made one photon at a time and without pimae's own code."""

import struct
from pathlib import Path

import numpy as np
import ptufile

SYNC_INPUT = -1
RECORD_TYPES = {"generic": 0x10207, "hydraharp": 0x1010204, "picoharp": 0x10203}


def detected(photons_ps, rng, dead_ps, afterpulsing=0.0, rearmed_every_ps=None):
    """The clicks of a detector whose afterpulses come some 200 ns after its dead time."""
    waiting, clicks, armed_ps = sorted(photons_ps, reverse=True), [], -np.inf
    while waiting:
        if (time_ps := waiting.pop()) < armed_ps:
            continue
        clicks.append(time_ps)
        armed_ps = time_ps + dead_ps
        if rearmed_every_ps:
            armed_ps = (time_ps // rearmed_every_ps + 1) * rearmed_every_ps + dead_ps
        if afterpulsing and rng.random() < afterpulsing:
            later_ps, place = armed_ps + rng.exponential(2e5), len(waiting)
            while place and waiting[place - 1] < later_ps:
                place -= 1
            waiting.insert(place, later_ps)
    return np.array(clicks)


def save_tags(inputs, name="tags.npz"):
    """`inputs` has the times in picoseconds on each input."""
    channels = np.repeat(list(inputs), [len(each) for each in inputs.values()])
    times = np.rint(np.concatenate(list(inputs.values()))).astype(np.int64)
    order = np.argsort(times, kind="stable")
    np.savez(name, timestamps=times[order], channels=channels[order])
    return Path(name)


def save_t2(inputs, markers=None, kind="generic", unit_ps=4, **header):
    """Each input and each marker's input, from 1, has its times in picoseconds."""
    events = [(round(ps / unit_ps), False, n) for n, times in inputs.items() for ps in times]
    events += [(round(ps / unit_ps), True, n) for n, at in (markers or {}).items() for ps in at]
    records, wraps, wrap = [], 0, 210_698_240 if kind == "picoharp" else 2**25
    for time, is_marker, number in sorted(events):
        overflow = 0xF << 28 if kind == "picoharp" else 0x7F << 25 | 1
        records += [overflow] * (time // wrap - wraps)
        wraps, time = divmod(time, wrap)
        if kind == "picoharp":
            records.append(
                15 << 28 | time & ~15 | 1 << number - 1 if is_marker else number << 28 | time
            )
        elif is_marker or number == SYNC_INPUT:
            records.append(1 << 31 | (1 << number - 1 if is_marker else 0) << 25 | time)
        else:
            records.append(number << 25 | time)
    header |= {"Measurement_Mode": 2, "Measurement_SubMode": 3 if header else 0}
    header |= {"MeasDesc_GlobalResolution": unit_ps / 1e12, "MeasDesc_Resolution": unit_ps / 1e12}
    header |= {"TTResultFormat_TTTRRecType": RECORD_TYPES[kind], "TTResultFormat_BitsPerRecord": 32}
    header |= {"TTResult_NumberOfRecords": len(records)}
    entries = b"".join(ptufile.ptufile.encode_tag(*each) for each in header.items())
    end = struct.pack("<32siIq", b"Header_End", -1, 0xFFFF0008, 0)
    content = b"PQTTTR\0\0001.0.00\0\0" + entries + end + np.array(records, "<u4").tobytes()
    (path := Path("stream.ptu")).write_bytes(content)
    return path


def listed_photons(run):
    """Rows of frame, row, column, channel and tick, in order."""
    rows = []
    for index in range(run.header.frames):
        tags, visits = run.time_tags(index), run.frame_rows(index)
        place = (visits[name][tags.visit] for name in ("frame", "row", "column"))
        rows.append(np.stack([*place, tags.channel, tags.tick], 1))
    return in_order(np.concatenate(rows))


def in_order(rows):
    return rows[np.lexsort(rows.T[::-1])]

"""PicoQuant PTU image scans."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from pimae.core.errors import InputError, import_extra
from pimae.core.frame import Frame, Timebase, check_size
from pimae.formats.reading import reading
from pimae.formats.scans import timed_frame

_SLAB_BINS = 2**25


def read_ptu(path: Path) -> Frame:
    """All repeats of the picture and all detector channels, added up."""
    ptufile = import_extra("ptufile", "reading PTU files")
    with reading(path, "a PTU file"), ptufile.PtuFile(path) as file:
        if not (file.is_image and file.is_t3):
            mode = "T3" if file.is_t3 else "T2"
            raise InputError(
                f"{path} holds no image that can be read: it is a {mode} stream of "
                f"{file.number_records:,} records, and only T3 image scans have pixels"
            )
        stored = (path.stat().st_size - file.record_offset) // 4
        if stored < file.number_records:
            raise InputError(
                f"{path} is cut short: it has {stored:,} of its {file.number_records:,} records"
            )
        repeats, height, width, _, bins = file.shape
        check_size((height, width))
        parts, step = [], max(1, _SLAB_BINS // (width * bins))
        for top in range(0, height, step):
            rows = slice(top, min(top + step, height))
            slab = np.asarray(
                file.decode_image([slice(None), rows], frame=-1, channel=-1, dtype="u4")
            )
            slab = slab.reshape(-1, slab.shape[-1])
            pixel, tick = np.nonzero(slab)
            parts.append((pixel + top * width, tick, slab[pixel, tick].astype(np.int64)))
        timebase = Timebase(file.tcspc_resolution * 1e12, file.global_resolution * 1e12)
        pixel, tick, count = map(np.concatenate, zip(*parts, strict=True))
        frame = timed_frame(np.ones((height, width), bool), pixel, tick, count, timebase)
        # With several detectors one pulse can give several clicks, which pile-up must allow for.
        known = file.number_channels == 1
        return replace(frame, dwell_s=file.pixel_time * repeats if known else None)

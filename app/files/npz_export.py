"""A run as an .npz that holds all its arrays, and that `import` reads back."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pimae.core.store import Run
from pimae.files.tag_export import tag_arrays
from pimae.formats.npz_context import Context
from pimae.formats.npz_writing import write_npz
from pimae.reconstruction.points.back_projection import even_tangents
from pimae.reconstruction.points.run_geometry import (
    beam_tangents,
    field_is_known,
    range_is_relative,
)
from pimae.reports.arrays import channel_names, measured, reconstructed

_ROWS_AT_ONCE = 2**20


@dataclass(frozen=True, eq=False)
class _EachPhoton:
    """The tick or the channel of every photon, pixel after pixel."""

    run: Run
    frames: range
    column: str
    shape: tuple[int, ...]
    dtype: np.dtype

    def blocks(self) -> Iterator[np.ndarray]:
        for frame in map(self.run.frame, self.frames):
            if photons := frame.photons:
                channel = np.broadcast_to(photons.channel, photons.tick.shape)
                order = np.lexsort((channel, photons.tick, photons.pixel))
                values = (photons.tick if self.column == "tick" else channel).astype(self.dtype)
                for start in range(0, len(order), _ROWS_AT_ONCE):
                    rows = order[start : start + _ROWS_AT_ONCE]
                    yield values[rows].repeat(photons.count[rows])


def _photons(run: Run, frames: range) -> dict[str, _EachPhoton]:
    first, last = run.totals.photon_starts[[frames.start, frames.stop]]
    total, latest = 0, 0
    for start in range(first, last, _ROWS_AT_ONCE):
        rows = start, min(start + _ROWS_AT_ONCE, last)
        total += int(run.column("photons", "count", *rows).sum())
        latest = max(latest, int(run.column("photons", "tick", *rows).max()))
    ticks = np.dtype(np.int32 if latest < 2**31 else np.int64)
    arrays = {"times": _EachPhoton(run, frames, "tick", (total,), ticks)}
    if channel_names(run):
        arrays["channel"] = _EachPhoton(run, frames, "channel", (total,), np.dtype(np.int8))
    return arrays


def export_npz(
    run: Run, path: Path, frames: range, name: str | None, field_deg: float | None
) -> None:
    arrays: dict[str, Any] = measured(run, frames) | reconstructed(run, frames, name)
    numbers = {"dwell_s": run.dwell_s}
    if timebase := run.header.timebase:
        arrays |= _photons(run, frames)
        numbers |= {"tick_ps": timebase.tick_ps, "period_ps": timebase.period_ps}
    arrays |= {key: np.array(value) for key, value in numbers.items() if value}
    if "returns_m" in arrays:
        arrays["range_is_relative"] = np.array(range_is_relative(run, name))
    arrays |= tag_arrays(run, frames)
    if names := channel_names(run):
        arrays["channel_names"] = np.array(names)
    write_npz(path, arrays | _context(run, name, field_deg).to_arrays())


def _context(run: Run, name: str | None, field_deg: float | None) -> Context:
    """With the calibration that made the exported layers, which need not be the scan's."""
    header = run.header
    name = name or run.latest_reconstruction()
    context = Context(
        header.notes,
        run.calibration(name) if name else header.bench_calibration,
        header.timebase.pulse_sigma_ps if header.timebase else None,
    )
    if not field_is_known(run, name, field_deg):
        return context
    beams, step = beam_tangents(run, name, field_deg)
    even = np.allclose(beams, even_tangents(header.shape, step), rtol=0, atol=1e-4 * step)
    return replace(context, tangent_per_px=step, beam_tangents=None if even else beams)

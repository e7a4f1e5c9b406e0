"""Making a new run, or a copy of one."""

import math
import shutil
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from pimae.core.files import SCRATCH_PREFIX, new_path, patiently
from pimae.core.plan import ROUND
from pimae.core.store.disk import (
    new_array,
    new_group,
    refuse_links,
    sealed,
)
from pimae.core.store.header import RunHeader
from pimae.core.store.pictures import new_stack
from pimae.core.store.writer import ROUNDS_A_CHUNK, RunWriter, new_table
from pimae.core.time_tags import MARKER, TAG
from pimae.core.validation import as_json
from pimae.core.visits import PHOTON, VISIT, Visits

LIVE_CHUNK_ROWS = 2**14
"""A commit rewrites each column's last chunk, so a run that grows slowly keeps them small."""
_TAGS_A_CHUNK = 2**19
_LARGE_RUN_PIXELS, _QUICK_DWELL_S = 2**20, 5e-5


def create_run(
    path: Path,
    header: RunHeader,
    *,
    inputs: Mapping[str, np.ndarray] | None = None,
    truth: Mapping[str, np.ndarray] | None = None,
    truth_grows: bool = False,
    all_visits: Iterable[Visits] | None = None,
) -> None:
    """Make the run appear whole or not at all. With `all_visits` it is complete at once.

    If the `truth_grows`, that of the first frame is given, and `RunWriter.add_truth` adds the rest.
    """
    large = header.frames * math.prod(header.shape) >= _LARGE_RUN_PIXELS
    quick = header.source == "simulator" or (header.dwell_s or 1) < _QUICK_DWELL_S
    chunk_rows = LIVE_CHUNK_ROWS * (16 if all_visits is not None or (large and quick) else 1)
    with new_path(path) as scratch:
        new_group(scratch, sealed(as_json(header)))
        progress = sealed({"visits": 0, "rounds": 0, "complete": False})
        new_table(scratch / "visits", VISIT, chunk_rows, "visit", **progress)
        new_table(scratch / "rounds", ROUND, ROUNDS_A_CHUNK, "planned_round")
        if tagged := bool(header.tag_period_ps):
            new_table(scratch / "markers", MARKER, chunk_rows, "visit")
            new_table(scratch / "time_tags", TAG, _TAGS_A_CHUNK, "time_tag", quick=True)
        if columns := header.photon_columns:
            rows = _TAGS_A_CHUNK if tagged else 8 * chunk_rows
            new_table(scratch / "photons", PHOTON, rows, "photon_row", columns, quick=tagged)
        new_group(scratch / "images")
        new_group(scratch / "reconstructions")
        new_group(scratch / "truth", sealed({"frames": 1}) if truth_grows else None)
        for name, stack in (truth or {}).items():
            shape = (header.frames if truth_grows else len(stack), *header.shape)
            new_stack(scratch / "truth" / name, shape, "f4", name)[: len(stack)] = stack
        group = new_group(scratch / "inputs")
        for name, array in (inputs or {}).items():
            axes = [f"{name}_{axis}" for axis in range(array.ndim)]
            chunks = [int(np.clip(length, 1, 2 ** (20 // array.ndim))) for length in array.shape]
            new_array(group, name, array.dtype, array.shape, chunks, axes)[...] = array
        if all_visits is not None:
            writer = RunWriter(scratch)
            for part in _gathered(all_visits, chunk_rows):
                writer.commit(part)
            writer.close(complete=True)


def copy_run(source: Path, path: Path) -> Path:
    """A writable copy, even of a run that is read-only or still growing."""
    refuse_links(source)
    with new_path(path) as scratch:
        # The counts are read first: the rows and frames that they promise are then on the disk.
        counts = {
            part: patiently((source / part / "zarr.json").read_bytes)
            for part in ("visits", "truth")
        }
        for file in list(source.rglob("*")):
            inside = file.relative_to(source)
            if file.is_file() and SCRATCH_PREFIX not in str(inside):
                (scratch / inside).parent.mkdir(parents=True, exist_ok=True)
                patiently(partial(shutil.copyfile, file, scratch / inside))
        for part, content in counts.items():
            (scratch / part / "zarr.json").write_bytes(content)
    return path


def _gathered(parts: Iterable[Visits], rows: int) -> Iterator[Visits]:
    waiting: list[Visits] = []
    held = 0
    for part in parts:
        waiting.append(part)
        held += len(part) + (len(part.time_tags.pulse) // 16 if part.time_tags else 0)
        if held >= rows:
            yield Visits.join(waiting)
            waiting, held = [], 0
    if waiting:
        yield Visits.join(waiting)

"""Adding to a run. Nothing measured or reconstructed is ever changed."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from pimae.core.errors import PimaeError, StoreError
from pimae.core.files import SCRATCH_PREFIX, discard, new_path
from pimae.core.locks import Lock
from pimae.core.plan import NO_ROUNDS, ROUND
from pimae.core.reconstruction import Reconstruction
from pimae.core.returns import RETURN
from pimae.core.store.disk import (
    new_array,
    new_group,
    open_array,
    open_group,
    refuse_links,
    sealed,
    writing,
)
from pimae.core.store.images import write_images
from pimae.core.store.pictures import new_stack
from pimae.core.store.reader import Run, serial_number
from pimae.core.store.totals import Totals
from pimae.core.time_tags import MARKER, TAG
from pimae.core.visits import VISIT, Visits

ROUNDS_A_CHUNK = 2**10


def new_table(
    path: Path,
    dtype: np.dtype,
    chunk_rows: int,
    row: str,
    columns: Iterable[str] = (),
    quick: bool = False,
    **attributes: Any,
) -> None:
    """Empty, with all of the `dtype`'s columns unless some are named. `row` names its dimension."""
    group = new_group(path, attributes)
    for name in columns or dtype.names or ():
        new_array(group, name, dtype[name], [0], [chunk_rows], [row], quick)


class _Table:
    """Columns that are lengthened before rows are written, as zarr's append can leave zeros."""

    def __init__(self, path: Path, columns: Iterable[str] | None, length: int) -> None:
        self.columns = {name: open_array(path / name, writable=True) for name in columns or ()}
        self.length = length

    def extend(self, rows: np.ndarray | Mapping[str, np.ndarray]) -> None:
        stop = self.length + len(rows[next(iter(self.columns))])
        for name, column in self.columns.items() if stop > self.length else ():
            if column.shape[0] < stop:
                column.resize((stop + column.chunks[0] + stop // 4,))
            column[self.length : stop] = np.ascontiguousarray(rows[name])
        self.length = stop

    def trim(self) -> None:
        for column in self.columns.values():
            if column.shape[0] != self.length:
                column.resize((self.length,))


def _append(table: Path, rows: np.ndarray, columns: dict[str, Any]) -> None:
    """To a table of returns, whose `columns` are made for its first rows. Nobody reads it yet."""
    group = None if columns else new_group(table)
    for name in RETURN.names or ():
        if group is None:
            columns[name].append(np.ascontiguousarray(rows[name]))
        else:
            chunk = [int(np.clip(len(rows), 2**12, 2**18))]
            columns[name] = new_array(group, name, RETURN[name], rows.shape, chunk, ["return"])
            columns[name][:] = rows[name]


class RunWriter:
    """The one process that may add to a run. Get it from `RunWriter.locked`."""

    opens: type[Run] = Run
    """The class of its `run`."""

    def __init__(self, path: Path) -> None:
        self.run = self.opens(path)

    @classmethod
    @contextmanager
    def locked(cls, path: Path) -> Iterator[Self]:
        Run(path)  # a folder that is no run gets no lock file
        refuse_links(path)
        # Beside the run, as zarr readers warn about strange files inside one.
        lock = Lock(Path(f"{path.resolve()}.lock"))
        if not all(os.access(folder, os.W_OK) for folder in (path, path.resolve().parent)):
            raise StoreError(
                f"{path} or its folder is read-only; `pimae reconstruct --out` works on a copy"
            )
        with writing(path):
            if not lock.acquire():
                raise StoreError(
                    f"{path} is being written by another pimae; `pimae watch` can follow it"
                )
        try:
            with writing(path):
                for leftover in list(path.rglob(f"{SCRATCH_PREFIX}*")):
                    discard(leftover)
            yield cls(path)
        finally:
            lock.release()

    @classmethod
    @contextmanager
    def recording(cls, path: Path) -> Iterator[Self]:
        """Locked, and closed afterwards: as complete only if the block succeeds."""
        with cls.locked(path) as writer:
            try:
                yield writer
            except BaseException:
                with suppress(PimaeError):  # tidying is a courtesy, and must not hide the cause
                    RunWriter(path).close(complete=False)
                raise
            writer.close(complete=True)

    @cached_property
    def _totals(self) -> Totals:
        return self.run.totals

    @cached_property
    def _tables(self) -> dict[str, _Table]:
        run, path = self.run, self.run.path
        tables = {"visits": _Table(path / "visits", VISIT.names, run.visit_count)}
        if run.header.photon_columns:
            length = int(run.totals.photon_starts[-1])
            tables["photons"] = _Table(path / "photons", run.header.photon_columns, length)
        if run.header.tag_period_ps:
            tables["markers"] = _Table(path / "markers", MARKER.names, run.visit_count)
            tables["time_tags"] = _Table(
                path / "time_tags", TAG.names, int(run.totals.tag_starts[-1])
            )
        if run.round_count is None:  # its rounds are known, but not stored yet
            discard(path / "rounds")
            new_table(path / "rounds", ROUND, ROUNDS_A_CHUNK, "planned_round")
        tables["rounds"] = _Table(path / "rounds", ROUND.names, run.round_count or 0)
        tables["rounds"].extend(run.rounds if run.round_count is None else NO_ROUNDS)
        return tables

    def _publish(self, complete: bool) -> None:
        progress = {name: self._tables[name].length for name in ("visits", "rounds")}
        group = open_group(self.run.path / "visits", writable=True)
        group.update_attributes(sealed(progress | {"complete": complete}))

    def commit(self, visits: Visits, rounds: np.ndarray = NO_ROUNDS) -> int:
        """The rows first and their counts last, so that a kill in between shows none of them.

        Returns the count of visits.
        """
        rows: dict[str, Any] = {"visits": visits.rows, "photons": visits.photons, "rounds": rounds}
        if tags := visits.time_tags:
            rows |= {"markers": {"pulse": tags.marker}, "time_tags": vars(tags)}
        with writing(self.run.path):
            for name, table in self._tables.items():
                table.extend(rows[name])
            self._publish(complete=False)
        self._totals = self._totals.adding(visits.rows)
        return self._tables["visits"].length

    def add_truth(self, first: int, frames: Sequence[Mapping[str, np.ndarray]]) -> None:
        """As in `commit`, their count comes last."""
        path, stop = self.run.path / "truth", first + len(frames)
        with writing(self.run.path):
            for layer in frames[0]:
                stack = np.stack([frame[layer] for frame in frames])
                open_array(path / layer / "0", writable=True)[first:stop] = stack
            open_group(path, writable=True).update_attributes(sealed({"frames": stop}))

    def close(self, complete: bool) -> None:
        """Leave the run tidy for other programs: tables cut to length, and dense pictures.

        `run` is then the run as it stands.
        """
        with writing(path := self.run.path):
            for table in self._tables.values():
                table.trim()
            run = self.opens(path)
            run.totals, run.complete = self._totals, complete
            write_images(run)
            self._publish(complete)
        self.run = run

    def add_reconstruction(
        self, details: Mapping[str, Any], blocks: Iterable[Sequence[Reconstruction]]
    ) -> str:
        """Store all frames' results, block by block, under a new name, and return that.

        `details` is read after the last block, so it may hold figures gathered on the way.
        """
        shape = (self.run.dense_frames, *self.run.header.shape)
        serial = max(map(serial_number, self.run.reconstructions()), default=0)
        name = f"{serial + 1:03}-{details['method']}"
        with new_path(self.run.path / "reconstructions" / name) as scratch:
            group, stacks, start = new_group(scratch), {}, 0
            columns, lengths = dict[str, Any](), [0]
            for block in blocks:
                arrays = [result.layers() for result in block]
                for key, layer in block[0].pictures().items():
                    if not start:
                        stacks[key] = new_stack(scratch / key, shape, layer.dtype, key)
                    stacks[key][start : start + len(block)] = np.stack([a[key] for a in arrays])
                start += len(block)
                if tables := [result.returns.rows for result in block if result.returns]:
                    _append(scratch / "returns", np.concatenate(tables), columns)
                    lengths += map(len, tables)
            if columns:
                table, size = open_group(scratch / "returns", writable=True), [len(lengths)]
                new_array(table, "frame_starts", "i8", size, size, ["frame"])[:] = np.cumsum(
                    lengths
                )
            held = {
                "visits": self.run.visit_count,
                "frames": start,
                "layers": list(stacks),
                "descriptions": [layer.to_json() for layer in block[0].values()],
                "has_returns": bool(columns),
            }
            group.update_attributes(sealed({**details, **held}))
        return name

"""Reading a run, finished or still growing."""

import math
from collections.abc import Iterator
from functools import cached_property, reduce
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from pimae.core.calibration import Calibration
from pimae.core.errors import InputError, StoreError
from pimae.core.files import SCRATCH_PREFIX, absent
from pimae.core.frame import Frame
from pimae.core.layers import Layer
from pimae.core.plan import ROUND, History
from pimae.core.reconstruction import Reconstruction
from pimae.core.returns import RETURN, Returns
from pimae.core.store import migrate
from pimae.core.store.disk import open_array, open_group, reading, unsealed
from pimae.core.store.header import FORMAT_VERSION, RunHeader
from pimae.core.store.pictures import frames_per_chunk
from pimae.core.store.totals import COLUMNS, Totals
from pimae.core.time_tags import MARKER, TAG, TimeTags
from pimae.core.validation import from_json
from pimae.core.visits import PHOTON, VISIT, Visits

_BLOCK_ROWS, _BLOCK_TAGS = 2**18, 2**21
_READ_AHEAD_BYTES = 2**24
_MOST_BLANK_PIXELS = 2**24


class Run:
    """A run's data as they stood when it was opened. `pimae.Run` adds its figures."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path)
        if not self.path.exists():
            raise absent("run", self.path)
        if not (self.path / "zarr.json").is_file() or not (self.path / "visits").is_dir():
            raise InputError(f"{self.path} is not a pimae run; `pimae import` reads other files")
        with reading(self.path, "its header"):
            header = unsealed(open_group(self.path))
            if header["format_version"] > FORMAT_VERSION:
                raise StoreError(f"{self.path} was written by a newer pimae; upgrade to read it")
            self.header = from_json(RunHeader, migrate.header(header), str(self.path))
            """Its size, settings, devices and calibration, as a `RunHeader`."""
        with reading(self.path, "visits"):
            # Rows past these counts may be half written.
            progress = unsealed(open_group(self.path / "visits"))
            self.visit_count: int = progress["visits"]
            self.round_count: int | None = progress.get("rounds")
            self.complete: bool = progress["complete"]
            """Whether the scan reached its end."""
        self._blocks: dict[str, tuple[int, np.ndarray]] = {}

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def column(self, table: str, name: str, start: int, stop: int) -> np.ndarray:
        with reading(self.path, f"{table}/{name}"):
            values = np.asarray(open_array(self.path / table / name)[start:stop])
            if len(values) != stop - start or (values.dtype.kind == "i" and (values < 0).any()):
                raise ValueError("it has fewer rows than were measured")
        return values

    def _table(self, table: str, dtype: np.dtype, start: int, stop: int) -> np.ndarray:
        rows = np.zeros(stop - start, dtype)
        for name in self.header.photon_columns if table == "photons" else dtype.names or ():
            rows[name] = self.column(table, name, start, stop)
        return rows

    @cached_property
    def visits(self) -> np.ndarray:
        """The raw data, as a structured array with one row for each visit, in the order measured.

        Among its columns are `frame`, `row`, `column`, `round`, `counts`, and `dwell_s` and
        `time_s` in seconds.
        """
        return self._table("visits", VISIT, 0, self.visit_count)

    @cached_property
    def rounds(self) -> np.ndarray:
        """A structured array with one row for each round of visits that were planned together.

        Its columns are `frame`, `round` (from 1 in each frame), `flying`, and the planner's
        `reason` in words.
        """
        if self.round_count is None:
            return migrate.rounds(self.header, map(self.frame_rows, range(self.last_frame + 1)))
        return self._table("rounds", ROUND, 0, self.round_count)

    def history(self, index: int) -> History:
        """One frame as its planner knows it."""
        earlier = self.frame_rows(index - 1) if index else Visits().rows
        start_s = float(earlier["time_s"][earlier["round"] > 0].max(initial=0))
        rounds = self.rounds[slice(*np.searchsorted(self.rounds["frame"], [index, index + 1]))]
        return History(index, self.frame_visits(index), start_s, rounds)

    @cached_property
    def dwell_s(self) -> float | None:
        """The nominal dwell in seconds, for which intensities are given. None if it is unknown."""
        if self.header.dwell_s or not self.visit_count:
            return self.header.dwell_s
        typical_s = float(np.median(next(self.visit_blocks(COLUMNS))["dwell_s"]))
        return None if np.isnan(typical_s) else typical_s

    def visit_blocks(self, columns: np.dtype = VISIT) -> Iterator[np.ndarray]:
        """The table of visits in pieces, for runs that are too long to hold."""
        for start in range(0, self.visit_count, _BLOCK_ROWS):
            yield self._table("visits", columns, start, min(start + _BLOCK_ROWS, self.visit_count))

    @cached_property
    def totals(self) -> Totals:
        with reading(self.path, "visits"):
            empty = Totals.empty(self.header.frames)
            return reduce(Totals.adding, self.visit_blocks(COLUMNS), empty)

    @cached_property
    def scanned_pixels(self) -> int:
        """Over all frames. A pixel that was visited again counts once."""
        places = map(self.flat_pixels, self.frame_blocks())
        return sum(int(np.count_nonzero(np.bincount(flat))) for flat in places)

    def flat_pixels(self, frames: range) -> np.ndarray:
        """For each visit of those frames, its place in their stack of pictures."""
        (height, width), starts = self.header.shape, self.totals.frame_starts
        starts = starts[frames.start : frames.stop + 1]
        row, column = (self.column("visits", name, *starts[[0, -1]]) for name in ("row", "column"))
        return (np.arange(len(frames)).repeat(np.diff(starts)) * height + row) * width + column

    def summed(self, column: str, frames: range) -> tuple[np.ndarray, np.ndarray]:
        """For those frames: a column summed over each pixel's visits, and the mask."""
        start, stop = self.totals.frame_starts[[frames.start, frames.stop]]
        flat, values = self.flat_pixels(frames), self.column("visits", column, start, stop)
        shape = (len(frames), *self.header.shape)
        sums, mask = np.zeros(math.prod(shape), values.dtype), np.zeros(math.prod(shape), bool)
        np.add.at(sums, flat, values)
        mask[flat] = True
        return sums.reshape(shape), mask.reshape(shape)

    @property
    def last_frame(self) -> int:
        """The last one that was reached."""
        return max(0, int(np.searchsorted(self.totals.frame_starts, self.visit_count)) - 1)

    @property
    def dense_frames(self) -> int:
        """How many frames its pictures have: all, or those reached if it stopped far short."""
        frames = self.header.frames
        reached = frames if self.complete else self.last_frame + 1
        blank_pixels = (frames - reached) * math.prod(self.header.shape)
        return reached if blank_pixels > _MOST_BLANK_PIXELS else frames

    def require_frame(self, index: int) -> None:
        if not 0 <= index < self.header.frames:
            raise InputError(f"{self.path} has frames 0 to {self.header.frames - 1}, not {index}")

    def _frame_part(
        self, table: str, dtype: np.dtype, starts: np.ndarray, index: int
    ) -> np.ndarray:
        """A table's rows for one frame. Those of small frames are read many at a time."""
        self.require_frame(index)
        start, stop = starts[index : index + 2]
        ahead = _READ_AHEAD_BYTES // dtype.itemsize
        if stop - start > ahead and table in ("photons", "time_tags"):  # too many to hold on to
            return self._table(table, dtype, start, stop)
        first, rows = self._blocks.get(table, (0, np.empty(0, dtype)))
        if not first <= start <= stop <= first + len(rows):
            last = min(max(stop, start + ahead), starts[-1])
            first, rows = self._blocks[table] = start, self._table(table, dtype, start, last)
        return rows[start - first : stop - first]

    def frame_rows(self, index: int) -> np.ndarray:
        """One frame's part of the table of visits."""
        return self._frame_part("visits", VISIT, self.totals.frame_starts, index)

    def frame_visits(self, index: int) -> Visits:
        rows, starts = self.frame_rows(index), self.totals.photon_starts
        if not self.header.photon_columns:
            return Visits(rows)
        return Visits(rows, self._frame_part("photons", PHOTON, starts, index).copy())

    def require_time_tags(self) -> float:
        """Returns the unit of their pulse numbers, in picoseconds."""
        if not self.header.tag_period_ps:
            raise InputError(
                f"{self.path} holds no time tags; `acquire` and `import` keep them with --keep-tags"
            )
        return self.header.tag_period_ps

    def time_tags(self, index: int = 0) -> TimeTags:
        """Read the single photons of one frame, if the run keeps them.

        Parameters
        ----------
        index : int, default 0
            The frame, from 0.

        Returns
        -------
        TimeTags
            Each photon's laser pulse, delay and channel. Its visits are the frame's rows of
            `visits`.

        Raises
        ------
        InputError
            If the run holds no time tags.
        """
        self.require_time_tags()
        totals = self.totals
        marker = self._frame_part("markers", MARKER, totals.frame_starts, index)["pulse"]
        tags = self._frame_part("time_tags", TAG, totals.tag_starts, index)
        columns = marker, self.frame_rows(index)["counts"], *(tags[n] for n in TAG.names or ())
        return TimeTags(*(column.copy() for column in columns))

    def tagged_blocks(self) -> Iterator[Visits]:
        """All visits with time tags but no histograms, a few million photons at a time."""
        self.require_time_tags()
        visit = tag = 0
        for block in self.visit_blocks():
            group = (np.cumsum(block["counts"]) - block["counts"]) // _BLOCK_TAGS
            for rows in np.split(block, np.flatnonzero(np.diff(group)) + 1):
                marker = self.column("markers", "pulse", visit, visit := visit + len(rows))
                span = tag, (tag := tag + int(rows["counts"].sum()))
                columns = (self.column("time_tags", name, *span) for name in TAG.names or ())
                yield Visits(rows, time_tags=TimeTags(marker, rows["counts"].copy(), *columns))

    def frame(self, index: int = 0) -> Frame:
        """Read what was measured in one frame.

        Parameters
        ----------
        index : int, default 0
            The frame, from 0.

        Returns
        -------
        Frame
            Its counts, mask, exposure and photon times.
        """
        header = self.header
        return self.frame_visits(index).to_frame(
            header.shape, header.timebase, self.dwell_s, len(header.channels)
        )

    def frame_blocks(self) -> Iterator[range]:
        """The `dense_frames`, in blocks that are efficient to handle at once."""
        step, frames = frames_per_chunk(self.header.shape), self.dense_frames
        return (range(start, min(start + step, frames)) for start in range(0, frames, step))

    def _read(self, part: str, selection: Any = ...) -> np.ndarray:
        with reading(self.path, part):
            return np.asarray(open_array(self.path / part)[selection])

    def _children(self, part: str) -> list[str]:
        with reading(self.path, part):
            names = [child.name for child in (self.path / part).iterdir() if child.is_dir()]
        return sorted(name for name in names if not name.startswith(SCRATCH_PREFIX))

    def inputs(self) -> dict[str, np.ndarray]:
        """Arrays that the scan was set up with, such as the simulator's scene."""
        return {name: self._read(f"inputs/{name}") for name in self._children("inputs")}

    def truth(self, index: int | slice = 0) -> dict[str, np.ndarray]:
        """Read what a flawless bench would see on average. Only a simulated run has that.

        Parameters
        ----------
        index : int or slice, default 0
            The frame, from 0, or a slice of frames.

        Returns
        -------
        dict
            Arrays by layer, such as "intensity" in counts and "depth_m" in metres. It is empty if
            there is no truth, as for a frame of a moving scene that the scan has not reached.
        """
        if (held := self.frames_with_truth()) is not None:
            chosen = range(self.header.frames)[index]
            if isinstance(chosen, range):
                index = slice(chosen.start, min(chosen.stop, held), chosen.step)
            elif chosen >= held:
                return {}
        layers = {}
        for name in self._children("truth"):
            with reading(self.path, part := f"truth/{name}/0"):
                still = open_array(self.path / part).shape[0] == 1  # then one frame stands for all
            layers[name] = self._read(part, 0 if still and not isinstance(index, slice) else index)
        return layers

    def frames_with_truth(self) -> int | None:
        """None, unless the truth is added frame by frame."""
        with reading(self.path, "truth"):
            group = open_group(self.path / "truth")
            return unsealed(group)["frames"] if group.attrs else None

    def reconstructions(self) -> dict[str, dict[str, Any]]:
        """List the stored reconstructions.

        Returns
        -------
        dict
            The details of each by its name, oldest first. They include its "method" and "stages".
        """
        folder, frames = self.path / "reconstructions", self.header.frames
        with reading(self.path, "reconstructions"):
            return {
                name: migrate.result_details(unsealed(open_group(folder / name)), frames)
                for name in sorted(self._children("reconstructions"), key=serial_number)
            }

    def latest_reconstruction(self) -> str | None:
        """The newest one that saw every visit; one made before a resume does not count."""
        stored = self.reconstructions()
        current = [name for name in stored if stored[name]["visits"] == self.visit_count]
        return current[-1] if current else None

    def details(self, name: str | None = None) -> dict[str, Any]:
        """Those of one reconstruction, by default the latest, with its `name`. Empty for none."""
        if not (name := name or self.latest_reconstruction()):
            return {}
        if name not in (stored := self.reconstructions()):
            held = ", ".join(stored) or "none"
            raise InputError(f"{self.path} has no reconstruction {name!r}; it has: {held}")
        return stored[name] | {"name": name}

    def calibration(self, name: str | None = None) -> Calibration:
        """The one that it was acquired with, or the one that made the reconstruction `name`."""
        if name:
            return Calibration.from_json(self.details(name)["calibration"])
        return self.header.bench_calibration or Calibration()

    def _filled(self, details: dict[str, Any], frames: int | slice) -> Reconstruction:
        if not details:
            raise InputError(f"{self.path} is not reconstructed yet; run `pimae reconstruct` on it")
        return Reconstruction(
            layer.of(*(self.stored_layer(details, each.name, frames) for each in layer.pictures()))
            for layer in map(Layer.from_json, details["descriptions"])
        )

    def stored_layer(self, details: dict[str, Any], layer: str, frames: int | slice) -> np.ndarray:
        """Of the reconstruction that has those `details`."""
        return self._read(f"reconstructions/{details['name']}/{layer}/0", frames)

    def stored_returns(self, details: dict[str, Any], frames: range) -> Returns:
        """One table for several frames, whose pixels are counted on from frame to frame."""
        first, last = (min(end, details["frames"]) for end in (frames.start, frames.stop))
        if not details["has_returns"]:
            return migrate.result_returns(self._filled(details, slice(first, last))) or Returns()
        table = f"reconstructions/{details['name']}/returns"
        starts = self.column(table, "frame_starts", first, last + 1)
        rows = self._table(table, RETURN, *starts[[0, -1]])
        frame = np.arange(last - first, dtype="i4").repeat(np.diff(starts))
        rows["pixel"] += frame * math.prod(self.header.shape)
        return Returns(rows)

    def stacks(self, name: str | None = None, frames: slice = slice(None)) -> Reconstruction:
        """The layers of a reconstruction, by default the latest, each (frames, height, width)."""
        return self._filled(self.details(name), frames)

    def reconstruction(self, index: int = 0, name: str | None = None) -> Reconstruction:
        """Read one frame of a stored reconstruction.

        Parameters
        ----------
        index : int, default 0
            The frame, from 0.
        name : str, optional
            A name from `reconstructions`. Without it, the latest is taken, unless the run has grown
            since that was made.

        Returns
        -------
        Reconstruction
            That frame's layers.

        Raises
        ------
        InputError
            If the run has no such reconstruction.
        """
        self.require_frame(index)
        if (details := self.details(name)) and index >= details["frames"]:
            made = details["name"]
            raise InputError(f"{self.path} had not reached frame {index} when {made} was made")
        result = self._filled(details, index)
        if details["has_returns"]:
            result.returns = self.stored_returns(details, range(index, index + 1))
        else:
            result.returns = migrate.result_returns(result)
        return result

    @property
    def is_exposed_unevenly(self) -> bool:
        """Whether its pictures need the exposure beside the counts."""
        totals, revisited = self.totals, self.scanned_pixels < self.visit_count
        return bool(
            self.dwell_s and (revisited or totals.shortest_dwell_s < totals.longest_dwell_s)
        )

    def verify(self) -> None:
        """Read every stored chunk against its checksum.

        Raises
        ------
        StoreError
            If one is damaged or missing.
        """
        for index in range(self.last_frame + 1):
            self.frame_visits(index)
        for _block in self.tagged_blocks() if self.header.tag_period_ps else ():
            pass
        _ = self.rounds, self.inputs()
        self.truth(slice(None))
        names = self._children("images")  # after a kill, an unfinished run may have none
        if self.complete:
            names += ["counts", "exposure_s"] if self.is_exposed_unevenly else ["counts"]
        names += ["counts/labels/mask"] * ("counts" in names)
        images = {f"images/{name}" for name in names}
        for name, details in self.reconstructions().items():
            images |= {f"reconstructions/{name}/{layer}" for layer in details["layers"]}
            if details["has_returns"]:
                table = f"reconstructions/{name}/returns"
                rows = self._read(f"{table}/frame_starts")[-1]
                for start in range(0, rows, _BLOCK_ROWS):
                    self._table(table, RETURN, start, min(start + _BLOCK_ROWS, rows))
        for image in sorted(images):
            with reading(self.path, image):
                for group in (Path(image), *Path(image).parents):  # viewers need them all
                    open_group(self.path / group)
            for block in self.frame_blocks():
                self._read(f"{image}/0", slice(block.start, block.stop))


def serial_number(name: str) -> int:
    """Of a stored reconstruction."""
    return int(name.partition("-")[0])

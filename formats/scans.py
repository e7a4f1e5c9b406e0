"""Scans held in array files: counts, lists of time tags, or histogram cubes."""

import math
from pathlib import Path

import numpy as np

from pimae.core.errors import InputError
from pimae.core.frame import Frame, Timebase
from pimae.formats import matlab_layouts
from pimae.formats.array_files import ArrayFile, bare
from pimae.formats.arrays import SUFFIXES, Variable, in_memory, variables
from pimae.formats.axes import LEGEND, find_axes, in_order, may_be_a_cube, sides_of, undecided
from pimae.formats.cubes import arrival_frames, histogram_frames
from pimae.formats.matrices import is_narrow
from pimae.formats.photon_frames import MAX_PHOTONS, frame_of_tags, whole_numbers
from pimae.formats.rates import as_counts
from pimae.formats.reading import reading
from pimae.formats.recording import Recording, Wishes, frame_of_channels
from pimae.formats.tag_tables import tags_in_arrays

_MAX_INPUT = 2**16
_APART = "channel_counts"
_MOST_CHANNELS_LAST = 3


class _Scan(ArrayFile):
    def __init__(self, path: Path, held: dict[str, Variable], wishes: Wishes) -> None:
        super().__init__(path, held, wishes.variable)
        self.wishes, self.channels = wishes, {0: ""}
        several = len(held) > 1 and path.suffix.lower() in SUFFIXES
        self.what = f"{self.main_name} in {path}" if several else str(path)
        own_ps = self.optional("tick_ps") if wishes.tick_ps else self.number("tick_ps")
        self.tick_ps = own_ps or self.main.tick_ps or wishes.tick_ps

    def timebase(self) -> Timebase:
        if not self.tick_ps:
            raise self.unclear("the length of a tick is not known; give it as in --tick 8ps")
        return Timebase(self.tick_ps, self.optional("period_ps"))

    def frames(self) -> list[Frame]:
        main, size = self.main, self.wishes.shape
        if len(main.shape) < 2 or (main.kind == "cell" and main.shape[2:]):
            raise self.unclear(
                f"a scan is (H,W) or (N,H,W), or a cube (H,W,bins), not {main.shape}"
            )
        if main.kind == "cell":
            return self._cells(main.load())
        matlab_table = self.path.suffix.lower() == ".mat" and len(main.shape) == 2
        listed = matlab_table and size and self.tick_ps and not self.named("times")
        if (main.sparse or listed) and size != main.shape:
            return self._tables([main.sparse() if main.sparse else main.load()])
        return self._array(main)

    def _tables(self, tables: list[np.ndarray]) -> list[Frame]:
        size = matlab_layouts.table_size(self.what, tables[0].shape, self.wishes)
        timebase, masks = self.timebase(), self.lay_out((len(tables), *size), "TYX")
        return [
            matlab_layouts.table_frame(self.path, table, mask, timebase, self.wishes)
            for table, mask in zip(tables, masks, strict=True)
        ]

    def _cells(self, cells: np.ndarray) -> list[Frame]:
        """Each cell is a pixel, or else each is a frame."""
        size, first = self.wishes.shape, cells.flat[0]
        if 1 in cells.shape and all(map(matlab_layouts.is_matrix, cells.flat)):
            sparse = hasattr(first, "nnz")
            if first.ndim == 2 and size != first.shape and (sparse or self.tick_ps):
                return self._tables(list(cells.flat))
            stack = np.array([each.toarray() if sparse else each for each in cells.flat])
            return self._array(in_memory(stack, "TYXH"[: stack.ndim]))
        if 1 in cells.shape and size and math.prod(size) == cells.size:
            cells = cells.reshape(size, order="F")
        timebase, masks = self.timebase(), self.lay_out(cells.shape, "YX")
        return [matlab_layouts.cell_frame(self.what, cells, masks[0], timebase)]

    def _array(self, main: Variable) -> list[Frame]:
        wishes, counts = self.wishes, bare(self.main_name) in ("counts", _APART)
        times = self.named("times") if wishes.bin_axis is None else None
        listed = times and (counts or len(main.shape) == 2)
        timed = bool(self.tick_ps) and not listed
        timed &= wishes.values != "times" or sum(side > 1 for side in main.shape) > 2
        labelled = main.axes or self._implied_axes(main.shape)
        axes = find_axes(self.what, main.shape, labelled, wishes, timed, counts or bool(listed))
        if "T" in axes and not (main.axes or wishes.axes or listed):
            self._require_frames_first(main.shape, axes)
        if not (counts or main.axes or wishes.axes or wishes.shape or "H" in axes):
            self._require_picture(sides_of(main.shape, axes))
        self.channels = self.channel_names(np.arange(sides_of(main.shape, axes)["C"]), "C" in axes)
        masks = self.lay_out(main.shape, axes)
        if wishes.values == "times":
            return arrival_frames(main.load(), axes, masks, self.timebase())
        if "H" in axes:
            return histogram_frames(self.path, main, axes, masks, self.timebase(), wishes)
        stack = in_order(main.load(), axes, "TCYX")
        if np.isnan(stack).all():
            raise InputError(f"every count in {self.path} is nan, which stands for unscanned")
        label = f"{bare(self.main_name)} {main.unit}"
        stack = as_counts(self.path, stack, label, wishes, self._counting_s())
        frames = list(map(frame_of_channels, stack, masks))
        if times and "C" not in axes:
            return self._with_times(frames, stack[:, 0], times)
        apart = None if "C" in axes else self.named(_APART)
        return self._with_channels(frames, apart) if apart else frames

    def _implied_axes(self, shape: tuple[int, ...]) -> str:
        """`channel_counts` has an axis of channels, and so has a scan with a name for each."""
        apart = bare(self.main_name) == _APART
        if not (self._key(_APART) or self._key("channel")) and (key := self._key("channel_names")):
            apart = self.held[key].shape == shape[-3:-2] and not self.tick_ps
        return "TCYX"[-len(shape) :] if apart and len(shape) in (3, 4) else "?" * len(shape)

    def _require_picture(self, sides: dict[str, int]) -> None:
        """A long, narrow array may as well list pixels, or the path of the scan."""
        size = sides["Y"], sides["X"]
        if min(size) > 1 and is_narrow(max(size), min(size)):
            raise self.unclear(
                f"{self.main_name} may be a list of pixels or a picture. Save a list as a CSV with "
                f"the columns row, column and counts, or give --size {size[0]}x{size[1]}"
            )

    def _counting_s(self) -> np.ndarray | float | None:
        """The time by which rates are multiplied."""
        exposure_s = self.exposure_s()
        if exposure_s is not None and (not self.wishes.dwell_s or np.ptp(exposure_s) > 0):
            return exposure_s[:, None]
        return self.wishes.dwell_s or self.dwell_s

    def _require_frames_first(self, shape: tuple[int, ...], axes: str) -> None:
        """`counts` is (N,H,W), unless its shape is far more like that of something else."""
        if axes != "TYX" or self._key("pimae_format") or self.has_for_each_frame("mask"):
            return
        matlab = self.path.suffix.lower() == ".mat"
        least = min(shape[:2])
        few = shape[2] < least if matlab else shape[2] <= _MOST_CHANNELS_LAST < least / 2
        if few or may_be_a_cube(shape):
            other = (
                {"--axes YXT or YXC": f"if frames or channels come last ({LEGEND})"}
                if few
                else {"--tick": "if the last axis is a histogram"}
            )
            raise undecided(self.what, shape, {"--axes TYX": "if frames come first"} | other)

    def _with_channels(self, frames: list[Frame], apart: Variable) -> list[Frame]:
        shape = frames[0].mask.shape
        if apart.shape[-2:] != shape or math.prod(apart.shape[:-3]) != len(frames):
            raise self.unclear(f"{_APART} must be (C,H,W) or (N,C,H,W), to fit {self.main_name}")
        stack = apart.load().reshape(len(frames), -1, *shape)
        self.channels = self.channel_names(np.arange(stack.shape[1]))
        split = [frame_of_channels(each, own.mask) for each, own in zip(stack, frames, strict=True)]
        if any((new.counts != old.counts).any() for new, old in zip(split, frames, strict=True)):
            raise self.unclear(f"{self.main_name} must be the sum of {_APART}")
        return split

    def _places(self, photons: int) -> np.ndarray | None:
        """Each photon's place among the channels, which this also finds."""
        if not (stored := self.named("channel")) or math.prod(stored.shape) == 1 != photons:
            return None  # one number only notes the input that was used
        if (listed := math.prod(stored.shape)) != photons:
            raise self.unclear(f"channel has {listed:,} entries, but times has {photons:,}")
        numbers = whole_numbers(stored.load().ravel(), "the entries of channel", _MAX_INPUT)
        self.channels = self.channel_names(np.flatnonzero(np.bincount(numbers)))
        return np.searchsorted(list(self.channels), numbers).astype(np.int8)

    def _with_times(self, frames: list[Frame], stack: np.ndarray, times: Variable) -> list[Frame]:
        """`times` may list the photons of unscanned pixels too; those are dropped."""
        timebase, total = self.timebase(), math.prod(times.shape)
        scanned = sum(int(frame.counts.sum()) for frame in frames)
        listed = [frame.counts for frame in frames] if scanned == total else np.nan_to_num(stack)
        if sum(int(counts.sum()) for counts in listed) != total:
            raise self.unclear(
                f"times lists {total:,} photons, but the scanned counts add up to {scanned:,}"
            )
        if total > MAX_PHOTONS:
            raise InputError(f"{self.path} has {total:,} photons; the limit is {MAX_PHOTONS:,}")
        per_pixel = [whole_numbers(counts, "counts", MAX_PHOTONS) for counts in listed]
        tags, places = times.load().ravel(), self._places(total)
        timed, start = [], 0
        for frame, counts in zip(frames, per_pixel, strict=True):
            own = slice(start, start := start + counts.sum())
            place, channels = 0 if places is None else places[own], len(self.channels)
            timed.append(frame_of_tags(counts, tags[own], frame.mask, timebase, place, channels))
        return timed


def read_variables(path: Path, held: dict[str, Variable], wishes: Wishes) -> Recording:
    """The scan among the arrays that a file of any format holds."""
    file = _Scan(path, held, wishes)
    frames = file.exposed(file.frames())
    return Recording(frames, file.channels, file.dead_time_ps(list(file.channels)))


def read_scan(path: Path, wishes: Wishes) -> Recording:
    with reading(path, f"a {path.suffix.lower()} file"), variables(path) as held:
        return tags_in_arrays(path, held, wishes) or read_variables(path, held, wishes)

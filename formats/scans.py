"""Scans held in array files: counts, lists of time tags, or histogram cubes."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pimae.core.errors import InputError
from pimae.core.frame import MAX_COUNTS, Frame, Photons, Timebase
from pimae.core.messages import warn
from pimae.core.visits import sparse_histograms
from pimae.formats.array_files import ArrayFile, bare
from pimae.formats.arrays import Variable, variables
from pimae.formats.reading import reading
from pimae.formats.recording import Recording, frame_of_channels

MAX_PHOTONS = 500_000_000
_MAX_TICK, _MAX_INPUT = 2**36, 2**16
_APART = "channel_counts"


@dataclass(frozen=True)
class Wishes:
    """What the user said about a file."""

    variable: str | None = None
    tick_ps: float | None = None
    bin_axis: int | None = None
    shape: tuple[int, int] | None = None
    dwell_s: float | None = None
    channel: int | None = None
    keep_frames: bool = False
    line_shift_px: float | None = None


def timed_frame(
    mask: np.ndarray,
    pixel: np.ndarray,
    tick: np.ndarray,
    count: np.ndarray,
    timebase: Timebase,
    channel: np.ndarray | int = 0,
    channels: int = 1,
) -> Frame:
    """From rows of a sparse histogram. `channel` is each row's place among the `channels`."""
    place = np.asarray(channel, np.int64) * mask.size + pixel
    apart = np.bincount(place, count, channels * mask.size).reshape(channels, *mask.shape)
    frame = Frame(
        apart.sum(0), mask, channel_counts=apart.astype(np.int64) if channels > 1 else None
    )
    photons = Photons(pixel, tick, count, timebase, channel if channels > 1 else 0)
    return replace(frame, photons=photons.where(frame.mask.ravel()[pixel]))


def _whole_numbers(values: np.ndarray, what: str, largest: int) -> np.ndarray:
    bad = values[~((values >= 0) & (values.astype(float) <= largest) & (values % 1 == 0))]
    if bad.size:
        raise InputError(
            f"{what} must be whole numbers from 0 to {largest:.1e}, but one is {bad[0]:g}"
        )
    return values.astype(np.int64)


def _from_tags(
    per_pixel: np.ndarray,
    tags: np.ndarray,
    mask: np.ndarray,
    timebase: Timebase,
    channel: np.ndarray | int = 0,
    channels: int = 1,
) -> Frame:
    owner = np.arange(per_pixel.size).repeat(per_pixel.ravel())
    ticks = _whole_numbers(tags, "time tags, in ticks,", _MAX_TICK)
    rows, lengths = sparse_histograms(owner, ticks * channels + channel, mask.size)
    pixel, (tick, place) = np.arange(mask.size).repeat(lengths), np.divmod(rows["tick"], channels)
    return timed_frame(mask, pixel, tick, rows["count"], timebase, place, channels)


class _Scan(ArrayFile):
    def __init__(self, path: Path, held: dict[str, Variable], wishes: Wishes) -> None:
        super().__init__(path, held, wishes.variable)
        self.wishes, self.channels = wishes, {0: ""}

    def tick_ps(self) -> float | None:
        return self.wishes.tick_ps or self.number("tick_ps")

    def timebase(self, hint: str = "") -> Timebase:
        if not (tick_ps := self.tick_ps()):
            raise self.unclear(f"the length of a tick is not known; give it as in --tick 8ps{hint}")
        return Timebase(tick_ps, self.optional("period_ps"))

    def frames(self) -> list[Frame]:
        main, shape = self.main, self.wishes.shape
        if len(main.shape) not in ((2,) if main.kind == "cell" else (2, 3)):
            raise self.unclear(
                f"a scan is (H,W) or (N,H,W), or a cube (H,W,bins), not {main.shape}"
            )
        if main.kind == "cell":
            return [self._cells(main)]
        matlab_table = self.path.suffix.lower() == ".mat" and len(main.shape) == 2
        listed = matlab_table and shape and self.tick_ps() and not self.named("times")
        if (main.sparse or listed) and shape != main.shape:
            return [self._pixel_histograms(main)]
        in_frames = self.main_name.lower() == "counts" and not self.tick_ps()
        in_frames |= bare(self.main_name) == "counts" and bool(self.named("times"))
        if len(main.shape) == 3 and (self.wishes.bin_axis is not None or not in_frames):
            return [self._cube(main)]
        if self.path.suffix.lower() == ".mat" and main.shape[2:] and np.argmin(main.shape) == 2:
            warn(
                f"the frames of {self.path} are taken along the first axis; if they lie along the "
                "last, save permute(counts, [3 1 2])"
            )
        masks = self.mask(main.shape).reshape(-1, *main.shape[-2:])
        counts = main.load().reshape(masks.shape)
        if (missing := np.isnan(counts)).all():
            raise InputError(f"every count in {self.path} is nan, which stands for unscanned")
        frames = [Frame(*pair) for pair in zip(counts, masks & ~missing, strict=True)]
        if times := self.named("times"):
            return self._with_times(frames, counts, times)
        return self._with_channels(frames, apart) if (apart := self.named(_APART)) else frames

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
        numbers = _whole_numbers(stored.load().ravel(), "the entries of channel", _MAX_INPUT)
        self.channels = self.channel_names(np.flatnonzero(np.bincount(numbers)))
        return np.searchsorted(list(self.channels), numbers).astype(np.int8)

    def _with_times(
        self, frames: list[Frame], all_counts: Iterable[np.ndarray], times: Variable
    ) -> list[Frame]:
        """`times` may list the photons of unscanned pixels too; those are dropped."""
        timebase, total = self.timebase(), math.prod(times.shape)
        scanned = sum(int(frame.counts.sum()) for frame in frames)
        listed = (
            [frame.counts for frame in frames]
            if scanned == total
            else np.nan_to_num(np.asarray(all_counts))
        )
        if sum(int(counts.sum()) for counts in listed) != total:
            raise self.unclear(
                f"times lists {total:,} photons, but the scanned counts add up to {scanned:,}"
            )
        if total > MAX_PHOTONS:
            raise InputError(f"{self.path} has {total:,} photons; the limit is {MAX_PHOTONS:,}")
        per_pixel = [_whole_numbers(counts, "counts", MAX_PHOTONS) for counts in listed]
        tags, places = times.load().ravel(), self._places(total)
        timed, start = [], 0
        for frame, counts in zip(frames, per_pixel, strict=True):
            own = slice(start, start := start + counts.sum())
            place, channels = 0 if places is None else places[own], len(self.channels)
            timed.append(_from_tags(counts, tags[own], frame.mask, timebase, place, channels))
        return timed

    def _cells(self, variable: Variable) -> Frame:
        timebase, mask = self.timebase(), self.mask(variable.shape)
        cells = [np.ravel(cell) for cell in variable.load().flat]
        if any(cell.size and cell.dtype.kind not in "iuf" for cell in cells):
            raise self.unclear("each cell must be a list of time tags")
        tags = np.concatenate([cell for cell in cells if cell.size] or [np.empty(0)])
        return _from_tags(np.array([cell.size for cell in cells]), tags, mask, timebase)

    def _pixel_histograms(self, table: Variable) -> Frame:
        """MATLAB's reshape(cube, [], bins): a row a pixel, down each column of the picture."""
        from scipy.sparse import coo_array

        shape, (rows, columns) = self.wishes.shape, table.shape
        if not shape or math.prod(shape) not in table.shape:
            raise self.unclear(
                f"if each row of {self.main_name} is a pixel's histogram, give the --size that "
                f"has {rows:,} pixels, and --tick; if it is a picture, give --size {rows}x{columns}"
            )
        timebase, mask = self.timebase(), self.mask(shape)
        entries = coo_array(table.sparse() if table.sparse else table.load())
        entries.eliminate_zeros()
        self._require_few(entries.nnz)
        turned = rows != mask.size or self.wishes.bin_axis == 0
        if table.shape[turned] != mask.size:
            raise self.unclear("with --bin-axis 0, each column must be a pixel")
        place, tick = (axis.astype(np.int64) for axis in entries.coords[:: -1 if turned else 1])
        column, row = np.divmod(place, shape[0])
        count = _whole_numbers(entries.data, "a histogram's counts", MAX_COUNTS)
        return timed_frame(mask, row * shape[1] + column, tick, count, timebase)

    def _require_few(self, filled_bins: int) -> None:
        if filled_bins > MAX_PHOTONS:
            raise InputError(
                f"{self.path} has more than {MAX_PHOTONS:,} filled bins, which is the limit"
            )

    def _cube(self, cube: Variable) -> Frame:
        timebase = self.timebase(
            ", or, if these are frames and not histograms, save them as `counts` in an .npz"
        )
        bin_axis = self.wishes.bin_axis
        if bin_axis is None and cube.shape[0] > 2 * max(cube.shape[1:]):
            raise self.unclear(
                "the first axis is the longest, so it may be the time; say which is with --bin-axis"
            )
        axes = [axis for axis in range(3) if axis != (2 if bin_axis is None else bin_axis)]
        axes.append(3 - sum(axes))
        mask = self.mask(tuple(cube.shape[axis] for axis in axes[:2]))
        parts, start, held, missing = [], 0, 0, np.zeros(mask.size, int)
        for slab in cube.slabs():
            index = np.array(np.nonzero(slab))
            values = slab[tuple(index)]
            index[0] += start
            row, column, tick = index[:: -1 if cube.reversed_axes else 1][axes]
            pixel, known = row * mask.shape[1] + column, ~np.isnan(values)
            np.add.at(missing, pixel[~known], 1)
            count = _whole_numbers(values[known], "a histogram's counts", MAX_COUNTS)
            parts.append((pixel[known], tick[known], count))
            start, held = start + len(slab), held + len(count)
            self._require_few(held)
        if (mask.ravel() & (missing % cube.shape[axes[2]] > 0)).any():
            raise InputError(f"a histogram in {self.path} is nan in part; all nan means unscanned")
        pixel, tick, count = map(np.concatenate, zip(*parts, strict=True))
        return timed_frame(mask & (missing == 0).reshape(mask.shape), pixel, tick, count, timebase)


def read_scan(path: Path, wishes: Wishes) -> Recording:
    with reading(path, f"a {path.suffix.lower()} file"), variables(path) as held:
        file = _Scan(path, held, wishes)
        frames = file.exposed(file.frames())
        return Recording(frames, file.channels, file.dead_time_ps(list(file.channels)))

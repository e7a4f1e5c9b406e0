"""Scans held in array files: counts, lists of time tags, or histogram cubes."""

import logging
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import numpy as np

from pimae.core.errors import InputError
from pimae.core.frame import Frame, Photons, Timebase, check_size
from pimae.core.visits import sparse_histograms
from pimae.formats.arrays import Variable, variables
from pimae.formats.reading import reading

log = logging.getLogger("pimae")
MAX_PHOTONS = 500_000_000
_MAX_TICK = 2**36


@dataclass(frozen=True)
class Wishes:
    """What the user said about a file."""

    variable: str | None = None
    tick_ps: float | None = None
    bin_axis: int | None = None


def timed_frame(
    mask: np.ndarray, pixel: np.ndarray, tick: np.ndarray, count: np.ndarray, timebase: Timebase
) -> Frame:
    counts = np.bincount(pixel, count, mask.size).reshape(mask.shape)
    frame = Frame(counts, mask)
    return replace(
        frame, photons=Photons(pixel, tick, count, timebase).where(frame.mask.ravel()[pixel])
    )


def _whole_numbers(values: np.ndarray, what: str, largest: int) -> np.ndarray:
    bad = values[~((values >= 0) & (values.astype(float) <= largest) & (values % 1 == 0))]
    if bad.size:
        raise InputError(
            f"{what} must be whole numbers from 0 to {largest:.1e}, but one is {bad[0]:g}"
        )
    return values.astype(np.int64)


def _from_tags(
    per_pixel: np.ndarray, tags: np.ndarray, mask: np.ndarray, timebase: Timebase
) -> Frame:
    owner = np.arange(per_pixel.size).repeat(per_pixel.ravel())
    rows, lengths = sparse_histograms(
        owner, _whole_numbers(tags, "time tags, in ticks,", _MAX_TICK), mask.size
    )
    return timed_frame(
        mask, np.arange(mask.size).repeat(lengths), rows["tick"], rows["count"], timebase
    )


def _bare(name: str) -> str:
    return name.rpartition("/")[2].lower()


class _ArrayFile:
    def __init__(self, path: Path, held: dict[str, Variable], wishes: Wishes) -> None:
        self.path, self.held, self.wishes = path, held, wishes
        self.main_name = self._main_name()

    def unclear(self, problem: str) -> InputError:
        listing = ", ".join(f"{name} ({variable})" for name, variable in self.held.items())
        return InputError(f"{problem}. {self.path} holds: {listing or 'nothing'}")

    def _spelled(self, name: str) -> str | None:
        alike = (key for key in self.held if key.lower() == name.lower())
        return name if name in self.held else next(alike, None)

    def _key(self, name: str) -> str | None:
        """In HDF5, the one nearest to the scan: on it, beside it, or in a group above."""
        main = PurePosixPath(self.main_name)
        keys = [self._spelled(str(group / name)) for group in (main, *main.parents)]
        if name == "tick_ps" and len(anywhere := [k for k in self.held if _bare(k) == name]) == 1:
            keys += anywhere
        return next(filter(None, keys), None)

    def _numbers(self, key: str) -> Variable:
        if self.held[key].kind == "other":
            raise self.unclear(f"{key} is not an array of numbers")
        return self.held[key]

    def named(self, name: str) -> Variable | None:
        return self._numbers(key) if (key := self._key(name)) else None

    def _main_name(self) -> str:
        if self.wishes.variable:
            if not (chosen := self._spelled(self.wishes.variable.lstrip("/"))):
                raise self.unclear(f"there is no variable {self.wishes.variable!r}")
            return chosen
        if counts := self._spelled("counts"):
            return counts
        pictures = {
            name: v
            for name, v in self.held.items()
            if v.kind != "other"
            and _bare(name) not in ("mask", "exposure_s", "dwell_s")
            and len(v.shape) in (2, 3)
            and min(v.shape[:2]) > 1
        }
        timed = [name for name, v in pictures.items() if v.kind == "cell" or len(v.shape) == 3]
        likely = timed or list(pictures)
        likely = [name for name in likely if _bare(name) == "counts"] or likely
        if len(likely) != 1:
            raise self.unclear("cannot tell which variable is the scan; name it with --variable")
        return likely[0]

    def number(self, name: str) -> float | None:
        if not (stored := self.named(name)):
            return None
        if len(values := np.unique(stored.load())) != 1 or not 0 < float(values[0]) < math.inf:
            raise self.unclear(f"{name} must be one number above zero")
        return float(values[0])

    def optional(self, name: str) -> float | None:
        try:
            return self.number(name)
        except (InputError, ValueError):
            log.warning("%s in %s is not one number above zero, and is unused", name, self.path)
            return None

    def tick_ps(self) -> float | None:
        return self.wishes.tick_ps or self.number("tick_ps")

    def timebase(self, hint: str = "") -> Timebase:
        if not (tick_ps := self.tick_ps()):
            raise self.unclear(f"the length of a tick is not known; give it as in --tick 8ps{hint}")
        return Timebase(tick_ps, self.optional("period_ps"))

    def _for_each_pixel(self, name: str, shape: tuple[int, ...]) -> np.ndarray | None:
        if not (stored := self.named(name)):
            return None
        if stored.shape not in (shape, shape[-2:]) and math.prod(stored.shape) != 1:
            raise self.unclear(f"the {name}'s shape {stored.shape} is not the scan's {shape}")
        return np.broadcast_to(stored.load(), shape)

    def exposure_s(self, shape: tuple[int, ...]) -> np.ndarray | None:
        """Zero where unscanned. A `dwell_s` for each pixel means the same."""
        exposure_s = self._for_each_pixel("exposure_s", shape)
        if exposure_s is None and self._dwell_is_a_map(shape):
            exposure_s = self._for_each_pixel("dwell_s", shape)
        return None if exposure_s is None else np.where(np.isnan(exposure_s), 0, exposure_s)

    def _dwell_is_a_map(self, shape: tuple[int, ...]) -> bool:
        stored = self.held.get(self._key("dwell_s") or "")
        return stored is not None and stored.shape in (shape, shape[-2:])

    def mask(self, shape: tuple[int, ...]) -> np.ndarray:
        check_size(shape[-2:], math.prod(shape[:-2]))
        self.scan_shape = shape
        mask = self._for_each_pixel("mask", shape)
        mask = np.ones(shape, bool) if mask is None else mask
        exposure_s = self.exposure_s(shape)
        return mask if exposure_s is None else mask * (exposure_s != 0)

    def exposed(self, frames: list[Frame]) -> list[Frame]:
        """All with one nominal dwell: the file's, or else the median exposure."""
        shape = self.scan_shape
        dwell_s = None if self._dwell_is_a_map(shape) else self.optional("dwell_s")
        if (exposure_s := self.exposure_s(shape)) is None:
            return [replace(frame, dwell_s=dwell_s) for frame in frames] if dwell_s else frames
        exposure_s = exposure_s.reshape(-1, *shape[-2:])
        used_s = exposure_s[np.array([frame.mask for frame in frames])]
        dwell_s = dwell_s or (float(np.median(used_s)) if used_s.size else None)
        return [
            replace(frame, dwell_s=dwell_s, exposure_s=own_s)
            for frame, own_s in zip(frames, exposure_s, strict=True)
        ]

    def frames(self) -> list[Frame]:
        main = self._numbers(self.main_name)
        if len(main.shape) not in ((2,) if main.kind == "cell" else (2, 3)):
            raise self.unclear(
                f"a scan is (H,W) or (N,H,W), or a cube (H,W,bins), not {main.shape}"
            )
        if main.kind == "cell":
            return [self._cells(main)]
        in_frames = self.main_name.lower() == "counts" and not self.tick_ps()
        in_frames |= _bare(self.main_name) == "counts" and bool(self.named("times"))
        if len(main.shape) == 3 and (self.wishes.bin_axis is not None or not in_frames):
            return [self._cube(main)]
        if self.path.suffix.lower() == ".mat" and main.shape[2:] and np.argmin(main.shape) == 2:
            log.warning(
                "the frames of %s are taken along the first axis; if they lie along the last, "
                "save permute(counts, [3 1 2])",
                self.path,
            )
        masks = self.mask(main.shape).reshape(-1, *main.shape[-2:])
        counts = main.load().reshape(masks.shape)
        frames = [Frame(*pair) for pair in zip(counts, masks, strict=True)]
        return self._with_times(frames, counts, times) if (times := self.named("times")) else frames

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
        tags = np.split(
            times.load().ravel(), np.cumsum([counts.sum() for counts in per_pixel])[:-1]
        )
        return [
            _from_tags(counts, own, frame.mask, timebase)
            for frame, counts, own in zip(frames, per_pixel, tags, strict=True)
        ]

    def _cells(self, variable: Variable) -> Frame:
        timebase, mask = self.timebase(), self.mask(variable.shape)
        cells = [np.ravel(cell) for cell in variable.load().flat]
        if any(cell.size and cell.dtype.kind not in "iuf" for cell in cells):
            raise self.unclear("each cell must be a list of time tags")
        tags = np.concatenate([cell for cell in cells if cell.size] or [np.empty(0)])
        return _from_tags(np.array([cell.size for cell in cells]), tags, mask, timebase)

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
        parts, start, held = [], 0, 0
        for slab in cube.slabs():
            index = np.array(np.nonzero(slab))
            count = _whole_numbers(slab[tuple(index)], "a histogram's counts", 2**40)
            index[0] += start
            row, column, tick = index[:: -1 if cube.reversed_axes else 1][axes]
            parts.append((row * mask.shape[1] + column, tick, count))
            start, held = start + len(slab), held + len(count)
            if held > MAX_PHOTONS:
                raise InputError(
                    f"{self.path} has more than {MAX_PHOTONS:,} filled bins, which is the limit"
                )
        pixel, tick, count = map(np.concatenate, zip(*parts, strict=True))
        return timed_frame(mask, pixel, tick, count, timebase)


def read_scan(path: Path, wishes: Wishes) -> list[Frame]:
    with reading(path, f"a {path.suffix.lower()} file"), variables(path) as held:
        file = _ArrayFile(path, held, wishes)
        return file.exposed(file.frames())

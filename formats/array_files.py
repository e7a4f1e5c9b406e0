"""Which variable of an array file is the scan, and what the others say about it."""

import math
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PurePosixPath

import numpy as np

from pimae.core.errors import InputError
from pimae.core.frame import Frame, check_size
from pimae.core.messages import warn
from pimae.formats.arrays import SUFFIXES, Variable
from pimae.formats.axes import in_order, sides_of
from pimae.formats.flags import as_flags
from pimae.formats.hdf5_labels import texts
from pimae.formats.recording import numbered_channels


def bare(name: str) -> str:
    return name.rpartition("/")[2].lower()


def _long_axes(variable: Variable) -> int:
    return sum(side > 1 for side in variable.shape)


class ArrayFile:
    def __init__(self, path: Path, held: dict[str, Variable], chosen: str | None) -> None:
        self.path, self.held = path, held
        self.main_name = self._main_name(chosen)
        self.main = self._numbers(self.main_name)
        self._axes, self._sides = "", dict[str, int]()

    def unclear(self, problem: str) -> InputError:
        if self.path.suffix.lower() not in SUFFIXES:  # a file whose arrays have no names
            return InputError(f"{self.path}: {problem}")
        listing = ", ".join(f"{name} ({variable})" for name, variable in self.held.items())
        return InputError(f"{problem}. {self.path} holds: {listing or 'nothing'}")

    def _spelled(self, name: str) -> str | None:
        alike = (key for key in self.held if key.lower() == name.lower())
        return name if name in self.held else next(alike, None)

    def _key(self, name: str) -> str | None:
        """In HDF5, the one nearest to the scan: on it, beside it, or in a group above."""
        main = PurePosixPath(self.main_name)
        keys = [self._spelled(str(group / name)) for group in (main, *main.parents)]
        if name == "tick_ps" and len(anywhere := [k for k in self.held if bare(k) == name]) == 1:
            keys += anywhere
        return next(filter(None, keys), None)

    def _numbers(self, key: str) -> Variable:
        if self.held[key].kind == "other":
            raise self.unclear(f"{key} is not an array of numbers")
        return self.held[key]

    def named(self, name: str) -> Variable | None:
        return self._numbers(key) if (key := self._key(name)) else None

    def _main_name(self, chosen: str | None) -> str:
        if chosen:
            ending = [key for key in self.held if key.lower().endswith(f"/{chosen.lower()}")]
            if not (spelled := self._spelled(chosen.lstrip("/"))) and len(ending) != 1:
                problem = "are several variables" if ending else "is no variable"
                raise self.unclear(f"there {problem} {chosen!r}")
            return spelled or ending[0]
        if counts := self._spelled("counts") or self._spelled("channel_counts"):
            return counts
        pictures = {
            name: v
            for name, v in self.held.items()
            if v.kind != "other"
            and bare(name) not in ("mask", "exposure_s", "dwell_s")
            and _long_axes(v) > 1
        }
        timed = [
            k for k, v in pictures.items() if v.kind in ("cell", "sparse") or _long_axes(v) > 2
        ]
        likely = timed or self._cells_of_sparse() or list(pictures)
        likely = [name for name in likely if bare(name) == "counts"] or likely
        if len(likely) != 1 and len(self.held) != 1:
            raise self.unclear("cannot tell which variable is the scan; name it with --variable")
        return (likely or list(self.held))[0]

    def _cells_of_sparse(self) -> list[str]:
        cells = {name: v for name, v in self.held.items() if v.kind == "cell" and 0 not in v.shape}
        return [name for name, v in cells.items() if hasattr(v.load().flat[0], "nnz")]

    def number(self, name: str) -> float | None:
        if not (stored := self.named(name)):
            return None
        if len(values := np.unique(stored.load())) != 1 or not 0 < float(values[0]) < math.inf:
            raise self.unclear(f"{name} must be one number above zero")
        return float(values[0])

    def optional(self, name: str) -> float | None:
        """One that is faulty stays unknown, as if the file had none."""
        try:
            return self.number(name)
        except (InputError, ValueError):
            option = f"--{name.partition('_')[0]}"
            warn(f"{name} in {self.path} is not one number above zero; give it as {option}")
            return None

    def channel_names(self, numbers: np.ndarray, named: bool = True) -> dict[int, str]:
        """For channels of those numbers. Names that the file lists also hold for silent ones."""
        if not (named and (key := self._key("channel_names"))):
            return numbered_channels(self.path, numbers)
        names = [each.strip() for each in texts(self.held[key].load())]
        if len(names) <= numbers.max(initial=0):
            raise self.unclear(f"channel_names has no name for channel {numbers.max(initial=0)}")
        return dict(zip(numbered_channels(self.path, np.arange(len(names))), names, strict=True))

    def dead_time_ps(self, numbers: list[int]) -> dict[int, float]:
        """For each channel of those numbers, if the file says."""
        if not (stored := self.named("dead_time_ps")):
            return {}
        values = stored.load().ravel().astype(float)
        if len(values) > max(numbers) and len(values) > len(numbers):  # some channels are silent
            values = values[numbers]
        if len(values) not in (1, len(numbers)) or not ((values >= 0) & (values < math.inf)).all():
            raise self.unclear(
                "dead_time_ps must be one time from 0, or one for each channel, of which there "
                f"are {len(numbers)}"
            )
        return dict(zip(numbers, np.broadcast_to(values, len(numbers)).tolist(), strict=True))

    def lay_out(self, shape: tuple[int, ...], axes: str) -> np.ndarray:
        """Notes the scan's axes, in whose order the other arrays are too. Returns its masks."""
        self._axes, self._sides = axes, sides_of(shape, axes)
        frames, *size = self._stack_shape
        check_size(size, frames)
        mask, exposure_s = self._for_each_pixel("mask"), self.exposure_s()
        what = f"the mask in {self.path}"
        mask = np.ones(self._stack_shape, bool) if mask is None else as_flags(mask, what)
        return mask if exposure_s is None else mask & (exposure_s != 0)

    @property
    def _stack_shape(self) -> tuple[int, ...]:
        return tuple(self._sides[each] for each in "TYX")

    def has_for_each_frame(self, name: str) -> bool:
        return (stored := self.named(name)) is not None and stored.shape == self.main.shape

    def _fitting_axes(self, stored: Variable) -> str | None:
        """Those of an array with a value for each pixel, for each frame, for both or for all."""
        for letters in ("TYX", "YX", "T", ""):
            axes = "".join(each for each in self._axes if each in letters and self._sides[each] > 1)
            if [side for side in stored.shape if side != 1] == [self._sides[each] for each in axes]:
                return axes
        return None

    def _for_each_pixel(self, name: str) -> np.ndarray | None:
        if not (stored := self.named(name)):
            return None
        if (axes := self._fitting_axes(stored)) is None:
            raise self.unclear(f"the {name}'s shape {stored.shape} does not fit the scan's")
        return np.broadcast_to(in_order(stored.load().squeeze(), axes, "TYX"), self._stack_shape)

    def exposure_s(self) -> np.ndarray | None:
        """Zero where unscanned. A `dwell_s` for each pixel means the same."""
        exposure_s = self._for_each_pixel("exposure_s")
        if exposure_s is None and self._dwell_is_a_map():
            exposure_s = self._for_each_pixel("dwell_s")
        return None if exposure_s is None else np.where(np.isnan(exposure_s), 0, exposure_s)

    def _dwell_is_a_map(self) -> bool:
        stored = self.held.get(self._key("dwell_s") or "")
        return stored is not None and bool(self._fitting_axes(stored))

    @cached_property
    def dwell_s(self) -> float | None:
        return None if self._dwell_is_a_map() else self.optional("dwell_s")

    def exposed(self, frames: list[Frame]) -> list[Frame]:
        """All with one nominal dwell: the file's, or else the median exposure."""
        dwell_s = self.dwell_s
        if (exposure_s := self.exposure_s()) is None:
            return [replace(frame, dwell_s=dwell_s) for frame in frames] if dwell_s else frames
        used_s = exposure_s[np.array([frame.mask for frame in frames])]
        dwell_s = dwell_s or (float(np.median(used_s)) if used_s.size else None)
        return [
            replace(frame, dwell_s=dwell_s, exposure_s=own_s)
            for frame, own_s in zip(frames, exposure_s, strict=True)
        ]

"""The arrays inside npy, npz, MATLAB and HDF5 files, listed without being loaded."""

import math
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from pimae.core.errors import import_extra
from pimae.formats.hdf5_labels import axes_of, unit_of
from pimae.formats.matlab_damage import require_sound_matlab

SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5", ".hdf")
_SLAB_VALUES = 2**24


@dataclass(frozen=True)
class Variable:
    shape: tuple[int, ...]
    kind: str
    """`cell`, `sparse`, `other`, or the name of a number type."""
    slabs: Callable[[], Iterator[np.ndarray]]
    """Its values, piece by piece along the first axis as stored."""
    reversed_axes: bool = False
    """Stored with the last axis first, as MATLAB does."""
    sparse: Callable[[], Any] | None = None
    """For a sparse matrix, gives it as one of scipy's."""
    axes: str = ""
    """What the file says of each axis, in the letters of `axes`, if anything."""
    tick_ps: float | None = None
    """The width of a bin along its time axis."""
    unit: str = ""

    def load(self) -> np.ndarray:
        slabs = [np.atleast_1d(slab) for slab in self.slabs()]
        whole = slabs[0] if len(slabs) == 1 else np.concatenate(slabs)
        return (whole.T if self.reversed_axes else whole).reshape(self.shape)

    def __str__(self) -> str:
        return f"{'x'.join(map(str, self.shape)) or 'one'} {self.kind}"


def in_memory(values: np.ndarray, axes: str = "") -> Variable:
    return Variable(values.shape, _kind(values.dtype), lambda: iter([values]), axes=axes)


def _sparse(shape: tuple[int, ...], load: Callable[[], Any]) -> Variable:
    return Variable(shape, "sparse", lambda: iter([load().toarray()]), sparse=load)


def _kind(dtype: np.dtype) -> str:
    return dtype.name if dtype.kind in "biuf" else "other"


def _rows_a_slab(shape: tuple[int, ...]) -> int:
    return max(1, _SLAB_VALUES // max(1, math.prod(shape[1:])))


def _npy(opener: Callable[[], IO[bytes]]) -> Variable:
    """Streamed, as numpy would load a whole histogram cube out of an npz."""

    def header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
        formats = np.lib.format
        first_version = formats.read_magic(file) == (1, 0)
        return (formats.read_array_header_1_0 if first_version else formats.read_array_header_2_0)(
            file
        )

    with opener() as file:
        shape, fortran, dtype = header(file)
    stored = (shape[::-1] if fortran else shape) or (1,)

    def slabs() -> Iterator[np.ndarray]:
        with opener() as file:
            header(file)
            for start in range(0, max(stored[0], 1), step := _rows_a_slab(stored)):
                part = (min(step, stored[0] - start), *stored[1:])
                content = file.read(size := math.prod(part) * dtype.itemsize)
                if len(content) < size:
                    raise EOFError("the file is cut short")
                yield np.frombuffer(content, dtype).reshape(part)

    return Variable(shape, _kind(dtype), slabs, fortran)


def _matlab_v5(path: Path) -> dict[str, Variable]:
    from scipy.io import loadmat, whosmat
    from scipy.sparse import issparse

    def load(name: str) -> Any:
        values = loadmat(path, variable_names=[name])[name]
        for each in values.flat if values.dtype.kind == "O" else [values]:
            if issparse(each):
                each.check_format()  # scipy follows a damaged index out of its memory
        return values

    def slabs(name: str) -> Iterator[np.ndarray]:
        values = load(name)
        yield values.toarray() if issparse(values) else values  # listed as logical

    def variable(name: str, shape: tuple[int, ...], kind: str) -> Variable:
        if kind == "sparse":
            return _sparse(shape, partial(load, name))
        others = ("struct", "char", "object", "function", "opaque")
        return Variable(shape, "other" if kind in others else kind, partial(slabs, name))

    require_sound_matlab(path)
    return {name: variable(name, tuple(shape), kind) for name, shape, kind in whosmat(path)}


def _matlab_73_sparse(group: Any) -> Variable:
    from scipy.sparse import csc_array

    shape = int(group.attrs["MATLAB_sparse"]), len(group["jc"]) - 1

    def load() -> Any:
        if "data" not in group:  # all zero
            return csc_array(shape)
        matrix = csc_array((group["data"][()], group["ir"][()], group["jc"][()]), shape)
        matrix.check_format()
        return matrix

    return _sparse(shape, load)


def _hdf5(file: Any) -> dict[str, Variable]:
    import h5py

    def cell(reference: Any) -> Any:
        content = file[reference]
        if "MATLAB_sparse" in content.attrs and (load := _matlab_73_sparse(content).sparse):
            return load()
        return np.empty(0) if content.attrs.get("MATLAB_empty") else content[()].T

    def slabs(dataset: Any) -> Iterator[np.ndarray]:
        if h5py.check_ref_dtype(dataset.dtype):
            yield np.frompyfunc(cell, 1, 1)(dataset[()])
        elif not dataset.shape:
            yield dataset[()]
        else:
            for start in range(0, max(1, len(dataset)), step := _rows_a_slab(dataset.shape)):
                yield dataset[start : start + step]

    def walk(group: Any) -> Iterator[tuple[str, Variable]]:
        for name in {"tick_ps", "period_ps", "dwell_s", "dead_time_ps"}.intersection(group.attrs):
            value = partial(iter, [np.asarray(group.attrs[name])])
            yield (
                f"{group.name}/{name}".lstrip("/"),
                Variable(np.shape(group.attrs[name]), "float64", value),
            )
        if isinstance(group, h5py.Dataset):
            matlab = "MATLAB_class" in group.attrs
            kind = "cell" if h5py.check_ref_dtype(group.dtype) else _kind(group.dtype)
            shape = (group.shape or ())[:: -1 if matlab else 1]
            axes, tick_ps = axes_of(group) if len(shape) > 1 and not matlab else ("", None)
            values, unit = partial(slabs, group), unit_of(group)
            yield group.name[1:], Variable(shape, kind, values, matlab, None, axes, tick_ps, unit)
        elif "MATLAB_sparse" in group.attrs:
            yield group.name[1:], _matlab_73_sparse(group)
        elif isinstance(group, h5py.Group):
            for name in group:
                if not name.startswith("#") and (item := group.get(name)) is not None:
                    yield from walk(item)

    return dict(walk(file))


@contextmanager
def variables(path: Path) -> Iterator[dict[str, Variable]]:
    suffix = path.suffix.lower()
    with ExitStack() as stack:
        start = stack.enter_context(path.open("rb")).read(10)
        if suffix == ".npy":
            yield {path.stem: _npy(lambda: path.open("rb"))}
        elif suffix == ".npz":
            archive = stack.enter_context(zipfile.ZipFile(path))
            names = [name for name in archive.namelist() if name.endswith(".npy")]
            yield {name[:-4]: _npy(partial(archive.open, name)) for name in names}
        elif suffix == ".mat" and start != b"MATLAB 7.3" and not start.startswith(b"\x89HDF"):
            yield _matlab_v5(path)
        else:
            h5py = import_extra("h5py", "reading HDF5 and MATLAB v7.3 files")
            yield _hdf5(stack.enter_context(h5py.File(path, "r")))

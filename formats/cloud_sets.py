"""Labelled sets of clouds: an .npz, HDF5 files, or a folder."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from pimae.core.cloud import Cloud, CloudSet, Specimen, finite_cloud, require_few_points
from pimae.core.errors import InputError, import_extra
from pimae.formats.arrays import variables
from pimae.formats.cloud_folders import HDF5_SUFFIXES, SPLIT_WORDS, read_cloud_folder, split_in
from pimae.formats.reading import reading

_MOST_CLASSES = 10_000


def read_cloud_set(path: Path, load: Callable[[Path], Cloud]) -> CloudSet:
    """`load` reads one member of a folder."""
    with reading(path, "a set of clouds"):
        if path.is_dir():
            return read_cloud_folder(path, load)
        if path.suffix.lower() in HDF5_SUFFIXES:
            return _from_arrays(path, _hdf5_arrays(path))
        if path.suffix.lower() == ".npz":
            _check_sizes(path)
            with np.load(path) as arrays:
                return _from_arrays(path, dict(arrays))
    raise InputError(f"{path} is no set of clouds: give a folder, an .npz or an .h5 file")


def _check_sizes(path: Path) -> None:
    with variables(path) as held:
        for name, variable in held.items():
            if len(variable.shape) == 3:
                require_few_points(f"each cloud of {name} in {path}", variable.shape[1])


def _hdf5_arrays(path: Path) -> dict[str, np.ndarray]:
    """This file and its partners, whose names differ from its own only in the split."""

    def family(file: Path) -> str:
        return re.sub(rf"({SPLIT_WORDS})[-_]?\d*", "", file.name.lower())

    found: dict[str, list[np.ndarray]] = {}
    for file in sorted(each for each in path.parent.iterdir() if family(each) == family(path)):
        _check_sizes(file)
        with import_extra("h5py", f"reading {path}").File(file, "r") as opened:
            if "data" not in opened:
                raise InputError(f"{file} has no array `data` of clouds")
            for theirs, ours in {"data": "points", "label": "labels", "pid": "parts"}.items():
                if theirs in opened:
                    found.setdefault(f"{split_in(file.stem)}_{ours}", []).append(opened[theirs][()])
    return {name: np.concatenate(pieces) for name, pieces in found.items()}


def _member(points: np.ndarray, parts: np.ndarray | None, index: int) -> Cloud:
    return finite_cloud(points[index, :, :3], {} if parts is None else {"part": parts[index]})


def _names(array: np.ndarray) -> tuple[str, ...]:
    return tuple(n.decode() if isinstance(n, bytes) else str(n) for n in array.ravel().tolist())


def _from_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> CloudSet:
    specimens = []
    found = [each for each in arrays if re.fullmatch(f"(({SPLIT_WORDS})_)?labels?", each)]
    for key in (key for key in arrays if key.endswith("points")):
        points, prefix = arrays[key], key.removesuffix("points")
        if points.ndim != 3 or points.shape[2] < 3:
            raise InputError(f"{key} in {path} should be (clouds, points, 3), not {points.shape}")
        if found and f"{prefix}labels" not in arrays:
            raise InputError(f"{path} has {found[0]}, but {key} needs {prefix}labels")
        labels = arrays.get(f"{prefix}labels", np.zeros(len(points))).ravel()
        parts = arrays.get(f"{prefix}parts")
        if len(labels) != len(points) or not np.isin(labels, np.arange(_MOST_CLASSES)).all():
            raise InputError(
                f"{prefix}labels in {path} should be {len(points)} whole numbers "
                f"from 0 to {_MOST_CLASSES - 1:,}"
            )
        if parts is not None and parts.shape != points.shape[:2]:
            raise InputError(
                f"{prefix}parts in {path} should be {points.shape[:2]}, not {parts.shape}"
            )
        specimens += [
            Specimen(
                f"{key}[{index}] of {path}",
                int(label),
                split_in(prefix),
                partial(_member, points, parts, index),
            )
            for index, label in enumerate(labels)
        ]
    if not specimens:
        raise InputError(
            f"{path} has no array `points` or `train_points`, only: {', '.join(arrays)}"
        )
    count = max(specimen.label for specimen in specimens) + 1
    classes = _names(arrays.get("classes", np.arange(count)))
    if len(classes) < count:
        raise InputError(f"{path} names {len(classes)} classes, but has the label {count - 1}")
    return CloudSet(specimens, classes, _names(arrays.get("part_names", np.empty(0))))

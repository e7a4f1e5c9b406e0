"""Labelled sets of clouds: an .npz, HDF5 files, or folders as the public sets are laid out."""

import json
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from pimae.core.cloud import Cloud, CloudSet, Specimen, finite_cloud
from pimae.core.errors import InputError, import_extra
from pimae.formats.clouds import READ_SUFFIXES
from pimae.formats.reading import reading

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_HDF5 = (".h5", ".hdf5")
_NAMES_OF_SYNSETS = "synsetoffset2category.txt"
_MOST_CLASSES = 10_000


def read_cloud_set(path: Path, load: Callable[[Path], Cloud]) -> CloudSet:
    """`load` reads one member of a folder."""
    with reading(path, "a set of clouds"):
        if path.is_dir():
            return _from_folder(path, load)
        if path.suffix.lower() in _HDF5:
            return _from_arrays(path, _hdf5_arrays(path))
        if path.suffix.lower() == ".npz":
            with np.load(path) as arrays:
                return _from_arrays(path, dict(arrays))
    raise InputError(f"{path} is no set of clouds: give a folder, an .npz or an .h5 file")


def _split_in(name: str) -> str:
    words = re.findall("[a-z]+", name.lower())
    return next((_SPLITS[word] for word in words if word in _SPLITS), "")


def _hdf5_arrays(path: Path) -> dict[str, np.ndarray]:
    """This file and its partners, whose names differ from its own only in the split."""

    def family(file: Path) -> str:
        return re.sub(r"(train(ing)?|test|val)\d*", "", file.name.lower())

    found: dict[str, list[np.ndarray]] = {}
    for file in sorted(each for each in path.parent.iterdir() if family(each) == family(path)):
        with import_extra("h5py", f"reading {path}").File(file, "r") as opened:
            if "data" not in opened:
                raise InputError(f"{file} has no array `data` of clouds")
            for theirs, ours in {"data": "points", "label": "labels", "pid": "parts"}.items():
                if theirs in opened:
                    found.setdefault(f"{_split_in(file.stem)}_{ours}", []).append(
                        opened[theirs][()]
                    )
    return {name: np.concatenate(pieces) for name, pieces in found.items()}


def _member(points: np.ndarray, parts: np.ndarray | None, index: int) -> Cloud:
    return finite_cloud(points[index, :, :3], {} if parts is None else {"part": parts[index]})


def _from_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> CloudSet:
    specimens = []
    for key in (key for key in arrays if key.endswith("points")):
        points, prefix = arrays[key], key.removesuffix("points")
        if points.ndim != 3 or points.shape[2] < 3:
            raise InputError(f"{key} in {path} should be (clouds, points, 3), not {points.shape}")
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
                _split_in(prefix),
                partial(_member, points, parts, index),
            )
            for index, label in enumerate(labels)
        ]
    if not specimens:
        raise InputError(
            f"{path} has no array `points` or `train_points`, only: {', '.join(arrays)}"
        )
    count = max(specimen.label for specimen in specimens) + 1
    classes = tuple(map(str, arrays.get("classes", range(count))))
    if len(classes) < count:
        raise InputError(f"{path} names {len(classes)} classes, but has the label {count - 1}")
    return CloudSet(specimens, classes, tuple(map(str, arrays.get("part_names", ()))))


def _is_list(file: Path) -> bool:
    """Of the names in one split, such as modelnet40_train.txt."""
    named = re.search(r"(^|_)(train|val|test)(_file_list)?$", file.stem.lower())
    return bool(named) and file.suffix.lower() in (".txt", ".json")


def _listed_splits(files: list[Path]) -> dict[str, str]:
    splits: dict[str, str] = {}
    for file in filter(_is_list, files):
        text = file.read_text(encoding="utf-8-sig")
        names = json.loads(text) if file.suffix.lower() == ".json" else text.split()
        splits |= {Path(name).stem: _split_in(file.stem) for name in names}
    return splits


def _entries(folder: Path) -> list[Path]:
    """Files, and runs, which are folders."""
    found = []
    for entry in sorted(folder.iterdir()):
        if not entry.name.startswith((".", "__")):
            found += _entries(entry) if entry.is_dir() and entry.suffix != ".zarr" else [entry]
    return found


def _class_and_split(file: Path, root: Path) -> tuple[str, str]:
    folders = file.relative_to(root).parts[:-1]
    split = next((_SPLITS[name.lower()] for name in folders if name.lower() in _SPLITS), "")
    if synset := re.match(r"(\d{8})-", file.name):  # ShapeNet keeps all classes in one folder
        return synset[1], split
    named = [name for name in folders if name.lower() not in _SPLITS]
    return named[-1] if named else root.resolve().name, split


def _from_folder(root: Path, load: Callable[[Path], Cloud]) -> CloudSet:
    entries = _entries(root)
    files = [
        e for e in entries if e.suffix.lower() in (*READ_SUFFIXES, ".zarr") and not _is_list(e)
    ]
    # Beside the classes' folders, text files are notes and indexes.
    if any(file.parent != root for file in files):
        files = [f for f in files if f.parent != root or f.suffix.lower() not in (".txt", ".csv")]
    if not files:
        packed = [entry for entry in entries if entry.suffix.lower() in _HDF5]
        hint = f"; name one of its HDF5 files, such as {packed[0]}" if packed else ""
        raise InputError(f"{root} holds no cloud files{hint}")
    names: dict[str, str] = {}
    if (key := root / _NAMES_OF_SYNSETS).exists():
        words = key.read_text(encoding="utf-8-sig").split()
        names = dict(zip(words[1::2], words[::2], strict=True))
    listed, places = _listed_splits(entries), [_class_and_split(file, root) for file in files]
    classes = sorted({name for name, _ in places})
    specimens = [
        Specimen(
            str(file), classes.index(name), split or listed.get(file.stem, ""), partial(load, file)
        )
        for file, (name, split) in zip(files, places, strict=True)
    ]
    return CloudSet(specimens, tuple(names.get(name, name) for name in classes))

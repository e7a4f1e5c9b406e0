"""Reading what a user gives `pimae train`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pimae.core.errors import InputError
from pimae.core.frame import Frame
from pimae.core.store import Run
from pimae.formats import arrays, pictures
from pimae.formats.reading import reading
from pimae.formats.recording import Wishes
from pimae.formats.scans import read_scan

MAX_TRAINING_PIXELS = 2**29
_LONGEST_PICTURE_PX = 512


def read_items(sources: Sequence[Path], variable: str | None) -> list[np.ndarray | Frame]:
    """Clean pictures as arrays, and measurements as frames."""
    items, pixels = [], 0
    for source in sources:
        for item in _items(source, variable):
            if isinstance(item, Frame) and not item.mask.any():
                continue
            items.append(item)
            pixels += (item.mask if isinstance(item, Frame) else item).size
            if pixels > MAX_TRAINING_PIXELS:
                raise InputError(
                    f"the training data have more than {MAX_TRAINING_PIXELS:,} pixels, "
                    "which is the limit"
                )
    if not items:
        raise InputError(
            f"there are no pictures, runs or .npz files in {', '.join(map(str, sources))}"
        )
    return items


def _items(source: Path, variable: str | None) -> Iterator[np.ndarray | Frame]:
    if (source / "zarr.json").exists():
        run = Run(source)
        for index in range(run.header.frames):
            yield replace(run.frame(index), photons=None)
    elif source.is_dir():
        for child in sorted(source.iterdir()):
            if not child.name.startswith(".") and (
                child.is_dir() or child.suffix.lower() in (*pictures.SUFFIXES, ".npz", ".npy")
            ):
                yield from _items(child, variable)
    elif source.suffix.lower() in (".npz", ".npy"):
        yield from _array_file(source, variable)
    else:
        yield from (_checked(source, _shrunk(page)) for page in pictures.read_pages(source))


def _shrunk(picture: np.ndarray) -> np.ndarray:
    """A camera's pixels are far finer than a scan's, and a crop of them would show nothing."""
    step = min(-(-max(picture.shape) // _LONGEST_PICTURE_PX), min(picture.shape))
    height, width = (length // step for length in picture.shape)
    return (
        picture[: height * step, : width * step]
        .reshape(height, step, width, step)
        .mean((1, 3), np.float32)
    )


def _checked(source: Path, values: np.ndarray) -> np.ndarray:
    if not (np.isfinite(values).all() and values.min() >= 0):
        raise InputError(
            f"{source} has negative or missing values, so it is no picture of brightness"
        )
    return values


def _array_file(source: Path, variable: str | None) -> Sequence[np.ndarray | Frame]:
    with reading(source, "arrays"), arrays.variables(source) as held:
        if "counts" in held and variable in (None, "counts"):
            return read_scan(source, Wishes()).frames
        usable = {
            name: v for name, v in held.items() if len(v.shape) in (2, 3) and v.kind != "other"
        }
        names = (
            [variable]
            if variable
            else [name for name in usable if "train" in name.lower()] or list(usable)
        )
        if len(names) != 1 or names[0] not in usable:
            listing = ", ".join(f"{name} ({v})" for name, v in held.items())
            raise InputError(
                f"name an array of pictures (N,H,W) with --variable. {source} holds: {listing}"
            )
        stack = _checked(source, usable[names[0]].load())
    return list(stack.reshape(-1, *stack.shape[-2:]))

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
from pimae.reconstruction.intensity.loading import load_model
from pimae.reconstruction.intensity.speckle import SpeckleModel
from pimae.reconstruction.intensity.training.photographs import SHORTEST_SIDE_PX
from pimae.reconstruction.intensity.training.user_data import Item, Measured

MAX_TRAINING_PIXELS = 2**29
_LONGEST_PICTURE_PX, _LONGEST_PHOTOGRAPH_PX = 512, 1200


def read_photographs(sources: Sequence[Path]) -> list[np.ndarray]:
    """Kept larger than other pictures, as their crops are taken at many scales."""
    photographs = []
    for item in read_items(sources, None, _LONGEST_PHOTOGRAPH_PX) if sources else ():
        if isinstance(item, Frame) or min(item.shape) < SHORTEST_SIDE_PX:
            raise InputError(
                f"--photographs takes pictures of at least {SHORTEST_SIDE_PX} pixels a side; "
                "give runs and smaller pictures as DATA"
            )
        photographs.append(item)
    return photographs


def read_items(
    sources: Sequence[Path], variable: str | None, longest_px: int = _LONGEST_PICTURE_PX
) -> list[np.ndarray | Frame]:
    """Clean pictures as arrays, and measurements as frames."""
    items, pixels = [], 0
    for source in sources:
        for item in _items(source, variable, longest_px):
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


def with_their_speckle(items: Sequence[np.ndarray | Frame]) -> list[Item]:
    model = load_model(SpeckleModel, None)[0]
    return [
        Measured(item, model.contrast(item.counts, item.dwells, None))
        if isinstance(item, Frame)
        else item
        for item in items
    ]


def _items(source: Path, variable: str | None, longest_px: int) -> Iterator[np.ndarray | Frame]:
    if (source / "zarr.json").exists():
        run = Run(source)
        for index in range(run.header.frames):
            yield replace(run.frame(index), photons=None)
    elif source.is_dir():
        for child in sorted(source.iterdir()):
            if not child.name.startswith(".") and (
                child.is_dir() or child.suffix.lower() in (*pictures.SUFFIXES, ".npz", ".npy")
            ):
                yield from _items(child, variable, longest_px)
    elif source.suffix.lower() in (".npz", ".npy"):
        yield from _array_file(source, variable)
    else:
        yield from (
            _checked(source, _shrunk(page, longest_px)) for page in pictures.read_pages(source)
        )


def _shrunk(picture: np.ndarray, longest_px: int) -> np.ndarray:
    """A camera's pixels are far finer than a scan's, and a crop of them would show nothing."""
    step = min(-(-max(picture.shape) // longest_px), min(picture.shape))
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

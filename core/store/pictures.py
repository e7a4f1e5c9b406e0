"""Stacks of pictures, each an OME-Zarr 0.5 image with the axes t, y, x."""

from pathlib import Path
from typing import Any

import zarr

from pimae.core.store.disk import new_array, new_group

_CHUNK_PIXELS = 2**18
_AXES = [
    {"name": "t", "type": "time"},
    {"name": "y", "type": "space"},
    {"name": "x", "type": "space"},
]


def _ome(**content: Any) -> dict[str, Any]:
    return {"ome": {"version": "0.5", **content}}


def new_stack(
    path: Path, shape: tuple[int, int, int], dtype: Any, name: str, **extra: Any
) -> "zarr.Array[Any]":
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1.0] * 3}]}
    multiscales = [{"name": name, "axes": _AXES, "datasets": [level]}]
    group = new_group(path, _ome(multiscales=multiscales, **extra))
    height, width = min(shape[1], 1024), min(shape[2], 1024)
    chunks = (min(shape[0], frames_per_chunk(shape[1:])), height, width)
    return new_array(group, "0", dtype, shape, chunks, "tyx")


def new_mask_stack(image: Path, shape: tuple[int, int, int]) -> "zarr.Array[Any]":
    """The scan mask, as a label layer of `image`."""
    new_group(image / "labels", _ome(labels=["mask"]))
    label: dict[str, Any] = {"image-label": {"source": {"image": "../../"}}}
    return new_stack(image / "labels" / "mask", shape, "uint8", "mask", **label)


def frames_per_chunk(shape: tuple[int, int]) -> int:
    return max(1, _CHUNK_PIXELS // (shape[0] * shape[1]))

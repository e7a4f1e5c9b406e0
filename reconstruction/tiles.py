"""Cutting a large frame into overlapping tiles, so that time and memory stay linear."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

_CORE_PX = 512
_HALO_PX = 32
Window = tuple[slice, slice]


class Tile(NamedTuple):
    source: Window
    """Of the frame, with the halo."""
    kept: Window
    """Of the tile's result."""
    target: Window
    """Of the frame, without the halo."""


def _spans(length: int) -> Iterator[tuple[slice, slice, slice]]:
    core = length if length <= _CORE_PX + 4 * _HALO_PX else _CORE_PX
    for start in range(0, length, core):
        stop, first = min(start + core, length), max(0, start - _HALO_PX)
        yield slice(first, stop + _HALO_PX), slice(start - first, stop - first), slice(start, stop)


def tiles(shape: tuple[int, ...]) -> list[Tile]:
    return [
        Tile((down[0], across[0]), (down[1], across[1]), (down[2], across[2]))
        for down, across in product(_spans(shape[0]), _spans(shape[1]))
    ]

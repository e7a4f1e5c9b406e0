"""Boxes in a frame, each given by its top row, left column, height and width."""

import numpy as np

from pimae.core.store import RunHeader
from pimae.scanpatterns.layout import Region


def scanned_region(header: RunHeader) -> Region:
    top, left, height, width = header.region or (0, 0, *header.shape)
    return top, left, height, width


def box_around(down: np.ndarray, across: np.ndarray) -> Region:
    top, left = int(down.min()), int(across.min())
    return top, left, int(down.max()) + 1 - top, int(across.max()) + 1 - left


def overlap(one: Region, other: Region) -> Region | None:
    common = widened(one, 0, other)
    return common if min(common[2:]) > 0 else None


def widened(region: Region, margin_px: int, bounds: Region) -> Region:
    top, left = (max(region[axis] - margin_px, bounds[axis]) for axis in (0, 1))
    bottom, right = (
        min(region[axis] + region[axis + 2] + margin_px, bounds[axis] + bounds[axis + 2])
        for axis in (0, 1)
    )
    return top, left, bottom - top, right - left

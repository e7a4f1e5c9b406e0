"""Scans as MATLAB users keep them: cells of time tags, and matrices with a row for each pixel."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from pimae.core.errors import InputError
from pimae.core.frame import MAX_COUNTS, Frame, Timebase
from pimae.formats.cubes import arrival_frames, require_histograms
from pimae.formats.photon_frames import (
    frame_of_tags,
    require_few_bins,
    timed_frame,
    whole_numbers,
)
from pimae.formats.recording import Wishes


def is_matrix(cell: Any) -> bool:
    """Sparse, or more than a list."""
    return hasattr(cell, "nnz") or sum(side > 1 for side in np.shape(cell)) > 1


def cell_frame(what: str, cells: np.ndarray, mask: np.ndarray, timebase: Timebase) -> Frame:
    """`cells` has the mask's shape."""
    if any(is_matrix(each) or (each.size and each.dtype.kind not in "iuf") for each in cells.flat):
        raise InputError(f"each cell of {what} must be a list of time tags")
    lists = [np.ravel(cell) for cell in cells.flat]
    tags = np.concatenate([each for each in lists if each.size] or [np.empty(0)])
    return frame_of_tags(np.array([each.size for each in lists]), tags, mask, timebase)


def table_size(what: str, shape: tuple[int, ...], wishes: Wishes) -> tuple[int, int]:
    """Of the picture whose pixels lie along one axis of a matrix."""
    if wishes.shape and math.prod(wishes.shape) in shape:
        return wishes.shape
    rows, columns = shape
    raise InputError(
        f"if {what} has a histogram in each row or column, give --tick, and the --size that has "
        f"{rows:,} pixels or {columns:,}; if it is a picture, give --size {rows}x{columns}"
    )


def table_frame(
    path: Path, table: Any, mask: np.ndarray, timebase: Timebase, wishes: Wishes
) -> Frame:
    """MATLAB's reshape(cube, [], bins) or its transpose: pixels run down each column."""
    from scipy.sparse import coo_array

    entries = coo_array(table)
    entries.eliminate_zeros()
    require_few_bins(path, entries.nnz)
    turned = entries.shape[0] != mask.size or wishes.bin_axis == 0
    if entries.shape[turned] != mask.size:
        raise InputError(f"a matrix of {entries.shape} in {path} has no {mask.size:,} pixels")
    bins = entries.shape[not turned]
    if wishes.values == "times" or (bins == 1 and not wishes.values):  # one bin is no histogram
        times = (entries.T if turned else entries).toarray()
        return arrival_frames(times.reshape(*mask.shape[::-1], bins), "XYH", mask[None], timebase)[
            0
        ]
    place, tick = (axis.astype(np.int64) for axis in entries.coords[:: -1 if turned else 1])
    column, row = np.divmod(place, len(mask))
    count = whole_numbers(entries.data, "a histogram's counts", MAX_COUNTS)
    require_histograms(path, count, bins, wishes)
    return timed_frame(mask, row * mask.shape[1] + column, tick, count, timebase)

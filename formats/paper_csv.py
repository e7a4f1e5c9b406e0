"""The PI-MAE authors' recordings: one CSV a pixel, or one CSV for a whole raster."""

import re
from pathlib import Path

import numpy as np

from pimae.core.errors import InputError
from pimae.core.frame import Frame, check_size
from pimae.formats.text_tables import read_table

_MOST_COLUMNS_OF_A_LIST = 7
_PIXEL_NAME = re.compile(r"(\d+)-(\d+)(-.*)?\.csv", re.I)


def _upright(counts: np.ndarray, mask: np.ndarray) -> Frame:
    """They are recorded as [x, y], with y upwards."""
    return Frame(np.rot90(counts), np.rot90(mask))


def read_pixel_folder(folder: Path, shape: tuple[int, int] | None) -> Frame:
    """Files named `i-j-....csv`, where i counts along x and j along y."""
    height, width = shape or (32, 32)
    check_size((height, width))
    counts = np.zeros((width, height))
    files: dict[tuple[int, int], Path] = {}
    for path in sorted(folder.iterdir()):
        if not (match := _PIXEL_NAME.fullmatch(path.name)) or path.stem.upper().endswith("ALL"):
            continue
        place = int(match[1]), int(match[2])
        if place[0] >= width or place[1] >= height:
            raise InputError(f"{path.name} lies outside a frame of {height}x{width}; give --size")
        if files.setdefault(place, path) != path:
            raise InputError(
                f"{files[place].name} and {path.name} are the same pixel; keep one scan in a folder"
            )
        values = read_table(path).column("counts", "count")
        if len(values) != 1:
            raise InputError(f"{path} should hold one pixel, but has {len(values)} rows")
        counts[place] = values[0]
    if not files:
        inside = ", ".join(sorted(child.name for child in folder.iterdir())[:6]) or "nothing"
        raise InputError(
            f"{folder} holds no pixel files named like 3-17-....csv; it holds {inside}"
        )
    mask = np.zeros(counts.shape, bool)
    mask[tuple(np.array(list(files)).T)] = True
    return _upright(counts, mask)


def read_raster(path: Path, size: tuple[int, int] | None) -> Frame:
    """Columns x, y and counts, in any order of rows; or a bare matrix of counts."""
    table = read_table(path)
    rows, columns = table.values.shape
    if not table.headers and columns > 3:
        if columns <= _MOST_COLUMNS_OF_A_LIST and rows > 8 * columns and size != (rows, columns):
            raise InputError(
                f"{path} may be a list of pixels or a picture: name its columns x, y and counts, "
                f"or give --size {rows}x{columns}"
            )
        return Frame(table.matrix(), ~np.isnan(table.values))
    counts, positions = table.column("counts", "count"), [table.column(axis) for axis in "xy"]
    # A sparse scan may miss whole rows and columns, so only its pixel numbers can tell.
    if size and all(np.isin(p, range(n)).all() for p, n in zip(positions, size[::-1], strict=True)):
        place, shape = tuple(each.astype(int) for each in positions), size[::-1]
    else:
        place = tuple(_grid_indices(path, p, axis) for p, axis in zip(positions, "xy", strict=True))
        shape = (int(place[0].max()) + 1, int(place[1].max()) + 1)
    check_size(shape)
    picture, listed = np.full(shape, np.nan), np.zeros(shape, bool)
    picture[place], listed[place] = counts, True
    if listed.sum() < len(counts):
        raise InputError(f"{path} lists {len(counts) - listed.sum()} of its positions twice")
    return _upright(picture, ~np.isnan(picture))


def _grid_indices(path: Path, positions: np.ndarray, axis: str) -> np.ndarray:
    """Positions are rounded, so steps are only nearly equal."""
    levels, level_of = np.unique(positions, return_inverse=True)
    gaps = np.diff(levels)
    if not len(gaps):
        return level_of
    steps = gaps / np.median(gaps[gaps < 1.5 * gaps.min()]) if np.isfinite(gaps).all() else None
    if steps is None or np.abs(steps - np.round(steps)).max() > 0.3:
        raise InputError(f"the {axis} positions in {path} do not lie on an even grid")
    return np.r_[0, np.cumsum(np.round(steps))].astype(int)[level_of]

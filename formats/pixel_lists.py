"""Tables with a line for each pixel: of a scan, or of a mask."""

import re
from pathlib import Path

import numpy as np

from pimae.core.errors import InputError
from pimae.core.frame import Frame, check_size
from pimae.core.messages import inform
from pimae.formats.flags import are_flags, as_flags
from pimae.formats.recording import Wishes
from pimae.formats.text_tables import Table

Shape = tuple[int, int]
COUNT_NAMES = (
    *("counts", "count", "cts", "photons", "photon counts", "photon count"),
    *("count rate", "countrate", "cps", "kcps", "intensity", "signal", "value"),
)
COLUMN_NAMES = ("column", "col")
_IMAGEJ_HEADER = ["X", "Y", "Value"]
_YES_NAMES = ("scan", "scanned", "mask", "measure", "measured", "use", "keep", "selected", "valid")
_NO_NAMES = ("skip", "skipped", "exclude", "excluded", "unscanned")
_TIME_NAMES = ("exposure", "dwell", "dwell time", "exposure time")
_SECONDS = {"s": 1, "ms": 1e-3, "us": 1e-6, "\N{MICRO SIGN}s": 1e-6, "ns": 1e-9}


def marked(table: Table) -> np.ndarray | None:
    """Which lines a column of yes and no says to scan."""
    flags = [
        as_flags(table.values[:, index], f"the column {name} of {table.path}") == meaning
        for names, meaning in ((_YES_NAMES, True), (_NO_NAMES, False))
        for name in names
        if (index := table.find(name)) is not None
    ]
    if not flags and table.titles and (lost := {*_YES_NAMES, *_NO_NAMES} & {*table.titles[-1]}):
        raise InputError(f"the column {min(lost)} of {table.path} must say 1 or 0 in every line")
    return np.all(flags, 0) if flags else None


def unexplained_flags(table: Table) -> list[str]:
    """Columns that look like yes and no, under a name that does not say which is which."""
    known = {table.find(name) for name in ("row", *COLUMN_NAMES, "x", "y")}
    return [
        table.headers[-1][index]
        for index, values in enumerate(table.values.T)
        if index not in known and are_flags(values) and 0 < (values > 0).sum() < len(values)
    ]


def numbered_pixels(path: Path, pixels: np.ndarray, shape: Shape) -> tuple[np.ndarray, ...]:
    """Rows and columns (2, n) as an index into a frame."""
    check_size(shape)
    sides = np.array(shape)[:, None]
    bad = ~((pixels == pixels.round()) & (pixels >= 0) & (pixels < sides)).all(0)
    if bad.any():
        row, column = pixels[:, bad][:, 0]
        hint = ", and count from 0" if ((pixels >= 1) & (pixels <= sides)).all() else ""
        raise InputError(
            f"{path} lists row {row:g}, column {column:g}, "
            f"which is no pixel of a {shape[0]}x{shape[1]} frame; check --size{hint}"
        )
    return tuple(pixels.astype(int))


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


def _by_position(table: Table, wishes: Wishes) -> tuple[tuple[np.ndarray, ...], Shape]:
    """With y upwards."""
    y, x = places = np.array([table.column("y"), table.column("x")])
    # A sparse scan may miss whole rows and columns, so only its pixel numbers can tell.
    if (size := wishes.shape) and any(_are_pixels(places - first, size) for first in (0, 1)):
        up, across = numbered_pixels(table.path, places - _first_pixel(table, places, wishes), size)
        return (size[0] - 1 - up, across), size
    across, up = _grid_indices(table.path, x, "x"), _grid_indices(table.path, y, "y")
    return (up.max() - up, across), (int(up.max()) + 1, int(across.max()) + 1)


def _are_pixels(places: np.ndarray, size: Shape) -> bool:
    return all(np.isin(each, range(side)).all() for each, side in zip(places, size, strict=True))


def _by_number(table: Table, wishes: Wishes) -> tuple[tuple[np.ndarray, ...], Shape]:
    """With row 0 at the top."""
    pixels = np.array([table.column("row"), table.column(*COLUMN_NAMES)])
    pixels -= _first_pixel(table, pixels, wishes)
    ends = np.nan_to_num(pixels, posinf=0).max(1).clip(0)
    shape = wishes.shape or (int(ends[0]) + 1, int(ends[1]) + 1)
    return numbered_pixels(table.path, pixels, shape), shape


def _first_pixel(table: Table, pixels: np.ndarray, wishes: Wishes) -> int:
    """A list without a 0 counts from 1 if it reaches the far edge, or fills all up to its own."""
    if wishes.first_pixel is not None:
        return wishes.first_pixel
    if not (pixels >= 1).all() or table.find("photon_rows") is not None:  # one of pimae's own
        return 0
    ends = pixels.max(1)
    if wishes.shape and (ends == wishes.shape).any():
        return 1
    if not wishes.shape and np.unique(pixels, axis=1).shape[1] == ends.prod():
        inform(f"{table.path} lists every pixel from row 1 and column 1 on, so it counts from 1")
        return 1
    starts = pixels.min(1) == 1
    if not (starts.all() if wishes.shape else starts.any()):
        return 0
    raise InputError(
        f"the pixel numbers in {table.path} begin at 1. Give --first-pixel 1 if they count from 1, "
        "or --first-pixel 0 if row 0 and column 0 were not scanned"
    )


def exposures_s(table: Table, dwell_s: float | None) -> np.ndarray | None:
    """Each line's. A column without a unit gets it from the user's dwell, which is its median."""
    if (index := table.find(*_TIME_NAMES)) is None:
        if name := table.text_column(*_TIME_NAMES):
            raise InputError(
                f"the column {name} of {table.path} must be a bare number in every line, with the "
                "unit in its name; or else delete it"
            )
        return None
    if not ((times := np.nan_to_num(table.values[:, index])) > 0).any():
        return None
    if table.unit(index) in _SECONDS:
        return times * _SECONDS[table.unit(index)]
    if not dwell_s:
        raise InputError(
            f"the exposure in {table.path} has no unit. End its name in _s, _ms or _us, or give "
            "its median as --dwell"
        )
    return times * dwell_s / np.median(times[times > 0])


def _y_runs_down(table: Table) -> bool:
    if [name for name in table.headers[-1] if name] != [name.lower() for name in _IMAGEJ_HEADER]:
        return False
    if not any(re.findall(r"\w+", line) == _IMAGEJ_HEADER for line in table.heading):
        raise InputError(
            f"the header of {table.path} is nearly ImageJ's. Spell it X,Y,Value if y runs "
            "downwards, or x,y,counts if it runs upwards"
        )
    return True


def _frame_numbers(table: Table, pixel: np.ndarray) -> np.ndarray:
    if (index := table.find("frame")) is not None:
        return np.unique(table.values[:, index], return_inverse=True)[1]
    if len(np.unique(pixel)) == len(pixel):  # gnuplot's tables have a gap after each scan line
        return np.zeros(len(pixel), int)
    return np.searchsorted(table.breaks, np.arange(len(pixel)), "right")


def listed_frames(
    table: Table, counts: np.ndarray, exposure_s: np.ndarray | None, wishes: Wishes
) -> list[Frame]:
    """Lines may come in any order. Where each has its exposure, a pixel may have several."""
    by_number = table.find("row") is not None and table.find(*COLUMN_NAMES) is not None
    by_number &= table.find("x") is None or table.find("y") is None
    place, shape = (_by_number if by_number else _by_position)(table, wishes)
    if _y_runs_down(table):
        place = shape[0] - 1 - place[0], place[1]
    check_size(shape)
    pixel = np.ravel_multi_index(place, shape)
    frame = _frame_numbers(table, pixel)
    stack = (int(frame.max()) + 1, *shape)
    check_size(shape, stack[0])
    pixel = pixel + frame * shape[0] * shape[1]
    if exposure_s is None and (twice := len(pixel) - len(np.unique(pixel))):
        raise InputError(
            f"{table.path} lists {twice} of its positions twice; if it holds several frames, "
            "add a column named frame"
        )
    scanned = ~np.isnan(counts) & (True if (flags := marked(table)) is None else flags)

    def summed(values: np.ndarray) -> np.ndarray:
        return np.bincount(pixel[scanned], values[scanned], int(np.prod(stack))).reshape(stack)

    pictures, masks = summed(counts), summed(scanned) > 0
    if exposure_s is None or not (timed := exposure_s[scanned & (exposure_s > 0)]).size:
        return list(map(Frame, pictures, masks))
    dwell_s = float(np.median(timed))
    return [
        Frame(picture, mask, dwell_s, exposure_s=own_s)
        for picture, mask, own_s in zip(pictures, masks, summed(exposure_s), strict=True)
    ]

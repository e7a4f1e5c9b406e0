"""Pictures saved as a matrix of numbers, with or without labels, one frame or several."""

import re
from collections.abc import Callable
from string import ascii_lowercase

import numpy as np

from pimae.core.errors import InputError
from pimae.core.messages import inform
from pimae.formats.pixel_lists import COLUMN_NAMES
from pimae.formats.text_tables import Table

_MOST_COLUMNS_OF_A_LIST = 7
_FEWEST_LABELS = 4  # fewer counts rise evenly by chance
_ROUNDING = 0.05  # of a step
Shape = tuple[int, int]


def is_numbered(names: list[str]) -> bool:
    """V1, V2 from R; X0, X1 from Fiji; Var1 from MATLAB; A, B from a spreadsheet; 5 um, 10 um."""
    stems = {re.sub(r"[-+.,\d]+(e[-+]?\d+)?", "#", name) for name in names}
    lettered = "".join(names[:26]) == ascii_lowercase[: len(names)]
    return lettered or (len(stems) == 1 and "#" in stems.pop())


def _titles(table: Table) -> list[list[str]]:
    """The lines above the numbers that have a name for each column."""
    rows = (row for row in table.titles if not any(row[table.used[-1] + 1 :]))
    return [[row[index] for index in table.used] for row in rows]


def is_matrix(table: Table) -> bool:
    titles = _titles(table)
    places = (table.find("x"), table.find("y")), (table.find("row"), table.find(*COLUMN_NAMES))
    named = any(None not in pair for pair in places)
    return not named and (not titles or is_numbered(titles[-1]) or is_numbered(titles[-1][1:]))


def _rises_evenly(values: np.ndarray) -> bool:
    steps = np.diff(values)
    if len(steps) < 2 or not np.isfinite(values).all() or not steps[0]:
        return False
    slack = min(_ROUNDING * abs(steps.mean()), np.inf if (values % 1).any() else 1)
    return bool(np.abs(steps - steps.mean()).max() <= slack)


def _starts_with_labels(rows: np.ndarray, fewest: int = _FEWEST_LABELS) -> bool:
    """The first row rises evenly, and is not simply the edge of a ramp."""
    first, *others = rows[:3]
    counting = first[0] in (0, 1) and (np.diff(first) == 1).all()
    if not others or len(first) < fewest + (not counting) or not _rises_evenly(first):
        return False
    if len(others) == 1:
        return not _rises_evenly(others[0])
    rounding = min(2 * _ROUNDING * abs(first[1] - first[0]), 2)
    return not np.allclose(first - others[0], others[0] - others[1], atol=rounding)


def _labels(block: np.ndarray) -> Shape:
    """How many rows at the top and columns at the left only number the others: 0 or 1 each."""
    if min(block.shape) < 2:
        return 0, 0
    row, column = (_starts_with_labels(each[:, 1:], 3) for each in (block, block.T))
    if row and column and min(block.shape) > _FEWEST_LABELS:
        return 1, 1
    return int(_starts_with_labels(block)), int(_starts_with_labels(block.T))


def _blocks(table: Table, values: np.ndarray, size: Shape | None) -> list[np.ndarray]:
    rows, blocks = len(values), np.split(values, table.breaks)
    lengths = [len(block) for block in blocks]
    if size and rows == size[0]:
        return [values]
    if size and rows == size[0] + 1:
        return [values]
    equal = len(set(lengths)) == 1
    # One empty line in the middle may be a slip.
    if equal and lengths[0] > 1 < len(blocks) and (size or len(blocks) > 2 or table.captioned):
        inform(f"{table.path} is read as {len(blocks)} frames, as lines part its rows")
        return blocks
    if size and not rows % size[0] and values.shape[1] - size[1] in (0, 1):
        return np.split(values, rows // size[0])
    if len(blocks) > 1 and lengths[0] == lengths[1] > 1:
        advice = f"{lengths[0]} for frames" if equal else "else fill up each frame with nan"
        raise InputError(
            f"{table.path} may be one picture or several frames, as its parts have "
            f"{', '.join(map(str, lengths[:6]))} rows. Give --size with the height {rows} for one "
            f"picture, or {advice}"
        )
    if len(blocks) > 1 and table.captioned and max(lengths) > 1:
        inform(f"the parts of {table.path} differ in length, so they are one picture")
    return [values]


def read_matrices(
    table: Table, size: Shape | None, may_be_data: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """(frames, height, width). `size` decides whatever could be read in two ways."""
    path, values, titles = table.path, table.values, _titles(table)
    if table.gaps:
        raise InputError(
            f"{path} has rows or columns of empty cells among its numbers; "
            "write nan in them if they are unscanned pixels, or else delete them"
        )
    if titles and not is_numbered(titles[-1]):  # all but the first column's name, that is
        values = values[:, 1:]
    blocks = _blocks(table, values, size)
    height, width = blocks[0].shape
    if size:
        top, left = height - size[0], width - size[1]
        first_row, first_column = blocks[0][0, left > 0 :], blocks[0][top > 0 :, 0]
        labels = (first_row,) * (top > 0) + (first_column,) * (left > 0)
        if not ({top, left} <= {0, 1} and all(map(_rises_evenly, labels))):
            top = left = 0
        return np.array(blocks)[:, top:, left:]
    top, left = _labels(blocks[0])
    if titles and is_numbered(titles[-1][1:]):
        top = 0
    edge = "row" if top else "column"
    if top != left and may_be_data(blocks[0][0] if top else blocks[0][:, 0]).all():
        raise InputError(
            f"the first {edge} of {path} rises evenly. Give --size {height - top}x{width - left} "
            f"if it holds labels, or --size {height}x{width} if it is part of the picture"
        )
    if top or left:
        edge = "row and column" if top == left else edge
        inform(f"the labels in the first {edge} of {path} are left out")
    return np.array(blocks)[:, top:, left:]


def is_narrow(height: int, width: int) -> bool:
    """As a list is, which has a few numbers for each of many pixels."""
    return width <= _MOST_COLUMNS_OF_A_LIST and height > 8 * width


def require_picture(table: Table, shape: tuple[int, ...], size: Shape | None) -> None:
    """A long, narrow table without names may as well list pixels."""
    height, width = shape[-2:]
    if (width <= 3 or is_narrow(height, width)) and size != (height, width):
        raise InputError(
            f"{table.path} may be a list of pixels or a picture: name its columns x, y and counts, "
            f"or give --size {height}x{width}"
        )

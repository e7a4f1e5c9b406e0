"""Tables of numbers as people and spreadsheets save them."""

import csv
import logging
import re
from collections import Counter
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from pimae.core.errors import InputError
from pimae.formats.reading import reading

_NUMBER = re.compile(r"[-+]?(?:(?:\d[\d.,]*|[.,]\d+)(?:e[-+]?\d+)?|nan|inf)", re.I)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:,\d{3})+")
_SPACED = re.compile(r"[-+]?[1-9]\d{0,2}(?:[\s']\d{3})+(?:[.,]\d+)?")
_COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's #DIV/0!
_FILLERS = ' \t,;|"`\x1a'
_LINES_TO_JUDGE = 200


@dataclass(frozen=True, eq=False)
class Table:
    """The columns that hold numbers."""

    path: Path
    headers: list[list[str]]
    """Each line above the numbers that could name them, in lower case and without units."""
    values: np.ndarray
    gaps: bool
    """Rows or columns of empty cells among the numbers were passed over."""

    def column(self, *names: str) -> np.ndarray:
        for header, name in product(self.headers, names):
            if header.count(name) == 1:
                return self.values[:, header.index(name)]
        found = ", ".join(self.headers[-1]) if self.headers else "missing"
        raise InputError(
            f"{self.path} needs one column of numbers named {names[0]}, but its header is: {found}"
        )

    def matrix(self) -> np.ndarray:
        """Where a number's place is its meaning."""
        if self.gaps:
            raise InputError(
                f"{self.path} has rows or columns of empty cells among its numbers; "
                "write nan in them if they are unscanned pixels, or else delete them"
            )
        return self.values


def _cells(line: str, separator: str) -> list[str]:
    cells = (
        line.split()
        if separator == " "
        else next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    )
    bare = (cell.strip().strip('"') for cell in cells)
    return [re.sub(r"[\s']", "", cell) if _SPACED.fullmatch(cell) else cell for cell in bare]


def _numeric(cells: list[str]) -> tuple[int, ...]:
    return tuple(index for index, cell in enumerate(cells) if _NUMBER.fullmatch(cell))


def _separator(lines: list[str]) -> str:
    """The one under which most lines hold several numbers. A comma may also be a decimal sign."""

    def score(separator: str) -> int:
        rows = (_cells(line, separator) for line in lines)
        return sum(
            len(_numeric(row)) > 1 and not any(cell.endswith(",") for cell in row) for row in rows
        )

    return max((";", "\t", "|", " ", ","), key=score)


def _comma_means(path: Path, cells: list[str]) -> str:
    """What to put in place of a comma inside a number."""
    with_comma = [cell for cell in cells if "," in cell]
    if any("." in cell for cell in cells):
        if odd := [
            cell
            for cell in with_comma
            if not _GROUPED.fullmatch(cell.partition(".")[0])
            or cell.rfind(",") > cell.rfind(".") >= 0
        ]:
            raise InputError(
                f"{path} mixes points and commas in its numbers, as in {odd[0]}; "
                "save it without thousands separators"
            )
        return ""
    if with_comma and all(map(_GROUPED.fullmatch, with_comma)):
        raise InputError(
            f"in {path}, {with_comma[0]} may have a decimal comma or a thousands separator; "
            "save it with decimal points"
        )
    return "."


def read_table(path: Path, empty_is_nan: bool = False) -> Table:
    """Title lines, comments, empty rows and columns of text are passed over."""
    with reading(path, "a table of numbers"):
        text = path.read_text(encoding="utf-8-sig").replace("\N{MINUS SIGN}", "-").splitlines()
        lines = [(n, line) for n, line in enumerate(text, 1) if line.strip(_FILLERS)]
        separator = _separator([line for _, line in lines[:_LINES_TO_JUDGE]])
        rows = [_cells(line.lstrip("#/"), separator) for _, line in lines[:_LINES_TO_JUDGE]]
    layouts = Counter((_numeric(row), len(row)) for row in rows if len(_numeric(row)) > 1)
    if not layouts:
        raise InputError(f"{path} holds no table of numbers")
    used, width = max(layouts, key=lambda layout: (layouts[layout], len(layout[0])))
    # A row with one bad cell still starts the table, so that it is reported and not skipped.
    first = next(
        n for n, row in enumerate(rows) if len(row) == width and set(_numeric(row)) & set(used)
    )
    if first and not _COMMENT.match(lines[first - 1][1]):  # and so does one that lacks a cell
        first -= len(_numeric(rows[first - 1])) == len(rows[first - 1]) == width - 1 > 2
    # The first name may be empty, as that of pandas' index is.
    titles = [row for row in rows[:first] if len(row) > used[-1] and all(row[n] for n in used[1:])]
    headers = [[re.sub(r"\s*[(\[].*", "", row[index]).lower() for index in used] for row in titles]
    numbered, indexed = _numbered_columns(path, rows[first : first + 2])
    body = [(n, line) for n, line in lines[first + numbered :] if not _COMMENT.match(line)]
    if not body:
        raise InputError(f"{path} holds no table of numbers")
    try:
        delimiter = None if separator == " " else separator
        values = np.loadtxt(
            [line for _, line in body], delimiter=delimiter, comments=None, ndmin=2, quotechar='"'
        )
    except ValueError:
        values = _line_by_line(path, body, separator, used, titles, width * empty_is_nan)
    between = [cell for n, cell in enumerate(rows[first]) if used[0] < n < used[-1]]
    gaps = "" in between or any(
        line.strip(" ") and not line.strip(_FILLERS) for line in text[body[0][0] : body[-1][0]]
    )
    return Table(path, headers, values[:, indexed:], gaps)


def _numbered_columns(path: Path, rows: list[list[str]]) -> tuple[bool, bool]:
    """Is the first row pandas' names 0, 1, 2, and does its index come before them?"""
    indexed = rows[0][0] == ""
    names = rows[0][indexed:]
    if len(names) < 3 or len(rows) < 2 or names != [str(n) for n in range(len(names))]:
        return False, False
    if (indexed and rows[1][0]) or all("." in cell for cell in rows[1][indexed:]):
        return True, indexed
    logging.getLogger("pimae").warning(
        "the row 0, 1, 2… of %s is read as data; if it names the columns, delete it", path
    )
    return False, False


def _line_by_line(
    path: Path,
    body: list[tuple[int, str]],
    separator: str,
    used: tuple[int, ...],
    titles: list[list[str]],
    lenient_width: int,
) -> np.ndarray:
    """The slow way, for decimal commas and text columns, and to name the line that is wrong.

    In a row of `lenient_width` cells, an empty one is NaN.
    """
    cells: list[str] = []
    for number, line in body:
        row = _cells(line, separator)
        if row in titles:
            continue
        if len(row) == lenient_width:
            row = [(cell or "nan") if n in used else "" for n, cell in enumerate(row)]
        if _numeric(row) != used:
            raise InputError(
                f"line {number} of {path} should be {len(used)} numbers, "
                f"but is {line.strip()[:60]!r}"
            )
        cells += [row[index] for index in used]
    comma = _comma_means(path, cells)
    with reading(path, "a table of numbers"):
        return np.array([float(cell.replace(",", comma)) for cell in cells]).reshape(-1, len(used))

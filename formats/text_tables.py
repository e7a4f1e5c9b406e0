"""Tables of numbers as people and spreadsheets save them."""

import csv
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
_LINES_TO_JUDGE = 200


@dataclass(frozen=True, eq=False)
class Table:
    """The columns that hold numbers."""

    path: Path
    headers: list[list[str]]
    """Each line above the numbers that could name them, in lower case and without units."""
    values: np.ndarray

    def column(self, *names: str) -> np.ndarray:
        for header, name in product(self.headers, names):
            if header.count(name) == 1:
                return self.values[:, header.index(name)]
        found = ", ".join(self.headers[-1]) if self.headers else "missing"
        raise InputError(
            f"{self.path} needs one column of numbers named {names[0]}, but its header is: {found}"
        )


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


def read_table(path: Path) -> Table:
    """Title lines, comments, empty rows and columns of text are passed over."""
    with reading(path, "a table of numbers"):
        text = path.read_text(encoding="utf-8-sig").replace("\N{MINUS SIGN}", "-")
        lines = [
            (n, line) for n, line in enumerate(text.splitlines(), 1) if line.strip(' \t,;|"`\x1a')
        ]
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
    titles = [
        row for row in rows[:first] if len(row) > used[-1] and all(row[index] for index in used)
    ]
    body = [(n, line) for n, line in lines[first:] if not _COMMENT.match(line)]
    try:
        delimiter = None if separator == " " else separator
        values = np.loadtxt(
            [line for _, line in body], delimiter=delimiter, comments=None, ndmin=2, quotechar='"'
        )
    except ValueError:
        values = _line_by_line(path, body, separator, used, titles)
    headers = [[re.sub(r"\s*[(\[].*", "", row[index]).lower() for index in used] for row in titles]
    return Table(path, headers, values)


def _line_by_line(
    path: Path,
    body: list[tuple[int, str]],
    separator: str,
    used: tuple[int, ...],
    titles: list[list[str]],
) -> np.ndarray:
    """The slow way, for decimal commas and text columns, and to name the line that is wrong."""
    cells: list[str] = []
    for number, line in body:
        row = _cells(line, separator)
        if row in titles:
            continue
        if _numeric(row) != used:
            raise InputError(
                f"line {number} of {path} should be {len(used)} numbers, "
                f"but is {line.strip()[:60]!r}"
            )
        cells += [row[index] for index in used]
    comma = _comma_means(path, cells)
    with reading(path, "a table of numbers"):
        return np.array([float(cell.replace(",", comma)) for cell in cells]).reshape(-1, len(used))

"""Tables of numbers as people and spreadsheets save them."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pimae.core.errors import InputError
from pimae.formats.reading import reading

_NUMBER = re.compile(r"[-+]?(?:(?:\d[\d.,]*|[.,]\d+)(?:e[-+]?\d+)?|nan|inf)", re.I)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:,\d{3})+")
_LINES_TO_JUDGE = 200


@dataclass(frozen=True, eq=False)
class Table:
    path: Path
    names: list[str]
    """In lower case, without units; empty if the file has no header."""
    values: np.ndarray

    def column(self, *names: str) -> np.ndarray:
        for name in names:
            if self.names.count(name) == 1:
                return self.values[:, self.names.index(name)]
        header = ", ".join(self.names) or "missing"
        raise InputError(
            f"{self.path} needs one column named {names[0]}, but its header is: {header}"
        )


def _cells(line: str, separator: str) -> list[str]:
    cells = (
        line.split()
        if separator == " "
        else next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    )
    return [cell.strip().strip('"') for cell in cells]


def _is_numbers(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return bool(filled) and all(map(_NUMBER.fullmatch, filled))


def _separator(lines: list[str]) -> str:
    """The one under which most lines are several numbers. A comma may also be a decimal sign."""

    def score(separator: str) -> int:
        rows = (_cells(line, separator) for line in lines)
        return sum(
            len(row) > 1 and _is_numbers(row) and not any(cell.endswith(",") for cell in row)
            for row in rows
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
    """Title lines, comments, empty rows and empty columns are passed over."""
    with reading(path, "a table of numbers"):
        text = path.read_text(encoding="utf-8-sig").replace("\N{MINUS SIGN}", "-")
        numbered = [
            (n, line) for n, line in enumerate(text.splitlines(), 1) if line.strip(' \t,;|"\x1a')
        ]
        separator = _separator([line for _, line in numbered[:_LINES_TO_JUDGE]])
        rows = [(n, _cells(line, separator)) for n, line in numbered[:_LINES_TO_JUDGE]]
    # A lone number above the table is a title too, such as a count of its rows.
    first = next(
        (i for i, (_, row) in enumerate(rows) if _is_numbers(row) and sum(map(bool, row)) > 1), None
    )
    if first is None:
        raise InputError(f"{path} holds no table of numbers")
    used = [index for index, cell in enumerate(rows[first][1]) if cell]
    header = _cells(numbered[first - 1][1].lstrip("#/"), separator) if first else []
    names = (
        [re.sub(r"\s*[(\[].*", "", header[i]).lower() for i in used]
        if len(header) > used[-1]
        else []
    )
    body = [(n, line) for n, line in numbered[first:] if not line.lstrip().startswith("#")]
    try:
        delimiter = None if separator == " " else separator
        values = np.loadtxt([line for _, line in body], delimiter=delimiter, ndmin=2, quotechar='"')
    except ValueError:
        values = _line_by_line(path, body, separator, used, header)
    return Table(path, names, values)


def _line_by_line(
    path: Path, body: list[tuple[int, str]], separator: str, used: list[int], header: list[str]
) -> np.ndarray:
    """The slow way, for decimal commas and empty columns, and to name the line that is wrong."""
    cells: list[str] = []
    for number, line in body:
        row = _cells(line, separator)
        if row == header:
            continue
        if not _is_numbers(row) or [index for index, cell in enumerate(row) if cell] != used:
            raise InputError(
                f"line {number} of {path} should be {len(used)} numbers, "
                f"but is {line.strip()[:60]!r}"
            )
        cells += filter(None, row)
    comma = _comma_means(path, cells)
    with reading(path, "a table of numbers"):
        return np.array([float(cell.replace(",", comma)) for cell in cells]).reshape(-1, len(used))

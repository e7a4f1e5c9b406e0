"""From lines of text to cells, and from cells to numbers."""

import csv
import re
from pathlib import Path

from pimae.core.errors import InputError

_NUMBER = re.compile(r"[-+]?(?:(?:\d[\d.,]*|[.,]\d+)(?:e[-+]?\d+)?|nan|inf)", re.I)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:,\d{3})+")
_SPACED = re.compile(r"[-+]?[1-9]\d{0,2}(?:[\s']\d{3})+(?:[.,]\d+)?")
_WORD = re.compile(r'"[^"]*"(?!\S)|\S+(?: [(\[][^\s()\[\]]*[)\]])?')  # with its unit, if any
_MEANINGS = {
    **dict.fromkeys(("true", "yes", "wahr", "vrai", "verdadero"), "1"),
    **dict.fromkeys(("false", "no", "falsch", "faux", "falso"), "0"),
    **dict.fromkeys(("na", "#n/a"), "nan"),
}
_SPELLED = re.compile(rf'(?<![^\s,;|"])(?:{"|".join(_MEANINGS)})(?![^\s,;|"])', re.I)


def split_cells(line: str, separator: str) -> list[str]:
    cells = (
        _WORD.findall(line)
        if separator == " "
        else next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    )
    bare = (cell.strip().strip('"').strip() for cell in cells)
    return [re.sub(r"[\s']", "", cell) if _SPACED.fullmatch(cell) else cell for cell in bare]


def numeric(cells: list[str]) -> tuple[int, ...]:
    """Which of them are numbers."""
    return tuple(index for index, cell in enumerate(cells) if _NUMBER.fullmatch(cell))


def words_as_numbers(line: str) -> str:
    """True and False as programs and spreadsheets spell them, and their words for nan."""
    if not re.search("[A-DF-Za-df-z]", line):  # no letter but an exponent's
        return line
    spelled = _SPELLED.sub(lambda word: _MEANINGS[word[0].lower()], line)
    is_header = not re.search(r"\d", line) and re.search(r"[^\W\d]", spelled.replace("nan", ""))
    return line if is_header else spelled


def find_separator(lines: list[str]) -> str:
    """The one under which most lines hold several numbers. A comma may also be a decimal sign."""

    def score(separator: str) -> int:
        rows = (split_cells(line, separator) for line in lines)
        return sum(
            len(numeric(row)) > 1 and not any(cell.endswith(",") for cell in row) for row in rows
        )

    return max((";", "\t", "|", " ", ","), key=score)


def comma_means(path: Path, cells: list[str]) -> str:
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

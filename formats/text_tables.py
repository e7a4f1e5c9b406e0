"""Tables of numbers as people and spreadsheets save them."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise, product
from pathlib import Path

import numpy as np

from pimae.core.errors import InputError
from pimae.core.messages import inform
from pimae.formats.reading import read_text, reading
from pimae.formats.text_cells import (
    comma_means,
    find_separator,
    numeric,
    split_cells,
    words_as_numbers,
)

SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".asc", ".tab", ".prn")
MAX_BYTES = 2**32
_COMMENT = re.compile(r"\s*(%|//|#(?!N/A|[A-Z/0]+[!?]))")  # but not a spreadsheet's #DIV/0!
_FILLERS = ' \t,;|"`\x1a'
_LINES_TO_JUDGE = 200
_FRACTION = re.compile(r".*[.,]\d*[1-9]\d*")
_BRACKETED = re.compile(r"\s*[(\[]\s*([^)\]]*).*")
_UNIT = re.compile(
    r"(?:[ ._/]+in)?[ ._/]+"
    r"([kmcun]?(?:m|s|v|rad|hz)|microns?|deg|degrees|px|pixels?"
    r"|ft|feet|ftus|inch(?:es)?|met(?:er|re)s?|[^ -~]{1,2}(?:m|s|rad)?)\.?$"
)
_ABOUT_A_NAME = re.compile(
    r"^(pos(ition)?|point|coord|pixel)[ ._]|[ ._](coord(inate)?|pos(ition)?|index|number)$"
)
Line = tuple[int, str]


@dataclass(frozen=True, eq=False)
class Table:
    """The columns that hold numbers."""

    path: Path
    titles: list[list[str]]
    """Each line above the numbers that could name them, in lower case and with all its cells."""
    used: tuple[int, ...]
    """Which cells of a line the values are."""
    values: np.ndarray
    gaps: bool
    """Rows or columns of empty cells among the numbers were passed over."""
    breaks: np.ndarray
    """The rows that follow an empty line, a comment or a title."""
    heading: list[str]
    """The lines above the numbers, as they stand."""
    captioned: bool
    """Whether there is text, and not just empty lines, between the rows."""
    counted: list[tuple[int, int]]
    """For each line that is one whole number: that number, and the rows that follow it."""

    @property
    def headers(self) -> list[list[str]]:
        """The titles of the columns of numbers, without what stands in brackets."""
        return [[_BRACKETED.sub("", row[index]) for index in self.used] for row in self.titles]

    def title(self, index: int) -> str:
        """All that is written above a column."""
        return " ".join(row[self.used[index]] for row in self.titles)

    def unit(self, index: int) -> str:
        found = _BRACKETED.search(title := self.title(index)) or _UNIT.search(title)
        return found[1].strip() if found else ""

    def find(self, *names: str) -> int | None:
        """The one column of such a name: as it stands, or else as in X_mm or pos_x."""
        exact = self.headers
        bare = [[_ABOUT_A_NAME.sub("", _UNIT.sub("", name)) for name in row] for row in exact]
        for name, header in product(names, exact + bare):
            if header.count(name) == 1:
                return header.index(name)
        return None

    def text_column(self, *names: str) -> str | None:
        """The title of a column that has such a name, but no numbers."""
        titles = (each for row in self.titles for n, each in enumerate(row) if n not in self.used)
        return next((t for t in titles if _UNIT.sub("", _BRACKETED.sub("", t)) in names), None)

    def column(self, *names: str) -> np.ndarray:
        if (index := self.find(*names)) is not None:
            return self.values[:, index]
        found = ", ".join(self.headers[-1]) if self.titles else "missing"
        raise InputError(
            f"{self.path} needs one column of numbers named {names[0]}, but its header is: {found}"
        )


def read_table(
    path: Path, empty_is_nan: bool = False, words: bool = False, counted: bool = False
) -> Table:
    """Title lines, comments, empty rows and columns of text are passed over.

    With `words`, True, False and NA are numbers. If it may be `counted`, a whole number alone on
    the first line, and then on any other, is the number of rows that follow.
    """
    with reading(path, "a table of numbers"):
        if (size := path.stat().st_size) > MAX_BYTES:
            raise InputError(f"{path} has {size:,} bytes; the limit for text is {MAX_BYTES:,}")
        text = read_text(path).replace("\N{MINUS SIGN}", "-").replace("\r\r\n", "\n").splitlines()
        lines = [(n, line) for n, line in enumerate(text, 1) if line.strip(_FILLERS)]
        counts = []
        if counted and lines and lines[0][1].strip(_FILLERS).isdecimal():
            counts = [
                (n, int(bare)) for n, line in lines if (bare := line.strip(_FILLERS)).isdecimal()
            ]
            lines = [(n, line) for n, line in lines if not line.strip(_FILLERS).isdecimal()]
        # Of a long heading of comments, only the last can name the columns.
        heading = next((n for n, (_, line) in enumerate(lines) if not _COMMENT.match(line)), 0)
        remarks, lines = lines[: max(heading - 3, 0)], lines[max(heading - 3, 0) :]
        if words:
            lines = [(n, words_as_numbers(line)) for n, line in lines]
        head = [line for _, line in lines[:_LINES_TO_JUDGE]]
        plain = [n for n, line in enumerate(head) if not _COMMENT.match(line)]
        separator = find_separator([head[n] for n in plain])
        rows = [split_cells(line.lstrip("#/%") or " ", separator) for line in head]
    first, used = _first_row(path, rows, plain)
    titles = _titles(rows[:first], rows[first:], used)
    body = [(n, line) for n, line in lines[first:] if not _COMMENT.match(line)]
    try:
        values = np.loadtxt(
            [line for _, line in body],
            delimiter=None if separator == " " else separator,
            comments=None,
            ndmin=2,
            quotechar='"',
        )
        numbers = np.array([n for n, _ in body])
    except ValueError:
        width = len(rows[first])
        values, numbers = _line_by_line(
            path, body, separator, used, rows[:first], width, empty_is_nan
        )
    named = {n for row in titles[-1:] for n, name in enumerate(row) if name}
    between = [cell for n, cell in enumerate(rows[first]) if used[0] < n < used[-1] or n in named]
    gaps = "" in between or any(
        line.strip(" ") and not line.strip(_FILLERS) for line in text[body[0][0] : body[-1][0]]
    )
    breaks = 1 + np.flatnonzero(np.diff(numbers) > 1)
    above = [text[n - 1] for n, _ in (*remarks, *lines[:first])]
    captioned = sum(numbers[0] <= n <= numbers[-1] for n, _ in lines) > len(numbers)
    found = np.diff(np.searchsorted(numbers, [*(n for n, _ in counts), len(text) + 1]))
    parts = [(promised, int(rows)) for (_, promised), rows in zip(counts, found, strict=True)]
    return Table(path, titles, used, values, gaps, breaks, above, captioned, parts)


def _first_row(path: Path, rows: list[list[str]], plain: list[int]) -> tuple[int, tuple[int, ...]]:
    """Where the numbers begin, and which cells hold them. `plain` rows are no comments."""
    layouts = Counter((found, len(rows[n])) for n in plain if len(found := numeric(rows[n])) > 1)
    if not layouts:
        raise InputError(f"{path} holds no table of numbers")
    used, width = max(layouts, key=lambda layout: (layouts[layout], len(layout[0])))
    # A row with one bad cell still starts the table, so that it is reported and not skipped.
    first = next(n for n in plain if len(rows[n]) == width and set(numeric(rows[n])) & set(used))
    if first + 1 in plain and _numbers_the_columns(rows[first], rows[first + 1 : first + 4], used):
        return first + 1, used
    if first - 1 in plain:  # and so does one that lacks a cell
        above = rows[first - 1]
        short = len(numeric(above)) == len(above) == width - 1 > 2
        first -= short and not _numbers_the_columns(["", *above], rows[first : first + 3], used)
    return first, used


def _in_order(cells: list[str]) -> bool:
    if len(numeric(cells)) < len(cells) or any(c.count(",") + c.count(".") > 1 for c in cells):
        return False
    steps = [b - a for a, b in pairwise(float(cell.replace(",", ".")) for cell in cells)]
    return all(step > 0 for step in steps) or all(step < 0 for step in steps)


def _numbers_the_columns(row: list[str], below: list[list[str]], used: tuple[int, ...]) -> bool:
    """Numbers as names: after a corner that is no number, or pandas' 0, 1, 2 above fractions."""
    if len(used) < 3 or any(len(each) <= used[-1] for each in (row, *below)):
        return False
    corner, *names = (row[index] for index in used)
    if numeric([corner]):
        fractions = all("." in below[0][index] for index in used)
        return fractions and [corner, *names] == [str(n) for n in range(len(used))]
    labels = [each[used[0]] for each in below]
    return (
        len(names) > 2
        and _in_order(names)
        and _in_order(labels)
        and (names[0] in ("0", "1") or not any(_FRACTION.fullmatch(below[0][n]) for n in used[1:]))
    )


def _titles(
    above: list[list[str]], rows: list[list[str]], used: tuple[int, ...]
) -> list[list[str]]:
    """The first name may be empty, as that of an index is; R leaves it out altogether."""
    row_names = used[0] == 1 or all(row[0] == str(n) for n, row in enumerate(rows, 1))
    if above and len(above[-1]) == len(rows[0]) - 1 == used[-1] > 2 and row_names:
        above = [*above[:-1], ["", *above[-1]]]
    fitting = (row for row in above if len(row) > used[-1] and all(row[n] for n in used[1:]))
    return [[cell.lower() for cell in row] for row in fitting]


def _line_by_line(
    path: Path,
    body: list[Line],
    separator: str,
    used: tuple[int, ...],
    above: list[list[str]],
    width: int,
    empty_is_nan: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """The slow way, for decimal commas and text columns, and to name the line that is wrong.

    Returns the values, and the line that each row stood in.
    """
    cells: list[str] = []
    numbers, captions = [], []
    for number, line in body:
        row = split_cells(line, separator)
        if row in above:
            continue
        if empty_is_nan and len(row) == width:
            row = [(cell or "nan") if n in used else "" for n, cell in enumerate(row)]
        if (found := numeric(row)) == used:
            cells += [row[index] for index in used]
            numbers.append(number)
        elif len(found) < 2 and _is_caption(row, used):
            captions.append((number, line.strip()[:60]))
        else:
            gap = len(row) > used[-1] and any(row[index] == "" for index in used)
            raise InputError(
                f"line {number} of {path} should be {len(used)} numbers, but is "
                f"{line.strip()[:60]!r}{'; write nan or 0 in empty cells' * gap}"
            )
    if captions:
        inform(f"line {captions[0][0]} of {path} is passed over as a caption: {captions[0][1]!r}")
    comma = comma_means(path, cells)
    with reading(path, "a table of numbers"):
        values = np.array([float(cell.replace(",", comma)) for cell in cells])
    return values.reshape(-1, len(used)), np.array(numbers)


def _is_caption(row: list[str], used: tuple[int, ...]) -> bool:
    """A few words such as `Frame 2`, which cannot be a damaged row."""
    begins_with_a_word = bool(re.match(r"[-=*\s\[]*[^\W\d]{2}", row[0])) and not numeric(row[:1])
    return begins_with_a_word and used[0] == 0 and sum(map(bool, row)) < len(used)

"""Scans saved as text: a matrix of counts, or a list of pixels."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from pimae.core.errors import InputError
from pimae.formats import qudi
from pimae.formats.arrays import in_memory
from pimae.formats.matrices import is_matrix, read_matrices, require_picture
from pimae.formats.pixel_lists import COUNT_NAMES, exposures_s, listed_frames
from pimae.formats.rates import as_counts, names_counts_a_second
from pimae.formats.recording import Recording, Wishes
from pimae.formats.scans import read_variables
from pimae.formats.tag_tables import tags_in_table
from pimae.formats.text_tables import Table, read_table


def read_text_scan(path: Path, wishes: Wishes) -> Recording:
    table = read_table(path, words=True)
    if tags := tags_in_table(table, wishes):
        return tags
    if wishes.variable or not is_matrix(table):
        return _list(table, wishes)
    if (picture := qudi.scan_picture(table)) is not None:
        stack, unit = picture[None], "counts/s"
    else:
        unit = _unit(table)
        rates = wishes.values == "rates" or names_counts_a_second(unit) or "hz" in unit
        stack = read_matrices(table, wishes.shape, np.isfinite if rates else _may_be_counts)
        require_picture(table, stack.shape, wishes.shape)
    values = stack[0] if len(stack) == 1 else stack
    held = {"matrix": replace(in_memory(values, "TYX"[-values.ndim :]), unit=unit)}
    if dwell_s := qudi.dwell_s(table):
        held["dwell_s"] = in_memory(np.array(dwell_s))
    return read_variables(path, held, replace(wishes, variable="matrix"))


def _may_be_counts(values: np.ndarray) -> np.ndarray:
    return (values >= 0) & (values % 1 == 0)


def _unit(table: Table) -> str:
    """What the heading says of a matrix's values. A line with a number states a setting."""
    plain = [line.lower() for line in table.heading if not re.search(r"\d", line)]
    last = [line.lower() for line in table.heading[-1:]]
    return " ".join(line for line in plain if line in last or names_counts_a_second(line))


def _list(table: Table, wishes: Wishes) -> Recording:
    if wishes.axes or wishes.values == "times":
        raise InputError(f"{table.path} lists pixels, so --axes and --values times do not apply")
    index, exposure_s = _counts_column(table, wishes.variable), exposures_s(table, wishes.dwell_s)
    stated_s = qudi.dwell_s(table)
    uneven = exposure_s is not None and (not wishes.dwell_s or np.ptp(exposure_s) > 0)
    counting_s = exposure_s if uneven else wishes.dwell_s or stated_s
    counts = as_counts(table.path, table.values[:, index], table.title(index), wishes, counting_s)
    frames = listed_frames(table, counts, exposure_s, wishes)
    if exposure_s is None and stated_s:
        frames = [replace(frame, dwell_s=stated_s) for frame in frames]
    return Recording(frames)


def _counts_column(table: Table, chosen: str | None) -> int:
    if (index := table.find(*([chosen.lower()] if chosen else COUNT_NAMES))) is not None:
        return index
    names = table.headers[-1] if table.headers else []
    alike = [n for n, name in enumerate(names) if re.match(r"(count|photon)s?(\b|_)", name)]
    if len(alike) == 1 and not chosen:
        return alike[0]
    raise InputError(
        f"{table.path} needs one column of numbers named {chosen or 'counts'}, but its header is: "
        f"{', '.join(names) or 'missing'}. Name the column of counts with --variable"
    )

"""What qudi notes above the numbers of a scan."""

import re

import numpy as np

from pimae.core.errors import InputError
from pimae.formats.text_tables import Table

_NUMBER = r"[\s=:,;|\"']+(\d+(?:[.,]\d+)?(?:e[-+]?\d+)?)"
_RESOLUTION = re.compile(rf"\w+ axis resolution{_NUMBER}", re.I)
_FREQUENCY = re.compile(rf"(?:pixel frequency|clock frequency of scanner \(hz\)){_NUMBER}", re.I)


def _numbers(pattern: re.Pattern[str], table: Table) -> list[float]:
    return [float(each.replace(",", ".")) for each in pattern.findall("\n".join(table.heading))]


def dwell_s(table: Table) -> float | None:
    return next((1 / hz for hz in _numbers(_FREQUENCY, table) if hz), None)


def scan_picture(table: Table) -> np.ndarray | None:
    """Upright, if it is a scan of qudi-iqo-modules.

    That has a line for each step of its first axis, whatever its `column_headers` say, and shows
    the second axis upwards.
    """
    if len(sides := tuple(map(int, _numbers(_RESOLUTION, table)))) != 2:
        return None
    if table.values.shape != sides:
        raise InputError(
            f"the header of {table.path} promises {sides[0]} lines of {sides[1]} numbers, but it "
            f"has {len(table.values)} lines of {table.values.shape[1]}"
        )
    return np.rot90(table.values)

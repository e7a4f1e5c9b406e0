"""Count rates, which say nothing about their noise until a dwell turns them into photons."""

import re
from pathlib import Path

import numpy as np

from pimae.core.errors import InputError
from pimae.core.messages import inform
from pimae.formats.recording import Wishes

_COUNTS_A_SECOND = r"(?:c(?:oun)?(?:ts)?|photons) ?(?:/|per) ?s(?:ec(?:ond)?)?|cps"
_UNIT = re.compile(rf"\b([km]?)(?:{_COUNTS_A_SECOND}|hz|1/s)\b")
_NAME = re.compile(r"(\b|count|photon)rates?\b")
_PREFIXES = {"": 1, "k": 1e3, "m": 1e6}
_ROUNDING = 0.05
_FEWEST_LEVELS = 3  # fewer share a divisor by chance


def names_counts_a_second(text: str) -> bool:
    """Not just hertz, which could as well be a laser's."""
    return bool(re.search(rf"\b[km]?(?:{_COUNTS_A_SECOND})\b", text.lower()))


def as_counts(
    path: Path, values: np.ndarray, label: str, wishes: Wishes, dwell_s: np.ndarray | float | None
) -> np.ndarray:
    """`label` is the name and unit that the file gives the values."""
    label = label.lower().replace("_", " ")
    unit = _UNIT.search(label)
    if wishes.values == "counts" or not (unit or wishes.values == "rates" or _NAME.search(label)):
        return values
    rates_hz = values * float(_PREFIXES[unit[1]] if unit else 1)
    exact = None if dwell_s is None else rates_hz * dwell_s
    if not unit and not wishes.values and _are_counts(values, exact):
        return values
    held = unit[0] if unit else "rates"
    if exact is None:
        raise InputError(
            f"{path} holds {held}, and error bars need counts. Give --dwell to turn them into "
            "counts, or --values counts if they are counts already"
        )
    if np.nansum(np.abs(exact - exact.round())) > _ROUNDING * np.nansum(exact):
        raise InputError(f"{path} holds {held}, which give no whole counts; check --dwell")
    inform(f"{path} holds {held}, which are multiplied by the dwell")
    return exact.round()


def _are_counts(values: np.ndarray, times_dwell: np.ndarray | None) -> bool:
    """Of values that are only called a rate. True rates come in steps of one count in a dwell."""
    levels = np.unique(values[np.isfinite(values) & (values != 0)])
    if (levels % 1).any():
        return False
    if times_dwell is not None and levels.size:
        lit = times_dwell[times_dwell > 0]
        if np.abs(lit - np.maximum(lit.round(), 1)).mean() < _ROUNDING:
            return False
    return len(levels) < _FEWEST_LEVELS or np.gcd.reduce(levels.astype(np.int64)) == 1

"""Count rates, which say nothing about their noise until a dwell turns them into photons."""

import re
from pathlib import Path

import numpy as np

from pimae.core.errors import InputError
from pimae.core.messages import inform
from pimae.core.units import format_seconds
from pimae.formats.recording import Wishes

_COUNTS_A_SECOND = r"(?:c(?:oun)?(?:ts)?|photons) ?(?:/|per) ?s(?:ec(?:ond)?)?|cps"
_UNIT = re.compile(rf"\b([km]?)(?:{_COUNTS_A_SECOND}|hz|1/s)\b")
_NAME = re.compile(r"(\b|count|photon)rates?\b")
_PREFIXES = {"": 1, "k": 1e3, "m": 1e6}
_ROUNDING = 0.05
_FEWEST_LEVELS, _FEWEST_LIT = 3, 32  # fewer share a divisor by chance


def names_counts_a_second(text: str) -> bool:
    """Not just hertz, which could as well be a laser's."""
    return bool(re.search(rf"\b[km]?(?:{_COUNTS_A_SECOND})\b", text.lower()))


def as_counts(
    path: Path, values: np.ndarray, label: str, wishes: Wishes, dwell_s: np.ndarray | float | None
) -> np.ndarray:
    """`label` is the name and unit that the file gives the values."""
    label = label.lower().replace("_", " ")
    unit = _UNIT.search(label)
    if wishes.values == "counts":
        return values
    rates_hz = values * float(_PREFIXES[unit[1]] if unit else 1)
    exact = None if dwell_s is None else rates_hz * dwell_s
    if not unit and not wishes.values:
        if _NAME.search(label):
            if _are_counts(values, exact):
                return values
        elif not (doubt := _unlike_counts(path, values)):
            return values
        elif not _in_steps_of_one(exact):
            raise InputError(doubt)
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


def _unlike_counts(path: Path, values: np.ndarray) -> str | None:
    """Why values without a label are none. Photons are whole, and their noise has steps of one."""
    lit = values[np.isfinite(values) & (values > 0)]
    if (fractions := lit[lit % 1 > 0]).size:
        return (
            f"photon counts are whole numbers, but one in {path} is {fractions[0]:.15g}. If they "
            "are counts a second, give --values rates and --dwell; if the point parts thousands, "
            "save them without it"
        )
    step = int(np.gcd.reduce(lit.astype(np.int64))) if lit.size >= _FEWEST_LIT else 1
    noisy = step > 1 and np.mean(np.diff(lit.astype(float), 2) != 0) > 0.5
    if not noisy or len(np.unique(lit)) <= 2 * _FEWEST_LEVELS:
        return None
    return (
        f"every value in {path} is a multiple of {step:,}. Give --values rates and the --dwell, "
        f"which seems to be {format_seconds(1 / step)}, if they are counts a second, or --values "
        "counts if they are photons"
    )


def _in_steps_of_one(times_dwell: np.ndarray | None) -> bool:
    """Whether the dwell gives whole counts, as it could not by chance."""
    if times_dwell is None or (lit := times_dwell[times_dwell > 0]).size < _FEWEST_LIT:
        return False
    whole = np.abs(lit - np.maximum(lit.round(), 1)).max() < _ROUNDING
    return bool(whole and np.gcd.reduce(lit.round().astype(np.int64)) == 1)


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

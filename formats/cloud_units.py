"""The units that a cloud's coordinates come in."""

import re
from pathlib import Path

import numpy as np

from pimae.core.errors import InputError

METRES = {
    **{"um": 1e-6, "mm": 1e-3, "cm": 1e-2, "m": 1.0, "km": 1e3},
    **{"in": 0.0254, "ft": 0.3048, "us-ft": 1200 / 3937},
}
_SPELLINGS = {
    "um": "µm μm micron microns",
    "mm": "millimetre millimetres millimeter millimeters",
    "cm": "centimetre centimetres centimeter centimeters",
    "m": "metre metres meter meters",
    "in": "inch inches",
    "ft": "foot feet",
    "us-ft": "ftus usft",
}
_STATED = re.compile(r"(?im)^\W*(?:\w+[ _])?units?\b[\s:=,;\"]+(?:in\s+)?([^\s\",;]+)")
_TALLEST_SHAPE = 500
"""A degree is 100 km, so heights in metres make a scene far taller than any needle."""
_DEGREES = ("deg", "degree", "degrees", "°")


def in_degrees(path: Path) -> InputError:
    return InputError(
        f"the coordinates of {path} are degrees, and not lengths. Project it onto a map first, "
        "such as UTM; if they are lengths after all, give their --unit"
    )


def unknown_unit(path: Path, stated: str) -> InputError:
    return InputError(f"cannot tell what length {stated!r} is in {path}; give --unit")


def _short(unit: str) -> str:
    return next((key for key, words in _SPELLINGS.items() if unit in words.split()), unit)


def metres_in(path: Path, unit: str) -> float:
    """Of a unit that a file names."""
    if unit in _DEGREES:
        raise in_degrees(path)
    if _short(unit) not in METRES:
        raise unknown_unit(path, unit)
    return METRES[_short(unit)]


def unit_in_comments(comments: str) -> str:
    """The length that a line such as `units: mm` names, or else metres."""
    named = (_short(each.lower()) for each in _STATED.findall(comments))
    return next((each for each in named if each in METRES), "m")


def require_lengths(path: Path, xyz: np.ndarray) -> None:
    """Of a file that names no unit, and may hold longitudes and latitudes beside heights."""
    if len(xyz) < 3:
        return
    extent, reach = np.ptp(xyz, axis=0), np.abs(xyz[:, :2]).max(0)
    needle = extent[:2].min() > 0 and extent[:2].max() * _TALLEST_SHAPE < extent[2]
    if needle and reach.min() <= 90 and 1 < reach.max() <= 360:
        raise in_degrees(path)

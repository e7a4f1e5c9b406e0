"""The units that a cloud's coordinates come in."""

from pathlib import Path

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
_DEGREES = ("deg", "degree", "degrees", "°")


def in_degrees(path: Path) -> InputError:
    return InputError(
        f"the coordinates of {path} are degrees, and not lengths. Project it onto a map first, "
        "such as UTM; if they are lengths after all, give their --unit"
    )


def unknown_unit(path: Path, stated: str) -> InputError:
    return InputError(f"cannot tell what length {stated!r} is in {path}; give --unit")


def metres_in(path: Path, unit: str) -> float:
    """Of a unit that a file names."""
    if unit in _DEGREES:
        raise in_degrees(path)
    short = next((key for key, words in _SPELLINGS.items() if unit in words.split()), unit)
    if short not in METRES:
        raise unknown_unit(path, unit)
    return METRES[short]

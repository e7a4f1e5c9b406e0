"""Quantities as users type them, and as they like to read them."""

import math
import re

from pimae.core.errors import InputError

FWHM_IN_SIGMAS = math.sqrt(8 * math.log(2))
METRES_PER_PS = 299_792_458e-12 / 2
"""Range for each picosecond of the round trip."""

_SECONDS = {
    "ps": 1e-12,
    "ns": 1e-9,
    "us": 1e-6,
    "µs": 1e-6,
    "μs": 1e-6,
    "ms": 1e-3,
    "s": 1,
    "min": 60,
    "h": 3600,
}
_METRES = {"mm": 1e-3, "cm": 1e-2, "m": 1, "km": 1e3}
_RANGE_METRES = _METRES | {unit: s * 1e12 * METRES_PER_PS for unit, s in _SECONDS.items()}
_NUMBER = r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)"


def _parse(text: str, units: dict[str, float], example: str) -> float:
    match = re.fullmatch(rf"{_NUMBER}\s*(\w+)", text.strip().lower())
    if not match or match[2] not in units:
        raise InputError(f"cannot read {text!r}: give a number and its unit, such as {example}")
    value = float(f"{float(match[1]) * units[match[2]]:.12g}")
    if not 0 < value < math.inf:
        raise InputError(f"{text!r} must be above zero and finite")
    return value


def parse_seconds(text: str) -> float:
    return _parse(text, _SECONDS, "10ms or 2.5s")


def parse_metres(text: str) -> float:
    return _parse(text, _METRES, "1.5m or 20mm")


def parse_range_m(text: str) -> tuple[float, float]:
    """`NEAR:FAR`, as lengths or as times of the round trip. One unit at the end serves both."""
    unit = "|".join(_RANGE_METRES)
    match = re.fullmatch(rf"{_NUMBER}\s*({unit})?\s*:\s*{_NUMBER}\s*({unit})", text.strip().lower())
    if not match:
        raise InputError(
            f"cannot read the range {text!r}: give its two ends with their units, "
            "such as 7m:7.9m or 47ns:53ns"
        )
    near_m = float(match[1]) * _RANGE_METRES[match[2] or match[4]]
    far_m = float(match[3]) * _RANGE_METRES[match[4]]
    if not math.isfinite(near_m + far_m):
        raise InputError(f"{text!r} must be finite")
    return float(f"{near_m:.15g}"), float(f"{far_m:.15g}")


def parse_size(text: str) -> tuple[int, int]:
    """`32` or `HEIGHTxWIDTH`."""
    match = re.fullmatch(r"(\d+)(?:\s*[x*\u00d7]\s*(\d+))?", text.strip().lower())
    if not match:
        raise InputError(f"cannot read the size {text!r}: give 32, or height by width as 48x64")
    return int(match[1]), int(match[2] or match[1])


def format_seconds(seconds: float) -> str:
    for unit in ("h", "min", "s", "ms", "us", "ns"):
        if abs(seconds) >= _SECONDS[unit] * (2 if unit in ("h", "min") else 1):
            return f"{float(f'{seconds / _SECONDS[unit]:.3g}'):g} {unit}"  # 1000, not 1e+03
    return f"{seconds * 1e12:.3g} ps" if seconds else "0 s"

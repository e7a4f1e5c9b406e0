"""From the text of an option to its value."""

import re
import tomllib
from collections.abc import Callable
from typing import Any

import click

from pimae.core import units
from pimae.core.errors import InputError


class Parsed(click.ParamType):
    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except InputError as error:
            self.fail(str(error), param, ctx)

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return self.name.upper() if self.name.islower() else self.name


def parse_seed(text: str) -> int:
    if not (re.fullmatch(r"\s*\+?\d{1,19}\s*", text) and int(text) < 2**63):
        raise InputError(f"cannot read {text!r}: give a whole number from 0 to {2**63 - 1}")
    return int(text)


def parse_region(text: str) -> tuple[int, ...]:
    if not (match := re.fullmatch(r"\s*(\d+)\s*,\s*(\d+)\s*,([^,]+)", text)):
        raise InputError(
            f"cannot read {text!r}: give top row, left column and size, as in 8,16,32x48"
        )
    return int(match[1]), int(match[2]), *units.parse_size(match[3])


def parse_uncertainty(text: str) -> dict[str, float]:
    if match := re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*%\s*", text):
        return {"until_share": float(match[1]) / 100}
    try:
        return {"until_m": units.parse_metres(text)}
    except InputError:
        raise InputError(
            f"cannot read {text!r}: give a percentage such as 15%, or a length such as 5mm"
        ) from None


def parse_setting(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise InputError(f"cannot read {text!r}: give KEY=VALUE, as in signal_rate_hz=900")
    listed = f"[{value}]" if "," in value and not value.startswith("[") else value
    try:
        return key.lower(), tomllib.loads(f"value = {listed.lower()}")["value"]
    except tomllib.TOMLDecodeError:
        return key.lower(), value


def parse_frames(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"\s*(\d+)\s*:\s*(\d+)\s*", text)):
        raise InputError(
            f"cannot read {text!r}: give the first frame and the one after the last, as in 10:20"
        )
    return int(match[1]), int(match[2])


def parse_markers(text: str) -> dict[str, int]:
    pairs = [re.fullmatch(r"\s*(\w+)\s*=\s*(-?\d+)\s*", part) for part in text.lower().split(",")]
    if len(markers := {pair[1]: int(pair[2]) for pair in pairs if pair}) < len(pairs):
        raise InputError(
            f"cannot read {text!r}: give each kind once with its input, as in line=3,frame=4"
        )
    return markers


def parse_tag(text: str) -> tuple[str, str]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (name and equals):
        raise InputError(f"cannot read {text!r}: give KEY=VALUE, as in sample=A3")
    return name, value


def parse_numbers(text: str) -> tuple[float, ...]:
    try:
        return tuple(float(part) for part in text.split(","))
    except ValueError:
        raise InputError(f"cannot read {text!r}: give numbers with commas between them") from None

"""Emulated scanners. Each notes in `harm` what would have hurt the real one."""

import math
import re
from dataclasses import dataclass

from pimae.sim.emulators.scpi import (
    OUT_OF_RANGE,
    UNDEFINED_HEADER,
    ScpiEmulator,
    ScpiError,
    scientific,
)
from pimae.sim.emulators.wire import Emulator

_DECIMAL = r"\s*(-?\d+(?:\.\d+)?)"


class Mirrorcle(Emulator):
    drivers = ("mirrorcle",)
    _RANGES = (("VB", 0, 100), ("VD", 0, 200), ("BW", 50, 15_000))

    def power_on(self) -> None:
        self.signed_in = self.enabled = False
        self.position = (0.0, 0.0)
        self.values: dict[str, int] = {}
        self.bench.steer(0, 0)

    def left_by_crash(self) -> None:
        self.signed_in = self.enabled = True
        self.position = (0.3, -0.2)

    def answer(self, line: str) -> str | None:
        if not self.signed_in:
            self.signed_in = line == "$MTI$"
            return "MTI-Device MTI-MZ-2.4.116:USB Ready in Command Mode" if self.signed_in else None
        if line == "MTI+EX":
            self.signed_in = False  # whether this drops the voltage is unknown, so it does not
            return "MTI-Device Exit Command Mode"
        understood = self._execute(line)
        self.bench.steer(*(self.position if self.enabled else (0, 0)))
        return "MTI-OK" if understood else "MTI-ERR InvalidCommand"

    def _execute(self, line: str) -> bool:
        for name, low, high in self._RANGES:
            if (match := re.fullmatch(rf"MTI\+{name} (\d+)", line)) and low <= int(
                match[1]
            ) <= high:
                if self.enabled:
                    self.harm.append(f"{name} changed under high voltage")
                self.values[name] = int(match[1])
                return True
        if match := re.fullmatch(rf"MTI\+GT{_DECIMAL} {_DECIMAL} 0", line):
            x, y = float(match[1]), float(match[2])
            if max(abs(x), abs(y)) > 1:
                return False
            self.position = (x, y)
        elif line in ("MTI+EN", "MTI+DI"):
            if self.position != (0, 0):
                self.harm.append("high voltage switched off centre")
            if line == "MTI+EN" and len(self.values) < len(self._RANGES):
                self.harm.append("enabled with another mirror's settings")
            self.enabled = line == "MTI+EN"
        else:
            return False
        return True


class OptotuneMre2(Emulator):
    drivers = ("optotune-mre2",)

    def power_on(self) -> None:
        self.started = self.overheated = False
        self.position = (0.0, 0.0)

    @property
    def enabled(self) -> bool:
        return self.position != (0, 0)

    def left_by_crash(self) -> None:
        self.position, self._partial = (0.3, -0.2), b"xy= 0.1"

    def answer(self, line: str) -> str:
        self.started |= line.lower() == "start"
        if line.lower() in ("start", "acknowledge"):
            return "OK"
        if not self.started or not (match := re.fullmatch(f"xy={_DECIMAL};{_DECIMAL}", line)):
            return "NO"
        x, y = float(match[1]), float(match[2])
        if self.overheated:
            return "ERROR"
        if max(x, y) > 1 or min(x, y) < -1:
            return "OU" if max(x, y) > 1 else "OL"
        if (radius := math.hypot(x, y)) > 1:
            self.harm.append("a point outside the unit circle was moved onto it")
            x, y = x / radius, y / radius
        self.position = (x, y)
        self.bench.steer(x, y)
        return "OK"


@dataclass
class _Channel:
    on: bool = False
    function: str = "SIN"
    load_ohms: float = 50
    limits_on: bool = False
    tracking: str = "OFF"
    coupled: bool = False
    open_circuit_v: float = 0
    """What a galvo's high-impedance input gets."""

    @property
    def shown_share(self) -> float:
        return self.load_ohms / (self.load_ohms + 50)


class Generator33500B(ScpiEmulator):
    drivers = ("keysight-33500b",)
    identity = "Agilent Technologies,33522B,EMULATED,5.03-3.15-2.00-58-00"

    def power_on(self) -> None:
        super().power_on()
        self.channels = {"1": _Channel(), "2": _Channel()}
        self.position = (0.0, 0.0)
        self.largest_step = 0.0

    @property
    def enabled(self) -> bool:
        return any(channel.on for channel in self.channels.values())

    def left_by_crash(self) -> None:
        self.errors.append(UNDEFINED_HEADER)
        for channel in self.channels.values():
            channel.on, channel.function, channel.open_circuit_v = True, "DC", 1.5
        self.position = self._commands()

    def _commands(self) -> tuple[float, float]:
        full_scale_v = self.settings["volts_per_degree"] * self.settings["max_angle_deg"]
        x, y = (
            channel.open_circuit_v * channel.on / full_scale_v for channel in self.channels.values()
        )
        return x, y

    def execute(self, header: str, argument: str) -> str | None:
        if not (match := re.fullmatch(r"(OUTP|SOUR)([12])(.*)", header)):
            raise ScpiError(UNDEFINED_HEADER)
        channel = self.channels[match[2]]
        try:
            return self._set_or_get(channel, match[1] + match[3], argument)
        finally:
            if channel.on and channel.function != "DC":
                self.harm.append("a waveform reached the galvo")
            self.largest_step = max(self.largest_step, math.dist(self.position, self._commands()))
            self.position = self._commands()
            self.bench.steer(*self.position)

    def _set_or_get(self, channel: _Channel, header: str, argument: str) -> str | None:
        queries = {
            "OUTP?": str(int(channel.on)),
            "OUTP:LOAD?": scientific(channel.load_ohms),
            "SOUR:TRAC?": channel.tracking,
            "SOUR:VOLT:COUP:STAT?": str(int(channel.coupled)),
            "SOUR:FUNC?": channel.function,
            "SOUR:VOLT:OFFS?": scientific(channel.open_circuit_v * channel.shown_share),
            "SOUR:VOLT:LIM:STAT?": str(int(channel.limits_on)),
        }
        if header in queries:
            return queries[header]
        if header == "OUTP":
            channel.on = argument in ("1", "ON")
        elif header == "SOUR:FUNC":
            channel.function = argument
        elif header == "OUTP:LOAD" and channel.limits_on:
            raise ScpiError('-221,"Settings conflict"')
        elif header == "OUTP:LOAD":
            channel.load_ohms = 9.9e37 if argument == "INF" else float(argument)
        elif header == "SOUR:VOLT:OFFS":
            wanted_v = float(argument) / channel.shown_share
            channel.open_circuit_v = max(-10, min(10, wanted_v))
            if abs(wanted_v) > 10:
                self.harm.append("an offset was clipped and applied")
                raise ScpiError(OUT_OF_RANGE)
        else:
            raise ScpiError(UNDEFINED_HEADER)
        return None

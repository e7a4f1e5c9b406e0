"""Emulated instruments that time photons."""

import re

import numpy as np

from pimae.sim.emulators.gates import RunningGate
from pimae.sim.emulators.wire import Emulator


class _TimingEmulator(Emulator):
    def arrivals_ps(self, gate_s: float) -> np.ndarray:
        """Each click's time after its laser pulse."""
        photons = self.bench.gate(gate_s, timing=True).photons
        assert photons is not None
        return photons["tick"].repeat(photons["count"]) * self.bench.physics.tick_ps


class Tdc1(_TimingEmulator):
    drivers = ("s15-tdc1",)
    _TICK_PS = 2000
    _CLOCK_MISMATCH = 3.7e-5  # the laser does not run on the TDC1's clock

    def power_on(self) -> None:
        self.gate_ms, self.stamping = 1000, False

    def left_by_crash(self) -> None:
        self.stamping = True

    def feed_line(self, line: bytes) -> bytes:
        return super().feed_line(line) if line.strip() else b""

    def answer(self, line: str) -> bytes:
        return b"".join(self._execute(command.strip()) for command in line.lower().split(";"))

    def _execute(self, command: str) -> bytes:
        if command == "*rst":
            self.power_on()
        elif command in ("singles", "timestamp"):
            self.stamping = command == "timestamp"
        elif match := re.fullmatch(r"time (\d+)", command):
            self.gate_ms = int(match[1]) % 65_536
        elif command == "time?":
            return b"%d\r\n" % ((self.gate_ms + 32_768) % 65_536 - 32_768)
        elif command == "*idn?":
            return b"S-Fifteen Instruments TDC1 EMULATED\r\n"
        elif command == "counts?":
            return self._stream() if self.stamping else self._singles()
        return b""

    def _singles(self) -> bytes:
        counts = [0, 0, 0, 0]
        counts[self.settings.get("channel", 1) - 1] = int(
            self.bench.gate(self.gate_ms / 1000).counts[0]
        )
        return " ".join(map(str, counts)).encode() + b"\r\n"

    def _stream(self) -> bytes:
        gate_s, start_ps = self.gate_ms / 1000, self.bench.clock.now_ns() * 1000
        pulses_ps = np.empty(0)
        if self.settings.get("laser_period_ns") and self.bench.laser_on:
            pulses_ps = np.arange(
                0, gate_s * 1e12, self.bench.physics.period_ps * (1 + self._CLOCK_MISMATCH)
            )
            delays_ps = self.arrivals_ps(gate_s)
            clicks_ps = (
                self.bench.stream("pulse number").choice(pulses_ps, len(delays_ps)) + delays_ps
            )
        else:
            clicks_ps = np.concatenate(self.bench.timestamps_s(gate_s)) * 1e12
        # In a quiet half of the clock's range, a word without an event keeps the host in step.
        half_ps, events_ps = 2**26 * self._TICK_PS, np.r_[pulses_ps, clicks_ps]
        busy = np.unique(events_ps // half_ps)
        idle_ps = (np.setdiff1d(np.arange(gate_s * 1e12 // half_ps), busy) + 0.5) * half_ps
        times_ps = np.r_[events_ps, idle_ps]
        sync, detector = (
            1 << self.settings.get(key, default) - 1
            for key, default in (("sync_channel", 4), ("channel", 1))
        )
        bits = np.repeat([sync, detector, 0b10001], [len(pulses_ps), len(clicks_ps), len(idle_ps)])
        order = np.argsort(times_ps, kind="stable")
        ticks = ((start_ps + times_ps[order]) // self._TICK_PS).astype(np.int64) % 2**27
        return (ticks << 5 | bits[order]).astype("<u4").tobytes()


class Id900(_TimingEmulator):
    drivers = ("idq-id900",)
    address_format = "tcp://127.0.0.1:{port}"
    reply_end = b""
    _SETTINGS = r"(DEVICE|INPUT[1-4]|START|TSCO[5-8]|HIST1:MIN|REC:(TRIG|ENAB|NUM))\S* .+"
    _SOURCES = r"STAR\w*|REC|TS(CO|GE)\d+"

    def power_on(self) -> None:
        self.values = {"HIST1:BCOU": 1000, "HIST1:BWID": 100, "REC:DURA": 10**12}
        self.histogram = np.zeros(16_384, np.int64)
        self.playing, self._gate = False, RunningGate(self.bench.clock, 0)
        self.sync_connected, self.hires_error, self.step_ps = True, 0, 100
        self.links: dict[str, str] = {}

    def left_by_crash(self) -> None:
        self.histogram[5], self.playing = 4711, True
        self.hires_error = 2

    def answer(self, line: str) -> str:
        header, _, argument = line.upper().partition(" ")
        key = re.sub(r"(:\w{4})\w*\??$", r"\1", header)
        if key in self.values and header.endswith("?"):
            return f"{self.values[key]}TB"
        if key in self.values:
            if not argument.isdecimal():
                return "SCPI_ERR_PARAM_TYPE"
            self.values[key] = int(argument)
            return f"Value set to {self.values[key]}"
        if key == "HIST1:FLUS":
            self.histogram[:] = 0
            return "Flushed Histogram!"
        if key in ("REC:PLAY", "REC:STOP"):
            self.playing = key == "REC:PLAY"
            self._gate = RunningGate(self.bench.clock, self.values["REC:DURA"] / 1e12)
            return f"{key[4:].title()} command sent"
        if key == "REC:STAG":
            return self._stage()
        if key == "HIST1:DATA":
            return f"[{','.join(map(str, self.histogram[: self.values['HIST1:BCOU']].tolist()))}]"
        return self._set_up(header, argument)

    def _set_up(self, header: str, argument: str) -> str:
        answers = {
            "*IDN?": "ID Quantique ID900 Time Controller EMULATED",
            "DEVICE:RESOLUTION:BWID?": f"{self.step_ps}TB",
            "START:COUNTER?": str(self.sync_connected * round(1e12 / self.bench.physics.period_ps)),
        }
        if header in answers:
            return answers[header]
        if header.endswith(":HIRES:ERROR?"):
            return str(self.hires_error)
        if header.endswith(":HIRES:ERROR:CLEAR"):
            self.hires_error = 0
            return "Cleared"
        if match := re.fullmatch(r"HIST1:(?:INPORT:)?(REF|STOP|ENAB)\w*:LINK", header):
            if not re.fullmatch(self._SOURCES, argument):
                return "No connection"
            self.links[match[1]] = argument
        elif not re.fullmatch(self._SETTINGS, f"{header} {argument}"):
            return "SCPI_ERR_INVALID_CMD"
        if header == "DEVICE:RESOLUTION":
            self.step_ps = 13 if argument == "HIRES" else 100
        return f"Value set to {argument}"

    def _stage(self) -> str:
        if not self.playing:
            return "IDLE"
        if not self._gate.is_over:
            return "PLAYING"
        with self._gate.ending() as gate_s:
            bins = (self.arrivals_ps(gate_s) // self.values["HIST1:BWID"]).astype(int)
        if self.sync_connected and {"REF", "STOP"} <= self.links.keys():
            np.add.at(self.histogram, bins[bins < len(self.histogram)], 1)
        self.playing = False
        return "PLAYING"

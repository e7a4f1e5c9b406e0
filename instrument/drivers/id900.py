"""ID Quantique ID900 and ID1000 time controllers: one histogram a pixel, over ZeroMQ."""

import math
import time
from dataclasses import dataclass
from typing import Literal

import numpy as np

from pimae.core.errors import DeviceError
from pimae.core.frame import Timebase
from pimae.core.tables import require_between
from pimae.instrument.link import Dialect, Link, ReplyError
from pimae.instrument.ports import ZmqPort

_MOST_BINS = 16_384


@dataclass
class Id900:
    address: str
    threshold_v: float
    sync_threshold_v: float
    laser_period_ns: float
    bin_ps: int = 13
    channel: Literal[1, 2, 3, 4] = 1
    routing: list[str] | None = None
    """Commands that join the inputs to histogram 1; firmware versions spell them differently."""
    timeout_s: float = 2.0

    def __post_init__(self) -> None:
        require_between("bin_ps", self.bin_ps, 1)
        self._bins = math.ceil(self.laser_period_ns * 1000 / self.bin_ps)
        require_between(
            "the number of bins, laser_period_ns over bin_ps,", self._bins, 1, _MOST_BINS
        )
        # A late reply dies with its socket, so any answer shows that the two are in step.
        dialect = Dialect("IDQ time controller", b"", b"\n", "REC:STAGe?", lambda line: True)
        self._link = Link(ZmqPort(self.address), dialect, self.timeout_s)
        self._gate_s = 0.0

    def _exchange(self, command: str) -> str:
        reply = self._link.exchange(command, r"[ -~\s]*")[0]
        if "SCPI_ERR" in reply:
            raise DeviceError(f"{self._link} refused {command!r}: {reply}")
        return reply

    def _order(self, *commands: str) -> None:
        self._link.retrying(lambda: [self._exchange(command) for command in commands])

    def _number(self, query: str) -> int:
        return int(self._link.ask(query, r"(\d+)\s*(?:TB|ps)?")[1])

    def open(self) -> str:
        identity = self._link.open("*IDN?", r".*(ID ?Q|ID900|ID1000|Time ?Controller).*")
        edge = "ENABLE ON;COUPLING DC;EDGE RISING;THRESHOLD"
        routing = ["HIST1:INPORT:REF:LINK STAR", f"HIST1:INPORT:STOP:LINK TSCO{4 + self.channel}"]
        self._order(
            "DEVICE:CONFIGURATION:LOAD HISTO",
            "DEVICE:RESOLUTION HIRES",
            f"INPUT{self.channel}:{edge} {self.threshold_v:g}V",
            f"START:{edge} {self.sync_threshold_v:g}V",
            *(self.routing or routing),
            *("REC:TRIG:ARM:MODE MANUal", "REC:ENABle ON", "REC:STOP", "REC:NUM 1"),
            f"HIST1:BCOUnt {self._bins}",
            f"HIST1:BWID {self.bin_ps}",
        )
        if (width_ps := self._number("HIST1:BWID?")) != self.bin_ps:
            raise DeviceError(
                f"{self._link} has no bins of {self.bin_ps} ps; try bin_ps = {width_ps}"
            )
        if self._number(f"INPUT{self.channel}:HIRES:ERROR?"):
            raise DeviceError(
                f"{self._link} reports a high-resolution error; recalibrate the instrument"
            )
        return identity

    def set_dwell(self, dwell_s: float) -> float:
        self._order(f"REC:DURation {round(dwell_s * 1e12)}")
        self._gate_s = dwell_s
        return dwell_s

    def timebase(self) -> Timebase:
        return Timebase(self.bin_ps, self.laser_period_ns * 1000)

    def _record(self) -> np.ndarray:
        for command in ("REC:STOP", "HIST1:FLUSh", "REC:PLAY"):
            self._exchange(command)
        deadline_s = time.monotonic() + self._gate_s + self.timeout_s
        while self._link.exchange("REC:STAGe?", "[A-Z]+")[0].upper() == "PLAYING":
            if time.monotonic() > deadline_s:
                raise ReplyError("no end to its recording")
            time.sleep(min(self._gate_s / 20, 0.05))
        values = self._link.exchange("HIST1:DATA?", r"\[([\d,\s]*)\]")[1].split(",")
        if len(values) != self._bins or not all(value.strip().isdecimal() for value in values):
            raise ReplyError(f"a histogram that does not hold {self._bins} numbers")
        return np.array(values, np.int64)

    def histogram(self) -> tuple[np.ndarray, np.ndarray]:
        counts = self._link.retrying(self._record)
        return np.flatnonzero(counts), counts[counts > 0]

    def count(self) -> int:
        return int(self.histogram()[1].sum())

    def close(self) -> None:
        self._link.close()

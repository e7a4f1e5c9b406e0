"""A detector's gate and its answers, which are checked because anyone may have written it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from pimae.core.errors import DeviceError, InputError
from pimae.core.frame import Channel, Timebase
from pimae.core.messages import warn
from pimae.core.units import format_seconds
from pimae.core.visits import photon_rows
from pimae.instrument.calls import Device
from pimae.instrument.protocols import TimingDetector
from pimae.instrument.waveforms import GATE_RANGE_S


@dataclass
class Gating:
    detector: Device
    clocked_gate_s: Callable[[float], float] | None = None
    """Takes the place of the detector's `set_dwell`, where the scanner's clock makes the gates."""
    gate_s: float = math.nan
    _asked_s: float = math.nan

    @property
    def _range_s(self) -> tuple[float, float]:
        if self.clocked_gate_s:
            return GATE_RANGE_S
        return getattr(self.detector.driver, "dwell_range_s", (0, math.inf))

    @property
    def channels(self) -> tuple[Channel, ...]:
        """As a run's header has them."""
        return tuple(map(Channel, getattr(self.detector.driver, "counted_channels", [""])))

    def require_possible(self, dwell_s: float) -> None:
        """For the dwell that the operator asked for, once the detector is open."""
        shortest_s, longest_s = self._range_s
        if not shortest_s * (1 - 1e-9) <= dwell_s <= longest_s:
            raise InputError(
                f"this rig cannot count for a dwell of {format_seconds(dwell_s)}; it can from "
                f"{format_seconds(shortest_s)} to {format_seconds(longest_s)}",
                "dwell_s",
            )

    def set(self, dwell_s: float) -> float:
        """Returns the gate that the detector really uses."""
        if dwell_s not in (self._asked_s, self.gate_s):
            shortest_s, longest_s = self._range_s
            set_dwell = self.clocked_gate_s or partial(self.detector.ask, "set_dwell")
            gate_s = set_dwell(min(max(dwell_s, shortest_s), longest_s))
            self.gate_s = checked_seconds(gate_s, "the detector's set_dwell", "its gate")
            self._asked_s = dwell_s
        return self.gate_s

    def set_nominal(self, dwell_s: float) -> None:
        """The dwell that the operator asked for, who is told if it is rounded."""
        if not math.isclose(self.set(dwell_s), dwell_s, rel_tol=1e-6):
            asked, used = format_seconds(dwell_s), format_seconds(self.gate_s)
            warn(f"the detector cannot gate for {asked} and uses {used}")

    def timebase(self) -> Timebase:
        if not times_photons(self.detector.driver):
            raise InputError("this detector counts photons, but cannot time them")
        timebase = self.detector.ask("timebase")
        if not (isinstance(timebase, Timebase) and timebase.tick_ps > 0):
            raise DeviceError(f"the detector gave {timebase!r}, not a Timebase with a tick above 0")
        return timebase

    def _gate(self, method: str) -> Any:
        return self.detector.ask(method, work_s=self.gate_s, until=self.detector.stop.check)

    def count(self) -> int:
        counts: int = self._gate("count")
        if not (isinstance(counts, Real) and 0 <= float(counts) < math.inf and counts % 1 == 0):
            raise DeviceError(f"the detector gave {counts!r}, which is no count")
        return int(counts)

    def histogram(self) -> np.ndarray:
        """One gate's PHOTON rows."""
        ticks, counts = _whole_lists(self._gate("histogram"), 2, "a histogram's ticks and counts")
        return photon_rows(ticks[counts > 0], counts[counts > 0])

    def timestamps_s(self) -> np.ndarray:
        """Of one gate that the detector times itself, on a clocked rig too."""
        if self.clocked_gate_s:
            self.detector.ask("set_dwell", self.gate_s)
        return self._gate("timestamps_s")


def times_photons(detector: object) -> bool:
    clocked = hasattr(detector, "timebase") and hasattr(detector, "gate_histograms")
    return clocked or isinstance(detector, TimingDetector)


def checked_seconds(answer: Any, giver: str, meant: str) -> float:
    if not (isinstance(answer, Real) and 0 < float(answer) < math.inf):
        raise DeviceError(f"{giver} gave {answer!r}, not {meant} in seconds")
    return float(answer)


def checked_counts(answer: Any, gates: int) -> np.ndarray:
    (counts,) = _whole_lists([answer], 1, "the detector's gate_counts")
    if len(counts) != gates:
        raise DeviceError(f"the detector gave {len(counts)} counts for {gates} gates")
    return counts


def checked_histograms(answer: Any, gates: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each gate's counts, all PHOTON rows, and how many of those are each gate's."""
    table = _whole_lists(answer, 3, "the gates, ticks and counts of gate_histograms")
    gate, ticks, counts = table[:, table[2] > 0]
    if gate.max(initial=0) >= gates:
        raise DeviceError(f"the detector gave photons for gate {gate.max()}, of only {gates}")
    order = np.argsort(gate, kind="stable")
    return (
        np.bincount(gate, counts, gates).astype(np.int64),
        photon_rows(ticks[order], counts[order]),
        np.bincount(gate, minlength=gates),
    )


def _whole_lists(answer: Any, lists: int, what: str) -> np.ndarray:
    try:
        table = np.array(answer, float)
    except (TypeError, ValueError):
        table = np.empty(0)
    if table.ndim != 2 or len(table) != lists:
        shape = f"{lists} lists of one length" if lists > 1 else "a list of numbers"
        raise DeviceError(f"{what} must be {shape}")
    if not ((table >= 0) & (table < 2**53) & (table == table.round())).all():
        raise DeviceError(f"{what} must be whole numbers from 0")
    return table.astype(np.int64)

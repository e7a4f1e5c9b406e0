"""A detector's gate and its answers, which are checked because anyone may have written it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np

from pimae.core.errors import DeviceError, InputError
from pimae.core.frame import MAX_CHANNELS, Channel, Timebase
from pimae.core.messages import warn
from pimae.core.units import format_seconds
from pimae.core.visits import PHOTON, channel_rows, photon_rows
from pimae.instrument.calls import Device
from pimae.instrument.protocols import TimingDetector
from pimae.instrument.waveforms import GATE_RANGE_S

_NO_PHOTONS = np.empty(0, PHOTON)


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

    @cached_property
    def channels(self) -> tuple[Channel, ...]:
        """As a run's header has them."""
        return channels_of(self.detector.driver)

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

    def count(self) -> tuple[int, np.ndarray]:
        """One gate's counts over all channels, and its PHOTON rows if there are several."""
        answer, channels = self._gate("count"), len(self.channels)
        if channels > 1:
            counts = checked_counts([answer], 1, channels, "count")
            return int(counts.sum()), channel_rows(counts)[0]
        if not (isinstance(answer, Real) and 0 <= float(answer) < math.inf and answer % 1 == 0):
            raise DeviceError(f"the detector gave {answer!r}, which is no count")
        return int(float(answer)), _NO_PHOTONS

    def histogram(self) -> tuple[int, np.ndarray]:
        """One gate's counts and PHOTON rows."""
        several = len(self.channels) > 1
        what = "a histogram's " + ("ticks, counts and channels" if several else "ticks and counts")
        rows = _photon_rows(_whole_lists(self._gate("histogram"), 2 + several, what), self.channels)
        return int(rows["count"].sum()), rows[rows["count"] > 0]

    def timestamps_s(self) -> list[np.ndarray]:
        """For each channel, of one gate that the detector times itself, on a clocked rig too."""
        if self.clocked_gate_s:
            self.detector.ask("set_dwell", self.gate_s)
        answer = self._gate("timestamps_s")
        if len(self.channels) == 1:
            return [answer]
        if len(answer) != len(self.channels):
            raise DeviceError(
                f"timestamps_s must give a list for each of {len(self.channels)} channels"
            )
        return list(answer)


def channels_of(detector: object) -> tuple[Channel, ...]:
    names = getattr(detector, "counted_channels", [""])
    if not (isinstance(names, list | tuple) and 1 <= len(names) <= MAX_CHANNELS):
        raise DeviceError(f"the detector's counted_channels must list 1 to {MAX_CHANNELS} names")
    return tuple(Channel(str(name)) for name in names)


def times_photons(detector: object) -> bool:
    clocked = hasattr(detector, "timebase") and hasattr(detector, "gate_histograms")
    return clocked or isinstance(detector, TimingDetector)


def checked_seconds(answer: Any, giver: str, meant: str) -> float:
    if not (isinstance(answer, Real) and 0 < float(answer) < math.inf):
        raise DeviceError(f"{giver} gave {answer!r}, not {meant} in seconds")
    return float(answer)


def checked_counts(
    answer: Any, gates: int, channels: int, giver: str = "gate_counts"
) -> np.ndarray:
    """Returns (gates, channels)."""
    what = f"the detector's {giver}"
    if channels > 1:
        try:
            answer = np.array(answer, float)
        except (TypeError, ValueError):
            answer = np.empty(0)
        if answer.shape[1:] != (channels,):
            raise DeviceError(f"{what} must have a count for each of its {channels} channels")
    columns = _whole_lists(answer.T if channels > 1 else [answer], channels, what)
    if len(columns[0]) != gates:
        raise DeviceError(f"the detector gave {len(columns[0])} counts for {gates} gates")
    return np.stack(columns, 1, dtype=np.int64)


def checked_histograms(
    answer: Any, gates: int, channels: Sequence[Channel]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each gate's counts, all PHOTON rows, and how many of those are each gate's."""
    several = len(channels) > 1
    what = "gates, ticks, counts and channels" if several else "gates, ticks and counts"
    columns = _whole_lists(answer, 3 + several, f"the {what} of gate_histograms")
    gate, _, counts, *_ = columns
    if not (counts.all() and (gate[1:] >= gate[:-1]).all()):
        order = np.flatnonzero(counts)[np.argsort(gate[counts > 0], kind="stable")]
        gate, _, counts, *_ = columns = [column[order] for column in columns]
    if gate.max(initial=0) >= gates:
        raise DeviceError(f"the detector gave photons for gate {gate.max()}, of only {gates}")
    starts = np.searchsorted(gate, np.arange(gates, dtype=np.result_type(gate, np.int32)))
    totals, rows = np.zeros(gates, np.int64), np.diff(starts, append=len(gate))
    totals[rows > 0] = np.add.reduceat(counts, starts[rows > 0], dtype=np.int64)
    return totals, _photon_rows(columns[1:], channels), rows


def _photon_rows(columns: list[np.ndarray], channels: Sequence[Channel]) -> np.ndarray:
    if len(channels) > 1 and (last := columns[2].max(initial=0)) >= len(channels):
        raise DeviceError(f"the detector gave photons for channel {last}, of only {len(channels)}")
    return photon_rows(*columns)


def _whole_lists(answer: Any, lists: int, what: str) -> list[np.ndarray]:
    try:
        given = map(np.asarray, answer)
        columns = [each if each.dtype.kind == "i" else each.astype(float) for each in given]
    except (TypeError, ValueError):
        columns = []
    if len(columns) != lists or any(c.ndim != 1 or c.shape != columns[0].shape for c in columns):
        shape = f"{lists} lists of one length" if lists > 1 else "a list of numbers"
        raise DeviceError(f"{what} must be {shape}")
    for each in columns:
        in_range = each.min(initial=0) >= 0 and float(each.max(initial=0)) < 2**53
        if not (in_range and (each.dtype.kind == "i" or (each == each.round()).all())):
            raise DeviceError(f"{what} must be whole numbers from 0")
    return [each if each.dtype.kind == "i" else each.astype(np.int64) for each in columns]

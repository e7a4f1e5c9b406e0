"""A scanner, a detector and perhaps a shutter, driven together within their limits."""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pimae.core.errors import InputError, SafetyError
from pimae.core.visits import Visits
from pimae.instrument.clocks import Clock, RealClock
from pimae.instrument.executors import Executor
from pimae.instrument.executors.clocked import ClockedBench, ClockedExecutor
from pimae.instrument.executors.playing import WaveformBench
from pimae.instrument.executors.stepped import SteppedExecutor
from pimae.instrument.gating import Gating
from pimae.instrument.motion import Limits, Steering, checked_position
from pimae.instrument.protocols import (
    Detector,
    ReadsBack,
    Scanner,
    Shutter,
    TimeTagger,
    share_a_clock,
)
from pimae.instrument.shuttering import Shuttering
from pimae.instrument.stopping import Stop
from pimae.instrument.sweeps import Course, Sweep

log = logging.getLogger("pimae")
_RATE_SPAN_S = 1e-3
CANNOT_FLY = (
    "a flying scan needs one clock for the mirror and the detector, such as an NI card's, but on "
    "this rig the computer times each pixel; use --pattern raster"
)


@dataclass
class Rig:
    scanner: Scanner
    detector: Detector
    limits: Limits
    clock: Clock = field(default_factory=RealClock)
    clocked: ClockedBench | None = None
    """Plays whole courses on both devices. Without it the computer times each visit."""
    stop: Stop = field(default_factory=Stop)
    shutter: Shutter | None = None
    shutter_travel_s: float = 0.0

    def __post_init__(self) -> None:
        self.steering = Steering(self.scanner, self.limits, self.clock)
        self.light = Shuttering(self.shutter, self.clock, self.shutter_travel_s)
        self.gating = Gating(self.detector)
        self.devices: dict[str, str] = {}
        self._overheads_s: deque[float] = deque(maxlen=16)
        self._may_park = False

    @contextmanager
    def opened(self) -> Iterator["Rig"]:
        """However the block ends, the shutter is closed, then the mirror is parked and disabled.

        If that fails, the error says so.
        """
        with self.stop.hearing_signals(), self.stop.running(), ExitStack() as connections:
            self._join_clocks()
            self.devices = {}
            # The mirror comes last: it is never enabled in the light, or without a detector.
            for role, device in (("shutter", self.shutter), ("detector", self.detector)):
                if device is not None:
                    connections.callback(_disconnect, role, device)
                    self.devices[role] = str(device.open())
            if self.stop.signals:
                self.stop.check()
            try:
                self._open_scanner()
                yield self
            except BaseException as cause:
                self._make_safe(cause)
                raise
            self._make_safe(None)

    def _join_clocks(self) -> None:
        pair: tuple[Any, Any] = self.scanner, self.detector
        self.gating = Gating(self.detector)
        if share_a_clock(*pair):
            self.clocked = bench = WaveformBench(*pair, self.steering, self.light, self.stop)
            self.gating = Gating(self.detector, bench.gate_s)

    def _open_scanner(self) -> None:
        self.devices["scanner"] = str(self.scanner.open())
        if isinstance(self.scanner, ReadsBack):
            # If that fails it is not parked: from an unknown place, that would be a jump.
            self.steering.position = checked_position(self.scanner.found_at(), "found_at")
        self._may_park = True
        if isinstance(self.scanner, ReadsBack):
            self.steering.travel(0.0, 0.0)

    def _make_safe(self, cause: BaseException | None) -> None:
        dangers = []
        if light_failure := _tried_twice(self.light.shut):
            dangers.append(
                f"THE SHUTTER MAY STILL BE OPEN: it could not be closed ({light_failure}). "
                "Block the laser by hand."
            )
        failure = _tried_twice(self._park)
        try:
            self.scanner.close()
        except Exception as error:
            failure = failure or error
        self._may_park = False
        if failure:
            dangers.append(
                f"THE MIRROR MAY STILL BE ENABLED: it could not be parked and disabled "
                f"({failure}). Reconnect and run `pimae rig check`, which does both, before you "
                "unplug the mirror."
            )
        if dangers:
            before = [f"{cause}."] if cause and str(cause) else []
            raise SafetyError(" ".join(before + dangers)) from failure or light_failure

    def _park(self) -> None:
        if self._may_park:
            self.steering.travel(0.0, 0.0)

    def measure(self, sweep: Sweep) -> Iterator[Visits]:
        """The one way to any executor: the whole sweep is checked before anything moves.

        It opens the shutter, which the caller closes unless more is to be measured at once.
        """
        if sweep.starts_line is not None and not self.clocked:
            raise InputError(CANNOT_FLY)
        if not len(sweep):
            return
        course = Course.plot(sweep, self.steering.position, self.limits, not self.clocked)
        if self.shutter is not None and self.light.wanted and not self.light.is_open:
            x, y = sweep.commands[0].tolist()
            self.steering.travel(x, y, self.stop)
            course = Course.plot(sweep, self.steering.position, self.limits, not self.clocked)
        self.stop.check()
        self.light.set(self.light.wanted)
        measured = self._executor().run(course, self.stop)
        yield from self.light.vouched(self._undazzled(measured), each=bool(self.clocked))

    def _undazzled(self, measured: Iterator[Visits]) -> Iterator[Visits]:
        for visits in measured:
            counts, dwell_s = visits.rows["counts"], visits.rows["dwell_s"]
            if (rates_hz := counts / dwell_s).max(initial=0) > self.limits.rate_hz:
                rates_hz = _recent_rates_hz(counts, dwell_s)
            if (too_bright := rates_hz > self.limits.rate_hz * (1 + 1e-9)).any():
                if first := int(too_bright.argmax()):
                    yield visits.head(first)
                raise self._dazzled(rates_hz[first])
            yield visits

    def _executor(self) -> Executor:
        if self.clocked:
            return ClockedExecutor(self.steering, self.clocked)
        return SteppedExecutor(self.steering, self.gating, self._overheads_s)

    def timestamps_s(self) -> np.ndarray:
        assert isinstance(self.detector, TimeTagger)
        self.stop.check()
        gate_s = self.gating.gate_s
        if self.gating.clocked_gate_s:
            gate_s = self.detector.set_dwell(gate_s)
        stamps = self.detector.timestamps_s()
        if (rate_hz := len(stamps) / gate_s) > self.limits.rate_hz:
            raise self._dazzled(rate_hz)
        return stamps

    def _dazzled(self, rate_hz: float) -> SafetyError:
        return SafetyError(
            f"stopped: the detector counts {rate_hz:,.0f} a second, above the "
            f"rig's max_rate_hz of {self.limits.rate_hz:,.0f}. Block or dim the light"
        )


def _recent_rates_hz(counts: np.ndarray, dwell_s: np.ndarray) -> np.ndarray:
    """Short gates are judged together with those before, as a few photons say little of a rate."""
    if len(counts) == 1 or dwell_s.min() >= _RATE_SPAN_S:
        return counts / dwell_s
    counted, open_s = np.r_[0, np.cumsum(counts)], np.r_[0, np.cumsum(dwell_s)]
    since = np.maximum(np.searchsorted(open_s, open_s[1:] - _RATE_SPAN_S, "right") - 1, 0)
    span_s = np.maximum(open_s[1:] - open_s[since], min(_RATE_SPAN_S, open_s[-1]))
    return (counted[1:] - counted[since]) / span_s


def _tried_twice(action: Callable[[], None]) -> Exception | None:
    """The second try reconnects, if the first found the connection gone."""
    for _ in range(2):
        try:
            action()
        except Exception as error:
            failure = error
        else:
            return None
    return failure


def _disconnect(role: str, device: Detector | Shutter) -> None:
    try:
        device.close()
    except Exception as error:
        log.warning("the %s did not close cleanly: %s", role, error)

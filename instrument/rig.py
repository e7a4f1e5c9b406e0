"""A scanner and a detector, driven together within their limits."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from pimae.core.errors import InputError, SafetyError
from pimae.core.visits import Visits
from pimae.instrument.clocks import Clock, RealClock
from pimae.instrument.executors import Executor
from pimae.instrument.executors.clocked import ClockedBench, ClockedExecutor
from pimae.instrument.executors.stepped import SteppedExecutor
from pimae.instrument.gating import Gating
from pimae.instrument.motion import Limits, Steering
from pimae.instrument.protocols import Detector, ReadsBack, Scanner, TimeTagger
from pimae.instrument.stopping import Stop
from pimae.instrument.sweeps import Course, Sweep

log = logging.getLogger("pimae")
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

    def __post_init__(self) -> None:
        self.steering = Steering(self.scanner, self.limits, self.clock)
        self.gating = Gating(self.detector)
        self.devices: dict[str, str] = {}
        self._mirror_enabled = False

    @contextmanager
    def opened(self) -> Iterator["Rig"]:
        """However the block ends, the mirror is parked and disabled, or the error says not."""
        with self.stop.hearing_signals(), self.stop.running():
            try:
                # The detector first: if it is missing, the mirror is never enabled.
                self.gating = Gating(self.detector)
                self.devices = {"detector": str(self.detector.open())}
                if self.stop.signals:
                    self.stop.check()
                try:
                    self._open_scanner()
                    yield self
                except BaseException as cause:
                    self._shut_down_scanner(cause)
                    raise
                self._shut_down_scanner(None)
            finally:
                try:
                    self.detector.close()
                except Exception as error:
                    log.warning("the detector did not close cleanly: %s", error)

    def _open_scanner(self) -> None:
        self.devices["scanner"] = str(self.scanner.open())
        self._mirror_enabled = True
        if isinstance(self.scanner, ReadsBack):
            self.steering.position = self.scanner.found_at()
            self.steering.travel(0.0, 0.0)

    def _shut_down_scanner(self, cause: BaseException | None) -> None:
        failure = None
        # The second try reconnects, if the first found the connection gone.
        for _ in range(2 if self._mirror_enabled else 0):
            try:
                self.steering.travel(0.0, 0.0)
                failure = None
                break
            except Exception as error:
                failure = error
        try:
            self.scanner.close()
        except Exception as error:
            failure = failure or error
        self._mirror_enabled = False
        if failure:
            before = f"{cause}. " if cause and str(cause) else ""
            raise SafetyError(
                f"{before}THE MIRROR MAY STILL BE ENABLED: it could not be parked and disabled "
                f"({failure}). Reconnect and run `pimae rig check`, which does both, before you "
                "unplug the mirror."
            ) from failure

    def measure(self, sweep: Sweep) -> Iterator[Visits]:
        """The one way to any executor: the whole sweep is checked before anything moves."""
        if sweep.starts_line is not None and not self.clocked:
            raise InputError(CANNOT_FLY)
        course = Course.plot(sweep, self.steering.position, self.limits, stepped=not self.clocked)
        for visits in self._executor().run(course, self.stop):
            counts, dwell_s = visits.rows["counts"], visits.rows["dwell_s"]
            if (too_bright := counts > self.limits.rate_hz * dwell_s).any():
                if first := int(too_bright.argmax()):
                    yield visits.head(first)
                raise self._dazzled(counts[first] / dwell_s[first])
            yield visits

    def _executor(self) -> Executor:
        if self.clocked:
            return ClockedExecutor(self.steering, self.clocked)
        return SteppedExecutor(self.steering, self.gating)

    def timestamps_s(self) -> np.ndarray:
        assert isinstance(self.detector, TimeTagger)
        self.stop.check()
        stamps = self.detector.timestamps_s()
        if (rate_hz := len(stamps) / self.gating.gate_s) > self.limits.rate_hz:
            raise self._dazzled(rate_hz)
        return stamps

    def _dazzled(self, rate_hz: float) -> SafetyError:
        return SafetyError(
            f"stopped: the detector counts {rate_hz:,.0f} a second, above the "
            f"rig's max_rate_hz of {self.limits.rate_hz:,.0f}. Block or dim the light"
        )

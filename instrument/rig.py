"""A scanner, a detector and perhaps a shutter, driven together within their limits."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import copy_context
from dataclasses import dataclass, field

import numpy as np

from pimae.core.errors import InputError, SafetyError
from pimae.core.messages import warn
from pimae.core.rig_file import DEADLINE_S
from pimae.core.visits import Visits
from pimae.instrument.calls import Device, DriverThread
from pimae.instrument.channels import label
from pimae.instrument.clocks import Clock, RealClock, VirtualClock
from pimae.instrument.executors import Executor
from pimae.instrument.executors.clocked import ClockedBench, ClockedExecutor
from pimae.instrument.executors.stepped import SteppedExecutor
from pimae.instrument.executors.waveform_bench import WaveformBench
from pimae.instrument.gating import Gating
from pimae.instrument.motion import Limits, Steering, checked_position
from pimae.instrument.protocols import Detector, ReadsBack, Scanner, Shutter, share_a_clock
from pimae.instrument.rate_limit import too_bright, within_rate
from pimae.instrument.shuttering import Shuttering
from pimae.instrument.stopping import POLL_S, Stop
from pimae.instrument.sweeps import Course, Sweep
from pimae.instrument.wiring import require_tolerated_levels

_STILL_OPEN = "THE SHUTTER MAY STILL BE OPEN: it could not be closed ({}). Block the laser by hand."
_STILL_ON = (
    "THE MIRROR MAY STILL BE ENABLED: it could not be parked and disabled ({}). Reconnect and "
    "run `pimae rig check`, which does both, before you unplug the mirror."
)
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
    deadlines_s: Mapping[str, float] = field(default_factory=dict)
    """By role: how long a call to that device may take beyond its gate."""
    levels_v: Mapping[str, float] = field(default_factory=dict)
    """The heights of the pulses at the detector's inputs, as the rig file states them."""

    def __post_init__(self) -> None:
        self.devices: dict[str, str] = {}
        self._overheads_s: deque[float] = deque(maxlen=16)
        # The shutter has a thread to itself, so that no other device can keep it open.
        self._bench_thread, self._shutter_thread = DriverThread(), DriverThread()

    @contextmanager
    def opened(self, dwell_s: float | None = None) -> Iterator["Rig"]:
        """However the block ends, the shutter is closed, then the mirror is parked and disabled.

        If that fails, the error says so. `dwell_s` is the one that the operator asked for.
        """
        with self.stop.hearing_signals(), self.stop.running(), ExitStack() as connections:
            connections.callback(self._bench_thread.retire)
            connections.callback(self._shutter_thread.retire)
            # The mirror comes last: it is never enabled in the light, or without a detector.
            for device in self._join_devices():
                connections.callback(_disconnect, device)
                self.devices[device.role] = device.open()
            rehearsal = isinstance(self.clock, VirtualClock)
            require_tolerated_levels(self.scanner, self.detector, self.levels_v, rehearsal)
            if dwell_s:
                self.gating.require_possible(dwell_s)
            if self.stop.signals:
                self.stop.check()
            try:
                self._open_scanner()
                if dwell_s:
                    self.gating.set_nominal(dwell_s)
                connections.enter_context(self._guarded())
                yield self
            except BaseException as cause:
                self._make_safe_or_say(cause)
                raise
            self._make_safe_or_say(None)

    def _join_devices(self) -> list[Device]:
        """Returns those that are opened before the scanner."""

        def device(role: str, thread: DriverThread) -> Device:
            deadline_s = self.deadlines_s.get(role, DEADLINE_S)
            return Device(role, getattr(self, role), thread, self.stop, deadline_s)

        scanner, detector = (device(role, self._bench_thread) for role in ("scanner", "detector"))
        shutter = None if self.shutter is None else device("shutter", self._shutter_thread)
        self.steering = Steering(scanner, self.limits, self.clock)
        self.light = Shuttering(shutter, self.clock, self.shutter_travel_s)
        self.gating = Gating(detector)
        if share_a_clock(self.scanner, self.detector):
            self.clocked = bench = WaveformBench(scanner, detector, self.steering, self.light)
            self.gating = Gating(detector, bench.gate_s)
        self.devices, self._may_park = {}, False
        self._dangers: dict[str, Exception] | None = None
        return [shutter, detector] if shutter else [detector]

    def _open_scanner(self) -> None:
        scanner = self.steering.scanner
        self.devices["scanner"] = scanner.open()
        if isinstance(self.scanner, ReadsBack):
            # If that fails it is not parked: from an unknown place, that would be a jump.
            self.steering.position = checked_position(scanner.ask("found_at"), "found_at")
        self._may_park = True
        if isinstance(self.scanner, ReadsBack):
            self.steering.travel(0.0, 0.0)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """The guard acts while the scan itself is held up, as by a disk, a terminal or a prompt."""
        over, turn = threading.Event(), self._bench_thread.turn

        def guard() -> None:
            while not over.wait(POLL_S / 2):
                with suppress(Exception):  # the scan meets the same fault, and reports it
                    self.light.guard()
                if self.stop.requested and turn.acquire(blocking=False):
                    try:
                        self._make_safe()
                    finally:
                        turn.release()

        thread = threading.Thread(
            target=copy_context().run, args=[guard], name="pimae-guard", daemon=True
        )
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()

    def _make_safe(self) -> dict[str, Exception]:
        """Once, by the scan or by its guard. Returns what is not safe, with the reasons."""
        with self._bench_thread.turn:
            if self._dangers is None:
                light_failure = _failure(self.light.shut, tries=2)
                park_failure = _failure(self._park, tries=2)
                close_failure = _failure(self.steering.scanner.close, tries=1)
                failures = {_STILL_OPEN: light_failure, _STILL_ON: park_failure or close_failure}
                self._dangers = {danger: why for danger, why in failures.items() if why}
            return self._dangers

    def _make_safe_or_say(self, cause: BaseException | None) -> None:
        if dangers := self._make_safe():
            before = [f"{cause}."] if cause and str(cause) else []
            said = [danger.format(why) for danger, why in dangers.items()]
            raise SafetyError(" ".join(before + said)) from [*dangers.values()][-1]

    def _park(self) -> None:
        if self._may_park:
            self.steering.travel(0.0, 0.0)

    def measure(self, sweep: Sweep) -> Iterator[Visits]:
        """The one way to any executor: the whole sweep is checked before anything moves.

        It opens the shutter, which the caller closes unless more is to be measured at once.
        """
        if sweep.starts_line is not None and not self.clocked:
            raise InputError(CANNOT_FLY)
        measured = self._measured(sweep)
        while len(sweep):
            with self._bench_thread.turn:  # so that the guard parks only between two visits
                self.stop.check()
                visits = next(measured, None)
            if visits is None:
                return
            yield visits

    def _measured(self, sweep: Sweep) -> Iterator[Visits]:
        course = Course.plot(sweep, self.steering.position, self.limits, not self.clocked)
        if self.shutter is not None and self.light.wanted and not self.light.is_open:
            x, y = sweep.commands[0].tolist()
            self.steering.travel(x, y, self.stop)
            course = Course.plot(sweep, self.steering.position, self.limits, not self.clocked)
        self.light.set(self.light.wanted)
        measured = self._executor().run(course, self.stop)
        measured = within_rate(measured, self.limits.rate_hz, self.gating.channels)
        yield from self.light.vouched(measured, each=bool(self.clocked))

    def _executor(self) -> Executor:
        if self.clocked:
            return ClockedExecutor(self.steering, self.light, self.clocked)
        return SteppedExecutor(self.steering, self.light, self.gating, self._overheads_s)

    def channel_timestamps_s(self) -> list[np.ndarray]:
        """For each channel, when its photons came during one gate."""
        self.stop.check()
        with self.light.exposing(self.gating.gate_s):
            channels = self.gating.timestamps_s()
        for index, stamps in enumerate(channels):
            if (rate_hz := len(stamps) / self.gating.gate_s) > self.limits.rate_hz:
                raise too_bright(rate_hz, self.limits.rate_hz, label(self.gating.channels, index))
        return channels


def _failure(action: Callable[[], None], tries: int) -> Exception | None:
    """A second try reconnects, if the first found the connection gone."""
    for _ in range(tries):
        try:
            action()
        except Exception as error:
            failure = error
        else:
            return None
    return failure


def _disconnect(device: Device) -> None:
    if error := _failure(device.close, tries=1):
        warn(f"the {device.role} did not close cleanly: {error}")

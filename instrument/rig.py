"""A scanner and a detector, driven together within their limits."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from pimae.core.errors import DeviceError, InputError, SafetyError
from pimae.core.frame import Timebase
from pimae.core.geometry import Aim
from pimae.core.units import format_seconds
from pimae.core.visits import PHOTON, Visits, blank_rows
from pimae.instrument.clocks import Clock, RealClock
from pimae.instrument.interrupts import Interrupts
from pimae.instrument.motion import RAMP_STEP_S, Limits
from pimae.instrument.protocols import (
    Detector,
    ListRunner,
    Readings,
    ReadsBack,
    Scanner,
    Sweep,
    TimeTagger,
    TimingDetector,
)

log = logging.getLogger("pimae")
_RAMP_STEP_NS = round(RAMP_STEP_S * 1e9)
_LONGEST_LIST = 4096
_LIST_S, _PACED_LIST_S = 10.0, 0.05


@dataclass
class Rig:
    scanner: Scanner
    detector: Detector
    limits: Limits
    clock: Clock = field(default_factory=RealClock)

    def __post_init__(self) -> None:
        self.interrupts = Interrupts()
        self.devices: dict[str, str] = {}
        self.dwell_s = math.nan
        self.position = (0.0, 0.0)
        self._mirror_enabled = False

    @contextmanager
    def opened(self) -> Iterator["Rig"]:
        """However the block ends, the mirror is parked and disabled, or the error says not."""
        with self.interrupts.installed():
            try:
                # The detector first: if it is missing, the mirror is never enabled.
                self.devices = {"detector": str(self.detector.open())}
                self.interrupts.raise_if_requested()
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
            self.position = self.scanner.found_at()
            self._travel(0.0, 0.0)

    def _shut_down_scanner(self, cause: BaseException | None) -> None:
        failure = None
        # The second try reconnects, if the first found the connection gone.
        for _ in range(2 if self._mirror_enabled else 0):
            try:
                self._travel(0.0, 0.0)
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

    def set_dwell(self, dwell_s: float, quiet: bool = False) -> None:
        gate_s = self.detector.set_dwell(dwell_s)
        if not (isinstance(gate_s, Real) and 0 < float(gate_s) < math.inf):
            raise DeviceError(f"the detector's set_dwell gave {gate_s!r}, not its gate in seconds")
        self.dwell_s = float(gate_s)
        if not quiet and not math.isclose(self.dwell_s, dwell_s, rel_tol=1e-6):
            log.warning(
                "the detector cannot gate for %s and uses %s",
                format_seconds(dwell_s),
                format_seconds(self.dwell_s),
            )

    def timebase(self) -> Timebase:
        if not isinstance(self.detector, TimingDetector):
            raise InputError("this detector counts photons, but cannot time them")
        if not (
            isinstance(timebase := self.detector.timebase(), Timebase) and timebase.tick_ps > 0
        ):
            raise DeviceError(f"the detector gave {timebase!r}, not a Timebase with a tick above 0")
        return timebase

    def timestamps_s(self) -> np.ndarray:
        assert isinstance(self.detector, TimeTagger)
        self.interrupts.raise_if_requested()
        stamps = self.detector.timestamps_s()
        self._refuse_rate(len(stamps))
        return stamps

    def _travel(self, x: float, y: float, steps: int | None = None) -> None:
        from_x, from_y = self.position
        if steps is None:
            steps = int(self.limits.ramp_steps(np.array([math.hypot(x - from_x, y - from_y)]))[0])
        for left in reversed(range(steps)):
            if self.limits.slew_per_s is not None:
                self.clock.sleep_ns(_RAMP_STEP_NS)
            step = (x + (from_x - x) * left / steps, y + (from_y - y) * left / steps)
            # Noted first: a command whose answer is lost has usually been carried out.
            self.position = step
            self.scanner.move_to(*step)

    def jumps(self, commands: np.ndarray) -> np.ndarray:
        """The length of each move, starting from where the mirror is."""
        return np.hypot(*np.diff(commands, axis=0, prepend=[self.position]).T)

    def sweep(self, aim: Aim, frame_index: int, pixels: np.ndarray) -> Sweep:
        commands = aim.commands(pixels)
        return Sweep(frame_index, pixels, commands, aim.waits_s(self.jumps(commands)))

    def measure(self, sweep: Sweep, timing: bool = False) -> Iterator[Visits]:
        """Check the whole sweep, then visit it, yielding visits as they are measured."""
        self.limits.check(sweep.commands)
        rows = blank_rows(len(sweep.commands))
        rows["frame"], rows["dwell_s"], rows["photon_rows"] = sweep.frame_index, self.dwell_s, 0
        rows["row"], rows["column"] = sweep.pixels.T
        rows["command_x"], rows["command_y"] = sweep.commands.T
        waits_ns = np.round(sweep.waits_s * 1e9).astype(np.int64)
        if isinstance(self.detector, ListRunner):
            return self._run_lists(self.detector, sweep, rows, waits_ns, timing)
        return self._visit_each(sweep, rows, waits_ns, timing)

    def _visit_each(
        self, sweep: Sweep, rows: np.ndarray, waits_ns: np.ndarray, timing: bool
    ) -> Iterator[Visits]:
        steps = self.limits.ramp_steps(self.jumps(sweep.commands))
        no_photons = np.empty(0, PHOTON)
        for index, (x, y) in enumerate(sweep.commands):
            self.interrupts.raise_if_requested()
            with self.interrupts.abortable(by_signal=3):  # a last resort, for a driver that hangs
                self._travel(float(x), float(y), int(steps[index]))
            with self.interrupts.abortable():
                self.clock.sleep_ns(int(waits_ns[index]))
                photons = self._histogram() if timing else no_photons
                counts = photons["count"].sum() if timing else self.detector.count()
            self._refuse_rate(counts)
            visit = rows[index]
            visit["counts"], visit["photon_rows"] = counts, len(photons)
            visit["time_s"] = self.clock.now_ns() / 1e9
            yield Visits(rows[index : index + 1], photons)

    def _histogram(self) -> np.ndarray:
        assert isinstance(self.detector, TimingDetector)
        histogram = self.detector.histogram()
        try:
            ticks, counts = table = np.array(histogram, float)
        except (TypeError, ValueError) as error:
            raise DeviceError("a histogram must be two lists of one length") from error
        if table.ndim != 2 or not ((table >= 0) & (table % 1 == 0)).all():
            raise DeviceError("a histogram's ticks and counts must be whole numbers from 0")
        return np.rec.fromarrays([ticks[counts > 0], counts[counts > 0]], PHOTON).view(
            PHOTON, np.ndarray
        )

    def _run_lists(
        self, runner: ListRunner, sweep: Sweep, rows: np.ndarray, waits_ns: np.ndarray, timing: bool
    ) -> Iterator[Visits]:
        # Lists are short where time really passes, so that a kill costs little.
        list_s = _LIST_S if getattr(self.clock, "paced", True) is False else _PACED_LIST_S
        length = int(np.clip(list_s / (self.dwell_s + sweep.waits_s.mean()), 1, _LONGEST_LIST))
        for start in range(0, len(rows), length):
            self.interrupts.raise_if_requested()
            part = slice(start, start + length)
            piece = Sweep(
                sweep.frame_index, sweep.pixels[part], sweep.commands[part], waits_ns[part] / 1e9
            )
            readings: Readings = runner.run_list(piece, timing)
            self.position = tuple(piece.commands[-1].tolist())
            ends_ns = np.cumsum(waits_ns[part] + round(self.dwell_s * 1e9))
            rows["time_s"][part] = (self.clock.now_ns() + ends_ns) / 1e9
            with self.interrupts.abortable():
                self.clock.sleep_ns(int(ends_ns[-1]))
            self._refuse_rate(readings.counts.max())
            rows["counts"][part] = readings.counts
            if readings.photons is None:
                yield Visits(rows[part])
            else:
                rows["photon_rows"][part] = readings.photon_rows
                yield Visits(rows[part], readings.photons)

    def _refuse_rate(self, counts: Any) -> None:
        if not (isinstance(counts, Real) and 0 <= float(counts) < math.inf and counts % 1 == 0):
            raise DeviceError(f"the detector gave {counts!r}, which is no count")
        counts = int(float(counts))
        if counts > self.limits.rate_hz * self.dwell_s:
            raise SafetyError(
                f"stopped: the detector counts {counts / self.dwell_s:,.0f} a second, above the "
                f"rig's max_rate_hz of {self.limits.rate_hz:,.0f}. Block or dim the light"
            )

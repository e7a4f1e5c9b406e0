"""An emulated NI X series card. One card serves the scanner, the counter and the shutter."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from pimae.core.tables import require_known
from pimae.sim.bench import Bench
from pimae.sim.emulators import Emulated
from pimae.sim.emulators.ni_server import Answer, Refusal, serving_daqmx
from pimae.sim.emulators.ni_signals import Outputs, Playback, Task

FAULTS = ("underflow", "overwritten", "missing-marker", "extra-marker", "moved-marker")
_TIMEBASE_HZ, _HIGHEST_RATE_HZ = 100e6, 840e3
_CALL_NS, _COMMIT_NS = 300_000, 2_000_000  # guesses at what a real card takes
_CHANNELS = {
    "CreateAOVoltageChan": ("ao", "physical_channel", r"ao[0-3]"),
    "CreateAIVoltageChan": ("ai", "physical_channel", r"_ao[0-3]_vs_aognd"),
    "CreateCICountEdgesChan": ("ci", "counter", r"ctr[0-3]"),
    "CreateCOPulseChanFreq": ("co", "counter", r"ctr[0-3]"),
    "CreateDOChan": ("do", "lines", r"port0/line([12]?\d|3[01])|port[12]/line[0-7]"),
}
_TASK_NAME, _HIGHEST_RATE, _LINES_A_CHANNEL = 0x1276, 0x22C8, 0x217F
_RESET_TIMER, _LEVEL_HIGH = 0, 10192


def _tick_s(rate_hz: float) -> float:
    return round(_TIMEBASE_HZ / rate_hz) / _TIMEBASE_HZ


class NiCard(Emulated):
    drivers = ("ni-daq", "ni-counter", "ni-line")

    def __init__(self, bench: Bench, settings: Mapping[str, Any]) -> None:
        super().__init__(bench, {})
        self.outputs, self.tables = Outputs(bench), dict[str, Mapping[str, Any]]()
        self.tasks: dict[str, Task] = {}
        self.received: list[str] = []
        self.faults_due: dict[int, str] = {}
        self.waveforms, self.unplugged = 0, False
        self._playback: Playback | None = None
        self._server: str | None = None
        self._watchdog_s, self._fed_s, self._expired, self._expiry_level = 0.0, np.inf, False, False
        bench.catch_up = self.catch_up

    @classmethod
    def of(cls, bench: Bench, settings: Mapping[str, Any], present: Iterable[Emulated]) -> Emulated:
        card = next((each for each in present if isinstance(each, NiCard)), None) or cls(bench, {})
        card.tables[settings["driver"].lower()] = settings
        if "max_angle_deg" in settings:
            card.outputs.full_scale_v = settings["volts_per_degree"] * settings["max_angle_deg"]
        return card

    @contextmanager
    def connected(self, make_driver: Callable[..., Any]) -> Iterator[Any]:
        with ExitStack() as stack:
            self._server = self._server or stack.enter_context(serving_daqmx(self.answer))
            yield make_driver(server=self._server)

    def inject(self, fault: str, after_waveforms: int = 0) -> None:
        require_known("fault", fault, FAULTS)
        self.faults_due[self.waveforms + after_waveforms] = fault

    def catch_up(self) -> None:
        """The watchdog keeps real time, as the thread that feeds it does."""
        if self._playback:
            self._playback.catch_up()
        if time.monotonic() - self._fed_s > self._watchdog_s and not self._expired:
            self._expired = True
            self._set_shutter_line(self._expiry_level)

    def _set_shutter_line(self, high: bool) -> None:
        opens_high = self.tables["ni-line"].get("open_level", "high").lower() == "high"
        self.bench.shutter_open = high == opens_high

    def answer(self, call: str, request: Any) -> Answer:
        if self.unplugged:
            raise Refusal(-88705, "The specified device is not present")
        if call == "ControlWatchdogTask" and request.action_raw == _RESET_TIMER:
            self._fed_s = time.monotonic()  # from a thread of its own, so no bench time passes
            return None
        self.received.append(call)
        self.bench.clock.sleep_ns(_COMMIT_NS if call in ("StartTask", "ClearTask") else _CALL_NS)
        self.catch_up()
        if call.startswith(("GetSystemInfo", "GetDevice")):
            return {"value": "PCIe-6323 EMULATED" if call.endswith("String") else 25}
        if call in ("CreateTask", "CreateWatchdogTimerTaskEx"):
            self.tasks[name := f"task{len(self.received)}"] = task = Task()
            if call != "CreateTask":
                task.kind, task.channels, self._watchdog_s = (
                    "watchdog",
                    ["watchdog"],
                    request.timeout,
                )
            return {"task": {"name": name}, "new_session_initialized": True}
        task = self.tasks[request.task.name]
        if call in _CHANNELS:
            return self._add_channels(task, request, *_CHANNELS[call])
        if re.match(r"Get\w+Attribute", call):
            return {"value": self._attribute(call, task, request)}
        return getattr(self, "_" + re.sub(r"(?<=[a-z])(?=[A-Z])", "_", call).lower())(task, request)

    def _add_channels(self, task: Task, request: Any, kind: str, key: str, exists: str) -> Answer:
        names = [name.strip(" /").lower() for name in getattr(request, key).split(",")]
        if not all(re.fullmatch(rf"[\w-]+/({exists})", name) for name in names):
            raise Refusal(-200170, "Physical channel specified does not exist on this device")
        task.kind, task.channels = kind, task.channels + names
        if kind == "co":
            task.tick_s = _tick_s(request.freq)
        return None

    def _attribute(self, call: str, task: Task, request: Any) -> Any:
        if call.startswith("GetWatchdog"):
            return self._expired
        if call.endswith("String"):
            named = request.attribute_raw == _TASK_NAME
            return request.task.name if named else ",".join(task.channels)
        if call.endswith("Double"):
            return _HIGHEST_RATE_HZ if request.attribute_raw == _HIGHEST_RATE else 1 / task.tick_s
        one = task.kind == "do" and request.attribute_raw != _LINES_A_CHANNEL
        return 1 if one else len(task.channels)

    def _set_chan_attribute_string(self, task: Task, request: Any) -> None:
        if not re.fullmatch(r"/[\w-]+/PFI(\d|1[0-5])", request.value, re.I):
            raise Refusal(-89120, "Source terminal to be routed could not be found on the device")

    def _cfg_samp_clk_timing(self, task: Task, request: Any) -> None:
        if task.kind == "ci" and not request.source:
            raise Refusal(-200303, "External sample clock source must be specified")
        if request.samps_per_chan < 2 or (task.kind == "ao" and request.rate > _HIGHEST_RATE_HZ):
            raise Refusal(-200077, "Requested value is not a supported value for this property")
        if task.kind == "do" and not all("/port0/" in line for line in task.channels):
            raise Refusal(-201062, "Selected lines do not support buffered operations")
        task.tick_s, task.ticks = _tick_s(request.rate), request.samps_per_chan
        task.source = request.source.lower()

    def _cfg_implicit_timing(self, task: Task, request: Any) -> None:
        task.ticks = request.samps_per_chan

    def _write_analog_f64(self, task: Task, request: Any) -> Answer:
        volts = np.array(request.write_array).reshape(len(task.channels), -1)
        if not (abs(volts) <= 10).all():
            raise Refusal(-200561, "Attempted writing analog data that is too large or too small")
        if task.ticks:
            task.samples = volts
        elif task.running:
            self.outputs.hold(complex(*volts[:, 0]))
        else:
            raise Refusal(-200846, "Write cannot be performed when the task is not started")
        return {"samps_per_chan_written": volts.shape[1]}

    def _write_digital_u32(self, task: Task, request: Any) -> Answer:
        task.samples = np.array(request.write_array)
        return {"samps_per_chan_written": len(task.samples)}

    def _write_digital_lines(self, task: Task, request: Any) -> Answer:
        if not self._expired:
            self._set_shutter_line(bool(request.write_array[0]))
        return {"samps_per_chan_written": 1}

    def _cfg_watchdog_doexpir_states(self, task: Task, request: Any) -> None:
        self._expiry_level = request.expir_state_array[0] == _LEVEL_HIGH

    def _control_watchdog_task(self, task: Task, request: Any) -> None:
        self._expired, self._fed_s = False, np.inf

    def _clocked_by(self, source: str, kind: str) -> list[Task]:
        running = (task for task in self.tasks.values() if task.running and task.kind == kind)
        return [task for task in running if task.source.endswith(source)]

    def _start_task(self, task: Task, request: Any) -> None:
        if any(
            other.running and {*other.channels} & {*task.channels} for other in self.tasks.values()
        ):
            raise Refusal(-50103, "The specified resource is reserved")
        if task.kind in ("ao", "do") and task.ticks and task.samples is None:
            raise Refusal(-200462, "Generation cannot be started because the buffer is empty")
        task.running, task.counted, task.error = True, [], None
        if task.kind == "watchdog":
            self._fed_s = time.monotonic()
        elif task.kind == "co":
            counts = self.bench.gate(task.tick_s).counts
            for counter in self._clocked_by(f"{task.channels[0]}internaloutput", "ci"):
                counter.counted.append(np.r_[counts, 0])
        elif task.kind == "ao" and task.ticks:
            self._play(task)

    def _play(self, task: Task) -> None:
        """Tasks that start after this one miss its first ticks, and here all of them."""
        counters, markers = self._clocked_by("/ao/sampleclock", "ci"), np.empty(0, np.int64)
        wired = re.search(r"\d+$", self.tables["ni-daq"].get("pixel_marker", "").strip())
        for lines in self._clocked_by("/ao/sampleclock", "do"):
            if wired and lines.samples is not None:
                markers = np.flatnonzero(np.diff(lines.samples >> int(wired[0]) & 1, prepend=0) > 0)
        fault, rng = self.faults_due.pop(self.waveforms, None), self.bench.counter.stream("faults")
        self.waveforms += 1
        if fault in ("missing-marker", "moved-marker"):
            lost = markers[rng.integers(len(markers))]
            markers = markers[markers != lost]
        if fault in ("extra-marker", "moved-marker"):
            markers = np.sort(np.r_[markers, rng.uniform(markers[0], markers[-1])])
        self._playback = Playback(self.outputs, task, counters, markers)
        if fault == "underflow":
            self._playback.underflows_at = int(rng.integers(1, task.ticks))
        for counter in counters * (fault == "overwritten"):
            counter.error = Refusal(-200279, "The application is not able to keep up")

    def _is_task_done(self, task: Task, request: Any) -> Answer:
        if task.error:
            raise task.error
        return {"is_task_done": not self._playback or self._playback.done == task.ticks}

    def _read_analog_f64(self, task: Task, request: Any) -> Answer:
        volts = self.outputs.volts
        return {"read_array": [volts.real, volts.imag], "samps_per_chan_read": 1}

    def _read_counter_u32ex(self, task: Task, request: Any) -> Answer:
        latched, wanted = task.latched(), request.num_samps_per_chan
        if task.error or len(latched) < wanted:
            raise task.error or Refusal(-200284, "Some samples have not yet been acquired")
        return {"read_array": latched[:wanted].tolist(), "samps_per_chan_read": wanted}

    def _stop_task(self, task: Task, request: Any) -> None:
        task.running = False
        if self._playback and self._playback.task is task:
            self._playback = None
        if task.kind == "watchdog":
            self._fed_s = np.inf

    def _clear_task(self, task: Task, request: Any) -> None:
        self._stop_task(self.tasks.pop(request.task.name), request)

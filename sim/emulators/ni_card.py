"""An emulated NI card. One card serves the scanner, the counter and the shutter."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from pimae.core.checks import require_known
from pimae.sim.bench import Bench
from pimae.sim.emulators import Emulated
from pimae.sim.emulators.gates import RunningGate
from pimae.sim.emulators.ni_lines import ShutterLine
from pimae.sim.emulators.ni_models import X_SERIES
from pimae.sim.emulators.ni_server import Answer, Refusal, serving_daqmx
from pimae.sim.emulators.ni_signals import Outputs, Playback, Task

FAULTS = ("underflow", "missing-marker", "extra-marker", "moved-marker")
COUNTER_FAULTS = {"overwritten": -200279, "unread": -200141, "memory-overflow": -200010}
_CALL_NS, _COMMIT_NS = 300_000, 2_000_000  # guesses at what a real card takes
_CHANNELS = {
    "CreateAOVoltageChan": ("ao", "physical_channel"),
    "CreateAIVoltageChan": ("ai", "physical_channel"),
    "CreateCICountEdgesChan": ("ci", "counter"),
    "CreateCOPulseChanFreq": ("co", "counter"),
    "CreateDOChan": ("do", "lines"),
}
_TASK_NAME, _HIGHEST_RATE, _LINES_A_CHANNEL, _GENERATED = 0x1276, 0x22C8, 0x217F, 0x192B
_PULSE_TERMINAL, _INPUT_SOURCE = 0x18E1, 0x2198
_RESET_TIMER, _LEVEL_HIGH, _FINITE = 0, 10192, 10178
_FIRST_PULSE_PIN = 12


def _tick_s(rate_hz: float, timebase_hz: float) -> float:
    return round(timebase_hz / rate_hz) / timebase_hz


class NiCard(Emulated):
    drivers = ("ni-daq", "ni-counter", "ni-line")

    def __init__(self, bench: Bench, settings: Mapping[str, Any]) -> None:
        super().__init__(bench, {})
        self.model, self.tables = X_SERIES, dict[str, Mapping[str, Any]]()
        self.outputs, self.line = Outputs(bench), ShutterLine(bench)
        self.tasks: dict[str, Task] = {}
        """By name. Like NI's server, it keeps them when a client dies."""
        self.received: list[str] = []
        self.faults_due: dict[int, str] = {}
        self.waveforms, self.unplugged, self.inputs_reserved = 0, False, False
        self.awake = threading.Event()
        """Clear it, and calls hang."""
        self.awake.set()
        self.server: str | None = None
        self._playback: Playback | None = None
        self._gate: RunningGate | None = None
        self._wired = ["0", "1"]
        """The outputs that drive x and y."""
        self._looking = threading.RLock()
        bench.catch_up = self.catch_up

    @classmethod
    def of(cls, bench: Bench, settings: Mapping[str, Any], present: Iterable[Emulated]) -> Emulated:
        card = next((each for each in present if isinstance(each, NiCard)), None) or cls(bench, {})
        card.tables[settings["driver"].lower()] = settings
        if "max_angle_deg" in settings:
            card.outputs.full_scale_v = settings["volts_per_degree"] * settings["max_angle_deg"]
            card._wired = re.findall(r"(?i)(?:ao|:)(\d+)", settings["address"])
        if settings["driver"].lower() == "ni-line":
            card.line.opens_high = settings.get("open_level", "high").lower() == "high"
        return card

    @contextmanager
    def connected(self, make_driver: Callable[..., Any]) -> Iterator[Any]:
        with ExitStack() as stack:
            self.server = self.server or stack.enter_context(serving_daqmx(self.answer))
            yield make_driver(server=self.server)

    def inject(self, fault: str, after_waveforms: int = 0) -> None:
        require_known("fault", fault, [*FAULTS, *COUNTER_FAULTS])
        self.faults_due[self.waveforms + after_waveforms] = fault

    def catch_up(self) -> None:
        with self._looking:  # a tagger and a shutter ask from threads of their own
            if playback := self._playback:
                playback.catch_up()
            self.line.catch_up()

    def answer(self, call: str, request: Any) -> Answer:
        self.awake.wait()
        if self.unplugged:
            raise Refusal(-88705, "The specified device is not present")
        if call == "ControlWatchdogTask" and request.action_raw == _RESET_TIMER:
            self.line.feed()  # from a thread of its own, so no bench time passes
            return None
        self.received.append(call)
        self.bench.clock.sleep_ns(_COMMIT_NS if call in ("StartTask", "ClearTask") else _CALL_NS)
        self.catch_up()
        if call.startswith(("GetSystemInfo", "GetDevice")):
            facts = {"String": f"{self.model.name} EMULATED", "Bool": self.model.simultaneous}
            return {"value": facts.get(call.partition("Attribute")[2], 25)}
        if call in ("CreateTask", "CreateWatchdogTimerTaskEx"):
            return self._create(request, watchdog=call != "CreateTask")
        if not (task := self.tasks.get(request.task.name)):
            raise Refusal(-200088, "Task specified is invalid or does not exist")
        if call in _CHANNELS:
            return self._add_channels(task, request, *_CHANNELS[call])
        if re.match(r"Get\w+Attribute", call):
            return {"value": self._attribute(call, task, request)}
        return getattr(self, "_" + re.sub(r"(?<=[a-z])(?=[A-Z])", "_", call).lower())(task, request)

    def _create(self, request: Any, watchdog: bool) -> Answer:
        name = request.session_name or f"task{len(self.received)}"
        if new := name not in self.tasks:
            if watchdog and self.model.m_series:
                raise Refusal(-200662, "The device does not support the watchdog timer")
            self.tasks[name] = Task("watchdog", ["watchdog"]) if watchdog else Task()
            if watchdog:
                self.line.timeout_s = request.timeout
        return {"task": {"name": name}, "new_session_initialized": new}

    def _add_channels(self, task: Task, request: Any, kind: str, key: str) -> Answer:
        names = [name.strip(" /").lower() for name in getattr(request, key).split(",")]
        if not all(re.fullmatch(rf"[\w-]+/({self.model.channels(kind)})", name) for name in names):
            raise Refusal(-200170, "Physical channel specified does not exist on this device")
        if kind == "ci" and len(task.channels + names) > 1:
            raise Refusal(-200147, "Task cannot contain more than one counter input channel")
        task.kind, task.channels = kind, task.channels + names
        if kind == "ai":
            task.source = names[0].partition("/")[2]
        if kind == "co":
            task.tick_s = _tick_s(request.freq, self.model.counter_timebase_hz)
            task.pulse_pin = f"PFI{_FIRST_PULSE_PIN + int(names[0][-1])}"
        return None

    def _attribute(self, call: str, task: Task, request: Any) -> Any:
        if call.startswith("GetWatchdog"):
            return self.line.expired
        if call.endswith("String"):
            named = request.attribute_raw == _TASK_NAME
            return request.task.name if named else ",".join(task.channels)
        if call.endswith("Double"):
            highest = request.attribute_raw == _HIGHEST_RATE
            return self.model.highest_rate_hz if highest else 1 / task.tick_s
        if request.attribute_raw == _GENERATED:
            return task.generated
        one = task.kind == "do" and request.attribute_raw != _LINES_A_CHANNEL
        return 1 if one else len(task.channels)

    def _set_chan_attribute_string(self, task: Task, request: Any) -> None:
        if request.attribute_raw == _INPUT_SOURCE:
            task.source = request.value
        elif request.attribute_raw == _PULSE_TERMINAL:
            task.pulse_pin = request.value
        elif not re.fullmatch(r"/[\w-]+/PFI(\d|1[0-5])", request.value, re.I):
            raise Refusal(-89120, "Source terminal to be routed could not be found on the device")
        else:  # the bench's detectors are wired to the rig file's terminals, in that order
            terminals = np.ravel(self.tables.get("ni-counter", {}).get("terminal", []))
            pins = [each.strip().rpartition("/")[2].lower() for each in (*terminals, request.value)]
            task.detector = pins.index(pins[-1])

    def _cfg_samp_clk_timing(self, task: Task, request: Any) -> None:
        if task.kind == "ci" and not request.source:
            raise Refusal(-200303, "External sample clock source must be specified")
        too_fast = task.kind == "ao" and request.rate > self.model.highest_rate_hz
        if request.samps_per_chan < 2 or too_fast:
            raise Refusal(-200077, "Requested value is not a supported value for this property")
        if task.kind == "do" and not all("/port0/" in line for line in task.channels):
            raise Refusal(-201062, "Selected lines do not support buffered operations")
        task.tick_s = _tick_s(request.rate, self.model.output_timebase_hz)
        task.ticks, task.source = request.samps_per_chan, request.source.lower()

    def _cfg_implicit_timing(self, task: Task, request: Any) -> None:
        if self.model.m_series and request.sample_mode_raw == _FINITE:
            own = task.channels[0]
            task.channels = [own, f"{own[:-1]}{int(own[-1]) ^ 1}"]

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
        if not (task.running or request.auto_start):
            raise Refusal(-200846, "Write cannot be performed when the task is not started")
        self._require_free(task)
        self.line.write(bool(request.write_array[0]))
        return {"samps_per_chan_written": 1}

    def _cfg_watchdog_doexpir_states(self, task: Task, request: Any) -> None:
        self.line.expires_high = request.expir_state_array[0] == _LEVEL_HIGH

    def _control_watchdog_task(self, task: Task, request: Any) -> None:
        self.line.expired = False

    def _clocked_by(self, source: str, kind: str) -> list[Task]:
        running = (task for task in self.tasks.values() if task.running and task.kind == kind)
        return [task for task in running if task.source.endswith(source)]

    def _require_free(self, task: Task) -> None:
        others = (other for other in self.tasks.values() if other.running and other is not task)
        if any({*other.channels} & {*task.channels} for other in others) or (
            task.kind == "ai" and self.inputs_reserved
        ):
            raise Refusal(-50103, "The specified resource is reserved")

    def _start_task(self, task: Task, request: Any) -> None:
        self._require_free(task)
        if task.kind in ("ao", "do") and task.ticks and task.samples is None:
            raise Refusal(-200462, "Generation cannot be started because the buffer is empty")
        if task.kind == "do" and not task.ticks:
            self.line.take()
        task.running, task.counted, task.error = True, [], None
        if task.kind == "watchdog":
            self.line.arm()
        elif task.kind == "co":
            self.harm += [f"gate pulses on {task.pulse_pin}"] * bool(task.pulse_pin)
            self._gate = RunningGate(self.bench.clock, task.tick_s)
        elif task.kind == "ao" and task.ticks:
            self._play(task)

    def _play(self, task: Task) -> None:
        """Tasks that start after this one miss its first ticks, and here all of them."""
        counters, markers = self._clocked_by("/ao/sampleclock", "ci"), np.empty(0, np.int64)
        wired = re.search(r"\d+$", self.tables["ni-daq"].get("pixel_marker", "").strip())
        for lines in self._clocked_by("/ao/sampleclock", "do"):
            if wired and lines.samples is not None:
                markers = np.flatnonzero(np.diff(lines.samples >> int(wired[0]) & 1, prepend=0) > 0)
        fault, rng = self.faults_due.pop(self.waveforms, None), self.bench.stream("faults")
        self.waveforms += 1
        if fault in ("missing-marker", "moved-marker"):
            lost = markers[rng.integers(len(markers))]
            markers = markers[markers != lost]
        if fault in ("extra-marker", "moved-marker"):
            markers = np.sort(np.r_[markers, rng.uniform(markers[0], markers[-1])])
        self._playback = Playback(self.outputs, task, counters, markers)
        if fault == "underflow":
            self._playback.underflows_at = int(rng.integers(1, task.ticks))
        for counter in counters if fault in COUNTER_FAULTS else ():
            counter.error = Refusal(COUNTER_FAULTS[str(fault)], "Samples were lost")

    def _is_task_done(self, task: Task, request: Any) -> Answer:
        if task.error:
            raise task.error
        if task.kind == "ci":
            return {"is_task_done": bool(self._gate and self._gate.is_over)}
        return {"is_task_done": task.generated == task.ticks}

    def _read_analog_scalar_f64(self, task: Task, request: Any) -> Answer:
        self._require_free(task)
        volts = self.outputs.volts
        by_source = {
            f"_ao{n}_vs_aognd": v
            for n, v in zip(self._wired, (volts.real, volts.imag), strict=True)
        }
        return {"value": by_source.get(task.source, 0.0)}

    def _read_counter_u32ex(self, task: Task, request: Any) -> Answer:
        pulsing = [each for each in self.tasks.values() if each.running and each.kind == "co"]
        if self._gate and any(
            task.source.endswith(f"{p.channels[0]}internaloutput") for p in pulsing
        ):
            with self._gate.ending() as gate_s:
                counts, self._gate = self.bench.count_gate(gate_s), None
            for counter in self._clocked_by(task.source, "ci"):
                counter.counted = [np.r_[counts[counter.detector], 0]]
        latched, wanted = task.latched(), request.num_samps_per_chan
        if task.error or len(latched) < wanted:
            raise task.error or Refusal(-200284, "Some samples have not yet been acquired")
        return {"read_array": latched[:wanted].tolist(), "samps_per_chan_read": wanted}

    def _stop_task(self, task: Task, request: Any) -> None:
        task.running = False
        if self._playback and self._playback.task is task:
            self._playback = None
        if task.kind == "watchdog":
            self.line.disarm()

    def _clear_task(self, task: Task, request: Any) -> None:
        self._stop_task(self.tasks.pop(request.task.name), request)

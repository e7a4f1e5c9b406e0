"""Photon pulses on the counters of an NI card."""

from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from pimae.core.errors import InputError
from pimae.instrument.calls import BRIEF_GATE_S, gate_ends
from pimae.instrument.channels import listed, names_of
from pimae.instrument.drivers import driver
from pimae.instrument.links.daqmx import Daqmx, parsed
from pimae.instrument.protocols import Waveform

_TEMPLATE = """\
address = "Dev1/ctr0"
terminal = "/Dev1/PFI8"     # where the detector's TTL pulses come in
# For two detectors, give a list of two counters and one of two terminals.
"""


@driver("detector", "ni-counter", template=_TEMPLATE)
@dataclass
class NiCounter:
    address: str | list[str]
    """The counter, or a list with one for each detector."""
    terminal: str | list[str]
    """Where the detector's TTL pulses come in, such as /Dev1/PFI8, or a list with one for each."""
    gate_counter: str | None = None
    """Times the gates where no scanner's clock does. By default, the nearest that is free."""
    clock_terminal: str | None = None
    """Where the ticks of a clocked scanner on another device come in."""
    server: str | None = None
    timeout_s: float = 2.0
    channel_names: list[str] | None = None

    dwell_range_s = 1e-6, 40  # the longest fills a counter at 100 MHz

    def __post_init__(self) -> None:
        addresses, terminals = listed("address", self.address), listed("terminal", self.terminal)
        if len(terminals) != len(addresses):
            raise InputError(
                f"each counter needs a terminal, but address has {len(addresses)} and terminal "
                f"has {len(terminals)}"
            )
        counters = [parsed("address", each, r"ctr(\d+)", "Dev1/ctr0") for each in addresses]
        device, numbers = counters[0][1], [int(each[2]) for each in counters]
        if any(each[1].lower() != device.lower() for each in counters):
            raise InputError(f"the counters in address must all be on one card, such as {device}")
        self.counted_channels = names_of(self.channel_names, [f"ctr{n}" for n in numbers])
        free = next(n for step in count(1) if (n := numbers[0] ^ step) not in numbers)
        gate = self.gate_counter or f"{device}/ctr{free}"
        self._gate = parsed("gate_counter", gate, r"ctr(\d+)", "Dev1/ctr1")
        self._card = Daqmx(device, self.server, self.timeout_s)
        self.pins = [self._card.pin("address", address) for address in addresses]
        self._inputs: dict[str, tuple[str, str]] = {}
        """Each counter and its terminal, by the purpose of its task. A task takes only one."""
        for index, (address, terminal) in enumerate(zip(addresses, terminals, strict=True)):
            given = terminal if "/" in terminal else f"{device}/{terminal}"
            whole = "/" + parsed("terminal", given, r"\w+", "/Dev1/PFI8")[0].lstrip("/")
            self._inputs[f"counts{index or ''}"] = address.strip(), whole
            self.pins.append(self._card.pin("terminal", terminal, whole))
        self.pins.append(self._card.pin("gate_counter", gate))
        if self.clock_terminal:
            self.pins.append(self._card.pin("clock_terminal", self.clock_terminal))
        self._tasks: dict[str, Any] = {}
        self._clock = self.clock_terminal or f"/{device}/ao/SampleClock"

    def open(self) -> str:
        return self._card.open(self.pins[: len(self._inputs)], (*self._inputs, "gates"))

    def _prepare(self, clock: str, tick_s: float, ticks: int) -> None:
        """A counter has no clock of its own: each tick of another latches its running total."""
        for purpose, (counter, terminal) in self._inputs.items():
            task = self._tasks[purpose] = self._card.task(purpose)
            task.ci_channels.add_ci_count_edges_chan(counter).ci_count_edges_term = terminal
            self._card.clock(task, tick_s, ticks, clock)

    def _totals(self, ticks: int) -> np.ndarray:
        """The photons from the first tick to each, with a column for each of several counters."""
        totals = np.zeros((ticks, len(self._inputs)), np.int64)
        for column, purpose in enumerate(self._inputs):
            latched = np.zeros(ticks, np.uint32)
            reader = self._card.api.stream_readers.CounterReader(self._tasks[purpose].in_stream)
            reader.read_many_sample_uint32(latched, ticks, BRIEF_GATE_S + self.timeout_s)
            totals[1:, column] = np.cumsum(np.diff(latched), dtype=np.int64)  # across the wrap too
        return totals if len(self._inputs) > 1 else totals[:, 0]

    def set_dwell(self, dwell_s: float) -> float:
        self.disarm()
        card = self._card
        with card.doing(f"prepare gates of {dwell_s:g} s"):
            self._prepare(f"/{self._gate[1]}/Ctr{self._gate[2]}InternalOutput", dwell_s, 2)
            task = self._tasks["gates"] = card.task("gates")
            pulses = task.co_channels.add_co_pulse_chan_freq(
                self._gate[0], freq=1 / dwell_s, duty_cycle=min(1e-6 / dwell_s + 0.001, 0.5)
            )
            pulses.co_pulse_term = ""  # or they appear on a PFI pin, whatever is wired to that
            # Only two pulses are used, but a finite train takes a second counter on the M series.
            task.timing.cfg_implicit_timing(card.api.constants.AcquisitionType.CONTINUOUS)
            self._gate_s = 1 / pulses.co_pulse_freq
        return self._gate_s

    def count(self) -> Any:
        with self._card.doing("count for one gate"):
            for task in self._tasks.values():
                task.start()
            if self._gate_s > BRIEF_GATE_S:
                gate_ends(self._tasks["counts"].is_task_done, self._gate_s, 0)
            try:
                return self._totals(2)[1].tolist()
            finally:
                for task in self._tasks.values():
                    task.stop()

    def follows(self, scanner: object) -> bool:
        own = getattr(scanner, "sample_clock", "").lower() == self._clock.lower()
        return own or bool(self.clock_terminal)

    def arm(self, waveform: Waveform, timing: bool) -> None:
        self.disarm()
        self._waveform, ticks = waveform, len(waveform.commands)
        with self._card.doing(f"latch its counter at {ticks} ticks of {self._clock}"):
            self._prepare(self._clock, waveform.tick_s, ticks)
            for task in self._tasks.values():
                task.start()

    def gate_counts(self) -> np.ndarray:
        with self._card.doing("give its counts"):
            totals = self._totals(len(self._waveform.commands))
        return totals[self._waveform.closes] - totals[self._waveform.opens]

    def disarm(self) -> None:
        self._card.release(self._tasks)

    def close(self) -> None:
        self.disarm()
        self._card.close()

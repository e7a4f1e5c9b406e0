"""The signals of an emulated NI card: voltages, markers and counts, as its clock runs."""

from dataclasses import dataclass, field

import numpy as np

from pimae.instrument.motion import RAMP_STEP_S
from pimae.sim.bench import Bench, Stretch
from pimae.sim.emulators.ni_server import Refusal

_NEAR_THE_WRAP = 2**32 - 50
_TICKS_AT_ONCE = 4096


@dataclass(eq=False)
class Task:
    kind: str = ""
    channels: list[str] = field(default_factory=list)
    running: bool = False
    tick_s: float = 0.0
    """0 without a sample clock."""
    ticks: int = 0
    source: str = ""
    samples: np.ndarray | None = None
    """Written to an output: (channels, ticks) volts, or (ticks,) states of the port."""
    counted: list[np.ndarray] = field(default_factory=list)
    """The photons between one tick of a counter's clock and the next."""
    error: Refusal | None = None
    generated: int = 0
    """How many of its samples have gone out."""
    pulse_pin: str = ""
    """Where a counter's pulses appear."""
    detector: int = 0
    """Which of the bench's a counter is wired to."""

    def latched(self) -> np.ndarray:
        """Each tick latches what came before it. The total starts where it will soon wrap."""
        return np.cumsum(np.concatenate([[_NEAR_THE_WRAP], *self.counted]))[:-1] % 2**32


@dataclass
class Outputs:
    """Two analog outputs with the galvos on them."""

    bench: Bench
    full_scale_v: float = 10.0
    volts: complex = 0j
    fastest_per_s: float = 0.0
    """The highest slew so far, in commands. A lone step counts as one of the computer's own."""

    def hold(self, volts: complex) -> None:
        self.note(np.array([volts]), RAMP_STEP_S)
        self.bench.steer(volts.real / self.full_scale_v, volts.imag / self.full_scale_v)

    def note(self, volts: np.ndarray, tick_s: float) -> None:
        step = abs(np.diff(volts, prepend=self.volts)).max() / self.full_scale_v
        self.fastest_per_s, self.volts = max(self.fastest_per_s, step / tick_s), complex(volts[-1])


class Playback:
    """One waveform. It is worked out up to the bench's clock whenever anything looks at it."""

    def __init__(
        self, outputs: Outputs, task: Task, counters: list[Task], markers: np.ndarray
    ) -> None:
        assert task.samples is not None
        self.outputs, self.task, self.counters, self.markers = outputs, task, counters, markers
        # A card that is given too few samples plays them again.
        self.volts = np.resize(task.samples[0] + 1j * task.samples[1], task.ticks)
        task.generated, self.underflows_at = 0, task.ticks
        outputs.bench.pass_time()
        self._start_ns = outputs.bench.clock.now_ns()

    def catch_up(self) -> None:
        bench, tick_s = self.outputs.bench, self.task.tick_s
        due = int((bench.clock.now_ns() - self._start_ns) / 1e9 / tick_s + 1e-6)
        while (first := self.task.generated) < min(due, self.underflows_at):
            self.task.generated = stop = min(due, self.underflows_at, first + _TICKS_AT_ONCE)
            self.outputs.note(volts := self.volts[first:stop], tick_s)
            end_ns = min(self._start_ns + round(stop * tick_s * 1e9), bench.clock.now_ns())
            path = bench.play(volts / self.outputs.full_scale_v, tick_s, end_ns)
            if self.counters:
                counts = bench.count(path, np.full(len(path), tick_s))
                for counter in self.counters:
                    counter.counted.append(counts[:, counter.detector])
            markers = self.markers[(first <= self.markers) & (self.markers < stop)] - first
            start_ps = self._start_ns * 1e3 + first * tick_s * 1e12
            for listener in bench.light_listeners:
                listener(Stretch(start_ps, tick_s, path, markers))
        if self.task.generated == self.underflows_at < self.task.ticks:
            self.task.error = Refusal(-200621, "Onboard device memory underflow")

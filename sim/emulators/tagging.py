"""What emulated time taggers share: the bench's light and markers as time stamps."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from pimae.core.checks import require_known
from pimae.sim.bench import Bench, Detections, Stretch
from pimae.sim.emulators import Emulated
from pimae.sim.emulators.gates import RunningGate

FAULTS = ("fifo-full", "lost-sync")
_CARD_V = 5.0


class Heard(NamedTuple):
    """In picoseconds, and in order."""

    photons: np.ndarray
    inputs: np.ndarray
    """Where each photon came in, as the rig file numbers it."""
    markers: np.ndarray


class EmulatedTagger(Emulated):
    """It takes the place of the maker's library, as the driver's `api`."""

    most_marker_v: float

    def __init__(self, bench: Bench, settings: Mapping[str, Any]) -> None:
        super().__init__(bench, settings)
        self.plugged_in, self.in_use, self.listening = True, False, False
        self.fault: str | None = None
        self.faults_due: dict[int, str] = {}
        self.streams = 0
        self._heard: list[Heard] = []
        self._gate: RunningGate | None = None
        bench.light_listeners.append(self._hear)

    @contextmanager
    def connected(self, make_driver: Callable[..., Any]) -> Iterator[Any]:
        driver = make_driver()
        driver.api = self
        yield driver

    def inject(self, fault: str, after_streams: int = 0) -> None:
        require_known("fault", fault, FAULTS)
        self.faults_due[self.streams + after_streams] = fault

    def begin_stream(self) -> None:
        self.bench.catch_up()
        self.fault, self._heard = self.faults_due.pop(self.streams, None), []
        self.streams, self.listening = self.streams + 1, True
        self._gate = None

    def _hear(self, stretch: Stretch) -> None:
        if len(stretch.markers) and self.settings.get("marker_v", _CARD_V) > self.most_marker_v:
            self.harm.append("a marker above what the input tolerates")
        if self.listening:
            ticks_ps = stretch.start_ps + np.arange(len(stretch.path)) * stretch.tick_s * 1e12
            clicks = self.bench.detect(
                stretch.path, ticks_ps, np.full(len(ticks_ps), stretch.tick_s)
            )
            markers_ps = stretch.start_ps + stretch.markers * stretch.tick_s * 1e12
            self._heard.append(self._as_heard(clicks, markers_ps))

    def _as_heard(self, clicks: Detections, markers_ps: np.ndarray) -> Heard:
        """The bench's detectors are wired to the inputs that the rig file lists, in that order."""
        times_ps, wired = self.bench.times_ps(clicks), np.ravel(self.settings.get("channel", 1))
        order = np.argsort(times_ps, kind="stable")
        return Heard(times_ps[order], wired.astype(int)[clicks.channel[order]], markers_ps)

    def begin_gate(self, gate_s: float, timing: bool = True) -> None:
        """A stream that the tagger's own timer ends."""
        self._gate, self._timing = RunningGate(self.bench.clock, gate_s), timing

    def is_listening(self) -> bool:
        if self._gate and self._gate.is_over:
            self.listening = False
            with self._gate.ending() as gate_s:
                clicks = self.bench.detect_gate(gate_s, self._timing)
            self._heard, self._gate = [self._as_heard(clicks, np.empty(0))], None
        return self.listening

    def take(self) -> Heard:
        """All that has come since the last call."""
        self.bench.catch_up()
        heard, self._heard = [Heard(np.empty(0), np.empty(0, int), np.empty(0)), *self._heard], []
        return Heard(*map(np.concatenate, zip(*heard, strict=True)))

"""An emulated Swabian Time Tagger. The maker's own virtual one needs a licence from a real one.

It stands for the package, the tagger and its one stream at once, under the maker's names.
"""

from typing import NamedTuple

import numpy as np

from pimae.sim.emulators.tagging import EmulatedTagger

_INPUTS = 8
_TRIGGER_AND_MOST_V = {
    "Time Tagger 20": ((0.0, 2.5), 5.0),
    "Time Tagger Ultra": ((-2.5, 2.5), 5.0),
    "Time Tagger X": ((-1.0, 1.0), 3.0),
}
_OVERFLOW_BEGINS = 2
_HIGHEST_TAG_RATE_HZ = 8.5e6  # of the Time Tagger 20's USB link


class Buffer(NamedTuple):
    times: np.ndarray
    channels: np.ndarray
    kinds: np.ndarray
    tStart: int

    def getTimestamps(self) -> np.ndarray:
        return self.times

    def getChannels(self) -> np.ndarray:
        return self.channels

    def getEventTypes(self) -> np.ndarray:
        return self.kinds


class TimeTagger(EmulatedTagger):
    drivers = ("swabian",)
    model = "Time Tagger Ultra"
    skew_ps = 0.0
    """By how much the sync input stamps its pulses earlier than the filter sees them."""
    _filtered: list[int]
    _triggers: list[int]

    @property
    def most_marker_v(self) -> float:  # type: ignore[override]
        return _TRIGGER_AND_MOST_V[self.model][1]

    def createTimeTagger(self, serial: str = "") -> "TimeTagger":
        if self.in_use or not self.plugged_in:
            raise RuntimeError("No TimeTagger connected.")
        self.in_use, self._triggers, self._filtered = True, [], []
        self._latency_ms = 20
        return self

    def freeTimeTagger(self, tagger: "TimeTagger") -> None:
        self.in_use = self.listening = False

    def getModel(self) -> str:
        return self.model

    def getSerial(self) -> str:
        return "EMULATED"

    def getChannelList(self) -> list[int]:
        return [*range(1, _INPUTS + 1), *range(-1, -_INPUTS - 1, -1)]

    def getTriggerLevelRange(self, channel: int) -> tuple[float, float]:
        if not 1 <= channel <= _INPUTS:
            raise ValueError(f"Channel {channel} is not a valid input")
        return _TRIGGER_AND_MOST_V[self.model][0]

    def setTriggerLevel(self, channel: int, voltage: float) -> None:
        low_v, high_v = self.getTriggerLevelRange(channel)
        if not low_v <= voltage <= high_v:
            self.harm.append(f"a trigger level of {voltage:g} V, which it does not have")

    def setStreamBlockSize(self, max_events: int, max_latency: int) -> None:
        self._latency_ms = max_latency

    def setConditionalFilter(self, trigger: list[int], filtered: list[int]) -> None:
        self._triggers, self._filtered = trigger, filtered

    def sync(self, timeout: int = -1) -> bool:
        self.bench.clock.sleep_ns(self._latency_ms * 1_000_000)
        return self.plugged_in

    def TimeTagStream(
        self, tagger: "TimeTagger", n_max_events: int, channels: list[int]
    ) -> "TimeTagger":
        self._most, self._channels = n_max_events, channels
        self._start_ps = self.bench.clock.now_ns() * 1000
        self.begin_stream()
        return self

    def startFor(self, capture_duration: int, clear: bool = True) -> None:
        self._start_ps = self.bench.clock.now_ns() * 1000
        self.begin_gate(capture_duration / 1e12, timing=bool(self._filtered))

    def isRunning(self) -> bool:
        return self.is_listening()

    def stop(self) -> None:
        self.listening = False

    def getData(self) -> Buffer:
        heard, period_ps = self.take(), self.bench.physics.period_ps
        sync = self.settings.get("sync_channel", 2)
        triggers = heard.photons[np.isin(heard.inputs, self._triggers)]
        pulses = np.unique(np.ceil(triggers / period_ps)) * period_ps - self.skew_ps
        if self.fault == "lost-sync":
            pulses = pulses[: len(pulses) // 2]
        inputs = {channel: heard.photons[heard.inputs == channel] for channel in self._channels}
        if marker := self.settings.get("marker_channel", 3):
            inputs[marker] = heard.markers
        if self.settings.get("laser_period_ns"):
            inputs[sync] = pulses
        inputs = {channel: times for channel, times in inputs.items() if channel in self._channels}
        times = np.concatenate(list(inputs.values())).round().astype(np.int64)
        channels = np.repeat(list(inputs), [len(each) for each in inputs.values()])
        order = np.argsort(times, kind="stable")[: self._most]
        kinds = np.zeros(len(order), np.uint8)
        flooded = sync in inputs and sync not in self._filtered
        if self.fault == "fifo-full" or (flooded and 1e12 / period_ps > _HIGHEST_TAG_RATE_HZ):
            order, kinds = order[::2], kinds[::2] + _OVERFLOW_BEGINS
        return Buffer(times[order], channels[order], kinds, self._start_ps)

"""A time tagger's stream, cut into gates at a scanner's markers or by the tagger's own timer."""

import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from pimae.core.time_tags import TimeTags
from pimae.core.visits import ranges
from pimae.instrument.calls import end_if_abandoned, gate_ends
from pimae.instrument.executors.gate_histograms import GateHistograms, narrow
from pimae.instrument.protocols import DataLost, Waveform

_CLOCKS_AGREE_TO = 1e-3


def marker_ticks(waveform: Waveform) -> np.ndarray:
    """The pixel marker rises as each gate opens, and once more as the last one closes."""
    return np.r_[waveform.opens, waveform.closes[-1]]


class Tags(NamedTuple):
    """A stretch of a stream, in order. Times are in the tagger's own units."""

    markers: np.ndarray
    photons: np.ndarray
    ticks: np.ndarray | None = None
    """Each photon's time since its laser pulse."""
    channels: np.ndarray | None = None
    """Each photon's detector, from 0, if there are several."""
    pulses: np.ndarray | None = None
    """Each photon's laser pulse, in units of the driver's choice, if the tags are to be kept."""


class Gates:
    """Sums photons as they come, so that memory follows the result and not the stream."""

    def __init__(self, spans: np.ndarray, channels: int = 1) -> None:
        self._spans, self._channels = spans, channels
        self.markers = np.empty(0, np.int64)
        self.counts = np.zeros((len(spans), channels), np.int64)
        self.histograms = GateHistograms(channels)
        self.kept = [(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.int8))]
        """The pulses, ticks and channels of the photons in the gates, where the tags had pulses."""

    @staticmethod
    def of(waveform: Waveform, units_per_s: float, channels: int = 1) -> "Gates":
        spans = np.rint((waveform.closes - waveform.opens) * waveform.tick_s * units_per_s)
        # A gate that lasts until the next marker is closed by that, whatever the clocks say.
        spans[waveform.closes == marker_ticks(waveform)[1:]] = 2.0**61
        return Gates(spans.astype(np.int64), channels)

    @staticmethod
    def whole_stream(channels: int) -> "Gates":
        gates = Gates(np.array([2**63 - 1]), channels)
        gates.markers = np.array([-(2**61)])
        return gates

    def add(self, tags: Tags) -> None:
        self.markers = np.r_[self.markers, tags.markers]
        if not len(tags.photons):
            return
        first = max(int(np.searchsorted(self.markers, tags.photons[0], "right")) - 1, 0)
        gate = np.arange(first, min(len(self.markers), len(self._spans)))
        opens = self.markers[gate]
        closes = np.minimum(opens + self._spans[gate], np.r_[self.markers, 2**62][gate + 1])
        starts, stops = np.searchsorted(tags.photons, [opens, closes])
        lengths = stops - starts
        if tags.channels is None:
            self.counts[gate, 0] += lengths
        if not len(gate) or (tags.ticks is None and tags.channels is None):
            return
        unbroken = (starts[1:] == stops[:-1]).all()
        inside = slice(starts[0], stops[-1]) if unbroken else ranges(starts, lengths)
        channel = (
            np.zeros(lengths.sum(), np.int8) if tags.channels is None else tags.channels[inside]
        )
        if tags.channels is not None:
            places = ((gate - first) * self._channels).repeat(lengths) + channel
            sums = np.bincount(places, minlength=len(gate) * self._channels)
            self.counts[gate] += sums.reshape(-1, self._channels)
        if tags.ticks is not None:
            self.histograms.add(first, lengths, ticks := narrow(tags.ticks[inside]), channel)
            if tags.pulses is not None:
                self.kept.append((tags.pulses[inside], ticks, channel))


def require_on_time(markers: np.ndarray, waveform: Waveform, units_per_s: float) -> None:
    """Counting markers would miss one lost and one gained, so each must also come when due."""
    due = marker_ticks(waveform)
    if len(markers) != len(due):
        raise DataLost(
            f"the tagger saw {len(markers):,} pixel markers of {len(due):,}; if that keeps "
            "happening, check the marker's cable, channel and trigger level"
        )
    tick = waveform.tick_s * units_per_s
    seen, due = markers - markers[0], (due - due[0]) * tick
    slack = tick / 2 + 2
    if abs(seen[-1] - due[-1]) > _CLOCKS_AGREE_TO * due[-1] + slack or (
        abs(seen - due * (seen[-1] / due[-1])).max() > slack
    ):
        raise DataLost("the tagger saw a pixel marker at the wrong time")


class Tagger:
    """Makes a detector, clocked or stepped, of a subclass that can start and read a stream."""

    marker_channel: int
    timeout_s: float
    _units_per_s: float
    _gate_s: float
    counted_channels: list[str]
    _keeps_tags = False

    def _begin(self, gate_s: float | None, timing: bool) -> None:
        """Start streaming: for so long, or else with markers until `disarm`."""
        raise NotImplementedError

    def _tags(self) -> Iterator[Tags]:
        """All that has come so far. Raises DataLost for a stream with holes."""
        raise NotImplementedError

    def _numbered(
        self, pulses: np.ndarray, markers: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The `pulses` of its tags, and the markers, as numbers of laser pulses.

        A gate that the tagger timed itself had no marker, so its beginning stands for one.
        """
        raise NotImplementedError

    def _gate_is_over(self) -> bool:
        raise NotImplementedError

    def _flush(self) -> None:
        """Wait for what is still on its way to the computer."""
        raise NotImplementedError

    def disarm(self) -> None:
        raise NotImplementedError

    def follows(self, scanner: object) -> bool:
        return bool(self.marker_channel and getattr(scanner, "sends_markers", False))

    def arm(self, waveform: Waveform, timing: bool) -> None:
        self._waveform: Waveform | None = waveform
        self._gates = Gates.of(waveform, self._units_per_s, len(self.counted_channels))
        self._begin(None, timing)

    def drain(self) -> None:
        for tags in self._tags():
            self._gates.add(tags)

    def _marked_gates(self) -> Gates:
        assert self._waveform
        deadline_s, gates = time.monotonic() + self.timeout_s, self._gates
        while True:
            self._flush()
            self.drain()
            if len(gates.markers) > len(gates.counts) or time.monotonic() > deadline_s:
                require_on_time(gates.markers, self._waveform, self._units_per_s)
                return gates
            end_if_abandoned()
            time.sleep(0.005)

    def gate_counts(self) -> np.ndarray:
        counts = self._marked_gates().counts
        return counts if len(self.counted_channels) > 1 else counts[:, 0]

    def gate_histograms(self) -> tuple[np.ndarray, ...]:
        return self._marked_gates().histograms.columns()

    def keep_tags(self) -> None:
        """From now on, `gate_tags` can follow each call that gives histograms."""
        self._keeps_tags = True

    def gate_tags(self) -> TimeTags:
        """Their markers count from the first."""
        gates, counts = self._gates, self._gates.counts.sum(1)
        pulses, ticks, channels = map(np.concatenate, zip(*gates.kept, strict=True))
        pulses, markers = self._numbered(pulses, gates.markers[:-1] if self._waveform else None)
        pulses -= markers.astype(pulses.dtype).repeat(counts)
        # A skew between the inputs may put a gate's first photon in the period before its marker.
        return TimeTags(markers - markers[0], counts, pulses.clip(0, out=pulses), ticks, channels)

    def _stream_one_gate(self, timing: bool, take: Callable[[Tags], object]) -> None:
        def is_over() -> bool:
            if over := self._gate_is_over():
                self._flush()
            for tags in self._tags():
                take(tags)
            return over

        try:
            self._begin(self._gate_s, timing)
            if not gate_ends(is_over, self._gate_s, self.timeout_s):
                raise DataLost("the tagger did not end its gate")
        finally:
            self.disarm()

    def _own_gate(self, timing: bool) -> Gates:
        self._waveform, self._gates = None, Gates.whole_stream(len(self.counted_channels))
        self._stream_one_gate(timing, self._gates.add)
        return self._gates

    def count(self) -> Any:
        (counts,) = self._own_gate(False).counts.tolist()
        return counts if len(counts) > 1 else counts[0]

    def histogram(self) -> tuple[np.ndarray, ...]:
        return self._own_gate(True).histograms.columns()[1:]

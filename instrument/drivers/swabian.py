"""Swabian Time Taggers, through the maker's package, as a stream of raw tags."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from pimae.core.checks import require_between
from pimae.core.errors import DeviceError, InputError, PimaeError
from pimae.core.frame import Timebase
from pimae.core.time_tags import nearest_pulses, pulse_numbers, pulses_at
from pimae.instrument.channels import for_each, listed, names_of
from pimae.instrument.drivers import driver
from pimae.instrument.executors.markers import Tagger, Tags
from pimae.instrument.links.wire_log import log_wire
from pimae.instrument.protocols import DataLost
from pimae.instrument.wiring import Input

_BUFFER_TAGS, _BLOCK_TAGS = 2**23, 2**20
_TAGS_AT_ONCE = 2**17  # few enough for the processor's cache
_LATENCY_MS = 2  # a stepped gate waits for it twice, and the tagger's own default is 20
_MOST_SKEW_PS = 10_000
_TOLERATED_V = {"Time Tagger 20": (-0.3, 5.0), "Time Tagger Ultra": (-5.0, 5.0)}
_ELSE_TOLERATED_V = -3.0, 3.0  # by the Time Tagger X, which is the most delicate
_TEMPLATE = """\
# address = "2138000XYZ"    # its serial number; by default, the first that is plugged in
threshold_v = 0.5           # about half the height of the detector's pulse
# channel = 1               # a negative number means falling edges; [1, 4] for two detectors
# channel_names = ["one"]   # one for each channel
# marker_channel = 3        # for the scanner's pixel_marker
# marker_v = 0.8            # its height behind the divider; see the manual's wiring
# sync_channel = 2          # for --timing: the laser's sync pulses
# sync_threshold_v = 0.5
# laser_period_ns = 12.5    # for --timing
# bin_ps = 10
"""


class _Level(NamedTuple):
    prefix: str
    """Of the keys that describe this input."""
    channel: int
    threshold_v: float


@driver("detector", "swabian", template=_TEMPLATE)
@dataclass
class Swabian(Tagger):
    address: str = ""
    """Its serial number. By default, the first that is plugged in."""
    threshold_v: float | list[float] = 0.5
    """The trigger level for the detectors' pulses, or a list with one for each."""
    channel: int | list[int] = 1
    """The detector's input, or a list for several. A negative number means falling edges."""
    sync_channel: int = 2
    sync_threshold_v: float = 0.5
    marker_channel: int = 3
    """The input for the scanner's `pixel_marker`, or 0 for none."""
    marker_threshold_v: float = 0.5
    """The trigger level for that marker."""
    laser_period_ns: float | None = None
    bin_ps: int = 10
    """The width of a time bin."""
    timeout_s: float = 5.0
    channel_names: list[str] | None = None

    def __post_init__(self) -> None:
        self._inputs = listed("channel", self.channel)
        self.counted_channels = names_of(self.channel_names, [f"input {n}" for n in self._inputs])
        levels_v = for_each("threshold_v", self.threshold_v, len(self._inputs))
        self._levels = [_Level("", *pair) for pair in zip(self._inputs, levels_v, strict=True)]
        if self.marker_channel:
            self._levels.append(_Level("marker_", self.marker_channel, self.marker_threshold_v))
        if self.laser_period_ns is not None:
            require_between("laser_period_ns", self.laser_period_ns, 1, 1e8)
            self._levels.append(_Level("sync_", self.sync_channel, self.sync_threshold_v))
        for one, other in combinations(self._levels, 2):
            if abs(one.channel) == abs(other.channel):
                raise InputError(
                    f"{one.prefix}channel and {other.prefix}channel must be different inputs, but "
                    f"both are {abs(one.channel)}"
                )
        require_between("bin_ps", self.bin_ps, 1)
        require_between("timeout_s", self.timeout_s, 0.001, 3600)
        self._units_per_s = 1e12
        self.api: Any = None
        self._tagger: Any = None
        self._stream: Any = None

    @contextmanager
    def _doing(self, what: str) -> Iterator[None]:
        log_wire("Time Tagger", "<-", what)
        try:
            yield
        except (RuntimeError, ValueError) as error:
            raise DeviceError(f"the Time Tagger could not {what}: {error}") from error

    def open(self) -> str:
        try:
            self.api = self.api or import_module("Swabian.TimeTagger")
        except ImportError as error:
            raise PimaeError(
                "a Time Tagger needs its maker's package: run `pip install Swabian-TimeTagger`"
            ) from error
        with self._doing("be opened; is it plugged in, and not in use by another program?"):
            self._tagger = self.api.createTimeTagger(self.address)
        with self._doing("identify itself"):
            model, serial = self._tagger.getModel(), self._tagger.getSerial()
            self._tagger.setStreamBlockSize(_BLOCK_TAGS, _LATENCY_MS)
            present = sorted(n for n in self._tagger.getChannelList() if n > 0)
        self.inputs: dict[str, list[Input]] = {}
        for prefix, channel, level_v in self._levels:
            if abs(channel) not in present:
                raise InputError(
                    f"{prefix}channel is {channel}, but the {model} has the inputs {present[0]} to "
                    f"{present[-1]}"
                )
            name = f"input {abs(channel)} of the {model}"
            with self._doing(f"give the range of input {abs(channel)}"):
                low_v, high_v = self._tagger.getTriggerLevelRange(abs(channel))
            require_between(f"{prefix}threshold_v, for {name},", level_v, low_v, high_v)
            with self._doing(f"set the trigger level of input {abs(channel)} to {level_v:g} V"):
                self._tagger.setTriggerLevel(abs(channel), level_v)
            key = "marker_v" if prefix == "marker_" else f"{prefix}pulse_v"
            tolerated_v = _TOLERATED_V.get(model, _ELSE_TOLERATED_V)
            self.inputs.setdefault(key, []).append(Input(name, tolerated_v, level_v))
        return f"Swabian {model} {serial}"

    def set_dwell(self, dwell_s: float) -> float:
        self._gate_s = dwell_s
        return dwell_s

    def timebase(self) -> Timebase:
        if self.laser_period_ns is None:
            raise InputError("timing with a Time Tagger needs laser_period_ns in the rig file")
        return Timebase(self.bin_ps, self.laser_period_ns * 1000)

    def _begin(self, gate_s: float | None, timing: bool) -> None:
        self._period_ps = self.timebase().period_ps if timing else None
        self._last_pulse = np.empty(0, np.int64)
        self._unpaired = self._last_pulse, np.empty(0, np.int8)
        channels = self._inputs + [self.sync_channel] * timing
        channels += [self.marker_channel] * (gate_s is None)
        with self._doing(f"stream channels {channels}" + (f" for {gate_s:g} s" if gate_s else "")):
            # Only the laser pulse after each photon is sent, or the link could not keep up.
            self._tagger.setConditionalFilter(self._inputs * timing, [self.sync_channel] * timing)
            self._stream = self.api.TimeTagStream(self._tagger, _BUFFER_TAGS, channels)
            self._flush()  # tags from before the mirror's move must not reach this gate
            if gate_s:
                self._stream.startFor(round(gate_s * 1e12), True)

    def _flush(self) -> None:
        with self._doing("catch up"):
            if not self._tagger.sync(round(self.timeout_s * 1000)):
                raise DataLost(f"the Time Tagger is more than {self.timeout_s:g} s behind")

    def _gate_is_over(self) -> bool:
        return not self._stream.isRunning()

    def _tags(self) -> Iterator[Tags]:
        with self._doing("give its tags"):
            data = self._stream.getData()
            times, channels, kinds = data.getTimestamps(), data.getChannels(), data.getEventTypes()
            self._start_ps = data.tStart
        log_wire("Time Tagger", "->", f"{len(times)} tags")
        if kinds.any() or len(times) >= _BUFFER_TAGS:
            raise DataLost("the Time Tagger overflowed and dropped tags; lower the count rate")
        for start in range(0, max(len(times), 1), _TAGS_AT_ONCE):
            some = slice(start, start + _TAGS_AT_ONCE)
            yield self._sorted_out(times[some], channels[some])

    def _sorted_out(self, times: np.ndarray, channels: np.ndarray) -> Tags:
        def on(channel: int) -> np.ndarray:
            return times[np.flatnonzero(channels == channel)]  # quicker than the mask itself

        places = np.zeros(len(times), np.int8)
        for place, channel in enumerate(self._inputs, 1):
            places += (channels == channel) * np.int8(place)
        photons = np.flatnonzero(places > 0)
        tags = Tags(on(self.marker_channel), times[photons], channels=places[photons] - 1)
        if self._period_ps:
            tags = self._timed(tags, on(self.sync_channel), times[-1:])
        return tags if len(self._inputs) > 1 else tags._replace(channels=None)

    def _timed(self, tags: Tags, pulses: np.ndarray, now_ps: np.ndarray) -> Tags:
        """The photons whose laser pulse has come. The others wait for theirs.

        The filter passes the pulse after a photon, but a skew between the inputs may stamp that
        earlier. So each photon takes the nearest pulse, on either side.
        """
        assert self._period_ps
        photons = np.r_[self._unpaired[0], tags.photons]
        places = np.r_[self._unpaired[1], tags.channels]
        pulses = np.r_[-(2**61), self._last_pulse, pulses]
        delays_ps = photons - pulses[nearest_pulses(photons, pulses)]
        reach_ps = 1.5 * self._period_ps + _MOST_SKEW_PS
        paired = abs(delays_ps) <= reach_ps
        self._unpaired, self._last_pulse = (photons[~paired], places[~paired]), pulses[-1:]
        if (now_ps[:, None] - self._unpaired[0][:1] > reach_ps).any():
            raise DataLost(
                f"the Time Tagger lost the laser's sync on channel {self.sync_channel}; check its "
                "cable, sync_threshold_v and laser_period_ns"
            )
        photons, delays_ps = photons[paired], delays_ps[paired]
        delays_ps = delays_ps - np.floor(delays_ps / self._period_ps) * self._period_ps
        ticks = (delays_ps / self.bin_ps).astype(np.int64)
        pulses_ps = photons - delays_ps.astype(np.int64) if self._keeps_tags else None
        return Tags(tags.markers, photons, ticks, places[paired], pulses_ps)

    def _numbered(
        self, pulses: np.ndarray, markers: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The tagger passes too few pulses to count them, so they are counted from their gaps."""
        assert self._period_ps
        pulses = pulses.astype(np.int64, copy=False)
        if markers is None:  # its start must lie within one gate of every photon
            earliest_ps = pulses.max(initial=self._start_ps) - round(self._gate_s * 1e12)
            markers = np.array([pulses.min(initial=max(self._start_ps, earliest_ps))])
        known_ps = pulses if len(pulses) else markers[:1]
        numbers = pulse_numbers(known_ps, self._period_ps)
        return numbers[: len(pulses)], pulses_at(markers, known_ps, numbers, self._period_ps)

    def timestamps_s(self) -> Any:
        parts: list[Tags] = []
        self._stream_one_gate(False, parts.append)
        times = np.concatenate([tags.photons for tags in parts])
        times_s = (times - times[:1]) * 1e-12
        if len(self._inputs) == 1:
            return times_s
        places = np.concatenate([tags.channels for tags in parts if tags.channels is not None])
        return [times_s[places == place] for place in range(len(self._inputs))]

    def disarm(self) -> None:
        stream, self._stream = self._stream, None
        if stream is not None:
            with self._doing("stop"):
                stream.stop()

    def close(self) -> None:
        tagger, self._tagger = self._tagger, None
        if tagger is not None:
            self.api.freeTimeTagger(tagger)

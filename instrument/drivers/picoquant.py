"""PicoQuant MultiHarp, HydraHarp 400 and PicoHarp 330 in T3 mode, through the maker's library."""

import ctypes
import math
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from pimae.core.checks import require_between
from pimae.core.errors import DeviceError, InputError
from pimae.core.frame import Timebase
from pimae.core.tttr import OVERFLOW, SPECIAL
from pimae.instrument.channels import for_each, listed, names_of
from pimae.instrument.drivers import driver
from pimae.instrument.executors.gate_histograms import narrow
from pimae.instrument.executors.markers import Tagger, Tags
from pimae.instrument.links.wire_log import log_wire
from pimae.instrument.protocols import DataLost
from pimae.instrument.wiring import Input


class _Model(NamedTuple):
    prefix: str
    windows_library: str
    linux_library: str
    highest_sync_hz: float
    """After the divider."""


_MODELS = {
    "multiharp": _Model("MH_", "mhlib64.dll", "libmh150.so", 78e6),
    "hydraharp400": _Model("HH_", "hhlib64.dll", "libhh400.so", 12.5e6),
    "picoharp330": _Model("PH330_", "PH330Lib.dll", "libph330.so", 40e6),
}
_T3, _BINS, _SYNCS_A_WRAP = 3, 2**15, 2**10
_BUFFER_RECORDS, _HYDRAHARP_RECORDS = 2**20, 2**17
_LONGEST_MS = 360_000_000
_RATE_METER_S, _LATE_READS = 0.15, 6
_ZERO_CROSS_MV = 10
_MARKER_V = 0.0, 3.3
_LOSSES = {
    0x02: "its FIFO ran full; lower the count rate",
    0x04: "it lost the laser's sync; check the cable and sync_threshold_v",
    0x10: "it reports a hardware error",
    0x40: "it dropped counts; lower the count rate",
}
_TEMPLATE = """\
model = "multiharp"         # or "hydraharp400", or "picoharp330"
threshold_v = -0.1          # negative for falling edges; attenuate TTL pulses
sync_threshold_v = -0.1
laser_period_ns = 25
# channel = 1               # [1, 4] for two detectors
# channel_names = ["one"]   # one for each channel
# marker_channel = 1        # for the scanner's pixel_marker
# marker_v = 2.5            # its height behind the divider that it needs; see the manual's wiring
# address = 0               # which of several devices, from 0 to 7
# library = "mhlib64.dll"   # the maker's library, if the system does not find it
"""


def decode_t3(
    records: np.ndarray, inputs: Sequence[int], marker_bit: int, wraps: int
) -> tuple[Tags, int]:
    """Times are counts of sync pulses. `wraps` of that count come in, and go on to the next call.

    From the top, a record's bits are: special 1, channel 6, bin 15, sync count 10.
    """
    kinds, syncs = (records >> 25).astype(np.uint8), records & _SYNCS_A_WRAP - 1
    wrapped = np.cumsum(np.maximum(syncs, 1) * (kinds == OVERFLOW), dtype=np.int64)
    times = (wrapped + wraps) * _SYNCS_A_WRAP + syncs
    places = None
    if len(inputs) == 1:
        photons = np.flatnonzero(kinds == inputs[0])
    else:
        place_of = np.full(OVERFLOW + 1, -1, np.int8)
        place_of[list(inputs)] = range(len(inputs))
        photons = np.flatnonzero((places := place_of.take(kinds)) >= 0)
        places = places[photons]
    markers = (
        times[kinds & (0x70 | marker_bit) == SPECIAL | marker_bit] if marker_bit else times[:0]
    )
    tags = Tags(markers, times[photons], records[photons] >> 10 & _BINS - 1, places)
    return tags, wraps + int(wrapped[-1:].sum())


@driver("detector", "picoquant", template=_TEMPLATE)
@dataclass
class PicoQuant(Tagger):
    model: Literal["multiharp", "hydraharp400", "picoharp330"]
    """Which device it is."""
    threshold_v: float | list[float]
    """The trigger level for the detectors' pulses, or a list with one for each."""
    sync_threshold_v: float
    laser_period_ns: float
    channel: int | list[int] = 1
    """The detector's input, from 1, or a list for several."""
    marker_channel: Literal[0, 1, 2, 3, 4] = 1
    """The input for the scanner's `pixel_marker`, or 0 for none."""
    bin_ps: float = 0
    """The least width of a time bin. Bins are widened until they cover the laser's period."""
    address: Literal[0, 1, 2, 3, 4, 5, 6, 7] = 0
    """Which of several devices."""
    library: str | None = None
    """The path of the maker's library, if the system does not find it."""
    timeout_s: float = 2.0
    channel_names: list[str] | None = None

    dwell_range_s = 1e-3, _LONGEST_MS / 1000

    def __post_init__(self) -> None:
        low_v, high_v = (-1, 0) if self.model == "hydraharp400" else (-1.2, 1.2)
        inputs = listed("channel", self.channel)
        self.counted_channels = names_of(self.channel_names, [f"input {n}" for n in inputs])
        self._inputs = [number - 1 for number in inputs]
        self._levels_v = for_each("threshold_v", self.threshold_v, len(inputs))
        for number, level_v in zip(inputs, self._levels_v, strict=True):
            require_between("threshold_v", level_v, low_v, high_v)
            require_between("channel", number, 1, 64)
        require_between("sync_threshold_v", self.sync_threshold_v, low_v, high_v)
        require_between("laser_period_ns", self.laser_period_ns, 1, 1e7)
        require_between("timeout_s", self.timeout_s, 0.001, 3600)
        name = f"input of the {self.model}"
        self.inputs: dict[str, Any] = {
            "pulse_v": [Input(f"the photon {name}", (low_v, high_v), v) for v in self._levels_v],
            "sync_pulse_v": Input(f"the sync {name}", (low_v, high_v), self.sync_threshold_v),
        }
        if self.marker_channel:
            self.inputs["marker_v"] = Input(f"the marker {name}", _MARKER_V)
        self._model = _MODELS[self.model]
        excess = 1e9 / self.laser_period_ns / self._model.highest_sync_hz
        self._divider = 2 ** max(math.ceil(math.log2(excess)), 0)
        self.api: Any = None
        self._opened = self._measuring = False

    def _call(self, name: str, *arguments: Any) -> None:
        numbers = [each for each in arguments if isinstance(each, int)]
        log_wire(self.model, "<-", f"{name}{numbers}")
        if (code := getattr(self.api, self._model.prefix + name)(self.address, *arguments)) < 0:
            words = ctypes.create_string_buffer(80)
            getattr(self.api, f"{self._model.prefix}GetErrorString")(words, code)
            hint = ". Is it plugged in, and not in use?" if name == "OpenDevice" else ""
            raise DeviceError(
                f"the {self.model} refused {name}{numbers or ''}: "
                f"{words.value.decode('latin-1')} ({code}){hint}"
            )

    def _get(self, name: str, *before: Any, kind: Any = ctypes.c_int) -> Any:
        answer = kind()
        self._call(name, *before, ctypes.byref(answer))
        return answer.value

    def _load(self) -> Any:
        usual = (
            self._model.windows_library if sys.platform == "win32" else self._model.linux_library
        )
        try:
            api = ctypes.CDLL(self.library or usual)
            getattr(api, f"{self._model.prefix}OpenDevice")
        except (OSError, AttributeError) as error:
            raise DeviceError(
                f"the {self.model} needs PicoQuant's library {usual}: install the one that came "
                f"with the device, or give its path as `library` ({error})"
            ) from error
        return api

    def open(self) -> str:
        self.api = self.api or self._load()
        self._records = np.empty(_BUFFER_RECORDS, np.uint32)
        self._call("OpenDevice", serial := ctypes.create_string_buffer(16))
        self._opened = True
        self._call("Initialize", _T3, 0)
        self._set_inputs()
        self._set_bins()
        self._call("SetMarkerEdges", 1, 1, 1, 1)
        self._call("SetMarkerHoldoffTime", 200)  # ns: against ringing, and far below a gate
        time.sleep(_RATE_METER_S)
        rate_hz = self._get("GetSyncRate")
        if abs(rate_hz * self.laser_period_ns / 1e9 - 1) > 0.01 + 10 / max(rate_hz, 100):
            raise DeviceError(
                f"the {self.model} counts {rate_hz:,} sync pulses a second, but laser_period_ns "
                f"means {1e9 / self.laser_period_ns:,.0f}; check that, the sync cable and "
                "sync_threshold_v"
            )
        # The rate meter counts for 0.1 s, which is too coarse for a slow laser.
        rate_hz = rate_hz if rate_hz > 1e5 else 1e9 / self.laser_period_ns
        self._period_ps, self._units_per_s = 1e12 / rate_hz, rate_hz / self._divider
        return f"PicoQuant {self.model} {serial.value.decode('latin-1')}"

    def _set_inputs(self) -> None:
        if (last := max(self._inputs) + 1) > (present := self._get("GetNumOfInputChannels")):
            raise InputError(
                f"channel is {last}, but this {self.model} has the inputs 1 to {present}"
            )
        if self.model == "hydraharp400":
            self._call("Calibrate")
        self._call("SetSyncDiv", self._divider)
        inputs = (
            ("Sync", (), self.sync_threshold_v),
            *(("Input", (n,), v) for n, v in zip(self._inputs, self._levels_v, strict=True)),
        )
        for name, channel, level_v in inputs:
            if self.model == "hydraharp400":
                self._call(f"Set{name}CFD", *channel, round(-1000 * level_v), _ZERO_CROSS_MV)
                continue
            if self.model == "picoharp330":
                self._call(f"Set{name}TrgMode", *channel, 0)  # an edge, not a constant fraction
            self._call(f"Set{name}EdgeTrg", *channel, round(1000 * level_v), int(level_v > 0))
        for number in self._inputs:
            self._call("SetInputChannelEnable", number, 1)

    def _set_bins(self) -> None:
        """Photons later than the last bin are not recorded, so the bins must span a period."""
        self._call("SetBinning", 0)
        finest_ps = self._get("GetResolution", kind=ctypes.c_double)
        needed_ps = max(1.01e3 * self.laser_period_ns * self._divider / _BINS, self.bin_ps)
        self._call("SetBinning", max(math.ceil(math.log2(needed_ps / finest_ps)), 0))
        self._tick_ps = self._get("GetResolution", kind=ctypes.c_double)

    def timebase(self) -> Timebase:
        return Timebase(self._tick_ps, self.laser_period_ns * 1000)

    def set_dwell(self, dwell_s: float) -> float:
        self._gate_s = round(dwell_s * 1000) / 1000
        return self._gate_s

    def _begin(self, gate_s: float | None, timing: bool) -> None:
        self._marker_bit = 0 if gate_s else 1 << self.marker_channel - 1
        self._timing, self._wraps, self._empty_reads = timing, 0, 1
        self._call("SetMarkerEnable", *(self._marker_bit >> bit & 1 for bit in range(4)))
        self._measuring = True
        self._call("StartMeas", round(gate_s * 1000) if gate_s else _LONGEST_MS)

    def _gate_is_over(self) -> bool:
        return bool(self._get("CTCStatus"))

    def _flush(self) -> None:
        self._empty_reads = _LATE_READS

    def _tags(self) -> Iterator[Tags]:
        most = (_HYDRAHARP_RECORDS,) * (self.model == "hydraharp400")
        buffer, empty = self._records.ctypes.data_as(ctypes.c_void_p), 0
        # A fast stream is never empty. Only that of a gate which is over is sure to end.
        patience_s = (
            0.02 if self._empty_reads == 1 else self.timeout_s if self._marker_bit else np.inf
        )
        deadline_s = time.monotonic() + patience_s
        while empty < self._empty_reads and time.monotonic() < deadline_s:
            count = self._get("ReadFiFo", buffer, *most)
            flags = self._get("GetFlags")
            if why := [words for flag, words in _LOSSES.items() if flags & flag]:
                raise DataLost(f"the {self.model} lost data: {why[0]}")
            empty += not count
            tags, self._wraps = decode_t3(
                self._records[:count], self._inputs, self._marker_bit, self._wraps
            )
            yield self._folded(tags) if self._timing else tags._replace(ticks=None)
            if len(tags.markers) and len(self._gates.markers) > len(self._gates.counts):
                return

    def _folded(self, tags: Tags) -> Tags:
        """With a divided sync, the bins span several laser periods."""
        assert tags.ticks is not None
        pulses, ticks = tags.photons, tags.ticks
        if self._divider > 1:
            periods, rest = np.divmod(ticks + 0.5, self._period_ps / self._tick_ps)
            pulses, ticks = pulses * self._divider + periods.astype(np.int64), rest.astype(np.int64)
        return tags._replace(ticks=ticks, pulses=narrow(pulses) if self._keeps_tags else None)

    def _numbered(
        self, pulses: np.ndarray, markers: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        return pulses, np.zeros(1, np.int64) if markers is None else markers * self._divider

    def disarm(self) -> None:
        if self._measuring:
            self._measuring = False
            self._call("StopMeas")

    def close(self) -> None:
        if self._opened:
            self._opened = False
            self._call("CloseDevice")

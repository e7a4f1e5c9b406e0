"""PicoQuant's libraries, emulated as C functions, so that calls pass through ctypes for real."""

import ctypes
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pimae.core import tttr
from pimae.sim.bench import Bench
from pimae.sim.emulators.tagging import EmulatedTagger

_PREFIX_BASE_SYNC = {
    "multiharp": ("MH_", 5.0, 78e6),
    "hydraharp400": ("HH_", 1.0, 12.5e6),
    "picoharp330": ("PH330_", 1.0, 78e6),
}
_OPEN_FAILS, _BUSY, _NOT_OPEN, _RUNNING, _BAD_ARGUMENT, _NOT_INITIALIZED = (
    -1,
    -2,
    -10,
    -16,
    -17,
    -22,
)
_ERRORS = {
    _OPEN_FAILS: "DEVICE_OPEN_FAIL",
    _BUSY: "DEVICE_BUSY",
    _NOT_OPEN: "DEVICE_NOT_OPEN",
    _RUNNING: "INSTANCE_RUNNING",
    _BAD_ARGUMENT: "INVALID_ARGUMENT",
    _NOT_INITIALIZED: "NOT_INITIALIZED",
}
_START_NS = 5_000_000  # a guess at what it takes to start a measurement
_FLAGS = {"fifo-full": 0x02, "lost-sync": 0x04}
_INPUT, _EDGE, _BIT = range(4), (range(-1200, 1201), range(2)), range(2)
_CFD = range(1001), range(41)
_SETTINGS: dict[str, dict[str, tuple[Any, ...]]] = {
    "": {
        "Initialize": ((3,), range(5)),
        "SetSyncDiv": ((1, 2, 4, 8, 16),),
        "SetBinning": (range(24),),
        "SetInputChannelEnable": (_INPUT, _BIT),
        "SetMarkerEdges": (_BIT,) * 4,
        "SetMarkerEnable": (_BIT,) * 4,
        "SetMarkerHoldoffTime": (range(25_501),),
    },
    "MH_": {"SetSyncEdgeTrg": _EDGE, "SetInputEdgeTrg": (_INPUT, *_EDGE)},
    "HH_": {"Calibrate": (), "SetSyncCFD": _CFD, "SetInputCFD": (_INPUT, *_CFD)},
    "PH330_": {
        "SetSyncTrgMode": (_BIT,),
        "SetInputTrgMode": (_INPUT, _BIT),
        "SetSyncEdgeTrg": _EDGE,
        "SetInputEdgeTrg": (_INPUT, *_EDGE),
    },
}
"""The functions that only set something, and the values that their arguments may have."""


class Harp(EmulatedTagger):
    drivers = ("picoquant",)
    most_marker_v = 3.3

    def __init__(self, bench: Bench, settings: Mapping[str, Any]) -> None:
        super().__init__(bench, settings)
        self._prefix, self._base_ps, self._most_hz = _PREFIX_BASE_SYNC[settings["model"].lower()]
        self.values: dict[str, tuple[int, ...]] = {}
        self.sync_connected, self._measuring = True, False
        self._fifo = np.empty(0, np.uint32)
        whole, text = ctypes.c_int, ctypes.c_void_p
        number, real = ctypes.POINTER(whole), ctypes.POINTER(ctypes.c_double)
        for name, allowed in (_SETTINGS[""] | _SETTINGS[self._prefix]).items():
            self._export(name, self._setter(name, allowed), *[whole] * len(allowed))
        self._export("OpenDevice", self._open, text)
        self._export("CloseDevice", self._close)
        self._export("StartMeas", self._start, whole)
        self._export("StopMeas", self._stop)
        self._export("ReadFiFo", self._read, text, *[whole] * (self._prefix == "HH_"), number)
        self._export("GetResolution", _getter(self._resolution_ps), real)
        self._export("GetSyncRate", _getter(self._sync_rate_hz), number)
        self._export("GetNumOfInputChannels", _getter(lambda: len(_INPUT)), number)
        self._export("GetFlags", _getter(self._flags), number)
        self._export("CTCStatus", _getter(lambda: not self.is_listening()), number)
        describe = ctypes.CFUNCTYPE(whole, text, whole)(lambda to, code: _put(to, _ERRORS[code]))
        setattr(self, f"{self._prefix}GetErrorString", describe)

    def _export(self, name: str, function: Callable[..., int | None], *types: Any) -> None:
        def call(index: int, *arguments: Any) -> int:
            if name != "OpenDevice" and not (self.in_use and self.plugged_in):
                return _NOT_OPEN
            if name not in ("OpenDevice", "CloseDevice", "Initialize") and not self.values:
                return _NOT_INITIALIZED
            return function(*arguments) or 0

        setattr(self, self._prefix + name, ctypes.CFUNCTYPE(*[ctypes.c_int] * 2, *types)(call))

    def _setter(self, name: str, allowed: tuple[Any, ...]) -> Callable[..., int]:
        def set_values(*values: int) -> int:
            if not all(value in each for value, each in zip(values, allowed, strict=True)):
                return _BAD_ARGUMENT
            self.values[name] = values
            return 0

        return set_values

    def _open(self, serial: int) -> int:
        if self.in_use or not self.plugged_in:
            return _BUSY if self.in_use else _OPEN_FAILS
        self.in_use, self.values = True, {}
        return _put(serial, "EMULATED")

    def _close(self) -> None:
        self._stop()
        self.in_use = False

    def _resolution_ps(self) -> float:
        return self._base_ps * 2 ** self.values.get("SetBinning", (0,))[0]

    def _sync_rate_hz(self) -> int:
        return round(1e12 / self.bench.physics.period_ps) * self.sync_connected

    @property
    def _sync_ps(self) -> float:
        return self.bench.physics.period_ps * self.values.get("SetSyncDiv", (1,))[0]

    def _flags(self) -> int:
        too_fast = 1e12 / self._sync_ps > self._most_hz
        return _FLAGS.get(
            "lost-sync" if too_fast or not self.sync_connected else self.fault or "", 0
        )

    def _start(self, duration_ms: int) -> int:
        if self._measuring:
            return _RUNNING
        self.bench.clock.sleep_ns(_START_NS)
        self.begin_stream()
        self._measuring, self._fifo, self._last_sync = True, self._fifo[:0], 0
        self._first_sync = self.bench.clock.now_ns() * 1e3 // self._sync_ps
        if not any(self.values.get("SetMarkerEnable", ())):
            self.begin_gate(duration_ms / 1000)
        return 0

    def _stop(self) -> None:
        self._measuring = self.listening = False

    def _read(self, buffer: int, *rest: Any) -> int:
        most, count = (rest[0] if len(rest) > 1 else 2**20), rest[-1]
        if most % 128 or (len(rest) > 1 and most > 2**17):
            return _BAD_ARGUMENT
        if not len(self._fifo):
            self._fifo = self._records()
        records, self._fifo = self._fifo[:most], self._fifo[most:]
        ctypes.memmove(buffer, records.ctypes.data, records.nbytes)
        count[0] = len(records)
        return 0

    def _records(self) -> np.ndarray:
        heard, marker = self.take(), self.settings.get("marker_channel", 1) - 1
        syncs, delays_ps = np.divmod(heard.photons, self._sync_ps)
        bins = (delays_ps // self._resolution_ps()).astype(np.int64)
        recorded = bins < 2**15
        if self.fault:
            recorded[1::2] = False
        markers = heard.markers[: None if self.values["SetMarkerEnable"][marker] else 0]
        fields = np.r_[
            np.full(len(markers), (0x40 | 1 << marker % 4) << 25),
            heard.inputs[recorded] - 1 << 25 | bins[recorded] << 10,
        ]
        syncs = np.r_[markers // self._sync_ps, syncs[recorded]] - self._first_sync
        order = np.argsort(syncs, kind="stable")
        syncs = np.maximum(syncs[order].astype(np.int64), self._last_sync)
        records = tttr.encode(syncs, fields[order], self._last_sync)
        self._last_sync = int(syncs.max(initial=self._last_sync))
        return records


def _getter(value: Callable[[], float]) -> Callable[[Any], None]:
    def get(answer: Any) -> None:
        answer[0] = value()

    return get


def _put(address: int, text: str) -> int:
    ctypes.memmove(address, text.encode() + b"\0", len(text) + 1)
    return 0

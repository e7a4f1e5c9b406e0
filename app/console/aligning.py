"""Counting wherever the operator points the beam."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from pimae.console.activity import Attended
from pimae.console.folder import channel_names
from pimae.console.histograms import histogram
from pimae.console.notices import Notices
from pimae.console.station import Station
from pimae.core.calibration import Calibration
from pimae.core.errors import InputError
from pimae.core.frame import Photons
from pimae.core.settings import ScanSettings
from pimae.reconstruction.depth.dead_time import USUAL_DEAD_TIME_PS
from pimae.scan.monitoring import monitoring
from pimae.scan.simulated_scene import with_its_physics

GATE_S = 0.1
_TRACE_GATES, _HISTOGRAM_GATES = 300, 10
_UNWATCHED_S = 2.0
"""Long enough for a page to reload."""


class Alignment(Attended):
    kind = "align"

    def __init__(
        self,
        station: Station,
        notices: Notices,
        watched: Callable[[], bool],
        scene: str,
        timing: bool,
    ) -> None:
        super().__init__(notices, self._count)
        self._station, self._notices, self._watched = station, notices, watched
        self.choice = scene, timing
        """The bench is opened afresh when it changes."""
        known = station.calibration_in_force()
        self._calibration = Calibration.of(known) if known else Calibration()
        self._half_span = station.plan.aim((32, 32), Calibration()).grid.half_span
        self._place, self.wants_light = (0.0, 0.0), True
        self.shutter_open: bool | None = False
        self._trace: deque[tuple[float, float]] = deque(maxlen=_TRACE_GATES)
        self._channels: list[dict[str, Any]] = []
        self._histogram: dict[str, Any] | None = None

    def point(self, x: float, y: float) -> None:
        """From -1 to 1 across the field of a scan, with y upwards."""
        if not (abs(x) <= 1 and abs(y) <= 1):
            raise InputError("the beam can be pointed only within the field")
        self._station.plan.limits.check(np.array([[x, y]]) * self._half_span)
        self._place = x, y

    def state(self) -> dict[str, Any]:
        return {
            "scene": self.choice[0],
            "timing": self.choice[1],
            "place": self._place,
            "command": [share * self._half_span for share in self._place],
            "trace": list(self._trace),
            "channels": self._channels,
            "histogram": self._histogram,
        }

    def _count(self) -> None:
        self._start_s = self._watched_s = time.monotonic()
        while self._attended():
            self._count_with(*self.choice)
        self._notices.add("Alignment was ended and the mirror parked, as no page was open.")

    def _attended(self) -> bool:
        if self._watched():
            self._watched_s = time.monotonic()
        return time.monotonic() - self._watched_s < _UNWATCHED_S

    def _count_with(self, scene: str, timing: bool) -> None:
        recent: deque[Photons] = deque(maxlen=_HISTOGRAM_GATES)
        self._histogram, plan = None, self._station.plan
        physics = with_its_physics(ScanSettings(scene=scene, rig=plan.rig_file)).simulator
        with monitoring(
            **self._station.options,
            dwell_s=GATE_S,
            timing=timing,
            scene=scene,
            stop=self._stop,
            simulator=physics if plan.simulated else None,
        ) as monitor:
            self._notices.bench_opened()
            channels = monitor.rig.gating.channels
            known = [self._calibration.of_channel(number) for number in range(len(channels))]
            while self.choice == (scene, timing) and self._attended():
                monitor.point((self._place[0] * self._half_span, self._place[1] * self._half_span))
                monitor.set_shutter(self.wants_light)
                self.shutter_open = monitor.shutter_open
                reading = monitor.read()
                now_s = time.monotonic() - self._start_s
                self._trace.append((round(now_s, 2), round(reading.rate_hz)))
                self._channels = list(
                    map(_load, channel_names(channels), reading.channel_rates_hz, known)
                )
                if reading.photons:
                    recent.append(reading.photons)
                    self._histogram = histogram(_joined(recent), self._calibration)


def _load(name: str, rate_hz: float, known: Calibration) -> dict[str, Any]:
    """A free-running detector is blind for one dead time after each click."""
    dead_time_s = USUAL_DEAD_TIME_PS / 1e12 if known.dead_time_s is None else known.dead_time_s
    return {
        "name": name,
        "rate_hz": round(rate_hz),
        "live_share": max(0, 1 - rate_hz * dead_time_s),
        "dead_time_s": dead_time_s,
        "assumed": known.dead_time_s is None,
    }


def _joined(parts: deque[Photons]) -> Photons:
    pixel, tick, count, channel = (
        np.concatenate([np.broadcast_to(getattr(part, name), len(part.tick)) for part in parts])
        for name in ("pixel", "tick", "count", "channel")
    )
    return Photons(pixel, tick, count, parts[0].timebase, channel)

"""Counting wherever the operator points the beam."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from pimae.console.activity import Attended
from pimae.console.measurements import histogram
from pimae.console.notices import Notices
from pimae.console.station import Station
from pimae.core.calibration import Calibration
from pimae.core.errors import InputError
from pimae.core.frame import Photons
from pimae.scan.monitoring import monitoring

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
        super().__init__(notices, lambda: self._count(scene, timing))
        self._station, self._notices, self._watched = station, notices, watched
        rig_file = station.plan.rig_file
        known = rig_file and rig_file.calibration
        self._calibration = Calibration.of(known) if known else Calibration()
        self._half_span = station.plan.aim((32, 32), Calibration()).grid.half_span
        self._place, self.wants_light = (0.0, 0.0), True
        self.shutter_open: bool | None = False
        self._trace: deque[tuple[float, float]] = deque(maxlen=_TRACE_GATES)
        self._channels: list[tuple[str, int]] = []
        """With several detectors, each one's name and latest rate."""
        self._histogram: dict[str, Any] | None = None

    def point(self, x: float, y: float) -> None:
        """From -1 to 1 across the field of a scan, with y upwards."""
        if not (abs(x) <= 1 and abs(y) <= 1):
            raise InputError("the beam can be pointed only within the field")
        self._station.plan.limits.check(np.array([[x, y]]) * self._half_span)
        self._place = x, y

    def state(self) -> dict[str, Any]:
        return {
            "place": self._place,
            "command": [share * self._half_span for share in self._place],
            "trace": list(self._trace),
            "channels": self._channels,
            "histogram": self._histogram,
        }

    def _count(self, scene: str, timing: bool) -> None:
        recent: deque[Photons] = deque(maxlen=_HISTOGRAM_GATES)
        start_s = watched_s = time.monotonic()
        with monitoring(
            **self._station.options, dwell_s=GATE_S, timing=timing, scene=scene, stop=self._stop
        ) as monitor:
            while self._watched() or time.monotonic() - watched_s < _UNWATCHED_S:
                monitor.point((self._place[0] * self._half_span, self._place[1] * self._half_span))
                monitor.set_shutter(self.wants_light)
                self.shutter_open = monitor.shutter_open
                reading = monitor.read()
                self._trace.append((round(time.monotonic() - start_s, 2), round(reading.rate_hz)))
                if len(channels := monitor.rig.gating.channels) > 1:
                    self._channels = [
                        (channel.name or f"Channel {index}", round(reading.channel_rates_hz[index]))
                        for index, channel in enumerate(channels)
                    ]
                if reading.photons:
                    recent.append(reading.photons)
                    self._histogram = histogram(_joined(recent), self._calibration)
                if self._watched():
                    watched_s = time.monotonic()
        self._notices.add("Alignment was ended and the mirror parked, as no page was open.")


def _joined(parts: deque[Photons]) -> Photons:
    pixel, tick, count, channel = (
        np.concatenate([np.broadcast_to(getattr(part, name), len(part.tick)) for part in parts])
        for name in ("pixel", "tick", "count", "channel")
    )
    return Photons(pixel, tick, count, parts[0].timebase, channel)

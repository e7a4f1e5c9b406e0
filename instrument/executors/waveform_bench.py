"""A clocked scanner and a detector that follows it, joined into one clocked bench."""

import math
from collections import deque
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from pimae.core.time_tags import TimeTags
from pimae.core.visits import channel_rows
from pimae.instrument.calls import Device
from pimae.instrument.gating import channels_of, checked_counts, checked_histograms, checked_seconds
from pimae.instrument.motion import Steering
from pimae.instrument.protocols import DataLost, Waveform
from pimae.instrument.shuttering import Shuttering
from pimae.instrument.stopping import POLL_S, Stop
from pimae.instrument.sweeps import Course, Readings, summed_histograms
from pimae.instrument.waveforms import gate_ticks, on_ticks, render, wanted_tick_s

PIECE_S = 0.5
BETWEEN_PIECES_S = 0.025
"""What a card and a computer are expected to need to load the next piece."""
_MOST_TICKS, _LONGEST_WAVEFORM_S = 250_000, 120
_LATE_S, _ASK_EVERY_S = 2.0, 0.1


@dataclass
class WaveformBench:
    scanner: Device
    detector: Device
    steering: Steering
    light: Shuttering
    _free_s: float = 0.0
    """When the last waveform ended."""
    _start_ups_s: deque[float] = field(default_factory=lambda: deque([BETWEEN_PIECES_S / 2], 4))
    """From arming to the first tick, for recent waveforms."""

    def _tick_s(self, dwell_s: np.ndarray | float) -> float:
        tick_s = self.scanner.ask("nearest_tick_s", wanted_tick_s(dwell_s))
        return checked_seconds(tick_s, "the scanner's nearest_tick_s", "its tick")

    def gate_s(self, dwell_s: float) -> float:
        tick_s = self._tick_s(dwell_s)
        return float(gate_ticks(dwell_s, tick_s) * tick_s)

    def piece_s(self, course: Course) -> float:
        return min(PIECE_S, _MOST_TICKS * wanted_tick_s(course.dwell_s))

    def duration_s(self, course: Course) -> float:
        in_ticks = on_ticks(course, self._tick_s(course.dwell_s))
        return float(in_ticks.durations_ns().sum()) / 1e9 + max(self._start_ups_s)

    def play(self, course: Course, stop: Stop) -> Readings:
        """A very long visit is the sum of several gates, as a stop waits for a waveform to load."""
        gates = math.ceil(course.dwell_s[0] / _LONGEST_WAVEFORM_S)
        if gates == 1 or len(course) > 1:
            return self._play(course, stop)
        gate = replace(course, dwell_s=course.dwell_s / gates)
        starts = [course.start] + [tuple(course.commands[0].tolist())] * (gates - 1)
        parts = [self._play(Course.plot(gate, start, course.limits), stop) for start in starts]
        counts, dwell_s = (np.sum([getattr(p, n) for p in parts], 0) for n in ("counts", "dwell_s"))
        photons = summed_histograms([part.photons for part in parts])
        tags = None
        if course.tag_period_s:
            gate_pulses = parts[0].dwell_s[0] / course.tag_period_s
            tags = TimeTags.of_one_visit([p.time_tags for p in parts if p.time_tags], gate_pulses)
        return Readings(counts, dwell_s, parts[-1].end_s, photons, len(photons), tags)

    def _play(self, course: Course, stop: Stop) -> Readings:
        self.light.progress()
        waveform = render(course, self._tick_s(course.dwell_s))
        ask = partial(self.detector.ask, until=stop.check_repeated)
        try:
            if course.tag_period_s:
                ask("keep_tags")
            armed_s = self.steering.clock.now_ns() / 1e9
            ask("arm", waveform, course.timing)
            start_s = self._run(waveform, stop)
            self._start_ups_s.append(start_s - armed_s + waveform.tick_s)
            gates, channels = len(waveform.opens), channels_of(self.detector.driver)
            dwell_s = (waveform.closes - waveform.opens) * waveform.tick_s
            end_s = start_s + waveform.closes * waveform.tick_s
            if not course.timing:
                counts = checked_counts(ask("gate_counts"), gates, len(channels))
                return Readings(counts.sum(1), dwell_s, end_s, *channel_rows(counts))
            counts, photons, rows = checked_histograms(ask("gate_histograms"), gates, channels)
            tags = None
            if course.tag_period_s:
                tags = ask("gate_tags").later(round((end_s[0] - dwell_s[0]) / course.tag_period_s))
            return Readings(counts, dwell_s, end_s, photons, rows, tags)
        finally:
            self.detector.ask("disarm")

    def _run(self, waveform: Waveform, stop: Stop) -> float:
        """Returns when the first tick was, on the rig's clock."""
        stop.check()
        self.steering.playing = True
        try:
            self.scanner.ask("start", waveform, until=stop.check_repeated)
            start_s = self.steering.clock.now_ns() / 1e9
            self._wait(start_s + (length_s := len(waveform.commands) * waveform.tick_s), stop)
            # It may have finished sooner than that, if `start` was slow to return.
            start_s = min(start_s, self.steering.clock.now_ns() / 1e9 - length_s)
            self._free_s = max(start_s, self._free_s) + length_s
            return self._free_s - length_s
        except DataLost:
            raise
        except BaseException:
            self.light.shut()
            raise
        finally:
            self.steering.halt()

    def _wait(self, end_s: float, stop: Stop) -> None:
        clock, drains = self.steering.clock, hasattr(self.detector.driver, "drain")
        # Halting is abrupt. Where that is forbidden, a piece that is soon over plays to its end.
        grace_s = 2 * PIECE_S if self.steering.limits.acceleration_per_s2 else 0
        asked_s = np.inf
        while True:
            left_s = end_s - clock.now_ns() / 1e9
            if left_s <= 0 or asked_s - left_s >= _ASK_EVERY_S:
                if self.scanner.ask("finished", until=stop.check_repeated):
                    return
                asked_s = left_s
            if not 0 < left_s < grace_s:
                stop.check()
            if not stop.requested:
                self.light.progress()
            if left_s < -_LATE_S:
                raise DataLost("the scanner did not finish its waveform in time")
            if drains:
                self.detector.ask("drain", until=stop.check_repeated)
            left_s = end_s - clock.now_ns() / 1e9
            clock.sleep_ns(round(float(np.clip(left_s, 5e-4, POLL_S)) * 1e9))

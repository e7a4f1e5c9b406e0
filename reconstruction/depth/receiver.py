"""The receiver: each channel's detector, response and delay, as stated or as the photons show."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pimae.core.calibration import Calibration
from pimae.core.frame import Frame
from pimae.core.messages import warn
from pimae.reconstruction.depth.arrivals import Arrivals, ChannelModel, read_arrivals
from pimae.reconstruction.depth.clear_returns import narrowest_returns
from pimae.reconstruction.depth.dead_time import find_detector
from pimae.reconstruction.depth.delays import find_delay_ps
from pimae.reconstruction.depth.live_time import Detector
from pimae.reconstruction.depth.pulse_shape import LEAST_PHOTONS, fit_shape
from pimae.reconstruction.depth.pulse_width import estimate_sigma_ps
from pimae.reconstruction.depth.response import Response
from pimae.reconstruction.depth.sampling import one_channel, sample
from pimae.reconstruction.depth.window import Window

_FEWEST_PAIRS = 30
_SHAPE_ROUNDS = 5
STATED, FOUND, ASSUMED = "stated", "found", "assumed"


@dataclass(frozen=True, eq=False)
class Receiver:
    models: Sequence[ChannelModel]
    window: Window | None
    """None unless it was stated. It is then found in each frame."""
    assumptions: dict[str, Any]
    """All this in plain values, each with where it came from, as it is stored with a result."""

    def read(self, frame: Frame) -> Arrivals:
        return read_arrivals(frame, self.models, self.window)


def _first_response(whole: Frame, frame: Frame, calibration: Calibration) -> tuple[Response, str]:
    """The calibrated one, else a Gaussian of the given width, else of the width in the photons."""
    assert frame.photons is not None
    tick_ps = frame.photons.timebase.tick_ps
    if calibration.response and calibration.response_step_ps:
        steps_ps = np.arange(len(calibration.response)) * calibration.response_step_ps
        offsets_ps = (calibration.response_start_ps or 0) + steps_ps
        return Response(offsets_ps, np.maximum(calibration.response, 0)), STATED
    if sigma_ps := frame.photons.timebase.pulse_sigma_ps or calibration.pulse_sigma_ps:
        return Response.gaussian(float(np.hypot(sigma_ps, tick_ps / 12**0.5)), tick_ps), STATED
    for each in (frame, whole):
        if not sigma_ps and each.photons and len(each.photons.tick):
            sigma_ps = estimate_sigma_ps(each.photons, each.mask.shape[1], each is whole)
    return Response.gaussian(sigma_ps or tick_ps, tick_ps), FOUND if sigma_ps else ASSUMED


def _detector(
    arrivals: Arrivals, frame: Frame, calibration: Calibration
) -> tuple[Detector | None, dict[str, Any]]:
    assert frame.photons is not None
    if not (period_ps := frame.photons.timebase.period_ps) or frame.exposure_s is None:
        return None, {}
    kind, dead_time_s = calibration.detector, calibration.dead_time_s
    periods = frame.exposure_s.ravel() * 1e12 / period_ps
    dead_time_ps = None if dead_time_s is None else dead_time_s * 1e12
    detector, *proven = find_detector(arrivals, periods, period_ps, kind, dead_time_ps)
    kind_from, dead_time_from = (FOUND if each else ASSUMED for each in proven)
    return detector, {
        "detector": detector.kind,
        "detector_from": STATED if kind else kind_from,
        "dead_time_s": detector.dead_time_ps * 1e-12,
        "dead_time_from": dead_time_from if dead_time_s is None else STATED,
    }


def _channel(
    whole: Frame, frame: Frame, calibration: Calibration, window: Window | None
) -> tuple[ChannelModel, dict[str, Any]]:
    """From one channel's photons: those of a `whole` frame, and those of a sample."""
    response, width_from = _first_response(whole, frame, calibration)
    arrivals = read_arrivals(frame, [ChannelModel(response)], window)
    detector, facts = _detector(arrivals, frame, calibration)
    facts |= {
        "pulse_from": width_from,
        "tail_share": None,
        "shape_from": STATED if calibration.response else ASSUMED,
    }
    open_shape = not calibration.response and width_from != ASSUMED
    for _ in range(_SHAPE_ROUNDS if open_shape and frame.counts.max() >= LEAST_PHOTONS else 0):
        arrivals = read_arrivals(frame, [ChannelModel(response, detector)], window)
        if not (shape := fit_shape(arrivals, narrowest_returns(arrivals), width_from == STATED)):
            break
        response = shape.response
        facts |= {"tail_share": shape.tail_share, "shape_from": FOUND}
        # A tail widens the first guess, and returns are timed better once it is known.
        before = arrivals.response
        narrowing = min(response.fwhm_ps / before.fwhm_ps, response.sigma_ps / before.sigma_ps)
        if narrowing > 0.85 or width_from == STATED:
            break
    return ChannelModel(response, detector), facts | {"pulse_fwhm_ps": response.fwhm_ps}


def _delay_ps(first: Arrivals, second: Arrivals, period_ps: float | None) -> float | None:
    """From pairs of photons, and then more exactly from the returns that both channels show."""
    if (delay_ps := find_delay_ps(first, second, period_ps)) is None:
        return None
    early, late = narrowest_returns(first), narrowest_returns(second)
    _, ours, theirs = np.intersect1d(early["pixel"], late["pixel"], return_indices=True)
    miss_ps = late["time_ps"][theirs] - early["time_ps"][ours] - delay_ps
    miss_ps += second.window.start_ps - first.window.start_ps
    miss_ps = (miss_ps + period_ps / 2) % period_ps - period_ps / 2 if period_ps else miss_ps
    std_ps = np.hypot(late["std_ps"][theirs], early["std_ps"][ours])
    same = np.abs(miss_ps) < 3 * std_ps + first.response.sigma_ps
    if same.sum() < _FEWEST_PAIRS:
        return delay_ps
    return delay_ps + float(np.average(miss_ps[same], weights=std_ps[same] ** -2))


def _delays(
    apart: Sequence[Frame],
    models: Sequence[ChannelModel],
    known: Sequence[Calibration],
    window: Window | None,
) -> list[dict[str, Any]]:
    """Each channel's behind the first. A first one that is nearly dark is not the reference."""
    light = [each.counts.sum() for each in apart]
    lead = 0 if 20 * light[0] >= np.mean(light) else int(np.argmax(light))
    found: list[tuple[float, str]] = []
    for number, (frame, zero_ps) in enumerate(
        zip(apart, (each.time_zero_ps for each in known), strict=True)
    ):
        if number == lead:
            found.append((0, STATED))
        elif zero_ps is not None and (lead_ps := known[lead].time_zero_ps) is not None:
            found.append((zero_ps - lead_ps, STATED))
        else:
            assert frame.photons is not None
            first, second = (read_arrivals(apart[n], [models[n]], window) for n in (lead, number))
            delay_ps = _delay_ps(first, second, frame.photons.timebase.period_ps)
            found.append((0, ASSUMED) if delay_ps is None else (delay_ps, FOUND))
    found[lead] = 0, found[0][1]
    return [
        {"delay_ps": delay_ps - found[0][0], "delay_from": source} for delay_ps, source in found
    ]


def find_receiver(frames: Sequence[Frame], calibration: Calibration) -> Receiver:
    """From some frames of one timed run, each with a scanned pixel."""
    whole, frame = max(frames, key=lambda each: each.counts.sum()), sample(frames)
    assert frame.photons is not None
    period_ps, window = frame.photons.timebase.period_ps, None
    if calibration.window_ps:
        start_ps, end_ps = calibration.window_ps
        window = Window(start_ps, min(end_ps - start_ps, period_ps or np.inf))
    numbers = range(frame.channels)
    known = [calibration.of_channel(n) for n in numbers] if frame.channels > 1 else [calibration]
    apart = [one_channel(frame, n) for n in numbers]
    found = [_channel(one_channel(whole, n), apart[n], known[n], window) for n in numbers]
    delays = _delays(apart, [model for model, _ in found], known, window)
    models = [replace(found[n][0], delay_ps=delays[n]["delay_ps"]) for n in numbers]
    facts = [found[n][1] | delays[n] for n in numbers]
    if all(each["pulse_from"] == ASSUMED for each in facts) and frame.counts.any():
        warn("no pulse shows in the photons, so it is taken as one tick wide")
    start_ps, span_ps = read_arrivals(frame, models, window).window
    assumptions = {
        "channels": facts,
        "window_ps": None if span_ps == period_ps else [start_ps, start_ps + span_ps],
        "window_from": STATED if window else FOUND,
    }
    return Receiver(models, window, assumptions)

"""A frame's photons on one time axis, with the live time in which they were counted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from pimae.core.frame import Frame, Photons
from pimae.reconstruction.depth.histograms import Histograms
from pimae.reconstruction.depth.live_time import NEGLIGIBLE_SHARE, BlindChannel, Detector, LiveTime
from pimae.reconstruction.depth.response import Response
from pimae.reconstruction.depth.window import Window, find_window

_BIN_SIGMAS = 1.2
_UNSEEN_STEPS = 16


@dataclass(frozen=True, eq=False)
class ChannelModel:
    """How one detector turns light into clicks."""

    response: Response
    detector: Detector | None = None
    """None where the period or the exposure is unknown."""
    delay_ps: float = 0
    """Behind the first channel."""


@dataclass(frozen=True, eq=False)
class Arrivals:
    photons: Histograms
    """Raw counts of all channels, in the first channel's time, from the window's start."""
    live: LiveTime
    responses: Sequence[Response]
    """Each channel's."""
    response: Response
    """Of all channels together."""
    dwells: np.ndarray
    """A picture of each pixel's exposure, zero where unscanned."""
    window: Window

    @property
    def half_window_ps(self) -> float:
        """About two pulse widths, ending midway between ticks."""
        tick_ps = self.photons.tick_ps
        return (max(1, round(2 * self.response.sigma_ps / tick_ps)) + 0.5) * tick_ps

    @property
    def spacing_px(self) -> float:
        """The typical distance between scanned pixels."""
        return float(np.sqrt(self.dwells.size / np.count_nonzero(self.dwells)))

    @cached_property
    def without_loss(self) -> np.ndarray:
        """What each row would have counted without dead time."""
        return self.live.without_loss(self.photons) if self.live.channels else self.photons.count

    def local_mean(self, picture: np.ndarray, reach: int = 2) -> np.ndarray:
        """Over the scanned pixels within `reach` spacings: 25 of them or so, by default."""
        scanned, side_px = self.dwells > 0, 2 * round(reach * self.spacing_px) + 1
        total, count = (
            ndimage.uniform_filter(plane.astype(float), side_px)
            for plane in (picture * scanned, scanned)
        )
        return np.where(count > 1e-9, total / np.maximum(count, 1e-9), 0)

    def of(self, photons: Histograms) -> "Arrivals":
        """With only some of the photons. The live time is still that of all."""
        return replace(self, photons=photons)


def _with_unseen(
    clicks: Histograms, pixel: np.ndarray, span_ps: float, period_ps: float
) -> Histograms:
    """Adds the clicks that the background must have caused while nothing was recorded."""
    edges_ps = np.linspace(0, span_ps, 9)
    typical = np.median(np.diff(clicks.before(pixel[:, None], edges_ps)), 1) / edges_ps[1]
    step_ps = (period_ps - span_ps) / _UNSEEN_STEPS
    time_ps = np.tile(span_ps + (np.arange(_UNSEEN_STEPS) + 0.5) * step_ps, len(pixel))
    count = (typical * step_ps).repeat(_UNSEEN_STEPS)
    pixel = pixel.repeat(_UNSEEN_STEPS)
    rows = np.searchsorted(clicks.pixel, pixel, "right")
    return replace(
        clicks,
        pixel=np.insert(clicks.pixel, rows, pixel),
        time_ps=np.insert(clicks.time_ps, rows, time_ps),
        count=np.insert(clicks.count, rows, count),
        channel=0,
    )


def _live_time(
    photons: Histograms, models: Sequence[ChannelModel], exposure_s: np.ndarray, window: Window
) -> LiveTime:
    channels = []
    for number, model in enumerate(models):
        if not (detector := model.detector):
            continue
        periods = np.maximum(exposure_s.ravel() * 1e12 / detector.period_ps, 1)
        clicks = photons if len(models) == 1 else photons.where(np.equal(photons.channel, number))
        share = clicks.totals / np.maximum(photons.totals, 1)
        matters = clicks.totals * (1 + detector.whole_periods) > NEGLIGIBLE_SHARE * periods
        if not matters.any() or (detector.kind, detector.dead_time_ps) == ("free-running", 0):
            continue
        if window.span_ps < detector.period_ps and detector.kind == "free-running":
            clicks = _with_unseen(
                clicks, np.flatnonzero(matters), window.span_ps, detector.period_ps
            )
        rearming_ps = detector.rearming_ps - model.delay_ps - window.start_ps
        detector = replace(detector, rearming_ps=rearming_ps)
        channels.append(BlindChannel(number, detector, clicks, periods, matters * share / periods))
    return LiveTime(channels)


def _common_window(photons: Photons, delays_ps: np.ndarray, sigma_ps: float) -> Window:
    """In the first channel's time, that in which every channel was recorded."""
    start_ps, span_ps = find_window(photons, sigma_ps)
    tick_ps = photons.timebase.tick_ps
    if not delays_ps.any():
        return Window(start_ps, span_ps)
    if span_ps != photons.timebase.period_ps:
        return Window(start_ps - delays_ps.min(), max(span_ps - np.ptp(delays_ps), tick_ps))
    ticks = np.rint(photons.tick - delays_ps[photons.channel] / tick_ps) % (span_ps // tick_ps)
    return find_window(replace(photons, tick=ticks.astype(np.int64)), sigma_ps)


def _all_within(time_ps: np.ndarray, span_ps: float) -> bool:
    return bool(time_ps.min(initial=0) >= 0 and time_ps.max(initial=0) < span_ps)


def read_arrivals(
    frame: Frame, models: Sequence[ChannelModel], window: Window | None = None
) -> Arrivals:
    """With one model for each channel. Without a `window`, it is found from the photons."""
    photons = frame.photons
    assert photons is not None
    tick_ps, period_ps = photons.timebase.tick_ps, photons.timebase.period_ps
    responses = [each.response for each in models]
    delays_ps = np.array([each.delay_ps for each in models])
    light = [1] if frame.channel_counts is None else frame.channel_counts.sum((1, 2)) + 1
    response = Response.mixed(responses, np.divide(light, np.sum(light)).tolist())
    window = window or _common_window(photons, delays_ps, response.sigma_ps)

    time_ps = photons.tick * float(tick_ps)
    if window.start_ps or delays_ps.any():
        time_ps -= window.start_ps + delays_ps[photons.channel]
    if period_ps and not _all_within(time_ps, period_ps):
        time_ps %= period_ps
    bin_ps = max(1, round(_BIN_SIGMAS * response.sigma_ps / tick_ps)) * tick_ps
    count, pixels = photons.count.astype(np.float32), frame.mask.size
    rows = Histograms(photons.pixel, time_ps, count, pixels, tick_ps, bin_ps, photons.channel)
    if not _all_within(time_ps, window.span_ps):
        rows = rows.where((time_ps >= 0) & (time_ps < window.span_ps))
    rows, live = rows.in_order(), LiveTime()
    if frame.exposure_s is not None:
        live = _live_time(rows, models, frame.exposure_s, window)
    return Arrivals(rows, live, responses, response, frame.dwells, window)

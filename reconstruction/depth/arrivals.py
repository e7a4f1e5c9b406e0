"""A frame's photons made ready for the search: in order, free of pile-up, with their background."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from pimae.core.calibration import Calibration
from pimae.core.frame import Frame, Photons
from pimae.core.pileup import coates
from pimae.reconstruction.depth.gates import Gate
from pimae.reconstruction.depth.histograms import Histograms
from pimae.reconstruction.depth.pulse_width import choose_response
from pimae.reconstruction.depth.response import Response

_BIN_SIGMAS = 1.2
_MOST_BACKGROUND_BINS = 4096


@dataclass(frozen=True, eq=False)
class Arrivals:
    photons: Histograms
    response: Response
    dwells: np.ndarray
    """A picture of each pixel's exposure, zero where unscanned."""
    background_per_ps: np.ndarray
    """A picture of what each pixel's whole exposure gathers."""
    start_ps: float
    """The time on the detector's clock from which the photons' times count."""
    span_ps: float
    """How long the detector listens after each pulse."""

    @property
    def half_window_ps(self) -> float:
        """About two pulse widths, ending midway between ticks."""
        tick_ps = self.photons.tick_ps
        return (max(1, round(2 * self.response.sigma_ps / tick_ps)) + 0.5) * tick_ps

    @property
    def spacing_px(self) -> float:
        """The typical distance between scanned pixels."""
        return float(np.sqrt(self.dwells.size / np.count_nonzero(self.dwells)))

    def local_mean(self, picture: np.ndarray, reach: int = 2) -> np.ndarray:
        """Over the scanned pixels within `reach` spacings: 25 of them or so, by default."""
        scanned, side_px = self.dwells > 0, 2 * round(reach * self.spacing_px) + 1
        total, count = (
            ndimage.uniform_filter(plane.astype(float), side_px)
            for plane in (picture * scanned, scanned)
        )
        return np.where(count > 1e-9, total / np.maximum(count, 1e-9), 0)

    def where(self, keep: np.ndarray) -> "Arrivals":
        return replace(self, photons=self.photons.where(keep))


def _in_order(pixel: np.ndarray, time: np.ndarray) -> bool:
    return bool(
        np.where(pixel[1:] == pixel[:-1], time[1:] >= time[:-1], pixel[1:] > pixel[:-1]).all()
    )


def _time_axis(photons: Photons, sigma_ps: float) -> tuple[np.ndarray, float, float]:
    """Times from a start that cuts through no pulse; that start; and the span listened to."""
    tick_ps, period_ps = photons.timebase.tick_ps, photons.timebase.period_ps
    time_ps = photons.tick * float(tick_ps)
    if not period_ps:
        if start_ps := float(photons.tick.min()) * tick_ps if len(time_ps) else 0.0:
            time_ps -= start_ps
        return time_ps, start_ps, max(time_ps.max(initial=0) + tick_ps, 40 * sigma_ps)
    coarse = np.bincount((time_ps * (32 / period_ps)).astype(int) % 32, photons.count, 32)
    # Where the period's own start is busy, the cut goes to the quiet part nearest to it.
    busy = coarse + np.roll(coarse, 1)
    distance = np.minimum(np.arange(32), 32 - np.arange(32))
    quiet = busy <= np.median(busy) + 2 * np.sqrt(np.median(busy))
    cut = int(np.where(quiet, distance, 99).argmin())
    start_ps = round(cut / 32 * period_ps / tick_ps) * tick_ps
    if cut or time_ps.max(initial=0) >= period_ps:
        time_ps = (time_ps - start_ps) % period_ps
    return time_ps, start_ps, period_ps


def _background_per_ps(arrivals: Arrivals) -> np.ndarray:
    """Each pixel's, from the times at which the frame as a whole shows no surface."""
    (matrix, bins), dwells = arrivals.photons.binned, arrivals.dwells
    bins_in_span = arrivals.span_ps / arrivals.photons.bin_ps
    joined = max(3, round(bins_in_span / _MOST_BACKGROUND_BINS))
    stretches = max(1, int(bins_in_span / joined + 1e-9))
    stretch = np.minimum(bins // joined, stretches)
    totals = np.bincount(stretch, np.ones(dwells.size, np.float32) @ matrix, stretches + 1)[
        :stretches
    ]
    floor = np.quantile(totals, 0.3)
    quiet = np.r_[totals <= floor + 4 * np.sqrt(floor + 0.5), False]
    stray = (matrix @ quiet[stretch].astype(np.float32)).reshape(dwells.shape).astype(float)
    # A pixel's own count is drawn towards its neighbours', and theirs towards the frame's, by as
    # much as ten and five photons' evidence.
    near_stray, near_dwells = (25 * arrivals.local_mean(plane) for plane in (stray, dwells))
    rate = (near_stray + 5) / (near_dwells + 5 * dwells.sum() / (stray.sum() + 0.1))
    quiet_ps = quiet.sum() * joined * arrivals.photons.bin_ps
    return dwells * (stray + 10) / (dwells + 10 / rate) / quiet_ps


def read_arrivals(frame: Frame, calibration: Calibration, gate: Gate | None) -> Arrivals:
    """The gate comes last, as pile-up, pulse width and background show best in all the photons."""
    assert frame.photons is not None
    photons = frame.photons
    if not _in_order(photons.pixel, photons.tick):
        key = photons.pixel * (photons.tick.max() + 1.0) + photons.tick
        photons = photons.where(np.argsort(key, kind="stable"))
    response = choose_response(photons, frame.mask.shape[1], calibration)
    time_ps, start_ps, span_ps = _time_axis(photons, response.sigma_ps)
    weight = coates(photons, frame.exposure_s, calibration.dead_time_s or 0).astype(np.float32)
    order: np.ndarray | slice = slice(None)
    if photons.timebase.period_ps and not _in_order(photons.pixel, time_ps):
        order = np.argsort(photons.pixel * span_ps + time_ps, kind="stable")
    tick_ps = photons.timebase.tick_ps
    bin_ps = max(1, round(_BIN_SIGMAS * response.sigma_ps / tick_ps)) * tick_ps
    histograms = Histograms(
        photons.pixel[order], time_ps[order], weight[order], frame.mask.size, tick_ps, bin_ps
    )
    arrivals = Arrivals(histograms, response, frame.dwells, frame.dwells, start_ps, span_ps)
    arrivals = replace(arrivals, background_per_ps=_background_per_ps(arrivals))
    return arrivals.where(gate.holds(photons, calibration)[order]) if gate else arrivals

"""From a frame's photons to each scanned pixel's returns."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from pimae.core.calibration import Calibration
from pimae.core.frame import Frame, Photons
from pimae.core.pileup import coates
from pimae.reconstruction.depth.histograms import Histograms
from pimae.reconstruction.depth.response import Response, estimate_sigma_ps
from pimae.reconstruction.depth.search import Search

_RESOLVED_SIGMAS = 6
_WEAKEST_SECOND_SHARE = 0.1
_LAYER_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class Returns:
    """Pictures that hold something at scanned pixels only. Times are NaN for no return."""

    mask: np.ndarray
    time_ps: np.ndarray
    """From time zero. A surface across the period's end runs past it, and is not yet wrapped."""
    time_std_ps: np.ndarray
    second_time_ps: np.ndarray
    photons: np.ndarray
    """Within the pulse."""
    stray_photons: np.ndarray
    """Background expected within the pulse."""
    signal: np.ndarray
    background: np.ndarray
    """Over the whole period, in one nominal dwell."""
    pulse_sigma_ps: float


def choose_response(photons: Photons, width_px: int, calibration: Calibration) -> Response:
    """The calibrated one, else a Gaussian of the given width, else of the width in the photons."""
    if calibration.response and calibration.response_step_ps:
        steps_ps = np.arange(len(calibration.response)) * calibration.response_step_ps
        return Response(
            (calibration.response_start_ps or 0) + steps_ps, np.maximum(calibration.response, 0)
        )
    sigma_ps = photons.timebase.pulse_sigma_ps or calibration.pulse_sigma_ps
    if sigma_ps is None and len(photons.tick):
        sigma_ps = estimate_sigma_ps(photons, width_px)
    return Response.gaussian(sigma_ps or 0, photons.timebase.tick_ps)


def _time_axis(photons: Photons, sigma_ps: float) -> tuple[np.ndarray, float, float]:
    """Times from a start that cuts through no pulse; that start; and the span listened to."""
    tick_ps, period_ps = photons.timebase.tick_ps, photons.timebase.period_ps
    time_ps = photons.tick * float(tick_ps)
    if not period_ps:
        start_ps = float(time_ps.min()) if len(time_ps) else 0.0
        return (
            time_ps - start_ps,
            start_ps,
            max(time_ps.max(initial=0) - start_ps + tick_ps, 40 * sigma_ps),
        )
    coarse = np.bincount((time_ps % period_ps / period_ps * 32).astype(int), photons.count, 33)[:32]
    # The cut goes opposite the busiest part, or as near to that as is quiet.
    busy = coarse + np.roll(coarse, 1)
    distance = np.abs((np.arange(32) - coarse.argmax()) % 32 - 16)
    quiet = busy <= np.median(busy) + 2 * np.sqrt(np.median(busy))
    start_ps = (
        round(int(np.where(quiet, distance, 99).argmin()) / 32 * period_ps / tick_ps) * tick_ps
    )
    return (time_ps - start_ps) % period_ps, start_ps, period_ps


def find_returns(frame: Frame, calibration: Calibration) -> Returns:
    assert frame.photons is not None
    photons = frame.photons.where(np.lexsort((frame.photons.tick, frame.photons.pixel)))
    response = choose_response(photons, frame.mask.shape[1], calibration)
    time_ps, start_ps, span_ps = _time_axis(photons, response.sigma_ps)
    scanned = np.flatnonzero(frame.mask)
    weights = coates(photons, frame.exposure_s, calibration.dead_time_s or 0)
    histograms = Histograms(np.searchsorted(scanned, photons.pixel), time_ps, weights, len(scanned))
    search = Search(response, photons.timebase.tick_ps, span_ps, KDTree(np.argwhere(frame.mask)))
    background_per_ps = search.background_per_ps(histograms)

    rough_ps = search.settle_disputes(histograms, search.detect(histograms, background_per_ps))
    first_ps = search.refine(histograms, rough_ps, background_per_ps)
    second_ps = _second_returns(search, histograms, first_ps, background_per_ps)
    # Behind a see-through layer the stronger return changes from pixel to pixel, so there the
    # nearer one always comes first.
    if np.isfinite(second_ps).any():
        swap = (search.local_mean(np.isfinite(second_ps)) > _LAYER_SHARE) & (second_ps < first_ps)
        first_ps, second_ps = (
            np.where(swap, second_ps, first_ps),
            np.where(swap, first_ps, second_ps),
        )
    counted, signal = search.strength(histograms, first_ps, background_per_ps)

    exposure_s = np.inf if frame.exposure_s is None else frame.exposure_s[frame.mask]
    walk_ps = (calibration.range_walk_ps_per_mhz or 0) * signal / exposure_s / 1e6
    shift_ps = start_ps - (calibration.time_zero_ps or 0) - walk_ps

    def picture(values: np.ndarray, elsewhere: float = 0.0) -> np.ndarray:
        filled = np.full(frame.mask.shape, elsewhere)
        filled[frame.mask] = values
        return filled

    return Returns(
        mask=frame.mask,
        time_ps=picture(first_ps + shift_ps, np.nan),
        time_std_ps=picture(
            response.bound_ps(np.where(signal > 0, signal, np.nan), background_per_ps), np.nan
        ),
        second_time_ps=picture(second_ps + shift_ps, np.nan),
        photons=picture(counted),
        stray_photons=picture(background_per_ps * 2 * search.half_window_ps),
        signal=picture(signal),
        background=picture(background_per_ps * span_ps / frame.dwells[frame.mask]),
        pulse_sigma_ps=response.sigma_ps,
    )


def _second_returns(
    search: Search, photons: Histograms, first_ps: np.ndarray, background_per_ps: np.ndarray
) -> np.ndarray:
    """Search again among the photons that the first return, with its tail, does not explain."""
    counted, signal = search.strength(photons, first_ps, background_per_ps)
    offset_ps = photons.time_ps - first_ps[photons.owner]
    tail_per_ps = signal[photons.owner] * search.response.density_per_ps(offset_ps)
    apart = np.abs(offset_ps) > _RESOLVED_SIGMAS * search.response.sigma_ps
    rest = photons.where(
        apart
        & (
            tail_per_ps
            < background_per_ps[photons.owner]
            + 0.002 * signal[photons.owner] / search.response.sigma_ps
        )
    )
    weakest = np.maximum(2, _WEAKEST_SECOND_SHARE * counted)
    rest = rest.where(
        rest.within(rest.owner, rest.time_ps, 2 * search.half_window_ps) >= weakest[rest.owner]
    )
    second_ps = search.refine(rest, search.detect(rest, background_per_ps), background_per_ps)
    return np.where(
        search.strength(rest, second_ps, background_per_ps)[0] >= weakest, second_ps, np.nan
    )

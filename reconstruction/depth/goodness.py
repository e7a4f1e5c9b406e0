"""Goodness of fit: whether the fitted histograms describe the photons."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from pimae.core.calibration import Calibration
from pimae.core.frame import Frame
from pimae.reconstruction.depth.background import Background
from pimae.reconstruction.depth.classical_pooling import pool_classically
from pimae.reconstruction.depth.clear_returns import clear_returns
from pimae.reconstruction.depth.peaks import brightest, by_time
from pimae.reconstruction.depth.receiver import FOUND, Receiver, find_receiver
from pimae.reconstruction.depth.sampling import sample
from pimae.reconstruction.depth.surfaces import pooled_surfaces

_PIXELS = 2048
_EDGES_SIGMAS = np.r_[-12, -8, -5, np.arange(-3.5, 4, 0.5), 5, 7, 10, 14, 20, 30]
MOST_MISPLACED = 0.05
MOST_POOR_PIXELS = 0.05
_POOR_STDS, _POOR_SHARE = 5.5, 0.25
_DEAD_TIME_SLACK = 0.25
_CLEAR_PHOTONS, _LEAST_NARROW_SHARE = 10, 0.1


def counted_and_expected(
    background: Background, pulses: np.ndarray, pixel: np.ndarray, edges_ps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What the cells (pixels, edges) counted, and what the background and the returns foretell."""
    arrivals = background.arrivals
    middles_ps, widths_ps = (edges_ps[:, 1:] + edges_ps[:, :-1]) / 2, np.diff(edges_ps)
    pulses = pulses[np.isin(pulses["pixel"], pixel)]
    row, stretch = np.searchsorted(pixel, pulses["pixel"]), pulses["stretch"][:, None]
    shares = arrivals.response.share_between(
        (middles_ps[row] - pulses["time_ps"][:, None]) / stretch, widths_ps[row] / stretch
    )
    summer = sparse.csr_array(
        (pulses["signal"], (row, np.arange(len(row)))), (len(pixel), len(row))
    )
    returned = summer @ shares
    stray = background.per_ps(pixel[:, None], middles_ps) * widths_ps
    # Each cell's own clicks blind it in part, and the more the brighter it is.
    counted = np.diff(arrivals.photons.before(pixel[:, None], edges_ps))
    ends = arrivals.live.at(pixel, edges_ps)
    early, late = ends[:, :-1], ends[:, 1:]
    live = np.where(
        np.abs(early - late) > 1e-3, (early - late) / (np.log(early / late) + 1e-12), early
    )
    return counted, np.array([stray, returned]) * live


def _misplaced(counted: np.ndarray, expected: np.ndarray) -> float:
    """The photons that the sum of the pixels' histograms has in the wrong cells, beyond chance."""
    counted, expected = counted.sum(0), expected.sum(0)
    return float(np.maximum(np.abs(counted - expected) - 3 * np.sqrt(expected + 1), 0).sum() / 2)


def _poor(counted: np.ndarray, expected: np.ndarray) -> np.ndarray:
    stds = 2 * np.abs(np.sqrt(counted + 0.375) - np.sqrt(expected + 0.375))
    return ((stds > _POOR_STDS) & (np.abs(counted - expected) > _POOR_SHARE * expected)).any(1)


def _belies(found: dict[str, Any], used: dict[str, Any]) -> bool:
    if found.get("detector_from") != FOUND:
        return False
    miss_s = abs(found["dead_time_s"] - used["dead_time_s"]) * (found["dead_time_from"] == FOUND)
    return found["detector"] != used["detector"] or miss_s > _DEAD_TIME_SLACK * found["dead_time_s"]


def _other_detectors(
    frames: Sequence[Frame], calibration: Calibration, receiver: Receiver
) -> list[dict[str, Any]]:
    """Those that the photons prove, where another one was stated."""
    unstated = [{"detector": None, "dead_time_s": None}] * len(receiver.models)
    found = find_receiver(frames, calibration.with_channels(unstated)).assumptions["channels"]
    return [
        {"channel": number, "detector": new["detector"], "dead_time_s": new["dead_time_s"]}
        for number, new in enumerate(found)
        if _belies(new, receiver.assumptions["channels"][number])
    ]


def _in_background(
    background: Background, pulses: np.ndarray, pixel: np.ndarray
) -> tuple[float, np.ndarray]:
    """The share of the photons that is misplaced away from the returns, and the poor pixels."""
    edges_ps = background.edges_ps - background.arrivals.photons.tick_ps / 2
    edges_ps = np.broadcast_to(edges_ps, (len(pixel), len(edges_ps)))
    counted, (stray, returned) = counted_and_expected(background, pulses, pixel, edges_ps)
    plain = np.array([counted, stray + returned]) * (returned < 0.1 * stray + 0.1)
    return _misplaced(*plain) / (counted.sum() + 1), pixel[_poor(*plain)]


def _in_pulses(background: Background, pulses: np.ndarray) -> tuple[float, np.ndarray]:
    """The same, in finer cells about each pixel's brightest return."""
    arrivals, tick_ps = background.arrivals, background.arrivals.photons.tick_ps
    # A stretched return only roughly has the pulse's shape. But if hardly any is narrow, it is
    # the pulse that is wider than was assumed.
    main, pulses = pulses[brightest(pulses)], pulses.copy()
    stretches = main["stretch"][main["counted"] >= _CLEAR_PHOTONS]
    if np.count_nonzero(stretches == 1) >= _LEAST_NARROW_SHARE * len(stretches):
        main = main[main["stretch"] == 1]
    else:
        pulses["stretch"] = 1
    edges_ps = main["time_ps"][:, None] + _EDGES_SIGMAS * arrivals.response.sigma_ps
    edges_ps = (np.round(edges_ps.clip(0, arrivals.window.span_ps) / tick_ps) - 0.5) * tick_ps
    counted, (stray, returned) = counted_and_expected(background, pulses, main["pixel"], edges_ps)
    clear, expected = main["counted"] >= _CLEAR_PHOTONS, stray + returned
    misplaced = _misplaced(counted[clear], expected[clear]) / (returned[clear].sum() + 1)
    return misplaced, main["pixel"][_poor(counted, expected)]


def check_histograms(
    frames: Sequence[Frame], calibration: Calibration, receiver: Receiver
) -> dict[str, Any]:
    """On a sample of the frames' pixels."""
    arrivals = receiver.read(frame := sample(frames, _PIXELS))
    pulses, background = clear_returns(arrivals)
    layers = pooled_surfaces(background, arrivals, pulses, frame.counts_per_dwell, pool_classically)
    pulses = by_time(np.concatenate([pulses[:0], *(each.as_pulses(frame.mask) for each in layers)]))
    pixel = np.flatnonzero(frame.mask)
    in_background, poor = _in_background(background, pulses, pixel)
    in_pulses, more = _in_pulses(background, pulses)
    poor_share = len(np.union1d(poor, more)) / len(pixel)
    others = _other_detectors(frames, calibration, receiver)
    fits = max(in_background, in_pulses) <= MOST_MISPLACED and poor_share <= MOST_POOR_PIXELS
    return {
        "pixels": len(pixel),
        "misplaced_in_background": in_background,
        "misplaced_in_pulses": in_pulses,
        "poor_pixels": poor_share,
        "other_detectors": others,
        "fits": bool(fits and not others),
    }

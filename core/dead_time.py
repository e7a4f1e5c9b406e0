"""Each detector's dead time, kind and afterpulsing, from the time tags of any scan.

Only pairs of clicks within one visit are used, so it does not matter what the scene is.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pimae.core.calibration import Calibration
from pimae.core.store import Run
from pimae.core.visits import Visits

_MOST_TAGS = 2**22
_FEWEST_GAPS, _REFERENCE_GAPS, _GAPS_A_STRAY = 100, 300, 5000
_SURELY_MISSING = 10
"""So many expected pairs, of which none came, are no accident."""
_USABLE_SHARE = 0.05
_LEAST_DEAD_PS = 200
"""Tags that are often closer than this were made up from histograms, or merge several detectors."""
_AFTERPULSES_OVER_PS, _MOST_DEAD_SHARE, _USABLE_AFTERPULSE_STD = 5e6, 0.03, 0.003


@dataclass(frozen=True, eq=False)
class _Clicks:
    """Of one channel, in order."""

    visit: np.ndarray
    pulse: np.ndarray
    time_ps: np.ndarray
    """Since its visit's marker."""
    dwell_ps: np.ndarray
    """For each visit."""


def measured_detectors(run: Run) -> list[dict[str, Any]]:
    """For `Calibration.with_channels`. What the tags do not show clearly is left out."""
    header, parts, held = run.header, [], 0
    if not header.tag_period_ps:
        return [{} for _ in header.channels]
    for block in run.tagged_blocks():
        parts.append(block)
        if (held := held + int(block.rows["counts"].sum())) >= _MOST_TAGS:
            break
    visits, timebase = Visits.join(parts), header.timebase
    if not (tags := visits.time_tags):
        return [{} for _ in header.channels]
    time_ps = tags.pulse * header.tag_period_ps + tags.tick * (timebase.tick_ps if timebase else 0)
    visit, period_ps, found = tags.visit, header.tag_period_ps if timebase else None, []
    for channel in range(len(header.channels)):
        own = np.flatnonzero(tags.channel == channel)
        clicks = _Clicks(visit[own], tags.pulse[own], time_ps[own], visits.rows["dwell_s"] * 1e12)
        found.append(
            _measured(clicks, period_ps, timebase.tick_ps if timebase else header.tag_period_ps)
        )
    return found


def with_measured_detectors(run: Run, calibration: Calibration) -> Calibration:
    """Fills in what the calibration does not state, where the run's tags show it."""
    if not run.header.tag_period_ps:
        return calibration
    lacking = []
    for channel, found in enumerate(measured_detectors(run)):
        stated = calibration.of_channel(channel)
        known = [
            key.removesuffix("_s")
            for key in ("detector", "dead_time_s", "afterpulse_probability")
            if getattr(stated, key) is not None
        ]
        lacking.append({k: v for k, v in found.items() if not k.startswith(tuple(known))})
    return calibration.with_channels(lacking) if any(lacking) else calibration


def _measured(clicks: _Clicks, period_ps: float | None, tick_ps: float) -> dict[str, Any]:
    paired = (np.diff(clicks.visit) == 0) & (np.diff(clicks.time_ps) >= 0)
    gaps_ps, pulses = np.diff(clicks.time_ps)[paired], np.diff(clicks.pulse)[paired]
    if len(gaps_ps) < _FEWEST_GAPS or np.quantile(gaps_ps, 1e-3) < _LEAST_DEAD_PS:
        return {}
    shortest_ps, dead_ps, std_ps = _edge(np.sort(gaps_ps[gaps_ps > 0]), period_ps)
    values = _kind(gaps_ps, pulses, shortest_ps, period_ps) if period_ps else {}
    runs_freely = not period_ps or values.get("detector") == "free-running"
    if runs_freely and (std_ps := math.hypot(std_ps, tick_ps)) < _USABLE_SHARE * dead_ps:
        values |= {"dead_time_s": dead_ps / 1e12, "dead_time_std_s": std_ps / 1e12}
    return values | _afterpulsing(clicks, shortest_ps, period_ps)


def _edge(gaps_ps: np.ndarray, period_ps: float | None) -> tuple[float, float, float]:
    """The shortest true gap, and the dead time below it with its standard deviation.

    Pulsed light leaves holes among the gaps, so the shortest alone says little. The gaps that are
    whole periods longer show how many shorter ones there would have been without a dead time.
    """
    strays = len(gaps_ps) // _GAPS_A_STRAY
    start_ps = gaps_ps[strays]
    span_ps = max(gaps_ps[min(strays + _REFERENCE_GAPS, len(gaps_ps) // 4)] - start_ps, 1)
    cycle_ps = period_ps or span_ps
    cycles = math.ceil(span_ps / cycle_ps)
    reference = gaps_ps[strays + 1 : np.searchsorted(gaps_ps, start_ps + cycles * cycle_ps)]
    behind_ps = np.sort((start_ps - reference) % cycle_ps)

    def expected(lengths_ps: np.ndarray) -> np.ndarray:
        """The gaps from each of these lengths up to `start_ps`."""
        whole, rest_ps = np.divmod(start_ps - lengths_ps, cycle_ps)
        return (whole * len(behind_ps) + np.searchsorted(behind_ps, rest_ps)) / cycles

    # A ringing cable or a join between two gates leaves a few gaps far below all the others.
    fitting = expected(gaps_ps[: strays + 1]) <= 3 * np.arange(strays, -1, -1) + _SURELY_MISSING
    shortest_ps = float(gaps_ps[first := int(fitting.argmax())])
    depths_ps = np.r_[0, np.geomspace(min(0.1, shortest_ps), shortest_ps, 2000)]
    missing = expected(shortest_ps - depths_ps)
    weights = np.exp(missing[0] - missing[1:]) * np.diff(depths_ps) + 1e-300
    mean_ps = np.average(depths_ps[1:], weights=weights)
    std_ps = np.sqrt(np.average((depths_ps[1:] - mean_ps) ** 2, weights=weights))
    # A real detector recovers gradually, and then has fewer of the very shortest gaps.
    lacking = max(missing[0] - (strays - first) - 3 * math.sqrt(missing[0]), 0) / (missing[0] + 1)
    softness_ps = lacking * (start_ps - shortest_ps)
    return shortest_ps, float(shortest_ps + softness_ps - mean_ps), math.hypot(std_ps, softness_ps)


def _kind(
    gaps_ps: np.ndarray, pulses: np.ndarray, shortest_ps: float, period_ps: float
) -> dict[str, Any]:
    """A free-running detector has a least gap, and a rearmed one a least number of pulses.

    Pairs that are further apart, and are moved closer by whole periods, show which limit holds.
    """
    strays = np.count_nonzero(gaps_ps < shortest_ps)
    if not (fewest := int(pulses[gaps_ps >= shortest_ps].min())):
        return {"detector": "free-running"}
    if not (further := pulses[pulses > fewest]).size:
        return {}
    last = np.partition(further, n := min(10 * _REFERENCE_GAPS, len(further) - 1))[n]
    reference = (fewest < pulses) & (pulses <= last)
    closest_ps = gaps_ps[reference] - (pulses[reference] - fewest) * period_ps
    too_soon = np.count_nonzero(closest_ps < shortest_ps) / (last - fewest)
    too_few_pulses = np.count_nonzero(closest_ps - period_ps > shortest_ps) / (last - fewest)
    if too_few_pulses >= _SURELY_MISSING:
        skips = {
            "dead_time_s": (fewest - 0.5) * period_ps / 1e12,
            "dead_time_std_s": period_ps / 1e12 / math.sqrt(12),
        }
        return {"detector": "rearmed"} | (skips if fewest > 1 else {})
    return {"detector": "free-running"} if too_soon >= _SURELY_MISSING + 3 * strays else {}


def _afterpulsing(clicks: _Clicks, blind_ps: float, period_ps: float | None) -> dict[str, float]:
    """The clicks that follow each one soon, less those in as long a time after that.

    Both times hold the same number of laser pulses. Bright visits are left out, as their dead
    time makes clicks more regular.
    """
    window_ps = _AFTERPULSES_OVER_PS
    if period_ps:
        window_ps = math.ceil(window_ps / period_ps) * period_ps
    dead_share = (
        np.bincount(clicks.visit, minlength=len(clicks.dwell_ps)) * blind_ps / clicks.dwell_ps
    )
    # Judged by their neighbours, as choosing visits by their own counts would thin out the pairs.
    dim = np.convolve(dead_share, [0.5, 0, 0.5])[1:-1] < _MOST_DEAD_SHARE
    dim &= dead_share < 4 * _MOST_DEAD_SHARE
    room = clicks.time_ps + blind_ps + 2 * window_ps < clicks.dwell_ps[clicks.visit]
    stride_ps = 2 * (clicks.dwell_ps + blind_ps + window_ps)
    time_ps = np.maximum.accumulate(
        (np.cumsum(stride_ps) - stride_ps)[clicks.visit] + clicks.time_ps
    )
    if not (causes := np.flatnonzero(dim[clicks.visit] & room)).size:
        return {}
    middle, end = (
        np.searchsorted(time_ps, time_ps[causes] + blind_ps + n * window_ps) for n in (1, 2)
    )
    begin = np.searchsorted(time_ps, time_ps[causes] + blind_ps * (1 - 1e-6))
    soon, later = int((middle - begin).sum()), int((end - middle).sum())
    excess, std = max(soon - later, 0) / len(causes), math.sqrt(soon + later + 1) / len(causes)
    if std > _USABLE_AFTERPULSE_STD:
        return {}
    # Afterpulses have afterpulses of their own.
    return {"afterpulse_probability": excess / (1 + excess), "afterpulse_probability_std": std}

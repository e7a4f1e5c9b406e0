"""The one likelihood, and the fit of returns to it.

    counts(t) ~ Poisson(live(t) * rate(t))
    rate(t) = background(t) + sum of signal * response((t - time) / stretch) / stretch

The live time changes only at clicks, so every sum runs over photons and not over bins. A return
is stretched where the beam's spot covers a spread of ranges, as on ground seen at a low angle.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pimae.core.visits import ranges
from pimae.reconstruction.depth.arrivals import Arrivals
from pimae.reconstruction.depth.background import Background

PULSE = np.dtype(
    [
        ("pixel", "i8"),
        ("time_ps", "f8"),
        ("stretch", "f8"),
        ("signal", "f8"),
        ("counted", "f8"),
        ("std_ps", "f8"),
    ]
)
"""A return. `signal` is for the pixel's whole exposure without dead time, and `counted` is how
many photons showed it."""
MOST_STRETCH = 40
_FLOOR = 2e-4
"""Of a return's photons, in each sigma: so one in an unforeseen tail cannot drag it away."""
_REACH = 1e-3
"""Of the density in one sigma. Photons are gathered as far as the response is this high."""
_NODES_SIGMAS = np.array([-2, -1, 0, 1, 2, 4, 8])
_FEW_PHOTONS = 30
_MOST_STEPS = 40
_ROWS_AT_ONCE = 2**16


class Terms(NamedTuple):
    """The log-likelihood of each return against none, and its slopes and curvatures.

    The time is counted in picoseconds, and the signal and the stretch by their logarithms.
    """

    log_likelihood: np.ndarray
    counted: np.ndarray
    """The photons that are the return's."""
    live: np.ndarray
    """The share of its light that found the detector armed."""
    by_time: np.ndarray
    by_stretch: np.ndarray
    time_time: np.ndarray
    time_signal: np.ndarray
    signal_signal: np.ndarray

    @property
    def stretch_stretch(self) -> np.ndarray:
        """As expected of a Gaussian: 2 for each photon, or 3/4 deep in background."""
        return (
            self.signal_signal * (0.75 + 1.25 * self.signal_signal / (self.counted + 1e-9)) + 1e-9
        )


def _response_at(arrivals: Arrivals, rows: np.ndarray, offset_ps: np.ndarray) -> np.ndarray:
    """Each row's by its own channel."""
    if isinstance(channel := arrivals.photons.channel, int):
        return arrivals.responses[channel].at(offset_ps)
    tables, channel = np.empty((3, len(rows)), np.float32), channel[rows]
    for number, response in enumerate(arrivals.responses):
        own = np.flatnonzero(channel == number)
        tables[:, own] = response.at(offset_ps[own])
    return tables


def _neighbours_per_ps(
    arrivals: Arrivals, pulses: np.ndarray, which: np.ndarray, rows: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    """At each row, the rate of the returns just before and after its own in the same pixel."""
    rate = np.zeros(len(rows), np.float32)
    for other in (which - 1, which + 1):
        beside = pulses[other % len(pulses)]
        shared = (beside["pixel"] == pulses["pixel"][which]) & (other % len(pulses) == other)
        if shared.any():
            some = shared.repeat(lengths)
            beside = beside[shared]
            repeats = lengths[shared]
            offset_ps = arrivals.photons.time_ps[rows[some]] - beside["time_ps"].repeat(repeats)
            density = _response_at(
                arrivals, rows[some], offset_ps / beside["stretch"].repeat(repeats)
            )[0]
            rate[some] += density * (beside["signal"] / beside["stretch"]).repeat(repeats)
    return rate


def _row_sums(
    arrivals: Arrivals,
    pulses: np.ndarray,
    which: np.ndarray,
    floor_per_ps: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
) -> np.ndarray:
    """The sums over each return's own rows: seven of the light, and three of the lost time."""
    photons, own, lengths = arrivals.photons, pulses[which], high - low
    rows, sums = ranges(low, lengths), np.zeros((10, len(which)))
    if not len(rows):
        return sums
    stretch, height, floor_per_ps = (
        each.astype(np.float32).repeat(lengths)
        for each in (own["stretch"], own["signal"] / own["stretch"], floor_per_ps)
    )
    offset_ps = (photons.time_ps[rows] - own["time_ps"].repeat(lengths)).astype(
        np.float32
    ) / stretch
    count = photons.count[rows]
    density, slope, later = _response_at(arrivals, rows, offset_ps)
    light = height * density
    all_light = light + _neighbours_per_ps(arrivals, pulses, which, rows, lengths)
    rate = all_light + floor_per_ps
    share, pull = light / rate, -height * slope / rate
    counted, pulled = count * share, count * pull
    gain = count * np.log(rate / floor_per_ps) * light / (all_light + 1e-30)
    parts = [
        gain,
        counted,
        pulled,
        pulled * offset_ps,
        pulled * pull,
        pulled * share,
        counted * share,
    ]
    if arrivals.live.channels:
        channel = photons.channel if isinstance(photons.channel, int) else photons.channel[rows]
        cost = count * arrivals.live.click_costs(photons.pixel[rows], channel).astype(np.float32)
        parts += [cost * later, cost * density, cost * density * offset_ps]
    some = lengths > 0
    for total, part in zip(sums, parts, strict=False):
        total[some] = np.add.reduceat(part, (np.cumsum(lengths) - lengths)[some])
    return sums


def _exposure(
    arrivals: Arrivals, own: np.ndarray, from_ps: np.ndarray, to_ps: np.ndarray
) -> np.ndarray:
    """The share of each return that is recorded and live, were it not for the clicks within it.

    With it come its slopes in the time, counted in stretched picoseconds, and in the stretch.
    """
    pixel = own["pixel"]
    time_ps = own["time_ps"][:, None]
    stretch = own["stretch"][:, None]
    nodes_ps = (
        time_ps
        + stretch * arrivals.response.sigma_ps * _NODES_SIGMAS[: 99 * bool(arrivals.live.channels)]
    )
    nodes_ps = np.c_[from_ps, nodes_ps.clip(from_ps[:, None], to_ps[:, None]), to_ps]
    live = arrivals.live.at(pixel, (nodes_ps[:, 1:] + nodes_ps[:, :-1]) / 2, from_ps)
    offset_ps = (nodes_ps - time_ps) / stretch
    density, _, later = arrivals.response.at(offset_ps)
    return np.array(
        [np.vecdot(live, -np.diff(part)) for part in (later, density, density * offset_ps)]
    )


def evaluate(
    background: Background, arrivals: Arrivals, pulses: np.ndarray, which: np.ndarray
) -> Terms:
    """For the pulses `which` of a table that is sorted by pixel and time."""
    own, response, tick_ps = pulses[which], arrivals.response, arrivals.photons.tick_ps
    pixel, time_ps, stretch, signal = (
        own[name] for name in ("pixel", "time_ps", "stretch", "signal")
    )
    first_ps, last_ps = response.extent_ps(_REACH / response.sigma_ps)
    # A bright return fires the detector with its very first photons.
    from_ps, to_ps = (
        (time_ps + stretch * end_ps).clip(-tick_ps / 2, arrivals.window.span_ps - tick_ps / 2)
        for end_ps in (first_ps - response.sigma_ps, last_ps)
    )
    low = arrivals.photons.first_row(pixel, from_ps)
    high = arrivals.photons.first_row(pixel, to_ps)
    floor_per_ps = (
        background.per_ps(pixel, time_ps) + _FLOOR * own["counted"] / response.sigma_ps + 1e-12
    )
    cuts = np.flatnonzero(np.diff(np.cumsum(high - low) // _ROWS_AT_ONCE)) + 1
    parts = [slice(*ends) for ends in pairwise([0, *cuts, len(which)])]
    sums = [_row_sums(arrivals, pulses, which[p], floor_per_ps[p], low[p], high[p]) for p in parts]
    gain, counted, pulled, spread, pull_pull, pull_share, share_share, *lost = np.hstack(sums)
    live, live_by_time, live_by_stretch = _exposure(arrivals, own, from_ps, to_ps) - lost
    live = np.maximum(live, 1e-4)
    return Terms(
        gain - signal * live,
        counted,
        live,
        (pulled - signal * live_by_time) / stretch,
        spread - counted - signal * live_by_stretch,
        pull_pull / stretch**2,
        pull_share / stretch,
        share_share,
    )


def expected_std_ps(background: Background, pulses: np.ndarray, live: np.ndarray) -> np.ndarray:
    """The Cramér-Rao bound, for a return that loses the same share of its light throughout."""
    stray_per_ps = background.per_ps(pulses["pixel"], pulses["time_ps"]) * pulses["stretch"]
    response = background.arrivals.response
    return pulses["stretch"] * response.bound_ps(pulses["signal"] * live, stray_per_ps * live)


def fit(
    background: Background,
    pulses: np.ndarray,
    stretching: np.ndarray | bool = False,
    thorough: bool = False,
) -> Terms:
    """Move the pulses, sorted by pixel and time, to the maximum of the likelihood, in place.

    Only those in `stretching` change their stretch. Returns that overlap need a `thorough` fit.
    """
    stretching = np.broadcast_to(stretching, len(pulses))
    arrivals, which = background.arrivals, np.arange(len(pulses))
    latest = np.zeros((len(Terms._fields), len(pulses)))
    for _ in range(_MOST_STEPS if len(pulses) else 0):
        latest[:, which] = terms = evaluate(background, arrivals, pulses, which)
        own = pulses[which]
        # The curvature that few photons show is mostly noise, so the expected one stands in.
        trust = terms.counted / (terms.counted + _FEW_PHOTONS)
        time_time = (
            trust * terms.time_time
            + (1 - trust) * expected_std_ps(background, own, terms.live) ** -2
        )
        time_signal, expected = trust * terms.time_signal, own["signal"] * terms.live
        signal_signal = terms.signal_signal + 0.1 * np.abs(terms.counted - expected) + 0.5
        determinant = time_time * signal_signal - time_signal**2
        by_signal = terms.counted - expected
        step_ps = (signal_signal * terms.by_time - time_signal * by_signal) / determinant
        growth = (time_time * by_signal - time_signal * terms.by_time) / determinant
        widening = stretching[which] * terms.by_stretch / terms.stretch_stretch
        width_ps = arrivals.response.sigma_ps * own["stretch"]
        damping = np.max([np.abs(step_ps) / width_ps, np.abs(growth), np.ones(len(own))], 0)
        own["time_ps"] += step_ps / damping
        own["signal"] = np.maximum(own["signal"] * np.exp(growth / damping), 0.1)
        own["stretch"] = (own["stretch"] * np.exp(widening.clip(-0.5, 0.5))).clip(1, MOST_STRETCH)
        own["std_ps"] = np.sqrt(signal_signal / determinant)
        moved = step_ps * terms.by_time + growth * by_signal
        moved += np.log(own["stretch"] / pulses["stretch"][which]) * terms.by_stretch
        pulses[which] = own
        # Under pile-up a later and brighter return looks much the same, so steps fall short.
        slow = thorough | stretching[which] | (terms.live < 0.7)
        if not len(which := which[moved > np.where(slow, 0.05, 2)]):
            break
    return Terms(*latest)

"""The returns that a pixel's own photons prove, however many, each fitted to the likelihood."""

import numpy as np

from pimae.core.visits import ranges
from pimae.reconstruction.depth.arrivals import Arrivals
from pimae.reconstruction.depth.background import Background, steady_background
from pimae.reconstruction.depth.likelihood import fit
from pimae.reconstruction.depth.peaks import (
    CLEAR_PHOTONS,
    brightest,
    by_time,
    candidates,
    distinct_pulses,
)

FALSE_ALARMS = 1e-6
"""In a pixel, of a return that the neighbours may not overrule."""
_BROAD_STRETCH = 6
_TRIAL_PIXELS = 400
_LEAST_TO_STRETCH = 15
_TOO_WIDE_STDS, _TOO_WIDE_SHARE = 4, 0.05
_PILED_UP = 0.6
"""With less of its light counted, a return that is later, wider and brighter looks the same."""
_PAIR_GAIN = 4
"""The log-likelihood by which two returns must beat one stretched return."""
_CLOSEST_SIGMAS = 2.5
SATURATED_SIGMAS = 2
_FEWEST_ARMED = 3


def explained_ps(
    background: Background, pulses: np.ndarray, sigmas: float
) -> tuple[np.ndarray, np.ndarray]:
    """The time in which each return outshines the background: `sigmas` either way at least."""
    response, stretch = background.arrivals.response, pulses["stretch"]
    stray_per_ps = background.per_ps(pulses["pixel"], pulses["time_ps"]) * stretch
    least_per_ps = (0.3 * stray_per_ps + 0.003 / response.sigma_ps) / np.maximum(
        pulses["signal"], 0.1
    )
    first_ps, last_ps = response.extent_ps(least_per_ps)
    reach_ps = sigmas * response.sigma_ps
    return (
        pulses["time_ps"] + np.minimum(first_ps * stretch, -reach_ps),
        pulses["time_ps"] + np.maximum(last_ps * stretch, reach_ps),
    )


def _broad_candidates(background: Background, taken: np.ndarray, false_alarms: float) -> np.ndarray:
    """In the pixels that show no narrow pulse, if a trial on a few of them finds any."""
    photons = background.arrivals.photons
    wanted = background.arrivals.photons.totals >= _LEAST_TO_STRETCH
    wanted[taken] = False
    pixel = np.flatnonzero(wanted)

    def search(pixel: np.ndarray) -> np.ndarray:
        low, high = (photons.first_row(pixel, np.full(len(pixel), end)) for end in (-1, np.inf))
        found = candidates(
            background, photons.where(ranges(low, high - low)), false_alarms, _BROAD_STRETCH
        )
        return distinct_pulses(
            background, found[found["counted"] >= _LEAST_TO_STRETCH], false_alarms
        )

    trial = search(pixel[:: len(pixel) // _TRIAL_PIXELS + 1])
    return search(pixel) if len(trial) > 1 and len(pixel) >= _TRIAL_PIXELS else trial


def _split(
    stretched: np.ndarray, wide: np.ndarray, sigma_ps: float
) -> tuple[np.ndarray, np.ndarray]:
    """With each wide return as two narrow ones, and the index of the earlier of each."""
    paired = stretched.repeat(1 + wide)
    early = np.flatnonzero(wide) + np.arange(wide.sum())
    apart_ps = sigma_ps * np.sqrt(paired["stretch"][early] ** 2 - 1).clip(1.3)
    for half, side in (early, -1), (early + 1, 1):
        paired["time_ps"][half] += side * apart_ps
        paired["signal"][half] /= 2
        paired["stretch"][half] = 1
    return paired, early


def _refitted(
    background: Background, pulses: np.ndarray, wide: np.ndarray, before: np.ndarray
) -> np.ndarray:
    """A return that seems wider than the response is stretched, or two returns, or neither.

    `before` holds the log-likelihoods of the pulses as they are.
    """
    sigma_ps = background.arrivals.response.sigma_ps
    mates = np.isin(pulses["pixel"], pulses["pixel"][wide])
    stretched, wide, before = pulses[mates], wide[mates], before[mates]
    stretched["stretch"][wide] *= 1.5
    single = fit(background, stretched, wide).log_likelihood
    paired, early = _split(stretched, wide, sigma_ps)
    terms, owner = fit(background, paired, thorough=True), np.arange(len(wide)).repeat(1 + wide)
    paired["counted"] = terms.counted
    two = np.bincount(owner, terms.log_likelihood) > np.maximum(single, before) + _PAIR_GAIN
    two &= wide
    two[wide] &= np.diff(paired["time_ps"])[early] > _CLOSEST_SIGMAS * sigma_ps
    two[wide] &= np.minimum(terms.counted[early], terms.counted[early + 1]) > CLEAR_PHOTONS
    stretched = np.where(wide & (single < before), pulses[mates], stretched)
    return by_time(np.concatenate([pulses[~mates], stretched[~two], paired[two[owner]]]))


def _without_twins(pulses: np.ndarray, sigma_ps: float) -> np.ndarray:
    """Two peaks on one broad return end up as one."""
    while True:
        widths_ps = (
            0.8
            * _CLOSEST_SIGMAS
            * sigma_ps
            * np.maximum(pulses["stretch"][1:], pulses["stretch"][:-1])
        )
        twin = (np.diff(pulses["pixel"]) == 0) & (np.diff(pulses["time_ps"]) < widths_ps)
        twin[1:] &= ~twin[:-1]
        if not len(first := np.flatnonzero(twin)):
            return pulses
        early, late = pulses[first], pulses[first + 1]
        signal = early["signal"] + late["signal"]
        merged = np.where(early["signal"] > late["signal"], early, late)
        merged["time_ps"] = (
            early["time_ps"] * early["signal"] + late["time_ps"] * late["signal"]
        ) / signal
        merged["signal"] = signal
        pulses[first] = merged
        pulses = np.delete(pulses, first + 1)


def _doubt_ps(arrivals: Arrivals, pulses: np.ndarray) -> np.ndarray:
    """What counting noise does not tell: where in a spread a return lies, or behind saturation."""
    sigma_ps, pixel = arrivals.response.sigma_ps, pulses["pixel"]
    doubt_ps = 0.3 * sigma_ps * np.sqrt(pulses["stretch"] ** 2 - 1)
    if arrivals.live.channels:
        armed = (
            arrivals.live.at(pixel, pulses["time_ps"] + sigma_ps)
            * arrivals.live.channels[0].periods[pixel]
        )
        blind = (armed < _FEWEST_ARMED) | (armed < 2e-4 * arrivals.live.channels[0].periods[pixel])
        doubt_ps += blind * SATURATED_SIGMAS * sigma_ps
    return doubt_ps


def narrowest_returns(arrivals: Arrivals) -> np.ndarray:
    """A first look at each pixel's brightest return, which takes all background as steady.

    Those that are clearly wider than the narrowest tenth are left out, as their surfaces are steep.
    """
    background = steady_background(arrivals)
    peaks = candidates(background, arrivals.photons, FALSE_ALARMS)
    if not len(pulses := distinct_pulses(background, peaks, FALSE_ALARMS)):
        return pulses
    terms, first = fit(background, pulses), brightest(pulses)
    excess = (terms.by_stretch / terms.stretch_stretch)[first]
    std = terms.stretch_stretch[first] ** -0.5
    narrowest = np.quantile(excess + 2 * std, 0.1) + _TOO_WIDE_SHARE
    return pulses[first[excess - 2.5 * std < narrowest]]


def clear_returns(
    arrivals: Arrivals, false_alarms: float = FALSE_ALARMS
) -> tuple[np.ndarray, Background]:
    """PULSE rows by pixel and time, and the background that is left."""
    background = steady_background(arrivals)
    peaks = candidates(background, arrivals.photons, false_alarms)
    pulses = distinct_pulses(background, peaks, FALSE_ALARMS)
    broad = _broad_candidates(background, pulses["pixel"], FALSE_ALARMS)
    known = np.concatenate([pulses[pulses["counted"] >= CLEAR_PHOTONS], broad])
    steady = background
    background = background.with_fog(known["pixel"], *explained_ps(background, known, 3))
    if (
        background.fog_per_ps is not None
        or false_alarms > FALSE_ALARMS
        or (background.ambient_per_ps.sum() < 0.9 * steady.ambient_per_ps.sum())
    ):
        pulses = distinct_pulses(background, peaks, false_alarms)
        broad = distinct_pulses(
            background, broad[~np.isin(broad["pixel"], pulses["pixel"])], false_alarms
        )
    pulses = by_time(np.concatenate([pulses, broad]))
    terms = fit(background, pulses)
    chance = _TOO_WIDE_STDS * np.sqrt(terms.stretch_stretch)
    wide = terms.by_stretch > np.maximum(chance, _TOO_WIDE_SHARE * terms.stretch_stretch)
    wide &= terms.counted > _LEAST_TO_STRETCH
    wide &= terms.live > _PILED_UP * arrivals.live.at(
        pulses["pixel"], explained_ps(background, pulses, 3)[0]
    )
    if (wide := wide | (pulses["stretch"] > 1)).any():
        pulses = _refitted(background, pulses, wide, terms.log_likelihood)
        pulses = _without_twins(pulses, arrivals.response.sigma_ps)
    pulses["std_ps"] = np.hypot(pulses["std_ps"], _doubt_ps(arrivals, pulses))
    return pulses, background

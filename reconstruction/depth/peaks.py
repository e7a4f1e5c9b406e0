"""Finding the pulses that stand out of one pixel's own photons."""

import numpy as np
from scipy.special import gammainc

from pimae.reconstruction.depth.arrivals import Arrivals
from pimae.reconstruction.depth.background import Background
from pimae.reconstruction.depth.histograms import Histograms
from pimae.reconstruction.depth.likelihood import PULSE

CLEAR_PHOTONS = 5
"""A peak of this many stands, whatever the neighbours say."""
MOST_RETURNS = 100
_FLANK_WINDOWS = 2
_FAINTEST_SHARE = 0.002
"""Of a brighter return in the same pixel. Optics make ghosts that are this strong."""


def _bunched(photons: Histograms, lag: int, window_ps: float) -> Histograms:
    """The photons that come with `lag` others close by. That rules out most background cheaply."""
    matrix = photons.binned[0]
    if not 0 < lag < len(photons.count):
        return photons
    # Unsigned, the step back from one pixel's last photon to the next one's first is far.
    apart = (matrix.indices[lag:] - matrix.indices[:-lag]).view(np.uint32)
    close = apart <= round(window_ps / photons.bin_ps)
    near = photons.count > (lag + 1) // 2
    for step in range(lag + 1):
        near[step : step + len(close)] |= close
    return photons if near.mean() > 0.7 else photons.where(near)


def candidates(
    background: Background, photons: Histograms, false_alarms: float, stretch: float = 1
) -> np.ndarray:
    """As PULSE rows, the local maxima of each histogram that are somewhat above its background."""
    arrivals = background.arrivals
    half_ps, bin_ps = stretch * arrivals.half_window_ps, stretch * photons.bin_ps
    stray = background.mean_counted_per_ps.ravel() * 2 * half_ps
    usual = float(stray[arrivals.dwells.ravel() > 0].mean())
    lag = min(1 + (false_alarms < 1e-4) + int(4 * np.sqrt(usual)), CLEAR_PHOTONS)
    some = _bunched(photons, lag if 1e-5 < usual < CLEAR_PHOTONS else 0, 2 * half_ps)
    key = some.pixel * int(arrivals.window.span_ps / bin_ps + 5) + (
        some.time_ps * ((1 + 1e-12) / bin_ps)
    ).astype(int)
    if not len(first := np.flatnonzero(np.diff(key, prepend=-1))):
        return np.zeros(0, PULSE)
    key, pixel = key[first], some.pixel[first]
    count, moment = (
        np.add.reduceat(part, first) for part in (some.count, some.count * some.time_ps)
    )
    touching = np.diff(key) == 1

    def with_neighbours(values: np.ndarray) -> np.ndarray:
        return values + np.r_[0, values[:-1] * touching] + np.r_[values[1:] * touching, 0]

    total = with_neighbours(count)
    # Fog and dead time move the background, so this only rules out what cannot be a peak.
    stray = stray * (1 if background.is_flat else 0.5) + 1e-20
    enough = (
        stray
        + np.sqrt(stray * np.log(1 / false_alarms) * 1.5)
        + (stray > 0.01) * (false_alarms < 1e-4) * 2
    )
    height, top = total + count, total > enough[pixel]
    for lag in (1, 2):
        apart = key[lag:] - key[:-lag] > 2
        top[lag:] &= apart | (height[lag:] > height[:-lag])
        top[:-lag] &= apart | (height[:-lag] >= height[lag:])
    pulses = np.zeros(np.count_nonzero(top), PULSE)
    pulses["pixel"], pulses["stretch"] = pixel[top], stretch
    pulses["time_ps"] = with_neighbours(moment)[top] / total[top]
    pulses["counted"] = photons.within(pulses["pixel"], pulses["time_ps"], half_ps)
    return pulses


def flank_photons(
    photons: Histograms, pixel: np.ndarray, time_ps: np.ndarray, half_ps: np.ndarray | float
) -> np.ndarray:
    """What a window would hold if it were no brighter than the light on either side of it.

    Of two stretches on each side the dimmer counts, as another surface may lie in one. They are
    too far apart for it to lie in both.
    """
    flank_ps = _FLANK_WINDOWS * half_ps
    edges_ps = time_ps[:, None] + np.multiply.outer(flank_ps, [-6.5, -4.5, -3, -1, 1, 3, 4.5, 6.5])
    counted = np.diff(photons.before(pixel[:, None], edges_ps))[:, ::2]
    return counted.reshape(-1, 2, 2).min(2).max(1) / _FLANK_WINDOWS


def _false_alarms(arrivals: Arrivals, pulses: np.ndarray, stray: np.ndarray) -> np.ndarray:
    """How often a pixel with that many stray photons in a window shows such a peak somewhere."""
    windows = arrivals.window.span_ps / (2 * arrivals.half_window_ps * pulses["stretch"])
    return np.minimum(stray, 8) * windows * gammainc(np.maximum(pulses["counted"] - 1, 1e-9), stray)


def above_background(
    background: Background, pulses: np.ndarray, false_alarms: float
) -> tuple[np.ndarray, np.ndarray]:
    """Those that stand out of the background and out of their own flanks, and the stray photons."""
    arrivals = background.arrivals
    half_ps = background.arrivals.half_window_ps * pulses["stretch"]
    stray = background.counted_per_ps(pulses["pixel"], pulses["time_ps"]) * 2 * half_ps
    plain = _false_alarms(arrivals, pulses, stray) < false_alarms
    pulses, stray, half_ps = pulses[plain], stray[plain], half_ps[plain]
    # The flanks of a pulse that has most of its pixel's photons cannot matter.
    some = np.flatnonzero(arrivals.photons.totals[pulses["pixel"]] > 1.5 * pulses["counted"])
    flank = flank_photons(
        arrivals.photons, pulses["pixel"][some], pulses["time_ps"][some], half_ps[some]
    )
    stray[some] = np.maximum(stray[some], flank - 0.5)
    plain = np.ones(len(pulses), bool)
    plain[some] = _false_alarms(arrivals, pulses[some], stray[some]) < false_alarms
    return pulses[plain], stray[plain]


def _on_main_lobe(arrivals: Arrivals, pulses: np.ndarray) -> np.ndarray:
    """With a response that has echoes, the brightest peak may have been any of them."""
    if len(lobes_ps := arrivals.response.lobes_ps) < 2:
        return pulses["time_ps"]
    trials_ps = pulses["time_ps"][:, None] - lobes_ps
    counted = arrivals.photons.within(
        pulses["pixel"][:, None, None], trials_ps[..., None] + lobes_ps, arrivals.half_window_ps
    )
    return (
        pulses["time_ps"]
        - lobes_ps[(counted @ arrivals.response.density_per_ps(lobes_ps)).argmax(1)]
    )


def distinct_pulses(background: Background, pulses: np.ndarray, false_alarms: float) -> np.ndarray:
    """Those that neither the background nor a brighter one explains, by pixel and time."""
    arrivals, response = background.arrivals, background.arrivals.response
    pulses, stray = above_background(background, pulses, false_alarms)
    half_ps = arrivals.half_window_ps
    pulses["signal"] = (pulses["counted"] - stray) / response.share_between(0, 2 * half_ps)
    order = _by_brightness(pulses)
    pulses, stray, kept = pulses[order], stray[order], [pulses[:0]]
    while len(pulses) and len(kept) <= MOST_RETURNS:
        first = np.diff(pulses["pixel"], prepend=-1) > 0
        kept.append(pulses[first])
        kept[-1]["time_ps"] = _on_main_lobe(arrivals, kept[-1])
        brighter = kept[-1][np.cumsum(first)[~first] - 1]
        pulses = pulses[~first]
        stray = stray[~first]
        offset_ps, stretch = pulses["time_ps"] - brighter["time_ps"], pulses["stretch"]
        tail = response.share_between(offset_ps / stretch, 2 * half_ps)
        stray = stray + brighter["signal"] * 1.3 * tail
        # The light must also dip between the two.
        towards_ps = np.clip(offset_ps / 2, -2.5 * half_ps * stretch, 2.5 * half_ps * stretch)
        dip = 2 * arrivals.photons.within(
            pulses["pixel"], pulses["time_ps"] - towards_ps, stretch * half_ps / 2
        )
        plain = _false_alarms(arrivals, pulses, np.maximum(stray, dip - 2)) < false_alarms
        plain &= pulses["signal"] > _FAINTEST_SHARE * brighter["signal"]
        pulses, stray = pulses[plain], stray[plain]
    return by_time(np.concatenate(kept))


def _by_brightness(pulses: np.ndarray) -> np.ndarray:
    return np.argsort(
        pulses["pixel"] + 0.5 / (1 + np.log1p(pulses["signal"].clip(0))), kind="stable"
    )


def brightest(pulses: np.ndarray) -> np.ndarray:
    """The index of each pixel's brightest."""
    order = _by_brightness(pulses)
    return order[np.diff(pulses["pixel"][order], prepend=-1) > 0]


def by_time(pulses: np.ndarray) -> np.ndarray:
    return pulses[
        np.argsort(
            pulses["pixel"] * (np.ptp(np.r_[0, pulses["time_ps"]]) + 1) + pulses["time_ps"],
            kind="stable",
        )
    ]

"""Telling a surface, however dark, from open sky."""

import math

import numpy as np
from scipy import ndimage

from pimae.reconstruction.depth.arrivals import Arrivals
from pimae.reconstruction.depth.background import Background
from pimae.reconstruction.depth.pooling import NO_SURFACE_LOGIT, Pooled
from pimae.reconstruction.depth.propagation import Edges

_DARK_SHARE = 0.45
"""Of the typical signal. About half of that is the least that reads as a surface."""
_BREAK_ODDS = 0.05
_MOST_LOG_ODDS = 6.0
_MOST_FAINT_BREAKS = 5
_ROUNDS = 2
_STEP_SIGMAS, _LEAST_WORTH = 3, 12
_BELIEVED_LOGIT = 1.5
_NOISY_PHOTONS = 0.5
"""Of background under one return, for each pixel."""


def _typical_share(arrivals: Arrivals, signal: np.ndarray, totals: np.ndarray) -> float:
    """How much of a pixel's light is signal, where there is signal. Sky does not dilute it."""
    near_signal, near_totals = arrivals.local_mean(signal), arrivals.local_mean(totals)
    share = (signal * near_signal).sum() / max((signal * near_totals).sum(), 1e-9)
    return float(np.clip(share, 1e-4, 1))


def _heard_odds(odds: np.ndarray, breaks: np.ndarray) -> np.ndarray:
    """Propagation along columns, both ways at once. With two states, a message is one number."""
    breaks = _BREAK_ODDS * breaks[:-1]
    odds, breaks = (np.stack([plane, plane[::-1]], 1) for plane in (odds, breaks))
    heard = np.ones_like(odds)
    for row in range(len(odds) - 1):
        belief = odds[row] * heard[row]
        either = breaks[row] * (1 + belief)
        heard[row + 1] = (belief + either) / (1 + either)
    return heard[:, 0] * heard[::-1, 1]


def _patches(surface_ps: np.ndarray, step_ps: float) -> np.ndarray:
    """Labels the pixels that are joined to one another by smaller steps than that."""
    joined = np.zeros(tuple(2 * length - 1 for length in surface_ps.shape), bool)
    joined[::2, ::2] = True
    joined[1::2, ::2] = np.abs(np.diff(surface_ps, axis=0)) < step_ps
    joined[::2, 1::2] = np.abs(np.diff(surface_ps, axis=1)) < step_ps
    return ndimage.label(joined)[0][::2, ::2]


def _beyond_chance(
    patch: np.ndarray, signal: np.ndarray, stray: np.ndarray, believed: np.ndarray
) -> np.ndarray:
    """Whether each pixel's patch has more light than the best of many depths has by chance.

    Some pixel of it must also be `believed` in.
    """
    stray, excess, pixels, believed = (
        np.bincount(patch.ravel(), each.ravel()).clip(1e-9)
        for each in (stray, signal, stray > 1e-8, believed)
    )
    worth = (stray + excess) * np.log1p(excess / stray) - excess
    # In the dark, a wrong guess from the neighbours would have no photons at all.
    return ((worth > _LEAST_WORTH) & (believed >= 1) | (stray < _NOISY_PHOTONS * pixels))[patch]


def surface_present(
    background: Background,
    pooled: Pooled,
    edges: Edges,
    settled: np.ndarray,
    least: np.ndarray,
) -> np.ndarray:
    """Where a dark surface explains the photons better than none, given the neighbours.

    A network may doubt a surface, but it cannot make one where the photons rule that out. Pixels
    with photons in `settled` need no test, and a surface must give at least those in `least`.
    """
    surface_ps, sure = pooled.time_ps, settled > 0
    signal = np.where(sure, settled, pooled.signal)
    arrivals, dwells = background.arrivals, background.arrivals.dwells
    stray = background.counted_per_ps(np.arange(dwells.size), np.nan_to_num(surface_ps).ravel())
    stray = stray.reshape(dwells.shape) * 3 * arrivals.photons.bin_ps + 1e-9
    totals = background.mean_counted_per_ps * arrivals.window.span_ps + np.maximum(signal, 0)
    share = _typical_share(arrivals, signal, totals)
    # Where the background is nil, sky shows only by giving nothing in the time that it had.
    totals += 0.2 * share * dwells * totals.sum() / dwells.sum()
    # Dark is what a few dozen pixels would show. Where all that shows is bright, it is brighter.
    faint_a_sure_pixel = max(signal[~sure].sum(), 0) / (sure.sum() + 1e-9)
    enough = 0.2 + 0.5 * np.sqrt(stray) + 3 * math.exp(-10 * faint_a_sure_pixel)
    dark = np.minimum(_DARK_SHARE * share * totals, enough)
    dark = np.maximum(dark, least)
    log_odds = (signal + stray) * np.log1p(dark / np.maximum(stray, 0.01 * dark)) - dark
    log_odds = np.where(sure, _MOST_LOG_ODDS, np.clip(log_odds, -_MOST_LOG_ODDS, _MOST_LOG_ODDS))
    own, from_column = np.exp(log_odds * (dwells > 0)), np.ones(dwells.shape)
    # Beside faint surfaces a strong edge more often bounds a dark patch than a hole.
    most = np.where(
        ndimage.maximum_filter(sure, 2 * round(arrivals.spacing_px) + 1), np.inf, _MOST_FAINT_BREAKS
    )
    down, across = (np.minimum(breaks * arrivals.spacing_px**2, most) for breaks in edges)
    for _ in range(_ROUNDS):
        from_row = _heard_odds((own * from_column).T, across.T).T
        from_column = _heard_odds(own * from_row, down)
    present = (own * from_row * from_column > 1) & (pooled.surface_logit > NO_SURFACE_LOGIT)
    if stray.max() > _NOISY_PHOTONS:
        patch = _patches(
            np.where(present, surface_ps, np.nan), _STEP_SIGMAS * arrivals.response.sigma_ps
        )
        present &= _beyond_chance(patch, signal, stray, pooled.surface_logit > _BELIEVED_LOGIT)
    return sure | present

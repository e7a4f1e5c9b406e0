"""Finding the pulse's width in the photons, even where no single pixel shows a pulse."""

from itertools import product

import numpy as np
from scipy import ndimage

from pimae.core.frame import Photons
from pimae.reconstruction.depth.histograms import distinct
from pimae.reconstruction.depth.response import NARROWEST_TICKS

# Pairs to draw, their largest gap as a share of the period, and the significance asked for.
# Under much background only close pairs near the scene are worth drawing.
_ATTEMPTS = ((60_000, 1, 12), (2_000_000, 0.06, 8))
_STRETCHES = 64
_ENOUGH_ROWS = 500_000


def _ticks_a_step(photons: Photons) -> float:
    """Many taggers count in picoseconds, but resolve only every 25th or so."""
    ticks, place = distinct(photons.tick - photons.tick.min())
    gaps = np.diff(ticks)
    busy = np.bincount(place, photons.count)[1:-1] >= 20
    widest = np.maximum(gaps[1:], gaps[:-1])[busy]
    if len(widest) < 30 or np.ptp(np.quantile(widest, (0.2, 0.8))) > 0.2 * np.median(widest) + 1:
        return 1
    return float(np.median(widest))


def _near_the_scene(photons: Photons) -> Photons:
    """Where background outweighs the signal, only the times around those that stand out of it."""
    tick = photons.tick - photons.tick.min()
    ticks_each = int(tick.max()) // _STRETCHES + 1
    totals = np.bincount(stretch := tick // ticks_each, photons.count)
    floor = np.median(totals)
    bright = np.flatnonzero(totals > floor + 5 * np.sqrt(floor + 1))
    if not len(bright) or floor * len(totals) < 0.75 * totals.sum():
        return photons
    margin = max(np.ptp(bright) + 1, 3)  # a flat wall's pulse needs some floor beside it
    return photons.where((stretch >= bright[0] - margin) & (stretch <= bright[-1] + margin))


def _thinned(photons: Photons, width_px: int) -> Photons:
    """Of a frame with more photons than pairs are drawn, only some bands of eight rows."""
    band, every = photons.pixel // (8 * width_px), len(photons.tick) // _ENOUGH_ROWS
    return photons.where(band % every == band[len(band) // 2] % every) if every > 1 else photons


def estimate_sigma_ps(photons: Photons, width_px: int, thorough: bool = True) -> float | None:
    """The pulse's width, from how closely pairs of photons in one place follow each other.

    Differences do not depend on the surface's distance. Pixels are joined only where each
    holds too few photons, as joining adds the surface's slope.
    """
    rng = np.random.default_rng(0)
    ticks_a_step = _ticks_a_step(photons)
    step_ps = photons.timebase.tick_ps * ticks_a_step
    whole_span = np.ptp(photons.tick) / ticks_a_step + 1
    samples = [photons, _near_the_scene(photons)] if thorough else [photons]
    attempts = [
        (_thinned(some, width_px), each) for some, each in zip(samples, _ATTEMPTS, strict=False)
    ]
    for side_px, (drawn, (pairs, share, needed_z)) in product(
        (1, 2, 4, 8) if thorough else (1,), attempts
    ):
        step = (drawn.tick - drawn.tick.min()) / ticks_a_step
        row, column = np.divmod(drawn.pixel, width_px)
        span = float(np.ptp(step)) + 1
        reach = min(share * whole_span, span)
        place = row // side_px * width_px + column // side_px
        gaps = _pair_gaps(place * 3 * span + step, drawn.count, span, reach, pairs, rng)
        if sigma := _peak_width(gaps, span, reach, needed_z if side_px < 8 else 5):
            # Each time was dithered by a step, on top of its own rounding.
            return float(np.sqrt(max(sigma**2 / 2 - 1 / 12, NARROWEST_TICKS**2))) * step_ps
    return None


def _pair_gaps(
    tick: np.ndarray,
    count: np.ndarray,
    span: float,
    reach: float,
    pairs: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Sorted differences between random pairs of photons at most `reach` ticks apart."""
    order = np.argsort(tick)
    tick, ends = tick[order], np.cumsum(count[order])
    starts, total = ends - count[order], int(ends[-1])
    low = starts[np.searchsorted(tick, tick - reach)]
    high = ends[np.searchsorted(tick, tick + reach, "right") - 1]
    first = np.sort(rng.integers(total, size=min(pairs, total * int((high - low).max()))))
    first_row = np.searchsorted(ends, first, "right")
    # Near the span's ends a photon has fewer partners, each of which would be drawn too often.
    since = (tick[first_row] + span) % (3 * span) - span
    room = np.minimum(since + reach, span) - np.maximum(since - reach, 0)
    fair = rng.random(len(first)) * min(2 * reach, span) <= room
    first, first_row = first[fair], first_row[fair]
    second = rng.integers(low[first_row], high[first_row])
    # Each pair once, or chance repeats would pass for a peak.
    keys = np.minimum(first, second) * float(total) + np.maximum(first, second)
    once = np.unique(keys, return_index=True)[1]
    once = once[first[once] != second[once]]
    gaps = tick[first_row[once]] - tick[np.searchsorted(ends, second[once], "right")]
    return np.sort(np.abs(gaps + rng.random(len(gaps)) - rng.random(len(gaps))))


def _peak_width(gaps: np.ndarray, span: float, reach: float, needed_z: float) -> float | None:
    """Sigma of the narrowest clear half-normal peak at zero, on a floor of background pairs."""
    radii = 0.3 * 1.1 ** np.arange(int(np.log(4 * span) / np.log(1.1)) + 10)
    inner, outer = np.searchsorted(gaps, radii), np.searchsorted(gaps, 3 * radii)
    # Gaps between uniform times fall off linearly, to zero at the span.
    below = [1 - np.maximum(1 - gap / span, 0) ** 2 for gap in (radii, 3 * radii)]
    chance = np.minimum(below[0] / below[1], 0.5)
    z = (
        (inner - chance * outer)
        / np.sqrt(outer * chance * (1 - chance) + 1)
        * (radii < reach / 4 + 1)
    )
    best_nearby = ndimage.maximum_filter1d(z, 15)
    if not len(peaks := np.flatnonzero((z > needed_z) & (z == best_nearby))):
        return None
    counts, edges = np.histogram(gaps, 30, (0, 3 * radii[peaks[0]]))
    centres = (edges[1:] + edges[:-1]) / 2
    noise = np.sqrt(counts + 0.02 * counts.max())
    sigmas = radii[peaks[0]] * np.geomspace(0.15, 2, 150)
    peak = np.exp(-((centres / sigmas[:, None]) ** 2) / 2) / noise
    floor, counts = np.maximum(1 - centres / span, 0) / noise, counts / noise
    # Least squares for each width, with a floor that may not be negative.
    alone = peak / np.linalg.norm(peak, axis=1, keepdims=True)
    beside = floor - alone * (alone @ floor)[:, None]
    explained = (alone @ counts) ** 2 + (beside @ counts).clip(0) ** 2 / (
        np.vecdot(beside, beside) + 1e-30
    )
    return float(sigmas[explained.argmax()])

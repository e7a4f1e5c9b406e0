"""How likely one tile's photons are, for a surface in each of its occupied bins."""

from dataclasses import dataclass, replace

import numpy as np

from pimae.reconstruction.depth.arrivals import Arrivals
from pimae.reconstruction.depth.background import Background
from pimae.reconstruction.depth.histograms import block_summer
from pimae.reconstruction.tiles import Window

_MOST_ODDS = 3000
"""Of signal to background, for one photon. Stray light is never rarer than this."""
_LATE_SHARE = 0.003
"""Of a surface's photons, which may lie in any later bin. Light can make detours, but take no
short cut, so a photon from behind says less against a surface than one from before it."""
_PLENTY, _PLENTY_STDS = 15, 4
_MOST_WANTING = 1.0
"""What missing photons may count against a bright surface: dim ones can lie at its depth too."""
_LEAST_LOG = -18  # keeps the products of messages within single precision


@dataclass(frozen=True, eq=False)
class Cube:
    """The histograms of a tile's pixels, over its occupied bins only."""

    counts: np.ndarray
    """(height, width, bins)."""
    totals: np.ndarray
    """Each pixel's photons in these bins, and its background in all the others."""
    stray: np.ndarray
    """Each pixel's background in an average bin."""
    relative: np.ndarray
    """The background in each of these bins, as a share of that."""
    time_ps: np.ndarray
    shares: np.ndarray
    """Column i says how the photons of a surface in bin i spread over the bins."""
    bins_in_span: float
    sigma_ps: float

    @staticmethod
    def of(arrivals: Arrivals, background: Background, window: Window, bins: np.ndarray) -> "Cube":
        photons = arrivals.photons
        matrix, lit_bins = photons.binned
        columns = np.flatnonzero(np.isin(lit_bins, bins))
        pixel = np.arange(photons.pixels).reshape(arrivals.dwells.shape)[window]
        if pixel.size < photons.pixels:
            matrix = matrix[pixel.ravel()]
        counts = matrix[:, columns].toarray().reshape(*pixel.shape, -1)
        time_ps = photons.centre_ps(lit_bins[columns])
        shares = arrivals.response.share_between(time_ps[:, None] - time_ps, photons.bin_ps)
        shares[shares < 1e-7] = 0
        bins_in_span = arrivals.window.span_ps / photons.bin_ps
        stray = (background.mean_counted_per_ps[window] * photons.bin_ps).astype(np.float32)
        relative = np.ones(len(columns))
        if not background.is_flat:
            own = background.block_counted_per_ps[:, background.cell(time_ps)] + 1e-20
            own = (own / (background.summed(background.mean_counted_per_ps) + 1e-20))[
                background.block[window]
            ]
            relative = np.average(own, (0, 1), stray + 1e-20).clip(0.01)
            # Each pixel's counts are made as if its fog were the tile's.
            counts -= stray[..., None] * (own - relative)
        inside = counts @ np.ones(len(columns), np.float32)
        totals = (inside + stray * max(bins_in_span - relative.sum(), 0)).astype(np.float32)
        sigma_ps = arrivals.response.sigma_ps
        return Cube(counts, totals, stray, relative, time_ps, shares, bins_in_span, sigma_ps)

    def levelled(self, settled: np.ndarray) -> "Cube":
        """With bright returns dimmed until they are only clear, so as not to set the scale for all.

        `settled` is a picture of the photons in each pixel's clear return.
        """
        enough = _PLENTY + _PLENTY_STDS * np.sqrt(3 * self.stray)
        rows, columns = np.nonzero(settled > enough + 3 * self.stray)
        stray = self.stray[rows, columns]
        cut = 1 - enough[rows, columns] / (settled[rows, columns] - 3 * stray)
        excess = (self.counts[rows, columns] - stray[:, None] * self.relative) * cut[:, None]
        counts, totals = self.counts.copy(), self.totals.copy()
        counts[rows, columns] -= excess
        totals[rows, columns] -= excess.sum(1)
        return replace(self, counts=counts, totals=totals)

    def in_blocks(self, side_px: int) -> "Cube":
        summer, shape = block_summer(self.totals.shape, side_px)
        counts, totals, stray = (
            (summer @ plane.reshape(self.totals.size, -1)).reshape(shape + plane.shape[2:])
            for plane in (self.counts, self.totals, self.stray)
        )
        return replace(self, counts=counts, totals=totals, stray=stray)

    def signal(self, chances: np.ndarray, half_width_ps: float) -> np.ndarray:
        """Each pixel's photons above background, around the bins that it is thought to lie in."""
        around = (np.abs(self.time_ps - self.time_ps[:, None]) < half_width_ps).astype(np.float32)
        stray = self.stray * (chances @ (self.relative.astype(np.float32) @ around))
        return np.vecdot(self.counts @ around, chances) - stray

    def excess(self) -> np.ndarray:
        """The whole tile's photons above background, in each bin."""
        counted = self.counts.sum((0, 1), dtype=float)
        return np.maximum(counted - self.stray.sum() * self.relative, 0)

    def ratios(self, belief: np.ndarray | None = None) -> np.ndarray:
        """The signal photons that a surface in each bin gives, to each photon of background.

        Near or pale surfaces give more, and would grow if all were taken alike. Telling them
        apart needs a first `belief` of which pixels lie in which bin.
        """
        floor, signal = self.stray.sum() + 1e-3, self.excess()
        most = _MOST_ODDS / (self.bins_in_span * self.shares.max())
        overall = min((signal.sum() + 1) / (floor * self.bins_in_span), most)
        if belief is None:
            return np.full(len(signal), overall)
        gathered = self.shares @ (self.totals.ravel() @ belief.reshape(self.totals.size, -1))
        expected = gathered * (signal.sum() + 1) / (self.totals.sum() + 1)
        prior, near = np.sqrt(floor) + 5, self.shares @ self.shares.T
        gain = near @ (signal + prior) / (near @ (expected + prior))
        return overall * np.clip(gain**1.3, 0.1, 10)

    def kernel(self, ratios: np.ndarray) -> np.ndarray:
        """Column i holds what a photon in each bin says for a surface in bin i."""
        odds = self.shares * self.bins_in_span * ratios / self.relative[:, None]
        # Late light counts only where it outshines the background, or the nearest bin would win.
        late = _LATE_SHARE * (self.time_ps[:, None] > self.time_ps + 3 * self.sigma_ps)
        odds += np.maximum(late * self.bins_in_span * ratios / self.relative[:, None] - 1, 0)
        return np.log1p(odds).astype(np.float32)

    def log_odds(self, ratios: np.ndarray) -> np.ndarray:
        """Of each pixel's times given their number, so its brightness and exposure drop out."""
        log = self.counts @ self.kernel(ratios)
        wanting = np.log1p(ratios).astype(np.float32)
        wanting = self.totals[..., None] * (wanting - np.quantile(wanting, 0.3))
        return np.subtract(
            log, np.clip(wanting, -_MOST_WANTING, _MOST_WANTING, out=wanting), out=log
        )

    def unearned(self, ratios: np.ndarray) -> np.ndarray:
        """What background alone adds to `log_odds` in bright bins, beyond what they are charged."""
        gain = self.relative @ self.kernel(ratios)
        gain = self.stray[..., None] * (gain - np.quantile(gain, 0.3)).astype(np.float32)
        return gain - gain.clip(-_MOST_WANTING, _MOST_WANTING)

    def log_likelihood(self, ratios: np.ndarray, less: np.ndarray | float = 0) -> np.ndarray:
        """As `log_odds`, but zero in the pixel's likeliest bin, and in all if it has no photon."""
        log = self.log_odds(ratios)
        log -= less
        log -= log.max(2, keepdims=True)
        return np.maximum(log, _LEAST_LOG, out=log)

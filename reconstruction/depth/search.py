"""Finding a surface's pulse among background photons, and timing it."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.special import gammainc

from pimae.reconstruction.depth.histograms import Histograms, rank_within_owner
from pimae.reconstruction.depth.response import Response

_FALSE_ALARMS_ALONE = 2e-4
_FALSE_ALARMS_POOLED = 5e-4
_POOLS = (8, 48)
_CANDIDATES_A_PIXEL = 12
_JURY = 16
_BEYOND_DISPUTE = 12
_PHOTON_WORTH = 0.6  # in the log of the number of agreeing neighbours
_CHUNK = 50_000


@dataclass(frozen=True, eq=False)
class Search:
    """One frame's fixed facts. Histogram i belongs to the scanned pixel `tree.data[i]`."""

    response: Response
    tick_ps: float
    span_ps: float
    """How long the detector listens after each pulse."""
    tree: KDTree

    @property
    def half_window_ps(self) -> float:
        """About two pulse widths, ending midway between ticks."""
        return (max(1, round(2 * self.response.sigma_ps / self.tick_ps)) + 0.5) * self.tick_ps

    def neighbours(self, owners: np.ndarray, count: int) -> np.ndarray:
        """The `count` nearest scanned pixels to each, itself first."""
        return self.tree.query(self.tree.data[owners], range(1, min(count, self.tree.n) + 1))[1]

    def local_mean(self, values: np.ndarray, count: int = 25) -> np.ndarray:
        chunks = np.array_split(np.arange(self.tree.n), -(-self.tree.n // _CHUNK))
        return np.concatenate([values[self.neighbours(chunk, count)].mean(1) for chunk in chunks])

    def background_per_ps(self, photons: Histograms) -> np.ndarray:
        """Each pixel's, from the times at which the frame as a whole shows no surface."""
        ticks_a_bin = round(max(2 * self.half_window_ps, self.span_ps / 4096) / self.tick_ps)
        bins = max(1, int(self.span_ps / self.tick_ps / ticks_a_bin + 1e-9))
        where = np.minimum(np.round(photons.time_ps / self.tick_ps) // ticks_a_bin, bins).astype(
            int
        )
        totals = np.bincount(where, photons.weight, bins + 1)[:bins]
        floor = np.quantile(totals, 0.3)
        quiet = np.r_[totals <= floor + 4 * np.sqrt(floor + 0.5), False]
        stray = np.bincount(photons.owner, photons.weight * quiet[where], photons.owners)
        # Drawn towards the frame's mean, by as much as five photons' evidence.
        mean, pool = (stray.sum() + 0.1) / photons.owners, min(25, self.tree.n)
        return (
            (pool * self.local_mean(stray) + 5)
            / (pool + 5 / mean)
            / (quiet.sum() * ticks_a_bin * self.tick_ps)
        )

    def _false_alarms(
        self, found: np.ndarray, background_per_ps: np.ndarray, pool: int
    ) -> np.ndarray:
        """How often background alone puts `found` photons of `pool` pixels this close together."""
        window_ps = 2 * self.half_window_ps
        tries = np.minimum(background_per_ps * self.span_ps, 8 * self.span_ps / window_ps)
        return tries * gammainc(np.maximum(found - 1, 1e-9), background_per_ps * window_ps * pool)

    def detect(self, photons: Histograms, background_per_ps: np.ndarray) -> np.ndarray:
        """Each pixel's strongest pulse, roughly; NaN for none.

        Too few photons count all the same if their neighbours have some at the same time.
        """
        half_ps, owner = self.half_window_ps, photons.owner
        own = photons.within(owner, photons.time_ps, half_ps)
        rank = rank_within_owner(
            owner, own + photons.within(owner, photons.time_ps, half_ps / 2) / 4
        )
        found_ps = np.full(photons.owners, np.nan)
        sure = (rank == 0) & (
            self._false_alarms(own, background_per_ps[owner], 1) < _FALSE_ALARMS_ALONE
        )
        found_ps[owner[sure]] = photons.time_ps[sure]

        stray = background_per_ps[owner] * 2 * half_ps
        candidates = np.flatnonzero(
            (rank < _CANDIDATES_A_PIXEL) & (own >= stray + 2 * np.sqrt(stray))
        )
        for pool in _POOLS:
            rows = candidates[np.isnan(found_ps[owner[candidates]])]
            chunks = np.array_split(rows, -(-len(rows) // _CHUNK) or 1)
            support = np.concatenate([self._support(photons, chunk, pool) for chunk in chunks])
            pooled = min(pool + 1, self.tree.n)
            passed = (
                self._false_alarms(support, background_per_ps[owner[rows]], pooled)
                < _FALSE_ALARMS_POOLED
            )
            rows, support = rows[passed], support[passed]
            best = rows[rank_within_owner(owner[rows], 2 * own[rows] + np.log(support)) == 0]
            found_ps[owner[best]] = photons.time_ps[best]
        return found_ps

    def settle_disputes(self, photons: Histograms, found_ps: np.ndarray) -> np.ndarray:
        """Weigh each weak return against the times that its neighbours found.

        Light that bounced twice, or grazed an edge, gives a few real photons at the wrong time.
        Those are no background, so only the neighbours can tell. Bounced light is always late.
        """
        owners = np.flatnonzero(np.isfinite(found_ps))
        strength = photons.within(owners, found_ps[owners], self.half_window_ps)
        weak, settled_ps = owners[strength < _BEYOND_DISPUTE], found_ps.copy()
        tree = KDTree(self.tree.data[owners])
        for start in range(0, len(weak), _CHUNK // 4):
            chunk = weak[start : start + _CHUNK // 4]
            near = tree.query(self.tree.data[chunk], range(1, min(_JURY, tree.n) + 1))[1]
            offered_ps = found_ps[owners[near]]  # its own comes first
            agree = np.abs(offered_ps[:, :, None] - offered_ps[:, None]) < 2 * self.half_window_ps
            own = photons.within(chunk[:, None], offered_ps, self.half_window_ps)
            earlier = offered_ps < offered_ps[:, :1]
            score = _PHOTON_WORTH * (own + earlier) + np.log(agree.sum(2))
            rival = np.where(agree[:, 0], -np.inf, score).argmax(1, keepdims=True)
            rival_ps, rival_own, rival_score, same = (
                np.take_along_axis(table, rival, 1)[:, 0]
                for table in (offered_ps, own, score, agree[:, 0])
            )
            overruled = ~same & (rival_score > score[:, 0])
            settled_ps[chunk[overruled]] = np.where(rival_own > 0, rival_ps, np.nan)[overruled]
        return settled_ps

    def _support(self, photons: Histograms, rows: np.ndarray, pool: int) -> np.ndarray:
        owners, which = np.unique(photons.owner[rows], return_inverse=True)
        support = np.zeros(len(rows))
        for neighbour in self.neighbours(owners, pool + 1).T:
            support += photons.within(neighbour[which], photons.time_ps[rows], self.half_window_ps)
        return support

    def strength(
        self, photons: Histograms, time_ps: np.ndarray, background_per_ps: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The photons around each time, and how many of all came from that surface."""
        counted = photons.within(
            np.arange(photons.owners), np.nan_to_num(time_ps), self.half_window_ps
        )
        above = np.maximum(counted - background_per_ps * 2 * self.half_window_ps, 0.3)
        found = np.isfinite(time_ps)
        return np.maximum(counted, 1) * found, above / self.response.share_within(
            self.half_window_ps
        ) * found

    def refine(
        self, photons: Histograms, rough_ps: np.ndarray, background_per_ps: np.ndarray
    ) -> np.ndarray:
        """The most likely time of each pulse: a log-matched filter, finer than a tick."""
        response, sigma_ps = self.response, self.response.sigma_ps
        owners = np.flatnonzero(np.isfinite(rough_ps))
        time_ps = rough_ps[owners]
        signal = self.strength(photons, rough_ps, background_per_ps)[1][owners]
        # A small floor, so that one photon in an unforeseen tail cannot drag the pulse away.
        floor = np.maximum(background_per_ps[owners] / signal, 1e-3 / sigma_ps)
        # The rough time may have landed on any lobe of the response.
        lobes_ps = response.offsets_ps[response.shape > 0.15 * response.shape.max()]
        reach_ps = np.ptp(response.offsets_ps)
        rows, window = photons.rows_between(owners, time_ps - reach_ps, time_ps + reach_ps)
        times_ps, weights = photons.time_ps[rows], photons.weight[rows]

        def likelihood(shift_ps: float) -> np.ndarray:
            density = response.density_per_ps(times_ps - time_ps[window] - shift_ps)
            return np.bincount(window, weights * np.log(density + floor[window]), len(owners))

        shifts_ps = -np.unique(np.round(lobes_ps / (sigma_ps / 2))) * sigma_ps / 2
        time_ps = time_ps + shifts_ps[np.argmax([likelihood(shift) for shift in shifts_ps], 0)]
        for step_ps in (sigma_ps / 2, sigma_ps / 4, sigma_ps / 8):
            early, middle, late = (likelihood(shift) for shift in (-step_ps, 0, step_ps))
            curvature = np.maximum(2 * middle - early - late, 1e-12)
            time_ps = time_ps + step_ps * np.clip((late - early) / (2 * curvature), -1, 1)
        refined_ps = rough_ps.copy()
        refined_ps[owners] = time_ps
        return refined_ps

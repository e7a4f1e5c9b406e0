"""Which depths are occupied in which part of the frame, so that only those need be weighed."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import sparse

from pimae.reconstruction.depth.arrivals import Arrivals
from pimae.reconstruction.depth.background import Background
from pimae.reconstruction.depth.histograms import Histograms, block_summer
from pimae.reconstruction.depth.peaks import flank_photons
from pimae.reconstruction.tiles import Tile

_TRIAL_BLOCKS = 300
_BLOCK_SIZES = 3
_BLOCK_GROWTH = 4
_BEYOND_CHANCE = 6
"""In log-likelihood above the best that background gives in about one frame of three."""
_FEW_DEPTHS = 3
_MARGIN_BINS = 2
_HALO_PX = 12
_LARGEST_SIDE_PX = 384
_SMALLEST_SIDE_PX = 48
_EASY_BINS = 128
_MOST_BINS = 192


def _adjacent(bins: np.ndarray) -> sparse.csr_array:
    """The matrix that adds to each bin's photons those of the bins on either side."""
    touching = (np.diff(bins) == 1).astype(np.float32)
    upper = sparse.diags_array(np.r_[touching, 0], offsets=1, shape=(len(bins), len(bins) + 1))
    upper = upper.tocsr()[:, :-1]
    return (upper + upper.T + sparse.eye_array(len(bins))).astype(np.float32).tocsr()


@dataclass(frozen=True, eq=False)
class Occupancy:
    """In row i, a square of pixels shows light in `bin[i]`, with the log-likelihood `worth[i]`."""

    top: np.ndarray
    left: np.ndarray
    side_px: np.ndarray
    bin: np.ndarray
    worth: np.ndarray

    @property
    def any_block(self) -> bool:
        """If only single pixels show light, there is nothing to pool."""
        return bool((self.side_px > 1).any())

    def where(self, keep: np.ndarray) -> "Occupancy":
        return Occupancy(*(column[keep] for column in vars(self).values()))

    def _within(self, rows: slice, columns: slice) -> "Occupancy":
        inside = (self.top < rows.stop) & (self.top + self.side_px > rows.start)
        inside &= (self.left < columns.stop) & (self.left + self.side_px > columns.start)
        return self.where(inside)

    def bins(self, margin: int = _MARGIN_BINS, most: int | None = None) -> np.ndarray:
        """The occupied bins and those just beside them; if need be, only the `most` plainest."""
        seen, which = np.unique(self.bin, return_inverse=True)
        beside = np.arange(-margin, margin + 1)
        bins, place = np.unique((seen[:, None] + beside).ravel(), return_inverse=True)
        worth = np.bincount(place, np.bincount(which, self.worth).repeat(len(beside)))
        return np.sort(bins[np.argsort(-worth)[:most]])

    def lit(self, arrivals: Arrivals) -> Arrivals:
        """Without the photons at times when nothing shows anywhere."""
        matrix, bins = arrivals.photons.binned
        return arrivals.of(
            arrivals.photons.where(np.isin(bins, self.bins(2 * _MARGIN_BINS))[matrix.indices])
        )

    def tiles(self, rows: slice, columns: slice) -> Iterator[tuple[Tile, np.ndarray]]:
        """Parts of the frame and their occupied bins. A deep scene gets smaller parts."""
        source = tuple(
            slice(max(s.start - _HALO_PX, 0), s.stop + _HALO_PX) for s in (rows, columns)
        )
        near = self._within(*source)
        if not near.any_block:
            return
        longest_px = _LARGEST_SIDE_PX if len(near.bins()) <= _EASY_BINS else 2 * _SMALLEST_SIDE_PX
        halves = [_halved(span, longest_px) for span in (rows, columns)]
        if len(parts := list(product(*halves))) > 1:
            for part in parts:
                yield from near.tiles(*part)
            return
        kept = tuple(
            slice(span.start - wide.start, span.stop - wide.start)
            for span, wide in zip((rows, columns), source, strict=True)
        )
        yield (
            Tile((source[0], source[1]), (kept[0], kept[1]), (rows, columns)),
            near.bins(most=_MOST_BINS),
        )


def _halved(span: slice, longest: int) -> list[slice]:
    if span.stop - span.start <= longest:
        return [span]
    middle = (span.start + span.stop) // 2
    return [slice(span.start, middle), slice(middle, span.stop)]


def _is_narrow(
    photons: Histograms, sums: sparse.csr_array, column: np.ndarray, counted: np.ndarray
) -> np.ndarray:
    """Whether each row's light in that column stands above its flanks, as that of fog does not."""
    time_ps = photons.centre_ps(photons.binned[1][column])
    flank = flank_photons(
        photons.of_sums(sums), np.arange(len(column)), time_ps, 1.5 * photons.bin_ps
    )
    return counted > 1.1 * flank + 4 * np.sqrt(flank)


def _by_chance(bins: np.ndarray, lead: np.ndarray) -> np.ndarray:
    """The rows at lone depths that hardly `lead` chance, unless there are more than it gives.

    A dark patch anywhere in the frame could take such a depth, and be wrong by metres.
    """
    seen, which = np.unique(bins, return_inverse=True)
    depth = np.cumsum(np.diff(seen, prepend=seen[:1]) > 2 * _MARGIN_BINS)[which]
    doubtful = np.bincount(depth, lead) < _BEYOND_CHANCE
    return doubtful[depth] & (np.count_nonzero(doubtful) <= _FEW_DEPTHS)


def find_occupancy(
    arrivals: Arrivals,
    background: Background,
    peak_ps: np.ndarray,
    peak_photons: np.ndarray,
    least: np.ndarray,
) -> Occupancy:
    """From pictures of single pixels' peaks, and from histograms of blocks of growing size.

    `least` is a picture of the photons that a surface must give, for a block to show it.
    """
    (matrix, bins), bin_ps = arrivals.photons.binned, arrivals.photons.bin_ps
    row, column = np.nonzero(peak_photons)
    peak_bins = (peak_ps[row, column] / bin_ps).astype(np.int64)
    found = [(row, column, np.ones_like(row), peak_bins, peak_photons[row, column])]
    leads = [np.full(len(row), np.inf)]
    stray = background.block_counted_per_ps * 3 * bin_ps + 1e-9
    cells = arrivals.photons.column_cells(background.edges_ps)
    shape = arrivals.dwells.shape
    side_px = 1
    adjacent = _adjacent(bins)
    least = least.ravel()
    any_clear = False
    for growth in (background.side_px, *[_BLOCK_GROWTH] * (_BLOCK_SIZES - 1)):
        summer, shape = block_summer(shape, growth)
        matrix = summer @ matrix
        least = summer @ least
        stray = summer @ stray if side_px > 1 else stray
        side_px *= growth
        sums = (matrix @ adjacent).tocoo()
        expected = stray[sums.row, cells[sums.col]]
        plenty = np.flatnonzero(
            sums.data > expected + np.maximum(3 * np.sqrt(expected), least[sums.row])
        )
        counted, expected = sums.data[plenty], expected[plenty]
        worth = counted * np.log(counted / expected) - counted + expected
        by_chance = np.log(len(stray) * arrivals.window.span_ps / bin_ps + 100)
        plain = (worth > by_chance) & (counted > 2.5)
        block = sums.row[plenty[plain]]
        column = sums.col[plenty[plain]]
        counted = counted[plain]
        worth = worth[plain]
        if not any_clear and len(best := np.flatnonzero(worth > by_chance + _BEYOND_CHANCE)):
            best = best[np.argsort(-worth[best])[:_TRIAL_BLOCKS]]
            any_clear = bool(
                _is_narrow(arrivals.photons, matrix[block[best]], column[best], counted[best]).any()
            )
        leads.append(worth - by_chance)
        top, left = np.divmod(block.astype(np.int64), shape[1])
        found.append(
            (top * side_px, left * side_px, np.full(len(top), side_px), bins[column], worth)
        )
    occupancy = Occupancy(*map(np.concatenate, zip(*found, strict=True)))
    # If no block is clear, the best of them would pass for a faint wall.
    real = (occupancy.side_px == 1) | any_clear
    return occupancy.where(real & ~_by_chance(occupancy.bin, np.concatenate(leads)))

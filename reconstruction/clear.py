"""The guarantee that no estimate overrules a clear measurement, whatever the weights.

Speckle and pixel-sized texture look alike in one frame. The estimate may smooth either away,
but then its error bars grow. Spots, wires and stripes do not look like speckle, and are put back.
"""

import numpy as np
from scipy import ndimage, special

from pimae.reconstruction.tiles import tiles

_CLEAR_SIGMAS, _NOTABLE_SIGMAS = 4.5, 3.0
_CELL_PX, _NEIGHBOURHOOD_CELLS = 4, 2.0
_LAGS = ((0, 1), (1, 0), (1, 1), (1, -1), (1, 2), (2, 1), (1, -2), (2, -1))
_TEXTURE_SHARE = 0.8
"""Of the scatter that was smoothed away. Were it all texture, 90% bars would still cover 81%."""


def respecting(
    counts: np.ndarray, dwells: np.ndarray, rate: np.ndarray, std: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """An estimate of the counts in one dwell, and its standard deviation, both amended."""
    amended = np.empty((2, *rate.shape), np.float32)
    for tile in tiles(rate.shape):
        planes = _amended(*(plane[tile.source] for plane in (counts, dwells, rate, std)))
        amended[:, *tile.target] = planes[:, *tile.kept]
    return amended[0], amended[1]


class _Neighbourhoods:
    """Sums over the scanned pixels within about 8 pixels, on a coarse grid."""

    def __init__(self, mask: np.ndarray) -> None:
        self.pixels = mask.shape
        self.shape = tuple(-(-side // _CELL_PX) for side in mask.shape)
        self.row, self.column = np.nonzero(mask)
        self.cell = self.row // _CELL_PX * self.shape[1] + self.column // _CELL_PX

    def sums(self, values: np.ndarray) -> np.ndarray:
        cells = np.bincount(self.cell, values, self.shape[0] * self.shape[1]).reshape(self.shape)
        return ndimage.gaussian_filter(cells, _NEIGHBOURHOOD_CELLS, mode="constant")

    def scatter(
        self, miss: np.ndarray, expected: np.ndarray, doubt: np.ndarray | float = 0
    ) -> np.ndarray:
        """The variance of `miss` over `expected` counts, less shot noise.

        Absolute values, clipped, keep a few spots from passing for scatter.
        `doubt` is added as counts that missed wholly, so that a few pixels prove little.
        """
        total = self.sums(expected) + doubt + 1e-9
        typical = (self.sums(np.minimum(np.abs(miss), expected)) + doubt) / total
        shot = self.sums(np.sqrt(expected)) / total
        return np.maximum(np.pi / 2 * typical**2 - 1.3 * shot**2, 0)

    def at_scanned(self, cells: np.ndarray) -> np.ndarray:
        return cells.ravel()[self.cell]

    def everywhere(self, cells: np.ndarray) -> np.ndarray:
        pixels = cells.astype(np.float32).repeat(_CELL_PX, 0).repeat(_CELL_PX, 1)
        return ndimage.uniform_filter(pixels, _CELL_PX + 1)[: self.pixels[0], : self.pixels[1]]


def _speckle(near: _Neighbourhoods, counts: np.ndarray, dwells: np.ndarray) -> np.ndarray:
    """The most speckle that there can be: it would part neighbours in every direction."""
    counts, dwells = (np.pad(plane.astype(float), 2) for plane in (counts, dwells))
    here = near.row + 2, near.column + 2
    doubt = 0.01 * near.sums(counts[here]) + 1e-3
    least = np.full(near.shape, np.inf)
    for down, across in _LAGS:
        there = here[0] + down, here[1] + across
        shorter = np.minimum(dwells[here], dwells[there])
        first, second = (
            counts[at] * shorter / np.maximum(dwells[at], 1e-300) for at in (here, there)
        )
        scatter = near.scatter((first - second) / np.sqrt(2), (first + second) / 2, doubt)
        least = np.minimum(least, scatter)
    return least


def _chance_beyond(
    sigmas: float, counts: np.ndarray, expected: np.ndarray, speckle: np.ndarray | float
) -> np.ndarray:
    """A soft step at `sigmas` from `expected`, measured by the negative binomial's deviance."""
    shape, miss = 1 / (speckle + 1e-5), counts - expected
    gained = special.xlog1py(counts, np.maximum(shape * miss / (expected * (counts + shape)), -1))
    deviance = 2 * (gained - shape * np.log1p(miss / (expected + shape)))
    return np.clip((np.sqrt(np.maximum(deviance, 0)) - sigmas) + 0.5, 0, 1)


def _amended(
    counts: np.ndarray, dwells: np.ndarray, rate: np.ndarray, std: np.ndarray
) -> np.ndarray:
    mask = dwells > 0
    near, seen, time = _Neighbourhoods(mask), counts[mask].astype(float), dwells[mask]
    expected = rate[mask] * time + 1e-3
    miss = seen - expected
    scatter = near.scatter(miss, expected)
    amended = np.stack(
        [rate, np.maximum(std, _TEXTURE_SHARE * rate * near.everywhere(scatter**0.5))]
    )
    notable = _chance_beyond(_NOTABLE_SIGMAS, seen, expected, 0)
    if not (_chance_beyond(_CLEAR_SIGMAS, seen, expected, 0).any() or scatter.any()):
        return amended
    speckle = near.at_scanned(np.minimum(scatter, _speckle(near, counts, dwells)))
    # What is left of the scatter runs along some direction, and so is the scene's own.
    detail = np.maximum(near.at_scanned(scatter) - 4 * speckle, 0)
    kept = np.maximum(
        _chance_beyond(_CLEAR_SIGMAS, seen, expected, speckle),
        detail / (detail + speckle + 1 / expected),
    )
    overruled = np.maximum(amended[1, mask] * time, notable * np.abs(miss) / 1.5)
    variance = (1 - kept) ** 2 * overruled**2 + kept * (2 - kept) * (seen + 1 + speckle * seen**2)
    amended[0, mask] += kept * miss / time
    amended[1, mask] = np.sqrt(variance) / time
    return amended.clip(0)

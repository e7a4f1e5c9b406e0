"""The delay between two channels, from the photons that they counted in the same places."""

import numpy as np
from scipy import ndimage, sparse

from pimae.reconstruction.depth.arrivals import Arrivals
from pimae.reconstruction.depth.histograms import block_summer

_MOST_PAIRS = 2e7
_MOST_LAGS = 2**20
_LEAST_STDS = 7


def _lags(first: Arrivals, second: Arrivals, side_px: int, step_ps: float) -> np.ndarray:
    """The histogram of second's times less first's, over pairs of photons in one block.

    Its middle is no difference, as each is counted from its own window's start.
    """
    summer = block_summer(first.dwells.shape, side_px)[0]
    steps = int(max(first.window.span_ps, second.window.span_ps) / step_ps) + 2

    def in_blocks(arrivals: Arrivals) -> sparse.csr_array:
        places = arrivals.photons.pixel, np.rint(arrivals.photons.time_ps / step_ps).astype(int)
        return summer @ sparse.csr_array((arrivals.without_loss, places), (summer.shape[1], steps))

    early, late = in_blocks(first), in_blocks(second)
    pairs = np.diff(early.indptr).astype(float) * np.diff(late.indptr)
    some = slice(None, None, int(pairs.sum() / _MOST_PAIRS) + 1)
    both = (early[some].T @ late[some]).tocoo()
    return np.bincount(both.col - both.row + steps, both.data, 2 * steps + 1)


def find_delay_ps(first: Arrivals, second: Arrivals, period_ps: float | None) -> float | None:
    """How much later the second channel sees the same surfaces. None if they share no pulse."""
    width_ps = float(np.hypot(first.response.sigma_ps, second.response.sigma_ps))
    tick_ps = first.photons.tick_ps
    span_ps = max(first.window.span_ps, second.window.span_ps)
    step_ps = max(1, int(width_ps / 3 / tick_ps), int(span_ps / _MOST_LAGS / tick_ps)) * tick_ps
    width = max(width_ps / step_ps, 0.7)
    for side_px in (1, round(4 * first.spacing_px), round(32 * first.spacing_px)):
        lags = _lags(first, second, side_px, step_ps)
        narrow, broad = (ndimage.gaussian_filter1d(lags, k * width) for k in (1, 5))
        top = int((excess := narrow - broad).argmax())
        noise = np.sqrt((broad[top] + 1) / (3.5 * width))
        if excess[top] > _LEAST_STDS * noise and 0 < top < len(lags) - 1:
            before, at, after = narrow[top - 1 : top + 2]
            vertex = (after - before) / (2 * at - before - after + 1e-9) / 2
            lag = top - len(lags) // 2 + np.clip(vertex, -1, 1)
            delay_ps = float(lag * step_ps + second.window.start_ps - first.window.start_ps)
            return (delay_ps + period_ps / 2) % period_ps - period_ps / 2 if period_ps else delay_ps
    return None

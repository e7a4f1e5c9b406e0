"""From the share and dwell that each place should get to the pixels of one pass."""

import numpy as np
from scipy import ndimage

from pimae.scanpatterns.auto.forecast import Choice
from pimae.scanpatterns.routes import route, to_and_fro
from pimae.scanpatterns.spread import fill_voids, spread_picks

_EXPLORING_SHARE = 0.1
_WIDEN_PX, _SOFTEN_PX = 3, 1.0
_NEARLY_ALL = 0.8  # of the rows; to skip the few others would leave stripes and save little
_SPREAD = 0.3  # of the mean distance between scanned pixels
_LEAST_WANTED = 0.3  # of the typical time; pixels that want less wait for a later pass


def stepped_pass(
    choice: Choice, part: float, worth: np.ndarray, scanned: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """That `part` of a pass, as pixels and dwells. Those of most `worth` come first."""
    share = choice.share * part
    chosen, free = share >= 1, (share > 0) & (share < 1)
    count = max(round(share[free].sum()), int(not chosen.any()))
    # Some picks go to the largest gaps, where a small object may hide unsuspected.
    exploring = 0 if scanned.all() else round(_EXPLORING_SHARE * (count + chosen.sum()))
    if np.ptp(share) == 0 and (~scanned).sum() >= count:
        exploring = count
    radius = _SPREAD * np.sqrt(share.size / (scanned.sum() + count))
    score = worth * (1 + 0.01 * rng.random(share.shape))
    chosen |= spread_picks(score, free, count - exploring, radius)
    chosen |= fill_voids(scanned | chosen, exploring, rng)
    pixels = route(chosen)
    dwell_s = np.where(choice.share > 0, choice.dwell_s, _typical(choice.dwell_s, choice.share))
    return pixels, dwell_s[tuple(pixels.T)]


def flying_pass(
    choice: Choice, part: float, exposure_s: np.ndarray, turn_s: float
) -> tuple[np.ndarray, np.ndarray]:
    """Lines over what wants time, in that `part` of the rows. Short gaps are flown through."""
    # Widened, as an edge is only as well known as its worse side.
    wanted_s = ndimage.gaussian_filter(
        ndimage.maximum_filter(choice.share * choice.dwell_s, _WIDEN_PX), _SOFTEN_PX
    )
    dwell_s = _typical(choice.dwell_s, wanted_s)
    chosen = wanted_s >= _LEAST_WANTED * _typical(wanted_s, wanted_s)
    gap_px = int(np.clip(2 * turn_s / dwell_s, 3, chosen.shape[1])) | 1
    chosen = ndimage.grey_closing(np.pad(chosen, ((0, 0), (gap_px,) * 2)), (1, gap_px))
    chosen = chosen[:, gap_px:-gap_px]

    had_s = (exposure_s * chosen).sum(1) / np.maximum(chosen.sum(1), 1)
    share = part * _typical(choice.share, wanted_s)
    count = max(1, round(chosen.any(1).sum() * (1 if share > _NEARLY_ALL else share)))
    rows = emptiest_rows(had_s / dwell_s, chosen.any(1), count)
    unseen = (exposure_s == 0).mean(1) > 0.5
    exploring = emptiest_rows(rows | ~unseen, unseen & ~rows, round(_EXPLORING_SHARE * count))
    chosen = chosen & rows[:, None] | exploring[:, None]

    lines, count = ndimage.label(chosen, [[0, 0, 0], [1, 1, 1], [0, 0, 0]])
    line_s = ndimage.mean(wanted_s, lines, np.arange(1, count + 1))
    line_s = np.maximum(line_s / _typical(line_s, line_s), _LEAST_WANTED) * dwell_s
    pixels = to_and_fro(chosen)
    return pixels, line_s[lines[tuple(pixels.T)] - 1]


def emptiest_rows(had: np.ndarray, free: np.ndarray, count: int) -> np.ndarray:
    """`count` of the `free` rows, each where least has been looked at nearby."""
    if not 0 < count < free.sum():
        return free & (count > 0)
    index, chosen = np.arange(len(had)), np.zeros(len(had), bool)
    width = 0.5 * free.sum() / (count + np.count_nonzero(had[free])) + 0.3
    crowding = ndimage.gaussian_filter1d(had.astype(float), width) * np.sqrt(2 * np.pi) * width
    for _ in range(count):
        chosen[row := np.where(free & ~chosen, crowding, np.inf).argmin()] = True
        for image in (row, -1 - row, 2 * len(had) - 1 - row):  # mirrored, or the edges would win
            crowding += np.exp(-0.5 * ((index - image) / width) ** 2)
    return chosen


def _typical(values: np.ndarray, weights: np.ndarray) -> float:
    return float((values * weights).sum() / weights.sum())

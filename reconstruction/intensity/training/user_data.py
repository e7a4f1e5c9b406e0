"""Training examples from the user's own pictures and scans."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from pimae.core.frame import Frame
from pimae.reconstruction.intensity.training.examples import (
    Batch,
    Example,
    Scene,
    lit_target,
    photograph,
)
from pimae.reconstruction.intensity.training.masks import training_mask


class Measured(NamedTuple):
    frame: Frame
    contrast: float
    """Of its speckle."""


Item = np.ndarray | Measured
"""A clean picture, or a measurement."""
_MOST_TRIALS, _DRAWS_A_TRIAL = 24, 8
_CROP_PX = 64
_SMALLEST_PX = 32
_DENSE_SHARE = 0.6


def _window(
    rng: np.random.Generator, shape: tuple[int, ...], around: Sequence[int]
) -> tuple[slice, slice]:
    """A crop that holds the pixel `around`. It starts on an even pixel, as patches do."""
    top, left = (
        int(np.clip(at - rng.integers(_CROP_PX - 1), 0, max(0, side - _CROP_PX + 1))) // 2 * 2
        for at, side in zip(around, shape, strict=True)
    )
    return _square(top, left)


def _square(top: int, left: int) -> tuple[slice, slice]:
    return slice(top, top + _CROP_PX), slice(left, left + _CROP_PX)


def _from_picture(rng: np.random.Generator, part: np.ndarray) -> Scene:
    crop = part.astype(float)
    crop /= crop.max() or 1
    if np.median(crop) > 0.05:
        return photograph(crop)
    lacking = np.maximum(_SMALLEST_PX - np.array(crop.shape), 0)
    before = rng.integers(lacking + 1)
    return lit_target(rng, np.pad(crop, np.c_[before, lacking - before]))


def _from_scan(rng: np.random.Generator, part: Frame, contrast: float) -> Example:
    """Without truth: hide some scanned pixels, and some photons of the others, and predict those.

    Photons that are dealt at random into two piles make two independent measurements. Their
    speckle is independent too if each pixel's odds are drawn from the beta distribution.
    """
    counts, mask, dwells = part.counts.astype(np.int64), part.mask, part.dwells
    if mask.mean() <= _DENSE_SHARE:
        blocks = rng.random((_CROP_PX // 2, _CROP_PX // 2)) > 0.2
        shown = mask & blocks.repeat(2, 0).repeat(2, 1)[: mask.shape[0], : mask.shape[1]]
    elif rng.random() < 0.5:
        rate = part.counts_per_dwell
        shown = mask & training_mask(rng, np.sqrt(rate / max(rate.mean(), 1e-3)))
    else:
        shown = mask
    share, grains = rng.uniform(0.6, 0.85), 1 / (contrast**2 + 1e-9)
    kept = rng.binomial(counts, rng.beta(share * grains, (1 - share) * grains, counts.shape))
    odds, time = share / (1 - share), np.where(mask, dwells, 1)
    target = np.where(shown, (counts - kept) * odds, counts * share)
    noise = np.where(shown, odds, np.where(mask, share, np.inf))
    noise *= 1 + contrast**2 * time * counts.sum() / dwells.sum()
    rougher = np.full((1, 1), contrast / np.sqrt(share))
    return Example(kept * shown, dwells * shown, target / time, noise / time, rougher)


def _usable(item: Item) -> np.ndarray:
    return item.frame.mask if isinstance(item, Measured) else np.broadcast_to(True, item.shape)


def _cropped(item: Item, window: tuple[slice, slice]) -> Item:
    if isinstance(item, Measured):
        return Measured(item.frame.cropped(window), item.contrast)
    return item[window]


def _example(rng: np.random.Generator, part: Item) -> Any:
    return _from_scan(rng, *part) if isinstance(part, Measured) else _from_picture(rng, part)


@dataclass
class UserData:
    items: Sequence[Item]

    def __post_init__(self) -> None:
        self._scanned = {
            n: np.flatnonzero(item.frame.mask)
            for n, item in enumerate(self.items)
            if isinstance(item, Measured)
        }

    def batch(self, rng: np.random.Generator, size: int, progress: float) -> Batch:
        groups = defaultdict(list)
        for index in rng.integers(len(self.items), size=size).tolist():
            item = self.items[index]
            shape = _usable(item).shape
            pixel = rng.choice(self._scanned.get(index, shape[0] * shape[1]))
            example = _example(rng, _cropped(item, _window(rng, shape, divmod(pixel, shape[1]))))
            groups[type(example), example[0].shape].append(example)
        return list(groups.values())

    def trials(self, rng: np.random.Generator) -> Batch:
        """For each of a few crops that do not overlap, several examples."""
        places = [
            (item, window)
            for item in self.items
            for corner in product(*(range(0, side, _CROP_PX) for side in _usable(item).shape))
            if _usable(item)[window := _square(*corner)].any()
        ]
        parts = (_cropped(*places[n]) for n in rng.permutation(len(places))[:_MOST_TRIALS])
        return [[_example(rng, part) for _ in range(_DRAWS_A_TRIAL)] for part in parts]


def split(items: Sequence[Item], validation_share: float, seed: int) -> tuple[UserData, UserData]:
    """Training and validation data. A single picture or frame is cut in two."""
    if len(items) == 1:
        only = items[0]
        rows = np.nonzero(_usable(only))[0]
        cut = int(np.quantile(rows, 1 - max(validation_share, 0.2)))
        parts = (slice(cut + 1), slice(min(cut + 1, rows.max()), None))
        first, second = (_cropped(only, (part, slice(None))) for part in parts)
        return UserData([first]), UserData([second])
    order = np.random.default_rng(seed).permutation(len(items))
    held = max(1, round(validation_share * len(items)))
    return UserData([items[n] for n in order[held:]]), UserData([items[n] for n in order[:held]])

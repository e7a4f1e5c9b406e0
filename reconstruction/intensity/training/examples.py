"""Training examples for the intensity model. Workers make them; the device scans the scenes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pimae.reconstruction.intensity.training.photographs import Photographs
from pimae.reconstruction.learning.prefetch import DrawBatch
from pimae.sim import random_scenes
from pimae.sim.fine_detail import with_fine_detail
from pimae.sim.random_scenes import log_uniform
from pimae.sim.textures import patterned_wall, periodic

MOVIES_PER_SCENE = 4
_TARGET_PX, _SCENE_PX = 32, 64


class Scene(NamedTuple):
    light: np.ndarray
    """A clean picture, with values of about 1."""
    lit: bool = False
    """A test target on a dark field, whose outline matters more than its shades."""


class Example(NamedTuple):
    """Part of a measurement, and the rest of it as the target."""

    counts: np.ndarray
    dwells: np.ndarray
    target: np.ndarray
    """Counts in one dwell."""
    noise: np.ndarray
    """The target's variance over its mean; infinite where it is unknown."""
    contrast: np.ndarray
    """The speckle's in `counts`, as one pixel."""

    @property
    def mask(self) -> np.ndarray:
        return self.dwells > 0


Group = Sequence[Scene] | Sequence[Example]
"""All of one size."""
Batch = Sequence[Group]


def photograph(picture: np.ndarray) -> Scene:
    return Scene(picture / max(picture.mean(), 1e-9))


def lit_target(rng: np.random.Generator, picture: np.ndarray) -> Scene:
    return Scene(2 * (picture + log_uniform(rng, 0.003, 0.15)), lit=True)


def _detailed(rng: np.random.Generator, picture: np.ndarray, chance: float) -> Scene:
    return photograph(with_fine_detail(rng, picture) if rng.random() < chance else picture)


def _before_darkness(rng: np.random.Generator, picture: np.ndarray) -> np.ndarray:
    """Objects that wear `picture`, with only stray light between them."""
    cover = random_scenes.plain_shapes(rng, len(picture))
    return cover * (picture / picture.mean() + rng.uniform(0, 2)) + log_uniform(rng, 0.005, 0.2)


def _dead_leaves(rng: np.random.Generator, photographs: Photographs) -> np.ndarray:
    """With periodic and photographed textures, after Achddou et al. (arXiv 2504.10201)."""
    photographed = np.log(photographs.crop(rng, _SCENE_PX) + 0.02).repeat(2, 0).repeat(2, 1)
    woven = log_uniform(rng, 0.1, 0.7) * periodic(rng, 2 * _SCENE_PX, 5)
    prints = np.stack([photographed - photographed.mean(), woven])
    return random_scenes.cluttered(rng, _SCENE_PX, prints)


def generated_scene(rng: np.random.Generator, photographs: Photographs) -> Scene:
    kind = rng.random()
    if kind < 0.05:
        return lit_target(rng, random_scenes.target(rng, _SCENE_PX))
    if kind < 0.13:
        return _detailed(rng, random_scenes.empty(rng, _SCENE_PX), 0.55)
    if kind < 0.2:
        return photograph(patterned_wall(rng, _SCENE_PX))
    picture = _dead_leaves(rng, photographs) if kind < 0.45 else photographs.crop(rng, _SCENE_PX)
    return _detailed(rng, _before_darkness(rng, picture) if rng.random() < 0.08 else picture, 0.03)


def generated_batch(
    photographs: Photographs, rng: np.random.Generator, size: int, progress: float
) -> Batch:
    """Small frames, most of them test targets, and `size` large scenes with twice their pixels."""
    large = [generated_scene(rng, photographs) for _ in range(size)]
    small = [
        lit_target(rng, random_scenes.target(rng, _TARGET_PX, cut_out=rng.random() < 0.75))
        for _ in range(2 * size - size // 4)
    ]
    # Other things in small frames too, or the frame's size alone would say "this is a letter".
    for _ in range(size // 4):
        empty = rng.random() < 0.35
        plain = random_scenes.empty(rng, _TARGET_PX) if empty else photographs.crop(rng, _TARGET_PX)
        small.append(_detailed(rng, plain, 0.4 * empty))
    return small, large


def movie_batch(
    photographs: Photographs,
    stills: DrawBatch | None,
    rng: np.random.Generator,
    size: int,
    progress: float,
) -> Batch:
    """The user's `stills`, if any; and last, scenes for `size` movies to cut to."""
    scenes = [generated_scene(rng, photographs) for _ in range(-(-size // MOVIES_PER_SCENE))]
    return [*(stills(rng, size, progress) if stills else ()), scenes]

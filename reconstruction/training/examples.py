"""Training examples for the intensity model: clean pictures, seen through a photon counter."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pimae.reconstruction.training.masks import training_mask
from pimae.sim import random_scenes
from pimae.sim.random_scenes import log_uniform

FINISHING_SHARE = 0.775


class Example(NamedTuple):
    counts: np.ndarray
    mask: np.ndarray
    target: np.ndarray
    """Expected counts, or measured ones where there is no truth."""
    noise: np.ndarray
    """The target's variance over its mean: 0 for a clean one, infinite where it is unknown."""
    crisp: float = 0.0
    """1 to grade absolute errors too, which favours a sharp edge over a hedged one."""


Batch = Sequence[Sequence[Example]]
"""Groups of examples; those in one group have one size."""


def measured(
    rng: np.random.Generator, rate: np.ndarray, speckle_shape: float | None = None
) -> Example:
    """Scan a picture of expected counts with a random pattern."""
    seen = rate
    if speckle_shape:
        floor = rate.min()  # background light has no speckle
        seen = floor + (rate - floor) * rng.gamma(speckle_shape, 1 / speckle_shape, rate.shape)
    counts = rng.poisson(seen)
    mask = training_mask(rng, np.sqrt(counts / max(counts.mean(), 1e-3)))
    return Example(counts * mask, mask, rate, np.zeros(rate.shape))


def photons(rng: np.random.Generator) -> float:
    """Mostly what benches see, and sometimes either extreme."""
    return log_uniform(rng, 4, 1500) if rng.random() < 0.8 else log_uniform(rng, 0.2, 2e5)


def photograph(rng: np.random.Generator, picture: np.ndarray) -> Example:
    rate = picture / max(picture.mean(), 1e-9) * photons(rng)
    return measured(rng, rate, log_uniform(rng, 3, 40) if rng.random() < 0.15 else None)


def lit_target(rng: np.random.Generator, picture: np.ndarray) -> Example:
    rate = (picture + log_uniform(rng, 0.003, 0.15)) * 2 * photons(rng)
    return measured(rng, rate, log_uniform(rng, 3, 40) if rng.random() < 0.85 else None)


def generated_batch(rng: np.random.Generator, size: int, progress: float) -> Batch:
    """`size` small targets of 32x32, and half as many scenes of 64x64.

    Shapes take longer to learn than textures, so the end of the training adds more targets.
    """
    small = [lit_target(rng, random_scenes.target(rng, 32)) for _ in range(size)]
    if progress >= FINISHING_SHARE:
        cut_outs = [lit_target(rng, random_scenes.target(rng, 32, True)) for _ in range(3 * size)]
        small = [example._replace(crisp=1.0) for example in cut_outs + small]
    large: list[Example] = []
    while len(large) < max(1, size // 2):
        kind = rng.random()
        if kind < 0.2:
            large.append(lit_target(rng, random_scenes.target(rng, 64)))
        elif kind < 0.27:
            large.append(photograph(rng, random_scenes.empty(rng, 64)))
        else:  # making a scene costs more than learning from it, so each serves twice
            scene = random_scenes.cluttered(rng, 64)
            large += [
                photograph(rng, scene),
                photograph(rng, scene.T[::-1] ** rng.uniform(0.7, 1.8)),
            ]
    # Clutter in small frames too, or the frame's size alone would say "this is a letter".
    small[-1] = photograph(rng, large[0].target[:32, :32])
    return small, large[: max(1, size // 2)]

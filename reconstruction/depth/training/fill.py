"""Examples and loss for the depth model."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pimae.reconstruction.depth.network import DepthInputs, DepthModel, depth_inputs, mean_deviation
from pimae.reconstruction.intensity.training.masks import training_mask
from pimae.sim.depth_scenes import FINE, relief
from pimae.sim.random_scenes import log_uniform

_SIDE_PX = 64


class DepthBatch(NamedTuple):
    inputs: DepthInputs
    truth: Tensor
    """NaN for no surface."""
    early: bool
    """In the first half of the training, the guess need only be on the right side of an edge."""


def _scenes(rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Depth and reflectivity. A scene takes long to make, so it serves again upside down."""
    while True:
        step = rng.choice([1, FINE], p=[0.35, 0.65])
        planes = np.stack(relief(rng, _SIDE_PX * step // FINE)[:2])
        yield planes[:, ::step, ::step]
        yield planes[:, ::-step, ::step]


def _example(
    rng: np.random.Generator, shape: np.ndarray, reflectivity: np.ndarray
) -> tuple[np.ndarray, ...]:
    """What the matched filter would report on that scene, drawn from its statistics."""
    reflectivity = reflectivity / (reflectivity.max() + 1e-9)
    truth = shape * (
        log_uniform(rng, 3, 100) if rng.random() < 0.8 else log_uniform(rng, 0.1, 1000)
    )
    flux = log_uniform(rng, 0.7, 60) if rng.random() < 0.8 else log_uniform(rng, 30, 3000)
    signal = rng.poisson(flux * reflectivity / max(reflectivity.mean(), 0.15))
    background = np.full(truth.shape, flux * log_uniform(rng, 0.0005, 0.05))
    filled = np.nan_to_num(truth)
    photons = np.where(signal > 0, signal + rng.poisson(background), 0)
    photons[photons < 3 * np.sqrt(background)] = 0
    depth = filled + rng.uniform(0.85, 1.3) * rng.standard_normal(truth.shape) / np.sqrt(
        np.maximum(photons, 1)
    )
    # Background passes for a return now and then: beside a surface, or anywhere in the period.
    stray = (photons == 0) & (rng.random(truth.shape) < np.minimum(background, 0.02))
    stray &= np.roll(photons, rng.integers(-4, 5, 2), (0, 1)) > 0
    depth[stray] = rng.choice(depth[photons > 0], stray.sum()) if stray.any() else 0
    wild = (photons < 6) & (rng.random(truth.shape) < log_uniform(rng, 1e-4, 5e-3))
    depth[wild] += rng.normal(0, log_uniform(rng, 5, 200), wild.sum())
    photons = np.where(stray, 1, np.where(wild, rng.integers(1, 5, truth.shape), photons))
    mask = training_mask(rng, filled / (filled.std() + 1e-6))
    return depth, photons, mask, background, truth


def depth_batch(rng: np.random.Generator, size: int, progress: float) -> DepthBatch:
    examples = [_example(rng, *scene) for scene in islice(_scenes(rng), size)]
    *planes, truth = map(np.stack, zip(*examples, strict=True))
    truths = torch.from_numpy(truth.astype(np.float32))[:, None]
    return DepthBatch(depth_inputs(*planes), truths, progress < 0.5)


def _wrong_side(inputs: DepthInputs, guess: Tensor, truth: Tensor, surface: Tensor) -> Tensor:
    """The cross-entropy of choosing the nearby returns that lie on the pixel's own surface.

    It teaches edges far sooner than the absolute error does, but leaves slopes in terraces.
    """
    near = inputs.at_neighbours(inputs.depth)
    step = mean_deviation(near, inputs.neighbour_distance_px / 2) + 0.05
    chosen = (-2 * (near - guess).abs() / step).log_softmax(1)
    right = -6 * (near - truth).abs() / step
    surprise = -(chosen + right - right.amax(1, keepdim=True)).logsumexp(1, keepdim=True)
    weight = step * surface
    return ((surprise * weight).sum((1, 2, 3)) / (weight.sum((1, 2, 3)) + 1)).mean()


class DepthLoss(nn.Module):
    """The log of each scene's mean absolute error, so that every scale of scene counts alike."""

    def __init__(self, model: DepthModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: DepthBatch) -> Tensor:
        device = next(self.parameters()).device
        truth = batch.truth.to(device)
        inputs = DepthInputs(*(plane.to(device) for plane in batch.inputs))
        estimate = self.model(inputs)
        surface = truth.isfinite().float()
        share = surface / surface.sum((1, 2, 3), keepdim=True).clamp(min=1)
        truth = truth.nan_to_num()

        def log_error(depth: Tensor) -> Tensor:
            return (((depth - truth).abs() * share).sum((1, 2, 3)) + 0.02).log().mean()

        miss = (estimate.depth.detach() - truth) * torch.exp(-estimate.log_std)
        surprise = F.huber_loss(miss, torch.zeros_like(miss), reduction="none", delta=3.0)
        error_bars = ((estimate.log_std + surprise.clamp(max=100)) * share).sum((1, 2, 3)).mean()
        presence = F.binary_cross_entropy_with_logits(estimate.surface_logit, surface)
        if batch.early and self.training:
            guess = 3 * _wrong_side(inputs, estimate.guess, truth, surface)
        else:
            guess = 0.3 * log_error(estimate.guess)
        return log_error(estimate.depth) + guess + 0.1 * error_bars + 2 * presence

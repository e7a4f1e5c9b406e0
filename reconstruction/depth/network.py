"""PI-MAE for depth. Lengths are in pulse widths, so one model serves any instrument."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor, nn
from torch.nn import functional as F

from pimae.reconstruction.intensity.autoencoder import Architecture, PiMae
from pimae.reconstruction.intensity.smooth_fills import FILL_COUNT, local_mean, smooth_fills

NEIGHBOURS = 12


class DepthInputs(NamedTuple):
    """Each (batch, 1, height, width), but for the last two, which have NEIGHBOURS channels."""

    depth: Tensor
    photons: Tensor
    """How many photons gave `depth`; zero where the pixel had no return."""
    mask: Tensor
    background: Tensor
    """Stray photons expected among `photons`."""
    neighbour_index: Tensor
    neighbour_distance_px: Tensor

    def at_neighbours(self, plane: Tensor) -> Tensor:
        index = self.neighbour_index
        return plane.flatten(1).gather(1, index.flatten(1)).view(index.shape)


class DepthEstimate(NamedTuple):
    depth: Tensor
    guess: Tensor
    """The network's own depth, before it is drawn to the measured surface that agrees."""
    log_std: Tensor
    surface_logit: Tensor


def depth_inputs(
    depth: np.ndarray, photons: np.ndarray, mask: np.ndarray, background: np.ndarray
) -> DepthInputs:
    """From arrays (batch, height, width). Adds each pixel's nearest pixels with a return."""
    batch, height, width = mask.shape
    index = np.zeros((batch, height * width, NEIGHBOURS), np.int64)
    distance = np.full(index.shape, 1e3, np.float32)
    everywhere = np.indices((height, width)).reshape(2, -1).T
    for frame in range(batch):
        found = np.flatnonzero(photons[frame] * mask[frame])
        if count := min(NEIGHBOURS, len(found)):
            gap, nearest = KDTree(everywhere[found]).query(everywhere, range(1, count + 1))
            index[frame, :, :count], distance[frame, :, :count] = found[nearest], gap
    planes = [np.where(photons > 0, depth, 0) * mask, photons * mask, mask, background * mask]
    return DepthInputs(
        *(torch.from_numpy(plane.astype(np.float32))[:, None] for plane in planes),
        *(
            torch.from_numpy(np.ascontiguousarray(near.transpose(0, 2, 1))).unflatten(
                2, (height, width)
            )
            for near in (index, distance)
        ),
    )


def mean_deviation(near_depth: Tensor, distance: Tensor) -> Tensor:
    """Of each pixel's nearby returns. Their weights fall by e with each unit of `distance`."""
    closeness = torch.softmax(-distance, 1)
    mean = (closeness * near_depth).sum(1, keepdim=True)
    return (closeness * (near_depth - mean).abs()).sum(1, keepdim=True)


class DepthModel(nn.Module):
    """Guesses the depth, then averages the nearby returns that agree with the guess.

    Averaging on one side of an edge only is what keeps the edge sharp.
    """

    kind = "depth"

    def __init__(self, size: Architecture) -> None:
        super().__init__()
        self.size = size
        self.autoencoder = PiMae(size, 5, context_channels=3 * FILL_COUNT + 4, outputs=7)

    def forward(self, inputs: DepthInputs) -> DepthEstimate:
        depth, photons, mask, background, _, distance_px = inputs
        found = (photons > 0).float()
        weight = photons / (photons + 3)
        centre = local_mean(depth, weight)
        spread = local_mean((depth - centre).abs(), weight) + 0.05
        relative = torch.asinh((depth - centre) / spread) * found
        fills, support = smooth_fills(relative, weight, prior=0.0)
        near_depth, near_weight = inputs.at_neighbours(depth), inputs.at_neighbours(weight)
        nearest = torch.asinh((near_depth[:, :1] - centre) / spread)
        roughness = mean_deviation(near_depth, distance_px) + 0.01
        smooth = centre + spread * torch.sinh(fills[:, 1:2])
        measured = [
            relative,
            found,
            photons.log1p() / 2,
            torch.asinh(depth - smooth) * found / 2,
            (background + 0.01).log() / 3,
        ]
        # The fills' differences show fine relief that is lost beside a tall edge.
        finer = torch.asinh((fills - fills.roll(1, 1)) * spread)
        context = [fills, finer, 2 * support - 1, nearest, spread.log() / 2, roughness.log() / 2]
        context.append(distance_px[:, :1].clamp(max=40).log1p() - 1)
        outputs = self.autoencoder(torch.cat(measured, 1), torch.cat(context, 1), mask)
        change, sharpness, reach, trust, nudge, log_std, surface = outputs.split(1, 1)

        guess = centre + spread * torch.sinh((fills[:, :1] + change).clamp(-8, 8))
        tolerance = (roughness + 0.1 * spread) * torch.exp(sharpness.clamp(-4, 4))
        disagreement = (near_depth - guess) / tolerance
        score = (near_weight + 1e-6).log() - torch.sqrt(1 + disagreement**2) * 2
        score = score - distance_px * F.softplus(2 * reach)
        agreed = (torch.softmax(score, 1) * near_depth).sum(1, keepdim=True)
        blended = torch.lerp(guess, agreed, torch.sigmoid(2 * trust))
        return DepthEstimate(
            blended + 0.2 * nudge * roughness.clamp(max=3),
            guess,
            (roughness + 0.1 * spread).log() + 2 * log_std.clamp(-4, 4),
            4 * surface + 2,
        )

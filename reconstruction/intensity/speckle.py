"""Estimating the contrast of speckle from a scan.

Speckle roughens every surface alike, while a scene's own texture leaves some of them smooth. A
small network says which contrasts each neighbourhood allows, and its votes are added over the scan.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pimae.reconstruction.intensity.autoencoder import Architecture, PiMae
from pimae.reconstruction.intensity.evidence import squashed
from pimae.reconstruction.intensity.smooth_fills import blur

CONTRASTS = (0, 0.025, 0.05, 0.075, 0.1, 0.13, 0.16, 0.2, 0.25, 0.31, 0.38, 0.47, 0.58)
_BLOCK_PX, _MOST_BLOCKS = 64, 16
_MOST_VOTES = 2 * _BLOCK_PX**2
"""One texture can fill a frame, so more pixels than these make the answer no surer."""
_VOTE_WEIGHT = 0.05
_LAGS = ((0, 1), (1, 0), (1, 1), (1, -1), (1, 2), (2, 1), (1, -2), (2, -1))
_FEWEST_PAIRS = 30
_DIFFERENCES = (((1, -1), (0, 0)), ((1, 0), (-1, 0)), ((1, -1), (-1, 1)))
"""Across, down, and the one that no straight edge along either shows in."""


class SpeckleModel(nn.Module):
    kind = "speckle"

    def __init__(self, size: Architecture) -> None:
        super().__init__()
        self.size = size
        self.autoencoder = PiMae(size, 3, 2 * len(_DIFFERENCES) + 2, len(CONTRASTS))
        self.prior = nn.Parameter(torch.zeros(len(CONTRASTS)))

    def forward(self, counts: Tensor, dwells: Tensor) -> Tensor:
        """The log-likelihood of each of `CONTRASTS` by each pixel, but for a constant."""
        mask = (dwells > 0).float()
        root = (counts / dwells.clamp(min=1e-12)).sqrt()
        near = blur(blur(torch.cat([root, mask, counts], 1), 1), 1)
        near = near + 0.02 * blur(near, 2) + 1e-6
        usual, shot = near[:, :1] / near[:, 1:2], (near[:, 2:] / near[:, 1:2] + 0.5).rsqrt()
        kernels = counts.new_tensor(_DIFFERENCES)[:, None]
        gaps, pairs = (
            F.conv2d(F.pad(plane, (0, 1, 0, 1)), kernel)
            for plane, kernel in ((root, kernels), (1 - mask, kernels.abs()))
        )
        whole = F.pad((pairs < 0.5).float()[..., :-1, :-1], (0, 1, 0, 1))
        scale = usual * (shot + 0.03)
        excess = squashed(4 * (root - usual) / scale)
        measured = [excess, excess.abs(), shot.log() / 2 + 1]
        context = [squashed(2 * gaps.abs() / scale) * whole, whole, near[:, 1:2], measured[2]]
        votes = self.autoencoder(torch.cat(measured, 1), torch.cat(context, 1), mask)
        return _VOTE_WEIGHT * votes * mask

    @torch.no_grad()
    def contrast(self, counts: np.ndarray, dwells: np.ndarray, stated: float | None) -> float:
        """Of one frame. A `stated` one holds unless the scan plainly has less.

        Many passes average speckle away.
        """
        if stated == 0:
            return 0.0
        blocks = _blocks(np.stack([counts, dwells], dtype=np.float32))
        counted, exposed = torch.from_numpy(blocks).to(self.prior.device).split(1, 1)
        votes = self(counted, exposed).sum((0, 2, 3)) * min(
            1, _MOST_VOTES / int((exposed > 0).sum())
        )
        chances = (votes + self.prior).softmax(0).cpu().numpy()
        if stated and chances[np.array(CONTRASTS) >= min(0.7 * stated, 0.5)].sum() > 0.01:
            return stated
        return min(float(chances @ CONTRASTS), _most_contrast(blocks))


def _most_contrast(blocks: np.ndarray) -> float:
    """Speckle parts neighbours in every direction, but stripes and grids do not."""
    most, (height, width) = 1.0, blocks.shape[2:]
    padded = np.pad(blocks, ((0, 0), (0, 0), (0, 2), (2, 2))).swapaxes(0, 1)
    for down, across in _LAGS:
        here, there = padded[..., :height, 2:-2], padded[..., down:, 2 + across :]
        there = there[..., :height, :width]
        both = (here[1] > 0) & (there[1] > 0)
        shorter = np.minimum(here[1], there[1])[both].astype(float)
        first, second = (each[0][both] * shorter / each[1][both] for each in (here, there))
        if np.count_nonzero(products := 2 * first * second) >= _FEWEST_PAIRS:
            excess = (first - second) ** 2 - first - second
            highest = excess.sum() + 3 * np.sqrt(np.sum((excess - excess.mean()) ** 2))
            most = min(most, max(highest, 0) / products.sum())
    return float(np.sqrt(most))


def _blocks(planes: np.ndarray) -> np.ndarray:
    """A few blocks, (blocks, 2, height, width), from all over the scanned part of the frame."""
    height, width = (min(side, _BLOCK_PX) for side in planes.shape[1:])
    padded = np.pad(planes, ((0, 0), (0, -planes.shape[1] % height), (0, -planes.shape[2] % width)))
    grid = padded.reshape(2, -1, height, padded.shape[2] // width, width)
    scanned = np.argwhere(grid[1].any((1, 3)))
    row, column = np.random.default_rng(0).permutation(scanned)[:_MOST_BLOCKS].T
    return grid[:, row, :, column]

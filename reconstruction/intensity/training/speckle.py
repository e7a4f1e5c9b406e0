"""The training loss of the model that estimates speckle."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pimae.reconstruction.intensity.speckle import CONTRASTS, SpeckleModel
from pimae.reconstruction.intensity.training.examples import Batch
from pimae.reconstruction.intensity.training.loss import seeded_generator, simulated

_SQUARES = ((8, 0.5), (16, 0.3), (32, 0.15), (64, 0.05))
"""The sides over which votes are added, and their weights. Small ones give many more lessons."""


class SpeckleLoss(nn.Module):
    """Cross-entropy, on the scans that the intensity model trains on."""

    def __init__(self, model: SpeckleModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Batch) -> Tensor:
        device = self.model.prior.device
        generator, losses = seeded_generator(device, self.training), []
        for group in batch:
            counts, dwells, _, contrast = (t.to(device) for t in simulated(generator, group)[0])
            votes, shares = self.model(counts, dwells), _shares(contrast.flatten())[..., None, None]
            for side_px, weight in _SQUARES:
                summed = F.avg_pool2d(votes, min(side_px, votes.shape[2]), divisor_override=1)
                logits = summed + self.model.prior[:, None, None]
                losses.append(weight * F.cross_entropy(logits, shares.expand_as(logits)))
        return torch.stack(losses).sum() / len(batch)


def _shares(contrast: Tensor) -> Tensor:
    """Each contrast, shared between the two of `CONTRASTS` that it lies between."""
    knots = contrast.new_tensor(CONTRASTS)
    passed = ((contrast[:, None] - knots[:-1]) / knots.diff()).clamp(0, 1)
    return -F.pad(F.pad(passed, (1, 0), value=1), (0, 1)).diff()

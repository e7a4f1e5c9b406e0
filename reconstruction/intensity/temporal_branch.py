"""The branch of the intensity model that reads earlier frames."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pimae.reconstruction.intensity.autoencoder import Architecture, PiMae, Residual, entrance
from pimae.reconstruction.intensity.data_step import OUTPUTS
from pimae.reconstruction.intensity.evidence import Evidence, squashed
from pimae.reconstruction.intensity.smooth_fills import blur, smooth_fills

_OFFERS = 3
_CLUES = 19
_BRIGHTEST_AMPLITUDE = 30.0  # the estimate is fed back, and must not run away


class Past(NamedTuple):
    """Earlier frames, in the units of the present one. Nothing is known where the std is 0."""

    rate: Tensor
    """The last estimate, where it was."""
    moved: Tensor
    """The same, where its motion has taken it since."""
    moved_std: Tensor
    recent_counts: Tensor
    """A quickly fading sum that follows the motion."""
    recent_exposure: Tensor
    steady_counts: Tensor
    """A slowly fading sum that stays in place."""
    steady_exposure: Tensor
    speed_px: Tensor
    speed_doubt_px: Tensor

    def compared(self, now: Evidence, start: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The branch's input features, the candidate amplitudes, and where each exists."""
        known = self.moved_std > 0
        still, moved = (_amplitude(rate) for rate in (self.rate, self.moved))
        doubt = self.moved_std / (2 * moved + 0.2)
        # In units of all that should part the new counts from the old estimate.
        scale = (1 + 4 * now.expected * doubt**2).rsqrt()
        sigmas = torch.cat([now.sigmas_from(each) * scale for each in (moved, still)], 1)
        near = blur(blur(blur(torch.cat([torch.log1p(sigmas**2), now.mask], 1), 1), 1), 2)
        news = smooth_fills(now.rate - moved**2, now.weight, prior=0.0)[0] / (2 * moved + 0.5)
        gaps = [
            moved - start,
            still - moved,
            moved - blur(F.pad(moved, (1,) * 4, "replicate"), 1)[:, :, 1:-1, 1:-1],
            now.excess_over(moved),
            news[:, :1],
            news[:, 2:],
        ]
        clues = [
            squashed(sigmas[:, :1]) / 2,
            near[:, :2] / (near[:, 2:] + 0.01) - 0.5,
            (doubt + 1e-3).log() / 2 + 1.5,
            torch.log1p(2 * self.speed_px) / 2,
            torch.log1p(self.speed_doubt_px),
            torch.ones_like(moved),
        ]
        for counts, exposure in (
            (self.recent_counts, self.recent_exposure),
            (self.steady_counts, self.steady_exposure),
        ):
            old = Evidence(counts, exposure, now.level, now.contrast)
            gaps += [old.excess_over(moved), old.fills()[:, :1].sqrt() - moved]
            clues.append(old.strength)
        pooled = Evidence(
            now.counts * now.mask + old.counts, now.exposure + old.exposure, now.level, now.contrast
        )
        return (
            torch.cat([squashed(6 * torch.cat(gaps, 1)), *clues], 1) * known,
            torch.cat([moved, still, _amplitude(pooled.rate)], 1),
            torch.cat([known, known, known & (old.expected > 0.3)], 1),
        )


def _amplitude(rate: Tensor) -> Tensor:
    return rate.sqrt().clamp(max=_BRIGHTEST_AMPLITUDE)


class TemporalBranch(nn.Module):
    """Feeds earlier frames to the autoencoder, and mixes their estimates into its output."""

    def __init__(self, size: Architecture) -> None:
        super().__init__()
        width, self.gain = size.head_width, size.output_gain
        block = partial(Residual, width, size.activation)
        self.read = nn.Sequential(entrance(_CLUES, width), block())
        self.hint = nn.Conv2d(width, width, 1)
        self.merge = nn.Sequential(nn.Conv2d(2 * width, width, 1), block(), block())
        self.output = nn.Conv2d(width, 4 * (OUTPUTS + _OFFERS), 3, padding=1)
        nn.init.zeros_(self.output.weight)

    def forward(
        self,
        autoencoder: PiMae,
        measured: Tensor,
        context: Tensor,
        now: Evidence,
        start: Tensor,
        past: Past,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """A start that is voted among what the past offers, the outputs, and their features."""
        clues, offers, offered = past.compared(now, start)
        clues = autoencoder.padded(clues).contiguous(memory_format=torch.channels_last)
        recalled = self.read(clues)
        alone, features = autoencoder.with_features(
            measured, context, now.mask, self.hint(recalled)
        )
        features = self.merge(torch.cat([features, recalled], 1))
        outputs = F.pixel_shuffle(self.output(features), 2)[..., : start.shape[2], : start.shape[3]]
        extra, votes = (self.gain * outputs.float()).split([OUTPUTS, _OFFERS], 1)
        shares = F.pad((3 * votes - 1).masked_fill(~offered, -100), (0, 0, 0, 0, 1, 0)).softmax(1)
        start = (shares * torch.cat([start, offers], 1)).sum(1, keepdim=True)
        extra = F.pad(extra * offered[:, :1], (0, 0, 0, 0, 0, alone.shape[1] - OUTPUTS))
        return start, alone + extra, features

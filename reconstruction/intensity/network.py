"""PI-MAE for photon counts, unrolled: networks take turns with a step back to the counts.

Tensors are (batch, channels, height, width). Exposure is zero where a pixel was not scanned.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from pimae.reconstruction.intensity.autoencoder import Architecture, PiMae
from pimae.reconstruction.intensity.data_step import OUTPUTS, Estimate, data_step
from pimae.reconstruction.intensity.evidence import Evidence, light_level, squashed, typical_dwells
from pimae.reconstruction.intensity.smooth_fills import FILL_COUNT, smooth_fills
from pimae.reconstruction.intensity.spectral_filters import BLOCKS_PX, filtered
from pimae.reconstruction.intensity.temporal_branch import Past, TemporalBranch

CONTEXT_CHANNELS = 3 * FILL_COUNT + 6


@dataclass(frozen=True)
class Design:
    iterations: tuple[Architecture, ...]
    """The size of the network in each. `--quality fast` stops after the first."""
    filters: bool = True
    """Whether each is offered the counts through spectral filters."""
    remembers: bool = False
    """Whether the first also reads the earlier frames of a movie."""

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Design":
        sizes = tuple(Architecture(**each) for each in fields["iterations"])
        return cls(sizes, fields["filters"], fields["remembers"])

    def blocks_px(self, iteration: int) -> tuple[tuple[int, int], ...]:
        """The first iteration has only the quickest filter."""
        return BLOCKS_PX[: iteration + 1] if self.filters else ()


class Scaled(NamedTuple):
    """A scan as the model takes it, so that one model serves any flux and any dwell."""

    counts: Tensor
    exposure: Tensor
    """Over the exposure that is typical nearby."""
    level: Tensor
    """The counts that are typical nearby, in that exposure."""
    unit: Tensor
    """The counts in one nominal dwell that an estimate of 1 stands for."""

    @classmethod
    def of(cls, counts: Tensor, dwells: Tensor) -> "Scaled":
        typical = typical_dwells(dwells)
        exposure = dwells / typical
        level = light_level(counts, exposure)
        return cls(counts, exposure, level, level / typical)


class IntensityModel(nn.Module):
    kind = "intensity"

    def __init__(self, size: Design) -> None:
        super().__init__()
        self.size = size
        self.iterations = nn.ModuleList()
        for number, each in enumerate(size.iterations):
            filters, later = len(size.blocks_px(number)), number > 0
            context = CONTEXT_CHANNELS + 2 * later + 2 * filters
            self.iterations.append(PiMae(each, 1 + later, context, OUTPUTS + filters))
        self.handovers = nn.ModuleList(
            nn.Conv2d(before.head_width, after.head_width, 1)
            for before, after in pairwise(size.iterations)
        )
        self.recall = TemporalBranch(size.iterations[0]) if size.remembers else None

    def forward(
        self,
        counts: Tensor,
        exposure: Tensor,
        level: Tensor,
        contrast: Tensor,
        past: Past | None = None,
        iterations: int | None = None,
    ) -> list[Estimate]:
        """The estimate after each iteration, or after each of the first `iterations`.

        The first three arguments are those of `Scaled`, and `contrast` is the speckle's.
        """
        now = Evidence(counts, exposure, level, contrast)
        inputs = _Inputs.of(now)
        estimates: list[Estimate] = []
        features = None
        for number, autoencoder in enumerate(self.iterations[:iterations]):
            assert isinstance(autoencoder, PiMae)
            measured, context, start = [2 * (inputs.calmed - 1)], [inputs.context], inputs.fill
            pilot = None
            if estimates:
                start, log_std = estimates[-1]
                pilot = start.detach().clamp(min=0)
                measured.append(squashed((inputs.calmed - pilot) / inputs.scale))
                context += [2 * (start - 1), log_std.detach() / 2 + 1]
            elif not autoencoder.size.head_width:  # the paper's model starts from nothing
                start = torch.ones_like(start)
            offers = []
            for block_px in self.size.blocks_px(number):
                offer, clues = inputs.through_filter(now, block_px, pilot)
                # Where nothing was scanned, an offer is the pilot, and must pass on its gradient.
                offers.append(offer if pilot is None else offer + (start - pilot))
                context.append(clues)
            planes = torch.cat(measured, 1), torch.cat(context, 1)
            if features is not None:
                hint = self.handovers[number - 1](features)
                answer, features = autoencoder.with_features(*planes, now.mask, hint)
            elif self.recall:
                past = past or Past(*[torch.zeros_like(counts)] * len(Past._fields))
                start, answer, features = self.recall(autoencoder, *planes, now, start, past)
            else:
                answer, features = autoencoder.with_features(*planes, now.mask)
            for offer, share in zip(offers, answer[:, OUTPUTS:].unbind(1), strict=True):
                start = torch.lerp(start, offer, 0.3 + 2 * share[:, None])
            estimates.append(data_step(start, answer[:, :OUTPUTS], now))
        return estimates


class _Inputs(NamedTuple):
    """What all iterations are given."""

    calmed: Tensor
    """The measured amplitude."""
    variance: Tensor
    """Its variance, from photons and speckle."""
    scale: Tensor
    """The least that matters in a change of amplitude: the noise, or what the gaps may hide."""
    fill: Tensor
    context: Tensor

    @classmethod
    def of(cls, now: Evidence) -> "_Inputs":
        rate_fills = now.fills()
        # A short look is drawn towards its neighbours until it is as noisy as a typical one.
        calmed = torch.lerp(rate_fills[:, 1:2], now.rate, now.weight.clamp(max=1).sqrt())
        # The square root evens out Poisson noise, to about 0.5 / sqrt(level).
        calmed = (calmed * now.mask).clamp(min=0).sqrt()
        shot = 1 / torch.maximum(now.expected, now.level)
        variance = (shot + now.contrast**2 * rate_fills[:, :1]) / 4
        fills, support = smooth_fills(calmed, now.weight, prior=1.0)
        base = rate_fills.sqrt()
        context = [
            2 * (fills - 1),
            2 * support - 1,
            2 * now.level**-0.25 - 1,
            squashed(2 * (base - 1)),
            now.log_exposure / 2,
            now.strength,
            squashed(now.sigmas_from(base[:, :1])) / 2,
            4 * now.contrast.expand_as(calmed),
            variance.log() / 3 + 1.5,
        ]
        scale = (variance + 0.03 * (1 - support[:, :1]).clamp(min=0) + 3e-4).sqrt()
        return cls(calmed, variance, scale, fills[:, 1:2], torch.cat(context, 1))

    def through_filter(
        self, now: Evidence, block_px: tuple[int, int], pilot: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The filtered scan; and what the filter let through and held back, over `scale`."""
        around = self.fill if pilot is None else pilot
        scan = torch.lerp(around, self.calmed, now.mask)
        with torch.autocast(scan.device.type, enabled=False):
            offer = filtered(scan, self.variance * now.mask, *block_px, pilot)
        gaps = torch.cat([2 * (offer - around), scan - offer], 1) / self.scale
        return offer, squashed(gaps)

"""The intensity model's training loss."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pimae.reconstruction.intensity.data_step import Estimate
from pimae.reconstruction.intensity.movie_memory import Memory
from pimae.reconstruction.intensity.network import IntensityModel, Scaled
from pimae.reconstruction.intensity.training.examples import MOVIES_PER_SCENE, Batch, Group, Scene
from pimae.reconstruction.intensity.training.forward_model import Scan, as_known, scanned
from pimae.reconstruction.intensity.training.movies import Reel, next_frames
from pimae.reconstruction.intensity.training.random_fields import RandomFields

_ERROR_BAR_WEIGHT = 0.02
_EARLY_WEIGHT = 0.15
"""Of each iteration but the last. The first is the whole of `--quality fast`."""
_MOVIE_SHAPE = (48, 48)
_VALIDATION_FRAMES = 6


def seeded_generator(device: torch.device, training: bool) -> torch.Generator:
    """It draws the same scans for each validation. Apple's GPUs draw no Poisson numbers."""
    generator = torch.Generator("cpu" if device.type == "mps" else device)
    return generator.manual_seed(int(torch.randint(2**62, ())) if training else 0)


def simulated(generator: torch.Generator, scenes: Sequence[Any]) -> tuple[Scan, Tensor, Tensor]:
    """Scans of the scenes, their speckle as the model is told it, and which are lit targets."""
    light, lit = _stacked(scenes, generator.device)
    draws, lit = RandomFields(generator, len(light), light.shape[2:]), lit[..., None, None]
    scan = scanned(draws, light, lit)
    return scan, as_known(draws, scan), lit


class IntensityLoss(nn.Module):
    """Scans a batch's scenes, and grades the model on them.

    A model with a memory is graded on one more frame of each of its movies. Those are made from
    the last group of scenes, and `carried` takes them and the memory to the next step.
    """

    def __init__(self, model: IntensityModel) -> None:
        super().__init__()
        self.model = model
        self.carried: Reel = {}

    def forward(self, batch: Batch) -> Tensor:
        device = next(self.parameters()).device
        generator = seeded_generator(device, self.training)
        stills = batch[:-1] if self.model.recall else batch
        grades = [self._stills(generator, group) for group in stills]
        if self.model.recall:
            pictures = _stacked(batch[-1], generator.device)[0]
            if self.training:
                draws = RandomFields(generator, MOVIES_PER_SCENE * len(pictures), _MOVIE_SHAPE)
                grades.append(self._movies(draws, self.carried, pictures, device))
            else:
                draws, reel = RandomFields(generator, len(pictures), _MOVIE_SHAPE), Reel()
                for _ in range(_VALIDATION_FRAMES):
                    grades.append(self._movies(draws, reel, pictures, device))
        losses, pixels = zip(*grades, strict=True)
        return torch.stack(losses).mul(torch.tensor(pixels, device=device)).sum() / sum(pixels)

    def _stills(self, generator: torch.Generator, group: Group) -> tuple[Tensor, int]:
        estimates, scan, *truth = self._answered(generator, group)
        return _graded(estimates, scan, *truth), scan.counts.numel()

    def _answered(
        self, generator: torch.Generator, group: Group
    ) -> tuple[list[Estimate], Scaled, Tensor, Tensor, Tensor]:
        """The estimates and their scans; the targets and their noise; and which are lit."""
        if isinstance(group[0], Scene):
            made, contrast, lit = simulated(generator, group)
            columns = [*made[:3], torch.zeros_like(made.rate), contrast, lit]
        else:
            columns = [*_stacked(group, generator.device), torch.zeros(())]
        device = next(self.parameters()).device
        counts, dwells, target, noise, contrast, lit = (each.to(device) for each in columns)
        scan = Scaled.of(counts, dwells)
        return self.model(*scan[:3], contrast), scan, target, noise, lit

    def squared_errors(self, group: Group) -> Tensor:
        """At each pixel, summed over the group, and relative to each picture's mean light."""
        generator = seeded_generator(next(self.parameters()).device, training=False)
        estimates, scan, target, noise, _ = self._answered(generator, group)
        rate = estimates[-1].amplitude.clamp(min=0) ** 2 * scan.unit
        known = noise.isfinite()
        mean = (target * known).sum((2, 3), True) / known.sum((2, 3), True).clamp(min=1)
        return (((rate - target) / (mean + 0.1)) ** 2 * known).sum((0, 1))

    def _movies(
        self, draws: RandomFields, reel: Reel, pictures: Tensor, device: torch.device
    ) -> tuple[Tensor, int]:
        reel |= {name: value.to(draws.device) for name, value in reel.items()}
        with torch.autocast(device.type, enabled=False):
            frame, begins = next_frames(draws, reel, pictures)
            counts, dwells, rate = (each.to(device) for each in frame[:3])
            contrast = as_known(draws, frame).to(device)
            memory = Memory.blank(counts)
            if "rate" in reel:
                memory = Memory(*((reel[name] * ~begins).to(device) for name in Memory._fields))
            scan = Scaled.of(counts, dwells)
            memory, past = memory.followed(scan)
        estimates = self.model(scan.counts, scan.exposure, scan.level, contrast, past)
        amplitude, log_std = (each.detach() for each in estimates[-1])
        found = amplitude.clamp(min=0) ** 2 * scan.unit, log_std.exp() * scan.unit
        reel |= memory.after(counts, dwells, *found)._asdict()
        clean = torch.zeros_like(rate)
        return _graded(estimates, scan, rate, clean, rate.new_zeros(())), counts.numel()


def _stacked(group: Group, device: torch.device) -> list[Tensor]:
    return [
        torch.from_numpy(np.array(column, np.float32))[:, None].to(device)
        for column in zip(*group, strict=True)
    ]


def _graded(estimates: Sequence[Estimate], *truth: Any) -> Tensor:
    *early, last = (_grade(estimate, *truth) for estimate in estimates)
    return last + _EARLY_WEIGHT * sum(early)


def _grade(estimate: Estimate, scan: Scaled, target: Tensor, noise: Tensor, lit: Tensor) -> Tensor:
    """Each picture's error, plus the likelihood of its error bars.

    The error is the root of the RMS, so that hard pictures do not drown out easy ones. A `lit`
    target is graded on the absolute error of its amplitude too, which favours a sharp edge over
    a hedged one.
    """
    amplitude, log_std = estimate
    weight = 1 / noise.clamp(min=1)
    share = weight / weight.sum((1, 2, 3), keepdim=True).clamp(min=1e-9)

    def mean(values: Tensor) -> Tensor:
        return (values * share).sum((1, 2, 3), keepdim=True)

    # In units of the frame's true mean, so that a scan that missed the target is no outlier.
    scale = scan.unit / (mean(target) + 0.05 * (scan.unit / scan.level).mean((1, 2, 3), True))
    target, rate = target / scan.unit, amplitude.detach().clamp(min=0) ** 2
    # Errors in counts leave no light out. They are damped where it is bright.
    in_counts = (amplitude * amplitude.abs() - target) * scale / (rate * scale + 3).sqrt()
    squared = torch.where(lit > 0, (amplitude - target.sqrt()) ** 2 * scale, in_counts**2)
    rms = (mean(squared) + 1e-5).sqrt()
    sharp = mean((squared + 1e-3).sqrt()) + 0.4 * rms
    picture_loss = torch.where(lit > 0, sharp, 0.7 * (rms + 0.01).sqrt())
    log_spread = (torch.exp(2 * log_std) + noise.nan_to_num(posinf=0) * rate / scan.unit).log() / 2
    miss = (rate - target) * torch.exp(-log_spread)
    surprise = F.huber_loss(miss, torch.zeros_like(miss), reduction="none", delta=4.0)
    return (picture_loss + _ERROR_BAR_WEIGHT * mean(log_spread + surprise.clamp(max=100))).mean()

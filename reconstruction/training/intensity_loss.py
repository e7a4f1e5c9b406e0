"""What the intensity model is graded on."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pimae.reconstruction.image.intensity import Estimate, IntensityModel, Scaled
from pimae.reconstruction.image.memory import Memory
from pimae.reconstruction.training.draws import Draws
from pimae.reconstruction.training.examples import Batch, Example, Scene
from pimae.reconstruction.training.movies import Reel, next_frames
from pimae.reconstruction.training.scanning import scanned

_ERROR_BAR_WEIGHT = 0.02
_MOVIE_SHAPE = (48, 48)
_MOVIE_WEIGHT = 0.6


class IntensityLoss(nn.Module):
    """Scans a batch's scenes, and grades the model on them.

    A model with a memory is also graded on one more frame of each of its movies. Those are
    made from the last group of scenes, and `carried` takes them and the memory to the next step.
    When `rehearsing`, that group serves for the movies alone.
    """

    def __init__(self, model: IntensityModel, rehearsing: bool = False) -> None:
        super().__init__()
        self.model, self.rehearsing = model, rehearsing
        self.carried: Reel = {}

    def forward(self, batch: Batch) -> Tensor:
        device = next(self.parameters()).device
        # Apple's GPUs draw no Poisson numbers.
        generator = torch.Generator("cpu" if device.type == "mps" else device)
        generator.manual_seed(int(torch.randint(2**62, ())) if self.training else 0)
        total, pixels = torch.zeros((), device=device), 0
        for group in batch[:-1] if self.rehearsing else batch:
            columns = _stacked(group, generator.device)
            if isinstance(group[0], Scene):
                light, lit = columns[0], columns[1][..., None, None]
                draws = Draws(generator, len(light), light.shape[2:])
                columns = [*scanned(draws, light, lit), torch.zeros_like(light)]
            else:
                lit = torch.zeros(())
            counts, dwells, target, noise = (each.to(device) for each in columns)
            scan = Scaled.of(counts, dwells)
            estimate = self.model(scan.counts, scan.exposure, scan.level)
            total = total + _graded(estimate, scan, target, noise, lit.to(device)) * counts.numel()
            pixels += counts.numel()
        if not (self.model.recall and self.training):
            return total / pixels
        pictures = _stacked(batch[-1], generator.device)[0]
        draws = Draws(generator, -(-5 * len(pictures) // 3), _MOVIE_SHAPE)
        return total / pixels + _MOVIE_WEIGHT * self._movies(draws, pictures, device)

    def _movies(self, draws: Draws, pictures: Tensor, device: torch.device) -> Tensor:
        carried = self.carried
        carried |= {name: value.to(draws.device) for name, value in carried.items()}
        with torch.autocast(device.type, enabled=False):
            frame, begins = next_frames(draws, carried, pictures)
            counts, dwells, rate = (each.to(device) for each in frame)
            memory = Memory.blank(counts)
            if "rate" in carried:
                memory = Memory(*((carried[name] * ~begins).to(device) for name in Memory._fields))
            scan = Scaled.of(counts, dwells)
            memory, past = memory.followed(scan)
        estimate = self.model(scan.counts, scan.exposure, scan.level, past)
        amplitude, log_std = (each.detach() for each in estimate)
        found = amplitude.clamp(min=0) ** 2 * scan.unit, log_std.exp() * scan.unit
        carried |= memory.after(counts, dwells, *found)._asdict()
        return _graded(estimate, scan, rate, torch.zeros_like(rate), rate.new_zeros(()))


def _stacked(group: Sequence[Scene] | Sequence[Example], device: torch.device) -> list[Tensor]:
    return [
        torch.from_numpy(np.array(column, np.float32))[:, None].to(device)
        for column in zip(*group, strict=True)
    ]


def _graded(estimate: Estimate, scan: Scaled, target: Tensor, noise: Tensor, lit: Tensor) -> Tensor:
    """Each picture's RMS error, plus the likelihood of its error bars.

    The root keeps hard pictures from drowning out easy ones. A `lit` target is graded on the
    absolute error of its amplitude too, which favours a sharp edge over a hedged one.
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
    picture_loss = rms + lit * (mean((squared + 1e-3).sqrt()) - 0.6 * rms)
    log_spread = (torch.exp(2 * log_std) + noise.nan_to_num(posinf=0) * rate / scan.unit).log() / 2
    miss = (rate - target) * torch.exp(-log_spread)
    surprise = F.huber_loss(miss, torch.zeros_like(miss), reduction="none", delta=4.0)
    return (picture_loss + _ERROR_BAR_WEIGHT * mean(log_spread + surprise.clamp(max=100))).mean()

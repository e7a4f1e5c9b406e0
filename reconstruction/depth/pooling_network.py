"""PI-MAE for pooling: it lets each pixel weigh the evidence of those that lie on its own surface.

Its state is every pixel's probabilities over the occupied bins. The networks never see the bins
themselves, only pictures that sum them up. So they serve any number of bins, and any instrument.
What they give is whom each pixel should listen to, and how much.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pimae.reconstruction.intensity.autoencoder import Architecture, PiMae, Residual

PICTURES = 8
"""How many pictures go with the evidence. The first is the tone, and the second the mask."""
_WINDOW = 8
_LEARNED, _COORDINATES, _GAINS = 3, 7, 5
_CONTROLS = _LEARNED + _COORDINATES - 2 + _GAINS + 1
_SUMMARIES, _CARRIED = 10, 4
_LEAST_CHANCE = 1e-5


class Evidence(NamedTuple):
    own: Tensor
    """(batch, height, width, bins): the log-likelihood of a surface there, against none."""
    noise: Tensor
    """(batch, height, width, 1): the standard deviation that background alone gives to that."""
    blocks: Tensor
    """The probabilities that blocks of pixels give, for every second row and column."""
    pictures: Tensor
    """(batch, PICTURES, height, width)."""
    places: Tensor
    """(batch, bins), in pulse widths."""


class Belief(NamedTuple):
    logits: list[Tensor]
    """Over the bins, after each round. The first is for every second row and column."""
    surface_logit: Tensor
    """(batch, height, width)."""


class _Windows(NamedTuple):
    """Squares of pixels that attend to one another, every `step`th pixel of each."""

    shape: tuple[int, ...]
    step: int
    shift: int
    """The rows and columns by which the first window overhangs."""

    def _overhangs(self) -> tuple[int, int]:
        """Of the last window."""
        side = _WINDOW * self.step
        return -(self.shift + self.shape[0]) % side, -(self.shift + self.shape[1]) % side

    def split(self, values: Tensor, outside: float = 0) -> Tensor:
        """(batch, height, width, n) to (windows, pixels, n)."""
        (below, right), seats = self._overhangs(), (-1, _WINDOW, self.step)
        if any(margins := (0, 0, self.shift, right, self.shift, below)):
            values = F.pad(values, margins, value=outside)
        values = values.unflatten(2, seats).unflatten(1, seats)
        return values.permute(0, 1, 4, 3, 6, 2, 5, 7).reshape(-1, _WINDOW**2, values.shape[-1])

    def join(self, values: Tensor) -> Tensor:
        height, width = self.shape
        below, right = self._overhangs()
        step = self.step
        rows = (self.shift + height + below) // (_WINDOW * step)
        columns = (self.shift + width + right) // (_WINDOW * step)
        values = values.view(-1, rows, columns, step, step, _WINDOW, _WINDOW, values.shape[-1])
        values = values.permute(0, 1, 5, 3, 2, 6, 4, 7).flatten(4, 6).flatten(1, 3)
        return values[:, self.shift : self.shift + height, self.shift : self.shift + width]


def _first(values: Tensor) -> Tensor:
    """With the last axis as the channels."""
    return values.permute(0, 3, 1, 2)


def _last(values: Tensor) -> Tensor:
    return values.permute(0, 2, 3, 1)


def _weighted(values: Tensor, table: Tensor) -> Tensor:
    """(batch, height, width, bins) times (batch, bins, n)."""
    return (values.flatten(1, 2) @ table).unflatten(1, values.shape[1:3])


def _moments(chances: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the standard deviation, each (batch, height, width, 1)."""
    mean, square = _weighted(chances, torch.stack([places, places**2], 2)).split(1, 3)
    return mean, (square - mean**2).clamp(min=0.01).sqrt()


def _squashed(values: Tensor) -> Tensor:
    return values * (1 + values.square()).rsqrt().sqrt().div(1 + values.abs() / 40)


@torch.no_grad()
def _summaries(chances: Tensor, own: Tensor, noise: Tensor, places: Tensor) -> tuple[Tensor, ...]:
    """Pictures of a belief and of what the pixel's own photons make of it; its mean and spread."""
    mean, spread = _moments(chances, places)
    both = chances * own
    fit, moment = _weighted(both, torch.stack([places**0, places], 2)).split(1, 3)
    # Whether the pixel's own photons speak for a nearer or a farther surface.
    pull = (moment - mean * fit) / spread
    picture = _first(mean)
    padded = F.pad(picture, (4, 4, 4, 4), "replicate")
    wide = padded.unfold(2, 9, 1).mean(4).mT.contiguous().unfold(2, 9, 1).mean(4).mT
    steps = [padded[:, :, 5:-3, 4:-4] - picture, padded[:, :, 4:-4, 5:-3] - picture, wide - picture]
    sureness = torch.linalg.vector_norm(chances, dim=3, keepdim=True)
    planes = [
        spread.log() / 2,
        2 * sureness - 1,
        _squashed(fit),
        _squashed(pull),
        torch.asinh(fit / noise / 2),
        (own.amax(3, True) - fit).clamp(min=0).log1p() / 2,
    ]
    planes = [
        _first(torch.cat(planes, 3)),
        _squashed(torch.cat(steps, 1)) / 2,
        ((wide - picture) / _first(spread)).tanh(),
    ]
    return torch.cat(planes, 1), mean, spread


class _Listening(nn.Module):
    """Attention whose values are the neighbours' probabilities and their photons' evidence."""

    def __init__(self, step: int, shift: int) -> None:
        super().__init__()
        self.step, self.shift = step, shift
        # Of the distance down and across, in tone, in depth, and in what was learned.
        self.sharpness = nn.Parameter(torch.tensor([-2.5, -2.5, 1.5, -5, 0]))
        self.gains = nn.Parameter(torch.tensor([0.6, 0.8, 2.0, 0, 0]))
        self.slope = nn.Parameter(torch.tensor([-0.5, -4.0]))

    def forward(
        self,
        places: Tensor,
        chances: Tensor,
        own: Tensor,
        tone: Tensor,
        mean: Tensor,
        spread: Tensor,
        controls: Tensor,
    ) -> Tensor:
        windows = _Windows(own.shape[1:3], self.step, self.shift)
        learned, sharpness, gains, bias = controls.split([_LEARNED, _COORDINATES - 2, _GAINS, 1], 3)
        sharpness = (sharpness + self.sharpness).clamp(-12, 5).exp()
        sharpness = torch.cat([sharpness, sharpness[..., -1:].expand(-1, -1, -1, _LEARNED - 1)], 3)
        small = windows.split(torch.cat([tone, mean, learned, sharpness], 3))
        seats = torch.cartesian_prod(*[torch.arange(_WINDOW, device=own.device) - 3.5] * 2)
        where, sharpness = small.split([_COORDINATES - 2, _COORDINATES], 2)
        where = torch.cat(
            [seats.expand(len(where), -1, -1), where - where.mean(1, keepdim=True)], 2
        )
        queries = torch.cat([2 * sharpness * where, -sharpness, torch.ones_like(where[..., :1])], 2)
        keys = torch.cat([where, where**2, windows.split(bias, -1e4)], 2)
        attention = (queries @ keys.mT).softmax(2)
        apart = (places[:, :, None] - places[:, None]).abs()
        blur = (-apart / self.slope[0].exp()).clamp(min=-20).exp()
        blur = blur + self.slope[1].exp() / (1 + apart) ** 2
        heard = windows.join(attention @ windows.split(chances))
        heard = _weighted(heard, blur / blur.sum(2, keepdim=True))
        pooled = windows.join(attention @ windows.split(own))
        gains = gains * torch.tensor([0.5, 0.5, 2, 1, 1], device=own.device) + self.gains
        by_own, by_heard, by_pooled, by_side, by_distance = gains.split(1, 3)
        side = torch.addcmul(-mean / (spread + 1), places[:, None, None], 1 / (spread + 1))
        logits = (heard + _LEAST_CHANCE).log() * by_heard
        logits.addcmul_(own, by_own).addcmul_(pooled, by_pooled)
        # On a slope the neighbours lie all round the pixel's depth, and their middle is likeliest.
        side = side.clamp_(-1, 1)
        return logits.addcmul_(side, torch.addcmul(by_side, side, by_distance))


class _Convolutions(nn.Module):
    def __init__(self, channels: int, width: int, depth: int, outputs: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(channels, width, 3, padding=1),
            *(Residual(width, "relu") for _ in range(depth)),
        )
        self.output = nn.Conv2d(width, outputs, 1)
        nn.init.normal_(self.output.weight, std=0.01)
        nn.init.zeros_(self.output.get_parameter("bias"))

    def forward(self, planes: Tensor) -> Tensor:
        return self.output(self.layers(planes.contiguous(memory_format=torch.channels_last)))


def _softened(own: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """So that one bright pixel does not shout down all of its neighbours."""
    loudness = 1 + own.amax(3, True).clamp(min=0) / 25
    return own / loudness, noise / loudness


def _summed(values: Tensor) -> Tensor:
    """(batch, height, width, n), over each 2x2 pixels."""
    return _last(F.avg_pool2d(_first(values), 2, divisor_override=1))


def _doubled(values: Tensor) -> Tensor:
    """(batch, channels, height, width), at twice the size."""
    return F.interpolate(values, scale_factor=2, mode="bilinear")


class PoolingModel(nn.Module):
    """Three rounds: over wide windows at half the size, then PI-MAE's, then one for the details."""

    kind = "pooling"

    def __init__(self, size: Architecture) -> None:
        super().__init__()
        self.size, inputs = size, PICTURES + _SUMMARIES
        self.coarse = _Convolutions(inputs, 24, 2, 2 * _CONTROLS + _CARRIED)
        self.autoencoder = PiMae(size, 5, inputs + _CARRIED - 6, _CONTROLS + _CARRIED + 1)
        self.fine = _Convolutions(inputs + _CARRIED, 16, 1, _CONTROLS + 1)
        self.rounds = nn.ModuleList(
            _Listening(*layout) for layout in ((2, 0), (1, 4), (1, 0), (1, 4))
        )

    def forward(self, evidence: Evidence) -> Belief:
        """The height and the width must be even."""
        own, noise, blocks, pictures, places = evidence
        (own, noise), places = _softened(own, noise), places - places.mean(1, keepdim=True)
        coarse_logits, carried = self._at_half_size(Evidence(own, noise, blocks, pictures, places))
        tone = pictures[:, 0, :, :, None]

        chances = _last(_doubled(_first(coarse_logits.softmax(3))))
        summaries, *moments = _summaries(chances, own, noise, places)
        measured = torch.cat([pictures[:, 2:4], summaries[:, 2:5]], 1)
        context = [pictures[:, :1], pictures[:, 4:], summaries[:, :2], summaries[:, 5:]]
        context.append(_doubled(carried))
        outputs = self.autoencoder(measured, torch.cat(context, 1), pictures[:, 1:2])
        controls, carried, surface = outputs.split([_CONTROLS, _CARRIED, 1], 1)
        middle_logits = self.rounds[2](places, chances, own, tone, *moments, _last(controls))

        chances = middle_logits.softmax(3)
        summaries, *moments = _summaries(chances, own, noise, places)
        outputs = self.fine(torch.cat([pictures, summaries, carried], 1)).float()
        controls, more = outputs.split([_CONTROLS, 1], 1)
        logits = self.rounds[3](places, chances, own, tone, *moments, _last(controls))
        return Belief([coarse_logits, middle_logits, logits], 4 * (surface + more)[:, 0] + 2)

    def _at_half_size(self, evidence: Evidence) -> tuple[Tensor, Tensor]:
        """The logits, and features for the next round."""
        own, noise, blocks, pictures, places = evidence
        own, noise = _softened(_summed(own), _summed(noise**2).sqrt())
        pictures = F.avg_pool2d(pictures, 2)
        tone = pictures[:, 0, :, :, None]
        summaries, *moments = _summaries(blocks, own, noise, places)
        outputs = self.coarse(torch.cat([pictures, summaries], 1)).float()
        wide, narrow, carried = outputs.split([_CONTROLS, _CONTROLS, _CARRIED], 1)
        chances = self.rounds[0](places, blocks, own, tone, *moments, _last(wide)).softmax(3)
        chances = torch.lerp(chances, blocks, 0.2)
        moments = list(_moments(chances.detach(), places))
        return self.rounds[1](places, chances, own, tone, *moments, _last(narrow)), carried

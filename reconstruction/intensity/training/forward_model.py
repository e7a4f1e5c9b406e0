"""Scanning clean pictures on the training device: patterns, exposure, speckle and shot noise."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from pimae.reconstruction.intensity.smooth_fills import blur
from pimae.reconstruction.intensity.training.random_fields import RandomFields

_ROUNDS = 3


class Scan(NamedTuple):
    counts: Tensor
    dwells: Tensor
    rate: Tensor
    """The truth: expected counts in one dwell."""
    contrast: Tensor
    """The speckle's, in a typical pixel of each picture."""


def photons(draws: RandomFields) -> Tensor:
    """Random levels of light: mostly those of real benches, and sometimes either extreme."""
    return draws.one_of((0.82, draws.log_uniform(3, 1500)), (0.18, draws.log_uniform(0.2, 2e5)))


def speckle_contrast(draws: RandomFields, faint: float | Tensor, heavy: float | Tensor) -> Tensor:
    """`faint` and `heavy` are the chances of either kind."""
    contrast = draws.uniform(0.02, 0.26) * draws.chance(faint)
    return torch.where(draws.chance(heavy), draws.log_uniform(0.16, 0.58), contrast)


def as_known(draws: RandomFields, scan: Scan) -> Tensor:
    """The contrast as the model is told it: stated roughly, or estimated from the scan.

    An estimate is the worse, the fewer the pixels and photons, and texture can only add to it.
    """
    scanned = (scan.dwells > 0).sum((2, 3), keepdim=True) + 1
    shot = (scanned / (scan.counts.sum((2, 3), keepdim=True) + 1)).sqrt().clamp(max=1)
    error = (shot + 0.15) * scanned**-0.25 * draws.uniform(0, 1.5) * draws.chance(0.7)
    known = scan.contrast * draws.uniform(0.87, 1.13) + error * draws.uniform(-1, 1)
    return known.abs()


def counted(draws: RandomFields, rate: Tensor, dwells: Tensor, contrast: Tensor) -> Tensor:
    """Noisy counts for one visit to each pixel."""
    stray = rate.amin((2, 3), keepdim=True) * draws.chance(0.8)  # which has no speckle
    return draws.poisson(dwells * (stray + (rate - stray) * draws.speckle(contrast)))


def scanning_order(draws: RandomFields) -> tuple[Tensor, Tensor]:
    """Numbers from 0 to 1 whose lowest make a random or an even pattern; and its patches' side."""
    side = draws.one_of((0.33, 1), (0.62, 2), (0.02, 3), (0.03, 4)).long()
    random = draws.patches(side)
    # Steps of the plastic number's inverse powers spread points evenly in two dimensions.
    even = draws.row // side * 0.7549 + draws.column // side * 0.5698 + draws.uniform()
    even = (even + random * draws.uniform(0.05, 0.3)) % 1
    return draws.one_of((0.84, random), (0.16, even)), side


def _lowest(values: Tensor, share: Tensor) -> Tensor:
    ordered = values.flatten(2).sort()[0]
    last = (share[..., 0] * (ordered.shape[2] - 1)).long()
    return values <= ordered.gather(2, last)[..., None]


def _lattice(draws: RandomFields, share: Tensor, side: Tensor | int) -> Tensor:
    def lines(pixel: Tensor) -> Tensor:
        at = pixel // side * share.sqrt() + draws.uniform()
        return (at + share.sqrt()).floor() > at.floor()

    return lines(draws.row) & lines(draws.column)


def uneven_dwells(draws: RandomFields) -> Tensor:
    """Exposures up to three decades apart: smoothly, in patches, or from pixel to pixel."""
    blocks = draws.patches(draws.one_of((0.6, 1), (0.4, draws.log_uniform(2, 24))))
    spread = draws.one_of((0.35, draws.waves(5).clamp(-1, 1)), (0.65, 2 * blocks - 1))
    spread = torch.where(draws.chance(0.45), (spread - draws.uniform(-0.4, 0.6)).sign(), spread)
    return (spread * draws.log_uniform(0.5, 3.5)).exp()


def _disagreement(counts: Tensor, dwells: Tensor, share: Tensor) -> Tensor:
    """High where the values seen so far differ, or are few. It gives away nothing unscanned."""
    seen, value = (dwells > 0).float(), (counts / dwells.clamp(min=1e-9)).sqrt()
    near = blur(blur(torch.cat([seen, value, value**2], 1), 1), 1)
    weight, first, second = (near + 0.2 * blur(near, 2) + 1e-6).split(1, 1)
    variance = (second / weight - (first / weight) ** 2).clamp(min=0) + 1e-4
    return (variance / (weight + 0.3 * share)).log()


def scanned(draws: RandomFields, light: Tensor, lit: Tensor) -> Scan:
    """Scan pictures of mean about 1 in every way that pimae can. `lit` marks test targets."""
    full, adaptive = draws.chance(0.42 - 0.32 * lit), draws.chance(0.22)
    uneven = draws.chance(0.03 + 0.1 * (1 - lit) + (0.15 + 0.5 * lit) * full)
    share = draws.one_of(
        (0.9, draws.log_uniform(0.06, 0.33)),
        (0.07, draws.uniform(0.3, 1)),
        (0.03, draws.uniform(0.005, 0.05)),
    )
    order, side = scanning_order(draws)
    glance = share * draws.uniform(0.3, 0.8)
    mask = torch.where(draws.chance(0.07), _lattice(draws, share, side), _lowest(order, share))
    mask = full | torch.where(adaptive, _lattice(draws, glance, 1), mask)
    mask &= draws.chance(0.98) | (draws.row < draws.uniform(0.5, 1) * draws.shape[0])  # cut short
    adaptive = torch.where(full, uneven & draws.chance(0.6), adaptive)
    dwells = mask * torch.where(uneven & ~adaptive, uneven_dwells(draws), 1)
    starved = full & draws.chance(0.55 + 0.2 * lit)
    rate = light * torch.where(starved, draws.log_uniform(0.4, 100), photons(draws))
    contrast = speckle_contrast(draws, 0.35, 0.08 + lit * (0.76 - 0.5 * full))
    counts = counted(draws, rate, dwells, contrast)
    returns = full | uneven
    longer = torch.where(returns, draws.log_uniform(0.7, 40), 1)
    more = torch.where(full, draws.log_uniform(0.02, 0.3), (share - glance) / _ROUNDS)
    whim = torch.where(returns, draws.uniform(0, 0.5), 0.5)
    # A second look goes to edges, or to the light, in single pixels or in pieces of rows.
    to_light = draws.uniform(0, 2) * (returns & draws.chance(0.6))
    in_rows = returns & draws.chance(0.3)
    for _ in range(_ROUNDS):
        gumbel = -(-draws.noise().clamp(1e-6, 1 - 1e-6).log()).log()
        worth = _disagreement(counts, dwells, glance) + whim * gumbel
        worth += (
            to_light * (blur(blur(counts, 1), 1) / (blur(blur(dwells, 1), 1) + 1e-6) + 0.01).log()
        )
        pieces = F.interpolate(F.avg_pool2d(worth, (1, 6), ceil_mode=True), scale_factor=(1, 6))
        worth = torch.where(in_rows, pieces[..., : draws.shape[1]], worth)
        worth -= torch.where(returns, 0.3 * torch.log1p(dwells), 99 * dwells)
        added = longer * (adaptive & _lowest(-worth, more))
        counts, dwells = counts + counted(draws, rate, added, contrast), dwells + added
    return Scan(counts, dwells, rate, contrast)

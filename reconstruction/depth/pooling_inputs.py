"""What the pooling network is told of a tile: each pixel's evidence, and some pictures."""

import numpy as np
from scipy import ndimage

from pimae.reconstruction.depth.classical_pooling import block_belief
from pimae.reconstruction.depth.cube import Cube
from pimae.reconstruction.depth.histograms import enlarged

_WIDEST_GAP_SIGMAS = 6
"""Unoccupied stretches are shortened to this, so that a deep scene looks like any other."""
_LEAST_NOISE = 0.2


def pooling_inputs(
    cube: Cube,
    tone: np.ndarray,
    dwells: np.ndarray,
    sigma_ps: float,
    bin_ps: float,
    spacing_px: float,
) -> tuple[np.ndarray, ...]:
    """The parts of the network's `Evidence`, for one tile. An odd side gains a pixel."""
    half_side_px = max(2, round(2 * spacing_px))
    blocks = cube.in_blocks(2 * half_side_px)
    belief = block_belief(blocks, sigma_ps, bin_ps)
    ratios = blocks.ratios(belief)
    own, kernel, unearned = cube.log_odds(ratios), cube.kernel(ratios), cube.unearned(ratios)
    # Under open sky, the evidence for any bin now averages zero.
    own -= unearned
    own -= (cube.stray * np.mean(cube.relative @ kernel) - unearned.mean(2))[..., None]
    noise = np.sqrt(cube.stray * np.mean(cube.relative @ kernel**2) + _LEAST_NOISE**2)
    belief = 0.8 * belief + 0.2 * ndimage.uniform_filter(belief, (3, 3, 1), mode="nearest")
    belief = enlarged(belief.clip(1e-12), half_side_px, tuple(-(-side // 2) for side in tone.shape))

    mask, light = dwells > 0, np.exp(tone)
    typical = np.median(dwells[mask]) if mask.any() else 1
    expected = light * dwells * cube.totals.sum() / (np.sum(light * dwells) + 1e-9)
    # A pixel that shows nothing is sky only if a usual surface would have stood out there.
    usual = dwells * blocks.excess().sum() / (dwells.sum() + 1e-9)
    contrast = usual * np.mean(np.sum(cube.shares * kernel, 0)) / noise
    pictures = [
        tone - ndimage.uniform_filter(tone, 33) / 2,
        mask,
        (np.sqrt(cube.totals.clip(0) + 0.375) - np.sqrt(expected + 0.375)).clip(-4, 4),
        np.log(np.where(mask, dwells / typical, 1)).clip(-3, 3),
        np.log(light * cube.totals.sum() / (np.sum(light * mask) + 1e-9) + 0.1).clip(max=7) / 2 - 1,
        mask * np.log(cube.stray / 0.03 + 0.01).clip(max=6) / 3,
        np.full(mask.shape, np.log(kernel.max(0).mean() + 0.01)),
        np.log1p(contrast).clip(max=6) / 2,
    ]
    places = np.cumsum(
        np.minimum(np.diff(cube.time_ps, prepend=cube.time_ps[0]) / sigma_ps, _WIDEST_GAP_SIGMAS)
    )
    stack = np.array(pictures, np.float32)
    more = [(0, side % 2) for side in tone.shape]
    if any(side % 2 for side in tone.shape):
        own, noise = np.pad(own, [*more, (0, 0)]), np.pad(noise, more, "edge")
        stack = np.pad(stack, [(0, 0), *more], "edge")
    return tuple(
        np.asarray(each, np.float32) for each in (own, noise[..., None], belief, stack, places)
    )

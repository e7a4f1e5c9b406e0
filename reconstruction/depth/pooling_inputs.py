"""What the pooling network is told of a tile: each pixel's evidence, and some pictures."""

import numpy as np
from scipy import ndimage

from pimae.reconstruction.depth.classical_pooling import block_belief
from pimae.reconstruction.depth.cube import Cube
from pimae.reconstruction.depth.histograms import enlarged

_WIDEST_GAP_SIGMAS = 6
"""Unoccupied stretches are shortened to this, so that a deep scene looks like any other."""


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
    own, kernel = cube.log_odds(ratios), cube.kernel(ratios)
    # Under open sky, the evidence for any bin now averages zero.
    own -= (cube.stray * np.mean(cube.relative @ kernel))[..., None]
    belief = 0.8 * belief + 0.2 * ndimage.uniform_filter(belief, (3, 3, 1), mode="nearest")
    belief = enlarged(belief.clip(1e-12), half_side_px, tuple(-(-side // 2) for side in tone.shape))

    mask, light = dwells > 0, np.exp(tone)
    typical = np.median(dwells[mask]) if mask.any() else 1
    expected = light * dwells * cube.totals.sum() / (np.sum(light * dwells) + 1e-9)
    pictures = [
        tone - ndimage.uniform_filter(tone, 33) / 2,
        mask,
        (np.sqrt(cube.totals.clip(0) + 0.375) - np.sqrt(expected + 0.375)).clip(-4, 4),
        np.log(np.where(mask, dwells / typical, 1)).clip(-3, 3),
        np.log(light * cube.totals.sum() / (np.sum(light * mask) + 1e-9) + 0.1).clip(max=7) / 2 - 1,
        mask * np.log(cube.stray / 0.03 + 0.01).clip(max=6) / 3,
        np.full(mask.shape, np.log(kernel.max(0).mean() + 0.01)),
    ]
    places = np.cumsum(
        np.minimum(np.diff(cube.time_ps, prepend=cube.time_ps[0]) / sigma_ps, _WIDEST_GAP_SIGMAS)
    )
    stack = np.array(pictures, np.float32)
    more = [(0, side % 2) for side in tone.shape]
    if any(side % 2 for side in tone.shape):
        own = np.pad(own, [*more, (0, 0)])
        stack = np.pad(stack, [(0, 0), *more], "edge")
    return own, belief.astype(np.float32), stack, places.astype(np.float32)

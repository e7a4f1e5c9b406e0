"""Pooling without a network, by belief propagation."""

import numpy as np
from scipy import ndimage

from pimae.reconstruction.depth.arrivals import Arrivals
from pimae.reconstruction.depth.cube import Cube
from pimae.reconstruction.depth.guide import Guide
from pimae.reconstruction.depth.histograms import enlarged
from pimae.reconstruction.depth.pooling import Pooled, Question, Weighed, by_tiles
from pimae.reconstruction.depth.propagation import Edges, normalised, propagate

_SLOPE_SIGMAS = 0.7
_BREAK_SIGMAS = 30
_BLOCK_PX = 4
_BLOCK_BREAKS = 0.3
_PATCH_PX = 2
_PATCH_ROUNDS = 2
_BAND_PX = 32
# How much each source counts, as a power of its probabilities. They overlap, so none is whole.
_BLOCKS_POWER = 0.35
_OWN_POWER = 0.9
_HEARD_POWER = 0.35
_LIKENESS_POWER = 0.6
_PROPAGATED_LIKENESS_POWER = 0.15


def _steps(cube: Cube, sigma_ps: float, bin_ps: float, slope_sigmas: float) -> np.ndarray:
    apart_sigmas = np.abs(cube.time_ps - cube.time_ps[:, None]) / sigma_ps
    bin_sigmas = bin_ps / sigma_ps
    sloping = np.exp(-apart_sigmas / slope_sigmas) * np.tanh(bin_sigmas / slope_sigmas / 2)
    breaking = (np.exp(-apart_sigmas / _BREAK_SIGMAS) + 0.01) * bin_sigmas / (2 * _BREAK_SIGMAS)
    return np.stack([np.where(sloping < 1e-6, 0, sloping), breaking])


def block_belief(blocks: Cube, sigma_ps: float, bin_ps: float) -> np.ndarray:
    """Between blocks, evidence carries across dark stretches in which that of pixels fades."""
    own = np.exp(blocks.log_likelihood(blocks.ratios()))
    steps = _steps(blocks, sigma_ps, bin_ps, 1.5 * _SLOPE_SIGMAS)
    breaks = np.full(blocks.totals.shape, _BLOCK_BREAKS, np.float32)
    return normalised(own * propagate(own, Edges(breaks, breaks), steps, rounds=2))


def _blur_lines(lines: np.ndarray, out: np.ndarray) -> None:
    """A Gaussian blur along the last axis but one. As matrix products it is the fastest."""
    length, reach = lines.shape[-2], 5 * _PATCH_PX // 2
    blur = ndimage.gaussian_filter1d(np.eye(length, dtype=np.float32), _PATCH_PX, 0, radius=reach)
    for start in range(0, length, _BAND_PX):
        band = slice(start, start + _BAND_PX)
        source = slice(max(start - reach, 0), start + _BAND_PX + reach)
        np.matmul(blur[band, source], lines[..., source, :], out=out[..., band, :])


def _over_patches(belief: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """Propagation favours edges along rows and columns, and is too sure of where they run.

    So each pixel weighs its own evidence again, against the beliefs in a round patch.
    """
    belief, halfway = np.ascontiguousarray(belief), np.empty(belief.shape, np.float32)
    for _ in range(_PATCH_ROUNDS):
        np.maximum(normalised(belief), 1e-15, out=belief)  # denormal numbers are slow
        _blur_lines(belief.reshape(len(belief), -1), halfway.reshape(len(belief), -1))
        _blur_lines(halfway, belief)
        belief *= evidence
    return normalised(belief)


def _pool_tile(arrivals: Arrivals, cube: Cube, guide: Guide) -> Weighed:
    sigma_ps, bin_ps = arrivals.response.sigma_ps, arrivals.photons.bin_ps
    fine_steps = _steps(cube, sigma_ps, bin_ps, _SLOPE_SIGMAS)
    side_px = round(_BLOCK_PX * arrivals.spacing_px)
    blocks = cube.in_blocks(side_px)
    coarse = block_belief(blocks, sigma_ps, bin_ps)
    ratios = blocks.ratios(coarse)
    log_own = cube.log_likelihood(ratios, cube.unearned(ratios))
    log_likeness = guide.log_likeness(coarse, side_px)
    belief = _PROPAGATED_LIKENESS_POWER * log_likeness
    belief += log_own
    heard = propagate(np.exp(belief, out=belief), guide.edges, fine_steps)

    prior = ndimage.gaussian_filter(coarse, 1, mode="nearest", truncate=2)
    prior += 0.05 * (coarse.mean((0, 1)) + 0.002)
    belief *= heard
    belief *= enlarged(prior**_BLOCKS_POWER, side_px, cube.totals.shape)
    evidence = np.multiply(log_own, _OWN_POWER, out=log_own)
    evidence += np.multiply(log_likeness, _LIKENESS_POWER, out=log_likeness)
    evidence += _HEARD_POWER * np.log(heard)
    return Weighed(_over_patches(belief, np.exp(evidence, out=evidence)), heard)


def pool_classically(question: Question) -> Pooled:
    arrivals, guide = question.arrivals, question.guide
    return by_tiles(question, lambda cube, window: _pool_tile(arrivals, cube, guide.within(window)))

"""Examples and loss for the pooling network."""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage, stats
from torch import Tensor, nn
from torch.nn import functional as F

from pimae.reconstruction.depth.cube import Cube
from pimae.reconstruction.depth.guide import tone_of
from pimae.reconstruction.depth.pooling_inputs import pooling_inputs
from pimae.reconstruction.depth.pooling_network import Evidence, PoolingModel
from pimae.reconstruction.depth.response import Response
from pimae.reconstruction.intensity.loading import load_model
from pimae.reconstruction.intensity.network import IntensityModel, Scaled
from pimae.reconstruction.intensity.training.masks import training_mask
from pimae.sim.depth_scenes import FINE, Relief, relief
from pimae.sim.random_scenes import log_uniform, texture

SIDE_PX = 48
_BINS = (20, 24, 28, 36, 44)
_DEEP_BINS, _DEEP_SHARE = (64, 80, 128), 0.3
"""Deep scenes take longer. Their share grows to this in the course of the training."""
_GUIDE_CONTRAST = 0.1
_TAILS = ((0.1, 2), (0.3, 1.5), (0.3, 6), (0.6, 3), (0.9, 2.5))
"""Shares of the photons, and time constants in the core's standard deviations."""


class PoolingBatch(NamedTuple):
    evidence: Evidence
    truth: Tensor
    """(batch, height, width), on the scale of the evidence's places. NaN for no surface."""


class Scan(NamedTuple):
    """Times are in pulse widths."""

    cube: Cube
    counts: np.ndarray
    dwells: np.ndarray
    truth: np.ndarray


def _in_pixels(fine: np.ndarray) -> np.ndarray:
    return np.mean([fine[down::FINE, across::FINE] for down, across in np.ndindex(FINE, FINE)], 0)


@cache
def _pulse(tail_share: float, tail: float) -> Response:
    """Of unit width, with its peak at zero."""
    offsets = np.arange(-6, 6 + 9 * tail, 0.02)
    shape = (1 - tail_share) * stats.norm.pdf(offsets) + tail_share * stats.exponnorm.pdf(
        offsets, tail
    )
    return Response((offsets - offsets[shape.argmax()]) / Response(offsets, shape).sigma_ps, shape)


def _exposure(rng: np.random.Generator, picture: np.ndarray) -> np.ndarray:
    mask = training_mask(rng, picture + 1e-3)
    dwells = (mask | (rng.random() < 0.5) | (not mask.any())).astype(float)
    if rng.random() < 0.08:
        longer = texture(rng, len(picture), rng.uniform(0.5, 2)) > 0.5
        dwells *= np.where(longer, log_uniform(rng, 1.5, 20), 1)
    return dwells


def _levels(rng: np.random.Generator, scanned_share: float, has_sky: bool) -> tuple[float, float]:
    """The signal photons in an average pixel, and the background in one of its bins."""
    if rng.random() < (0.35 if has_sky else 0.07):  # daylight
        stray = log_uniform(rng, 0.3, 40)
        return stray**0.5 * log_uniform(rng, 1.2, 30), stray
    signal = log_uniform(rng, 0.6, 12) if rng.random() < 0.9 else log_uniform(rng, 10, 100)
    signal *= scanned_share ** -rng.uniform(0.3, 0.8)
    return signal, min(signal, 10) * log_uniform(rng, 2e-4, 0.25)


def _wings(
    rng: np.random.Generator, photons: np.ndarray, dwells: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A real beam also lights up the scene around its spot. Flat pixels: scanned, and lit."""
    share, width_px = log_uniform(rng, 0.005, 0.2), log_uniform(rng, 1, 8)
    lit = np.arange(photons.size).repeat(rng.poisson(share * photons * dwells.max()).ravel())
    place = np.divmod(lit, len(photons)) + rng.normal(0.5, width_px, (2, len(lit)))
    pixel = np.ravel_multi_index(np.abs(place).astype(int), photons.shape, "clip")
    seen = (place < len(photons)).all(0)
    seen &= rng.random(len(lit)) * dwells.max() < dwells.take(pixel)
    return pixel[seen], lit[seen]


def _delayed(rng: np.random.Generator, time: np.ndarray, pulse: Response) -> np.ndarray:
    """By a pulse whose width is a little off, and now and then by a second bounce."""
    shares = np.cumsum(pulse.shape) / pulse.shape.sum()
    time = time + np.interp(rng.random(len(time)), shares, pulse.offsets_ps) * rng.lognormal(
        0, 0.12
    )
    bounced = rng.random(len(time)) < log_uniform(rng, 1e-4, 0.08)
    return time + bounced * rng.exponential(log_uniform(rng, 2, 20), len(time))


def _estimated(counts: np.ndarray, dwells: np.ndarray) -> np.ndarray:
    """Each pixel's background, drawn towards its neighbours' as in a reconstruction."""
    near_counts = 25 * ndimage.uniform_filter(counts.astype(float), 5) + 1
    near_dwells = 25 * ndimage.uniform_filter(dwells, 5).clip(0) + dwells.sum() / (
        counts.sum() + 0.1
    )
    return dwells * (counts + 10) / (dwells + 10 / (near_counts / near_dwells).clip(1e-9))


def scanned(rng: np.random.Generator, scene: Relief, bins: int) -> Scan:
    """Photon by photon, through a random instrument whose pulse is not known exactly."""
    side_px = len(scene.depth) // FINE
    width = rng.uniform(0.9, 1.5) if rng.random() < 0.9 else rng.uniform(1.5, 2.5)
    room = (bins - 5) * width
    span = room * (rng.uniform(0.7, 1) if rng.random() < 0.75 else log_uniform(rng, 0.05, 0.7))
    depth = 2 * width + rng.uniform(0, room - span) + span * scene.depth
    truth = depth[rng.integers(FINE) :: FINE, rng.integers(FINE) :: FINE]
    # The optics blur the brightness, and a beam that is wider than a point straddles edges.
    blur_px = log_uniform(rng, 0.1, 0.8)
    spot_px = rng.uniform(0.1, 0.5) * (rng.random() < 0.4)
    echo, ambient = (
        _in_pixels(ndimage.gaussian_filter(each, FINE * blur_px)) for each in scene[1:]
    )
    if not spot_px:
        echo = np.where(np.isnan(truth), 0, echo)
    lit = np.isfinite(truth)
    if rng.random() < 0.15:  # outdoors, far things return much less
        echo = echo / (1 + rng.uniform(1, 4) * _in_pixels(np.nan_to_num(scene.depth))) ** 2
    echo = np.minimum(echo / (echo[lit].mean() + 1e-9), 30) if lit.any() else 0 * echo
    evenness = rng.choice([0, 0, 1, rng.random()])
    ambient = (1 - evenness) * ambient / ambient.mean() + evenness
    dwells = _exposure(rng, np.sqrt(echo))
    signal, level = _levels(rng, float(np.mean(dwells > 0)), not lit.all())
    bins_in_span, stray = max(log_uniform(rng, 100, 2000), bins + 20), level * ambient * dwells

    shape = log_uniform(rng, 3, 300)
    speckle = rng.gamma(shape, 1 / shape, echo.shape) if shape < 20 else 1
    pixel = np.arange(side_px**2).repeat(rng.poisson(signal * echo * dwells * speckle).ravel())
    time = truth.ravel()[pixel]
    if spot_px:
        place = (np.divmod(pixel, side_px) + rng.normal(0.5, spot_px, (2, len(pixel)))) * FINE
        time = depth[*place.astype(int).clip(0, len(depth) - 1)]
    if rng.random() < 0.4:
        seeing, seen = _wings(rng, signal * echo, dwells)
        pixel, time = np.r_[pixel, seeing], np.r_[time, truth.take(seen)]
    pulse = _pulse(*_TAILS[rng.integers(len(_TAILS))] if rng.random() < 0.3 else (0, 1))
    time = _delayed(rng, time, pulse)
    inside = (time > -width / 2) & (time < (bins - 0.5) * width)
    keys = pixel[inside] * bins + np.rint(time[inside] / width).astype(int)
    counts = np.bincount(keys, minlength=side_px**2 * bins).reshape(side_px, side_px, bins)
    counts = (counts + rng.poisson(stray[..., None], counts.shape)).astype(np.float32)

    # The background is not known either, but counted in the other bins.
    others = rng.poisson(stray * (bins_in_span - bins))
    stray = (_estimated(others, dwells) / (bins_in_span - bins)).astype(np.float32)
    time, counted = np.arange(bins) * width, counts @ np.ones(bins, np.float32)
    shares = pulse.share_between(time[:, None] - time, width)
    totals = counted + stray * np.float32(bins_in_span - bins)
    cube = Cube(counts, totals, stray, np.ones(bins), time, shares, bins_in_span, sigma_ps=1)
    peaks = counts @ (np.abs(time[:, None] - time) < 1.5 * width).astype(np.float32)
    return Scan(cube.levelled(peaks.max(2)), counted + others, dwells, truth)


@cache
def _intensity_model() -> IntensityModel:
    return load_model(IntensityModel, None)[0]


@torch.no_grad()
def intensities(scans: list[Scan]) -> np.ndarray:
    planes = (
        np.stack(each, dtype=np.float32)[:, None]
        for each in zip(*(scan[1:3] for scan in scans), strict=True)
    )
    scaled = Scaled.of(*map(torch.from_numpy, planes))
    (first,) = _intensity_model()(*scaled[:3], torch.tensor(_GUIDE_CONTRAST), iterations=1)
    return first.amplitude.clamp(min=0).square()[:, 0].numpy()


def pooling_batch(rng: np.random.Generator, size: int, progress: float) -> PoolingBatch:
    bins = int(rng.choice(_DEEP_BINS if rng.random() < _DEEP_SHARE * progress else _BINS))
    scans = [scanned(rng, relief(rng, SIDE_PX), bins) for _ in range(size)]
    inputs = [
        pooling_inputs(
            cube, tone_of(light), dwells, 1, cube.time_ps[1], np.mean(dwells > 0) ** -0.5
        )
        for (cube, _, dwells, _), light in zip(scans, intensities(scans), strict=True)
    ]
    evidence = Evidence(*(torch.from_numpy(np.stack(each)) for each in zip(*inputs, strict=True)))
    return PoolingBatch(
        evidence, torch.from_numpy(np.stack([each.truth for each in scans], dtype=np.float32))
    )


class PoolingLoss(nn.Module):
    """How unlikely the true depth was thought, and the log of each scene's error."""

    def __init__(self, model: PoolingModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: PoolingBatch) -> Tensor:
        device = next(self.parameters()).device
        evidence = Evidence(*(each.to(device) for each in batch.evidence))
        truth = batch.truth.to(device)
        # Probabilities of a millionth matter here, which half precision would lose.
        with torch.autocast(device.type, enabled=False):
            belief = self.model(evidence)
            surface, places = truth.isfinite().float(), evidence.places
            presence = F.binary_cross_entropy_with_logits(belief.surface_logit, surface)
            share = surface / surface.sum((1, 2), keepdim=True).clamp(min=200)
            truth = truth.nan_to_num()
            place = (truth / places[:, 1, None, None]).clamp(0, places.shape[1] - 1.001)[..., None]
            below, weight = place.long(), place.frac()
            total = 3 * presence
            for logits, worth in zip(belief.logits, (0.1, 0.15, 0.5), strict=True):
                step = truth.shape[1] // logits.shape[1]
                index, part = below[:, ::step, ::step], weight[:, ::step, ::step]
                log = logits.log_softmax(3)
                surprise = -torch.lerp(log.gather(3, index), log.gather(3, index + 1), part)[..., 0]
                total = (
                    total
                    + worth * step**2 * (surprise * share[:, ::step, ::step]).sum((1, 2)).mean()
                )
            miss = ((log.exp().flatten(1, 2) @ places[..., None]).view_as(truth) - truth).abs()
            squared, absolute = ((each * share).sum((1, 2)) for each in (miss**2, miss))
            return total + (0.25 * (squared + 0.03).log() + 0.3 * (absolute + 0.03).log()).mean()

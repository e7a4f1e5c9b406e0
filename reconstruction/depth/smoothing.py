"""Timing a surface finely, from the photons of all the nearby pixels that lie on it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pimae.reconstruction.depth.clear_returns import SATURATED_SIGMAS
from pimae.reconstruction.depth.surfaces import Surface

_WIDTHS_PX = (0.7, 1.0, 1.4, 2.0, 2.8)
_REACH_WIDTHS = 2.1
_TRIAL_PIXELS = 3000
_SAME_SURFACE_SIGMAS = 2.5
_AGREEING_STDS = 3.5
_BIAS_FACTOR = 1.4
"""Of the variance. At the best width, unseen relief costs nearly half as much as the noise."""
_FINEST_SIGMAS = 0.02
"""No pulse's shape is known well enough to time it better than this."""
_STANDING_SIGMAS = 0.1
"""A return that its own photons time this well stands as measured, and a poorer one in part."""
_UNPILED_SHARE = 0.8
_MOST_PAIRS_AT_ONCE = 2**16


class Timed(NamedTuple):
    """Pictures; NaN for no surface."""

    time_ps: np.ndarray
    time_std_ps: np.ndarray


class _Planes(NamedTuple):
    height: np.ndarray
    """Above each pixel's rough surface."""
    variance: np.ndarray
    support: np.ndarray
    down: np.ndarray
    """The slope for each row, as `across` is for each column."""
    across: np.ndarray


@dataclass(frozen=True, eq=False)
class _Samples:
    """Padded pictures, flat, in pulse widths. A photon then has about the weight one."""

    surface: np.ndarray
    miss: np.ndarray
    """Of the pixel's own time from its rough surface."""
    weight: np.ndarray
    stride: int
    allowed: np.ndarray
    """How far a neighbour may lie from each pixel's slope, and still be on its surface."""
    slopes: np.ndarray | None = None
    """(2, pixels), down and across."""

    def planes(self, pixel: np.ndarray, width_px: float) -> _Planes:
        reach_px = _REACH_WIDTHS * width_px
        down, across = np.indices((2 * int(reach_px) + 1,) * 2).reshape(2, -1) - int(reach_px)
        distance_px = np.hypot(down, across)
        used = distance_px <= reach_px
        down, across = down[used], across[used]
        kernel = np.exp(-0.5 * (distance_px[used] / width_px) ** 2)
        powers = [down**0, down, across, down**2, down * across, across**2, kernel]
        terms = (kernel * np.stack(powers)).astype(np.float32)
        chunks = np.array_split(pixel, -(-len(pixel) * len(down) // _MOST_PAIRS_AT_ONCE))
        sums = [self._sums(chunk, np.c_[down, across], terms) for chunk in chunks]
        return _solve(np.concatenate(sums, 1, dtype=float))

    def _sums(self, pixel: np.ndarray, offsets: np.ndarray, terms: np.ndarray) -> np.ndarray:
        near = pixel + (offsets @ [self.stride, 1])[:, None]
        step, weight = self.surface.take(near), self.weight.take(near)
        step -= self.surface[pixel]
        if self.slopes is not None:
            step -= offsets.astype(np.float32) @ self.slopes[:, pixel]
        weight *= np.abs(step) < self.allowed[pixel]
        step += self.miss.take(near)
        pull = weight * step
        excess = pull * step - np.sign(weight)
        return np.concatenate([terms @ weight, terms[:3] @ pull, terms[:1] @ excess])

    def with_slopes(self, pixel: np.ndarray) -> "_Samples":
        """Where times are so exact that the next pixel on a slope would seem another surface."""
        if not len(pixel := pixel[self.allowed[pixel] < _SAME_SURFACE_SIGMAS / 2]):
            return self
        loose = replace(self, allowed=np.full_like(self.allowed, _SAME_SURFACE_SIGMAS))
        slopes = np.zeros((2, len(self.weight)), np.float32)
        slopes[:, pixel] = loose.planes(pixel, 1)[-2:]
        return replace(self, slopes=slopes)


def _solve(sums: np.ndarray) -> _Planes:
    w, wy, wx, wyy, wxy, wxx, w_squared_kernel, t, ty, tx, excess = sums
    # Slight priors: the surface lies where it was found, and is not steep.
    w, wyy, wxx = w + 1, wyy + 4, wxx + 4
    determinant = wyy * wxx - wxy**2
    lever_y = (wxx * wy - wxy * wx) / determinant
    lever_x = (wyy * wx - wxy * wy) / determinant
    support = w - lever_y * wy - lever_x * wx
    height = (t - lever_y * ty - lever_x * tx) / support
    down = (wxx * ty - wxy * tx) / determinant
    across = (wyy * tx - wxy * ty) / determinant
    # What the plane leaves unexplained beyond the noise is relief, of which it misses a part.
    relief = np.maximum(excess - down * ty - across * tx - support * height**2, 0) / w
    noise = (w_squared_kernel + 1) / w / support
    variance = _BIAS_FACTOR * noise + 0.5 * relief
    return _Planes(height, variance, support, down - lever_y * height, across - lever_x * height)


def _best_width_px(samples: _Samples, pixel: np.ndarray) -> float:
    """The one with the least squared error, by Stein's estimate of it, on some of the pixels."""
    if not len(pixel := pixel[samples.weight[pixel] > 0]):
        return _WIDTHS_PX[0]
    pixel = pixel[:: max(1, len(pixel) // _TRIAL_PIXELS)]
    weight, risks = samples.weight[pixel], []
    for width_px in _WIDTHS_PX:
        height, _, support = samples.planes(pixel, width_px)[:3]
        risks.append(np.sum(weight * ((height - samples.miss[pixel]) ** 2 + 2 / support)))
        if risks[-1] > min(risks):
            break
    return _WIDTHS_PX[int(np.argmin(risks))]


def _own_share(layer: Surface, sigma_ps: float) -> np.ndarray:
    """How far each pixel's own time stands, whatever its neighbours say."""
    share = np.minimum(_STANDING_SIGMAS * sigma_ps / layer.time_std_ps, 1) ** 2
    # Under pile-up, a later and brighter return looks much the same, and neighbours can tell.
    share *= np.minimum(layer.photons / (layer.signal + 1e-9) / _UNPILED_SHARE, 1)
    # A saturated return could lie well before its neighbours, and keeps its wide bar.
    return np.where(
        layer.clear, np.maximum(share, layer.time_std_ps >= SATURATED_SIGMAS * sigma_ps), 0
    )


def _from_neighbours(layer: Surface, wanted: np.ndarray, sigma_ps: float) -> Timed:
    """For each wanted pixel in turn."""
    margin_px = int(_REACH_WIDTHS * _WIDTHS_PX[-1])
    # Single precision is quicker. What it rounds away from the surface is kept in the miss.
    origin_ps = layer.surface_ps[wanted][0]
    surface = ((layer.surface_ps - origin_ps) / sigma_ps).astype(np.float32)
    surface_ps = origin_ps + surface.astype(float) * sigma_ps
    planes = surface, (layer.time_ps - surface_ps) / sigma_ps, (sigma_ps / layer.time_std_ps) ** 2
    surface, miss, weight = (
        np.pad(np.nan_to_num(plane.astype(np.float32)), margin_px).ravel() for plane in planes
    )
    allowed = np.minimum(_AGREEING_STDS * np.sqrt(2 / (weight + 0.3)), _SAME_SURFACE_SIGMAS)
    pixel = np.flatnonzero(np.pad(wanted, margin_px))
    samples = _Samples(surface, miss, weight, wanted.shape[1] + 2 * margin_px, allowed)
    samples = samples.with_slopes(pixel)
    height, variance = samples.planes(pixel, _best_width_px(samples, pixel))[:2]
    return Timed(surface_ps[wanted] + height * sigma_ps, np.sqrt(variance) * sigma_ps)


def fit_planes(layer: Surface, mask: np.ndarray, sigma_ps: float) -> Timed:
    """At each scanned pixel with a surface, a plane through the times nearby that agree with it."""
    time_ps, std_ps = np.where(mask & layer.clear, (layer.time_ps, layer.time_std_ps), np.nan)
    own = _own_share(layer, sigma_ps)
    if (wanted := mask & np.isfinite(layer.surface_ps) & (own < 1)).any():
        pooled = _from_neighbours(layer, wanted, sigma_ps)
        alone = (time_ps[wanted], std_ps[wanted])
        own = np.maximum(own[wanted], np.abs(pooled.time_ps - alone[0]) > _AGREEING_STDS * alone[1])
        time_ps[wanted], std_ps[wanted] = (1 - own) * pooled + own * np.nan_to_num(alone)
    return Timed(time_ps, np.hypot(std_ps, _FINEST_SIGMAS * sigma_ps))

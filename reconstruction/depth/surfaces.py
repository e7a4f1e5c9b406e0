"""Each scanned pixel's surfaces: its clear returns, and those that only pooling shows."""

from dataclasses import dataclass, fields, replace

import numpy as np

from pimae.reconstruction.depth.arrivals import Arrivals
from pimae.reconstruction.depth.background import Background
from pimae.reconstruction.depth.clear_returns import explained_ps
from pimae.reconstruction.depth.guide import Guide
from pimae.reconstruction.depth.likelihood import PULSE, evaluate, expected_std_ps
from pimae.reconstruction.depth.occupancy import find_occupancy
from pimae.reconstruction.depth.peaks import CLEAR_PHOTONS, brightest
from pimae.reconstruction.depth.pooling import Pooler, Question
from pimae.reconstruction.depth.presence import surface_present

RESOLVED_SIGMAS = 6
_POOLED_LAYERS = 4
_WEAKEST_SHARE, _NEVER_TOO_WEAK = 0.1, 2
"""Of the first surface's photons, for a further one that only pooling shows; or this many."""
_RARE_SHARE = 0.05
"""Of the scanned pixels. Behind a layer that is rarer, only clear returns are looked for."""
_LAYER_SHARE = 0.5
_LAYER_REACH = 5
"""Wide, or the straddling pixels round a narrow gap would pass for a layer."""


@dataclass(frozen=True, eq=False)
class Surface:
    """Pictures of one surface a pixel. Times count from the window's start; NaN is none."""

    surface_ps: np.ndarray
    """The likeliest surface, roughly, also where the pixel is unscanned or has no photon."""
    lean_ps: np.ndarray
    """From there to the mean over all the surfaces that the pixel may lie on."""
    doubt_ps: np.ndarray
    """The standard deviation over those surfaces."""
    clear: np.ndarray
    """Where the pixel's own photons settle it."""
    time_ps: np.ndarray
    """That surface as timed by the pixel's own photons alone."""
    time_std_ps: np.ndarray
    photons: np.ndarray
    """Counted within the pulse."""
    signal: np.ndarray
    """What the surface would have given without dead time."""
    stretch: np.ndarray

    @staticmethod
    def of(pulses: np.ndarray, shape: tuple[int, ...]) -> "Surface":
        """From clear returns, one a pixel at most."""
        time_ps, std_ps = np.full((2, *shape), np.nan)
        photons, signal, lean_ps, doubt_ps = np.zeros((4, *shape))
        own = time_ps, std_ps, photons, signal, np.ones(shape)
        for name, picture in zip(
            ("time_ps", "std_ps", "counted", "signal", "stretch"), own, strict=True
        ):
            picture.ravel()[pulses["pixel"]] = pulses[name]
        return Surface(time_ps, lean_ps, doubt_ps, photons > 0, *own)

    def as_pulses(self, scanned: np.ndarray) -> np.ndarray:
        pixel = np.flatnonzero(np.isfinite(self.surface_ps) & scanned)
        pulses = np.zeros(len(pixel), PULSE)
        pulses["pixel"] = pixel
        for name, picture in {
            "time_ps": self.surface_ps,
            "signal": self.signal,
            "counted": self.photons,
            "stretch": self.stretch,
        }.items():
            pulses[name] = picture.take(pixel)
        return pulses

    def mixed(self, other: "Surface", where: np.ndarray) -> "Surface":
        names = [field.name for field in fields(self)]
        return Surface(*(np.where(where, getattr(other, n), getattr(self, n)) for n in names))


def _timed_faintly(background: Background, arrivals: Arrivals, rough_ps: np.ndarray) -> np.ndarray:
    """The pulses near the rough times, in the pixels that have a photon there.

    Each takes one step towards its likeliest time, as its few photons would lead it to a stray one.
    """
    half_ps, response = arrivals.half_window_ps, arrivals.response
    pixel = np.flatnonzero(np.isfinite(rough_ps) & (arrivals.dwells > 0))
    counted = arrivals.photons.within(pixel, rough_ps.flat[pixel], half_ps)
    pixel, counted = pixel[counted > 0], counted[counted > 0]
    pulses, time_ps = np.ones(len(pixel), PULSE), rough_ps.flat[pixel]
    live = arrivals.live.at(pixel, time_ps)
    above = np.maximum(
        counted - background.per_ps(pixel, time_ps) * live * 2 * half_ps, 0.3 * counted**0.5
    )
    pulses["pixel"], pulses["time_ps"], pulses["counted"] = pixel, time_ps, counted
    pulses["signal"] = above / np.maximum(live, 0.05) / response.share_between(0, 2 * half_ps)
    pulses["std_ps"] = expected_std_ps(background, pulses, live)
    pull = evaluate(background, arrivals, pulses, np.arange(len(pulses))).by_time
    pulses["time_ps"] += np.clip(
        pull * pulses["std_ps"] ** 2, -2 * response.sigma_ps, 2 * response.sigma_ps
    )
    return pulses


def _pooled_surface(
    background: Background,
    arrivals: Arrivals,
    intensity: np.ndarray,
    pooler: Pooler,
    peaks: Surface,
    least: np.ndarray,
) -> tuple[Surface, Arrivals, bool]:
    """The likeliest surface among those that give a pixel the photons in `least` or more.

    With it come the photons at occupied depths, among which any other surface must lie, and
    whether there was anything to pool.
    """
    shape = arrivals.dwells.shape
    scanned = arrivals.dwells > 0
    if (peaks.photons >= CLEAR_PHOTONS)[scanned].all():
        return peaks, arrivals, True
    occupancy = find_occupancy(arrivals, background, peaks.time_ps, peaks.photons, least)
    arrivals = occupancy.lit(arrivals)
    settled = peaks.photons * (peaks.photons >= CLEAR_PHOTONS)
    if not occupancy.any_block:
        return (
            peaks.mixed(Surface.of(np.zeros(0, PULSE), shape), peaks.photons < least),
            arrivals,
            False,
        )
    guide = Guide.of(intensity, arrivals.spacing_px)
    pooled = pooler(Question(background, arrivals, occupancy, guide, settled))
    present = surface_present(background, pooled, guide.edges, settled, least)

    # A peak of a few photons may be light that bounced twice, so it yields to sure neighbours.
    undecided = np.isnan(pooled.time_ps) | ~present
    alone = peaks.photons >= np.where(undecided, np.maximum(least, 1), CLEAR_PHOTONS)
    surface_ps = np.where(present, pooled.time_ps, np.nan)
    if least.any():
        pixel = np.flatnonzero(np.isfinite(pooled.time_ps) & scanned)
        counted = np.zeros(shape)
        counted.flat[pixel] = arrivals.photons.within(
            pixel, pooled.time_ps.flat[pixel], arrivals.half_window_ps
        )
        surface_ps[arrivals.local_mean(counted - least) < 0] = np.nan
    faint = Surface.of(
        _timed_faintly(background, arrivals, np.where(alone, np.nan, surface_ps)), shape
    )
    faint = replace(
        faint, surface_ps=surface_ps, lean_ps=pooled.lean_ps, doubt_ps=pooled.doubt_ps, clear=alone
    )
    return faint.mixed(peaks, alone), arrivals, True


def without_returns(background: Background, arrivals: Arrivals, pulses: np.ndarray) -> Arrivals:
    """The photons that those returns, with their tails, do not explain."""
    windows_ps = explained_ps(background, pulses, RESOLVED_SIGMAS)
    return arrivals.of(arrivals.photons.without(pulses["pixel"], *windows_ps))


def unpooled_surfaces(pulses: np.ndarray, shape: tuple[int, ...]) -> list[Surface]:
    """Each pixel's brightest return, then its next, and so on."""
    layers = []
    while len(pulses):
        first = brightest(pulses)
        layers.append(Surface.of(pulses[first], shape))
        pulses = np.delete(pulses, first)
    return layers


def pooled_surfaces(
    background: Background,
    arrivals: Arrivals,
    pulses: np.ndarray,
    intensity: np.ndarray,
    pooler: Pooler,
) -> list[Surface]:
    """The same, with the surfaces that are too faint for one pixel. `pulses` are the clear ones."""
    shape = arrivals.dwells.shape
    reach_ps = RESOLVED_SIGMAS * arrivals.response.sigma_ps
    layers, least, more = list[Surface](), np.zeros(shape), True
    while more and len(layers) < _POOLED_LAYERS:
        first = pulses[brightest(pulses)]
        surface, arrivals, more = _pooled_surface(
            background, arrivals, intensity, pooler, Surface.of(first, shape), least
        )
        if not np.isfinite(surface.surface_ps).any():
            break
        layers.append(surface)
        apart_ps = np.abs(pulses["time_ps"] - surface.surface_ps.flat[pulses["pixel"]])
        pulses = pulses[
            ~np.where(surface.clear.flat[pulses["pixel"]], apart_ps == 0, apart_ps < reach_ps)
        ]
        more &= bool(np.mean(surface.photons[arrivals.dwells > 0] > 0) > _RARE_SHARE)
        if more:
            arrivals = without_returns(background, arrivals, surface.as_pulses(arrivals.dwells > 0))
        least = np.clip(_WEAKEST_SHARE * layers[0].photons, 1e-9, _NEVER_TOO_WEAK)
    return layers + unpooled_surfaces(pulses[pulses["counted"] >= CLEAR_PHOTONS], shape)


def nearest_first(layers: list[Surface], arrivals: Arrivals, pooling: bool) -> list[Surface]:
    """Behind a see-through layer the brightest return changes from pixel to pixel, so there
    they go by range."""
    if len(layers) < 2 or not pooling:
        return layers
    layers, (first, second) = list(layers), layers[:2]
    see_through = (
        arrivals.local_mean((first.photons > 0) & (second.photons > 0), _LAYER_REACH) > _LAYER_SHARE
    )
    # Light that bounced twice is late too, so a weak return also yields to a nearer layer close by.
    layered = arrivals.local_mean(np.isfinite(second.surface_ps)) > _LAYER_SHARE
    yields = see_through | (layered & (first.photons < CLEAR_PHOTONS + 2 * second.photons))
    for last in reversed(range(1, len(layers))):
        for rank in range(last):
            near, far = layers[rank : rank + 2]
            if (swap := yields & (far.surface_ps < near.surface_ps)).any():
                layers[rank : rank + 2] = near.mixed(far, swap), far.mixed(near, swap)
    return layers

"""Built-in scenes with awkward light: fog, glass, glare, daylight, distance and polarisation."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pimae.sim.scene import Scene, View

_WALL_M = 5.0


def _shares(view: View) -> tuple[np.ndarray, np.ndarray]:
    """How far down and across the field each of a picture's pixels is, from 0 to 1."""
    down, across = ((np.arange(length) + 0.5) / length for length in view.fine_shape)
    return down[:, None], across[None]


def _box(view: View, top: float, bottom: float, left: float, right: float) -> np.ndarray:
    down, across = _shares(view)
    return (top <= down) & (down < bottom) & (left <= across) & (across < right)


def _disc(view: View, top: float, left: float, radius: float) -> np.ndarray:
    down, across = _shares(view)
    return np.hypot(down - top, across - left) < radius


def _cutouts(
    view: View, reflectivity: Any, distance_m: Any, *things: tuple[np.ndarray, float, float]
) -> Scene:
    """Flat things before a backdrop, far ones first. Each is a mask, a reflectivity and metres."""
    for mask, own, own_m in things:
        reflectivity = np.where(mask, own, reflectivity)
        distance_m = np.where(mask, own_m, distance_m)
    return view.flat(np.broadcast_to(reflectivity, view.fine_shape), distance_m)


def _fog(view: View) -> Scene:
    person = _box(view, 0.42, 1, 0.22, 0.46) | _disc(view, 0.33, 0.34, 0.1)
    return _cutouts(view, 0.5, _WALL_M, (person, 0.5, 3.5))


def _window(view: View) -> Scene:
    netted = _box(view, 0, 1, 0.5, 1)
    glass = view.flat(np.full(view.fine_shape, 0.06), 2.0)
    net = view.flat(netted * 0.25, np.where(netted, 3.5, np.nan))
    return replace(
        _cutouts(view, 0.9, _WALL_M, (_disc(view, 0.35, 0.3, 0.17), 0.4, _WALL_M)),
        layer_reflectivity=np.stack([glass.reflectivity, net.reflectivity]),
        layer_range_m=np.stack([glass.range_m, net.range_m]),
        layer_transmission=np.stack(np.broadcast_arrays(0.92, 1 - 0.3 * netted), dtype="f4"),
    )


def _retro(view: View) -> Scene:
    """With the default laser, the sign sends two photons a pulse."""
    return _cutouts(view, 0.5, _WALL_M, (_disc(view, 0.4, 0.6, 0.17), 1000, _WALL_M))


def _outdoors(view: View) -> Scene:
    def ground_m(down: Any) -> Any:
        return 1.65 / np.maximum(down - 0.34, 1e-3)

    down, _ = _shares(view)
    sky = down < 0.52
    tree = _box(view, 0.3, 0.6, 0.2, 0.27) | _disc(view, 0.24, 0.235, 0.16)
    return _cutouts(
        view,
        np.where(sky, 0.9, 0.3),
        np.where(sky, np.nan, ground_m(down)),
        (_box(view, 0.25, 0.57, 0.55, 0.92), 0.7, ground_m(0.57)),
        (tree, 0.35, ground_m(0.6)),
        (_box(view, 0.56, 0.78, 0.42, 0.66), 0.55, ground_m(0.78)),
    )


def _far(view: View) -> Scene:
    return _cutouts(
        view,
        0.5,
        np.where(_box(view, 0.15, 1, 0, 1), 151.0, np.nan),
        (_box(view, 0.45, 1, 0.12, 0.42), 0.8, 149.0),
        (_disc(view, 0.55, 0.7, 0.17), 0.9, 146.5),
    )


def _polarisation(view: View) -> Scene:
    """A metal disc and a painted plate are as bright as the rough wall, and differ in channel."""
    metal, paint = _disc(view, 0.35, 0.3, 0.2), _box(view, 0.5, 0.88, 0.5, 0.88)
    crossed = np.select([metal, paint], [0.04, 0.25], 0.47).astype("f4")
    return replace(view.flat(np.full(view.fine_shape, 0.8), 2.0), crossed_share=crossed)


class FieldScene(NamedTuple):
    make: Callable[[View], Scene]
    physics: Mapping[str, Any] = {}
    """The simulator's constants that it needs, unless the user gives others."""


FIELD_SCENES = {
    "fog": FieldScene(_fog, {"fog_extinction_per_m": 0.2, "signal_rate_hz": 200_000}),
    "window": FieldScene(_window),
    "retro": FieldScene(_retro),
    "outdoors": FieldScene(_outdoors, {"daylight_rate_hz": 4e6, "signal_rate_hz": 1e6}),
    "far": FieldScene(_far, {"full_scale_deg": 2}),
    "polarisation": FieldScene(_polarisation, {"channel_efficiencies": [0.5, 0.5]}),
}

"""What range sensors make of a heap: LiDARs, sparse scans that were filled in, and depth cameras.

No photons are made. Each fault is drawn over a wider range than any one sensor shows.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from pimae.sim.depth_flaws import blurred, ripples, rise_a_pixel
from pimae.sim.families import block
from pimae.sim.heaps import Heap, Thing
from pimae.sim.random_scenes import log_uniform
from pimae.sim.tracing import Piece, Solid, placed, turned

_MOST_BEAMS = 22_000
_NO_RETURN = 1e4


class LabelledCloud(NamedTuple):
    xyz: np.ndarray
    """(n, 3), with x to the right, y away from the scanner and z up."""
    owner: np.ndarray
    """The number of each point's thing; -1 for the background and for stray returns."""


class SensorView(NamedTuple):
    """A heap before a scanner that is at the origin and looks along z."""

    things: list[Thing]
    fittings: list[Piece]
    distance: float
    step: float
    """Between beams, as a tangent."""
    shape: tuple[int, int]

    @property
    def step_length(self) -> float:
        return self.step * self.distance

    def raster(self, finer: tuple[float, float] = (1, 1)) -> np.ndarray:
        """Tangents (2, rows, columns)."""
        up, across = (
            np.arange(-count / 2, count / 2, 1 / factor) * self.step
            for count, factor in zip(self.shape, finer, strict=True)
        )
        return np.array(np.meshgrid(across, up))

    def trace(self, tangents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each beam's depth and owner."""
        rays = np.r_[tangents.reshape(2, -1), np.ones((1, tangents[0].size))].astype(np.float32)
        depth, owner = np.full(rays.shape[1], _NO_RETURN), np.full(rays.shape[1], -1)
        for number, pieces in enumerate([self.fittings, *(t.pieces for t in self.things)], -1):
            beams = np.arange(len(depth) if pieces else 0)
            if number >= 0:
                outline = self.things[number].skin[:, :2] / self.things[number].skin[:, 2:]
                middle, reach = (
                    (outline.max(0) + outline.min(0)) / 2,
                    0.65 * np.ptp(outline, axis=0),
                )
                beams = beams[(np.abs(rays[:2] - middle[:, None]) < reach[:, None]).all(0)]
            if len(beams):
                hits = Solid(pieces).first_hits(np.zeros(3), rays[:, beams])
                hits = np.where((hits > 0) & (hits < 3 * self.distance), hits, np.inf).min(0)
                nearer = hits < depth[beams]
                depth[beams[nearer]], owner[beams[nearer]] = hits[nearer], number
        return depth.reshape(tangents.shape[1:]), owner.reshape(tangents.shape[1:])


def _view(heap: Heap, is_wide: bool, rng: np.random.Generator) -> SensorView:
    from_above = rng.random() < (0.8 if is_wide else 0.25)
    down_deg = (
        rng.uniform(25, 85 if rng.random() < 0.3 else 60) if from_above else rng.uniform(-8, 35)
    )
    turn = turned(pitch=-max(down_deg, 0), roll=rng.choice([0, rng.normal(0, 4)]))
    skins = np.concatenate([thing.skin for thing in heap.things]) @ turn.T
    low, high = skins.min(0), skins.max(0)
    aspect = rng.choice([1, 0.75] if is_wide else [1, 1, 1, 0.6])
    half_field = max(high[0] - low[0], (high[1] - low[1]) / aspect) / 2
    half_field *= log_uniform(rng, *((0.7, 1.9) if heap.is_crowded else (0.95, 2.3)))
    distance = half_field / (rng.uniform(0.3, 0.6) if is_wide else log_uniform(rng, 0.1, 0.5))
    distance = max(distance, 1.3 * (high - low)[2])
    aside = rng.normal(0, 0.1 * half_field, 2) - [0, 0.25 * half_field * (down_deg < 5)]
    shift = np.r_[aside, distance] - (low + high) / 2
    fittings = placed(heap.fittings, turn, shift)
    if rng.random() < (0.3 if is_wide else 0.7):
        facing = turn if down_deg < 50 and rng.random() < 0.4 else np.eye(3)
        facing = facing @ turned(rng.choice([0, 0, rng.normal(0, 20)]))
        behind = (skins @ facing[:, 2]).max() + 1 + log_uniform(rng, 0.02, 2.5)
        fittings += placed([block("box", (0, 0, behind), (99, 99, 1))], facing, shift)
    beams_a_length = log_uniform(rng, *((50, 130) if heap.is_crowded else (25, 110)))
    side = np.clip(2 * half_field * beams_a_length, 32, np.sqrt(_MOST_BEAMS / aspect))
    things = [thing.moved(shift, turn) for thing in heap.things if rng.random() < 0.985]
    step = 2 * half_field / distance / side
    return SensorView(things, fittings, distance, step, (round(side * aspect), round(side)))


def _steepness(depth: np.ndarray, view: SensorView) -> np.ndarray:
    return rise_a_pixel(depth) / view.step / depth


def _cloud(tangents: np.ndarray, depth: np.ndarray, owner: np.ndarray) -> LabelledCloud:
    met = depth < _NO_RETURN / 2
    return LabelledCloud((np.array([tangents[0], met, tangents[1]]) * depth)[:, met].T, owner[met])


def flawless(view: SensorView, rng: np.random.Generator) -> LabelledCloud:
    """In a raster whose beams may be a little irregular."""
    tangents = view.raster()
    tangents += rng.normal(0, rng.choice([0, 0.3]) * view.step, tangents.shape)
    return _cloud(tangents, *view.trace(tangents))


def _lidar(view: SensorView, rng: np.random.Generator) -> LabelledCloud:
    """In a raster, in lines or in random directions."""
    denser = rng.uniform(1.2, 2.4) if (luck := rng.random()) < 0.2 else 1
    tangents = view.raster((1 / denser, denser))
    if luck > 0.8:
        tangents += rng.normal(0, 2 * view.step, tangents.shape)
    depth, owner = view.trace(tangents)
    noise = log_uniform(rng, 0.03, 1.3)
    tangents += rng.normal(0, rng.choice([0, noise / 3]) * view.step, tangents.shape)
    return _cloud(tangents, rng.normal(depth, noise * view.step_length), owner)


def _all_sides(view: SensorView, rng: np.random.Generator) -> LabelledCloud:
    """As when scans from several places were merged."""
    xyz, owner = _lidar(view._replace(things=[]), rng)
    count = round(max(view.shape) * log_uniform(rng, 3, 20))
    skins = [Solid(thing.pieces).surface(min(count, 2500), rng) for thing in view.things]
    if view.fittings:  # the side that a thing stands on is never seen
        fittings = Solid(view.fittings)
        skins = [skin[~fittings.holds(skin - [0, 0.01, 0])] for skin in skins]
    seen = rng.normal(np.concatenate(skins), log_uniform(rng, 0.03, 0.5) * view.step_length)
    owners = np.repeat(np.arange(len(skins)), [*map(len, skins)])
    return LabelledCloud(np.r_[xyz, seen[:, [0, 2, 1]]], np.r_[owner, owners])


def sparse_scan(view: SensorView, rng: np.random.Generator) -> LabelledCloud:
    """Outlines are ragged, thin parts broken or fat, and steep surfaces lumpy and full of holes."""
    depth, owner = view.trace(tangents := view.raster())
    slope, patch = _steepness(depth, view).clip(0, 8), rng.choice([1, 2, 2])
    noise = log_uniform(rng, 0.05, 0.6) * (1 + rng.uniform(0, 0.4) * slope)
    depth = rng.normal(depth, noise * view.step_length)
    skipped = rng.random(np.add(depth.shape, 1) // patch) > log_uniform(rng, 0.12, 0.45)
    skipped = skipped.repeat(patch, 0).repeat(patch, 1)[: len(depth), : depth.shape[1]]
    nearest = ndimage.distance_transform_edt(skipped, return_distances=False, return_indices=True)
    guess, guessed_owner = depth[tuple(nearest)], owner[tuple(nearest)]
    # A learned fill is right more often than the nearest sample is.
    skill = ripples(depth.shape, 2, rng) + rng.uniform(-1.5, 0.5)
    right = (guessed_owner == owner) & (np.abs(guess - depth) < 30 * view.step_length)
    guess += np.where(right, (skill + 1.5).clip(0, 1), skill > 0) * (depth - guess)
    owner = np.where(skipped & (skill <= 0), guessed_owner, owner)
    depth = np.where(skipped, blurred(guess, rng.uniform(2, 8) * view.step_length), depth)
    lumps = skipped * (ripples(depth.shape, rng.uniform(1, 2.5), rng) > rng.uniform(1.8, 3.2))
    depth += lumps * (slope > 1) * slope * rng.normal(0, 1.5) * view.step_length
    flying = _steepness(depth, view) > rng.uniform(5, 9)
    return _cloud(tangents, np.where(flying, _NO_RETURN, depth), owner)


def depth_camera(view: SensorView, rng: np.random.Generator) -> LabelledCloud:
    """Edges waver, depth comes in steps, and what is steep, dark or in shadow is missing."""
    tangents, shape = view.raster(), view.shape
    waver = np.array([ripples(shape, rng.uniform(0.5, 1.5), rng) for _ in "xy"])
    depth, owner = view.trace(tangents + log_uniform(rng, 0.08, 0.5) * view.step * waver)
    # The projector stands to one side. A point is in shadow if one before it shifts past it.
    side = rng.choice([-1, 1])
    lit_from = (side * tangents[0] + rng.uniform(0, 0.12) * view.distance / depth)[:, ::side]
    lost = (np.maximum.accumulate(lit_from, 1) > lit_from)[:, ::side]
    ragged = ripples(shape, rng.uniform(0.7, 3), rng)
    lost |= _steepness(depth, view) * np.exp(0.3 * ragged) > log_uniform(rng, 2.2, 9)
    darkness = rng.choice([2.2, 3.5, 3.5, 9, 9, 0.8], len(view.things) + 1)
    lost |= ragged > np.r_[darkness[1:], max(darkness[0], 2.2)][owner]
    at_a_step = ndimage.maximum_filter(depth, 2) - ndimage.minimum_filter(depth, 2)
    lost |= (at_a_step > 4 * view.step_length) & (ragged > rng.uniform(-1.5, 2))
    for _ in range(rng.integers(3)):
        depth = blurred(depth, rng.uniform(1.5, 5) * view.step_length)
    growth = view.step_length * (depth / view.distance).clip(0, 3) ** 2
    noise = log_uniform(rng, 0.04, 0.4) * ripples(shape, rng.uniform(0.4, 1.5), rng)
    depth += growth * (noise + rng.uniform(0, 0.4) * ripples(shape, rng.uniform(4, 10), rng))
    level = log_uniform(rng, 0.1, 1.2) * view.step / view.distance
    stepped = 1 / (np.round(1 / depth / level) * level).clip(1 / _NO_RETURN)
    lost |= (depth > 3 * view.distance) | (
        (owner < 0) & (depth > rng.uniform(1.3, 4) * view.distance)
    )
    return _cloud(tangents, np.where(lost, _NO_RETURN, stepped), owner)


def _behind_a_window(
    cloud: LabelledCloud, view: SensorView, rng: np.random.Generator
) -> LabelledCloud:
    """Or a net. Either is background, and lets only some of the beams through."""
    tangents = view.raster()
    before = rng.uniform(0.6, 0.97) * min(thing.skin[:, 2].min() for thing in view.things)
    depth = before * rng.normal(1 + rng.normal(0, 0.1) * tangents[0], 0.2 * view.step)
    depth[rng.random(depth.shape) > rng.choice([1, 1, rng.uniform(0.25, 1)])] = _NO_RETURN
    pane = _cloud(tangents, depth, np.full(depth.shape, -1))
    through = rng.random(len(cloud.xyz)) < rng.choice([1, 1, rng.uniform(0.25, 1)])
    return LabelledCloud(
        np.r_[cloud.xyz[through], pane.xyz], np.r_[cloud.owner[through], pane.owner]
    )


def sensed(heap: Heap, rng: np.random.Generator) -> LabelledCloud:
    """By a sensor of any kind, from any height."""
    sensors = depth_camera, sparse_scan, _lidar, _all_sides
    shares = (0.66, 0.12, 0.21, 0.01) if heap.is_crowded else (0.14, 0.42, 0.32, 0.12)
    sensor = sensors[rng.choice(len(sensors), p=shares)]
    view = _view(heap, sensor is depth_camera, rng)
    if rng.random() < 0.03 or not view.things:
        return _lidar(view._replace(things=[]), rng)
    xyz, owner = sensor(view, rng)
    if rng.random() < 0.05 and np.prod(view.shape) < _MOST_BEAMS / 2:
        xyz, owner = _behind_a_window(LabelledCloud(xyz, owner), view, rng)
    if rng.random() < 0.2:
        strays = rng.random(len(xyz)) < log_uniform(rng, 0.002, 0.06)
        xyz[strays] *= rng.uniform(0.4, 1.4, (strays.sum(), 1))
        owner = np.where(strays, -1, owner)
    bow = rng.choice([0, 0, rng.normal(0, 0.06)])  # a scanner whose geometry is not calibrated
    return LabelledCloud(xyz * (1 + bow * (xyz[:, :1] / xyz[:, 1:2]) ** 2), owner)

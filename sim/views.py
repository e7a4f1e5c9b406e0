"""A solid as a scan shows it, without the photons: one-sided, sparse, noisy and partly hidden."""

from typing import NamedTuple

import numpy as np

from pimae.sim.families import block
from pimae.sim.heaps import Thing
from pimae.sim.random_scenes import log_uniform
from pimae.sim.range_sensors import SensorView, depth_camera, flawless, sparse_scan
from pimae.sim.tracing import Solid, placed, turned

_SURFACE_POINTS = 320
_MOST_BEAMS = 2000
_SENSORS = flawless, sparse_scan, depth_camera
_SHARES_OF_SENSORS = {False: (0.42, 0.51, 0.07), True: (0.43, 0.12, 0.45)}
"""For level views and for steep ones."""


class Sighting(NamedTuple):
    """Points are (n, 3), with x to the right, y away from the scanner and z up."""

    seen: np.ndarray
    whole: np.ndarray
    piece: np.ndarray
    """The number of the solid's piece that is nearest to each seen point."""


def any_pose(
    rng: np.random.Generator, most_yaw_deg: float = 180, steep: bool = False
) -> np.ndarray:
    """Turned about the vertical, seen from a little above or `steep`ly, and now and then tilted."""
    roll = rng.normal(0, 15 if rng.random() < 0.15 else 4)
    pitch = rng.uniform(-70, -30) if steep else rng.uniform(-38, 10)
    return turned(rng.uniform(-most_yaw_deg, most_yaw_deg), pitch, roll)


def _uncovered(places: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """False for up to 40% of `places` (2, n): those behind something round, straight or square."""
    if rng.random() < 0.4:  # an upright thing before it, which may cut it in two
        turn = turned(roll=rng.normal(0, 15))[:2, :2]
        across, up = turn @ places / places.std() - np.array([[rng.normal(0, 0.9)], [-2]])
        gaps = np.maximum(np.abs(across) * log_uniform(rng, 1.5, 20), up)
        return gaps >= np.quantile(gaps, rng.uniform(0.05, 0.4))
    angle = rng.uniform(0, 2 * np.pi)
    cover = np.array([[np.cos(angle)], [np.sin(angle)]]) * log_uniform(rng, 0.5, 5) * places.std()
    gaps = np.square(places - 2 * cover).sum(0)
    return gaps >= np.sort(gaps)[int(rng.uniform(0.05, 0.4) * len(gaps))]


def _scraps(
    floor: np.ndarray, seen: np.ndarray, step_length: float, rng: np.random.Generator
) -> np.ndarray:
    """Bits of the floor beside a solid's outline, which a scene's cutting may leave with it."""
    floor = floor[np.linalg.norm(floor - seen.mean(0), axis=1) < 2.5 * np.linalg.norm(seen.std(0))]
    steps, own = (xyz[:, :2] / xyz[:, 2:] * seen[0, 2] / step_length for xyz in (floor, seen))
    kept = np.zeros(len(floor), bool)
    for spot in rng.permutation(steps)[: rng.integers(8)]:
        if np.linalg.norm(own - spot, axis=1).min() < 2.5:
            kept |= np.linalg.norm(steps - spot, axis=1) < rng.uniform(1, 3)
    return floor[kept][: len(seen) // 10]


def _sensed(
    thing: Thing, pose: np.ndarray, distance: float, steep: bool, rng: np.random.Generator
) -> np.ndarray:
    """The points of a posed thing that lies along z. Steep views are often a depth camera's."""
    sensor = _SENSORS[rng.choice(len(_SENSORS), p=_SHARES_OF_SENSORS[steep])]
    span = 2 * np.abs(thing.skin[:, :2] / thing.skin[:, 2:]).max(0)
    beams = log_uniform(rng, 900 if sensor is depth_camera else 170, _MOST_BEAMS)
    step, up, fittings = np.sqrt(span.prod() / beams), pose[:, 1], []
    lowest = (thing.skin @ up).min()
    if sensor is sparse_scan and lowest < 0 and rng.random() < 0.6:
        fittings = placed([block("box", (0, lowest - 1, 0), (999, 1, 999))], pose)
    columns, rows = (span / step + 4).astype(int)
    xyz, owner = sensor(SensorView([thing], fittings, distance, step, (rows, columns)), rng)
    seen, floor = xyz[owner == 0][:, [0, 2, 1]], xyz[owner < 0][:, [0, 2, 1]]
    for _ in range(rng.choice(3, p=(0.55, 0.3, 0.15) if steep else (0.78, 0.22, 0))):
        if len(seen) > 9:
            places = seen[:, :2] / seen[:, 2:]
            seen = seen[_uncovered((places - places.mean(0)).T, rng)]
    return np.r_[seen, _scraps(floor, seen, step * distance, rng)] if len(seen) else seen


def sighting(
    solid: Solid, pose: np.ndarray, rng: np.random.Generator, steep: bool = False
) -> Sighting:
    whole = solid.surface(_SURFACE_POINTS, rng) @ pose.T
    low, high = whole.min(0), whole.max(0)
    reach = np.linalg.norm(high - low) / 2
    distance = reach * log_uniform(rng, 4, 20)
    shift = [0, 0, distance] - (low + high) / 2
    whole = whole + shift
    thing = Thing(placed(list(solid.pieces), pose, shift), whole)
    seen = _sensed(thing, pose, distance, steep, rng)
    if rng.random() < 0.15:
        seen = seen[rng.random(len(seen)) < rng.uniform(0.3, 1)]
    if rng.random() < 0.25:  # its foot is lost with the floor
        heights = whole @ pose[:, 1]
        seen = seen[seen @ pose[:, 1] > heights.min() + rng.uniform(0, 0.16) * reach]
    if (luck := rng.random()) < 0.15:  # other scanners' clouds may show some of the far side
        seen = np.r_[
            seen, whole[: len(whole) if luck < 0.03 else int(luck * 2 * min(len(seen), 200))]
        ]
    if rng.random() < 0.15:  # points that hang between its outline and what is behind
        seen[: rng.integers(1, 5), 2] += reach * rng.uniform(0.05, 0.4)
    noise = reach * log_uniform(rng, 0.002, 0.02) * np.array([0.2, 0.2, 1])
    seen = seen + noise * rng.standard_normal(seen.shape)
    piece = solid.nearest_piece((seen - shift) @ pose)
    return Sighting(seen[:, [0, 2, 1]], whole[:, [0, 2, 1]], piece)

"""A solid as a scan shows it, without the photons: one-sided, sparse, noisy and partly hidden."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import distance_transform_edt, median_filter

from pimae.sim.depth_flaws import blurred, ripples, rise_a_pixel
from pimae.sim.random_scenes import log_uniform
from pimae.sim.tracing import Solid, turned

_SURFACE_POINTS = 320
_MOST_BEAMS = 2000


class Sighting(NamedTuple):
    """Both are (n, 3), with x to the right, y away from the scanner and z up."""

    seen: np.ndarray
    whole: np.ndarray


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


def _filled_in(depth: np.ndarray, pixel: float, rng: np.random.Generator) -> np.ndarray:
    """As after a sparse scan: outlines are ragged, corners round, and thin parts broken or fat."""
    skipped = rng.random(depth.shape) > rng.uniform(0.18, 0.45)
    nearest = distance_transform_edt(skipped, return_distances=False, return_indices=True)
    guess = median_filter(np.nan_to_num(depth, posinf=1e9)[tuple(nearest)], 3)
    on_its_surface = np.abs(guess - depth) < 3 * pixel
    guess = np.where(on_its_surface, guess + rng.uniform(0.3, 1) * (depth - guess), guess)
    return np.where(skipped, np.where(guess < 1e9, guess, np.inf), depth)


def _by_a_depth_camera(depth: np.ndarray, pixel: float, rng: np.random.Generator) -> np.ndarray:
    """Edges are rounded, surfaces ripple, and what is steep is missing."""
    depth, ragged = np.nan_to_num(depth, posinf=1e9), ripples(depth.shape, 1.5, rng)
    lost = (depth == 1e9) | (
        rise_a_pixel(depth) * np.exp(0.3 * ragged) > pixel * rng.uniform(2.2, 7)
    )
    depth = blurred(depth, rng.uniform(1.5, 4) * pixel) + rng.uniform(0, 0.25) * pixel * ragged
    return np.where(lost, np.inf, depth)


def sighting(
    solid: Solid, pose: np.ndarray, rng: np.random.Generator, steep: bool = False
) -> Sighting:
    """Most `steep` views are a depth camera's, and most others a sparse scan's."""
    whole = solid.surface(_SURFACE_POINTS, rng) @ pose.T
    low, high = whole.min(0), whole.max(0)
    reach = np.linalg.norm(high - low) / 2
    scanner = (low + high) / 2 - [0, 0, reach * log_uniform(rng, 4, 20)]
    whole = whole - scanner
    tangents = whole[:, :2] / whole[:, 2:]
    low, span = tangents.min(0), np.ptp(tangents, axis=0)
    step = np.sqrt(span.prod() / log_uniform(rng, 170, _MOST_BEAMS))
    columns, rows = (span / step + 3).astype(int)
    cells = np.indices((columns, rows)).reshape(2, -1)
    grid = low[:, None] + step * (cells - rng.random((2, 1)) - 0.5)
    rays = (pose.T[:, :2] @ grid + pose.T[:, 2:]).astype(np.float32)
    depth = solid.first_hits(pose.T @ scanner, rays).min(0)
    if rng.random() < 0.55:
        flawed = _by_a_depth_camera if rng.random() < (0.8 if steep else 0.1) else _filled_in
        depth = flawed(depth.reshape(columns, rows), step * whole[0, 2], rng).ravel()
    hit = np.flatnonzero(np.isfinite(depth))
    for _ in range(
        rng.choice(3, p=(0.55, 0.3, 0.15) if steep else (0.78, 0.22, 0)) * (len(hit) > 9)
    ):
        hit = hit[_uncovered(grid[:, hit] - grid[:, hit].mean(1, keepdims=True), rng)]
    if rng.random() < 0.2:
        hit = hit[rng.random(len(hit)) < rng.uniform(0.3, 1)]
    places = grid[:, hit] + rng.normal(0, step * rng.choice([0, 0.3]), (2, len(hit)))
    seen = (np.r_[places, np.ones((1, len(hit)))] * depth[hit]).T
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
    return Sighting(seen[:, [0, 2, 1]], whole[:, [0, 2, 1]])

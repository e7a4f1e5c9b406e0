"""Endless random scenes with depth, for training: clutter, rooms, thin things, foliage and sky."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from pimae.sim.random_scenes import draw_shape, log_uniform, overlapping_shapes, texture

FINE = 2
"""Samples along each side of a pixel."""


class Relief(NamedTuple):
    """Pictures that are FINE times as fine as the frame."""

    depth: np.ndarray
    """From 0 to 1, and NaN for open sky."""
    reflectivity: np.ndarray
    """Towards the scanner."""
    ambient: np.ndarray
    """How bright each place is in the light of the surroundings."""


def _wire(
    draw: ImageDraw.ImageDraw, rng: np.random.Generator, start: complex, side: int, ink: int
) -> None:
    """A rod, a stem or a cable: straight, or gently bent."""
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.6 else np.pi / 2 + rng.normal(0, 0.15)
    angles = angle + np.linspace(-1, 1, 12) * rng.normal(0, 1.2) * (rng.random() < 0.4)
    path = np.cumsum(np.exp(1j * angles)) * side * log_uniform(rng, 0.2, 1.5) / 12
    points = (start + path - path[6]).view(float).tolist()
    draw.line(points, ink, round(FINE * log_uniform(rng, 0.8, 5)), "curve")


def _things(rng: np.random.Generator, side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A label picture in which later things hide earlier ones, and their centres and radii."""
    kind = rng.random()
    count = int(log_uniform(rng, 1, 7) if kind < 0.4 else log_uniform(rng, 4, 40))
    smallest_px = log_uniform(rng, 9, 30) if kind < 0.4 else log_uniform(rng, 3.5, 12)
    labels, centres, radii = overlapping_shapes(rng, side, count, FINE * smallest_px)
    canvas = Image.fromarray(labels.astype(np.int32))
    more = list[tuple[complex, float]]()
    draw = ImageDraw.Draw(canvas)
    for _ in range(rng.integers(1, 7) if rng.random() < 0.35 else 0):
        more.append((complex(*rng.random(2)) * side, side))
        _wire(draw, rng, more[-1][0], side, count + len(more))
    if rng.random() < 0.12:  # foliage
        middle = complex(*rng.random(2))
        spread = rng.uniform(0.1, 0.4)
        leaf_px = log_uniform(rng, 1, 4)
        for _ in range(rng.integers(10, 70)):
            more.append(
                (
                    (middle + complex(*rng.normal(0, spread, 2))) * side,
                    FINE * leaf_px * rng.lognormal(0, 0.3),
                )
            )
            draw_shape(draw, rng, *more[-1], count + len(more))
    if rng.random() < 0.15:  # holes, through which the back shows
        for _ in range(rng.integers(1, 12)):
            draw_shape(draw, rng, complex(*rng.random(2)) * side, FINE * log_uniform(rng, 1, 7), 0)
    centres = np.r_[centres, [each[0] for each in more]]
    radii = np.r_[radii, [each[1] for each in more]]
    return np.asarray(canvas), centres, radii


def _depth(
    rng: np.random.Generator, labels: np.ndarray, centres: np.ndarray, radii: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """With it comes how squarely each place faces the scanner, from 0 to 1."""
    side, count = len(labels), len(centres)
    row, column = np.indices(labels.shape, np.float32) / side
    down = row - (centres.imag / side)[labels]
    across = column - (centres.real / side)[labels]
    distance = np.cumsum(rng.exponential(1, count) ** rng.uniform(1, 2.5))[::-1]
    distance /= distance[0]
    distance[0] += rng.exponential(0.25)
    steepness = log_uniform(rng, 0.02, 0.4)
    tilts = rng.standard_normal((2, count)) * rng.exponential(steepness, count)
    # The rim of a rounded thing falls away steeply.
    rim = ndimage.distance_transform_cdt(ndimage.morphological_gradient(labels, 2) == 0) / FINE
    reach = (radii / FINE * rng.uniform(0.15, 0.8, count)).clip(1, 20)[labels]
    bulge = rng.exponential(log_uniform(rng, 0.001, 0.012), count) * (rng.random(count) < 0.7)
    bulge[0] = 0
    rounded = ndimage.gaussian_filter(np.sqrt(1 - (1 - np.minimum((rim + 0.5) / reach, 1)) ** 2), 1)
    bumps = (rng.random(count) ** 2 * log_uniform(rng, 0.003, 0.1))[labels] * texture(
        rng, side, rng.uniform(1.9, 2.9)
    )
    depth = (
        distance[labels]
        + down * tilts[0][labels]
        + across * tilts[1][labels]
        - bulge[labels] * reach * rounded
        + bumps
    )
    if rng.random() < 0.25:  # a floor or a side wall, which meets the rest in creases
        towards = np.exp(
            1j * (rng.uniform(0, 2 * np.pi) if rng.random() < 0.3 else rng.normal(0, 0.1))
        )
        along = (row - rng.uniform(0.2, 0.8)) * towards.real + (column - 0.5) * towards.imag
        depth = np.minimum(depth, depth.max() - along * log_uniform(rng, 0.3, 3))
    return depth, np.where(bulge[labels] > 0, rounded, 1)


def _paint(rng: np.random.Generator, labels: np.ndarray, count: int) -> np.ndarray:
    """The logarithm of the reflectivity. Marks on a surface look just like things before it."""
    side = len(labels)
    tone = rng.normal(0, rng.uniform(0.15, 1.0), count)[labels]
    tone += rng.uniform(0, 0.5) * texture(rng, side, rng.uniform(1.5, 2.4))
    grain = np.abs(rng.standard_normal(count)) * log_uniform(rng, 0.02, 0.5)
    tone += grain[labels] * texture(rng, side, rng.uniform(0.6, 1.5))
    if rng.random() < 0.75:
        marks = overlapping_shapes(
            rng, side, int(log_uniform(rng, 4, 90)), FINE * log_uniform(rng, 1, 5)
        )[0]
        # Each thing has marks of its own, which end where it does.
        rows, columns = (
            (index + rng.integers(side, size=count)[labels]) % side
            for index in np.ogrid[:side, :side]
        )
        contrast = rng.uniform(0.2, 1.1, count) * (rng.random(count) < rng.uniform(0.2, 0.9))
        tone += contrast[labels] * rng.standard_normal(marks.max() + 1)[marks[rows, columns]]
    return tone


def relief(rng: np.random.Generator, side_px: int) -> Relief:
    labels, centres, radii = _things(rng, side_px * FINE)
    depth, facing = _depth(rng, labels, centres, radii)
    tone = _paint(rng, labels, len(centres))
    depth = (depth - depth.min()) / (np.ptp(depth) + 1e-9)
    # Less light reaches the bottom of a hollow, and a surface that turns away.
    if rng.random() < 0.5:
        hollow = depth - ndimage.gaussian_filter(depth, FINE * log_uniform(rng, 1, 5))
        tone -= rng.uniform(0, 1) * np.tanh(8 * hollow.clip(0))
    colour = 1 / (np.exp(-tone) + log_uniform(rng, 0.05, 1))
    reflectivity, ambient = colour / (1 + rng.uniform(0, 0.8) * depth) ** 2, colour
    if rng.random() < 0.4:
        reflectivity = reflectivity * facing ** rng.uniform(0.5, 2.5)
        ambient = colour = colour * facing ** rng.uniform(0, 2)
    if rng.random() < 0.2:  # the sun casts shadows, which the laser does not
        nearer = np.roll(depth, rng.integers(-8, 9, 2) * FINE, (0, 1)) < depth - 0.1
        ambient = colour * (1 - rng.uniform(0.2, 0.8) * nearer)
    if (kind := rng.random()) < 0.25:
        sky = labels == 0 if kind < 0.2 else labels <= rng.integers(len(centres))
        glow = (
            ambient.mean()
            * log_uniform(rng, 0.2, 4)
            * np.exp(rng.uniform(0, 0.3) * texture(rng, len(sky), 2.2))
        )
        return Relief(
            np.where(sky, np.nan, depth), reflectivity * ~sky, np.where(sky, glow, ambient)
        )
    return Relief(depth, reflectivity, ambient)

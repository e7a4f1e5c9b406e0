"""Solids with labelled parts, ray-traced as a LiDAR sees them: from one side, before a wall.

x is to the right, y up and z away from the scanner. Lengths are shares of the field's half-width
until `render` scales them.
"""

from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from pimae.sim.tracing import Maker, Piece, Solid, turned

_OBJECT_SHARE_OF_WALL_DISTANCE = 0.7
Vector = tuple[float, float, float]


def _piece(form: str, part: str, centre: Vector, half_size: Vector, roll_deg: float = 0) -> Piece:
    return Piece(form, part, np.array(centre), turned(roll=roll_deg) * np.array(half_size))


def _legs(rng: np.random.Generator, top: float, x: float, z: float) -> list[Piece]:
    form, half = str(rng.choice(["box", "cylinder"])), rng.uniform(0.07, 0.12)
    corners = [(i * (x - half), k * (z - half)) for i in (-1, 1) for k in (-1, 1)]
    return [
        _piece(form, "leg", (i, (top - 1) / 2, k), (half, (top + 1) / 2, half)) for i, k in corners
    ]


def _table(rng: np.random.Generator) -> list[Piece]:
    top, x, z = rng.uniform(0.0, 0.5), rng.uniform(0.8, 1.1), rng.uniform(0.55, 0.85)
    slab = _piece("box", "top", (0, top, 0), (x, rng.uniform(0.06, 0.12), z))
    return [slab, *_legs(rng, top, x, z)]


def _chair(rng: np.random.Generator) -> list[Piece]:
    seat, x, back = rng.uniform(-0.3, 0.0), rng.uniform(0.45, 0.6), rng.uniform(0.4, 0.6)
    return [
        _piece("box", "seat", (0, seat, 0), (x, rng.uniform(0.06, 0.11), x)),
        _piece("box", "back", (0, seat + back + 0.06, x - 0.07), (x, back, 0.07)),
        *_legs(rng, seat, x, x),
    ]


def _lamp(rng: np.random.Generator) -> list[Piece]:
    shade, foot, pole = rng.uniform(0.5, 0.75), rng.uniform(0.35, 0.55), rng.uniform(0.07, 0.11)
    return [
        _piece("cylinder", "base", (0, -0.9, 0), (foot, rng.uniform(0.08, 0.15), foot)),
        _piece("cylinder", "pole", (0, -0.2, 0), (pole, 0.7, pole)),
        _piece("cone", "shade", (0, 0.65, 0), (shade, rng.uniform(0.35, 0.5), shade)),
    ]


def _bottle(rng: np.random.Generator) -> list[Piece]:
    radius, shoulder, neck = (
        rng.uniform(0.3, 0.48),
        rng.uniform(-0.05, 0.3),
        rng.uniform(0.11, 0.17),
    )
    return [
        _piece(
            "cylinder", "body", (0, (shoulder - 1) / 2, 0), (radius, (shoulder + 1) / 2, radius)
        ),
        _piece("ball", "body", (0, shoulder, 0), (radius, 0.25, radius)),
        _piece("cylinder", "neck", (0, 0.55, 0), (neck, 0.45, neck)),
    ]


def _hammer(rng: np.random.Generator) -> list[Piece]:
    shaft, head = rng.uniform(0.08, 0.13), rng.uniform(0.16, 0.26)
    form = str(rng.choice(["box", "cylinder"]))
    return [
        _piece("cylinder", "handle", (0, -0.15, 0), (shaft, 0.85, shaft)),
        _piece(form, "head", (0, 0.75, 0), (head, rng.uniform(0.45, 0.7), head), roll_deg=90),
    ]


def _plain(form: str, smallest: float, round_footprint: bool) -> Maker:
    def make(rng: np.random.Generator) -> list[Piece]:
        x, y, z = rng.uniform(smallest, 1, 3)
        return [_piece(form, "body", (0, 0, 0), (x, y, x if round_footprint else z))]

    return make


OBJECTS: dict[str, Maker] = {
    "ball": _plain("ball", 0.85, False),
    "box": _plain("box", 0.55, False),
    "cylinder": _plain("cylinder", 0.55, True),
    "cone": _plain("cone", 0.6, True),
    "bottle": _bottle,
    "chair": _chair,
    "hammer": _hammer,
    "lamp": _lamp,
    "table": _table,
}
PARTS = ("body", "neck", "seat", "back", "leg", "top", "handle", "head", "base", "pole", "shade")


def _moved(
    pieces: list[Piece], rng: np.random.Generator, radius: float, centre: np.ndarray
) -> list[Piece]:
    """Upright within a few degrees, turned about the vertical and seen a little from above."""
    angles = rng.uniform(-60, 60), rng.uniform(-30, 5), rng.normal(0, 4)
    turn = turned(*angles)
    reach = np.max(
        [
            np.abs(turn @ p.centre)
            + np.abs(turn @ p.axes).sum(1) * (1 if p.form == "box" else 0.75)
            for p in pieces
        ],
        0,
    )
    turn = turn * radius / reach[:2].max()
    reflectivity = rng.uniform(0.5, 1)
    return [
        replace(p, centre=centre + turn @ p.centre, axes=turn @ p.axes, reflectivity=reflectivity)
        for p in pieces
    ]


def filling(pieces: list[Piece], rng: np.random.Generator) -> list[Piece]:
    """Turned, and as large as to fill most of the field."""
    return _moved(pieces, rng, rng.uniform(0.68, 0.85), rng.uniform(-0.05, 0.05, 3))


def posed(name: str, rng: np.random.Generator) -> list[Piece]:
    """One object of random proportions."""
    return filling(OBJECTS[name](rng), rng)


def floating(rng: np.random.Generator) -> list[list[Piece]]:
    """Four objects, one in each quarter of the field."""
    things = []
    for name, (x, y) in zip(
        rng.permutation(list(OBJECTS)), [(-1, 1), (1, 1), (-1, -1), (1, -1)], strict=False
    ):
        centre = np.array([0.42 * x, 0.42 * y, rng.uniform(-0.8, 1.2)]) + rng.uniform(
            -0.08, 0.08, 3
        )
        things.append(_moved(OBJECTS[name](rng), rng, rng.uniform(0.33, 0.48), centre))
    return things


def still_life(rng: np.random.Generator) -> list[Piece]:
    return list(chain(*floating(rng)))


class Rendering(NamedTuple):
    range_m: np.ndarray
    reflectivity: np.ndarray
    part: np.ndarray
    """Index into PARTS; -1 on the wall."""
    piece: np.ndarray
    """Index into the pieces; -1 on the wall."""


def distance_and_scale_m(x: np.ndarray, y: np.ndarray, wall_m: float) -> tuple[float, float]:
    """How far the pieces' origin is from the scanner, and how long their unit is."""
    distance_m = _OBJECT_SHARE_OF_WALL_DISTANCE * wall_m
    return distance_m, distance_m * max(min(np.abs(x).max(), np.abs(y).max()), 1e-3)


def render(pieces: list[Piece], x: np.ndarray, y: np.ndarray, wall_m: float) -> Rendering:
    """Trace the beam at tangents x (1, width) and y (height, 1)."""
    distance_m, scale_m = distance_and_scale_m(x, y, wall_m)
    rays = np.stack(np.broadcast_arrays(x, y, 1.0), -1)
    z_m = np.full(rays.shape[:2], wall_m)
    scanner, beams = np.array([0, 0, -distance_m / scale_m]), rays.reshape(-1, 3).T
    nearest = np.full(z_m.shape, -1)
    for number, piece in enumerate(pieces):
        hit_m = scale_m * Solid([piece]).first_hits(scanner, beams).reshape(z_m.shape)
        nearer = (hit_m > 0) & (hit_m < z_m)
        z_m[nearer], nearest[nearer] = hit_m[nearer], number
    reflectivity = np.array([*(piece.reflectivity for piece in pieces), 0.5])[nearest]
    part = np.array([*(PARTS.index(piece.part) for piece in pieces), -1])[nearest]
    facing = _facing(rays * z_m[..., None])
    return Rendering(z_m * np.linalg.norm(rays, axis=-1), reflectivity * facing, part, nearest)


def _facing(points_m: np.ndarray) -> np.ndarray:
    """Lambert's cosine, with a floor for the roughness of real surfaces."""
    if min(points_m.shape[:2]) < 2:
        return np.ones(points_m.shape[:2])
    normal = np.cross(*np.gradient(points_m, axis=(0, 1)))
    lengths = np.linalg.norm(normal, axis=-1) * np.linalg.norm(points_m, axis=-1)
    return 0.25 + 0.75 * np.abs((normal * points_m).sum(-1)) / np.maximum(lengths, 1e-30)

"""Solids made of simple pieces: where beams meet them, and points all over their surface."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

_ENDS = np.array([-1, 1], np.float32)


@dataclass(frozen=True, eq=False)
class Piece:
    """A unit box, ball, cylinder or cone about the y axis, stretched and moved."""

    form: str
    part: str
    centre: np.ndarray
    axes: np.ndarray
    """Its columns are the half-axes."""
    reflectivity: float = 0.8
    top: float = 1.0
    """A cylinder's radius at y = 1, where that at y = -1 is 1."""
    hollow: bool = False
    """A cylinder without its ends."""

    @property
    def profile(self) -> tuple[float, float, float]:
        """(a, b, c) of a round form, whose squared radius is a + b·y + c·y²."""
        if self.form == "ball":
            return 1, 0, -1
        top = 0 if self.form == "cone" else self.top
        middle, slope = (top + 1) / 2, (top - 1) / 2
        return middle**2, 2 * middle * slope, slope**2


Maker = Callable[[np.random.Generator], list[Piece]]
"""Makes one upright object of a kind."""


def turned(yaw: float = 0, pitch: float = 0, roll: float = 0) -> np.ndarray:
    """About y, then x, then z, in degrees. scipy's Rotation takes ten times as long."""
    angles = np.radians([yaw, pitch, roll])
    (cy, cp, cr), (sy, sp, sr) = np.cos(angles).tolist(), np.sin(angles).tolist()
    return np.array([[cr, -sr, 0], [sr, cr, 0], [0, 0, 1]]) @ np.array(
        [[cy, 0, sy], [sp * sy, cp, -sp * cy], [-cp * sy, sp, cp * cy]]
    )


def placed(pieces: list[Piece], turn: np.ndarray, shift: np.ndarray | float = 0) -> list[Piece]:
    return [replace(p, centre=turn @ p.centre + shift, axes=turn @ p.axes) for p in pieces]


def _box_hits(start: np.ndarray, rays: np.ndarray) -> np.ndarray:
    low, high = (-1 - start) / rays, (1 - start) / rays
    enter, leave = np.minimum(low, high).max(1), np.maximum(low, high).min(1)
    return np.where(enter < leave, enter, np.inf)


def _round_hits(start: np.ndarray, rays: np.ndarray, pieces: list[Piece]) -> np.ndarray:
    constant, linear, square = np.array([p.profile for p in pieces], rays.dtype).T[..., None]
    (x, y, z), (dx, dy, dz) = start.swapaxes(0, 1), rays.swapaxes(0, 1)
    a = dx * dx + dz * dz - square * dy * dy
    b = x * dx + z * dz - (square * y + linear / 2) * dy
    c = x * x + z * z - (constant + linear * y + square * y * y)
    ends = _ENDS[:, None, None]
    sides = (ends * np.sqrt(b * b - a * c) - b) / a
    sides = np.where(np.abs(y + sides * dy) <= 1, sides, np.inf)
    caps, closed = (ends - y) / dy, np.array([[not p.hollow] for p in pieces])
    caps = np.where(((a * caps + 2 * b) * caps + c <= 0) & closed, caps, np.inf)
    return np.minimum(sides.min(0), caps.min(0))


@lru_cache(256)
def _unit_surface(
    profile: tuple[float, float, float] | None, hollow: bool, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Points (3, count) on a unit form, and their normals, each as long as its share of area."""
    u, v = np.random.default_rng(0).uniform(-1, 1, (2, count))
    face = np.arange(count) % 6
    sign, zero = 2.0 * (face % 2) - 1, np.zeros(count)
    if profile is None:
        rows = (np.arange(3)[:, None] - face // 2) % 3, np.arange(count)
        return np.array([sign, u, v])[rows], np.array([24 * sign, zero, zero])[rows]
    constant, linear, square = profile
    on_end = (face < 2) & (not hollow) & (square >= 0)
    y = np.where(on_end, sign, u)
    radius = np.sqrt(np.maximum(constant + linear * y + square * y**2, 0))
    reach = np.where(on_end, np.sqrt((u + 1) / 2), 1) * radius
    x, z = reach * np.cos(np.pi * v), reach * np.sin(np.pi * v)
    side = 4 * np.pi / np.mean(~on_end) * np.array([x, -linear / 2 - square * y, z])
    end = 6 * np.pi * np.array([zero, sign * radius**2, zero])
    return np.array([x, y, z]), np.where(on_end, end, side)


class Solid:
    def __init__(self, pieces: Sequence[Piece]) -> None:
        self.pieces = pieces
        self._centres = np.array([piece.centre for piece in pieces], float)[..., None]
        self._axes = np.array([piece.axes for piece in pieces], float)
        self._to_unit = np.linalg.inv(self._axes)
        self._is_box = np.array([piece.form == "box" for piece in pieces])

    def first_hits(self, origin: np.ndarray, rays: np.ndarray) -> np.ndarray:
        """(pieces, n): multiples of `rays` (3, n) from `origin` to each piece; inf for a miss."""
        start = (self._to_unit @ (origin[:, None] - self._centres)).astype(rays.dtype)
        local, box = self._to_unit.astype(rays.dtype) @ rays, self._is_box
        hits = np.empty((len(box), rays.shape[1]), rays.dtype)
        with np.errstate(all="ignore"):
            if box.any():
                hits[box] = _box_hits(start[box], local[box])
            if rounded := [piece for piece in self.pieces if piece.form != "box"]:
                hits[~box] = _round_hits(start[~box], local[~box], rounded)
        return hits

    def surface(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Up to `count` points (n, 3), even by area. Those inside another piece are left out."""
        units = [
            _unit_surface(None if p.form == "box" else p.profile, p.hollow, count)
            for p in self.pieces
        ]
        points, normals = (np.array(each) for each in zip(*units, strict=True))
        areas = np.linalg.norm(self._to_unit.swapaxes(1, 2) @ normals, axis=1)
        total = (areas * np.abs(np.linalg.det(self._axes))[:, None]).cumsum()
        drawn = total.searchsorted(total[-1] * (np.arange(count) + rng.random(count)) / count)
        xyz = (self._axes @ points + self._centres)[drawn // count, :, drawn % count]
        return rng.permutation(xyz[~self.holds(xyz)])

    def holds(self, xyz: np.ndarray) -> np.ndarray:
        """True for the points (n, 3) inside it."""
        x, y, z = (1.001 * self._to_unit @ (xyz.T - self._centres)).swapaxes(0, 1)
        constant, linear, square = np.array([p.profile for p in self.pieces]).T[..., None]
        within = np.where(
            self._is_box[:, None],
            np.maximum(np.abs(x), np.abs(z)) < 1,
            x * x + z * z < constant + linear * y + square * y * y - 1e-3,
        )
        return (within & (np.abs(y) < 1))[[not p.hollow for p in self.pieces]].any(0)

    def nearest_piece(self, xyz: np.ndarray) -> np.ndarray:
        """For each point (n, 3), the piece that it is deepest in, or roughly nearest to."""
        x, y, z = (self._to_unit @ (xyz.T - self._centres)).swapaxes(0, 1)
        wide, high, deep = np.linalg.norm(self._axes, axis=1).T[..., None]
        constant, linear, square = np.array([p.profile for p in self.pieces]).T[..., None]
        level = y.clip(-1, 1)
        radius = np.sqrt(np.maximum(constant + linear * level + square * level**2, 0))
        aside = np.where(
            self._is_box[:, None],
            np.maximum((np.abs(x) - 1) * wide, (np.abs(z) - 1) * deep),
            (np.hypot(x, z) - radius) * np.minimum(wide, deep),
        )
        return np.maximum(aside, (np.abs(y) - 1) * high).argmin(0)

"""Scenes of things that stand apart, touch, lean or are stacked, on which to learn to part them.

Axes are those of `solids`: x right, y up and z away. The things rest on the plane y = 0, and the
largest are about 1 long.
"""

from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from pimae.sim import families
from pimae.sim.everyday import carton, everyday_thing
from pimae.sim.families import block
from pimae.sim.random_scenes import log_uniform
from pimae.sim.solids import OBJECTS
from pimae.sim.tabletop import ring
from pimae.sim.tracing import Piece, Solid, placed, turned

_FAR = 300.0
_DOWN = np.array([0.0, -1, 0])


@dataclass(frozen=True, eq=False)
class Thing:
    pieces: list[Piece]
    skin: np.ndarray
    """Points (n, 3) all over its surface."""
    yaw_deg: float = 0

    def moved(self, shift: np.ndarray | float = 0, turn: np.ndarray | None = None) -> "Thing":
        turn = np.eye(3) if turn is None else turn
        return Thing(placed(self.pieces, turn, shift), self.skin @ turn.T + shift, self.yaw_deg)

    @property
    def centre(self) -> np.ndarray:
        return (self.skin.min(0) + self.skin.max(0)) / 2

    @property
    def footprint_radius(self) -> float:
        return float(np.hypot(*(self.skin - self.centre).T[::2]).max())

    def standing_at(self, x: float, z: float) -> "Thing":
        return self.moved(
            np.array([x - self.centre[0], -self.skin[:, 1].min(), z - self.centre[2]])
        )

    def slid(self, way: np.ndarray, others: list["Thing"]) -> "Thing | None":
        """Brought in along `way` from far off, until it touches. None if it meets nothing."""
        origin = self.centre - _FAR * way
        solid = Solid([*chain(*(other.pieces for other in others))])
        first = solid.first_hits(origin, (self.skin - origin).T).min()
        return self.moved((first - 1) * _FAR * way) if np.isfinite(first) else None


class Heap(NamedTuple):
    things: list[Thing]
    fittings: list[Piece]
    """Floor, bench and side walls. The back wall is the scanner's to add."""
    is_crowded: bool


def _shape(rng: np.random.Generator, family_count: int) -> list[Piece]:
    if (luck := rng.random()) < 0.62:
        return [*OBJECTS.values()][rng.integers(len(OBJECTS))](rng)
    if luck < 0.7:
        return ring(rng)
    if luck < 0.78:
        half = (girth := rng.uniform(0.05, 0.25)), 1, girth
        return [
            block(str(rng.choice(families.FORMS[:2])), (0, 0, 0), half, 0, 0, 90 * (luck < 0.73))
        ]
    return families.member(int(rng.integers(family_count)), rng)


def _sized(pieces: list[Piece], length: float, yaw_deg: float, rng: np.random.Generator) -> Thing:
    skin = Solid(pieces).surface(300, rng)
    turn = turned(yaw_deg) * length / np.ptp(skin, axis=0).max()
    return Thing(pieces, skin, yaw_deg).moved(turn=turn)


def _apart(
    thing: Thing, others: list[Thing], room: float, rng: np.random.Generator
) -> Thing | None:
    places, radius = rng.uniform(-room, room, (20, 2)), thing.footprint_radius
    if others and rng.random() < 0.25:  # straight before or behind another
        places[:, 0] = others[-1].centre[0] + rng.normal(0, 0.15, len(places))
    for other in others:
        gaps = np.hypot(*(places - other.centre[::2]).T)
        places = places[gaps > 0.9 * (radius + other.footprint_radius)]
    return thing.standing_at(*places[0]) if len(places) else None


def _stacked(
    thing: Thing, host: Thing, others: list[Thing], rng: np.random.Generator
) -> Thing | None:
    """Some lie flush with a side of what carries them."""
    place = host.centre + rng.normal(0, 0.25 * host.footprint_radius, 3)
    if not (thing_on_top := thing.standing_at(*place[::2]).slid(_DOWN, others)):
        return None
    if thing.yaw_deg == host.yaw_deg and rng.random() < 0.4:
        side = turned(host.yaw_deg + 90 * rng.integers(4))[:, 2]
        overhang = (thing_on_top.skin @ side).max() - (host.skin @ side).max()
        return thing_on_top.moved((rng.normal(0, 0.02) - overhang) * side)
    return thing_on_top if 0 <= thing_on_top.skin[:, 1].min() < 1.3 else None


def _beside(
    thing: Thing, host: Thing, others: list[Thing], rng: np.random.Generator
) -> Thing | None:
    """Against a side of the host, or nearly so. Some lean on it."""
    turn = turned(thing.yaw_deg + 90 * rng.integers(4))
    if rng.random() < 0.15:
        thing = thing.moved(turn=turn @ turned(pitch=rng.uniform(10, 70)) @ turn.T)
    place = host.centre + turn[:, 0] * rng.normal(0, 0.4 * host.footprint_radius)
    touching = thing.standing_at(*place[::2]).slid(turn[:, 2], others)
    gap = 0 if rng.random() < 0.5 else log_uniform(rng, 0.01, 0.2)
    return touching and touching.moved(-gap * turn[:, 2])


def _fittings(rng: np.random.Generator, reach: float) -> list[Piece]:
    """`reach` is how far the things lie from the middle."""
    (x, z), thick = reach * rng.uniform(1.05, 2.2, 2) + 0.2, log_uniform(rng, 0.01, 0.5)
    corners = [(i * (x - 0.12), -2, k * (z - 0.12)) for i in (-1, 1) for k in (-1, 1)]
    legs = [block("box", corner, (0.06, 1.99, 0.06)) for corner in corners]
    form = "cylinder" if rng.random() < 0.1 else "box"
    top = block(form, (0, -thick, 0), (x * rng.choice([1, 1, 9]), thick, z))
    has_legs, has_floor = form == "box" and rng.random() < 0.5, rng.random() < 0.5
    on_bench = rng.random() < 0.6
    floor = block("box", (0, -1 - on_bench * rng.uniform(0.4, 3), 0), (_FAR, 1, _FAR))
    under = [top, *legs * has_legs, *[floor] * has_floor] if on_bench else [floor]
    sides = [
        block("box", (side * (reach + rng.uniform(1.05, 2)), 0, 0), (1, 30, 30))
        for side in (-1, 1)
        if rng.random() < 0.15
    ]
    return placed(under, turned(rng.choice([0, rng.normal(0, 20)]))) + sides


def heap(rng: np.random.Generator, family_count: int) -> Heap:
    """Generated shapes are of the families with lower numbers than `family_count`."""
    is_crowded = rng.random() < 0.44
    count = round(log_uniform(rng, 2, 20)) if is_crowded else rng.choice([1, 1, 2, 3, 4, 4, 5, 6])
    everyday = rng.choice([1, 1, 1, 0.7] if is_crowded else [0, 0, 0, 0.2, 0.9])
    touching = rng.uniform(0.5, 1) if is_crowded else rng.choice([0, 0, 0, 0.4])
    ordinary = carton if is_crowded and rng.random() < 0.25 else everyday_thing
    room, things = (
        rng.uniform(0.3, 0.55) * np.sqrt(count) * (0.6 if is_crowded else 1),
        list[Thing](),
    )
    for _ in range(count):
        host = things[rng.integers(len(things))] if things and rng.random() < touching else None
        yaw_deg = host.yaw_deg if host and rng.random() < 0.5 else rng.uniform(-65, 65)
        pieces = ordinary(rng) if rng.random() < everyday else _shape(rng, family_count)
        length = log_uniform(rng, 0.28, 1) if is_crowded else rng.uniform(0.4, 0.9)
        thing = _sized(pieces, length, yaw_deg, rng)
        place = _stacked if is_crowded and rng.random() < 0.4 else _beside
        if put := place(thing, host, things, rng) if host else _apart(thing, things, room, rng):
            things.append(put)
    if not is_crowded and rng.random() < (0.6 if len(things) == 1 else 0.2):
        rises = rng.uniform(0, 1.2, len(things)) * (touching == 0)
        return Heap(
            [t.moved(-rise * _DOWN) for t, rise in zip(things, rises, strict=True)], [], False
        )
    reach = max(np.abs(thing.skin[:, ::2]).max() for thing in things)
    return Heap(things, _fittings(rng, reach), is_crowded)

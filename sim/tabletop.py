"""A scene of two to five objects that stand on a bench, some in front of others."""

from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from pimae.sim.solids import OBJECTS
from pimae.sim.tracing import Piece, Solid, placed, turned

_LEAST_GAP = 0.1
_PLACES_TRIED = 40


class Tabletop(NamedTuple):
    names: list[str]
    things: list[list[Piece]]
    bench: Piece

    @property
    def pieces(self) -> list[Piece]:
        return [*chain(*self.things), self.bench]


def ring(rng: np.random.Generator) -> list[Piece]:
    """Upright, and of no class that the shipped weights know."""
    girth, turns = rng.uniform(0.09, 0.14), [turned(roll=angle) for angle in range(0, 360, 20)]
    return [Piece("cylinder", "body", t[:, 0], t * [girth, 0.2, girth]) for t in turns]


def tabletop(rng: np.random.Generator) -> Tabletop:
    makers = {**OBJECTS, "ring": ring}
    pitch, origin = turned(pitch=rng.uniform(-28, -12)), np.array([0, -0.35, 0])
    bench = Piece("box", "top", np.array([0, -0.5, 0]), np.diag([9, 0.5, 3.0]), 0.6)
    scene = Tabletop([], [], placed([bench], pitch, origin)[0])
    taken: list[tuple[np.ndarray, float]] = []
    for name in rng.choice(list(makers), rng.integers(2, 6)).tolist():
        pieces = placed(makers[name](rng), turned(rng.uniform(-60, 60)))
        skin = Solid(pieces).surface(1024, rng)
        scale = rng.uniform(0.5, 0.8) / np.ptp(skin, axis=0).max()
        radius = scale * np.hypot(skin[:, 0], skin[:, 2]).max()
        for x, z in rng.uniform(-1, 1, (_PLACES_TRIED, 2)) * [0.85 - radius, 0.85]:
            place = np.array([x, -scale * skin[:, 1].min(), z])
            if all(np.hypot(*(place - at)[::2]) > radius + own + _LEAST_GAP for at, own in taken):
                taken.append((place, radius))
                shade = rng.uniform(0.5, 1)
                pieces = placed(pieces, scale * pitch, pitch @ place + origin)
                scene.names.append(name)
                scene.things.append([replace(p, reflectivity=shade) for p in pieces])
                break
    return scene

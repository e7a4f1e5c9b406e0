"""Things that lie about on a bench: cartons, cans, cups, trays and bottles.

Axes are those of `solids`: x right, y up and z away.
"""

from dataclasses import replace

import numpy as np

from pimae.sim.families import block
from pimae.sim.random_scenes import log_uniform
from pimae.sim.solids import OBJECTS
from pimae.sim.tracing import Piece, placed, turned

_ON_ITS_SIDE = turned(roll=90)
_SHEET = 0.02


def carton(rng: np.random.Generator) -> list[Piece]:
    """From a cube to a book or a bar, on any of its faces."""
    half = 1, rng.uniform(0.3, 1), log_uniform(rng, 0.12, 0.8)
    return [block("box", (0, 0, 0), rng.permutation(half))]


def can(rng: np.random.Generator) -> list[Piece]:
    """From a flat tin to a tube. Some lie on their side."""
    half_height = log_uniform(rng, 0.4, 4.5)
    pieces = [block("cylinder", (0, 0, 0), (1, half_height, 1))]
    return placed(pieces, _ON_ITS_SIDE) if half_height > 1 and rng.random() < 0.25 else pieces


def beaker(rng: np.random.Generator, widest: float = 1.15) -> list[Piece]:
    """Open at the top, which is up to `widest` times as wide as the bottom."""
    half_height, top = log_uniform(rng, 0.6, 2.2), rng.uniform(1, widest)
    wall = replace(block("cylinder", (0, 0, 0), (1, half_height, 1)), top=top, hollow=True)
    return [wall, block("cylinder", (0, 0.1 - half_height, 0), (1, 0.1, 1))]


def _mug(rng: np.random.Generator) -> list[Piece]:
    pieces, reach = beaker(rng, 1.3), rng.uniform(1.5, 1.8)
    rise = 0.6 * pieces[0].axes[1, 1]
    arms = [
        block("box", ((1 + reach) / 2, y, 0), ((reach - 1) / 2, 0.08, 0.15)) for y in (-rise, rise)
    ]
    handle = [*arms, block("box", (reach, 0, 0), (0.08, rise, 0.15))]
    return placed(pieces + handle, turned(rng.uniform(0, 360)))


def _bowl(rng: np.random.Generator) -> list[Piece]:
    return placed(beaker(rng, 2.4), np.diag([1, rng.uniform(0.3, 0.8), 1]))


def _tray(rng: np.random.Generator) -> list[Piece]:
    y, z = rng.uniform(0.2, 0.8), rng.uniform(0.5, 1)
    return [
        block("box", (0, -y, 0), (1, _SHEET, z)),
        *(block("box", (side, 0, 0), (_SHEET, y, z)) for side in (-1, 1)),
        *(block("box", (0, 0, side * z), (1, y, _SHEET)) for side in (-1, 1)),
    ]


def _bottle(rng: np.random.Generator) -> list[Piece]:
    pieces = placed(OBJECTS["bottle"](rng), np.diag([1, rng.uniform(0.8, 1.7), 1]))
    flattened = placed(pieces, np.diag([1, 1, rng.choice([1, 1, 0.6])]))
    return placed(flattened, _ON_ITS_SIDE) if rng.random() < 0.15 else flattened


def _lidded(rng: np.random.Generator) -> list[Piece]:
    """A jar or a box, whose lid is a little wider or narrower than it."""
    form, y = str(rng.choice(["box", "cylinder", "cylinder"])), rng.uniform(0.6, 2)
    rim = rng.uniform(0.75, 1.08)
    return [block(form, (0, 0, 0), (1, y, 1)), block(form, (0, y, 0), (rim, 0.12 * y, rim))]


def _pebble(rng: np.random.Generator) -> list[Piece]:
    return [block("ball", (0, 0, 0), (1, *rng.uniform(0.4, 1, 2)))]


_MAKERS = *[carton] * 9, *[can] * 4, beaker, _mug, _bowl, _tray, _bottle, _lidded, _pebble


def everyday_thing(rng: np.random.Generator) -> list[Piece]:
    return _MAKERS[rng.integers(len(_MAKERS))](rng)

"""Families that come close to the nine solids without being one, so that `unknown` has an edge."""

import numpy as np

from pimae.sim.families import FORMS, Genes, block, limb, paired
from pimae.sim.solids import OBJECTS
from pimae.sim.tracing import Piece, placed, turned

_PLAIN = ("box", "box", "box", "cylinder", "cylinder", "ball", "cone", "table", "chair")


def _addition(gene: Genes, host: Piece) -> list[Piece]:
    """On the top, the front, both sides or the underside of `host`."""
    (x, y, z), form = np.abs(host.axes).max(1), gene.choice(FORMS)
    half, (u, v) = [gene(0.12, 0.45) for _ in "xyz"], (gene(-0.6, 0.6), gene(-0.6, 0.6))
    rim, sheet, drop, level = gene(1.2, 1.6), gene(0.05, 0.16), gene(0.1, 0.4), gene(-1, 1)
    feet = [
        limb(form, (0.6 * x, -0.6 * y, 0.6 * end * z), (0.12, drop + 0.2 * y, 0.12), 0, 180)
        for end in (-1, 1)
    ]
    pieces = gene.choice(
        (
            [limb(form, (u * x, 0.8 * y, v * z), half)],
            [limb(form, (u * x, v * y, -0.8 * z), half, 0, -90)],
            paired(limb(form, (0.7 * x, u * y, v * z), half, 0, 0, -90)),
            paired(*feet),
            [block(gene.choice(FORMS[:2]), (0, level * y, 0), (rim * x, sheet, rim * z))],
            [limb("box", (0, 0.8 * y, z - sheet), (x, drop + 0.1, sheet))],
            paired(limb("box", (x - sheet, 0.8 * y, 0), (sheet, drop + 0.1, z))),
        )
    )
    return placed(pieces, np.eye(3), host.centre)


def _adorned(gene: Genes, rng: np.random.Generator) -> list[Piece]:
    pieces = OBJECTS[gene.choice((*OBJECTS, *_PLAIN))](rng)
    host = max(pieces, key=lambda piece: abs(np.linalg.det(piece.axes)))
    return pieces + [p for _ in range(gene.choice((1, 1, 2))) for p in _addition(gene, host)]


def _lumpy(gene: Genes) -> list[Piece]:
    """Rounded lumps that run into each other, as in a stone, a heap or a body."""
    extent = np.array([gene(0.25, 1) for _ in "xyz"])
    pieces = [block("ball", (0, 0, 0), 0.8 * extent)]
    for _ in range(gene.choice((2, 3, 5, 8))):
        outward = turned(0, gene(-180, 180), gene(-180, 180))[:, 1]
        half = [gene(0.1, 0.5) for _ in "xyz"]
        lump = block("ball", 0.7 * extent * outward, half, gene(-90, 90), gene(-40, 40))
        pieces += gene.choice(([lump], paired(lump)))
    return pieces


def _crowded(gene: Genes, rng: np.random.Generator) -> list[Piece]:
    """Two solids side by side or one over the other, as a wrongly cut scene gives them."""
    first, second = (OBJECTS[gene.choice([*OBJECTS])](rng) for _ in "12")
    scale, roll = rng.uniform(0.6, 1.2), gene.choice((0, 90, 180)) + rng.normal(0, 15)
    outward = turned(rng.uniform(-180, 180)) @ turned(roll=roll)[:, 1]
    shift = outward * (1 + scale) * rng.uniform(0.8, 1.1) + [0, 0, rng.normal(0, 0.5)]
    return first + placed(second, scale * turned(rng.uniform(-60, 60)), shift)


def lookalike(family: int, rng: np.random.Generator) -> list[Piece]:
    gene = Genes(family, b"lookalike", rng)
    style = (_adorned, _adorned, _adorned, _crowded, None)[family % 5]
    return style(gene, rng) if style else _lumpy(gene)

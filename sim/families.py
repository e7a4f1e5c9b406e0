"""Endless families of made-up objects, on which Point-MAE learns what makes shapes alike.

A family is one of a few styles with its own random proportions. Its members differ in those
proportions, and in a part or two. Axes are those of `solids`: x right, y up and z away.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TypeVar

import numpy as np

from pimae.sim.tracing import Piece, placed, turned

_GENES = 160
_SPREAD_IN_A_FAMILY = 0.13
FORMS = ("box", "cylinder", "ball", "cone", "box", "cylinder")
_MIRROR = np.array([-1, 1, 1])
Option = TypeVar("Option")
Triple = Sequence[float] | np.ndarray


@lru_cache(4096)
def _inherited(family: int, stock: bytes) -> np.ndarray:
    return np.random.default_rng([family, *stock]).random(_GENES)


class Genes:
    """The numbers that a style reads, always in the same order within a family."""

    def __init__(self, family: int, stock: bytes, rng: np.random.Generator) -> None:
        inherited = _inherited(family, stock)
        own = np.clip(inherited + rng.normal(0, _SPREAD_IN_A_FAMILY, _GENES), 0, 1)
        self._pairs = zip(inherited.tolist(), own.tolist(), strict=True)

    def __call__(self, low: float, high: float) -> float:
        """Even in the logarithm where both limits are positive."""
        share = next(self._pairs)[1]
        return low * (high / low) ** share if low > 0 else low + share * (high - low)

    def choice(self, options: Sequence[Option]) -> Option:
        """The same for the whole family."""
        return options[int(next(self._pairs)[0] * len(options))]

    def maybe(self, chance: float, pieces: list[Piece]) -> list[Piece]:
        return pieces if self(0, 1) < chance else []


def block(form: str, centre: Triple, half: Triple, *angles: float) -> Piece:
    return Piece(
        form, "body", np.array(centre), turned(*angles) * half if angles else np.diag(half)
    )


def limb(form: str, root: Triple, half: Triple, *angles: float) -> Piece:
    """It grows from `root` along its own y."""
    axes = turned(*angles) * half
    return Piece(form, "body", root + axes[:, 1], axes)


def _tip(piece: Piece) -> np.ndarray:
    return piece.centre + piece.axes[:, 1]


def paired(*pieces: Piece) -> list[Piece]:
    twins = [replace(p, centre=p.centre * _MIRROR, axes=p.axes * _MIRROR[:, None]) for p in pieces]
    return [*pieces, *twins]


def _lathed(gene: Genes) -> list[Piece]:
    pieces, y, radius = [], 0.0, gene(0.15, 0.9)
    sections, hollow = gene.choice((2, 2, 3, 3, 4)), gene.choice((False, True))
    for number in range(sections):
        form, half = gene.choice(("cylinder",) * 3 + ("ball",)), gene(0.06, 0.6)
        radius = gene.choice((radius, radius, gene(0.05, 0.9)))
        top = round(min(max(gene(0.15, 1) / radius, 0.2), 3), 1)
        top = gene.choice((1.0, top, top)) if form == "cylinder" else 1.0
        half = max(half, 0.6 * radius) if form == "ball" else half
        rise = 0.7 * half if form == "ball" else half
        piece = block(form, (0, y + rise, 0), (radius, half, radius))
        pieces.append(replace(piece, top=top, hollow=hollow and number > 0 and form != "ball"))
        y, radius = y + 2 * rise, radius * (0.7 if form == "ball" else top)
    side, grip = pieces[1].axes[0, 0], gene(0.15, 0.35)
    handle = block("cylinder", (side + 0.6 * grip, y / 2, 0), (grip, 0.06, 1.3 * grip), 0, 90)
    spout = limb("cone", (0, y / 3, 0), (0.15, side * gene(0.7, 1.2), 0.15), 0, 0, gene(30, 80))
    return pieces + gene.maybe(0.2, [replace(handle, hollow=True)]) + gene.maybe(0.08, [spout])


def _supported(gene: Genes) -> list[Piece]:
    """A slab or a block on legs, panels or a column, with things that rise from it."""
    x, thick, z, drop = gene(0.35, 1.2), gene(0.03, 0.45), gene(0.3, 1), gene(0.06, 0.7)
    leg, splay, form = gene(0.03, 0.12), max(gene(-25, 20), 0), gene.choice(FORMS[:2])
    legs = [
        limb(form, (x - leg, 0, end * (z - leg)), (leg, drop, leg), 0, 0, 180 + splay)
        for end in (-1, 1)
    ]
    panel = block("box", (0.8 * x, -drop, 0), (0.2 * x * gene(0.15, 1), drop, z))
    column = block(form, (0, -drop, 0), (2 * leg, drop, 2 * leg))
    foot = block(gene.choice(FORMS), (0, -2 * drop, 0), (0.7 * x, gene(0.03, 0.15), 0.7 * z))
    under = gene.choice((paired(*legs), paired(*legs), paired(panel), [column, foot], []))
    slab = block(gene.choice(("box",) * 3 + ("cylinder",)), (0, thick, 0), (x, thick, z))
    wall, rise, arm = gene(0.03, 0.2), gene(0.12, 0.8), gene(0.08, 0.3)
    back = limb("box", (0, thick, z - wall), (x, rise + thick, wall), 0, gene(-3, 18))
    arms = paired(block("box", (x, 2 * thick + arm, 0), (wall, arm, z)))
    shelf = block("box", (0, -drop * gene(0.8, 1.7), 0), (x, 0.03, z))
    load = limb(gene.choice(FORMS), (0, thick, z * gene(-0.2, 0.6)), (x * gene(0.3, 1), rise, arm))
    extras = [gene.maybe(*each) for each in ((0.3, arms), (0.2, [shelf]), (0.2, [load]))]
    return [slab, *under, *gene.maybe(0.55 if under else 2, [back]), *sum(extras, [])]  # noqa: RUF017


def _panelled(gene: Genes) -> list[Piece]:
    """Flat sheets: a case that is open to the front or the top, a hinge, a sign or steps."""
    x, y, z, sheet = gene(0.3, 1), gene(0.3, 1), gene(0.12, 0.7), gene(0.02, 0.08)
    back, floor = block("box", (0, 0, z), (x, y, sheet)), block("box", (0, -y, 0), (x, sheet, z))
    sides = paired(block("box", (x, 0, 0), (sheet, y, z)))
    levels = np.linspace(-y, y, round(gene(2, 6)))
    shelves = [block("box", (0, level, 0), (x, sheet, z)) for level in levels]
    case = [*sides, *shelves, *gene.maybe(0.7, [back])]
    trough = [
        block("box", (0, 0, 0), (x, sheet, y)),
        *paired(block("box", (x, z, 0), (sheet, z, y))),
        *(block("box", (0, z, end * y), (x, z, sheet)) for end in (-1, 1)),
    ]
    hinge = [floor, limb("box", (0, -y, z), (x, z * gene(0.7, 2), sheet), 0, gene(-30, 50))]
    stem = gene(0.03, 0.4)
    sign = [
        block(gene.choice(("box", "box", "ball")), (0, 0, 0), (x, y, sheet * gene(1, 3))),
        *gene.maybe(
            0.7,
            [
                block("box", (0, -y - stem, 0), (gene(0.04, 0.2), stem, sheet)),
                block(gene.choice(FORMS[:2]), (0, -y - 2 * stem, 0), (x / 2, sheet, z / 2)),
            ],
        ),
    ]
    steps = [block("box", (0, at, at), (x, y / len(levels), y / len(levels))) for at in levels]
    mat = [
        block("box", (0, 0, 0), (1, sheet, z)),
        *gene.maybe(0.5, [limb("box", (x - 0.3, 0, 0), (0.2, sheet, z))]),
    ]
    return gene.choice((case, case, trough, trough, hinge, sign, sign, steps, mat))


def _limbed(gene: Genes) -> list[Piece]:
    """A long body, lying or standing, with pairs of limbs, fins or wheels."""
    wide, high = gene(0.1, 0.5), gene(0.1, 0.4)
    form = gene.choice(("ball", "cylinder", "box"))
    pieces = [block(form, (0, 0, 0), (wide, 1, high), 0, 90)]
    for _ in range(gene.choice((1, 2, 2, 3))):
        at, reach, girth = gene(-0.9, 0.9), gene(0.15, 0.65), gene(0.04, 0.14)
        root = 0.7 * wide, 0, at
        fin = limb("box", root, (0.025, reach, gene(0.08, 0.3)), 0, gene(-10, 40), gene(-95, -75))
        leg = limb("cylinder", root, (girth, reach, girth), 0, gene(-40, 40), gene(-185, -130))
        wheel = block("cylinder", (wide, -high, at), (2 * girth, girth / 2, 2 * girth), 0, 0, 90)
        pieces += paired(gene.choice((fin, fin, leg, leg, wheel)))
    hump = wide * gene(0.1, 1), gene(0.1, 0.3), gene(0.1, 0.6)
    pieces += gene.maybe(0.6, [limb(gene.choice(FORMS), (0, high / 2, gene(-0.8, 0.9)), hump)])
    head = block(gene.choice(FORMS), (0, gene(0, 0.4), -1), (gene(0.12, 0.35),) * 3)
    turn = turned(0, gene.choice((0, 0, 90)))
    pieces += gene.maybe(0.4, [head])
    return placed(pieces, turn)


def _assembled(gene: Genes) -> list[Piece]:
    """Any pieces, each stuck to an earlier one."""
    pieces = [block(gene.choice(FORMS), (0, 0, 0), [gene(0.12, 1) for _ in "xyz"])]
    for _ in range(gene.choice((1, 1, 2, 2, 3, 4))):
        host, half = gene.choice(pieces), [gene(0.07, 0.7) for _ in "xyz"]
        pitch, roll = gene.choice(((0, 0), (0, 0), (180, 0), (90, 0), (0, 90), (0, gene(20, 70))))
        place = np.array([gene.choice((0, gene(-0.7, 0.7))) for _ in "xyz"])
        outward = turned(0, pitch, roll)[:, 1]
        root = (
            host.centre + host.axes @ place / 2 + 0.6 * outward * np.abs(outward @ host.axes).max()
        )
        piece = limb(gene.choice(FORMS), root, half, 0, pitch, roll)
        pieces += gene.choice(([piece], [piece], paired(piece)))
    return pieces


def _bent(gene: Genes) -> list[Piece]:
    """A tube or bar that curls or zigzags."""
    count, girth, form = gene.choice((2, 3, 4, 6, 8)), gene(0.03, 0.25), gene.choice(FORMS[:2])
    bend, sway, twist = gene(150, 360) / count, gene.choice((1, 1, -1)), max(gene(-30, 25), 0)
    roll, root, pieces = gene(-90, 90), np.zeros(3), []
    turn, depth = turned(0, gene.choice((0, 0, 90))), girth * gene.choice((1, 1, 3))
    for number in range(count):
        piece = limb(form, root, (girth, gene(1.4, 2.2) / count, depth), 0, twist, roll)
        root, roll = _tip(piece), roll + min(bend, 110) * sway**number
        pieces.append(piece)
    return placed(pieces, turn)


def _branched(gene: Genes, rng: np.random.Generator) -> list[Piece]:
    """Spokes or leaves about a hub, evenly or anyhow."""
    hub = block(gene.choice(FORMS), (0, 0, 0), (radius := gene(0.06, 0.5), gene(0.1, 0.8), radius))
    count, lean, disorder = round(gene(3, 8)), gene(25, 150), gene.choice((0, 0, 30))
    form, half = gene.choice(FORMS), (gene(0.03, 0.25), gene(0.25, 0.7), gene(0.03, 0.12))
    leaves = []
    for yaw in np.arange(count) * 360 / count:
        leaf = limb(form, (0, 0, 0), half, 0, lean + rng.normal(0, disorder))
        turn = turned(yaw + rng.normal(0, disorder))
        leaves += placed([leaf], turn, 0.9 * _tip(hub))
    turn = turned(0, gene.choice((0, 0, 0, 90, 180)))
    return placed([hub, *leaves], turn)


_STYLES = (_lathed, _supported, _panelled, _limbed, _assembled) * 2 + (_supported, _bent, None)


def member(family: int, rng: np.random.Generator) -> list[Piece]:
    """One upright object of the family with that number."""
    gene, style = Genes(family, b"family", rng), _STYLES[family % len(_STYLES)]
    return style(gene) if style else _branched(gene, rng)

"""The built-in scenes by name, and scenes from the user's pictures."""

import re

import numpy as np
from PIL import Image

from pimae.core.checks import unknown
from pimae.core.errors import InputError
from pimae.sim import random_scenes, solids
from pimae.sim.field_scenes import FIELD_SCENES
from pimae.sim.glyphs import glyph
from pimae.sim.scene import WALL_M, Scene, View
from pimae.sim.tabletop import tabletop

_LETTER_M = 1.5
_WALL_REFLECTIVITY = 0.04
NAMES = (
    "letters",
    "digits",
    "chart",
    "clutter",
    "wall",
    "solids",
    "tabletop",
    *FIELD_SCENES,
    *solids.OBJECTS,
)


def _resized(picture: np.ndarray, shape: tuple[int, int], how: Image.Resampling) -> np.ndarray:
    return np.asarray(Image.fromarray(picture.astype(np.float32)).resize(shape[::-1], how))


def from_pictures(view: View, reflectivity: np.ndarray, range_m: np.ndarray | None = None) -> Scene:
    """The user's own pictures, stretched over the field. The brightest pixel is white."""
    reflectivity = np.nan_to_num(reflectivity.astype(float), posinf=0, neginf=0)
    if reflectivity.min() < 0:
        raise InputError("a scene's brightness cannot be negative")
    light = _resized(
        reflectivity / (reflectivity.max() or 1), view.fine_shape, Image.Resampling.BILINEAR
    )
    if range_m is None:
        return view.flat(light)
    range_m = np.where(np.isfinite(range_m) & (range_m > 0), range_m, np.nan)
    return Scene(light, _resized(range_m, view.fine_shape, Image.Resampling.NEAREST))


def _text(view: View, text: str) -> Scene:
    height, width = view.fine_shape
    ink = glyph(text, extra_weight=1)
    scale = 0.78 * min(width / ink.width, height / ink.height)
    ink = ink.resize((max(1, round(ink.width * scale)), max(1, round(ink.height * scale))))
    canvas = Image.new("L", (width, height))
    canvas.paste(ink, ((width - ink.width) // 2, (height - ink.height) // 2))
    cover = np.asarray(canvas) > 127
    return view.flat(np.where(cover, 1, _WALL_REFLECTIVITY), np.where(cover, _LETTER_M, WALL_M))


def _chart(shape: tuple[int, int]) -> np.ndarray:
    """Groups of three bars, upright and lying, each group smaller than the last."""
    down, across = ((np.arange(length) + 0.5) / length for length in shape)
    picture = np.full(shape, _WALL_REFLECTIVITY)
    for left, tops, size in (
        (0.05, (0.05, 0.56), 0.39),
        (0.52, (0.05, 0.38), 0.24),
        (0.82, (0.05, 0.25), 0.13),
        (0.52, (0.7, 0.85), 0.09),
    ):
        for lying, top in enumerate(tops):
            y, x = (down[:, None] - top) / size, (across - left) / size
            inside = (y >= 0) & (y < 1) & (x >= 0) & (x < 1)
            picture[inside & (np.floor(5 * (y if lying else x)) % 2 == 0)] = 1
    return picture


def built_in(name: str, view: View, rng: np.random.Generator) -> Scene:
    """One of NAMES, a single letter or digit, or `text:ANYTHING`."""
    if match := re.fullmatch(r"(\w)|text:(\S.{0,39})", name):
        return _text(view, match[1] or match[2])
    kind, shape = name.lower(), view.fine_shape
    if kind in ("letters", "digits"):
        return _text(
            view,
            str(rng.choice(list("ABCDEFGHKLMNOPRSTUVWXYZ" if kind == "letters" else "0123456789"))),
        )
    if kind in FIELD_SCENES:
        return FIELD_SCENES[kind].make(view)
    if kind == "chart":
        return view.flat(_chart(shape))
    if kind == "wall":
        return view.flat(np.ones(shape))
    if kind == "clutter":
        return from_pictures(
            view, random_scenes.cluttered(rng, int(np.clip(max(view.shape), 64, 512)))
        )
    several = {"solids": solids.still_life, "tabletop": lambda rng: tabletop(rng).pieces}
    if kind in several or kind in solids.OBJECTS:
        x, y = view.tangents()
        pieces = several[kind](rng) if kind in several else solids.posed(kind, rng)
        seen = solids.render(pieces, x, y, WALL_M)
        return Scene(seen.reflectivity.astype(np.float32), seen.range_m.astype(np.float32))
    raise unknown("scene or file", name, (*NAMES, "text:WORDS"))

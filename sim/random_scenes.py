"""Endless random scenes for training. Each is a reflectivity picture, zero or more."""

import string

import numpy as np
from PIL import Image, ImageDraw
from scipy import fft, ndimage

from pimae.sim.glyphs import SANS_FONTS, SERIF_FONTS, glyph

_CAPITALS_AND_DIGITS = string.ascii_uppercase + string.digits
_CHARACTERS = 2 * _CAPITALS_AND_DIGITS + string.ascii_lowercase + "+&%?#@"
_OVERSAMPLING = 2


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def texture(rng: np.random.Generator, side: int, slope: float) -> np.ndarray:
    """Noise of unit variance whose amplitude falls as frequency to the power -slope."""
    frequency = np.hypot(fft.fftfreq(side)[:, None], fft.rfftfreq(side)).astype(np.float32)
    frequency[0, 0] = np.inf
    noise = rng.standard_normal((*frequency.shape, 2), np.float32).view(np.complex64)[..., 0]
    field = fft.irfft2(noise * frequency**-slope, (side, side))
    return field / field.std()


def draw_shape(
    draw: ImageDraw.ImageDraw, rng: np.random.Generator, centre: complex, radius: float, ink: int
) -> None:
    """One ellipse, box, polygon, rod or ring. Points are complex numbers x + iy."""
    kind, squash, upright = rng.random(3)
    turn = np.exp(2j * np.pi * (rng.random() if upright < 0.65 else rng.integers(4) / 4))
    if kind < 0.35 or kind > 0.95:
        angles = np.linspace(0, 2 * np.pi, 33)
        outline = np.cos(angles) + 1j * (1 - 0.65 * squash) * np.sin(angles)
    elif kind < 0.6:
        outline = np.array([1, -1, -1, 1]) + 1j * (1 - 0.85 * squash) * np.array([1, 1, -1, -1])
        outline = 0.85 * outline
    elif kind < 0.83:
        corners = rng.integers(3, 9)
        outline = rng.uniform(0.6, 1.3, corners) * np.exp(2j * np.pi * np.sort(rng.random(corners)))
    else:
        outline = (
            3 * np.array([1, -1, -1, 1]) + (0.05 + 0.2 * squash) * np.array([1, 1, -1, -1]) * 1j
        )
    points = (centre + radius * turn * outline).view(float).tolist()
    if kind > 0.95:
        draw.line(points, ink, max(2, int(radius * rng.uniform(0.1, 0.4))), "curve")
    else:
        draw.polygon(points, ink)


def overlapping_shapes(
    rng: np.random.Generator, side: int, count: int, smallest_px: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Shapes with power-law sizes: a label picture (0 is the wall), their centres and radii."""
    centres = side * (rng.uniform(-0.05, 1.05, (count + 1, 2)) @ np.array([1, 1j]))
    radii = np.minimum(smallest_px * rng.random(count + 1) ** -rng.uniform(0.5, 0.9), side / 2)
    # Large shapes tend to lie behind, or a few of them would hide the rest.
    radii = radii[np.argsort(-radii * rng.lognormal(0, 0.7, count + 1))]
    radii[0] = side
    canvas = Image.new("I", (side, side))
    draw = ImageDraw.Draw(canvas)
    for label in range(1, count + 1):
        draw_shape(draw, rng, centres[label], radii[label], label)
    labels = np.asarray(canvas)
    if rng.random() < 0.6:  # bend the outlines
        bend_px = rng.uniform(0.002, 0.02) * side
        row, column = (
            np.clip(index + bend_px * texture(rng, side, 2.1), 0, side - 1).astype(int)
            for index in np.ogrid[:side, :side]
        )
        labels = labels[row, column]
    return labels, centres, radii


def cluttered(rng: np.random.Generator, side: int, prints: np.ndarray | None = None) -> np.ndarray:
    """Dead leaves: shaded, textured shapes that hide one another, as things in a photograph do.

    Half of them wear one of `prints` too, which are logs of reflectivity at twice the resolution.
    """
    fine = side * _OVERSAMPLING
    count = max(2, int(log_uniform(rng, 8, 160) * (side / 64) ** 2))
    smallest_px = _OVERSAMPLING * log_uniform(rng, 1.5, 6)
    labels, centres, radii = overlapping_shapes(rng, fine, count, smallest_px)

    def each(values: np.ndarray) -> np.ndarray:
        return values.astype(np.float32)[labels]

    row, column = np.indices((fine, fine), np.float32)
    reach = each(radii)
    down, across = (row - each(centres.imag)) / reach, (column - each(centres.real)) / reach
    shading = rng.uniform(0.05, 0.4)
    tone, slope_down, slope_across, bulge, grain = rng.standard_normal((5, count + 1))
    log_light = (
        each(tone * rng.uniform(0.2, 0.8))
        + shading * np.tanh(down * each(slope_down) + across * each(slope_across))
        - shading * each(bulge + 0.7) * np.minimum(down**2 + across**2, 1.5)
        + each(np.abs(grain) * log_uniform(rng, 0.03, 0.35))
        * texture(rng, fine, rng.uniform(0.7, 1.5))
        + rng.uniform(0, 0.7) * texture(rng, fine, rng.uniform(1.5, 2.4))
    )
    if prints is not None:
        worn = rng.integers(len(prints), size=count + 1)[labels]
        boldness = rng.uniform(0.4, 1.3, count + 1) * (rng.random(count + 1) < 0.5)
        log_light += each(boldness) * np.take_along_axis(prints, worn[None], 0)[0]
    # Surfaces reflect at most everything, so the brightest tones crowd together.
    light = 1 / (np.exp(-log_light) + log_uniform(rng, 0.1, 1.5))
    return focused(light, log_uniform(rng, 0.12, 0.9))


def _random_glyph(rng: np.random.Generator) -> Image.Image:
    fonts = SANS_FONTS if rng.random() < 0.8 else SERIF_FONTS
    font = fonts[rng.integers(len(fonts))]
    extra_weight = rng.integers(4 if "Bol" in font else 10)
    return glyph(_CHARACTERS[rng.integers(len(_CHARACTERS))], font, int(extra_weight))


def _block_letter(rng: np.random.Generator) -> Image.Image:
    """A capital or digit with strokes thick enough to be cut from a board."""
    font = SANS_FONTS[rng.integers(len(SANS_FONTS))]
    extra_weight = rng.integers(0, 5) if "Bol" in font else rng.integers(4, 10)
    ink = glyph(
        _CAPITALS_AND_DIGITS[rng.integers(len(_CAPITALS_AND_DIGITS))], font, int(extra_weight)
    )
    return ink.resize((round(0.92 * ink.width), ink.height))  # DejaVu is a wide face


def _placed(
    rng: np.random.Generator, ink: Image.Image, side: int, height: float, upright: bool = False
) -> np.ndarray:
    """`ink` at about `height` of the frame, turned, stretched and off centre."""
    scale = (
        np.array([rng.lognormal(0.03, 0.14), 1])
        * height
        * side
        / max(ink.size[1], 0.8 * ink.size[0])
    )
    angle = rng.normal(0, 0.06) if upright or rng.random() < 0.85 else rng.uniform(-np.pi, np.pi)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    to_ink = turn / scale[:, None]
    centre = side * (0.5 + rng.normal(0, 0.04 + 0.2 * max(0.0, 0.85 - height), 2))
    origin = np.array(ink.size) / 2 - to_ink @ centre
    affine = np.c_[to_ink, origin].ravel().tolist()
    placed = ink.transform((side, side), Image.Transform.AFFINE, affine, Image.Resampling.BILINEAR)
    return np.asarray(placed, np.float32) / 255


def _drawn_shapes(rng: np.random.Generator, side: int) -> np.ndarray:
    canvas = Image.new("L", (side, side))
    for _ in range(rng.integers(1, 7)):
        centre = complex(*rng.uniform(0.1, 0.9, 2)) * side
        radius = side * log_uniform(rng, 0.04, 0.35)
        draw_shape(ImageDraw.Draw(canvas), rng, centre, radius, int(rng.integers(80, 256)))
    return np.asarray(canvas, np.float32) / 255


def focused(fine: np.ndarray, blur_px: float) -> np.ndarray:
    """An oversampled picture as the pixels see it through a beam."""
    side = len(fine) // _OVERSAMPLING
    blurred = ndimage.gaussian_filter(fine, _OVERSAMPLING * blur_px)
    return blurred.reshape(side, _OVERSAMPLING, side, _OVERSAMPLING).mean((1, 3))


def plain_shapes(rng: np.random.Generator, side: int) -> np.ndarray:
    """A few shapes of one tone each, and zero between them."""
    return focused(_drawn_shapes(rng, side * _OVERSAMPLING), log_uniform(rng, 0.12, 0.9))


def target(rng: np.random.Generator, side: int, cut_out: bool = False) -> np.ndarray:
    """A bright test target on a dark field: mostly one glyph, else several or plain shapes.

    One that is `cut_out` is an upright block letter in sharp focus.
    """
    fine = side * _OVERSAMPLING
    kind = rng.random()
    if cut_out:
        cover = _placed(rng, _block_letter(rng), fine, rng.uniform(0.6, 0.87), upright=True)
    elif kind < (0.85 if side <= 32 else 0.5):
        cover = _placed(rng, _random_glyph(rng), fine, rng.uniform(0.55, 0.95))
    elif kind < (0.9 if side <= 32 else 0.75):
        glyphs = [_random_glyph(rng) for _ in range(rng.integers(1, 4))]
        cover = np.max([_placed(rng, ink, fine, rng.uniform(0.2, 0.5)) for ink in glyphs], 0)
    else:
        cover = _drawn_shapes(rng, fine)
    if rng.random() < 0.6:  # round the corners, as on a cut or moulded target
        rounded = ndimage.gaussian_filter(cover, rng.uniform(0.01, 0.04) * fine)
        if rounded.max() > 0.7:
            cover = np.clip((rounded - 0.45) * 8 + 0.5, 0, 1)
    if rng.random() < 0.25 and cover.any():  # whatever it stands on catches some light too
        foot = np.flatnonzero(cover.any(1))[-1]
        stand = cover[
            foot - rng.integers(3) :, rng.integers(fine // 3) : fine - rng.integers(fine // 3)
        ]
        np.maximum(stand, rng.uniform(0.03, 0.3), out=stand)
    blur_px = rng.uniform(0, 0.3) if cut_out else rng.uniform(0.15, 0.7)
    return focused(cover, blur_px) * np.exp(rng.uniform(0, 0.3) * texture(rng, side, 1.6))


def empty(rng: np.random.Generator, side: int) -> np.ndarray:
    """A bare wall, even or gently shaded."""
    return np.exp(max(0.0, rng.uniform(-0.3, 0.5)) * texture(rng, side, 3.0))

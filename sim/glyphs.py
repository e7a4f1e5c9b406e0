"""Letters and digits as pictures, from the fonts that matplotlib brings."""

from functools import cache
from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFont

SANS_FONTS = ("DejaVuSans-Bold", "DejaVuSans", "DejaVuSansMono-Bold", "DejaVuSansMono", "cmss10")
SERIF_FONTS = ("DejaVuSerif-Bold", "STIXGeneralBol", "cmtt10", "cmb10", "STIXGeneralBolIta")
_FONT_PX = 96


@cache
def _font(name: str) -> ImageFont.FreeTypeFont:
    path = Path(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf")
    return ImageFont.truetype(path, _FONT_PX)


@cache
def glyph(text: str, font: str = SANS_FONTS[0], extra_weight: int = 0) -> Image.Image:
    """White on black, cropped to the ink. `extra_weight` thickens and rounds the strokes."""
    canvas = Image.new("L", (_FONT_PX * (len(text) + 2), _FONT_PX * 2))
    ImageDraw.Draw(canvas).text(
        (_FONT_PX // 2, _FONT_PX // 3), text, 255, _font(font), stroke_width=extra_weight
    )
    return canvas.crop(canvas.getbbox())

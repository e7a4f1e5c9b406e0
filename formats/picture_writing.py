"""Writing pictures and movies, each with the run's note and tags. Movies go frame by frame."""

import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import GifImagePlugin, Image
from PIL.PngImagePlugin import PngInfo

from pimae.formats.npz_writing import Streamed

_GIF_FRAME_MS = (40, 500)  # browsers slow down what is faster, and slower is no movie


def _eight_bits(pictures: Streamed, from_zero: bool) -> Iterator[Image.Image]:
    """All on one scale, up to the largest value. NaN is black."""
    low, high = math.inf, -math.inf
    for block in pictures.blocks():
        if (finite := block[np.isfinite(block)]).size:
            low, high = min(low, float(finite.min())), max(high, float(finite.max()))
    low = 0.0 if from_zero or low > high else low
    for block in pictures.blocks():
        for each in block:
            grey = np.nan_to_num((each - low) / max(high - low, 1e-30)).clip(0, 1)
            yield Image.fromarray(np.round(grey * 255).astype(np.uint8))


def write_png(path: Path, picture: Streamed, from_zero: bool, notes: Mapping[str, Any]) -> None:
    texts = PngInfo()
    if "note" in notes:
        texts.add_itxt("Description", notes["note"])
    if "tags" in notes:
        texts.add_itxt("Tags", json.dumps(notes["tags"], ensure_ascii=False))
    if "range_is_relative" in notes:
        texts.add_itxt("range_is_relative", "true")
    next(_eight_bits(picture, from_zero)).save(path, "PNG", pnginfo=texts)


def write_gif(
    path: Path,
    pictures: Streamed,
    from_zero: bool,
    notes: Mapping[str, Any],
    frame_time_s: float | None,
) -> None:
    """Pillow's `save` would gather all frames first."""
    duration = int(np.clip(1000 * (frame_time_s or 0.1), *_GIF_FRAME_MS))
    info = {"loop": 0, "duration": duration, "comment": json.dumps(notes) if notes else ""}
    with path.open("wb") as file:
        for number, image in enumerate(_eight_bits(pictures, from_zero)):
            if not number:
                file.writelines(GifImagePlugin.getheader(image.copy(), info=info)[0])
            file.writelines(parts := GifImagePlugin.getdata(image, duration=duration))
            parts.clear()  # Pillow keeps them on a class, which only the collector would free
        file.write(b";")


def write_tiff(
    path: Path,
    pictures: Streamed,
    notes: Mapping[str, Any],
    frame_time_s: float | None,
    unit: str,
    pixel_deg: tuple[float, float] | None,
) -> None:
    """The values themselves, as a float stack (frames, height, width) that Fiji opens.

    `unit` is that of the values, and `pixel_deg` a pixel's width and height.
    """
    metadata: dict[str, Any] = {"axes": "TYX"}
    if frame_time_s:
        metadata["finterval"] = frame_time_s
    if unit:
        metadata["vunit"] = unit
    if pixel_deg:
        metadata["unit"] = "degree"
    if notes:  # ImageJ's description is lines of key=value, which a note could add to
        metadata["Info"] = json.dumps(notes, ensure_ascii=False)
    # As bytes, because numpy's own way of writing hides why a disk refused.
    pages = (each.astype("<f4").tobytes() for block in pictures.blocks() for each in block)
    tifffile.imwrite(
        path,
        pages,
        shape=pictures.shape,
        dtype="<f4",
        byteorder="<",
        imagej=True,
        rowsperstrip=pictures.shape[-2],
        resolution=(1 / pixel_deg[0], 1 / pixel_deg[1]) if pixel_deg else None,
        metadata=metadata,
    )

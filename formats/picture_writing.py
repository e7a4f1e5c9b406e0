"""Writing pictures and movies, each with the run's note and tags."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image
from PIL.PngImagePlugin import PngInfo

_GIF_FRAME_MS = (40, 500)  # browsers slow down what is faster, and slower is no movie


def _eight_bits(pictures: np.ndarray, from_zero: bool) -> list[Image.Image]:
    """All on one scale, up to the largest value. NaN is black."""
    finite = pictures[np.isfinite(pictures)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
    low = 0.0 if from_zero else low
    greys = (np.nan_to_num((each - low) / max(high - low, 1e-30)).clip(0, 1) for each in pictures)
    return [Image.fromarray(np.round(grey * 255).astype(np.uint8)) for grey in greys]


def write_png(path: Path, picture: np.ndarray, from_zero: bool, notes: Mapping[str, Any]) -> None:
    texts = PngInfo()
    if "note" in notes:
        texts.add_itxt("Description", notes["note"])
    if "tags" in notes:
        texts.add_itxt("Tags", json.dumps(notes["tags"], ensure_ascii=False))
    _eight_bits(picture[None], from_zero)[0].save(path, "PNG", pnginfo=texts)


def write_gif(
    path: Path,
    pictures: np.ndarray,
    from_zero: bool,
    notes: Mapping[str, Any],
    frame_time_s: float | None,
) -> None:
    first, *others = _eight_bits(pictures, from_zero)
    first.save(
        path,
        "GIF",
        save_all=True,
        append_images=others,
        loop=0,
        duration=int(np.clip(1000 * (frame_time_s or 0.1), *_GIF_FRAME_MS)),
        comment=json.dumps(notes) if notes else "",
    )


def write_tiff(
    path: Path, pictures: np.ndarray, notes: Mapping[str, Any], frame_time_s: float | None
) -> None:
    """The values themselves, as a float stack (frames, height, width) that Fiji opens."""
    metadata: dict[str, Any] = {"axes": "TYX"}
    if frame_time_s:
        metadata["finterval"] = frame_time_s
    if notes:  # ImageJ's description is lines of key=value, which a note could add to
        metadata["Info"] = json.dumps(notes, ensure_ascii=False)
    tifffile.imwrite(path, pictures.astype(np.float32), imagej=True, metadata=metadata)

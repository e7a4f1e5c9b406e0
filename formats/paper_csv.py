"""The PI-MAE authors' recordings, with one CSV a pixel."""

import re
from pathlib import Path

import numpy as np

from pimae.core.errors import InputError
from pimae.core.frame import Frame, check_size
from pimae.formats.text_tables import read_table

_PIXEL_NAME = re.compile(r"(\d+)-(\d+)(-.*)?\.csv", re.I)


def read_pixel_folder(folder: Path, shape: tuple[int, int] | None) -> Frame:
    """Files named `i-j-....csv`, where i counts along x and j along y."""
    height, width = shape or (32, 32)
    check_size((height, width))
    counts = np.zeros((width, height))
    files: dict[tuple[int, int], Path] = {}
    for path in sorted(folder.iterdir()):
        if not (match := _PIXEL_NAME.fullmatch(path.name)) or path.stem.upper().endswith("ALL"):
            continue
        place = int(match[1]), int(match[2])
        if place[0] >= width or place[1] >= height:
            raise InputError(f"{path.name} lies outside a frame of {height}x{width}; give --size")
        if files.setdefault(place, path) != path:
            raise InputError(
                f"{files[place].name} and {path.name} are the same pixel; keep one scan in a folder"
            )
        values = read_table(path).column("counts", "count")
        if len(values) != 1:
            raise InputError(f"{path} should hold one pixel, but has {len(values)} rows")
        counts[place] = values[0]
    if not files:
        inside = ", ".join(sorted(child.name for child in folder.iterdir())[:6]) or "nothing"
        raise InputError(
            f"{folder} holds no pixel files named like 3-17-....csv; it holds {inside}"
        )
    mask = np.zeros(counts.shape, bool)
    mask[tuple(np.array(list(files)).T)] = True
    return Frame(np.rot90(counts), np.rot90(mask))  # recorded as [x, y], with y upwards

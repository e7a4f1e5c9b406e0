"""The stack of grey pictures in a TIFF, without its previews."""

import math
import struct
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from pimae.core.errors import InputError, import_extra
from pimae.core.frame import check_size
from pimae.core.messages import inform

SUFFIXES = (".tif", ".tiff")
_MAX_VALUES = 2**32
_DESCRIPTION = 270


@dataclass(frozen=True)
class Stack:
    shape: tuple[int, ...]
    axes: str
    """In tifffile's letters."""
    number: int
    """Among the file's series."""
    load: Callable[[], np.ndarray]

    def slabs(self) -> Iterator[np.ndarray]:
        yield self.load()


def _picture_shape(series: tifffile.TiffPageSeries) -> tuple[int, ...]:
    return series.keyframe.imagelength, series.keyframe.imagewidth


def _pages(series: tifffile.TiffPageSeries) -> int:
    return math.prod(series.shape) // max(1, math.prod(_picture_shape(series)))


def _is_grey(series: tifffile.TiffPageSeries) -> bool:
    """tifffile stores an array with a side of 3 or 4 as colour, but then notes its shape."""
    planes = series.keyframe.planarconfig == tifffile.PLANARCONFIG.SEPARATE
    kinds = tifffile.PHOTOMETRIC
    plain = series.keyframe.photometric in (kinds.MINISBLACK, kinds.MINISWHITE, kinds.PALETTE)
    return plain or "S" not in series.axes or (planes and series.kind == "shaped")


def _main_series(path: Path, file: tifffile.TiffFile, chosen: str | None) -> list[Any]:
    """A script that appends frames makes many series. In OME, each is an image of its own."""
    if not (grey := list(filter(_is_grey, file.series))):
        raise InputError(f"{path} is in colour; counts are one grey value a pixel")
    listing = ", ".join(
        f"{file.series.index(each)} ({each.axes} {each.shape})" for each in grey[:9]
    )
    if chosen:
        if not (named := [s for s in grey if chosen in (str(file.series.index(s)), s.name)]):
            raise InputError(f"{path} has no image {chosen!r}; it holds: {listing}")
        return named[:1]
    pages = Counter[tuple[int, ...]]()
    for each in grey:
        pages[_picture_shape(each)] += _pages(each)
    shape = max(pages, key=lambda each: (pages[each], math.prod(each)))
    alike = [each for each in grey if _picture_shape(each) == shape]
    apart = len(alike) > 1 and (file.is_ome or any(set(each.axes) & set("CHS") for each in alike))
    others = (each for each in grey if _picture_shape(each) != shape)
    if apart or not all(_is_preview(each, alike[0], pages) for each in others):
        raise InputError(f"{path} holds several images; choose one with --variable: {listing}")
    if len(alike) < len(file.series):
        inform(f"the previews in {path} are left out")
    return alike


def _is_preview(series: Any, main: Any, pages: Counter[tuple[int, ...]]) -> bool:
    """Marked as one; or a lone picture that is far smaller, has fewer bits, or joins a movie."""
    own, usual = _picture_shape(series), _picture_shape(main)
    lesser = all(2 * np.array(own) <= usual) or series.dtype.itemsize < main.dtype.itemsize
    return bool(series.keyframe.is_reduced or (pages[own] == 1 and (lesser or pages[usual] > 1)))


def main_stack(path: Path, file: tifffile.TiffFile, chosen: str | None = None) -> Stack:
    series, notes = _main_series(path, file, chosen), file.imagej_metadata or {}
    main, shape, pages = series[0], _picture_shape(series[0]), sum(map(_pages, series))
    lacking = file.is_ome and any(page is None for page in main.pages)
    if _lost_its_description(file):
        raise InputError(f"{path} is cut short: the description of its axes is missing")
    if _breaks_off(file) or lacking or pages < notes.get("images", 0):
        raise InputError(f"{path} is cut short: some of its pages are missing")
    check_size(shape)
    if pages * math.prod(shape) > _MAX_VALUES:
        raise InputError(f"{path} has more than {_MAX_VALUES:,} values, which is the limit")
    if main.keyframe.compression not in tifffile.TIFF.DECOMPRESSORS:
        import_extra("imagecodecs", f"the compression of {path}")

    def load() -> np.ndarray:
        if len(series) == 1:
            return _as_imagej_shows(path, main.asarray(), notes)
        # The series need not keep the pages' order.
        return np.array([page.asarray() for page in file.pages if page.shape == shape])

    if len(series) > 1:
        return Stack((pages, *shape), "IYX", 0, load)
    axes = (
        main.axes.replace("S", "Q")
        if main.keyframe.photometric == tifffile.PHOTOMETRIC.RGB
        else main.axes
    )
    return Stack(main.shape, axes, file.series.index(main), load)


def _breaks_off(file: tifffile.TiffFile) -> bool:
    """tifffile only logs this, and goes on with the pages that it found."""
    file.filehandle.seek(file.pages.next_page_offset or 0)
    link = file.filehandle.read(file.tiff.offsetsize)
    return struct.unpack(file.tiff.offsetformat, link)[0] >= file.filehandle.size


def _lost_its_description(file: tifffile.TiffFile) -> bool:
    """OME's lies at the end of the file, and tifffile drops a tag that points beyond that."""
    layout, handle = file.tiff, file.filehandle
    handle.seek(file.pages.first.offset)
    (tags,) = struct.unpack(layout.tagnoformat, handle.read(layout.tagnosize))
    entries = np.frombuffer(handle.read(tags * layout.tagsize), f"{layout.byteorder}u2")
    listed = _DESCRIPTION in entries[:: layout.tagsize // 2]
    return listed and _DESCRIPTION not in file.pages.first.tags


def _as_imagej_shows(path: Path, stored: np.ndarray, notes: dict[str, Any]) -> np.ndarray:
    """It stores signed values shifted, and notes the way back as a straight line: function 0."""
    if "cf" not in notes:
        return stored
    values = notes.get("c0", 0) + notes.get("c1", 1) * stored.astype(float)
    if notes["cf"] == 0 and not (values % 1 > 0).any():
        return values
    inform(f"ImageJ's calibration of {path} gives no whole counts, so the stored ones are taken")
    return stored

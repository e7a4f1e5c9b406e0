"""Picture files, and masks drawn as pictures or listed as CSV."""

import logging
import math
import struct
from collections import Counter
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image, ImageOps

from pimae.core.errors import InputError, import_extra
from pimae.core.frame import check_size
from pimae.core.geometry import Grid
from pimae.formats.reading import reading
from pimae.formats.text_tables import read_table

log = logging.getLogger("pimae")
TIFF_SUFFIXES = (".tif", ".tiff")
SUFFIXES = (".png", ".jpg", ".jpeg", *TIFF_SUFFIXES, ".bmp", ".gif", ".webp", ".pgm", ".ppm")
FIGURE_MARK = {"Source": "a pimae figure"}


def read_picture(path: Path) -> np.ndarray:
    """Grey levels as stored, turned as the camera noted. What is transparent counts as black."""
    with reading(path, "a picture"):
        if path.suffix.lower() == ".npy":
            picture = np.load(path, mmap_mode="r")
            if picture.ndim != 2:
                raise InputError(
                    f"{path} should hold one 2D picture, but its shape is {picture.shape}"
                )
            check_size(picture.shape)
            return picture.astype(float)
        with Image.open(path) as file:
            check_size(file.size[::-1])
            if FIGURE_MARK.items() <= file.info.items():
                raise InputError(f"{path} is a figure with axes, not data; use a CSV or an export")
            image = ImageOps.exif_transpose(file)
            grey = np.asarray(image.convert("F"), float)
            if image.has_transparency_data:
                grey = grey * (np.asarray(image.convert("RGBA"))[..., 3] / 255)
            return grey


def read_counts(path: Path) -> np.ndarray:
    """A picture, or every page of a TIFF, as frames (N,H,W) of the values stored."""
    if path.suffix.lower() in TIFF_SUFFIXES:
        with reading(path, "a TIFF"), tifffile.TiffFile(path) as file:
            return _tiff_frames(path, file)
    counts = np.round(read_picture(path))[None]
    with Image.open(path) as image:
        if getattr(image, "n_frames", 1) > 1 and image.format != "MPO":
            raise InputError(f"{path} is animated; save its frames as a TIFF")
        if np.ptp(np.asarray(image.convert("RGB")), axis=2).any():
            log.warning(
                "%s is in colour, so its brightness is taken as counts; under a colour map that "
                "is wrong",
                path,
            )
    return counts


def _tiff_frames(path: Path, file: tifffile.TiffFile) -> np.ndarray:
    grey = [each for each in file.series if each.axes.endswith("YX")]
    if not grey:
        raise InputError(f"{path} is in colour; counts are one grey value a pixel")
    pages = Counter[tuple[int, ...]]()
    for each in grey:
        pages[each.shape[-2:]] += math.prod(each.shape[:-2])
    main = max(grey, key=lambda each: (pages[each.shape[-2:]], math.prod(each.shape[-2:])))
    if sum(length > 1 for length in main.shape[:-2]) > 1:
        raise InputError(f"{path} has the axes {main.axes}; save one channel and one slice")
    shape = main.shape[-2:]
    stacks = [main] if file.is_ome else [each for each in grey if each.shape[-2:] == shape]
    if len(stacks) < len(file.series):
        log.warning("%s holds other pictures, such as previews, which are left out", path)
    frames = sum(math.prod(each.shape[:-2]) for each in stacks)
    if _breaks_off(file) or frames < (file.imagej_metadata or {}).get("images", 0):
        raise InputError(f"{path} is cut short: some of its pages are missing")
    check_size(shape, frames)
    if main.keyframe.compression not in tifffile.TIFF.DECOMPRESSORS:
        import_extra("imagecodecs", f"the compression of {path}")
    if len(stacks) == 1:
        return main.asarray().reshape(-1, *shape)
    # A script that appends frames makes many series, and those need not keep the pages' order.
    return np.array([page.asarray() for page in file.pages if page.shape == shape])


def _breaks_off(file: tifffile.TiffFile) -> bool:
    """tifffile only logs this, and goes on with the pages that it found."""
    file.filehandle.seek(file.pages.next_page_offset or 0)
    link = file.filehandle.read(file.tiff.offsetsize)
    return struct.unpack(file.tiff.offsetformat, link)[0] >= file.filehandle.size


def read_scene(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    """Brightness, and range in metres if the file is an .npz with `depth` and `intensity`."""
    if path.suffix.lower() != ".npz":
        return read_picture(path), None
    with reading(path, "a scene"), np.load(path) as file:
        depths = [
            name
            for name in file
            if name.lower().removesuffix("_m").endswith("depth") and "second" not in name
        ]
        lights = [name for name in file if name.lower().endswith(("intensity", "reflectivity"))]
        if len(depths) > 1 or len(lights) > 1 or not depths + lights:
            raise InputError(
                f"a scene needs one `depth` in metres and one `intensity`; {path} holds: "
                f"{', '.join(file)}"
            )
        depth_m, light = (
            np.squeeze(file[names[0]]).astype(float) if names else None
            for names in (depths, lights)
        )
    light = np.ones_like(depth_m) if light is None else light
    if light.ndim != 2 or (depth_m is not None and depth_m.shape != light.shape):
        raise InputError(f"the depth and intensity in {path} must be 2D pictures of one size")
    return light, depth_m


def read_pages(path: Path) -> list[np.ndarray]:
    """As `read_picture`, for each picture in the file."""
    if path.suffix.lower() in TIFF_SUFFIXES:
        with reading(path, "a picture"), Image.open(path) as file:
            stacked = getattr(file, "n_frames", 1) > 1
        if stacked:
            return list(read_counts(path))
    return [read_picture(path)]


def read_mask(path: Path, shape: tuple[int, int] | None) -> np.ndarray:
    """Bright means scan. A CSV lists `row` and `column`, or is a matrix of 0 and 1."""
    if path.suffix.lower() in (".csv", ".tsv", ".txt"):
        table = read_table(path)
        if table.headers or table.values.shape[1] == 2:
            columns = (
                [table.column("row"), table.column("column", "col")]
                if table.headers
                else table.values.T
            )
            if not shape and table.headers and {"x", "y"} <= set(table.headers[-1]):
                places = Grid((32, 32), 1).positions(np.transpose(columns))
                if not np.allclose(places, np.c_[table.column("x"), table.column("y")], atol=1e-3):
                    raise InputError(f"{path} was not made for a 32x32 frame; give its --size")
            return _listed(path, np.array(columns), shape or (32, 32))
        if not np.isin(table.values, (0, 1)).all():
            raise InputError(f"{path} needs the header row,column, or must hold only 0 and 1")
        picture = table.matrix()
    else:
        picture, *more = read_pages(path)
        if more:
            raise InputError(f"the mask {path} has {len(more) + 1} pages; it must have one")
    if shape and picture.shape != shape:
        raise InputError(
            f"the mask {path} is {picture.shape[0]}x{picture.shape[1]}, "
            f"but the frame is {shape[0]}x{shape[1]}"
        )
    if not picture.max() > 0:
        raise InputError(f"the mask {path} is all black, so nothing would be scanned")
    return picture > picture.max() / 2


def _listed(path: Path, pixels: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    check_size(shape)
    bad = ~((pixels % 1 == 0) & (pixels >= 0) & (pixels < np.array(shape)[:, None])).all(0)
    if bad.any():
        row, column = pixels[:, bad][:, 0]
        raise InputError(
            f"{path} lists row {row:g}, column {column:g}, "
            f"which is no pixel of a {shape[0]}x{shape[1]} frame; check --size"
        )
    mask = np.zeros(shape, bool)
    mask[tuple(pixels.astype(int))] = True
    return mask

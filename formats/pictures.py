"""Picture files, as counts or as scenes."""

import re
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image, ImageFile, ImageOps

from pimae.core.errors import InputError
from pimae.core.frame import check_size
from pimae.formats import tiffs
from pimae.formats.reading import reading

TIFF_SUFFIXES = tiffs.SUFFIXES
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


def read_counts(path: Path, even_if_altered: bool = False) -> np.ndarray:
    """A picture, or every page of a TIFF, as frames (N,H,W) of the values that were saved.

    What is transparent was not scanned, and is NaN.
    """
    if path.suffix.lower() in TIFF_SUFFIXES:
        with reading(path, "a TIFF"), tifffile.TiffFile(path) as file:
            stack = tiffs.main_stack(path, file)
            if "S" in stack.axes or sum(side > 1 for side in stack.shape[:-2]) > 1:
                raise InputError(
                    f"{path} has the axes {stack.axes}; save one channel and one slice"
                )
            return stack.load().reshape(-1, *stack.shape[-2:])
    grey = read_picture(path)
    with reading(path, "a picture"), Image.open(path) as image:
        if getattr(image, "n_frames", 1) > 1 and image.format != "MPO":
            raise InputError(f"{path} is animated; save its frames as a TIFF")
        counts = np.round(grey / _stretch(path, image))
        colours = np.asarray(ImageOps.exif_transpose(image).convert("RGBA"))
        lossy = image.format in ("JPEG", "MPO")
    if (lossy or np.ptp(colours[..., :3], axis=2).any()) and not even_if_altered:
        cause = "a JPEG, whose compression" if lossy else "in colour, and a colour map"
        raise InputError(
            f"{path} is {cause} changes counts. Save the numbers as a grey TIFF or PNG, or give "
            "--values counts to take its brightness for counts"
        )
    return np.where(colours[..., 3] > 0, counts, np.nan)[None]


def _stretch(path: Path, image: ImageFile.ImageFile) -> float:
    """What Pillow multiplies the stored values by, to fill its 8 or 16 bits."""
    decoder, *_, decoding = image.tile[0] if image.tile else ("", "")
    shown = 65_535 if image.mode.startswith("I") else 255
    stored = shown
    if decoder.startswith("ppm") and isinstance(decoding, tuple):
        stored = decoding[-1]
    elif image.format == "PNG" and (bits := re.fullmatch(r"[^P]+;(\d+)B?", str(decoding))):
        stored = 2 ** int(bits[1]) - 1
    if stored > shown:
        raise InputError(f"{path} has more than 8 bits in several channels; save it as plain grey")
    return 255 if image.mode == "1" else shown / stored


def read_grey_tiff(path: Path) -> np.ndarray | None:
    """A mask's pages by their values. None for one in colour."""
    with reading(path, "a TIFF"), tifffile.TiffFile(path) as file:
        page = file.pages.first
        if page.samplesperpixel > 1 or page.photometric > tifffile.PHOTOMETRIC.MINISBLACK:
            return None
        # tifffile saves True as black, and ImageJ shows a selection so. A drawing means its looks.
        by_value = file.is_shaped or file.is_imagej
        if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and not by_value:
            raise InputError(
                f"{path} shows its high values as black, so either black or white may mean scan; "
                "save it as a PNG in which white does"
            )
    return read_counts(path)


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

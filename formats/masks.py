"""A user's choice of pixels to scan: drawn, saved as an array, or listed."""

from pathlib import Path

import numpy as np

from pimae.core.errors import InputError
from pimae.core.frame import check_size
from pimae.core.geometry import Grid
from pimae.core.messages import inform
from pimae.formats import arrays, pictures, text_tables
from pimae.formats.flags import are_flags, is_flag
from pimae.formats.matrices import is_matrix, read_matrices
from pimae.formats.pixel_lists import COLUMN_NAMES, marked, numbered_pixels, unexplained_flags
from pimae.formats.reading import reading

_USUAL_SHAPE = (32, 32)
Shape = tuple[int, int]


def read_mask(path: Path, shape: Shape | None) -> np.ndarray:
    """Bright means scan, and NaN does not. A table or an array may also list rows and columns."""
    suffix = path.suffix.lower()
    if suffix in text_tables.SUFFIXES:
        return _from_table(text_tables.read_table(path, words=True), shape)
    if suffix in arrays.SUFFIXES:
        return _from_array(path, _array(path), shape)
    if suffix in pictures.TIFF_SUFFIXES and (pages := pictures.read_grey_tiff(path)) is not None:
        return _from_pages(path, pages, shape)
    return _from_pages(path, np.array(pictures.read_pages(path)), shape)


def _array(path: Path) -> np.ndarray:
    with reading(path, "a mask"), arrays.variables(path) as held:
        usable = {k: v for k, v in held.items() if v.kind not in ("other", "cell") and v.shape[1:]}
        names = [k for k in usable if k.rpartition("/")[2].lower() == "mask"] or list(usable)
        if len(names) != 1 or len((stored := usable[names[0]]).shape) > 3:
            listing = ", ".join(f"{name} ({variable})" for name, variable in held.items())
            raise InputError(f"{path} should hold one 2D picture, or one named mask, not {listing}")
        if min(stored.shape[-2:]) > 2:
            check_size(stored.shape[-2:], stored.shape[0] if stored.shape[2:] else 1)
        return stored.load()


def _from_array(path: Path, values: np.ndarray, shape: Shape | None) -> np.ndarray:
    if values.ndim == 2 and values.shape != shape and not are_flags(values):
        if 2 in values.shape:  # from np.argwhere, or from np.nonzero
            inform(f"{path} is read as a list of rows and columns")
            return _listed(path, values.T if values.shape[1] == 2 else values, shape)
        if not shape and min(values.shape) <= 4 and max(values.shape) > 8 * min(values.shape):
            raise InputError(
                f"{path} may be a list of pixels or a picture: keep only the rows and columns, or "
                f"give --size {values.shape[0]}x{values.shape[1]}"
            )
    return _from_pages(path, values.reshape(-1, *values.shape[-2:]), shape)


def _from_table(table: text_tables.Table, shape: Shape | None) -> np.ndarray:
    path, values = table.path, table.values
    if table.find("row") is None or table.find(*COLUMN_NAMES) is None:
        if not table.headers and values.shape[1] == 2 and values.shape != shape:
            return _listed(path, values.T, shape)
        if not is_matrix(table) or not are_flags(pages := read_matrices(table, shape, is_flag)):
            raise InputError(
                f"{path} needs the header row,column, or must hold only 0 and 1, 0 and 255, or "
                "True and False"
            )
        return _from_pages(path, pages, shape)
    pixels = np.array([table.column("row"), table.column(*COLUMN_NAMES)])
    if not shape and table.find("x") is not None and table.find("y") is not None:
        places = Grid(_USUAL_SHAPE, 1).positions(pixels.T)
        if not np.allclose(places, np.c_[table.column("x"), table.column("y")], atol=1e-3):
            raise InputError(f"{path} was not made for a 32x32 frame; give its --size")
    if (flags := marked(table)) is not None:
        return _listed(path, pixels[:, flags], shape)
    if names := unexplained_flags(table):
        raise InputError(
            f"if the column {names[0]} of {path} says which pixels to scan, name it scan; to scan "
            "all that are listed, delete it"
        )
    return _listed(path, pixels, shape)


def _listed(path: Path, pixels: np.ndarray, shape: Shape | None) -> np.ndarray:
    if not pixels.size:
        raise InputError(f"the mask {path} marks no pixel, so nothing would be scanned")
    index = numbered_pixels(path, pixels, shape or _USUAL_SHAPE)
    mask = np.zeros(shape or _USUAL_SHAPE, bool)
    mask[index] = True
    return mask


def _from_pages(path: Path, pages: np.ndarray, shape: Shape | None) -> np.ndarray:
    if len(pages) > 1:
        raise InputError(f"the mask {path} has {len(pages)} pages; it must have one")
    picture = np.nan_to_num(pages[0].astype(float))
    check_size(picture.shape)
    if shape and picture.shape != shape:
        raise InputError(
            f"the mask {path} is {picture.shape[0]}x{picture.shape[1]}, "
            f"but the frame is {shape[0]}x{shape[1]}"
        )
    if not picture.max() > 0:
        raise InputError(f"the mask {path} is all black, so nothing would be scanned")
    return picture > picture.max() / 2

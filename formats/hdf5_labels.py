"""What an HDF5 dataset says about its axes and its unit."""

import re
from typing import Any

import numpy as np

from pimae.formats.axes import LONGEST_BIN_PS, ORDER, bin_width_ps, letter_of, step_ps

_AXES_ATTRIBUTES = ("axes", "dims", "dimensions", "dimension_names", "axis_order", "axis_labels")


def texts(value: Any) -> list[str]:
    """Of an attribute or a dataset, which may hold bytes or text, alone or in a list."""
    items = np.ravel(value).tolist()
    return [
        each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in items
    ]


def _attribute(item: Any, *names: str) -> list[str]:
    return next((texts(item.attrs[key]) for key in item.attrs if key.lower() in names), [])


def unit_of(item: Any) -> str:
    return " ".join(_attribute(item, "unit", "units"))


def _names(dataset: Any) -> list[str]:
    """From HDF5's own labels and scales, or an attribute on it or, as in NeXus, on its group."""
    own = [
        each.label or (each[0].name.rpartition("/")[2] if len(each) else "")
        for each in dataset.dims
    ]
    if any(own):
        return own
    if tags := _attribute(dataset, "axistags"):  # ilastik's JSON, in which t is for frames
        keys = re.findall(r'"key"\s*:\s*"(\w*)"', tags[0])
        return ["frame" if key == "t" else key for key in keys]
    listed = _attribute(dataset, *_AXES_ATTRIBUTES) or _attribute(dataset.parent, "axes")
    if len(listed) == 1:
        listed = re.findall(r"\w+", listed[0])
    return listed


def _meaning(dataset: Any, axis: int, name: str) -> tuple[str, float | None]:
    """Its letter, and the width of a bin. The pace of a scale of times tells bins from frames."""
    scales, letter = dataset.dims[axis], letter_of(name)
    scale: Any = scales[0] if len(scales) else dataset.parent.get(name) if name else None
    if getattr(scale, "shape", None) != (dataset.shape[axis],) or scale.dtype.kind not in "iuf":
        return letter, None
    steps, unit = np.diff(scale[()].astype(float)), unit_of(scale) or name.rpartition("_")[2]
    if not len(steps):
        return letter, None
    if letter == "?" and step_ps(steps.min(), unit) >= LONGEST_BIN_PS:
        return "T", None
    even = np.allclose(steps, steps.mean(), rtol=1e-2, atol=0)
    width_ps = bin_width_ps(steps.mean(), unit) if even else None
    return "H" if width_ps else letter, width_ps


def axes_of(dataset: Any) -> tuple[str, float | None]:
    """A letter for each axis, or none at all; and the width of a bin."""
    names = _names(dataset)
    if len(names) == 1 and len(names[0]) == dataset.ndim:  # as in TYX
        return "".join(each if each in ORDER else "?" for each in names[0].upper()), None
    if len(names) != dataset.ndim:
        return "", None
    meanings = [_meaning(dataset, axis, name) for axis, name in enumerate(names)]
    axes = "".join(letter for letter, _ in meanings)
    return axes if axes.strip("?") else "", next((ps for _, ps in meanings if ps), None)

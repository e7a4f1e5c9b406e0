"""Becker & Hickl's .sdt files, which hold a histogram for each pixel."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pimae.core.errors import InputError, import_extra
from pimae.formats.arrays import Variable
from pimae.formats.axes import undecided
from pimae.formats.reading import reading
from pimae.formats.recording import Recording, Wishes
from pimae.formats.scans import read_variables

_HISTOGRAMS = ("DECAY_BLOCK", "PAGE_BLOCK", "IMG_BLOCK", "IMG_WF_BLOCK")


def read_sdt(path: Path, wishes: Wishes) -> Recording:
    """Its blocks and routing channels are channels, unless it is a series of measurements."""
    sdtfile = import_extra("sdtfile", "reading Becker & Hickl files")
    with reading(path, "a Becker & Hickl file"), sdtfile.SdtFile(path) as file:
        cubes, setups = [], []
        for header, values in zip(file.block_headers, file.data, strict=True):
            if values.nbytes < header.block_length - header.block_length % values.itemsize:
                raise InputError(
                    f"{path} is cut short: a block has {values.nbytes:,} of its "
                    f"{header.block_length:,} bytes"
                )
            if sdtfile.BlockType(header.block_type).contents in _HISTOGRAMS:
                found = _cubes(values, wishes.shape)
                cubes += found
                setups += [file.measure_info[header.meas_desc_block_no]] * len(found)
        if not cubes:
            shapes = ", ".join(str(each.shape) for each in file.data[:6]) or "nothing"
            raise InputError(
                f"{path} holds no image, but {shapes}; if its curves are pixels, give their --size"
            )
        if wishes.variable:
            if wishes.variable not in map(str, range(len(cubes))):
                raise InputError(f"{path} has the images 0 to {len(cubes) - 1}")
            cubes, setups = [cubes[int(wishes.variable)]], [setups[int(wishes.variable)]]
        stack = _stack(path, cubes, setups, wishes)
        return read_variables(path, {"cubes": stack}, replace(wishes, variable="cubes"))


def _cubes(values: np.ndarray, size: tuple[int, int] | None) -> list[np.ndarray]:
    """Each (height, width, bins). sdtfile gives rows of curves where no image size fits."""
    if values.ndim > 2:
        return list(values.reshape(-1, *values.shape[-3:]))
    if values.ndim == 2 and size and len(values) == math.prod(size):
        return [values.reshape(*size, -1)]
    return []


def _tick_ps(setup: Any) -> float | None:
    """The range of the time-to-amplitude converter, over its gain and the number of bins."""
    bins = int(setup.adc_re) or 2**16
    tick_ps = 1e12 * float(setup.tac_r) / (int(setup.tac_g) or math.inf) / bins
    return float(f"{tick_ps:.7g}") if 0 < tick_ps < math.inf else None


def _stack(path: Path, cubes: list[np.ndarray], setups: list[Any], wishes: Wishes) -> Variable:
    kinds = [(cube.shape, _tick_ps(setup)) for cube, setup in zip(cubes, setups, strict=True)]
    if len(set(kinds)) > 1:
        listing = ", ".join(f"{n} {shape} at {ps} ps" for n, (shape, ps) in enumerate(kinds))
        raise InputError(f"{path} holds unlike images; choose one with --variable: {listing}")
    shape = (len(cubes), *cubes[0].shape)
    series = max(getattr(setups[0], name, 1) for name in ("steps", "cycles")) > 1
    if series and len(cubes) > 1 and not wishes.axes:
        readings = {"--axes TYXH": "if its images are frames", "--axes CYXH": "if detectors"}
        raise undecided(str(path), shape, readings)

    def slabs() -> Iterator[np.ndarray]:
        return (cube[None] for cube in cubes)

    return Variable(shape, cubes[0].dtype.name, slabs, axes="CYXH", tick_ps=kinds[0][1])

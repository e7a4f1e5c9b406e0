"""TIFF stacks as scans, by the axes that ImageJ, OME or tifffile noted in them."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import tifffile

from pimae.core.errors import InputError
from pimae.core.frame import MAX_CHANNELS
from pimae.core.messages import inform
from pimae.formats.arrays import Variable, in_memory
from pimae.formats.axes import bin_width_ps, may_be_a_cube, undecided
from pimae.formats.reading import reading
from pimae.formats.recording import Recording, Wishes
from pimae.formats.scans import read_variables
from pimae.formats.tiffs import Stack, main_stack


def read_tiff_scan(path: Path, wishes: Wishes) -> Recording:
    with reading(path, "a TIFF"), tifffile.TiffFile(path) as file:
        stack = main_stack(path, file, wishes.variable)
        image = _ome_image(file, stack.number)
        axes, tick_ps = _labels(path, file, stack, image, wishes)
        unit = str((file.imagej_metadata or {}).get("vunit", ""))
        held = {
            "picture": Variable(
                stack.shape, "float64", stack.slabs, axes=axes, tick_ps=tick_ps, unit=unit
            )
        }
        names = [each.get("Name", "") for each in _elements(image, "Channel")]
        if "C" in axes and not wishes.axes and len(names) == stack.shape[axes.index("C")]:
            held["channel_names"] = in_memory(np.array(names))
        recording = read_variables(path, held, replace(wishes, variable="picture"))
    if len(recording.channels) > 1 and not wishes.axes and wishes.channel is None:
        inform(f"{path} says that it has {len(recording.channels)} channels; --axes overrules that")
    return recording


def _elements(parent: ElementTree.Element | None, name: str) -> Iterator[ElementTree.Element]:
    return iter(()) if parent is None else parent.iterfind(f".//{{*}}{name}")


def _ome_image(file: tifffile.TiffFile, number: int) -> ElementTree.Element | None:
    """With the annotations that it refers to put inside it."""
    if not file.ome_metadata:
        return None
    root = ElementTree.fromstring(file.ome_metadata)
    if len(images := root.findall("{*}Image")) <= number:
        return None
    own = {each.get("ID") for each in _elements(images[number], "AnnotationRef")}
    images[number].extend(
        [each for each in _elements(root, "XMLAnnotation") if each.get("ID") in own]
    )
    return images[number]


def _bin_widths_ps(file: tifffile.TiffFile, image: ElementTree.Element | None) -> dict[str, float]:
    """For each axis that is stated to advance by a very short time."""
    notes = file.imagej_metadata or {}
    steps = {
        "T": (notes.get("finterval", 0), notes.get("tunit", "s")),
        "Z": (notes.get("spacing", 0), notes.get("zunit", notes.get("unit", ""))),
    }
    for pixels in _elements(image, "Pixels"):
        steps["T"] = pixels.get("TimeIncrement", 0), pixels.get("TimeIncrementUnit", "s")
        steps["Z"] = pixels.get("PhysicalSizeZ", 0), pixels.get("PhysicalSizeZUnit", "")
    for along in (each for axis in "ZTC" for each in _elements(image, f"ModuloAlong{axis}")):
        if along.get("Type") == "lifetime":
            labels = np.diff([float(each.text or 0) for each in _elements(along, "Label")])
            if len(labels) and not np.allclose(labels, labels.mean(), rtol=1e-2, atol=0):
                raise InputError(f"the time bins of {file.filename} are not evenly spaced")
            steps["H"] = (
                labels.mean() if len(labels) else along.get("Step", 1),
                along.get("Unit", ""),
            )
    widths = {axis: bin_width_ps(float(step), str(unit)) for axis, (step, unit) in steps.items()}
    return {axis: width_ps for axis, width_ps in widths.items() if width_ps}


def _labels(
    path: Path,
    file: tifffile.TiffFile,
    stack: Stack,
    image: ElementTree.Element | None,
    wishes: Wishes,
) -> tuple[str, float | None]:
    """In the letters of `axes`, and the width of a bin."""
    widths_ps, axes = _bin_widths_ps(file, image), stack.axes
    time = next((each for each in "HTZ" if each in widths_ps and each in axes), "H")
    axes = axes if "H" in axes else axes.replace(time, "H")
    axes = axes.replace("S", "?" if "C" in axes else "C")
    further = set(axes) - set("YXCH")
    timed = wishes.tick_ps or wishes.bin_axis is not None
    if further <= set("IQ") and axes.endswith("YX") and timed and "H" not in axes and further:
        if len(axes) == 3 and stack.shape[2] > max(stack.shape[:2]):  # perhaps a saved (H,W,bins)
            axes = "???"
    elif len(further) == 1 and (not timed or "H" in axes):
        if image is not None and "T" not in further and not wishes.axes:
            raise undecided(
                str(path),
                stack.shape,
                {
                    "--tick": f"if its axis {min(further)} is the arrival time",
                    f"--axes {axes.replace(min(further), 'T')}": "if that holds frames",
                },
            )
        if axes == "QYX" and may_be_a_cube(stack.shape) and not wishes.axes:  # a saved array
            readings = {"--axes TYX": "if its pages are frames", "--tick": "if it holds histograms"}
            raise undecided(str(path), stack.shape, readings)
        axes = axes.replace(min(further), "T")
    if axes == "CYX" and wishes.tick_ps:  # as tifffile labels any stack that it saves for ImageJ
        axes = "HYX"
    if "C" in axes and stack.shape[axes.index("C")] > MAX_CHANNELS and not (wishes.axes or timed):
        raise InputError(
            f"{path} says that it has {stack.shape[axes.index('C')]} channels, and the limit is "
            f"{MAX_CHANNELS}. Give --tick if they are time bins, or --axes "
            f"{axes.replace('C', 'T')} if they are frames"
        )
    return "".join(each if each in "TCYXH" else "?" for each in axes), widths_ps.get(time)

"""What `pimae points objects` saves and says."""

from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from pimae.core.cloud import BACKGROUND, Cloud, from_camera
from pimae.core.files import new_path
from pimae.formats.cloud_writing import write_cloud
from pimae.reconstruction.points.objects import SceneObject, object_numbers
from pimae.reconstruction.points.oriented_boxes import OrientedBox
from pimae.reconstruction.points.sampling import at_most

_MOST_DRAWN_POINTS = 20_000
_MOST_LABELS = 30
_COLOURS = to_rgba_array([f"C{number}" for number in (0, 1, 2, 3, 4, 5, 6, 8, 9)])
_EDGES = np.array([(corner, corner | bit) for bit in (1, 2, 4) for corner in range(8)])


def object_facts(found: list[SceneObject]) -> dict[str, Any]:
    return {"objects": [thing.to_json() for thing in found]}


def _side(length_m: float, std_m: float) -> str:
    return f"({length_m:.3f} +/- {std_m:.3f})"


def object_lines(found: list[SceneObject]) -> str:
    lines = (
        f"{number}  {thing.name}: {thing.probability:.0%}, {thing.points:,} points; centre "
        f"{', '.join(f'{m:.3f}' for m in thing.centre_m)} m; size "
        f"{' x '.join(f'{m:.3f}' for m in thing.size_m)} m; along its own axes "
        f"{' x '.join(map(_side, thing.box.sides_m, thing.box.sides_std_m))} m"
        for number, thing in enumerate(found)
    )
    return "\n".join(lines) or "no objects were found"


def save_numbered(cloud: Cloud, found: list[SceneObject], out: Path) -> None:
    numbered = replace(cloud, fields={**cloud.fields, "object": object_numbers(len(cloud), found)})
    with new_path(out) as scratch:
        write_cloud(scratch, numbered)


def _corners(box: OrientedBox) -> np.ndarray:
    return box.centre_m + np.array([*product((-0.5, 0.5), repeat=3)]) * box.sides_m @ box.axes


def scene_figure(cloud: Cloud, found: list[SceneObject]) -> Figure:
    drawn = at_most(len(cloud), _MOST_DRAWN_POINTS)
    xyz, numbers = cloud.xyz[drawn], object_numbers(len(cloud), found)[drawn]
    rest, dot = numbers == BACKGROUND, np.clip(30_000 / max(len(xyz), 1), 1.5, 12)
    labelled = np.argsort([-thing.points for thing in found])[:_MOST_LABELS]
    figure = Figure((11, 5.5), layout="constrained")
    views = ("From the front", 2, xyz[:, 1]), ("From above", 1, -xyz[:, 2])
    names = ("x", "z", "\N{MINUS SIGN}y") if cloud.turned else "xyz"
    for axes, (title, up, distance) in zip(figure.subplots(1, 2), views, strict=True):
        order = np.flatnonzero(~rest)[distance[~rest].argsort()[::-1]]
        axes.scatter(*xyz[rest][:, [0, up]].T, dot, color="0.85", linewidths=0)
        colours = _COLOURS[numbers[order] % len(_COLOURS)]
        axes.scatter(*xyz[order][:, [0, up]].T, dot, colours, linewidths=0)
        for number in labelled:
            thing, colour = found[number], _COLOURS[number % len(_COLOURS)]
            corners = _corners(thing.box)
            flat = (from_camera(corners) if cloud.turned else corners)[:, [0, up]]
            axes.add_collection(
                LineCollection(flat[_EDGES].tolist(), colors=[colour], linewidths=0.8)
            )
            label = f"{number} {thing.name} {thing.probability:.0%}"
            plate = {"facecolor": "white", "edgecolor": colour, "pad": 1.5, "alpha": 0.85}
            left, top = flat[:, 0].min(), flat[:, 1].max()
            axes.text(left, top, label, va="bottom", bbox=plate, parse_math=False)
        axes.set(title=title, xlabel="x in m", ylabel=f"{names[up]} in m")
        axes.set_aspect("equal", "datalim")
    return figure

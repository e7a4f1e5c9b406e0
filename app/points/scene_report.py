"""What `pimae points objects` saves and says."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from pimae.core.cloud import BACKGROUND, Cloud, from_camera
from pimae.core.files import new_path
from pimae.formats.cloud_writing import write_cloud
from pimae.reconstruction.points.objects import SceneObject, object_numbers
from pimae.reconstruction.points.sampling import at_most

_MOST_DRAWN_POINTS = 20_000
_MOST_LABELS = 30
_COLOURS = to_rgba_array([f"C{number}" for number in (0, 1, 2, 3, 4, 5, 6, 8, 9)])


def object_facts(found: list[SceneObject]) -> dict[str, Any]:
    return {"objects": [thing.to_json() for thing in found]}


def object_lines(found: list[SceneObject]) -> str:
    lines = (
        f"{number}  {thing.name}: {thing.probability:.0%}, {thing.points:,} points; centre "
        f"{', '.join(f'{m:.3f}' for m in thing.centre_m)} m; size "
        f"{' x '.join(f'{m:.3f}' for m in thing.size_m)} m"
        for number, thing in enumerate(found)
    )
    return "\n".join(lines) or "no objects were found"


def save_numbered(cloud: Cloud, found: list[SceneObject], out: Path) -> None:
    numbered = replace(cloud, fields={**cloud.fields, "object": object_numbers(len(cloud), found)})
    with new_path(out) as scratch:
        write_cloud(scratch, numbered)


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
            box = np.array([thing.centre_m, thing.size_m])
            centre, size = (from_camera(box) if cloud.turned else box)[:, [0, up]]
            (left, bottom), (width, height) = centre - abs(size) / 2, abs(size)
            axes.add_patch(Rectangle((left, bottom), width, height, fill=False, color=colour))
            label = f"{number} {thing.name} {thing.probability:.0%}"
            plate = {"facecolor": "white", "edgecolor": colour, "pad": 1.5, "alpha": 0.85}
            axes.text(left, bottom + height, label, va="bottom", bbox=plate, parse_math=False)
        axes.set(title=title, xlabel="x in m", ylabel=f"{names[up]} in m")
        axes.set_aspect("equal", "datalim")
    return figure

"""Every object of a scene, with its name, place and size."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pimae.core.cloud import BACKGROUND, Cloud, to_camera
from pimae.reconstruction.points.bounding_boxes import SeenSide, box_about
from pimae.reconstruction.points.checkpoints import Trained
from pimae.reconstruction.points.classification import named
from pimae.reconstruction.points.clusters import separate, were_measured
from pimae.reconstruction.points.oriented_boxes import OrientedBox, Triple, oriented_box
from pimae.reconstruction.points.sampling import FEWEST_POINTS


@dataclass(frozen=True, eq=False)
class SceneObject:
    """One object of a scene, as `objects` gives it."""

    name: str
    """Its class, or "unknown"."""
    probability: float
    """The probability that the name is right, also where it is "unknown"."""
    points: int
    """How many points it has."""
    centre_m: Triple
    """The x, y and z of the middle of the box about what was seen of it, in metres."""
    size_m: Triple
    """That box's extent along x, y and z, in metres."""
    box: OrientedBox
    """The box along its own axes, with `centre_m`, `axes`, `sides_m` and `sides_std_m`."""
    indices: np.ndarray = field(repr=False)
    """The indices of its points in the cloud."""

    def to_json(self) -> dict[str, Any]:
        facts = {name: value for name, value in vars(self).items() if name != "indices"}
        return facts | {"box": vars(self.box)}


def survey(cloud: Cloud, namer: Trained) -> list[SceneObject]:
    if not (scene := separate(cloud, namer.gallery)):
        return []
    found, measured = [], were_measured(cloud)
    for indices in scene.objects:
        seen = SeenSide.of(xyz := cloud.xyz[indices], measured[indices], scene)
        answer = named(namer, Cloud(np.resize(xyz, (max(len(xyz), FEWEST_POINTS), 3))))
        box, oriented = box_about(seen), oriented_box(seen)
        if cloud.turned:
            box, oriented = to_camera(box), oriented.in_camera_axes()
        centre, size = (tuple(each.tolist()) for each in (box.mean(0), np.ptp(box, 0)))
        facts = answer.name, answer.probability, len(xyz), centre, size
        found.append(SceneObject(*facts, oriented, indices))
    return sorted(found, key=lambda each: each.centre_m)


def object_numbers(count: int, found: list[SceneObject]) -> np.ndarray:
    """For each of a cloud's points its object's place in the list, or -1."""
    numbers = np.full(count, BACKGROUND, np.int32)
    for number, thing in enumerate(found):
        numbers[thing.indices] = number
    return numbers

"""`pimae points objects`: every object of a scene, with its name, place and size."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pimae.core.cloud import BACKGROUND, Cloud
from pimae.core.files import File
from pimae.points.clouds import CloudSource, load_cloud
from pimae.points.naming import load_describer, load_namer, named
from pimae.reconstruction.points.checkpoints import Trained
from pimae.reconstruction.points.clusters import separate
from pimae.reconstruction.points.gallery import Gallery
from pimae.reconstruction.points.sampling import FEWEST_POINTS, surface

Triple = tuple[float, float, float]


@dataclass(frozen=True, eq=False)
class SceneObject:
    name: str
    probability: float
    """That the name is right, also where it is `unknown`."""
    points: int
    centre_m: Triple
    """Of the box about what was seen of it."""
    size_m: Triple
    """That box's extent along x, y and z."""
    indices: np.ndarray = field(repr=False)
    """Of its points in the cloud."""

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "indices"}


def survey(cloud: Cloud, namer: Trained) -> list[SceneObject]:
    gallery = namer.gallery or Gallery.of_solids(load_describer(None, "cpu"))
    found = []
    for thing in separate(cloud, gallery):
        xyz = cloud.xyz[thing.indices]
        answer = named(namer, Cloud(np.resize(xyz, (max(len(xyz), FEWEST_POINTS), 3))))
        centre, size = (tuple(each.tolist()) for each in (thing.box.mean(0), np.ptp(thing.box, 0)))
        found.append(
            SceneObject(answer.name, answer.probability, len(xyz), centre, size, thing.indices)
        )
    return sorted(found, key=lambda each: each.centre_m)


def scene_cloud(source: CloudSource | Cloud, frame: int) -> Cloud:
    """A mesh is sampled. Too few points are no fault here: they are an empty scene."""
    cloud = source if isinstance(source, Cloud) else load_cloud(source, frame)
    is_something = len(cloud) >= FEWEST_POINTS and np.ptp(cloud.xyz, axis=0).any()
    return surface(cloud) if is_something or cloud.triangles is not None else cloud


def objects(
    cloud: CloudSource | Cloud, *, weights: File | None = None, frame: int = 0, device: str = "auto"
) -> list[SceneObject]:
    """The objects in a run, a cloud file or an array (n, 3), from left to right."""
    namer = load_namer(weights, device)
    return survey(scene_cloud(cloud, frame), namer)


def object_numbers(count: int, found: list[SceneObject]) -> np.ndarray:
    """For each of a cloud's points its object's place in the list, or -1."""
    numbers = np.full(count, BACKGROUND, np.int32)
    for number, thing in enumerate(found):
        numbers[thing.indices] = number
    return numbers

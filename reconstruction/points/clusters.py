"""Telling a scene's objects apart, and measuring them."""

from typing import NamedTuple

import numpy as np

from pimae.core.cloud import Cloud
from pimae.reconstruction.points.bounding_boxes import box_about
from pimae.reconstruction.points.gallery import Gallery
from pimae.reconstruction.points.merging import joined
from pimae.reconstruction.points.oriented_boxes import OrientedBox, oriented_box
from pimae.reconstruction.points.oversegmentation import FEWEST_IN_AN_OBJECT, members
from pimae.reconstruction.points.perspective import Perspective
from pimae.reconstruction.points.segmented_scene import SegmentedScene


class Cluster(NamedTuple):
    indices: np.ndarray
    box: np.ndarray
    """Its lowest and its highest corner."""
    oriented: OrientedBox


def were_measured(cloud: Cloud) -> np.ndarray:
    """False for the points that a reconstruction filled in."""
    return cloud.fields.get("measured", np.ones(len(cloud))) > 0


def separate(cloud: Cloud, gallery: Gallery) -> list[Cluster]:
    """The objects of a scene. The gallery decides where geometry alone leaves it open."""
    xyz, measured = cloud.xyz, were_measured(cloud)
    if len(xyz) < FEWEST_IN_AN_OBJECT or not np.ptp(xyz, axis=0).any():
        return []
    scene = SegmentedScene.of(Perspective.of(xyz))
    if not (groups := joined(scene, gallery)):
        return []
    numbers = np.append(scene.numbered(groups), -1)[scene.perspective.representative]
    taken = np.flatnonzero(numbers >= 0)
    clusters = []
    for own in (taken[each] for each in members(numbers[taken])):
        seen = xyz[own], measured[own], scene
        clusters.append(Cluster(own, box_about(*seen), oriented_box(*seen)))
    return clusters

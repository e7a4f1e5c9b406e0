"""The side of each object that the scanner could not see."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from pimae.core.cloud import Cloud
from pimae.reconstruction.points.clusters import separate, were_measured
from pimae.reconstruction.points.descriptors import guessed_surface
from pimae.reconstruction.points.gallery import Gallery
from pimae.reconstruction.points.models import Describer
from pimae.reconstruction.points.perspective import Perspective

_LEAST_BEHIND = 0.5
_FARTHEST_FROM_A_BEAM = 1.0
"""Both are in steps between neighbouring points."""
_LEAST_SHARE_IN_SHADOW = 0.2
"""A guess that the beams contradict so widely is wrong in the shadow too."""


def chamfer_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Chamfer L1 of two whole clouds: the mean distance to the other's nearest point."""
    pairs = ((first, second), (second, first))
    return float(np.mean([KDTree(one).query(other, workers=-1)[0].mean() for one, other in pairs]))


def hidden_sides(model: Describer, xyz: np.ndarray, things: Sequence[np.ndarray]) -> np.ndarray:
    """Predicted points behind each object. None lies where a beam passed freely."""
    if not things:
        return np.empty((0, 3))
    perspective = Perspective.of(xyz[np.concatenate(things)])
    beams = KDTree(perspective.places[:, :2])

    def in_shadow(guessed: np.ndarray) -> np.ndarray:
        ahead = guessed[guessed[:, 1] > perspective.scanner[1]]
        places = perspective.place(ahead)
        gaps, nearest = beams.query(places[:, :2])
        behind = places[:, 2] - perspective.places[nearest, 2] > _LEAST_BEHIND
        kept = ahead[behind & (gaps < _FARTHEST_FROM_A_BEAM)]
        return kept if len(kept) > _LEAST_SHARE_IN_SHADOW * len(guessed) else kept[:0]

    return np.concatenate([in_shadow(guessed_surface(model, xyz[own])) for own in things])


def completed(cloud: Cloud, gallery: Gallery) -> Cloud:
    """A scan and its objects' hidden sides, marked by the fields `predicted` and `hidden`."""
    scene = separate(cloud, gallery)
    hidden = hidden_sides(gallery.describer, cloud.xyz, scene.objects if scene else [])
    measured, added = were_measured(cloud), np.ones(len(hidden), np.int32)
    fields = {
        name: np.r_[
            values, np.full_like(added, np.nan if values.dtype.kind == "f" else 0, values.dtype)
        ]
        for name, values in cloud.fields.items()
    }
    fields["predicted"] = np.r_[~measured, added]
    fields["hidden"] = np.r_[np.zeros_like(measured), added]
    return Cloud(np.r_[cloud.xyz, hidden], fields, notes=cloud.notes, turned=cloud.turned)

"""Filling a sparse scan's gaps with Point-MAE's decoder."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.spatial import KDTree
from tqdm import tqdm

from pimae.reconstruction.points.foreground import foreground
from pimae.reconstruction.points.grouping import Patches, around, farthest_from_anywhere
from pimae.reconstruction.points.masking import HIDDEN_SHARE
from pimae.reconstruction.points.models import PointModel
from pimae.reconstruction.points.sampling import Placement


def chamfer_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Chamfer L1 of two whole clouds: the mean distance to the other's nearest point."""
    pairs = ((first, second), (second, first))
    return float(np.mean([KDTree(one).query(other, workers=-1)[0].mean() for one, other in pairs]))


def _tiles(xyz: np.ndarray, members: np.ndarray, most: int) -> Iterator[np.ndarray]:
    if len(members) <= most:
        yield members
        return
    along = xyz[members, np.ptp(xyz[members], axis=0).argmax()]
    for half in np.array_split(members[along.argsort()], 2):
        yield from _tiles(xyz, half, most)


@torch.inference_mode()
def _predicted(model: PointModel, xyz: np.ndarray, measured: np.ndarray) -> np.ndarray:
    size, placement = model.size, Placement.of(xyz)
    known, guessed = placement.to_unit(xyz[measured]), placement.to_unit(xyz[~measured])
    patches = size.points // size.points_a_centre
    hidden = int(HIDDEN_SHARE * patches)

    def batch(points: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(points)[None].to(model.device)

    def centres(points: np.ndarray, count: int) -> torch.Tensor:
        return batch(points[farthest_from_anywhere(points, count)])

    # Repeated to the density of the whole tile, so that a patch is as wide as in training.
    dense = np.resize(known, (max(size.points, len(known)), 3))
    shown, asked = (
        around(batch(dense), centres(known, patches - hidden), size),
        centres(guessed, hidden),
    )
    predicted = Patches(asked, model(shown, asked)).points()
    # One for each unscanned pixel: the rest would crowd what was measured.
    return placement.from_unit(predicted[np.unique(KDTree(predicted).query(guessed)[1])])


def completed(model: PointModel, xyz: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """New points for the unscanned areas, tile by tile.

    The model is shown the measured points. The others only tell it where its patches lie.
    """
    near = foreground(xyz)
    tiles = [
        tile
        for layer in (near, ~near)
        for tile in _tiles(xyz, np.flatnonzero(layer), model.size.points)
        if measured[tile].sum() > 1 and (~measured[tile]).sum() > 1
    ]
    found = [
        _predicted(model, xyz[tile], measured[tile])
        for tile in tqdm(tiles, "completing", delay=1, leave=False, disable=None)
    ]
    return np.concatenate([np.empty((0, 3)), *found])

"""Telling a scene's objects apart: cutting it into small pieces, and joining those that belong."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial import KDTree

from pimae.reconstruction.points.background import CLEAR, Background
from pimae.reconstruction.points.gallery import Gallery
from pimae.reconstruction.points.joining import FEWEST_IN_AN_OBJECT, LINK, joined
from pimae.reconstruction.points.outlook import Outlook

_FEWEST_IN_A_PIECE = 3
_MOST_PIECES_OF_A_SIZE = 20


class Thing(NamedTuple):
    indices: np.ndarray
    box: np.ndarray
    """Its lowest and its highest corner."""


def _members(labels: np.ndarray) -> list[np.ndarray]:
    """The indices with each label, in the labels' order."""
    order = labels.argsort(kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def _pieces(places: np.ndarray) -> list[np.ndarray]:
    """Broad surfaces with their rims, and apart from them whatever is narrow.

    So a thread of points that hangs between two objects does not tie them together.
    """
    pairs, count = KDTree(places).query_pairs(LINK, output_type="ndarray"), len(places)

    def links(among: np.ndarray) -> coo_array:
        chosen = pairs[among[pairs].all(1)]
        return coo_array((np.ones(len(chosen)), tuple(chosen.T)), (count, count))

    neighbours = np.bincount(pairs.ravel(), minlength=count)
    broad = neighbours >= max(8, 0.7 * np.median(neighbours))
    labels = connected_components(links(broad), directed=False)[1]
    broad &= np.bincount(labels)[labels] >= FEWEST_IN_AN_OBJECT
    nearest = np.full(count, -1)
    if broad.any():
        reach = {"indices": np.flatnonzero(broad), "limit": 2, "min_only": True}
        nearest = dijkstra(links(neighbours > 2), False, return_predecessors=True, **reach)[2]
    narrow = connected_components(links(nearest < 0), directed=False)[1]
    groups = _members(np.where(nearest < 0, count + narrow, labels[np.maximum(nearest, 0)]))
    # Stray returns clump by chance. A size of which there are many pieces is theirs.
    of_size = np.bincount([len(group) for group in groups], minlength=FEWEST_IN_AN_OBJECT)
    common = np.flatnonzero(of_size[:FEWEST_IN_AN_OBJECT] > _MOST_PIECES_OF_A_SIZE)
    fewest = max(_FEWEST_IN_A_PIECE, 2 * common.max(initial=0) - 1)
    return [group for group in groups if len(group) >= fewest]


def _box(xyz: np.ndarray, background: Background, scanner: np.ndarray) -> np.ndarray:
    reach = np.r_[xyz, background.footing(xyz - scanner) + scanner]
    return np.array([reach.min(0), reach.max(0)])


def separate(xyz: np.ndarray, gallery: Gallery) -> list[Thing]:
    """The gallery decides where shape and place leave open what is one object."""
    if len(xyz) < FEWEST_IN_AN_OBJECT or not np.ptp(xyz, axis=0).any():
        return []
    background = Background.of(outlook := Outlook.of(xyz))
    standing = np.flatnonzero(background.clearance(outlook.xyz) > CLEAR)
    if len(standing) < FEWEST_IN_AN_OBJECT:
        return []
    pieces = [standing[piece] for piece in _pieces(outlook.places[standing])]
    pieces = [piece for piece in pieces if not background.owns(outlook.xyz[piece])]
    groups = joined(pieces, outlook, gallery)
    numbers = np.full(len(outlook.xyz) + 1, -1)  # the last is for strays
    for number, group in enumerate(groups):
        numbers[group] = number
    numbers = numbers[outlook.standing_for]
    taken = np.flatnonzero(numbers >= 0)
    indices = [taken[each] for each in _members(numbers[taken])] if groups else []
    return [Thing(each, _box(xyz[each], background, outlook.scanner)) for each in indices]

"""Which pieces of a scene make one object. Lengths are in the steps of an `Outlook`.

The pieces are joined two at a time, the surest first. A doubtful join is then undone if its
parts look more like known objects than the whole does.
"""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit

from pimae.reconstruction.points.gallery import Gallery
from pimae.reconstruction.points.outlook import DEPTH_SQUEEZE, Outlook
from pimae.reconstruction.points.sampling import at_most

FEWEST_IN_AN_OBJECT = 16
LINK = 2.1
"""Points this near to each other touch."""
_THIN = 4.5
_WIDEST_BREAK = 8.0
_MOST_PIECES = 400
_MOST_IN_A_CRUMB = 80
# By how much less familiar a whole may look than its parts, on a scale of 0 to 1.
_SURE, _FIRM, _LIKELY, _PLAUSIBLE, _UNLIKELY = 1.0, 0.7, 0.35, 0.15, -0.2


class _Piece:
    def __init__(
        self,
        members: np.ndarray,
        outlook: Outlook,
        parts: tuple["_Piece", ...] = (),
        bond: float = _SURE,
    ) -> None:
        self.members, self.parts, self.bond = members, parts, bond
        self.places = outlook.places[members]
        self.low, self.high = self.places.min(0), self.places.max(0)
        self.size = float(np.hypot(*(self.high - self.low)[:2]))
        self.tree, self.outline = KDTree(self.places), KDTree(self.places[:, :2])

    def __len__(self) -> int:
        return len(self.members)

    def is_thin_at(self, place: np.ndarray) -> bool:
        """As the end of a bar is, and a box's corner is not."""
        return self.outline.query_ball_point(place[:2], 6, return_length=True) < 5 * _THIN

    @property
    def is_thin(self) -> bool:
        around = self.outline.query_ball_point(
            self.places[at_most(len(self), 30), :2], 6, return_length=True
        )
        return np.median(around) < 12 * _THIN


def _jump(first: _Piece, second: _Piece) -> float:
    """The step in depth across the border of two that touch."""
    depths = []
    for one, other in ((first, second), (second, first)):
        gaps = other.outline.query(one.places[:, :2], distance_upper_bound=4)[0]
        depths.append(np.median(one.places[np.isfinite(gaps), 2]))
    return float(abs(depths[0] - depths[1]))


def _is_covered(start: np.ndarray, end: np.ndarray, scene: _Piece) -> bool:
    """Whether something nearer hides the way between two places."""
    way = np.linspace(start, end, 12)[2:-2]
    gaps, nearest = scene.outline.query(way[:, :2])
    return np.mean((gaps < 1.5) & (scene.places[nearest, 2] < way[:, 2] - LINK)) > 0.7


def _carries(lower: _Piece, upper: _Piece) -> bool:
    """As a pole does a shade, or a leg a seat: the overhang hides where they meet."""
    top, width = lower.places[lower.places[:, 1].argmax()], upper.high[0] - upper.low[0]
    above = upper.places[np.abs(upper.places[:, 0] - top[0]) < 1.5] - top
    return bool(
        len(above)
        and -LINK < above[:, 1].min() < 1.5 * _WIDEST_BREAK
        and -1 < -above[above[:, 1].argmin(), 2] < max(0.7 * width / DEPTH_SQUEEZE, LINK)
        and lower.high[0] - lower.low[0] < 2 * width + _THIN
        and np.ptp(lower.places[lower.places[:, 1] > top[1] - 4, 0]) < max(_THIN, 0.4 * width)
    )


def _bond(small: _Piece, large: _Piece, scene: _Piece) -> tuple[float, float] | None:
    """How firmly the two belong together, and the gap between them; None if they cannot."""
    farthest = max(2 * _WIDEST_BREAK, large.size / 2)
    if np.maximum(small.low - large.high, large.low - small.high).max() > farthest:
        return None
    gaps, nearest = large.tree.query(small.places, distance_upper_bound=farthest)
    if (gap := float(gaps.min())) > farthest:
        return None
    start, end = small.places[gaps.argmin()], large.places[nearest[gaps.argmin()]]
    depth, scrap = DEPTH_SQUEEZE * abs(start[2] - end[2]), len(small) < FEWEST_IN_AN_OBJECT
    if gap <= LINK and _jump(small, large) < LINK:
        bulky = not (scrap or small.is_thin or large.is_thin)  # two such may only lean together
        return _FIRM if bulky else _SURE, 1 / np.sum(gaps <= LINK)
    if _carries(small, large) or _carries(large, small):
        return _FIRM, gap
    thin_end = small.is_thin_at(start) or large.is_thin_at(end)
    if gap < _WIDEST_BREAK and depth < 2 * LINK and (thin_end or scrap):
        return _LIKELY, gap  # a thin part breaks where the scan's gaps fall on it
    if _is_covered(start, end, scene) and depth < 0.3 * large.size:
        ends = np.abs([small.low - large.low, small.high - large.high])[:, :2]
        in_line = depth < 2 * LINK and ends.max(0).min() < LINK
        return _FIRM if in_line else _PLAUSIBLE, gap
    beside = large.outline.query(small.places[:, :2], distance_upper_bound=4)[0].min() < 4
    overhang = max(large.low[0] - small.low[0], small.high[0] - large.high[0])
    minor = len(small) < len(large) / 2 and overhang < 0.15 * large.size and small.is_thin
    if beside and minor and depth < 0.6 * large.size:
        return _PLAUSIBLE, gap  # a front hides the way to a back leg
    if gap <= LINK:
        return _LIKELY if _jump(small, large) < 0.15 * large.size else _UNLIKELY / 2, gap
    return None if scrap or gap > max(_WIDEST_BREAK, large.size / 2) else (_UNLIKELY, gap)


def _trees(groups: list[np.ndarray], outlook: Outlook) -> list[_Piece]:
    scene, pieces = _Piece(np.concatenate(groups), outlook), list[_Piece]()
    bonds: dict[tuple[_Piece, _Piece], tuple[float, float]] = {}

    def add(new: _Piece) -> None:
        for old in pieces:
            small, large = sorted((old, new), key=len)
            if bond := _bond(small, large, scene):
                bonds[small, large] = bond
        pieces.append(new)

    for group in groups:
        add(_Piece(group, outlook))
    while bonds:
        pair = min(bonds, key=lambda each: (-bonds[each][0], bonds[each][1]))
        members = np.concatenate([piece.members for piece in pair])
        weakest = min(bonds[pair][0], *(piece.bond for piece in pair))
        whole = _Piece(members, outlook, pair, weakest)
        bonds = {each: bond for each, bond in bonds.items() if not set(each) & set(pair)}
        pieces[:] = [piece for piece in pieces if piece not in pair]
        add(whole)
    return pieces


def _is_crumb(small: _Piece, large: _Piece) -> bool:
    """Too slight to be an object of its own, such as a glimpse of the other's far side."""
    within = (small.low > large.low).all() and (small.high[:2] < large.high[:2]).all()
    return len(small) < len(large) / 8 and (
        len(small) < _MOST_IN_A_CRUMB or bool(within and len(small) < len(large) / 25)
    )


def _best_cut(piece: _Piece, outlook: Outlook, gallery: Gallery) -> tuple[float, list[np.ndarray]]:
    """How many of its points are in familiar objects, and all of the objects."""
    if len(piece) < FEWEST_IN_AN_OBJECT:
        return 0, []
    odds = gallery.judge([outlook.xyz[piece.members]])[1][0]
    familiar = len(piece) * expit(odds / 2)
    if piece.bond < _SURE:
        scores, cuts = zip(
            *(_best_cut(part, outlook, gallery) for part in piece.parts), strict=True
        )
        if sum(scores) > familiar + piece.bond * len(piece):
            is_crumb = _is_crumb(*piece.parts) and scores[0] < len(piece.parts[0]) / 2
            return sum(scores), cuts[1] if is_crumb else [*cuts[0], *cuts[1]]
    return familiar, [piece.members]


def joined(groups: list[np.ndarray], outlook: Outlook, gallery: Gallery) -> list[np.ndarray]:
    """Each object's indices into the outlook. Only the largest pieces are joined."""
    groups = sorted(groups, key=len, reverse=True)
    trees = _trees(groups[:_MOST_PIECES], outlook) if groups else []
    return [
        *(group for tree in trees for group in _best_cut(tree, outlook, gallery)[1]),
        *(group for group in groups[_MOST_PIECES:] if len(group) >= FEWEST_IN_AN_OBJECT),
    ]

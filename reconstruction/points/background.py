"""The walls, floor and benches of a scene: flat surfaces that bound it, cross it or carry it."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import ConvexHull, KDTree

from pimae.reconstruction.points.outlook import Outlook
from pimae.reconstruction.points.sampling import at_most

CLEAR = 2.0
"""In thicknesses of a plane. Below it, filled-in depth spreads a skirt about an object's foot."""
_SAMPLE = 3000
_NEIGHBOURS = 20
_MOST_PLANES = 8
_TRIALS = 32
_FEWEST_ON_A_PLANE = 12
_LEAST_SHARE_A_PLANE = 0.006
_LEVEL = 0.7
"""The least z of a floor's or bench's normal, for a scanner that looks down by 45 degrees."""
_RIM = 0.05
_LEAST_FILLED = 0.8


def _terms(flat: np.ndarray) -> np.ndarray:
    u, v = flat.T
    return np.array([np.ones(len(u)), u, v, u * u, v * v, u * v]).T


def _beyond_outline(own: np.ndarray, others: np.ndarray) -> np.ndarray:
    """In two dimensions, how far each of the others lies outside the convex hull."""
    sides = ConvexHull(own, qhull_options="QJ").equations
    return (others @ sides[:, :2].T + sides[:, 2]).max(1)


@dataclass(frozen=True, eq=False)
class Plane:
    """It may bow a little, as a scanner with uncalibrated geometry makes walls do."""

    centre: np.ndarray
    axes: np.ndarray
    """Rows: two directions in it, and its normal, which points up or to the scanner."""
    bow: np.ndarray
    limits: tuple[np.ndarray, np.ndarray]
    """Of where the bow was measured."""
    thickness: float
    """Nearer to it than this, a point belongs to it."""
    members: np.ndarray
    """The points that it was fitted to."""

    @property
    def is_level(self) -> bool:
        return self.axes[2, 2] > _LEVEL

    def flat(self, xyz: np.ndarray) -> np.ndarray:
        return (xyz - self.centre) @ self.axes[:2].T

    def heights(self, xyz: np.ndarray) -> np.ndarray:
        local = (xyz - self.centre) @ self.axes.T
        return local[:, 2] - _terms(np.clip(local[:, :2], *self.limits)) @ self.bow

    def beyond_edge(self, xyz: np.ndarray) -> np.ndarray:
        """How far outside its outline each point lies, seen square on; negative within."""
        return _beyond_outline(self.flat(self.members), self.flat(xyz))


def _fitted(members: np.ndarray, thinnest: float) -> Plane:
    centre = members.mean(0)
    axes = np.linalg.svd(members - centre, full_matrices=False)[2]
    overhead = centre[2] > 0 and axes[2] @ centre * axes[2, 2] > 0.1 * np.linalg.norm(centre)
    upward = abs(axes[2, 2]) > _LEVEL and not overhead
    axes[2] *= np.copysign(1, axes[2, 2] if upward else -axes[2] @ centre)
    local = (members - centre) @ axes.T
    terms = _terms(local[:, :2])
    sizes = np.abs(terms).max(0) + 1e-300
    bow = np.linalg.lstsq(terms / sizes, local[:, 2])[0] / sizes
    if np.ptp(terms @ bow) > 0.04 * np.ptp(local[:, 1]):  # that is a round object's side
        bow[:] = 0
    noise = 1.5 * np.median(np.abs(local[:, 2] - terms @ bow))
    limits = local[:, :2].min(0), local[:, :2].max(0)
    return Plane(centre, axes, bow, limits, max(4 * noise, thinnest), members)


def _is_roughness(plane: Plane, of: Plane) -> bool:
    parallel = abs(plane.axes[2] @ of.axes[2]) > 0.95
    return parallel and np.median(np.abs(of.heights(plane.members))) < 3 * of.thickness


def _planes(xyz: np.ndarray, around: np.ndarray, step: float) -> list[Plane]:
    """By RANSAC, the largest first. `around` holds each point's neighbours."""
    offsets = xyz[around] - xyz[around].mean(1, keepdims=True)
    spreads, directions = np.linalg.eigh(offsets.swapaxes(1, 2) @ offsets / around.shape[1])
    normals, noise = directions[..., 0], np.sqrt(np.abs(spreads[:, 0]))
    left, rng, found = np.arange(len(xyz)), np.random.default_rng(0), list[Plane]()
    fewest = max(_FEWEST_ON_A_PLANE, _LEAST_SHARE_A_PLANE * len(xyz))
    for _ in range(_MOST_PLANES):
        if len(left) < fewest:
            break
        seeds, points = rng.choice(left, _TRIALS), xyz[left]
        reach = np.maximum(step * xyz[seeds, 1], 3 * np.median(noise))
        gaps = points @ normals[seeds].T - (xyz[seeds] * normals[seeds]).sum(1)
        fits = (np.abs(gaps) < reach) & (np.abs(normals[left] @ normals[seeds].T) > 0.9)
        on = fits[:, fits.sum(0).argmax()]
        for _ in range(3):
            if on.sum() < fewest:
                return found
            plane = _fitted(points[on], step * np.median(points[on, 1]) / 2)
            near = np.abs(plane.heights(points)) < plane.thickness
            on = near & (np.abs(normals[left] @ plane.axes[2]) > 0.8)
        left = left[~near]
        # A small and thick one is clutter. A large one may face the beam, and so show more noise.
        is_flat = plane.thickness < 3 * reach.max() or len(plane.members) > 0.05 * len(xyz)
        if is_flat and not any(_is_roughness(plane, p) for p in found):
            found.append(plane)
    return found


def _is_filled(places: np.ndarray) -> bool:
    """Whether nearly every beam within the cloud's outline met something."""
    low, high = places.min(0), places.max(0)
    probes = np.random.default_rng(0).uniform(low, high, (1000, 2))
    within = _beyond_outline(places, probes) < 0
    spacing = np.sqrt(np.prod(high - low) * within.mean() / len(places))
    met = KDTree(places).query(probes[within])[0] < 1.5 * spacing
    return bool(met.sum() > _LEAST_FILLED * within.sum())


@dataclass(frozen=True, eq=False)
class _Judge:
    xyz: np.ndarray

    def bounds(self, plane: Plane) -> bool:
        """Whether it has next to nothing behind it."""
        beyond = int(np.sum(plane.heights(self.xyz) < -3 * plane.thickness))
        return beyond < min(0.01 * len(self.xyz), 0.2 * len(plane.members))

    def _reach(self, plane: Plane) -> np.ndarray:
        """(2, 2): where it begins and ends, across and up, as shares of the field."""
        field, own = (each[:, ::2] / each[:, 1:2] for each in (self.xyz, plane.members))
        spans = np.maximum(np.ptp(field, axis=0), 1e-300)
        return (np.percentile(own, [1, 99], axis=0) - field.min(0)) / spans

    def is_open_floor(self, plane: Plane) -> bool:
        """Under open sky. It spreads beyond what stands on it, as an object's base does not."""
        if not (plane.is_level and self.bounds(plane)) or np.ptp(self._reach(plane)[:, 0]) < 0.8:
            return False
        standing = plane.flat(self.xyz[plane.heights(self.xyz) > 2 * plane.thickness])
        own = plane.flat(plane.members)
        return np.mean(KDTree(standing).query(own)[0] > 0.05 * np.ptp(own[:, 0])) > 0.3

    def crosses(self, plane: Plane) -> bool:
        """A bench, a board or a wall with an opening: others are seen beyond it."""
        low, high = self._reach(plane)
        at_rim = np.array([low < _RIM, high > 1 - _RIM])
        share = len(plane.members) / len(self.xyz)
        if plane.is_level and high[0] - low[0] > 0.5:
            fits = share > 0.05 and (at_rim.any() or self._carries(plane))
        else:
            wide = at_rim[:, 0].all() or at_rim.sum() > 2
            fits = share > 0.1 and (wide or (at_rim.any(0).all() and (high - low).min() > 0.8))
        return fits and self._is_sheet(plane)

    def _is_sheet(self, plane: Plane) -> bool:
        """Faces of several objects may line up, but farther things are seen between them."""
        field, own = (each[:, ::2] / each[:, 1:2] for each in (self.xyz, plane.members))
        through = _beyond_outline(own, field[plane.heights(self.xyz) < -3 * plane.thickness]) < 0
        return through.sum() < 0.3 * len(own)

    def _carries(self, plane: Plane) -> bool:
        heights, width = plane.heights(self.xyz), np.ptp(plane.flat(plane.members)[:, 1])
        just_above = self.xyz[(heights > 2 * plane.thickness) & (heights < 0.25 * width)]
        return np.sum(plane.beyond_edge(just_above) < -0.2 * width) >= _FEWEST_ON_A_PLANE


@dataclass(frozen=True, eq=False)
class Background:
    bounding: list[Plane]
    """With nothing behind them."""
    crossing: list[Plane]

    @classmethod
    def of(cls, outlook: Outlook) -> "Background":
        sample = at_most(len(outlook.xyz), _SAMPLE)
        places, count = outlook.places[sample], min(_NEIGHBOURS, len(sample))
        gaps = KDTree(places).query(places, [min(5, count)])[0][:, 0]
        sample = sample[gaps <= 2.5 * np.median(gaps)]
        xyz, places = outlook.xyz[sample], outlook.places[sample]
        around = KDTree(places).query(places, min(count, len(sample)))[1]
        planes, judge = _planes(xyz, around, outlook.step), _Judge(xyz)
        bounding = [plane for plane in planes if judge.bounds(plane)]
        walled = any(len(plane.members) > 0.03 * len(xyz) for plane in bounding)
        if not ((walled and _is_filled(places[:, :2])) or any(map(judge.is_open_floor, planes))):
            return cls([], [])
        others = [plane for plane in planes if plane not in bounding]
        return cls(bounding, [plane for plane in others if judge.crosses(plane)])

    def clearance(self, xyz: np.ndarray) -> np.ndarray:
        """From the nearest plane, in its thicknesses: below 1 for a point of the background."""
        least = np.full(len(xyz), np.inf)
        for plane in self.bounding:
            least = np.minimum(least, plane.heights(xyz) / plane.thickness)
        for plane in self.crossing:
            gaps = np.maximum(np.abs(plane.heights(xyz)), plane.beyond_edge(xyz) / 8)
            least = np.minimum(least, gaps / plane.thickness)
        return least

    def owns(self, xyz: np.ndarray) -> bool:
        """For a cluster: whether it is only a plane's roughness, or a bench's edge or leg."""
        clearance = self.clearance(xyz)
        if np.mean(clearance < 1.5 * CLEAR) > 0.8:
            return True
        return clearance.min() < 3 * CLEAR and any(
            plane.is_level
            and (heights := plane.heights(xyz).max() / plane.thickness) < 2
            and heights > -8
            for plane in self.crossing
        )

    def footing(self, xyz: np.ndarray) -> np.ndarray:
        """Where an object that stands on a plane meets it: that much of it was cut away."""
        feet = [np.empty((0, 3))]
        for plane in (*self.bounding, *self.crossing):
            heights = plane.heights(xyz)
            low = (heights > 0) & (heights < 1.6 * CLEAR * plane.thickness) & plane.is_level
            feet.append(xyz[low] - heights[low, None] * plane.axes[2])
        return np.concatenate(feet)

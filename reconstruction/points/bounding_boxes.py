"""The box about what could be seen of an object: its lowest and its highest corner."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from pimae.reconstruction.points.clusters import PartedScene
from pimae.reconstruction.points.planes import Plane
from pimae.reconstruction.points.sampling import at_most

_MOST_TRIMMED_PERCENT = 0.5
_BEYOND_THE_LAST_BEAM_GAPS = 0.25


def neighbourhoods(xyz: np.ndarray, count: int, size: int) -> np.ndarray:
    """(count, size, 3) at most: the points about a few of them, each set from its own mean."""
    around = xyz[KDTree(xyz).query(xyz[at_most(len(xyz), count)], min(size, len(xyz)))[1]]
    return around - around.mean(1, keepdims=True)


def _roughness(xyz: np.ndarray) -> float:
    around = neighbourhoods(xyz[at_most(len(xyz), 2000)], 50, 20)
    thinnest = np.linalg.svd(around, compute_uv=False)[:, 2]
    return float(np.median(thinnest) / np.sqrt(around.shape[1]))


@dataclass(frozen=True, eq=False)
class SeenSide:
    """What the scanner saw of one object, and how finely."""

    scanner: np.ndarray
    xyz: np.ndarray
    """From the scanner."""
    measured: np.ndarray
    """False for the points that a reconstruction filled in."""
    ground: Plane | None
    noise_m: float
    """The scatter of the points about their surface."""
    step_m: float
    """Between its points."""

    @classmethod
    def of(cls, xyz: np.ndarray, measured: np.ndarray, scene: PartedScene) -> "SeenSide":
        perspective = scene.graph.perspective
        own = xyz - perspective.scanner
        step_m = perspective.step * float(np.median(own[:, 1]))
        return cls(perspective.scanner, own, measured, scene.ground(own), _roughness(own), step_m)

    @property
    def gap_m(self) -> float:
        """Between its measured points."""
        return self.step_m / max(float(self.measured.mean()), 0.02) ** 0.5

    def with_foot(self) -> np.ndarray:
        """Its points, and more that reach down to what it stands on."""
        if not self.ground:
            return self.xyz
        heights = self.ground.heights(self.xyz)
        is_foot = (heights > 0) & (heights < self.step_m + 3 * self.noise_m)
        return np.r_[self.xyz, self.xyz[is_foot] - heights[is_foot, None] * self.ground.normal]


def _box_without_noise(xyz: np.ndarray, seen: SeenSide) -> np.ndarray:
    """The more points there are, the farther noise carries the outermost."""
    low, high = np.percentile(xyz, [_MOST_TRIMMED_PERCENT, 100 - _MOST_TRIMMED_PERCENT], axis=0)
    fringe = 2.5 * seen.noise_m
    xyz = xyz.clip(np.minimum(low, xyz.min(0) + fringe), np.maximum(high, xyz.max(0) - fringe))
    return np.array([xyz.min(0), xyz.max(0)])


def box_about(seen: SeenSide) -> np.ndarray:
    """A filled-in outline frays and the measured one falls short, so it lies between the two."""
    outlines = [seen.xyz] if seen.measured.all() else [seen.xyz, seen.xyz[seen.measured]]
    boxes = [_box_without_noise(xyz, seen) for xyz in outlines]
    margin = _BEYOND_THE_LAST_BEAM_GAPS * seen.gap_m * np.array([[-1], [1]])
    return seen.scanner + np.mean(boxes, 0) + margin

"""The box about what could be seen of an object: its lowest and its highest corner."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from pimae.reconstruction.points.clusters import PartedScene
from pimae.reconstruction.points.planes import Plane
from pimae.reconstruction.points.sampling import at_most

_MOST_TRIMMED_PERCENT = 0.5
_FRAY_GAPS = 0.0
"""How far a filled-in outline strays, in the gaps between scanned points."""


def _roughness(xyz: np.ndarray) -> float:
    xyz = xyz[at_most(len(xyz), 2000)]
    around = xyz[KDTree(xyz).query(xyz[at_most(len(xyz), 50)], min(20, len(xyz)))[1]]
    thinnest = np.linalg.svd(around - around.mean(1, keepdims=True), compute_uv=False)[:, 2]
    return float(np.median(thinnest) / np.sqrt(around.shape[1]))


@dataclass(frozen=True, eq=False)
class SeenSide:
    """What the scanner saw of one object, and how finely."""

    scanner: np.ndarray
    xyz: np.ndarray
    """From the scanner."""
    ground: Plane | None
    noise_m: float
    """The scatter of the points about their surface."""
    step_m: float
    """Between its points."""
    gap_m: float
    """Between those of them that were measured, and not filled in."""

    @classmethod
    def of(cls, xyz: np.ndarray, measured: np.ndarray, scene: PartedScene) -> "SeenSide":
        perspective = scene.graph.perspective
        own = xyz - perspective.scanner
        step_m = perspective.step * float(np.median(own[:, 1]))
        gap_m = step_m / np.sqrt(max(measured.mean(), 0.02))
        return cls(perspective.scanner, own, scene.ground(own), _roughness(own), step_m, gap_m)

    def with_foot(self, xyz: np.ndarray) -> np.ndarray:
        """An object reaches down to what it stands on."""
        if not self.ground:
            return xyz
        heights = self.ground.heights(xyz)
        is_foot = (heights > 0) & (heights < self.step_m + 3 * self.noise_m)
        return np.r_[xyz, xyz[is_foot] - heights[is_foot, None] * self.ground.normal]


def box_about(seen: SeenSide) -> np.ndarray:
    """The more points there are, the farther noise and fraying carry the outermost."""
    xyz, trimmed = seen.xyz, [_MOST_TRIMMED_PERCENT, 100 - _MOST_TRIMMED_PERCENT]
    low, high = np.percentile(xyz, trimmed, axis=0)
    fringe = 2.5 * seen.noise_m + _FRAY_GAPS * (seen.gap_m - seen.step_m)
    xyz = xyz.clip(np.minimum(low, xyz.min(0) + fringe), np.maximum(high, xyz.max(0) - fringe))
    xyz = seen.with_foot(xyz)
    return seen.scanner + np.array([xyz.min(0), xyz.max(0)])

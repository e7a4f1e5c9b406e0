"""Cutting a scene into patches that follow its surfaces: large where it is flat, small elsewhere.

Each patch is a Gaussian. The worst fitting ones are halved in turn, and in between every point
moves to the patch that explains it best, so that borders settle on creases and steps.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pimae.reconstruction.points.perspective import in_perspective

_PAIRS = np.triu_indices(3)
_THINNEST_STEPS = 0.12
_FEWEST_TO_HALVE = 8
_WORST_MISFIT = 1.1
"""That of a flat patch of about a hundred points."""
_MOST_ROUNDS, _FIRST_ROUND_SETTLED = 14, 6
_RIVALS = 6


def _monomials(xyz: np.ndarray) -> np.ndarray:
    """(n, 10): the products of two coordinates, the coordinates, and 1."""
    return np.c_[xyz[:, _PAIRS[0]] * xyz[:, _PAIRS[1]], xyz, np.ones(len(xyz))]


@dataclass(frozen=True, eq=False)
class SurfacePatches:
    counts: np.ndarray
    centres: np.ndarray
    """From the scanner."""
    covariances: np.ndarray
    step: float
    """Between neighbouring points, as an angle."""

    @classmethod
    def of(cls, terms: np.ndarray, labels: np.ndarray, step: float) -> "SurfacePatches":
        """From the points' monomials. Every label up to the highest has a point."""
        sums = np.array([np.bincount(labels, column) for column in terms.T]).T
        means, products = sums / sums[:, 9:], np.empty((len(sums), 3, 3))
        products[:, *_PAIRS] = products[:, *_PAIRS[::-1]] = means[:, :6]
        centres = means[:, 6:9]
        return cls(sums[:, 9], centres, products - centres[:, None] * centres[..., None], step)

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def steps(self) -> np.ndarray:
        """The length of a step at each patch."""
        return self.step * self.centres[:, 1]

    @cached_property
    def _eigen(self) -> tuple[np.ndarray, np.ndarray]:
        return np.linalg.eigh(self.covariances)

    @cached_property
    def spreads(self) -> np.ndarray:
        """(patches, 3), in steps: its thickness, width and length, as standard deviations."""
        return np.sqrt(self._eigen[0].clip(0)) / self.steps[:, None]

    @cached_property
    def normals(self) -> np.ndarray:
        """Towards the scanner."""
        normals = self._eigen[1][..., 0]
        return np.where((normals * self.centres).sum(1, keepdims=True) > 0, -normals, normals)

    @property
    def long_axes(self) -> np.ndarray:
        return self._eigen[1][..., 2]

    @cached_property
    def noise(self) -> float:
        """The thickness of a flat surface, in steps."""
        typical = np.quantile(self.spreads[:, 0], 0.35, weights=self.counts, method="inverted_cdf")
        return max(float(typical), _THINNEST_STEPS)

    @cached_property
    def log_density(self) -> np.ndarray:
        """(patches, 10): times a point's monomials, the log density of the patch's points there."""
        # Widened, or a patch of a few points would be a needle that no other point could join.
        widened = self.spreads**2 + [self.noise**2, 0.3, 0.3] + 0.5 / self.counts[:, None]
        variances, axes = widened * self.steps[:, None] ** 2, self._eigen[1]
        precision = axes / variances[:, None] @ axes.mT
        pull = (precision @ self.centres[..., None])[..., 0]
        constant = np.log(self.counts**2 / variances.prod(1)) - (pull * self.centres).sum(1)
        return np.c_[-(precision * (1 - np.eye(3) / 2))[:, *_PAIRS], pull, constant / 2]

    @cached_property
    def by_nearness(self) -> np.ndarray:
        """(patches, patches): each itself, and then the others by the gap between their rims."""
        places = (in_perspective(self.centres) / self.step).astype(np.float32)
        gaps = np.sqrt(sum((along[:, None] - along) ** 2 for along in places.T))
        gaps -= np.sqrt(self.counts / 6, dtype=np.float32)
        np.fill_diagonal(gaps, -np.inf)
        return gaps.argsort(1)

    def densities(self, xyz: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """The log density at each point of each of its candidate patches (points, k)."""
        return np.einsum("nkt,nt->nk", self.log_density.take(candidates, 0), _monomials(xyz))


def _numbered_anew(labels: np.ndarray) -> np.ndarray:
    return (np.bincount(labels) > 0).cumsum()[labels] - 1


def _to_halve(patches: SurfacePatches, most: int) -> np.ndarray:
    thickness, _, length = patches.spreads.T
    roughness = np.log(1.15 + 0.5 * ((thickness / patches.noise) ** 2 - 1.2).clip(0))
    misfit = (patches.counts * length**2) ** 0.25 * roughness * (patches.counts >= _FEWEST_TO_HALVE)
    return misfit >= max(np.sort(misfit)[-most:][0], _WORST_MISFIT)


def _settled(xyz: np.ndarray, labels: np.ndarray, patches: SurfacePatches) -> np.ndarray:
    """To save time, the points of flat patches stay."""
    loose = np.flatnonzero((patches.spreads[:, 0] > 1.25 * patches.noise)[labels])
    rivals, labels = patches.by_nearness[:, :_RIVALS][labels[loose]], labels.copy()
    labels[loose] = rivals[np.arange(len(loose)), patches.densities(xyz[loose], rivals).argmax(1)]
    return _numbered_anew(labels)


def cut_into_patches(xyz: np.ndarray, step: float) -> tuple[SurfacePatches, np.ndarray]:
    """The patches of points that are given from the scanner, and each point's patch."""
    most = int(min(4.5 * np.sqrt(len(xyz)), len(xyz) / 6 + 1))
    terms, labels = np.asfortranarray(_monomials(xyz)), np.zeros(len(xyz), int)
    patches = SurfacePatches.of(terms, labels, step)
    for round_number in range(_MOST_ROUNDS):
        room = most - len(patches)
        chosen = _to_halve(patches, min(room, max(32, len(patches) // 2)))
        if min(room, chosen.sum()) <= len(patches) / 20:
            break
        moved = np.flatnonzero(chosen[labels])
        centres, axes = (
            each.take(labels[moved], 0) for each in (patches.centres, patches.long_axes)
        )
        labels[moved] += len(patches) * (np.einsum("nx,nx->n", xyz[moved] - centres, axes) > 0)
        patches = SurfacePatches.of(terms, labels := _numbered_anew(labels), step)
        if round_number >= _FIRST_ROUND_SETTLED:
            patches = SurfacePatches.of(terms, labels := _settled(xyz, labels, patches), step)
    return patches, labels

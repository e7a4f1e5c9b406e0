"""Point clouds in the user's own coordinates, singly and as labelled sets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from pimae.core.errors import InputError

MAX_POINTS = 50_000_000
MAX_PARTS = 256
BACKGROUND = -1
"""The `part` of a point that is not the object's."""


@dataclass(frozen=True, eq=False)
class Cloud:
    xyz: np.ndarray
    """(n, 3) in float64, as float32 would lose half a metre in UTM."""
    fields: dict[str, np.ndarray] = field(default_factory=dict)
    """One value a point, by name."""
    dropped: int = 0
    """Points of the source that were not finite, or stood for no return."""
    triangles: np.ndarray | None = None
    """(m, 3) indices, where the points are a mesh's vertices."""
    las_source: Path | None = None
    """The LAS file that these points came from, with its map projection."""
    notes: dict[str, Any] = field(default_factory=dict)
    """Its run's `note` and `tags`, and `range_is_relative` if that is so."""
    turned: bool = False
    """Its file is in a camera's axes, from which `xyz` was turned so that z is up."""

    def __len__(self) -> int:
        return len(self.xyz)

    def pick(self, which: np.ndarray) -> "Cloud":
        fields = {name: each[which] for name, each in self.fields.items()}
        return Cloud(self.xyz[which], fields, notes=self.notes, turned=self.turned)

    def upright(self) -> "Cloud":
        """From a camera's axes, in which y is down and z forward."""
        return replace(self, xyz=from_camera(self.xyz), turned=True)

    def as_in_its_file(self) -> "Cloud":
        return replace(self, xyz=to_camera(self.xyz), turned=False) if self.turned else self


def from_camera(xyz: np.ndarray) -> np.ndarray:
    return xyz[..., [0, 2, 1]] * [1, 1, -1]


def to_camera(xyz: np.ndarray) -> np.ndarray:
    return xyz[..., [0, 2, 1]] * [1, -1, 1]


def require_few_points(source: object, points: int) -> None:
    if points > MAX_POINTS:
        raise InputError(f"{source} has {points:,} points; the limit is {MAX_POINTS:,}")


def returned(xyz: np.ndarray) -> np.ndarray:
    """Which rows are points. Scanners write NaN or 0 0 0 where no light came back.

    A single 0 0 0 within the bounds of the others is a point like them.
    """
    finite, zero = np.isfinite(xyz).all(1), ~xyz.any(1)
    others = finite & ~zero
    if not (zero.any() and others.any()):
        return finite
    if zero.sum() == 1 and (xyz[others].min(0) <= 0).all() and (xyz[others].max(0) >= 0).all():
        return finite
    return others


def finite_cloud(
    xyz: np.ndarray,
    fields: dict[str, np.ndarray] | None = None,
    triangles: np.ndarray | None = None,
) -> Cloud:
    """Without the rows that are no points, and the triangles that touch them."""
    finite = returned(xyz) if triangles is None else np.isfinite(xyz).all(1)
    if triangles is not None:
        triangles = (np.cumsum(finite) - 1)[triangles[finite[triangles].all(1)]]
    kept = Cloud(np.array(xyz, np.float64), fields or {})
    kept = kept if finite.all() else kept.pick(finite)
    return Cloud(kept.xyz, kept.fields, int((~finite).sum()), triangles)


@dataclass(frozen=True)
class Specimen:
    name: str
    label: int
    split: str
    """train, validation or test; empty where the set does not say."""
    read: Callable[[], Cloud]
    """Its part labels, if any, are the field `part`."""


@dataclass(frozen=True)
class CloudSet:
    """The clouds are read only when asked for, so that a set need not fit into memory."""

    specimens: Sequence[Specimen]
    classes: tuple[str, ...]
    parts: tuple[str, ...] = ()

    def split(self, *names: str) -> list[Specimen]:
        return [specimen for specimen in self.specimens if specimen.split in names]

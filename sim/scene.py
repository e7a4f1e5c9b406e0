"""What the simulated beam looks at, and the field that it must fill."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

WALL_M = 2.0


@dataclass(frozen=True, eq=False)
class Scene:
    """Pictures that span the field, at any resolution. The first two are of the opaque surface."""

    reflectivity: np.ndarray
    """Far above 1 for a retroreflector. Where the beam meets nothing, the sky's brightness."""
    range_m: np.ndarray
    """Along the beam; NaN where it meets nothing."""
    layer_reflectivity: np.ndarray | None = None
    """See-through surfaces before it, nearest first: (layers, height, width)."""
    layer_range_m: np.ndarray | None = None
    layer_transmission: np.ndarray | None = None
    """One way."""
    crossed_share: np.ndarray | None = None
    """The share of the opaque surface's echo whose polarisation is turned."""

    @cached_property
    def near_m(self) -> float:
        """The near side, at which a white surface has a brightness of 1."""
        ranges = self.range_m[np.isfinite(self.range_m)]
        return np.percentile(ranges, 2) if ranges.size else 1.0

    @cached_property
    def _surfaces(self) -> tuple[np.ndarray, np.ndarray]:
        """The reflectivity as seen through the layers, and the range: (surfaces, places)."""
        if self.layer_range_m is None:
            return self.reflectivity.reshape(1, -1), self.range_m.reshape(1, -1)
        assert self.layer_reflectivity is not None
        assert self.layer_transmission is not None
        through = np.cumprod(self.layer_transmission**2, 0)
        seen = np.concatenate([self.reflectivity[None], self.layer_reflectivity])
        seen[0] *= through[-1]
        seen[2:] *= through[:-1]
        range_m = np.concatenate([self.range_m[None], self.layer_range_m])
        return seen.reshape(len(seen), -1), range_m.reshape(len(seen), -1)

    @cached_property
    def brightness(self) -> np.ndarray:
        """With the fall-off over range: (surfaces, places), the opaque one first."""
        seen, range_m = self._surfaces
        return np.nan_to_num(seen * (self.near_m / range_m) ** 2)

    @cached_property
    def daylit(self) -> np.ndarray:
        """The share of daylight that each place sends back. A retroreflector counts as white."""
        return np.minimum(np.nan_to_num(self._surfaces[0]).sum(0), 1)

    def places(self, down: np.ndarray, across: np.ndarray) -> np.ndarray:
        """Flat indices into the pictures, for places given as shares of the field."""
        row, column = (
            np.clip(share * length, 0, length - 1).astype(np.int32)
            for share, length in zip((down, across), self.range_m.shape, strict=True)
        )
        return row * self.range_m.shape[1] + column

    def ranges_at(self, places: np.ndarray) -> np.ndarray:
        """Of each surface, along a new first axis."""
        return self._surfaces[1].take(places, 1).astype(float)

    def pictures(self) -> dict[str, np.ndarray]:
        return {
            each.name: picture
            for each in fields(self)
            if (picture := getattr(self, each.name)) is not None
        }

    @staticmethod
    def of(arrays: Mapping[str, np.ndarray], prefix: str) -> "Scene":
        names = [each.name for each in fields(Scene) if prefix + each.name in arrays]
        return Scene(**{name: arrays[prefix + name] for name in names})

    def taken(self, places: np.ndarray) -> "Scene":
        """Another scene, which shows those places of this one."""
        return Scene(
            **{
                name: picture.reshape(*picture.shape[:-2], -1).take(places, -1)
                for name, picture in self.pictures().items()
            }
        )


@dataclass(frozen=True)
class View:
    """The field that a scene must fill."""

    shape: tuple[int, int]
    tangent_per_px: float

    @property
    def fine_shape(self) -> tuple[int, int]:
        """Finer than the frame, so that a pixel can straddle an edge."""
        factor = int(np.clip(1024 // max(self.shape), 1, 6))
        return self.shape[0] * factor, self.shape[1] * factor

    def tangents(self, shape: tuple[int, int] | None = None) -> tuple[np.ndarray, np.ndarray]:
        """x (1, width) and y (height, 1) of a picture's pixels, on a wall 1 m away."""
        height, width = shape or self.fine_shape
        x = ((np.arange(width) + 0.5) / width - 0.5) * self.shape[1] * self.tangent_per_px
        y = (0.5 - (np.arange(height) + 0.5) / height) * self.shape[0] * self.tangent_per_px
        return x[None], y[:, None]

    def flat(self, reflectivity: np.ndarray, distance_m: np.ndarray | float = WALL_M) -> Scene:
        """A picture on a plane, or on several, square to the axis."""
        x, y = self.tangents(reflectivity.shape)
        range_m = distance_m * np.sqrt(1 + x**2 + y**2)
        return Scene(reflectivity.astype(np.float32), range_m.astype(np.float32))

"""Scenes that change from frame to frame."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pimae.sim.scene import Scene, View
from pimae.sim.scenes import built_in

_REACH = 0.2  # of the field, to either side
_FRAMES_A_SWING = (80, 130)  # across, and down
_MOVER_SHARE, _MOVER_M = 0.5, 1.5


@dataclass(frozen=True)
class Movie:
    still: Scene
    mover: Scene | None = None
    """Swings to and fro before the still scene, which shows where the mover's range is NaN."""

    @staticmethod
    def panning(scene: Scene) -> "Movie":
        return Movie(Scene(0 * scene.reflectivity, np.nan * scene.range_m), scene)

    @staticmethod
    def crossing(view: View, rng: np.random.Generator) -> "Movie":
        """A letter before a cluttered wall."""
        wall, letter = built_in("clutter", view, rng), built_in("letters", view, rng)
        down, across = ((np.arange(n) + 0.5) / n - 0.5 for n in view.fine_shape)
        places = letter.places(down[:, None] / _MOVER_SHARE + 0.5, across / _MOVER_SHARE + 0.5)
        ink = letter.reflectivity.take(places) > 0.5
        mover = view.flat(ink, np.where(ink, _MOVER_M, np.nan))
        return Movie(wall, mover)

    def scene(self, frame_index: int) -> Scene:
        if self.mover is None:
            return self.still
        across, down = _REACH * np.sin(2 * np.pi * frame_index / np.array(_FRAMES_A_SWING))
        rows, columns = ((np.arange(n) + 0.5) / n for n in self.mover.range_m.shape)
        # Mirrored at the edges, so that a picture that pans has no seam.
        moved = (1 - np.abs(1 - np.abs(each)) for each in (rows[:, None] - down, columns - across))
        mover = self.mover.taken(self.mover.places(*moved))
        if np.isnan(self.still.range_m).all():
            return mover
        hides = np.isfinite(mover.range_m)
        return Scene(
            np.where(hides, mover.reflectivity, self.still.reflectivity),
            np.where(hides, mover.range_m, self.still.range_m),
        )

    def arrays(self) -> dict[str, np.ndarray]:
        """As a run keeps it."""
        parts = {"scene": self.still} | ({"mover": self.mover} if self.mover else {})
        return {
            f"{name}_{key}": picture
            for name, part in parts.items()
            for key, picture in part.pictures().items()
        }

    @staticmethod
    def of(arrays: Mapping[str, np.ndarray]) -> "Movie":
        prefixes = [each for each in ("scene_", "mover_") if f"{each}range_m" in arrays]
        return Movie(*(Scene.of(arrays, prefix) for prefix in prefixes))

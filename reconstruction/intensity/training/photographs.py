"""Crops of real photographs, which lend the training scenes their statistics."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage import color, data

from pimae.sim.random_scenes import log_uniform

SHORTEST_SIDE_PX = 64
_BUNDLED = (
    *("astronaut", "brick", "camera", "chelsea", "coffee"),
    *("coins", "grass", "gravel", "rocket", "text"),
)
"""Those that come with scikit-image and are in the public domain or under CC0."""
_FILTERS = (Image.Resampling.LANCZOS,) * 2 + (Image.Resampling.BICUBIC, Image.Resampling.BOX)
_PLAIN_CONTRAST = 0.12


@dataclass(frozen=True)
class Photographs:
    pictures: Sequence[Image.Image]

    @classmethod
    def bundled_and(cls, more: Sequence[np.ndarray]) -> "Photographs":
        bundled = (getattr(data, name)() for name in _BUNDLED)
        grey = [color.rgb2gray(each) if each.ndim == 3 else each for each in bundled]
        return cls(
            [Image.fromarray(np.float32(each / (each.max() or 1))) for each in (*grey, *more)]
        )

    def crop(self, rng: np.random.Generator, side: int) -> np.ndarray:
        """At any scale and in any orientation. Plain ones, such as sky, are mostly passed over."""
        while True:
            crop = self._cut(rng, side)
            if crop.std() > _PLAIN_CONTRAST * crop.mean() + 0.02 or rng.random() < 0.2:
                break
        if rng.random() < 0.15:  # a beam that is wider than a pixel
            crop = ndimage.gaussian_filter(crop, rng.uniform(0.3, 0.9))
        # A photograph's values are about the square root of the light.
        crop = crop ** (rng.uniform(1, 2.2) if rng.random() < 0.4 else rng.uniform(0.8, 1.2))
        crop = np.rot90(crop.T if rng.random() < 0.5 else crop, int(rng.integers(4)))
        return crop + 1e-3

    def _cut(self, rng: np.random.Generator, side: int) -> np.ndarray:
        picture = self.pictures[int(rng.integers(len(self.pictures)))]
        shortest_px = min(picture.size)
        span_px = side * log_uniform(rng, 1, max(1, min(shortest_px / side, shortest_px / 130)))
        span_px = side if span_px < 1.25 * side else int(span_px)  # as sharp as it was taken
        left, top = (int(rng.integers(length - span_px + 1)) for length in picture.size)
        box = (left, top, left + span_px, top + span_px)
        crop = picture.resize((side, side), _FILTERS[rng.integers(len(_FILTERS))], box)
        return np.asarray(crop).clip(0)

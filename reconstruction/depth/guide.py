"""What the intensity picture says about depth: where surfaces end, and how bright each is."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from pimae.reconstruction.depth.histograms import block_summer, enlarged
from pimae.reconstruction.depth.propagation import Edges
from pimae.reconstruction.tiles import Window

_FLAT_BREAKS = 0.25
_EDGE_BREAKS = 0.3
_MOST_BREAKS = 100
_NEARBY = (3, 3, 1.5)
"""In blocks down and across, and in bins: how far a surface is taken to look the same."""
_EVEN_VARIANCE = 0.05
_LEAST_VARIANCE = 0.02


def tone_of(intensity: np.ndarray) -> np.ndarray:
    """The logarithm of the brightness, against that of the whole picture."""
    light = np.maximum(np.nan_to_num(intensity), 0)
    return np.log(light / (light.mean() + 1e-30) + 0.1).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Guide:
    tone: np.ndarray
    """The logarithm of the brightness."""
    edges: Edges

    @staticmethod
    def of(intensity: np.ndarray, spacing_px: float) -> "Guide":
        """A surface mostly ends where the tone changes more than is usual in this picture.

        Breaks are made rarer in a sparse scan, so that the scanned pixels still hear one another.
        """
        tone = tone_of(intensity)
        changes = [np.abs(np.diff(tone, axis=a, append=tone.take([-1], a))) for a in (0, 1)]
        usual = max(float(np.mean(changes)), 0.02)
        breaks = (_FLAT_BREAKS + _EDGE_BREAKS * (change / usual) ** 2.5 for change in changes)
        return Guide(tone, Edges(*(np.minimum(b, _MOST_BREAKS) / spacing_px for b in breaks)))

    def within(self, window: Window) -> "Guide":
        return Guide(self.tone[window], Edges(*(breaks[window] for breaks in self.edges)))

    def log_likeness(self, block_belief: np.ndarray, side_px: int) -> np.ndarray:
        """How like each pixel is in tone to the nearby blocks that are believed to be in each bin.

        So a dark gap between bright objects goes with the dark wall that shows elsewhere.
        """
        summer, shape = block_summer(self.tone.shape, side_px)
        count, total, squares = (
            (summer @ self.tone.ravel() ** power).reshape(*shape, 1) for power in (0, 1, 2)
        )
        mean, square = total / count, squares / count
        weight = block_belief / (1 + (square - mean**2) / _EVEN_VARIANCE)  # edges mix two tones
        sums = (
            ndimage.gaussian_filter(weight * moment, _NEARBY, mode="nearest", truncate=2.5)
            for moment in (1, mean, square)
        )
        # A bin with no block nearby is given the tones of all of them.
        count, total, squares = (part + 0.002 * part.sum(2, keepdims=True) for part in sums)
        mean = total / count
        variance = np.maximum(squares / count - mean**2, 0) + _LEAST_VARIANCE
        log, scale, width = (
            enlarged(part, side_px, self.tone.shape)
            for part in (mean, 1 / (3 * variance), 0.5 * np.log(variance / _LEAST_VARIANCE))
        )
        # Student's distribution with three degrees of freedom, since surfaces bear marks.
        log -= self.tone[..., None]
        scale *= np.square(log, out=log)
        np.multiply(np.log1p(scale, out=log), -2, out=log)
        log -= width
        return log

"""The reconstruction of a running scan, which is shown and never stored."""

from collections.abc import Callable

import numpy as np

from pimae.console.layers import GrowingLayers, window
from pimae.console.previewer import Previewer
from pimae.core.calibration import Calibration
from pimae.core.frame import Frame
from pimae.scanpatterns.pattern import Region

_REDRAWN_PX, _CONTEXT_PX = 6, 20
_WHOLE_UP_TO_PIXELS = 2**14


def _widened(region: Region, margin_px: int, bounds: Region) -> Region:
    top, left = (max(region[axis] - margin_px, bounds[axis]) for axis in (0, 1))
    bottom, right = (
        min(region[axis] + region[axis + 2] + margin_px, bounds[axis] + bounds[axis + 2])
        for axis in (0, 1)
    )
    return top, left, bottom - top, right - left


class GrowingPreview:
    """Redraws only around the newest visits, so its delay does not grow with the frame.

    Nothing is drawn where the beam has not yet come near.
    """

    def __init__(
        self, model: Previewer, shape: tuple[int, int], bounds: Region, calibration: Calibration
    ) -> None:
        self._model, self._shape, self._bounds = model, shape, bounds
        self._calibration, self._in_movie = calibration, False
        self.layers = GrowingLayers({}, shape[0])

    def redraw(self, changed: Region, frame_in: Callable[[Region], Frame]) -> None:
        bounds = self._bounds
        small = bounds[2] * bounds[3] <= _WHOLE_UP_TO_PIXELS
        context = bounds if small else _widened(changed, _CONTEXT_PX, bounds)
        drawn = _widened(changed, _REDRAWN_PX, bounds)
        if min(drawn[2:]) > 0:
            self._paste(self._model.fill(frame_in(context), self._calibration), context, drawn)

    def next_frame(self, frame_in: Callable[[Region], Frame]) -> None:
        """A whole frame of a movie, which draws on those that were shown before it."""
        bounds = self._bounds
        pictures = self._model.fill(frame_in(bounds), self._calibration, self._in_movie)
        self._in_movie = True
        self._paste(pictures, bounds, bounds)

    def _paste(self, pictures: dict[str, np.ndarray], context: Region, drawn: Region) -> None:
        inside = drawn[0] - context[0], drawn[1] - context[1], drawn[2], drawn[3]
        canvases = self.layers.pictures or {
            name: np.full(self._shape, np.nan, np.float32) for name in pictures
        }
        for name, picture in pictures.items():
            canvases[name][window(drawn)] = picture[window(inside)]
        self.layers.pictures = canvases
        self.layers.note_change(drawn)

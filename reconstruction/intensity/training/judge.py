"""Whether fine-tuning has made a model better, by photons that it was not trained on."""

import numpy as np
import torch
from torch.nn import functional as F

from pimae.reconstruction.intensity.training.examples import Batch
from pimae.reconstruction.intensity.training.loss import IntensityLoss

_CELL_PX = 8
_STANDARD_ERRORS = 2.5
"""So that the best of twenty looks at the same data is seldom a fluke."""
_SCENE_TO_SCENE = 0.01
"""Of the error. A smaller gain on a few scenes is as often a loss on the next."""


class Judge:
    """Each group of `trials` shows one place, and no two groups the same."""

    def __init__(self, loss: IntensityLoss, trials: Batch) -> None:
        self.loss, self.trials = loss, trials
        self.before = self._errors()

    @torch.no_grad()
    def _errors(self) -> np.ndarray:
        """In cells, since the errors of neighbouring pixels go together."""
        errors = (self.loss.squared_errors(group)[None] for group in self.trials)
        cells = [
            F.avg_pool2d(each, _CELL_PX, ceil_mode=True, divisor_override=1) for each in errors
        ]
        return torch.cat([each.flatten() for each in cells]).cpu().double().numpy()

    def __call__(self) -> float:
        """The squared error as a share of what it was at first, at the high end of its doubt."""
        change = self._errors() - self.before
        doubt = _STANDARD_ERRORS * np.sqrt(np.sum((change - change.mean()) ** 2))
        if len(change) < 4:
            doubt = 2 * np.abs(change).sum()  # too few to tell
        doubt += _SCENE_TO_SCENE * self.before.sum() * change.any()
        return 1 + float(change.sum() + doubt) / max(self.before.sum(), 1e-12)

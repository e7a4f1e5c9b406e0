"""Naming an object by its likeness to a few examples, or finding that it is like none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp

from pimae.reconstruction.points.descriptors import descriptions
from pimae.reconstruction.points.models import Describer

UNKNOWN = "unknown"
_SHARE_DOUBTED = 0.03
_BAR_FOR_SOLIDS = -2.0
_HIGHEST_BAR = -0.8
"""Examples that are all from one side agree too well to say what another side may look like."""
_LOWEST_BAR = -5.0
"""Examples that are very unlike each other would open their class to most strangers."""
_COST_OF_ONE_EXAMPLE = 4.0


def _of_length_1(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Gallery:
    describer: Describer
    examples: np.ndarray
    """Descriptions, (n, width)."""
    labels: np.ndarray
    """Every number from 0 to the highest is there."""
    bar: float
    """By how much, in log odds, the best class must lead the generated families."""

    @classmethod
    def of_solids(cls, describer: Describer) -> "Gallery":
        """The simulator's solids, as pretraining learned them."""
        learned = _of_length_1(describer.families.detach().cpu().numpy()[: describer.solids])
        labels = np.arange(describer.solids)
        return cls(describer, learned, labels, _BAR_FOR_SOLIDS)

    @classmethod
    def taught(cls, describer: Describer, examples: np.ndarray, labels: np.ndarray) -> "Gallery":
        """The bar is set so that nearly every example would be known from the others, if it can."""
        gallery = cls(describer, examples, labels, 0.0)
        own = gallery.likeness_to_the_others()[np.arange(len(labels)), labels]
        leads = (own - gallery._rivalry(examples))[np.isfinite(own)]
        a_class = len(labels) / (labels.max() + 1)
        # Leaving one of few examples out makes the rest look worse than they are.
        doubted = _SHARE_DOUBTED + 0.2 / a_class
        bar = np.quantile(leads, doubted, method="weibull") if len(leads) else np.inf
        highest = _HIGHEST_BAR - _COST_OF_ONE_EXAMPLE / a_class
        return replace(gallery, bar=float(np.clip(bar, _LOWEST_BAR, highest)))

    def _likeness(self, cosines: np.ndarray, among: np.ndarray) -> np.ndarray:
        """Halfway between that to a class's mean and that to its nearest example."""
        logits = np.full((len(cosines), self.labels.max() + 1), -np.inf)
        for label in np.unique(self.labels):
            own = np.flatnonzero(self.labels == label)
            rows = np.flatnonzero(among[:, own].any(1))
            taken, values = among[np.ix_(rows, own)], cosines[np.ix_(rows, own)]
            to_mean = (values * taken).sum(1) / np.linalg.norm(taken @ self.examples[own], axis=1)
            logits[rows, label] = (to_mean + np.where(taken, values, -1).max(1)) / 2
        return self.describer.sharpness * logits

    def likeness(self, described: np.ndarray) -> np.ndarray:
        """Logits (n, classes) for descriptions (n, width)."""
        cosines = described @ self.examples.T
        return self._likeness(cosines, np.ones(cosines.shape, bool))

    def likeness_to_the_others(self) -> np.ndarray:
        """Logits for each example, as if it were not one."""
        return self._likeness(
            self.examples @ self.examples.T, ~np.eye(len(self.labels), dtype=bool)
        )

    def _rivalry(self, described: np.ndarray) -> np.ndarray:
        families = self.describer.families.detach().cpu().numpy()[self.describer.solids :]
        return logsumexp(self.describer.sharpness * described @ _of_length_1(families).T, axis=1)

    def judge(self, clouds: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Each cloud's logits, and the log odds that it is of any of the classes."""
        return self.judge_descriptions(descriptions(self.describer, clouds))

    def judge_descriptions(self, described: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits = self.likeness(described)
        return logits, logits.max(1) - self._rivalry(described) - self.bar

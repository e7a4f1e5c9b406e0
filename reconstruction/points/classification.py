"""Classifying an object, or calling it `unknown`, with a classifier or a describer."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import expit, softmax

from pimae.core.cloud import Cloud
from pimae.core.files import File
from pimae.core.messages import warn
from pimae.reconstruction.learning.devices import choose_device
from pimae.reconstruction.learning.weights import shipped
from pimae.reconstruction.points.checkpoints import Trained, load_trained
from pimae.reconstruction.points.gallery import UNKNOWN
from pimae.reconstruction.points.inference import Sample
from pimae.reconstruction.points.models import Describer
from pimae.reconstruction.points.sampling import surface


@dataclass(frozen=True, eq=False)
class Classification:
    """What one object is, as `classify` gives it."""

    classes: tuple[str, ...]
    """The names of the classes that the weights know."""
    logits: np.ndarray
    """The score of each class. Their softmax is `probabilities`."""
    xyz: np.ndarray
    """The object's points (n, 3) in metres, without any background."""
    probability_known: float = 1.0
    """The probability that the object is of any of the classes."""

    @property
    def known(self) -> bool:
        """Whether `probability_known` is at least a half."""
        return self.probability_known >= 0.5

    @property
    def name(self) -> str:
        """The likeliest class, or "unknown" if the object is not `known`."""
        return self.classes[self.logits.argmax()] if self.known else UNKNOWN

    @property
    def probabilities(self) -> np.ndarray:
        """The probability of each class, given that the object is of one of them."""
        return softmax(self.logits)

    @property
    def probability(self) -> float:
        """The probability that its name is right."""
        known = self.probability_known
        return float(known * self.probabilities.max()) if self.known else 1 - known


def on_device(weights: File | None, device: str, *kinds: str) -> Trained:
    """The user's weights, or the shipped describer or a head of it."""
    trained = load_trained(Path(weights) if weights else shipped(Describer.kind), *kinds)
    trained.model.to(where := choose_device(device))
    if trained.gallery:
        trained.gallery.describer.to(where)
    return trained


def load_describer(weights: File | None, device: str) -> Describer:
    model = on_device(weights, device, "describer").model
    assert isinstance(model, Describer)
    return model


def load_namer(weights: File | None, device: str) -> Trained:
    trained = on_device(weights, device, "classifier", "describer")
    if not trained.gallery:
        warn(
            "these weights hold no examples, and so call nothing unknown; `pimae points teach "
            "DATA --from WEIGHTS` adds some"
        )
    return trained


def names_or_numbers(known: tuple[str, ...], count: int) -> tuple[str, ...]:
    return known or tuple(map(str, range(count)))


def named(trained: Trained, thing: Cloud, normalize: bool = True) -> Classification:
    odds = np.inf
    if trained.gallery:
        logits, odds = (each[0] for each in trained.gallery.judge([surface(thing).xyz]))
    if not isinstance(trained.model, Describer):
        logits = Sample(trained, thing, normalize).logits()
    classes = names_or_numbers(trained.vocabulary.classes, len(logits))
    return Classification(classes, logits, thing.xyz, float(expit(odds)))

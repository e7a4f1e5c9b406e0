"""A Point-MAE with all that its weights file says about it."""

from dataclasses import asdict, dataclass, field, replace
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pimae.core.errors import InputError
from pimae.reconstruction.learning.weights import (
    PTH_SUFFIXES,
    Weights,
    fitting,
    load_tensors,
    save_tensors,
)
from pimae.reconstruction.points.architecture import PointArchitecture, Vocabulary
from pimae.reconstruction.points.gallery import Gallery
from pimae.reconstruction.points.models import (
    Autoencoder,
    Classifier,
    Describer,
    PointModel,
    Segmenter,
)
from pimae.reconstruction.points.pth import load_pth
from pimae.reconstruction.points.separator import Separator

MODELS: dict[str, type[PointModel]] = {
    model.kind: model for model in (Describer, Autoencoder, Classifier, Segmenter, Separator)
}


@dataclass(frozen=True)
class Trained:
    model: PointModel
    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    normalize: bool = True
    training: dict[str, Any] = field(default_factory=dict)
    """What `points train` recorded; empty for a .pth."""
    gallery: Gallery | None = None
    """The examples by which an object is known. A describer also names by them."""

    def parts_of(self, category: int) -> np.ndarray:
        known = self.vocabulary.parts_of_class
        return np.array((known and known[category]) or range(self.model.size.labels))

    def header(self) -> dict[str, Any]:
        return {
            "kind": self.model.kind,
            "architecture": asdict(self.model.size),
            "vocabulary": asdict(self.vocabulary),
            "normalize": self.normalize,
        }


def _shapenetpart() -> Vocabulary:
    """Its parts are numbered through all categories, in this order."""
    parts = {
        **{"Airplane": 4, "Bag": 2, "Cap": 2, "Car": 4, "Chair": 4, "Earphone": 3, "Guitar": 3},
        **{"Knife": 2, "Lamp": 4, "Laptop": 2, "Motorbike": 6, "Mug": 2, "Pistol": 3},
        **{"Rocket": 3, "Skateboard": 3, "Table": 3},
    }
    ends = pairwise(accumulate(parts.values(), initial=0))
    return Vocabulary(tuple(parts), (), tuple(tuple(range(*each)) for each in ends))


def _model(kind: str, architecture: dict[str, Any]) -> PointModel:
    """Older files do not say that these two kinds are lean."""
    lean = kind in (Describer.kind, Separator.kind)
    return MODELS[kind](PointArchitecture(**{"lean": lean} | architecture))


def load_trained(path: Path, *kinds: str) -> Trained:
    """From pimae's own file or the authors' .pth, if it is of one of `kinds`.

    A describer that has a head of the first kind gives that head.
    """
    kinds = kinds or tuple(MODELS)
    if path.suffix.lower() in PTH_SUFFIXES:
        if (model := load_pth(path)).kind not in kinds:
            raise _wrong_kind(path, model, kinds[0])
        on_shapenetpart = (model.size.categories, model.size.labels) == (16, 50)
        return Trained(model, _shapenetpart() if on_shapenetpart else Vocabulary())
    may_be_a_head = kinds[0] in (Segmenter.kind, Autoencoder.kind) and Describer.kind not in kinds
    saved = load_tensors(path, *kinds, *[Describer.kind] * may_be_a_head)
    header = saved.header
    with fitting(path):
        model = _model(header["kind"], header["architecture"])
        model.load_state_dict({k: v for k, v in saved.tensors.items() if "/" not in k})
        vocabulary = Vocabulary.from_json(header["vocabulary"])
        gallery = _gallery(saved, model.eval())
        trained = Trained(model, vocabulary, header["normalize"], header["training"], gallery)
    # Teaching renames the classes, and so leaves the heads without theirs.
    if isinstance(model, Describer) and kinds[0] in model.heads and vocabulary.parts:
        return replace(trained, model=model.head(kinds[0]))
    if model.kind not in kinds:
        raise _wrong_kind(path, model, kinds[0])
    return trained


def _wrong_kind(path: Path, model: PointModel, needed: str) -> InputError:
    return InputError(f"{path} holds {model.kind} weights, but {needed} weights are needed")


def _gallery(saved: Weights, model: PointModel) -> Gallery | None:
    if not (facts := saved.header.get("gallery")):
        return Gallery.of_solids(model) if isinstance(model, Describer) else None
    if not isinstance(model, Describer):
        model = _model(Describer.kind, facts["architecture"]).eval()
        assert isinstance(model, Describer)
        model.load_state_dict({k: saved.tensors[f"describer/{k}"] for k in model.state_dict()})
    examples, labels = saved.tensors["gallery/examples"], saved.tensors["gallery/labels"]
    return Gallery(model, examples.float().numpy(), labels.numpy(), facts["bar"])


def save_trained(path: Path, trained: Trained) -> None:
    """A classifier takes its gallery's describer along, so that newer shipped ones leave it be."""
    tensors: dict[str, Tensor] = dict(trained.model.state_dict())
    header = {**trained.header(), "training": trained.training}
    if gallery := trained.gallery:
        header["gallery"] = {"bar": gallery.bar, "architecture": asdict(gallery.describer.size)}
        tensors["gallery/examples"] = torch.from_numpy(gallery.examples)
        tensors["gallery/labels"] = torch.from_numpy(gallery.labels)
        if gallery.describer is not trained.model:
            tensors |= {f"describer/{k}": v for k, v in gallery.describer.state_dict().items()}
    halves = {k: v.half() if v.is_floating_point() else v for k, v in tensors.items()}
    save_tensors(path, halves, header)

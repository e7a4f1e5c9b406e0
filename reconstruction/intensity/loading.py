"""Loading the models that are built on PI-MAE from their files of weights."""

from pathlib import Path
from typing import Any, TypeVar

from torch import nn

from pimae.reconstruction.intensity.autoencoder import Architecture
from pimae.reconstruction.intensity.migrate import migrated
from pimae.reconstruction.intensity.network import Design, IntensityModel
from pimae.reconstruction.learning.weights import fitting, load_tensors, shipped

Model = TypeVar("Model", bound=nn.Module)


def load_model(model_class: type[Model], path: Path | None) -> tuple[Model, str]:
    """The model in `path`, or the shipped one, and its file's SHA-256."""
    kind: str = model_class.kind  # type: ignore[attr-defined]
    path = path or shipped(kind)
    weights = load_tensors(path, kind)
    with fitting(path):
        size: Any
        if model_class is IntensityModel:
            weights = migrated(weights)
            size = Design.from_json(weights.header["architecture"])
        else:
            size = Architecture(**weights.header["architecture"])
        model = model_class(size)
        model.load_state_dict(weights.tensors)
    return model.eval(), weights.sha256

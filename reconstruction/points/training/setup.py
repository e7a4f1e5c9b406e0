"""The preset, the starting weights and the labels that a training begins with."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from pimae.core.checks import require_known, whole
from pimae.core.cloud import CloudSet
from pimae.core.errors import InputError
from pimae.core.files import File
from pimae.reconstruction.learning.weights import shipped
from pimae.reconstruction.points.architecture import SIZES, PointArchitecture, Vocabulary
from pimae.reconstruction.points.checkpoints import MODELS, Trained, load_trained
from pimae.reconstruction.points.models import Describer
from pimae.reconstruction.points.training.data import Pools
from pimae.reconstruction.points.training.presets import POINT_PRESETS, PointPreset

KINDS = {"pretrain": "pretrained", "classify": "classifier", "segment": "segmenter"}


def choose_preset(task: str, name: str, epochs: int | None, **recipe: float | None) -> PointPreset:
    require_known(f"preset to {task}:", name, POINT_PRESETS[task])
    preset = POINT_PRESETS[task][name]
    preset = replace(preset, recipe=preset.recipe.changed(**recipe))
    if epochs is None:
        return preset
    return replace(preset, epochs=whole("the number of epochs", epochs, 1), fewest_steps=1)


def choose_start(
    kind: str, start: File | None, model: str | None, preset: PointPreset
) -> tuple[Trained | None, PointArchitecture]:
    if start and model:
        raise InputError("the weights of --from have their own size; leave --model out")
    require_known("model", model or preset.model, SIZES)
    points = preset.points and whole("the number of points", preset.points, 64, 8192)
    path = start and (shipped(Describer.kind) if start == "shipped" else Path(start))
    kinds = dict.fromkeys([kind, *KINDS.values(), Describer.kind])
    origin = load_trained(Path(path), *kinds) if path else None
    size = origin.model.size if origin else SIZES[model or preset.model]
    return origin, replace(size, points=points or size.points, parts=0)


def new_model(
    kind: str, size: PointArchitecture, vocabulary: Vocabulary, origin: Trained | None, seed: int
) -> Trained:
    """A model with the origin's backbone, and with its head too if that has the same job."""
    torch.manual_seed(seed)
    classes, parts = len(vocabulary.classes), len(vocabulary.parts)
    labels, categories = {"classifier": (classes, 0), "segmenter": (parts, classes)}.get(
        kind, (0, 0)
    )
    decoder_depth = size.decoder_depth or PointArchitecture.decoder_depth  # a .pth may have none
    model = MODELS[kind](
        replace(size, labels=labels, categories=categories, decoder_depth=decoder_depth)
    )
    if origin and (origin.model.kind, origin.vocabulary) == (kind, vocabulary):
        model.load_state_dict(origin.model.state_dict())
    elif origin:
        model.backbone.load_state_dict(origin.model.backbone.state_dict())
    return Trained(model, vocabulary)


def vocabulary_of(task: str, clouds: CloudSet, pools: Pools) -> Vocabulary:
    if task == "pretrain":
        return Vocabulary()
    if task == "classify":
        if len(np.unique(pools.labels)) < 2:
            raise InputError("a classifier needs two classes or more: give one folder a class")
        return Vocabulary(clouds.classes)
    unnamed = range(len(clouds.parts), int(pools.parts.max()) + 1)
    found = (np.unique(pools.parts[pools.labels == n]) for n in range(len(clouds.classes)))
    parts_of_class = tuple(tuple(parts.tolist()) for parts in found)
    return Vocabulary(clouds.classes, (*clouds.parts, *map(str, unnamed)), parts_of_class)

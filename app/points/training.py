"""`pimae points train`: choosing the model, the data and the recipe."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from pimae.core.cloud import CloudSet
from pimae.core.errors import InputError
from pimae.core.files import File
from pimae.core.ranks import rank_and_count
from pimae.core.tables import require_between, require_known, whole
from pimae.points.clouds import load_cloud_set
from pimae.points.naming import load_describer
from pimae.points.teaching import examples_among, gallery_of
from pimae.reconstruction.devices import choose_device
from pimae.reconstruction.points.architecture import SIZES, PointArchitecture, Vocabulary
from pimae.reconstruction.points.checkpoints import Trained, load_trained, save_trained
from pimae.reconstruction.points.masking import CHAMFER
from pimae.reconstruction.points.models import MODELS
from pimae.reconstruction.training.point_data import Pools, held_back, make_pools
from pimae.reconstruction.training.point_presets import POINT_PRESETS, PointPreset
from pimae.reconstruction.training.point_tasks import Objective, point_task
from pimae.reconstruction.training.runs import require_place, train_to_file
from pimae.reconstruction.weights import shipped
from pimae.reports.training import Outcome, report

_KINDS = {"pretrain": "pretrained", "classify": "classifier", "segment": "segmenter"}
_ERRORS = {"pretrain": "Chamfer L2", "classify": "error rate", "segment": "1 - mIoU"}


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
    path = start and (shipped(kind) if start == "shipped" else Path(start))
    origin = load_trained(Path(path), *_KINDS.values()) if path else None
    size = origin.model.size if origin else SIZES[model or preset.model]
    return origin, replace(size, points=points or size.points)


def new_model(
    kind: str, size: PointArchitecture, vocabulary: Vocabulary, origin: Trained | None, seed: int
) -> Trained:
    """It takes over the origin's backbone, and its head too if that has the same job."""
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


def _vocabulary(task: str, clouds: CloudSet, pools: Pools) -> Vocabulary:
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


def train_points(
    task: str,
    data: File,
    out: File = "weights.safetensors",
    *,
    preset: str = "small",
    model: str | None = None,
    start: File | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    points: int | None = None,
    mirror: bool = False,
    masking: str = "random",
    chamfer: str = "l2",
    seed: int = 0,
    validation_share: float = 0.1,
    device: str = "auto",
    resume: bool = False,
) -> Outcome | None:
    """Train Point-MAE to `pretrain`, `classify` or `segment`, as `pimae points train` does."""
    require_place(out := Path(out), resume)
    require_known("task", task, _KINDS)
    require_known("masking", masking, ("random", "block"))
    require_known("Chamfer distance", chamfer, CHAMFER)
    require_between("the validation share", validation_share, 1e-9, 0.5)
    where, kind = choose_device(device), _KINDS[task]
    chosen = choose_preset(
        task, preset, epochs, batch_size=batch_size, learning_rate=learning_rate, seed=seed
    )
    seed = chosen.recipe.seed
    origin, size = choose_start(kind, start, model, replace(chosen, points=points or chosen.points))
    clouds = load_cloud_set(Path(data))
    specimens = clouds.split("train", "validation", "")
    if len(specimens) < 3:
        raise InputError(f"{data} has {len(specimens)} clouds outside its test set; 3 are needed")
    pools = make_pools(specimens, size, chosen.normalize, need_parts=task == "segment")
    held = np.array([specimen.split == "validation" for specimen in specimens])
    if held.all() or not held.any():
        held = held_back(pools.labels, validation_share, seed)
    logging.getLogger("pimae").info(
        "%d clouds to train on, %d to validate, %d left for testing; classes: %s",
        *((~held).sum(), held.sum(), len(clouds.split("test")), ", ".join(clouds.classes)),
    )
    trained = new_model(kind, size, _vocabulary(task, clouds, pools), origin, seed)
    trained = replace(trained, normalize=chosen.normalize)
    recipe = replace(chosen.recipe, steps=chosen.steps_for(int((~held).sum())))
    description = {
        "data": f"{len(pools)} clouds, CRC {pools.checksum():08x}, {held.sum()} held back",
        "start": Path(start).name if start else "random",
        "model": str(trained.model.size),
    }
    job = point_task(
        trained,
        pools.pick(~held),
        pools.pick(held),
        recipe,
        replace(chosen.variation, mirror=mirror),
        Objective(masking, chamfer, chosen.label_smoothing),
        description,
    )
    examples = examples_among(specimens) if task == "classify" else []
    gallery = gallery_of(load_describer(None, device), examples) if examples else None
    history = train_to_file(
        trained.model, trained.header(), job, recipe, out, device=where, resume=resume
    )
    if gallery and not rank_and_count()[0]:
        save_trained(out, replace(load_trained(out), gallery=gallery))
    return report(history, out, _ERRORS[task])

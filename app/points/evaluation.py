"""`pimae points evaluate` and `fewshot`: scores on clouds that no training saw."""

from pathlib import Path
from typing import Any

import numpy as np

from pimae.core.errors import InputError
from pimae.core.messages import warn
from pimae.points.clouds import load_cloud_set
from pimae.reconstruction.learning.devices import choose_device
from pimae.reconstruction.learning.weights import shipped
from pimae.reconstruction.points.checkpoints import load_trained
from pimae.reconstruction.points.training.evaluation import evaluate, few_shot_accuracies
from pimae.reconstruction.points.training.setup import KINDS, choose_preset, choose_start


def evaluate_points(
    data: Path, weights: Path, votes: int, normalize: bool, device: str
) -> dict[str, Any]:
    if (kind := str(weights)) in (*KINDS.values(), "describer"):
        trained = load_trained(shipped("describer"), kind, "describer")
    else:
        trained = load_trained(weights, "describer", *KINDS.values())
    clouds = load_cloud_set(data)
    trained.model.to(choose_device(device))
    if not (specimens := clouds.split("test")):
        if not (specimens := clouds.split("")):
            raise InputError(f"{data} is split, but has no test set")
        warn(f"{data} has no test set, so all of it is scored")
    return evaluate(trained, clouds, specimens, votes, normalize)


def few_shot(
    data: Path,
    way: int,
    shot: int,
    draws: int,
    preset: str,
    model: str | None,
    start: str | None,
    epochs: int | None,
    device: str,
    **recipe_changes: float | None,
) -> dict[str, Any]:
    chosen = choose_preset("fewshot", preset, epochs, **recipe_changes)
    where = choose_device(device)
    origin, size = choose_start("pretrained", start, model, chosen)
    accuracies = few_shot_accuracies(
        load_cloud_set(data), way, shot, draws, chosen, origin, size, where
    )
    return {
        "way": way,
        "shot": shot,
        "accuracy": float(np.mean(accuracies)),
        "standard_deviation": float(np.std(accuracies)),
        "draws": accuracies,
    }

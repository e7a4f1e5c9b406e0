"""`pimae train`: choosing the model, the data and the recipe."""

import os
import zlib
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pimae.core.checks import require_between, require_known, whole
from pimae.core.errors import InputError
from pimae.core.files import File
from pimae.core.frame import Frame
from pimae.core.messages import warn
from pimae.reconstruction.depth.network import DepthModel
from pimae.reconstruction.depth.pooling_network import PoolingModel
from pimae.reconstruction.depth.training.pooling import PoolingLoss, pooling_batch
from pimae.reconstruction.depth.training.task import DepthLoss, depth_batch
from pimae.reconstruction.intensity.inference import load_model
from pimae.reconstruction.intensity.network import IntensityModel
from pimae.reconstruction.intensity.training.examples import generated_batch, movie_batch
from pimae.reconstruction.intensity.training.loss import IntensityLoss
from pimae.reconstruction.intensity.training.presets import FINE_TUNING, PRESETS
from pimae.reconstruction.intensity.training.resizing import resized
from pimae.reconstruction.intensity.training.user_data import split
from pimae.reconstruction.learning.devices import choose_device
from pimae.reconstruction.learning.loop import Task
from pimae.reconstruction.learning.prefetch import DrawBatch, spare_cores
from pimae.reconstruction.learning.train_to_file import require_place, train_to_file
from pimae.reconstruction.learning.weights import shipped
from pimae.reports.training import Outcome, report
from pimae.training.data import read_items

_KINDS: dict[str, tuple[Any, Any, DrawBatch]] = {
    "intensity": (IntensityModel, IntensityLoss, generated_batch),
    "pooling": (PoolingModel, PoolingLoss, pooling_batch),
    "depth": (DepthModel, DepthLoss, depth_batch),
}
_VALIDATION_BATCHES = 4
_VALIDATION_STREAM = 2**31  # beyond any step


def train(
    data: File | Sequence[File] = (),
    out: File = "weights.safetensors",
    *,
    preset: str = "default",
    start: File | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    seed: int = 0,
    validation_share: float = 0.1,
    variable: str | None = None,
    device: str = "auto",
    resume: bool = False,
    workers: int | None = 0,
    resize: bool = False,
) -> Outcome | None:
    """Train or fine-tune PI-MAE, the network for pictures.

    Parameters
    ----------
    data : Run, path or a list of them, default ()
        Runs, pictures, folders of them, or .npz files. Sparse runs need no truth, as some of their
        scanned pixels are hidden and predicted. With no data, scenes are generated.
    out : path, default "weights.safetensors"
        The new weights. The file must not exist yet.
    preset : str, default "default"
        The model and its recipe: "default", "large", "convolutions", "movie", "pooling", "depth",
        "small" or "paper". "pooling" and "depth" take no `data`.
    start : path or "shipped", optional
        Fine-tune these weights. The recipe is then 1,000 steps of 16 examples at a rate of 3e-4,
        whatever the preset. Without it, training starts from random weights.
    steps : int, optional
        How many steps, in place of the recipe's.
    batch_size : int, optional
        How many examples a step, in place of the recipe's.
    learning_rate : float, optional
        The peak learning rate, in place of the recipe's.
    seed : int, default 0
        Seeds the first weights and the examples.
    validation_share : float, default 0.1
        The share of `data` that is held back, up to 0.5.
    variable : str, optional
        The array of pictures, in an .npz that has several.
    device : str, default "auto"
        Where to train: "cpu", "cuda", "cuda:N" or "mps". "auto" takes a GPU if there is one.
    resume : bool, default False
        Go on from the checkpoint that an interrupted call with the same arguments left.
    workers : int or None, default 0
        How many processes make scenes. None takes the spare cores if a GPU trains. On Windows and
        macOS, a script with workers needs an `if __name__ == "__main__":` guard.
    resize : bool, default False
        Give the weights of `start` the size of `preset`.

    Returns
    -------
    Outcome or None
        Under torchrun, it is None in all processes but the first.

    Examples
    --------
    >>> outcome = pimae.train(out="trial.safetensors", preset="small", steps=1, batch_size=2)
    >>> outcome.weights.name
    'trial.safetensors'
    """
    require_place(out := Path(out), resume)
    require_known("preset", preset, PRESETS)
    require_between("the validation share", validation_share, 1e-9, 0.5)
    chosen = PRESETS[preset]
    if resize and not (start and chosen.kind == "intensity"):
        raise InputError("--resize needs intensity weights to start from; name them with --from")
    picks_weights = start == "shipped" and chosen.shipped
    if start and not (
        resize or picks_weights or preset in ("default", "movie", "depth", "pooling")
    ):
        warn("the weights of --from have their own size and recipe, so --preset is unused")
    where = choose_device(device)
    workers = spare_cores(where) if workers is None else whole("the number of workers", workers, 0)
    model_class, loss_class, draw = _KINDS[chosen.kind]
    recipe = (FINE_TUNING if start else chosen.recipe).changed(
        seed=seed, steps=steps, batch_size=batch_size, learning_rate=learning_rate
    )
    seed = recipe.seed
    draw_validation, description = draw, {"data": "generated", "start": "random"}
    if data:
        if chosen.kind != "intensity":
            raise InputError(
                f"the {chosen.kind} model trains on generated scenes only; give no DATA"
            )
        sources = [data] if isinstance(data, str | os.PathLike) else data
        items = read_items([Path(source) for source in sources], variable)
        draw, draw_validation = (part.batch for part in split(items, validation_share, seed))
        description["data"] = (
            f"{len(items)} items, CRC {_checksum(items):08x}, {validation_share:g} held back"
        )
    torch.manual_seed(seed)
    model = model_class(chosen.size)
    if start:
        path = shipped(chosen.shipped or chosen.kind) if start == "shipped" else Path(start)
        model, description["start"] = load_model(model_class, path)
    if resize:
        model = resized(model, chosen.size)
    if chosen.remembers:
        model.add_memory()
    if getattr(model, "recall", None):
        draw, draw_validation = (
            partial(movie_batch, each if data else None) for each in (draw, draw_validation)
        )
    loss = loss_class(model)
    validation = [
        draw_validation(
            np.random.default_rng([seed, _VALIDATION_STREAM, number]), min(recipe.batch_size, 32), 0
        )
        for number in range(_VALIDATION_BATCHES)
    ]
    header = {"kind": chosen.kind, "architecture": asdict(model.size)}
    carried = getattr(loss, "carried", {})
    task = Task(loss, draw, validation, description, carried=carried, workers=workers)
    history = train_to_file(model, header, task, recipe, out, device=where, resume=resume)
    return report(history, out)


def _checksum(items: Sequence[np.ndarray | Frame]) -> int:
    total = 0
    for item in items:
        total = zlib.crc32((item.counts if isinstance(item, Frame) else item).tobytes(), total)
    return total

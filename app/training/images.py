"""`pimae train`: choosing the model, the data and the recipe."""

import os
import zlib
from collections.abc import Sequence
from dataclasses import asdict, replace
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
from pimae.reconstruction.depth.training.fill import DepthLoss, depth_batch
from pimae.reconstruction.depth.training.pooling import PoolingLoss, pooling_batch
from pimae.reconstruction.intensity.loading import load_model
from pimae.reconstruction.intensity.network import IntensityModel
from pimae.reconstruction.intensity.speckle import SpeckleModel
from pimae.reconstruction.intensity.training.examples import generated_batch, movie_batch
from pimae.reconstruction.intensity.training.judge import Judge
from pimae.reconstruction.intensity.training.loss import IntensityLoss
from pimae.reconstruction.intensity.training.photographs import Photographs
from pimae.reconstruction.intensity.training.presets import FINE_TUNING, PRESETS
from pimae.reconstruction.intensity.training.speckle import SpeckleLoss
from pimae.reconstruction.intensity.training.user_data import split
from pimae.reconstruction.learning.devices import choose_device
from pimae.reconstruction.learning.loop import Task
from pimae.reconstruction.learning.prefetch import spare_cores
from pimae.reconstruction.learning.train_to_file import require_place, train_to_file
from pimae.reconstruction.learning.weights import shipped
from pimae.reports.training import Outcome, report
from pimae.training.data import read_items, read_photographs, with_their_speckle

_KINDS: dict[str, tuple[Any, Any, Any]] = {
    "intensity": (IntensityModel, IntensityLoss, generated_batch),
    "speckle": (SpeckleModel, SpeckleLoss, generated_batch),
    "pooling": (PoolingModel, PoolingLoss, pooling_batch),
    "depth": (DepthModel, DepthLoss, depth_batch),
}
_VALIDATIONS = 4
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
    photographs: File | None = None,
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
        The model and its recipe: "default", "large", "convolutions", "movie", "speckle", "pooling",
        "depth", "small" or "paper". "speckle", "pooling" and "depth" take no `data`.
    start : path or "shipped", optional
        Fine-tune these weights. The recipe is then 1,000 steps of 8 examples at a rate of 1e-4,
        and they are kept unless the validation finds better ones. Without it, training starts from
        random weights.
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
    photographs : path, optional
        A folder of photographs to mix into the generated scenes, beside ten from scikit-image.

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
    if start and preset not in ("default", "movie", chosen.kind):
        warn("the weights of --from have their own size and recipe, so --preset is unused")
    where = choose_device(device)
    workers = spare_cores(where) if workers is None else whole("the number of workers", workers, 0)
    model_class, loss_class, draw = _KINDS[chosen.kind]
    recipe = (FINE_TUNING if start else chosen.recipe).changed(
        seed=seed, steps=steps, batch_size=batch_size, learning_rate=learning_rate
    )
    seed = recipe.seed
    description = {"data": "generated", "start": "random"}
    if draw is generated_batch:
        more = read_photographs([Path(photographs)] if photographs else [])
        album = Photographs.bundled_and(more)
        draw = partial(draw, album)
        description["photographs"] = f"{len(album.pictures)}, CRC {_checksum(more):08x}"
    draw_validation, held = draw, None
    if data:
        if chosen.kind != "intensity":
            raise InputError(
                f"the {chosen.kind} model trains on generated scenes only; give no DATA"
            )
        sources = [data] if isinstance(data, str | os.PathLike) else data
        items = read_items([Path(source) for source in sources], variable)
        used, held = split(with_their_speckle(items), validation_share, seed)
        draw, draw_validation = used.batch, held.batch
        description["data"] = (
            f"{len(items)} items, CRC {_checksum(items):08x}, {validation_share:g} held back"
        )
    torch.manual_seed(seed)
    model = model_class(chosen.size)
    if start:
        model, description["start"] = _trained(model, start)
    if remembers := getattr(model.size, "remembers", False):
        draw, draw_validation = (
            partial(movie_batch, album, each if data else None) for each in (draw, draw_validation)
        )
    loss = loss_class(model).to(where)
    rngs = [np.random.default_rng([seed, _VALIDATION_STREAM, n]) for n in range(_VALIDATIONS)]
    validation = [draw_validation(rng, min(recipe.batch_size, 32), 0) for rng in rngs]
    judge = Judge(loss.eval(), held.trials(rngs[0])) if start and held and not remembers else None
    header = {"kind": chosen.kind, "architecture": asdict(model.size)}
    task = Task(
        loss,
        draw,
        validation,
        description,
        error=judge,
        fine_tunes=bool(start),
        carried=getattr(loss, "carried", {}),
        workers=workers,
    )
    history = train_to_file(model, header, task, recipe, out, device=where, resume=resume)
    return report(history, out, "error" if judge else "loss")


def _trained(like: Any, start: File) -> tuple[Any, str]:
    """The model in `start`, with a new memory if `like` has one and it has none; and its hash."""
    wants_memory = getattr(like.size, "remembers", False)
    path = shipped("movie" if wants_memory else like.kind) if start == "shipped" else Path(start)
    model, sha256 = load_model(type(like), path)
    if wants_memory and not model.size.remembers:
        if not model.size.iterations[0].head_width:
            raise InputError(f"{path} holds the paper's model, which has no place for a memory")
        trained, model = model.state_dict(), IntensityModel(replace(model.size, remembers=True))
        model.load_state_dict(trained, strict=False)
    return model, sha256


def _checksum(items: Sequence[np.ndarray | Frame]) -> int:
    total = 0
    for item in items:
        total = zlib.crc32((item.counts if isinstance(item, Frame) else item).tobytes(), total)
    return total

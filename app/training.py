"""`pimae train`: choosing the model, the data and the recipe."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from pimae import figures
from pimae.core.errors import InputError
from pimae.core.files import free_name, refuse_existing
from pimae.core.frame import Frame
from pimae.core.ranks import rank_and_count
from pimae.core.tables import unknown
from pimae.reconstruction.devices import choose_device
from pimae.reconstruction.image.depth import DepthModel
from pimae.reconstruction.image.inference import load_model
from pimae.reconstruction.image.intensity import IntensityModel
from pimae.reconstruction.training.depth_task import DepthLoss, depth_batch
from pimae.reconstruction.training.examples import generated_batch
from pimae.reconstruction.training.intensity_loss import IntensityLoss
from pimae.reconstruction.training.loop import History, Task
from pimae.reconstruction.training.presets import FINE_TUNING, PRESETS
from pimae.reconstruction.training.runs import train_to_file
from pimae.reconstruction.training.user_data import split
from pimae.training_data import read_items

_KINDS: dict[str, tuple[Any, Any, Callable[[np.random.Generator, int, float], Any]]] = {
    "intensity": (IntensityModel, IntensityLoss, generated_batch),
    "depth": (DepthModel, DepthLoss, depth_batch),
}
_VALIDATION_BATCHES = 4
_VALIDATION_STREAM = 2**31  # beyond any step


def train(
    data: Sequence[Path] = (),
    out: Path = Path("weights.safetensors"),
    *,
    preset: str = "default",
    start: str | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    seed: int = 0,
    validation_share: float = 0.1,
    variable: str | None = None,
    device: str = "auto",
    resume: bool = False,
) -> str | None:
    """Returns a line about the result, in the one process that saves it."""
    refuse_existing(out)
    if preset not in PRESETS:
        raise unknown("preset", preset, PRESETS)
    chosen = PRESETS[preset]
    model_class, loss_class, draw = _KINDS[chosen.kind]
    changes: dict[str, Any] = {
        "steps": steps,
        "batch_size": batch_size,
        "learning_rate": learning_rate,
    }
    recipe = replace(
        FINE_TUNING if start else chosen.recipe,
        seed=seed,
        **{k: v for k, v in changes.items() if v},
    )
    draw_validation, description = draw, {"data": "generated", "start": "random"}
    if data:
        if chosen.kind == "depth":
            raise InputError("the depth model trains on generated scenes only; give no DATA")
        items = read_items(data, variable)
        draw, draw_validation = (part.batch for part in split(items, validation_share, seed))
        description["data"] = (
            f"{len(items)} items, CRC {_checksum(items):08x}, {validation_share:g} held back"
        )
    torch.manual_seed(seed)
    model = model_class(chosen.size)
    if start:
        model, description["start"] = load_model(
            model_class, None if start == "shipped" else Path(start)
        )
    validation = [
        draw_validation(
            np.random.default_rng([seed, _VALIDATION_STREAM, number]), min(recipe.batch_size, 32), 0
        )
        for number in range(_VALIDATION_BATCHES)
    ]
    header = {"kind": chosen.kind, "architecture": asdict(model.size)}
    task = Task(loss_class(model.train()), draw, validation, description)
    try:
        history = train_to_file(
            model, header, task, recipe, out, device=choose_device(device), resume=resume
        )
    except KeyboardInterrupt as stop:
        if out.with_suffix(".checkpoint").exists():
            stop.add_note("To go on from the last checkpoint, repeat the command with --resume.")
        raise
    if rank_and_count()[0]:
        return None
    figures.save(_loss_curve(history), curve := free_name(out.with_suffix(".png")))
    return (
        f"saved {out} and {curve}; validation loss {history.validation_loss[0]:.4f} at step "
        f"{history.steps[0]}, {history.validation_loss[-1]:.4f} at the end"
    )


def _checksum(items: Sequence[np.ndarray | Frame]) -> int:
    total = 0
    for item in items:
        total = zlib.crc32((item.counts if isinstance(item, Frame) else item).tobytes(), total)
    return total


def _loss_curve(history: History) -> Figure:
    figure = Figure((6, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(history.steps, history.training_loss, label="training")
    axes.plot(history.steps, history.validation_loss, label="validation")
    axes.set(xlabel="step", ylabel="loss")
    axes.legend()
    return figure

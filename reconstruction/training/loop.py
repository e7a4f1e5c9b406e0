"""The one training loop: seeded, resumable to the bit, and distributed under torchrun."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import distributed, nn
from tqdm import tqdm

from pimae.core.errors import InputError, PimaeError
from pimae.core.ranks import rank_and_count
from pimae.reconstruction.devices import flushed_denormals, has_fast_bf16
from pimae.reconstruction.training.optimiser import Recipe, make_optimisers
from pimae.reconstruction.weights import load_tensors, save_tensors

_MOST_STEPS_BETWEEN_CHECKPOINTS = 250


@dataclass(frozen=True)
class Task:
    loss: nn.Module
    """Holds the model, and maps a batch to a scalar."""
    draw_batch: Callable[[np.random.Generator, int, float], Any]
    """Takes the batch size, and the share of the training that is done."""
    validation: Sequence[Any]
    description: Mapping[str, Any]
    """What else must stay the same for a checkpoint to be resumed; JSON values."""


@dataclass
class History:
    steps: list[int] = field(default_factory=list)
    training_loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)


def fit(task: Task, recipe: Recipe, checkpoint: Path, device: torch.device) -> History:
    """Train `task.loss` in place, going on from `checkpoint` if that exists.

    A batch depends on the seed, the step and the rank alone, so no random state is saved.
    """
    rank, ranks = rank_and_count()
    task.loss.to(device)
    optimisers = make_optimisers(task.loss, recipe)
    settings = {**asdict(recipe), **task.description, "processes": ranks}
    history = History()
    if checkpoint.exists():
        history = _restore(checkpoint, task.loss, optimisers, settings)
    first = history.steps[-1] if history.steps else 0
    interval = min(_MOST_STEPS_BETWEEN_CHECKPOINTS, max(1, recipe.steps // 20))
    recent: list[float] = []
    progress = tqdm(
        range(first, recipe.steps),
        "training",
        recipe.steps,
        initial=first,
        disable=True if rank else None,
    )
    with _shared(task.loss, device) as loss, progress:
        for step in progress:
            rng = np.random.default_rng([recipe.seed, step, rank])
            torch.manual_seed(int(rng.integers(2**62)))
            batch = task.draw_batch(rng, -(-recipe.batch_size // ranks), step / recipe.steps)
            recent.append(_step(loss, batch, optimisers, recipe.rate_at(step), device))
            if rank == 0 and ((step + 1) % interval == 0 or step + 1 == recipe.steps):
                history.steps.append(step + 1)
                history.training_loss.append(float(np.mean(recent)))
                history.validation_loss.append(_validate(task))
                recent.clear()
                progress.set_postfix(validation=f"{history.validation_loss[-1]:.4f}")
                _save(checkpoint, task.loss, optimisers, settings, history)
    return history


def _step(
    loss: nn.Module,
    batch: Any,
    optimisers: Sequence[torch.optim.Optimizer],
    rate: float,
    device: torch.device,
) -> float:
    loss.zero_grad()
    with flushed_denormals():
        with torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bf16(device)):
            value = loss(batch)
        value.backward()
    if not nn.utils.clip_grad_norm_(loss.parameters(), 1.0).isfinite():
        raise PimaeError("training diverged; lower the learning rate")
    for optimiser in optimisers:
        optimiser.param_groups[0]["lr"] = rate
        optimiser.step()
    return value.item()


@contextmanager
def _shared(loss: nn.Module, device: torch.device) -> Iterator[nn.Module]:
    if rank_and_count()[1] == 1:
        yield loss
        return
    use_nccl = device.type == "cuda" and distributed.is_nccl_available()
    distributed.init_process_group("nccl" if use_nccl else "gloo")
    try:
        yield nn.parallel.DistributedDataParallel(loss)
    finally:
        distributed.destroy_process_group()


@torch.no_grad()
def _validate(task: Task) -> float:
    task.loss.eval()
    value = float(np.mean([task.loss(batch).item() for batch in task.validation]))
    task.loss.train()
    return value


def _save(
    path: Path,
    loss: nn.Module,
    optimisers: Sequence[torch.optim.Optimizer],
    settings: Mapping[str, Any],
    history: History,
) -> None:
    tensors = {f"model/{name}": tensor for name, tensor in loss.state_dict().items()}
    for number, optimiser in enumerate(optimisers):
        for index, state in optimiser.state_dict()["state"].items():
            tensors |= {f"{number}/{index}/{name}": tensor for name, tensor in state.items()}
    header = {"kind": "checkpoint", "settings": settings, "history": asdict(history)}
    save_tensors(path, tensors, header)


def _restore(
    path: Path,
    loss: nn.Module,
    optimisers: Sequence[torch.optim.Optimizer],
    settings: Mapping[str, Any],
) -> History:
    saved = load_tensors(path, "checkpoint")
    for name, value in settings.items():
        if (before := saved.header["settings"].get(name)) != value:
            raise InputError(f"{path} was trained with {name} = {before}, not {value}")
    model_state = {}
    states: list[dict[int, dict[str, torch.Tensor]]] = [{} for _ in optimisers]
    for key, tensor in saved.tensors.items():
        owner, *rest = key.split("/")
        if owner == "model":
            model_state[rest[0]] = tensor
        else:
            states[int(owner)].setdefault(int(rest[0]), {})[rest[1]] = tensor
    loss.load_state_dict(model_state)
    for optimiser, state in zip(optimisers, states, strict=True):
        optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
    return History(**saved.header["history"])

"""The one training loop: seeded, resumable to the bit, and distributed under torchrun."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import distributed, nn
from tqdm import tqdm

from pimae.core.errors import PimaeError
from pimae.core.ranks import rank_and_count
from pimae.reconstruction.learning.checkpoint import History, TrainingState
from pimae.reconstruction.learning.devices import flushed_denormals, has_fast_bf16
from pimae.reconstruction.learning.optimiser import Recipe, make_optimisers
from pimae.reconstruction.learning.prefetch import DrawBatch, batches

_MOST_STEPS_BETWEEN_CHECKPOINTS = 250
_DIVERGED = "training diverged; lower the learning rate"


@dataclass(frozen=True)
class Task:
    loss: nn.Module
    """Holds the model, and maps a batch to a scalar."""
    draw_batch: DrawBatch
    validation: Sequence[Any]
    description: Mapping[str, Any]
    """What else must stay the same for a checkpoint to be resumed; JSON values."""
    error: Callable[[], float] | None = None
    """Measures in place of the validation loss. The weights that do best by it are kept."""
    finish: Callable[[], None] = lambda: None
    """Called on the final weights."""
    carried: dict[str, torch.Tensor] = field(default_factory=dict)
    """What the loss keeps from step to step, beside its weights."""
    workers: int = 0
    """Processes that draw batches ahead. They need a `draw_batch` that can be pickled."""
    fine_tunes: bool = False
    """The weights that it begins with are then validated too, and kept unless they are beaten."""


def fit(task: Task, recipe: Recipe, checkpoint: Path | None, device: torch.device) -> History:
    """Train `task.loss` in place, going on from `checkpoint` if that exists.

    Each step is seeded anew, so no random state is saved.
    Without a checkpoint, the training is taken to be brief: it is neither validated nor shown.
    """
    rank, ranks = rank_and_count()
    task.loss.to(device).train()
    settings = {**asdict(recipe), **task.description, "processes": ranks}
    state = TrainingState(task.loss, make_optimisers(task.loss, recipe), settings, task.carried)
    if checkpoint and checkpoint.exists():
        state.restore(checkpoint)
    elif checkpoint and task.fine_tunes and rank == 0:
        state.record(0, math.nan, _validate(task), keep_best=True)
    first = state.history.steps[-1] if state.history.steps else 0
    interval = min(_MOST_STEPS_BETWEEN_CHECKPOINTS, max(1, recipe.steps // 20))
    recent: list[float] = []
    keeps_best = task.fine_tunes or bool(task.error)
    quiet = True if rank or not checkpoint else None
    feed = batches(task.draw_batch, recipe, first, task.workers)
    progress = tqdm(feed, "training", recipe.steps, initial=first, disable=quiet)
    with _shared(task.loss, device) as loss, progress:
        for step, batch in enumerate(progress, first):
            recent.append(_step(loss, batch, state.optimisers, recipe.rate_at(step), device))
            due = (step + 1) % interval == 0 or step + 1 == recipe.steps
            if due and checkpoint and rank == 0:
                if not np.isfinite(validation := _validate(task)):
                    raise PimaeError(_DIVERGED)
                state.record(step + 1, float(np.mean(recent)), validation, keeps_best)
                recent.clear()
                progress.set_postfix(validation=f"{validation:.4f}")
                state.save(checkpoint)
    if state.best:
        task.loss.load_state_dict(state.best)
    task.finish()
    return state.history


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
        raise PimaeError(_DIVERGED)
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
    values = [task.error()] if task.error else [task.loss(each).item() for each in task.validation]
    task.loss.train()
    return float(np.mean(values))

"""Optimisers and the learning-rate schedule."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from pimae.core.checks import require_between, whole


@dataclass(frozen=True)
class Recipe:
    steps: int
    batch_size: int
    learning_rate: float = 3e-3
    weight_decay: float = 0.02
    warmup_share: float = 0.02
    optimiser: Literal["muon", "adamw"] = "muon"
    seed: int = 0

    def __post_init__(self) -> None:
        require_between("the number of steps", self.steps, 1, 1e9)
        require_between("the batch size", self.batch_size, 1, 4096)
        require_between("the learning rate", self.learning_rate, 1e-300, 1)
        require_between("the seed", self.seed, 0, 2**63 - 1)

    def changed(self, **changes: Any) -> "Recipe":
        """With those of `changes` that are not None."""
        given = {name: np.array(new).item() for name, new in changes.items() if new is not None}
        for name in {"steps", "batch_size", "seed"}.intersection(given):
            given[name] = whole(name, given[name], -math.inf)
        return replace(self, **given)

    def rate_at(self, step: int) -> float:
        """Linear warm-up, then half a cosine down to zero."""
        peak, steps = self.learning_rate, self.steps
        warmup = max(1.0, self.warmup_share * steps)
        if step < warmup:
            return peak * min(1.0, (step + 1) / warmup)
        return peak * (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Push all singular values towards 1, by five Newton-Schulz steps."""
    tall = matrix.shape[0] > matrix.shape[1]
    wide = (matrix.T if tall else matrix) / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = wide @ wide.T
        wide = torch.addmm(
            wide, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), wide, beta=3.4445
        )
    return wide.T if tall else wide


class Muon(torch.optim.Optimizer):
    """Momentum with orthogonalised steps (Jordan et al., 2024), scaled to AdamW's step size.

    torch's own takes no convolution kernels, and computes in bf16, which many CPUs only emulate.
    """

    def __init__(self, parameters: list[nn.Parameter], weight_decay: float) -> None:
        super().__init__(parameters, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.lerp_(weight.grad, 0.05)
                update = _orthogonalised(weight.grad.lerp(momentum, 0.95).flatten(1))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(
                    update.reshape(weight.shape), alpha=group["lr"] * 0.2 * max(update.shape) ** 0.5
                )


def make_optimisers(model: nn.Module, recipe: Recipe) -> list[torch.optim.Optimizer]:
    """Weight matrices go to the recipe's optimiser; the rest to AdamW, without decay."""
    matrices: list[nn.Parameter] = []
    others: list[nn.Parameter] = []
    for name, parameter in model.named_parameters():
        is_matrix = parameter.ndim > 1 and name.endswith("weight") and "output" not in name
        (matrices if is_matrix else others).append(parameter)
    rest = torch.optim.AdamW(others, weight_decay=0, betas=(0.9, 0.99))
    if recipe.optimiser == "muon":
        return [Muon(matrices, recipe.weight_decay), rest]
    return [torch.optim.AdamW(matrices, weight_decay=recipe.weight_decay), rest]

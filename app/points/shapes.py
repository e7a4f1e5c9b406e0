"""`pimae points train-shapes`: pretraining the describer on generated shapes."""

from dataclasses import replace
from pathlib import Path

import torch

from pimae.reconstruction.devices import choose_device
from pimae.reconstruction.points.architecture import DESCRIBER, Vocabulary
from pimae.reconstruction.points.checkpoints import Trained, load_trained
from pimae.reconstruction.points.models import Describer
from pimae.reconstruction.training.optimiser import Recipe
from pimae.reconstruction.training.point_shapes import FAMILIES, shape_task
from pimae.reconstruction.training.runs import require_place, train_to_file
from pimae.reconstruction.weights import shipped
from pimae.reports.training import Outcome, report
from pimae.sim.solids import OBJECTS

_RECIPE = Recipe(3000, 64, 4e-3, 0.05, warmup_share=0.02)


def train_shapes(
    out: Path, start: str | None, device: str, resume: bool, **recipe_changes: float | None
) -> Outcome | None:
    require_place(out, resume)
    recipe, where = _RECIPE.changed(**recipe_changes), choose_device(device)
    torch.manual_seed(recipe.seed)
    model = Describer(replace(DESCRIBER, labels=len(OBJECTS) + FAMILIES))
    if start:
        origin = load_trained(
            shipped(model.kind) if start == "shipped" else Path(start), model.kind
        )
        model.load_state_dict(origin.model.state_dict())
    task = shape_task(model.to(where), recipe, Path(start).name if start else "random")
    header = Trained(model, Vocabulary(tuple(OBJECTS))).header()
    return report(train_to_file(model, header, task, recipe, out, device=where, resume=resume), out)

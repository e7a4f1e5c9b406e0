"""`pimae points train-shapes` and `train-scenes`: the two trainings that need no data."""

from pathlib import Path

import torch

from pimae.reconstruction.learning.devices import choose_device
from pimae.reconstruction.learning.optimiser import Recipe
from pimae.reconstruction.learning.train_to_file import require_place, train_to_file
from pimae.reconstruction.learning.weights import shipped
from pimae.reconstruction.points.architecture import SEPARATOR
from pimae.reconstruction.points.checkpoints import Trained, load_trained
from pimae.reconstruction.points.models import Describer
from pimae.reconstruction.points.separator import Separator
from pimae.reconstruction.points.training.scenes import scene_task
from pimae.reconstruction.points.training.shapes import VOCABULARY, new_describer, shape_task
from pimae.reports.training import Outcome, report

_SHAPES = Recipe(6000, 128, 3e-3, 0.05)
_SCENES = Recipe(6500, 4, 3e-3, 0.03)


def train_shapes(
    out: Path, start: str | None, device: str, resume: bool, **recipe_changes: float | None
) -> Outcome | None:
    require_place(out, resume)
    recipe, where = _SHAPES.changed(**recipe_changes), choose_device(device)
    torch.manual_seed(recipe.seed)
    path = start and (shipped(Describer.kind) if start == "shipped" else Path(start))
    origin = load_trained(path, Describer.kind).model if path else None
    model = new_describer(origin)
    task = shape_task(model.to(where), recipe, Path(start).name if start else "random")
    header = Trained(model, VOCABULARY).header()
    return report(train_to_file(model, header, task, recipe, out, device=where, resume=resume), out)


def train_scenes(
    out: Path, device: str, resume: bool, **recipe_changes: float | None
) -> Outcome | None:
    require_place(out, resume)
    recipe, where = _SCENES.changed(**recipe_changes), choose_device(device)
    torch.manual_seed(recipe.seed)
    model = Separator(SEPARATOR).to(where)
    task, header = scene_task(model, recipe), Trained(model).header()
    return report(train_to_file(model, header, task, recipe, out, device=where, resume=resume), out)

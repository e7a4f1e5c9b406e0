"""Training the describer on generated shapes: to tell their families, and their hidden sides."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pimae.core.ranks import rank_and_count
from pimae.reconstruction.points.describing import in_sampling_order, patches_of
from pimae.reconstruction.points.grouping import Patches, gather
from pimae.reconstruction.points.models import Describer
from pimae.reconstruction.points.sampling import Placement
from pimae.reconstruction.training.loop import Task
from pimae.reconstruction.training.optimiser import Recipe
from pimae.reconstruction.training.point_data import in_epochs
from pimae.sim import families, solids
from pimae.sim.tracing import Solid
from pimae.sim.views import Sighting, any_pose, sighting

FAMILIES = 780
"""Training sees the generated families with lower numbers than this."""
_SHARE_OF_SOLIDS = 0.22
_FEWEST_SEEN = 40
_WHOLE_POINTS = 256
_MOST_VIEWS_HELD = 200_000
_USES_OF_A_VIEW = 4
_HIDDEN_SIDE_WEIGHT = 12.0


def labelled_sighting(label: int, rng: np.random.Generator) -> Sighting:
    """Labels count through the nine solids, and then through the generated families."""
    makers = list(solids.OBJECTS.values())
    while True:
        if label < len(makers):
            pieces, pose = makers[label](rng), any_pose(rng, 65 if rng.random() < 0.8 else 180)
        else:
            pieces, pose = families.member(label - len(makers), rng), any_pose(rng)
        if len((found := sighting(Solid(pieces), pose, rng)).seen) >= _FEWEST_SEEN:
            return found


class ShapeBatch(NamedTuple):
    seen: Tensor
    patches: Patches
    whole: Tensor
    labels: Tensor


class _Views:
    """Each is made when it is first asked for, and depends only on the seed and its number."""

    def __init__(self, model: Describer, count: int, seed: list[int]) -> None:
        self.model, self.seed, self.labels = model, seed, np.full(count, -1)
        self.points = np.empty((count, model.size.points + _WHOLE_POINTS, 3), np.float16)

    def _make(self, number: int) -> None:
        rng, count = np.random.default_rng([*self.seed, number]), self.model.size.points
        among = len(solids.OBJECTS) if rng.random() < _SHARE_OF_SOLIDS else self.model.size.labels
        self.labels[number] = label = int(rng.integers(among))
        seen, whole = labelled_sighting(label, rng)
        placement = Placement.of(seen)
        self.points[number, :count] = in_sampling_order(placement.to_unit(seen), count)
        self.points[number, count:] = placement.to_unit(np.resize(whole, (_WHOLE_POINTS, 3)))

    def batch(self, which: np.ndarray, rng: np.random.Generator) -> ShapeBatch:
        for number in which[self.labels[which] < 0]:
            self._make(number)
        size, device = self.model.size, self.model.device
        scale = rng.uniform(0.93, 1.07, (len(which), 1, 3))
        scale[..., 0] *= rng.choice([-1, 1], (len(which), 1))
        points = torch.from_numpy(self.points[which] * scale.astype(np.float32)).to(device)
        seen, whole = points[:, : size.points].contiguous(), points[:, size.points :]
        labels = torch.from_numpy(self.labels[which]).to(device)
        return ShapeBatch(seen, patches_of(seen, self.model), whole, labels)


def _gaps(points: Tensor, others: Tensor) -> Tensor:
    """From each point to the nearest other. Only that pair needs a gradient."""
    with torch.no_grad():
        lengths = others.square().sum(2)[:, None]
        ranks = torch.baddbmm(lengths, points, others.mT, alpha=-2)
        # numpy's is several times as fast on a CPU.
        nearest = (
            torch.from_numpy(ranks.float().numpy().argmin(2)) if ranks.is_cpu else ranks.argmin(2)
        )
    return ((points - gather(others, nearest)).square().sum(2) + 1e-8).sqrt()


class ShapeLoss(nn.Module):
    def __init__(self, model: Describer) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: ShapeBatch) -> Tensor:
        description, hidden = self.model(batch.patches)
        family = F.cross_entropy(self.model.family_logits(description), batch.labels)
        completed = torch.cat([hidden.float(), batch.seen[:, : batch.seen.shape[1] // 2]], 1)
        chamfer = (
            _gaps(hidden.float(), batch.whole).mean() + _gaps(batch.whole[:, ::2], completed).mean()
        )
        return family + _HIDDEN_SIDE_WEIGHT * chamfer


def shape_task(model: Describer, recipe: Recipe, start: str) -> Task:
    count = min(-(-recipe.steps * recipe.batch_size // _USES_OF_A_VIEW), _MOST_VIEWS_HELD)
    views, unseen = _Views(model, count, [recipe.seed, 0]), _Views(model, 256, [recipe.seed, 1])

    def draw(rng: np.random.Generator, size: int, progress: float) -> ShapeBatch:
        rank, ranks = rank_and_count()
        size = max(size, 2)  # for batch norm
        first = (round(progress * recipe.steps) * ranks + rank) * size
        return views.batch(in_epochs(count, first, size, recipe.seed), rng)

    validation = [unseen.batch(np.arange(min(count, 256)), np.random.default_rng(0))]
    return Task(ShapeLoss(model), draw, validation, {"start": start, "model": str(model.size)})

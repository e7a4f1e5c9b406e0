"""Training the describer on generated shapes: their families, hidden sides and parts."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pimae.core.ranks import rank_and_count
from pimae.reconstruction.learning.loop import Task
from pimae.reconstruction.learning.optimiser import Recipe
from pimae.reconstruction.points.architecture import DESCRIBER, Vocabulary
from pimae.reconstruction.points.descriptors import patches_of
from pimae.reconstruction.points.grouping import Patches, gather, sampling_order
from pimae.reconstruction.points.masking import chamfer_l2, hide
from pimae.reconstruction.points.models import Autoencoder, Describer, PointModel, Segmenter
from pimae.reconstruction.points.sampling import Placement
from pimae.reconstruction.points.training.data import in_epochs
from pimae.sim import families, solids
from pimae.sim.everyday import beaker, can, carton
from pimae.sim.lookalikes import lookalike
from pimae.sim.tracing import Maker, Piece, Solid, placed, turned
from pimae.sim.views import Sighting, any_pose, sighting

FAMILIES = 1950
"""Training sees the generated families with lower numbers than this."""
LOOKALIKES = 300
LABEL_COUNTS = len(solids.OBJECTS), FAMILIES, LOOKALIKES
"""Labels count through the nine solids, the families and the look-alikes, in that order."""
_SHARES_OF_VIEWS = 0.3, 0.54, 0.16
_FEWEST_SEEN = 40
_WHOLE_POINTS = 256
_MOST_VIEWS_HELD = 300_000
_USES_OF_A_VIEW = 6
_HIDDEN_SIDE_WEIGHT = 14.0
_UNKNOWN_WEIGHT = 3.0
_HIDDEN_PATCH_WEIGHT = 20.0
_SHARE_MASKED = 1 / 8
_SHARE_STRETCHED = 0.25
_EVERYDAY: dict[str, tuple[Maker, ...]] = {"box": (carton,), "cylinder": (can, beaker)}
"""A lab's own boxes and cylinders vary far more than the simulator's, and so get more views."""
_SHARE_EVERYDAY = 0.7
_SOLIDS_DRAWN = [*range(len(solids.OBJECTS)), *[*map([*solids.OBJECTS].index, _EVERYDAY)] * 2]
_PARTS_OF_PIECES = [
    [solids.PARTS.index(piece.part) for piece in make(np.random.default_rng(0))]
    for make in solids.OBJECTS.values()
]
VOCABULARY = Vocabulary(
    tuple(solids.OBJECTS), solids.PARTS, tuple(tuple(sorted({*own})) for own in _PARTS_OF_PIECES)
)
_WITH_PARTS = [number for number, own in enumerate(VOCABULARY.parts_of_class) if len(own) > 1]


def _sighting(
    make: Maker, rng: np.random.Generator, most_yaw_deg: float = 180, steep_share: float = 0.18
) -> Sighting:
    while True:
        steep = rng.random() < steep_share
        found = sighting(Solid(make(rng)), any_pose(rng, most_yaw_deg, steep), rng, steep)
        if len(found.seen) >= _FEWEST_SEEN:
            return found


def _solid(name: str, rng: np.random.Generator) -> list[Piece]:
    """Some are taller or flatter than the simulator's."""
    height = np.exp(rng.uniform(-0.35, 0.45)) if rng.random() < _SHARE_STRETCHED else 1
    pieces = solids.OBJECTS[name](rng)
    return pieces if pieces[0].form == "ball" else placed(pieces, np.diag([1, height, 1]))


def _everyday(name: str, rng: np.random.Generator) -> list[Piece]:
    """Some lean."""
    pieces = _EVERYDAY[name][rng.integers(len(_EVERYDAY[name]))](rng)
    return placed(pieces, turned(0, *rng.normal(0, 25, 2))) if rng.random() < 0.2 else pieces


def solid_sighting(number: int, rng: np.random.Generator) -> Sighting:
    if (name := [*solids.OBJECTS][number]) in _EVERYDAY and rng.random() < _SHARE_EVERYDAY:
        return _sighting(partial(_everyday, name), rng, steep_share=0.6)
    return _sighting(partial(_solid, name), rng, 65 if rng.random() < 0.8 else 180)


def family_sighting(number: int, rng: np.random.Generator) -> Sighting:
    return _sighting(partial(families.member, number), rng)


def lookalike_sighting(number: int, rng: np.random.Generator) -> Sighting:
    return _sighting(partial(lookalike, number), rng, 65 if rng.random() < 0.6 else 180)


class ShapeBatch(NamedTuple):
    seen: Tensor
    patches: Patches
    whole: Tensor
    labels: Tensor
    parts: Tensor
    """Of each seen point, for the solids that have several."""
    seed: int
    """Of the patches that are hidden."""


class _Views:
    """Each is made when it is first asked for, and depends only on the seed and its number."""

    def __init__(self, model: Describer, count: int, seed: list[int]) -> None:
        self.model, self.seed, self.labels = model, seed, np.full(count, -1)
        self.points = np.empty((count, model.size.points + _WHOLE_POINTS, 3), np.float16)
        self.parts = np.zeros((count, model.size.points), np.int8)

    def _make(self, number: int) -> None:
        rng, count = np.random.default_rng([*self.seed, number]), self.model.size.points
        stock = rng.choice(len(LABEL_COUNTS), p=_SHARES_OF_VIEWS)
        within = int(rng.integers(LABEL_COUNTS[stock]) if stock else rng.choice(_SOLIDS_DRAWN))
        self.labels[number] = sum(LABEL_COUNTS[:stock]) + within
        sight = (solid_sighting, family_sighting, lookalike_sighting)[stock]
        seen, whole, piece = sight(within, rng)
        placement = Placement.of(seen)
        order = sampling_order(unit := placement.to_unit(seen), count)
        self.points[number, :count] = unit[order]
        if self.labels[number] in _WITH_PARTS:
            self.parts[number] = np.take(_PARTS_OF_PIECES[within], piece[order])
        self.points[number, count:] = placement.to_unit(np.resize(whole, (_WHOLE_POINTS, 3)))

    def batch(self, which: np.ndarray, rng: np.random.Generator) -> ShapeBatch:
        for number in which[self.labels[which] < 0]:
            self._make(number)
        size, device = self.model.size, self.model.device
        scale = rng.uniform(0.93, 1.07, (len(which), 1, 3))
        scale[..., 0] *= rng.choice([-1, 1], (len(which), 1))
        turns = np.array([turned(*angles) for angles in rng.normal(0, 2.5, (len(which), 3))])
        points = self.points[which].astype(np.float32) @ (scale * turns).astype(np.float32)
        # Other centres cut a view into other patches each time that it is used.
        early = 3 * size.points // size.points_a_centre // 2
        order = np.argsort(np.arange(early) + rng.uniform(0, early / 2, early))
        parts = self.parts[which].astype(int)
        points[:, :early], parts[:, :early] = points[:, order], parts[:, order]
        seen, whole = torch.from_numpy(points).to(device).split([size.points, _WHOLE_POINTS], 1)
        labels, truth = (torch.from_numpy(each).to(device) for each in (self.labels[which], parts))
        patches = patches_of(seen, self.model)
        return ShapeBatch(seen, patches, whole, labels, truth, int(rng.integers(2**31)))


def _gaps(points: Tensor, others: Tensor) -> Tensor:
    """From each point to the nearest other. Only that pair needs a gradient."""
    with torch.no_grad(), torch.autocast(points.device.type, enabled=False):
        lengths = others.square().sum(2, keepdim=True)
        ranks = F.pad(-2 * points, (0, 1), value=1) @ torch.cat([others, lengths], 2).mT
        # numpy's is several times as fast on a CPU.
        nearest = torch.from_numpy(ranks.numpy().argmin(2)) if ranks.is_cpu else ranks.argmin(2)
    return ((points - gather(others, nearest)).square().sum(2) + 1e-8).sqrt()


class ShapeLoss(nn.Module):
    def __init__(self, model: Describer) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: ShapeBatch) -> Tensor:
        description, hidden = self.model(batch.patches)
        logits, solids = self.model.family_logits(description).float(), self.model.solids
        lead = logits[:, :solids].logsumexp(1) - logits[:, solids:].logsumexp(1)
        unknown = F.binary_cross_entropy_with_logits(lead, (batch.labels < solids).float())
        family = F.cross_entropy(logits, batch.labels) + _UNKNOWN_WEIGHT * unknown
        hidden, seen, whole = hidden[::2].float(), batch.seen[::2], batch.whole[::2]  # for speed
        completed = torch.cat([hidden, seen[:, : seen.shape[1] // 2]], 1)
        chamfer = _gaps(hidden, whole).mean() + _gaps(whole[:, ::2], completed).mean()
        total = family + _HIDDEN_SIDE_WEIGHT * chamfer
        return total + self._of_parts(batch) + _HIDDEN_PATCH_WEIGHT * self._of_masking(batch)

    def _of_parts(self, batch: ShapeBatch) -> Tensor:
        taken = torch.isin(batch.labels, batch.labels.new_tensor(_WITH_PARTS))
        # Every step needs two for its batch norms, and must reach the head's weights.
        few = bool(taken.sum() < 2)
        taken[:2] |= few
        patches = Patches(*(each[taken] for each in batch.patches))
        category = batch.labels[taken].clamp(max=self.model.solids - 1)
        scores = self.model.heads[Segmenter.kind](patches, batch.seen[taken, ::2], category)
        return (not few) * F.nll_loss(scores.flatten(0, 1), batch.parts[taken, ::2].flatten())

    def _of_masking(self, batch: ShapeBatch) -> Tensor:
        count = max(round(_SHARE_MASKED * len(batch.labels)), 1)
        patches = Patches(*(each[:count] for each in batch.patches))
        shown, hidden = hide(patches, np.random.default_rng(batch.seed))
        predicted = self.model.heads[Autoencoder.kind](shown, hidden.centres)
        return chamfer_l2(predicted.float(), hidden.offsets)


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


def new_describer(origin: PointModel | None) -> Describer:
    classes, parts = len(VOCABULARY.classes), len(VOCABULARY.parts)
    model = Describer(replace(DESCRIBER, labels=sum(LABEL_COUNTS), categories=classes, parts=parts))
    if origin:
        # Older weights know only the first of today's families, and have no further heads.
        families = torch.cat(
            [origin.get_parameter("families"), model.families[origin.size.labels :]]
        )
        model.load_state_dict(model.state_dict() | origin.state_dict() | {"families": families})
    return model

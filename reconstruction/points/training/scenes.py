"""Training the separator on generated heaps."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pimae.core.ranks import rank_and_count
from pimae.reconstruction.learning.loop import Task
from pimae.reconstruction.learning.optimiser import Recipe
from pimae.reconstruction.points.perspective import Perspective
from pimae.reconstruction.points.scene_graph import NEIGHBOURS, SceneCues, SceneGraph
from pimae.reconstruction.points.separator import DRAFT_NEIGHBOURS, Separator
from pimae.reconstruction.points.training.shapes import FAMILIES
from pimae.sim.heaps import heap
from pimae.sim.range_sensors import LabelledCloud, sensed

_USES_OF_A_SCENE = 5
_SCENES_HELD = 400
_POINTS_A_SCENE = 600
_FEWEST_POINTS = 200


class Lesson(NamedTuple):
    """The truth about a scene."""

    object_share: np.ndarray
    """Of each patch's points."""
    draft: np.ndarray
    votes: np.ndarray
    radii: np.ndarray
    """Of each patch's object, in steps."""
    first: np.ndarray
    column: np.ndarray
    bonds: np.ndarray
    """For those pairs, the chance that a point of each is of the same object."""
    candidates: np.ndarray
    point_cues: np.ndarray
    rightful: np.ndarray
    """For some points, which of the candidates, and of none, would give the right object."""


def generated_cloud(rng: np.random.Generator) -> LabelledCloud:
    """Some are not in their scanner's coordinates."""
    while len((cloud := sensed(heap(rng, FAMILIES), rng)).xyz) < _FEWEST_POINTS:
        pass
    return cloud._replace(xyz=cloud.xyz - cloud.xyz.mean(0)) if rng.random() < 0.07 else cloud


def _lesson(
    graph: SceneGraph, partners: np.ndarray, owner: np.ndarray, rng: np.random.Generator
) -> Lesson:
    """`owner` is 0 for the background."""
    patches, kept = graph.patches, graph.patch_of >= 0
    xyz, own, owner = graph.perspective.xyz[kept], graph.patch_of[kept], owner[kept]
    kinds = max(owner.max() + 1, 2)
    counts = np.bincount(own * kinds + owner, minlength=len(patches) * kinds).reshape(-1, kinds)
    main, in_objects = counts.argmax(1), counts[:, 1:].sum(1)
    shares = counts[:, 1:] / np.maximum(in_objects, 1)[:, None]
    weights = counts[:, 1:] / np.maximum(counts[:, 1:].sum(0), 1)
    votes = (shares @ weights.T @ patches.centres - patches.centres) / patches.steps[:, None]
    radii = np.sqrt(shares @ weights.T @ (votes**2).sum(1))
    first, column = np.nonzero(
        (main[:, None] > 0) & (main[partners] > 0) & (partners != partners[:, :1])
    )
    bonds = (shares @ shares.T)[first, partners[first, column]]
    near = main[graph.near_patches()]
    asked = np.flatnonzero(near.any(1)[own])
    # Borders matter most.
    chance = np.where((near[:, :5] != near[:, :1]).any(1)[own[asked]], 1, 0.2)
    asked = asked[(rng.random(len(asked)) / chance).argsort()[:_POINTS_A_SCENE]]
    candidates, cues = graph.point_cues(xyz[asked], own[asked])
    rightful = np.pad(main[candidates], ((0, 0), (0, 1))) == owner[asked, None]
    is_fair = rightful.any(1)
    points = candidates[is_fair], cues[is_fair], rightful[is_fair]
    mixes = counts / patches.counts[:, None]
    alike = (mixes[:, None] * mixes[partners[:, :DRAFT_NEIGHBOURS]]).sum(2)
    object_share = in_objects / patches.counts
    return Lesson(
        object_share, np.c_[alike, object_share], votes, radii, first, column, bonds, *points
    )


@lru_cache(_SCENES_HELD + 100)
def _scene(*seed: int) -> tuple[SceneCues, Lesson]:
    xyz, owner = generated_cloud(rng := np.random.default_rng([*seed, *b"heap"]))
    graph = SceneGraph.of(perspective := Perspective.of(xyz))
    owners = np.zeros(len(perspective.xyz) + 1, int)
    owners[perspective.representative[::-1]] = owner[::-1] + 1
    cues = graph.cues()
    return cues, _lesson(graph, cues.partners, owners[:-1], rng)


def _mean(losses: Tensor, usual_count: float) -> Tensor:
    """Halfway between counting each scene alike and each item alike."""
    return losses.sum() / (usual_count * (len(losses) + usual_count / 4)) ** 0.5


class SceneLoss(nn.Module):
    def __init__(self, model: Separator) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: list[tuple[SceneCues, Lesson]]) -> Tensor:
        model, losses = self.model, []
        scenes = [model.on_device(cues) for cues, _ in batch]
        for scene, parted, (_, truth) in zip(scenes, model(scenes), batch, strict=True):
            truth, odds_loss = model.on_device(truth), F.binary_cross_entropy_with_logits
            is_object = odds_loss(parted.is_object, truth.object_share, reduction="none")
            draft = odds_loss(parted.draft, truth.draft, reduction="none")
            misses = (parted.votes - truth.votes).norm(dim=1) / (truth.radii + 3)
            bonds = model.bonds(scene, parted, truth.first, truth.column)
            bonds = odds_loss(bonds, truth.bonds, reduction="none")
            memberships = model.memberships(parted, truth.candidates, truth.point_cues)
            strayed = -memberships.masked_fill(~truth.rightful, -1e4).logsumexp(1)
            losses.append(
                2 * _mean(is_object, 300)
                + _mean(draft[:, :-1].mean(1) + draft[:, -1] / 2, 300)
                + 0.4 * _mean(misses[truth.object_share > 0.5], 150)
                + 2 * _mean(bonds * (1 + (truth.column < NEIGHBOURS)), 4000)
                + _mean(strayed, _POINTS_A_SCENE)
            )
        return torch.stack(losses).mean()


def scene_task(model: Separator, recipe: Recipe) -> Task:
    def draw(
        rng: np.random.Generator, size: int, progress: float
    ) -> list[tuple[SceneCues, Lesson]]:
        """From among the latest scenes, as making one takes longer than learning from it."""
        newest = int(progress * recipe.steps * size / _USES_OF_A_SCENE)
        numbers = newest + rng.integers(min(_SCENES_HELD, 4 * size + newest), size=size)
        return [_scene(recipe.seed, rank_and_count()[0] + 1, int(number)) for number in numbers]

    validation = [[_scene(recipe.seed, 0, n) for n in range(min(32, recipe.steps))]]
    return Task(SceneLoss(model), draw, validation, {"model": str(model.size)})

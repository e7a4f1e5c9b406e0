"""Point-MAE's backbone on a whole scene, with the heads that part it into objects."""

from collections.abc import Sequence
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor, nn
from torch.nn import functional as F

from pimae.reconstruction.learning.transformer import attend_to_all
from pimae.reconstruction.points.architecture import PointArchitecture
from pimae.reconstruction.points.models import PointModel
from pimae.reconstruction.points.scene_graph import (
    NEIGHBOURS,
    PAIR_CUES,
    PATCH_CUES,
    POINT_CUES,
    SceneCues,
)

_NEAR, _FAR, _ALL = range(3)
_REACHES = _NEAR, _NEAR, _FAR, _NEAR, _ALL, _FAR, _NEAR
"""Whom a patch attends to, from block to block."""
_BLOCKS_BEFORE_THE_DRAFT = 3
DRAFT_NEIGHBOURS = 8
_SURE = 1.5
"""Log odds."""
_GROUP_CUES = 13
_PAIR_WIDTH, _POINT_WIDTH = 48, 24
_VOTE_STEPS = 10.0


class Parted(NamedTuple):
    """For each patch of a scene."""

    tokens: Tensor
    is_object: Tensor
    """Log odds."""
    votes: Tensor
    """From its centre to its object's, in steps."""
    draft: Tensor
    """Early log odds: that it is one with each of its nearest partners, and last, `is_object`."""
    groups: Tensor
    """(2, patches): the draft's firm pieces, and its clusters of what touches."""


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(True), nn.Linear(hidden, outputs))


def _attend_to_partners(partners: Tensor, relations: Tensor, qkv: Tensor) -> Tensor:
    """`relations` (patches, partners, head width) say how each pair lies, as a key and a value.

    The heads pool their keys, so that only one for each partner has to be fetched.
    """
    (query, key, value), heads = qkv[0].unbind(1), qkv.shape[3]
    keys = key.mean(1).index_select(0, partners.flatten()).view_as(relations) + relations
    weights = (query @ keys.mT * query.shape[-1] ** -0.5).softmax(-1)
    rows = heads * partners[:, None] + torch.arange(heads, device=qkv.device)[:, None]
    values = value.flatten(0, 1).index_select(0, rows.flatten()).view(*rows.shape, -1)
    return ((weights[..., None] * values).sum(2) + weights @ relations)[None]


def _components(partners: Tensor, joined: Tensor) -> Tensor:
    first, column = joined.cpu().numpy().nonzero()
    pairs = first, partners.cpu().numpy()[first, column]
    graph = coo_array((np.ones(len(first)), pairs), (len(partners),) * 2)
    return torch.from_numpy(connected_components(graph, directed=False)[1]).to(partners)


def _group_cues(scene: SceneCues, tokens: Tensor, groups: Tensor) -> Tensor:
    """The mean token of each patch's group, the group's size, and where in it the patch lies."""
    weights = F.one_hot(groups).T * scene.counts
    totals, centres = weights.sum(1, keepdim=True), scene.centres
    low, high = (
        centres.scatter_reduce(0, groups[:, None].expand(-1, 4), centres, end, include_self=False)[
            groups
        ]
        for end in ("amin", "amax")
    )
    offsets = (weights / totals @ centres)[groups] - centres
    lengths = torch.cat([offsets[:, :3], centres - low, high - centres, low[:, 3:]], 1).asinh() / 2
    means = (weights / totals @ tokens).index_select(0, groups)
    return torch.cat([means, lengths, totals[groups].log() / 2 - 3], 1)


class Separator(PointModel):
    kind = "separator"

    def __init__(self, size: PointArchitecture) -> None:
        super().__init__(size)
        self.cues = _mlp(PATCH_CUES + size.head_width, 2 * size.width, size.width)
        self.relations = nn.ModuleList(
            _mlp(PAIR_CUES, width, size.head_width) for width in (_PAIR_WIDTH, _PAIR_WIDTH // 2)
        )
        self.draft_norm = nn.LayerNorm(size.width)
        self.draft_ends = nn.Linear(size.width, 3 * size.head_width + 1)
        self.draft_bond = _mlp(2 * size.head_width, _PAIR_WIDTH // 2, 1)
        self.groups = _mlp(2 * (size.width + _GROUP_CUES), 2 * size.width, size.width)
        self.output = _mlp(size.width, size.width, 4)
        self.ends = nn.Linear(size.width, 3 * _PAIR_WIDTH)
        self.between = nn.Linear(PAIR_CUES + 5, _PAIR_WIDTH)
        self.bond = nn.Sequential(nn.ReLU(True), _mlp(_PAIR_WIDTH, _PAIR_WIDTH // 2, 1))
        self.host, self.guest = (nn.Linear(n, _POINT_WIDTH) for n in (size.width, POINT_CUES))
        self.fit = nn.Sequential(nn.ReLU(True), _mlp(_POINT_WIDTH, _POINT_WIDTH, 1))

    def on_device(self, arrays: Any) -> Any:
        """A named tuple of arrays, as one of tensors."""
        singles = (each.astype(np.float32) if each.dtype == float else each for each in arrays)
        return type(arrays)(*(torch.from_numpy(each).to(self.device) for each in singles))

    def forward(self, scenes: Sequence[SceneCues]) -> list[Parted]:
        shapes = self.backbone.embed(torch.cat([scene.offsets for scene in scenes])[None])[0]
        return [*map(self._parted, scenes, shapes.split([len(scene.places) for scene in scenes]))]

    def _parted(self, scene: SceneCues, shapes: Tensor) -> Parted:
        backbone, halves = self.backbone, scene.pairs.split(NEIGHBOURS, 1)
        relations = [embed(pairs) for embed, pairs in zip(self.relations, halves, strict=True)]
        near, far = zip(scene.partners.split(NEIGHBOURS, 1), relations, strict=True)
        ways = [*(partial(_attend_to_partners, *each) for each in (near, far)), attend_to_all]
        cues = self.cues(torch.cat([scene.patches, relations[_NEAR].mean(1)], 1))
        tokens = (shapes + cues + backbone.position(scene.places))[None]
        for number, (block, reach) in enumerate(zip(backbone.stack.blocks, cycle(_REACHES))):
            if number == _BLOCKS_BEFORE_THE_DRAFT:
                early = self.draft_norm(tokens[0])
                draft, groups = self._draft(scene, early, relations[_NEAR])
                pooled = [_group_cues(scene, early, each) for each in groups]
                tokens = tokens + self.groups(torch.cat(pooled, 1))
            tokens = block(tokens, ways[reach])
        output = self.output(tokens := backbone.norm(tokens)[0]).float()
        return Parted(tokens, output[:, 0], _VOTE_STEPS * output[:, 1:], draft, groups)

    def _draft(self, scene: SceneCues, tokens: Tensor, relations: Tensor) -> tuple[Tensor, Tensor]:
        """A first cut, so that the later blocks can reason about whole pieces."""
        own, others, alike, is_object = self.draft_ends(tokens).split(self.size.head_width, 1)
        near = scene.partners[:, :DRAFT_NEIGHBOURS]
        ends = own[:, None] + F.embedding(near, others) + relations[:, :DRAFT_NEIGHBOURS]
        unlike = (alike[:, None] - F.embedding(near, alike)).abs()
        bonds, taken = self.draft_bond(torch.cat([ends, unlike], 2))[..., 0], is_object[:, 0] > 0
        agree = taken[:, None] == taken[scene.partners[:, :NEIGHBOURS]]
        links = (bonds > _SURE) & agree[:, :DRAFT_NEIGHBOURS], scene.touching & agree
        groups = torch.stack([_components(scene.partners, joined) for joined in links])
        return torch.cat([bonds, is_object], 1).float(), groups

    def bonds(self, scene: SceneCues, parted: Parted, first: Tensor, column: Tensor) -> Tensor:
        """Log odds that the patches `first` and their partners in `column` are of one object."""
        second, votes = scene.partners[first, column], parted.votes.detach()
        apart = scene.apart[first, column]
        miss, length = (apart + votes[second] - votes[first]).norm(dim=1), apart.norm(dim=1)
        reach = votes[first].norm(dim=1) + votes[second].norm(dim=1)
        agreement = torch.stack([miss.log1p() - 1.5, miss / (length + 1), miss / (reach + 1)], 1)
        own, others, alike = self.ends(parted.tokens).chunk(3, 1)
        unlike = (alike.index_select(0, first) - alike.index_select(0, second)).abs()
        together = (parted.groups[:, first] == parted.groups[:, second]).T
        cues = torch.cat([scene.pairs[first, column], agreement.clamp(max=4), together], 1)
        ends = own.index_select(0, first) + others.index_select(0, second)
        return self.bond(self.between(cues) + ends + unlike)[:, 0].float()

    def memberships(self, parted: Parted, candidates: Tensor, cues: Tensor) -> Tensor:
        """Log probabilities that points belong with each candidate patch, and last, with none."""
        hosts = F.embedding(candidates, self.host(parted.tokens))
        return F.pad(self.fit(hosts + self.guest(cues))[..., 0].float(), (0, 1)).log_softmax(1)

"""Point-MAE's backbone and its heads (Pang et al., 2022)."""

import copy
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pimae.reconstruction.learning.transformer import Stack
from pimae.reconstruction.points.architecture import PointArchitecture
from pimae.reconstruction.points.grouping import Patches

_DROP_PATH = 0.1
_DESCRIPTION_WIDTH = 96
_HIDDEN_POINTS_A_PATCH = 8


def _stack(size: PointArchitecture, depth: int) -> Stack:
    mlp_ratio, drop_path = (2, 0.0) if size.lean else (4, _DROP_PATH)
    return Stack(size.width, depth, size.width // size.head_width, mlp_ratio, drop_path)


def _attend_among_few(qkv: Tensor) -> Tensor:
    """For a few dozen tokens in bf16, the fused kernel's gradient takes ten times as long."""
    query, key, value = qkv.permute(2, 0, 3, 1, 4)
    return ((query @ key.mT * key.shape[-1] ** -0.5).softmax(-1) @ value).transpose(1, 2)


def _position_embedding(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(3, 128), nn.GELU(), nn.Linear(128, width))


def _token(width: int) -> nn.Parameter:
    return nn.Parameter(0.02 * torch.randn(width))


def _greatest(features: Tensor) -> Tensor:
    """(batch, patches, points, width) -> (batch, patches, 1, width), faster than amax."""
    return F.max_pool2d(features.permute(0, 3, 1, 2), (1, features.shape[2])).permute(0, 2, 3, 1)


class Dense(nn.Module):
    """Linear, batch norm and activation, over the last axis."""

    def __init__(self, inputs: int, outputs: int, slope: float = 0, bias: bool = True) -> None:
        super().__init__()
        self.linear, self.norm = nn.Linear(inputs, outputs, bias), nn.BatchNorm1d(outputs)
        self.activation = nn.LeakyReLU(slope, inplace=True)

    def forward(self, *parts: Tensor) -> Tensor:
        """As if `parts` were broadcast and joined, but a shared part is multiplied only once."""
        weights = self.linear.weight.split([part.shape[-1] for part in parts], 1)
        total = F.linear(parts[0], weights[0], self.linear.bias)
        for part, weight in zip(parts[1:], weights[1:], strict=True):
            total = total + F.linear(part, weight)
        return self.activation(self.norm(total.flatten(0, -2))).unflatten(0, total.shape[:-1])


class PatchEmbedder(nn.Module):
    """A small PointNet: offsets (batch, patches, points, 3) -> tokens (batch, patches, width)."""

    def __init__(self, size: PointArchitecture) -> None:
        super().__init__()
        unit = size.embedder_width
        self.first = nn.Sequential(Dense(3, unit), nn.Linear(unit, 2 * unit))
        self.second = nn.ModuleList([Dense(4 * unit, 4 * unit), nn.Linear(4 * unit, size.width)])

    def forward(self, offsets: Tensor) -> Tensor:
        own, (mix, widen) = self.first(offsets), self.second
        return _greatest(widen(mix(_greatest(own), own))).squeeze(2)


class Backbone(nn.Module):
    def __init__(self, size: PointArchitecture) -> None:
        super().__init__()
        self.embed, self.position = PatchEmbedder(size), _position_embedding(size.width)
        self.stack, self.norm = _stack(size, size.depth), nn.LayerNorm(size.width)
        self.attends = [_attend_among_few] * size.depth if size.lean else None

    def forward(self, patches: Patches) -> Tensor:
        tokens, position = self.embed(patches.offsets), self.position(patches.centres)
        return self.norm(self.stack(tokens, position, self.attends))


class PointModel(nn.Module):
    kind: str
    backbone: Backbone

    def __init__(self, size: PointArchitecture, borrowed: Backbone | None = None) -> None:
        super().__init__()
        self.size = size
        if borrowed:
            vars(self)["backbone"] = borrowed  # unregistered, so only its owner trains and saves it
        else:
            self.backbone = Backbone(size)

    @property
    def device(self) -> torch.device:
        return self.backbone.norm.weight.device


class Autoencoder(PointModel):
    kind = "pretrained"

    def __init__(self, size: PointArchitecture, borrowed: Backbone | None = None) -> None:
        super().__init__(size, borrowed)
        self.mask_token, self.position = _token(size.width), _position_embedding(size.width)
        self.decoder, self.norm = _stack(size, size.decoder_depth), nn.LayerNorm(size.width)
        self.output = nn.Linear(size.width, 3 * size.points_a_patch)

    def forward(self, shown: Patches, hidden_centres: Tensor) -> Tensor:
        """Offsets (batch, hidden, points, 3) of the patches about the centres that it is told."""
        blanks = self.mask_token.expand(*hidden_centres.shape[:2], -1)
        decoded = self.decoder(
            torch.cat([self.backbone(shown), blanks], 1),
            self.position(torch.cat([shown.centres, hidden_centres], 1)),
        )
        return self.output(self.norm(decoded[:, shown.centres.shape[1] :])).unflatten(-1, (-1, 3))


class Classifier(PointModel):
    kind = "classifier"

    def __init__(self, size: PointArchitecture) -> None:
        super().__init__(size)
        self.class_token, self.class_position = _token(size.width), _token(size.width)
        self.head = nn.Sequential(
            Dense(2 * size.width, 256),
            nn.Dropout(0.5),
            Dense(256, 256),
            nn.Dropout(0.5),
            nn.Linear(256, size.labels),
        )

    def forward(self, patches: Patches) -> Tensor:
        backbone, batch = self.backbone, len(patches.centres)
        tokens = torch.cat(
            [self.class_token.expand(batch, 1, -1), backbone.embed(patches.offsets)], 1
        )
        position = torch.cat(
            [self.class_position.expand(batch, 1, -1), backbone.position(patches.centres)], 1
        )
        tokens = backbone.norm(backbone.stack(tokens, position))
        return self.head(torch.cat([tokens[:, 0], tokens[:, 1:].amax(1)], 1))


def _interpolated(tokens: Tensor, centres: Tensor, points: Tensor) -> Tensor:
    """At each point, its three nearest centres' tokens, weighted by inverse squared distance."""
    gaps = torch.cdist(points, centres, compute_mode="donot_use_mm_for_euclid_dist")
    least, near = gaps.topk(3, largest=False)
    weight = F.normalize(1 / (least.square() + 1e-8), p=1, dim=2)
    return torch.zeros_like(gaps).scatter(2, near, weight) @ tokens  # faster than gathering


class Segmenter(PointModel):
    kind = "segmenter"

    def __init__(self, size: PointArchitecture, borrowed: Backbone | None = None) -> None:
        super().__init__(size, borrowed)
        unit = size.labeller_width
        between = size.width * unit // 64
        self.category = Dense(size.categories, 64, slope=0.2, bias=False)
        self.spread = nn.ModuleList([Dense(3 + 3 * size.width, between), Dense(between, 4 * unit)])
        self.head = nn.Sequential(
            Dense(4 * unit + 6 * size.width + 64, 2 * unit),
            nn.Dropout(0.5),
            Dense(2 * unit, unit),
            nn.Linear(unit, size.labels),
        )

    def forward(self, patches: Patches, points: Tensor, category: Tensor) -> Tensor:
        """Log probabilities (batch, points, parts), from the stack's three thirds."""
        backbone = self.backbone
        layers = list(
            backbone.stack.layers(
                backbone.embed(patches.offsets), backbone.position(patches.centres)
            )
        )
        tokens = torch.cat(
            [backbone.norm(layers[len(layers) * third // 3 - 1]) for third in (1, 2, 3)], 2
        )
        named = self.category(F.one_hot(category, self.size.categories).to(tokens.dtype))
        whole = torch.cat([tokens.amax(1), tokens.mean(1), named], 1)[:, None]
        local = self.spread[0](points, _interpolated(tokens, patches.centres, points))
        return self.head[1:](self.head[0](self.spread[1](local), whole)).log_softmax(2)


class Describer(PointModel):
    """From one side of any object: a vector for its shape, and points on its hidden side.

    If its size has `parts`, a segmenter and an autoencoder are further `heads` on its backbone.
    """

    kind = "describer"
    solids = 9
    """The first families are the simulator's solids."""
    sharpness = 16.0
    """Times the cosine of two descriptions, it gives the log odds that they are of one family."""

    def __init__(self, size: PointArchitecture) -> None:
        super().__init__(size)
        with torch.no_grad():  # bends within the unit ball save a short training many steps
            for parameter in next(self.backbone.position.children()).parameters():
                parameter.mul_(4)
        self.describe = nn.Sequential(
            Dense(2 * size.width, 256),
            nn.Linear(256, _DESCRIPTION_WIDTH, bias=False),
            nn.BatchNorm1d(_DESCRIPTION_WIDTH, affine=False),
        )
        self.families = nn.Parameter(0.03 * torch.randn(size.labels, _DESCRIPTION_WIDTH))
        self.behind = nn.Sequential(nn.Linear(size.width, 2 * size.width), nn.GELU())
        self.output = nn.Linear(2 * size.width, 3 * _HIDDEN_POINTS_A_PATCH)
        self.heads = nn.ModuleDict()
        for head, labels in ((Segmenter, size.parts), (Autoencoder, 0)) if size.parts else ():
            self.heads[head.kind] = head(replace(size, labels=labels, parts=0), self.backbone)

    def forward(self, patches: Patches) -> tuple[Tensor, Tensor]:
        """Descriptions (batch, width) of length 1, and points (batch, n, 3)."""
        tokens = self.backbone(patches)
        description = self.describe(torch.cat([tokens.amax(1), tokens.mean(1)], 1))
        offsets = self.output(self.behind(tokens)).unflatten(-1, (-1, 3)) / 2
        return F.normalize(description), (patches.centres[:, :, None] + offsets).flatten(1, 2)

    def head(self, kind: str) -> PointModel:
        """One of `heads`, as a model of its own."""
        head = copy.deepcopy(self.heads[kind])
        assert isinstance(head, PointModel)
        head.backbone = head.backbone  # which registers it
        return head

    def family_logits(self, description: Tensor) -> Tensor:
        return self.sharpness * description @ F.normalize(self.families).T

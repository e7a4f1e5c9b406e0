"""Point-MAE's backbone and its three heads (Pang et al., 2022)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pimae.reconstruction.points.grouping import POINTS_A_PATCH, Patches, gather, nearest
from pimae.reconstruction.transformer import Stack

_HEAD_WIDTH = 64


@dataclass(frozen=True)
class PointArchitecture:
    width: int = 384
    depth: int = 12
    decoder_depth: int = 4
    labels: int = 0
    """Classes or parts to tell apart."""
    categories: int = 0
    """Kinds of object that the segmenter can be told of."""

    def stack(self, depth: int) -> Stack:
        return Stack(self.width, depth, self.width // _HEAD_WIDTH)


class Dense(nn.Module):
    """Linear, batch norm and activation, over the last axis."""

    def __init__(self, inputs: int, outputs: int, slope: float = 0, bias: bool = True) -> None:
        super().__init__()
        self.linear, self.norm = nn.Linear(inputs, outputs, bias), nn.BatchNorm1d(outputs)
        self.activation = nn.LeakyReLU(slope)

    def forward(self, features: Tensor) -> Tensor:
        flat = self.norm(self.linear(features.flatten(0, -2)))
        return self.activation(flat).unflatten(0, features.shape[:-1])


def _position_embedding(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(3, 128), nn.GELU(), nn.Linear(128, width))


class PatchEmbedder(nn.Module):
    """A small PointNet: offsets (..., points, 3) -> a token (..., width)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Sequential(Dense(3, 128), nn.Linear(128, 256))
        self.second = nn.Sequential(Dense(512, 512), nn.Linear(512, width))

    def forward(self, offsets: Tensor) -> Tensor:
        own = self.first(offsets)
        return self.second(torch.cat([own.amax(-2, keepdim=True).expand_as(own), own], -1)).amax(-2)


class Backbone(nn.Module):
    def __init__(self, size: PointArchitecture) -> None:
        super().__init__()
        self.embed, self.position = PatchEmbedder(size.width), _position_embedding(size.width)
        self.stack, self.norm = size.stack(size.depth), nn.LayerNorm(size.width)

    def forward(self, patches: Patches) -> Tensor:
        return self.norm(self.stack(self.embed(patches.offsets), self.position(patches.centres)))


class Autoencoder(nn.Module):
    """Predicts hidden patches' points. It is told their centres, so this is not completion."""

    kind = "pretrained"

    def __init__(self, size: PointArchitecture) -> None:
        super().__init__()
        self.backbone, self.mask_token = Backbone(size), nn.Parameter(torch.zeros(size.width))
        self.position, self.decoder = (
            _position_embedding(size.width),
            size.stack(size.decoder_depth),
        )
        self.norm, self.output = nn.LayerNorm(size.width), nn.Linear(size.width, 3 * POINTS_A_PATCH)

    def forward(self, patches: Patches, hidden: Tensor) -> Tensor:
        """`hidden` (batch, patches) hides equally many of each cloud. Returns their offsets."""
        order = hidden.int().argsort(dim=1, stable=True)
        shown = order[:, : int((~hidden[0]).sum())]
        encoded = self.backbone(Patches(*(gather(part, shown) for part in patches)))
        blanks = self.mask_token.expand(len(order), order.shape[1] - shown.shape[1], -1)
        decoded = self.decoder(
            torch.cat([encoded, blanks], 1), self.position(gather(patches.centres, order))
        )
        return self.output(self.norm(decoded[:, shown.shape[1] :])).unflatten(-1, (-1, 3))


class Classifier(nn.Module):
    kind = "classifier"

    def __init__(self, size: PointArchitecture) -> None:
        super().__init__()
        self.backbone = Backbone(size)
        self.class_token, self.class_position = (
            nn.Parameter(torch.zeros(size.width)) for _ in range(2)
        )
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


class Segmenter(nn.Module):
    kind = "segmenter"

    def __init__(self, size: PointArchitecture) -> None:
        super().__init__()
        self.backbone, self.categories = Backbone(size), size.categories
        self.category = Dense(size.categories, 64, slope=0.2, bias=False)
        self.spread = nn.Sequential(
            Dense(3 + 3 * size.width, 4 * size.width), Dense(4 * size.width, 1024)
        )
        self.head = nn.Sequential(
            Dense(1024 + 6 * size.width + 64, 512),
            nn.Dropout(0.5),
            Dense(512, 256),
            nn.Linear(256, size.labels),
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
        named = self.category(nn.functional.one_hot(category, self.categories).to(tokens.dtype))
        whole = torch.cat([tokens.amax(1), tokens.mean(1), named], 1)[:, None].expand(
            -1, points.shape[1], -1
        )
        near = nearest(patches.centres, points, 3)
        weight = 1 / (
            (gather(patches.centres, near) - points[:, :, None]).square().sum(3, keepdim=True)
            + 1e-8
        )
        local = (gather(tokens, near) * weight).sum(2) / weight.sum(2)
        return self.head(
            torch.cat([self.spread(torch.cat([points, local], 2)), whole], 2)
        ).log_softmax(2)

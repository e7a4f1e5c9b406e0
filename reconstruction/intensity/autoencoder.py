"""PI-MAE: patch encoder, encoder, decoder and head, in the paper's order."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pimae.reconstruction.learning.transformer import Stack
from pimae.reconstruction.learning.window_attention import WindowAttention


@dataclass(frozen=True)
class Architecture:
    patch_px: int = 8
    window_patches: int = 8
    encoder_width: int = 128
    encoder_depth: int = 2
    decoder_width: int = 128
    decoder_depth: int = 2
    heads: int = 4
    mlp_ratio: int = 2
    head_width: int = 32
    """Channels of the convolutional head; 0 gives a plain MAE's linear output."""
    activation: Literal["silu", "relu"] = "silu"
    """The head's. Shrinking noise is learned far sooner with ReLU's sharp knee."""
    seeks_likeness: bool = False
    """Whether attention begins its training by looking for similar patches."""
    output_gain: float = 1.0
    """Below 1, the optimiser's steps disturb the outputs less."""


class PatchEncoder(nn.Module):
    """Embeds the patches that the scan pattern touched, and no others."""

    def __init__(self, channels: int, patch_px: int, width: int) -> None:
        super().__init__()
        self.patch_px = patch_px
        self.embed = nn.Linear((channels + 1) * patch_px**2, width)

    def forward(self, measured: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Returns tokens (visible patches, width) and visible (batch, rows, columns)."""
        # The mask is a channel of its own: it tells a dark pixel from an unscanned one.
        pixels = torch.cat([measured * mask, mask], 1)
        patches = F.pixel_unshuffle(pixels, self.patch_px).permute(0, 2, 3, 1)
        visible = F.max_pool2d(mask, self.patch_px)[:, 0] > 0
        return self.embed(patches[visible]), visible


class Residual(nn.Module):
    def __init__(self, width: int, activation: str = "silu") -> None:
        super().__init__()
        self.activation = {"silu": F.silu, "relu": F.relu}[activation]
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.activation(self.first(features), not self.training)
        return self.second(hidden).add_(features)


def entrance(channels: int, width: int) -> nn.Conv2d:
    """The first convolutions, from pixels to the head's finest features."""
    return nn.Conv2d(channels, width, 4, 2, 1)


class ConvolutionalHead(nn.Module):
    """Gives the decoder its queries, and turns its tokens into pixels without patch seams.

    It works on 2x2 pixels at the finest, where convolutions run far faster than on single ones.
    """

    def __init__(self, channels: int, outputs: int, size: Architecture) -> None:
        super().__init__()
        fine, coarse, self.step = size.head_width, 2 * size.head_width, size.patch_px // 4
        block = partial(Residual, activation=size.activation)
        self.fine_in = nn.Sequential(entrance(channels, fine), block(fine))
        self.coarse_in = nn.Sequential(nn.Conv2d(fine, coarse, 4, 2, 1), block(coarse))
        self.to_queries = nn.Conv2d(coarse, size.decoder_width, self.step, self.step)
        self.from_tokens = nn.Conv2d(size.decoder_width, coarse * self.step**2, 1)
        self.coarse_out = nn.Sequential(
            block(coarse), block(coarse), nn.Conv2d(coarse, 4 * fine, 1), nn.PixelShuffle(2)
        )
        self.fine_out = nn.Sequential(block(fine), block(fine))
        self.output = nn.Conv2d(fine, 4 * outputs, 3, padding=1)
        nn.init.zeros_(self.output.weight)

    def forward(
        self, pixels: Tensor, hint: Tensor | None, transform: Callable[[Tensor], Tensor]
    ) -> Tensor:
        """`transform` maps queries (batch, rows, columns, width) to decoded tokens."""
        fine = self.fine_in[0](pixels)
        if hint is not None:  # which may have been padded to larger patches
            fine = fine + hint[:, :, : fine.shape[2], : fine.shape[3]]
        fine = self.fine_in[1](fine)
        coarse = self.coarse_in(fine)
        tokens = transform(self.to_queries(coarse).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        coarse = coarse + F.pixel_shuffle(self.from_tokens(tokens), self.step)
        return self.fine_out(fine + self.coarse_out(coarse))


class PiMae(nn.Module):
    """A masked autoencoder whose mask is the scan pattern. It never draws one itself."""

    def __init__(
        self, size: Architecture, measured_channels: int, context_channels: int, outputs: int
    ) -> None:
        super().__init__()
        self.size = size
        if size.encoder_depth:
            self.patch_encoder = PatchEncoder(measured_channels, size.patch_px, size.encoder_width)
            self.encoder_windows, self.encoder = self._stack(size.encoder_width, size.encoder_depth)
            self.to_decoder = nn.Sequential(
                nn.LayerNorm(size.encoder_width), nn.Linear(size.encoder_width, size.decoder_width)
            )
            self.mask_token = nn.Parameter(torch.zeros(size.decoder_width))
            self.decoder_windows, self.decoder = self._stack(size.decoder_width, size.decoder_depth)
        if size.head_width:
            self.head = ConvolutionalHead(measured_channels + context_channels + 1, outputs, size)
        else:
            side = size.window_patches
            self.position = nn.Parameter(0.2 * torch.randn(side, side, size.decoder_width))
            self.output = nn.Linear(size.decoder_width, outputs * size.patch_px**2)

    def _stack(self, width: int, depth: int) -> tuple[WindowAttention, Stack]:
        size = self.size
        windows = WindowAttention(size.window_patches, depth, size.heads)
        stack = Stack(width, depth, size.heads, size.mlp_ratio)
        if size.seeks_likeness:
            stack.attend_to_likeness()
        return windows, stack

    def forward(self, measured: Tensor, context: Tensor, mask: Tensor) -> Tensor:
        """All (batch, channels, height, width); `mask` is 1 where scanned.

        `measured` counts only under the mask. `context` holds smooth maps made from it.
        """
        return self.with_features(measured, context, mask)[0]

    def with_features(
        self, measured: Tensor, context: Tensor, mask: Tensor, hint: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The outputs, and the features that they were read from. `hint` is added to the first.

        The convolutional head has features for each 2x2 pixels of the padded frame.
        """
        height, width = mask.shape[2:]
        measured, mask = self.padded(measured * mask), self.padded(mask)
        if self.size.head_width:
            pixels = torch.cat([measured, self.padded(context, "replicate"), mask], 1)
            pixels = pixels.contiguous(memory_format=torch.channels_last)
            features = self.head(pixels, hint, partial(self._transform, measured, mask))
            picture = F.pixel_shuffle(self.head.output(features), 2)
        else:
            row, column = (
                torch.arange(length // self.size.patch_px) % self.size.window_patches
                for length in mask.shape[2:]
            )
            queries = self.position[row][:, column].expand(len(mask), -1, -1, -1)
            features = self._transform(measured, mask, queries)
            picture = F.pixel_shuffle(self.output(features).permute(0, 3, 1, 2), self.size.patch_px)
        return picture[:, :, :height, :width].float() * self.size.output_gain, features

    def padded(self, planes: Tensor, mode: str = "constant") -> Tensor:
        """To whole patches."""
        below, right = (-length % self.size.patch_px for length in planes.shape[2:])
        return F.pad(planes, (0, right, 0, below), mode) if below or right else planes

    def _transform(self, measured: Tensor, mask: Tensor, queries: Tensor) -> Tensor:
        """Encode the visible patches and decode all: (batch, rows, columns, width) in and out."""
        if not self.size.encoder_depth:
            return queries
        tokens, visible = self.patch_encoder(measured, mask)
        encoded = self.to_decoder(self.encoder(tokens, attends=self.encoder_windows(visible)))
        tokens = self.mask_token.to(encoded.dtype).repeat(visible.numel(), 1)
        tokens = tokens.index_copy_(0, visible.flatten().nonzero()[:, 0], encoded)
        attends = self.decoder_windows(torch.ones_like(visible))
        return self.decoder(tokens + queries.flatten(0, 2), attends=attends).view(queries.shape)

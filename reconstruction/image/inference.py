"""Running the trained image models on frames of any size."""

from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from pimae.core.frame import Frame, Reconstruction
from pimae.reconstruction.devices import choose_device
from pimae.reconstruction.image.autoencoder import Architecture
from pimae.reconstruction.image.depth import DepthModel
from pimae.reconstruction.image.intensity import IntensityModel, light_level
from pimae.reconstruction.tiles import tiles
from pimae.reconstruction.weights import fitting, load_tensors, shipped

Model = TypeVar("Model", IntensityModel, DepthModel)
_BATCH_PIXELS = 2**17
_MOST_PIXELS_FOR_MIRRORING = 2**16
_MIRRORINGS: tuple[tuple[int, ...], ...] = ((), (-1,), (-2,), (-2, -1))


def load_model(kind: type[Model], path: Path | None) -> tuple[Model, str]:
    """The model in `path`, or the shipped one, and its file's SHA-256."""
    path = path or shipped(kind.kind)
    weights = load_tensors(path, kind.kind)
    with fitting(path):
        model = kind(Architecture(**weights.header["architecture"]))
        model.load_state_dict(weights.tensors)
    return model.eval(), weights.sha256


def _mirrorings(shape: tuple[int, ...], thorough: bool) -> tuple[tuple[int, ...], ...]:
    """Averaging over mirror images gains a little, and is cheap on a small frame."""
    return _MIRRORINGS if thorough and shape[0] * shape[1] <= _MOST_PIXELS_FOR_MIRRORING else ((),)


def tiled(
    network: Callable[[Tensor], Tensor], planes: Tensor, outputs: int, thorough: bool
) -> Tensor:
    """Apply `network` to planes (frames, channels, height, width), in tiles and batches.

    Returns (mirror images, frames, outputs, height, width), each turned back.
    """
    frames, _, height, width = planes.shape
    mirrorings = _mirrorings((height, width), thorough)
    result = torch.empty(len(mirrorings), frames, outputs, height, width)
    step = max(1, _BATCH_PIXELS // (height * width))
    jobs = list(product(enumerate(mirrorings), range(0, frames, step), tiles((height, width))))
    for (number, axes), start, tile in tqdm(jobs, "tiles", delay=3, leave=False, disable=None):
        batch = slice(start, start + step)
        answer = network(planes[batch, :, *tile.source].flip(axes)).flip(axes)
        result[number, batch, :, *tile.target] = answer[:, :, *tile.kept].cpu()
    return result


class NetworkReconstructor:
    def __init__(
        self, weights: Path | None = None, device: str = "auto", thorough: bool = True
    ) -> None:
        self.device, self.thorough = choose_device(device), thorough
        self.model, sha256 = load_model(IntensityModel, weights)
        self.model.to(self.device)
        self.details: dict[str, Any] = {"method": "pimae", "weights_sha256": sha256}

    def _network(self, planes: Tensor) -> Tensor:
        counts, mask, level = planes.to(self.device).split(1, 1)
        estimate = self.model(counts, mask, level)
        return torch.cat([estimate.amplitude.clamp(min=0), estimate.log_std.exp()], 1)

    @torch.inference_mode()
    def __call__(self, frames: Sequence[Frame]) -> list[Reconstruction]:
        counts, mask = (
            torch.from_numpy(np.stack(plane, dtype=np.float32))[:, None]
            for plane in (
                [frame.counts_per_dwell for frame in frames],
                [frame.mask for frame in frames],
            )
        )
        level = light_level(counts, mask)
        amplitude, std = (
            tiled(self._network, torch.cat([counts, mask, level], 1), 2, self.thorough)
            .mean(0)
            .unbind(1)
        )
        pairs = zip((amplitude**2 * level[:, 0]).numpy(), (std * level[:, 0]).numpy(), strict=True)
        return [Reconstruction(*pair) for pair in pairs]

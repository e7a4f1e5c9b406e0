"""Running the trained image models on frames of any size."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from pimae.core.errors import InputError
from pimae.core.frame import Frame, Reconstruction
from pimae.reconstruction.clear import respecting
from pimae.reconstruction.devices import choose_device, flushed_denormals
from pimae.reconstruction.image.autoencoder import Architecture
from pimae.reconstruction.image.depth import DepthModel
from pimae.reconstruction.image.intensity import IntensityModel, Scaled
from pimae.reconstruction.image.memory import Memory
from pimae.reconstruction.image.recall import Past
from pimae.reconstruction.tiles import tiles
from pimae.reconstruction.weights import fitting, load_tensors, shipped

Model = TypeVar("Model", IntensityModel, DepthModel)
MAX_MOVIE_PIXELS = 2**23
_BATCH_PIXELS = 2**17
_MOST_PIXELS_FOR_MIRRORING = 2**16
_MIRRORINGS: tuple[tuple[int, ...], ...] = ((), (-1,), (-2,), (-2, -1))


def load_model(kind: type[Model], path: Path | None) -> tuple[Model, str]:
    """The model in `path`, or the shipped one, and its file's SHA-256."""
    path = path or shipped(kind.kind)
    weights = load_tensors(path, kind.kind)
    with fitting(path):
        model = kind(Architecture(**weights.header["architecture"]))
        tensors = weights.tensors
        if isinstance(model, IntensityModel):
            if weights.header["format_version"] == 1:
                tensors = model.upgraded(tensors)
            if any(name.startswith("recall.") for name in tensors):
                model.add_memory()
        model.load_state_dict(tensors)
    return model.eval(), weights.sha256


def _is_small(planes: Tensor) -> bool:
    return planes.shape[2] * planes.shape[3] <= _MOST_PIXELS_FOR_MIRRORING


def tiled(
    network: Callable[[Tensor], Tensor], planes: Tensor, outputs: int, thorough: bool
) -> Tensor:
    """Apply `network` to planes (frames, channels, height, width), in tiles and batches.

    Returns (mirror images, frames, outputs, height, width), each turned back. There is more than
    one if `thorough` and the frame is small: their average gains a little, and is cheap there.
    """
    return _tiled(network, planes, outputs, mirrored=thorough and _is_small(planes))


def _tiled(
    network: Callable[[Tensor], Tensor], planes: Tensor, outputs: int, mirrored: bool
) -> Tensor:
    frames, _, height, width = planes.shape
    mirrorings = _MIRRORINGS if mirrored else _MIRRORINGS[:1]
    result = torch.empty(len(mirrorings), frames, outputs, height, width)
    step = max(1, _BATCH_PIXELS // (height * width))
    jobs = list(product(enumerate(mirrorings), range(0, frames, step), tiles((height, width))))
    for (number, axes), start, tile in tqdm(jobs, "tiles", delay=3, leave=False, disable=None):
        batch = slice(start, start + step)
        answer = network(planes[batch, :, *tile.source].flip(axes)).flip(axes)
        result[number, batch, :, *tile.target] = answer[:, :, *tile.kept].cpu()
    return result


class MovieState(NamedTuple):
    memory: Memory
    layout: tuple[tuple[int, ...], float | None]
    """The shape and the nominal dwell. A frame with others begins a new movie."""


class NetworkReconstructor:
    """`thorough` averages over mirror images. None does so on a GPU, and for small frames."""

    def __init__(
        self, weights: Path | None = None, device: str = "auto", thorough: bool | None = None
    ) -> None:
        self.device, self.thorough = choose_device(device), thorough
        self.model, sha256 = load_model(IntensityModel, weights)
        self.model.to(self.device)
        self.details: dict[str, Any] = {"method": "pimae", "weights_sha256": sha256}
        self._own_weights = weights is not None

    @cached_property
    def _remembering(self) -> tuple[IntensityModel, str] | None:
        if self._own_weights:
            return (self.model, self.details["weights_sha256"]) if self.model.recall else None
        model, sha256 = load_model(IntensityModel, shipped("movie"))
        return model.to(self.device), sha256

    @property
    def movie_details(self) -> dict[str, Any]:
        return {"movie_weights_sha256": self._remembering[1]} if self._remembering else {}

    @torch.inference_mode()
    def __call__(self, frames: Sequence[Frame]) -> list[Reconstruction]:
        rates, stds = self._estimate(self.model, Scaled.of(*_planes(frames)))
        return list(map(_respecting, frames, rates, stds))

    @torch.inference_mode()
    def step(
        self, frame: Frame, state: MovieState | None
    ) -> tuple[Reconstruction, MovieState | None]:
        if not self._remembering:
            return self([frame])[0], None
        if frame.mask.size > MAX_MOVIE_PIXELS:
            raise InputError(
                f"a movie's frames may have {MAX_MOVIE_PIXELS:,} pixels at most, "
                f"but these have {frame.mask.size:,}; reconstruct them one by one"
            )
        counts, dwells = _planes([frame])
        scan, layout = Scaled.of(counts, dwells), (frame.mask.shape, frame.dwell_s)
        if state and state.layout == layout:
            memory, past = state.memory.followed(scan)
            rate, std = self._estimate(self._remembering[0], scan, past)
        else:
            memory = Memory.blank(counts)
            rate, std = self._estimate(self.model, scan)
        result = _respecting(frame, rate[0], std[0])
        rate = torch.tensor(result.intensity)[None, None]
        return result, MovieState(memory.after(counts, dwells, rate, std), layout)

    def _estimate(
        self, model: IntensityModel, scan: Scaled, past: Past | None = None
    ) -> tuple[Tensor, Tensor]:
        """The counts in one dwell, and their standard deviation."""
        planes = torch.cat([scan.counts, scan.exposure, scan.level, *(past or ())], 1)
        cheap = _is_small(planes) or self.device.type != "cpu"
        mirrored = cheap if self.thorough is None else self.thorough
        amplitude, std = (
            _tiled(partial(self._network, model), planes, 2, mirrored).mean(0).split(1, 1)
        )
        return amplitude**2 * scan.unit, std * scan.unit

    def _network(self, model: IntensityModel, planes: Tensor) -> Tensor:
        counts, exposure, level, *past = planes.to(self.device).split(1, 1)
        with flushed_denormals():
            estimate = model(counts, exposure, level, Past(*past) if past else None)
        return torch.cat([estimate.amplitude.clamp(min=0), estimate.log_std.exp()], 1)


def _planes(frames: Sequence[Frame]) -> tuple[Tensor, Tensor]:
    counts = np.stack([frame.counts for frame in frames], dtype=np.float32)
    dwells = np.stack([frame.dwells for frame in frames], dtype=np.float32)
    return torch.from_numpy(counts)[:, None], torch.from_numpy(dwells)[:, None]


def _respecting(frame: Frame, rate: Tensor, std: Tensor) -> Reconstruction:
    return Reconstruction(*respecting(frame.counts, frame.dwells, rate[0].numpy(), std[0].numpy()))

"""Loading the trained image models, and running the one for intensity."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from pimae.core.errors import InputError
from pimae.core.layers import INTENSITY
from pimae.reconstruction.depth.network import DepthModel
from pimae.reconstruction.depth.pooling_network import PoolingModel
from pimae.reconstruction.intensity.autoencoder import Architecture
from pimae.reconstruction.intensity.data_consistency import enforce_consistency
from pimae.reconstruction.intensity.movie_memory import Memory
from pimae.reconstruction.intensity.network import IntensityModel, Scaled
from pimae.reconstruction.intensity.temporal_branch import Past
from pimae.reconstruction.learning.devices import choose_device, flushed_denormals
from pimae.reconstruction.learning.tiled_inference import tiled
from pimae.reconstruction.learning.weights import fitting, load_tensors, shipped
from pimae.reconstruction.stage import Conditions, Draft, Stage

Model = TypeVar("Model", IntensityModel, DepthModel, PoolingModel)
MAX_MOVIE_PIXELS = 2**23
_MOST_PIXELS_FOR_BEST = 256**2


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


class _Network(NamedTuple):
    model: IntensityModel
    sha256: str


class MovieState(NamedTuple):
    memory: Memory
    layout: tuple[tuple[int, ...], float | None]
    """The shape and the nominal dwell. A frame with others begins a new movie."""


class NetworkReconstructor:
    """PI-MAE's stages. `thorough` takes the larger network, and averages over mirror images.

    None does so on a GPU, and for small frames. The user's own `weights` serve either way.
    """

    def __init__(
        self, weights: Path | None = None, device: str = "auto", thorough: bool | None = None
    ) -> None:
        self.device = choose_device(device)
        self.thorough = thorough
        self._own_weights = weights
        self._loaded: dict[Path, _Network] = {}
        if weights:
            self._network("intensity")  # a bad file is refused now

    def _network(self, name: str) -> _Network:
        if (path := self._own_weights or shipped(name)) not in self._loaded:
            model, sha256 = load_model(IntensityModel, path)
            self._loaded[path] = _Network(model.to(self.device), sha256)
        return self._loaded[path]

    def _is_thorough(self, shape: Sequence[int]) -> bool:
        cheap = math.prod(shape) <= _MOST_PIXELS_FOR_BEST or self.device.type != "cpu"
        return cheap if self.thorough is None else self.thorough

    def _for_stills(self, shape: Sequence[int]) -> _Network:
        return self._network("intensity" if self._is_thorough(shape) else "fast")

    @property
    def remembers(self) -> bool:
        """Whether its weights can draw on the earlier frames of a movie."""
        return self._network("movie").model.recall is not None

    def stages(self, shape: Sequence[int], conditions: Conditions) -> list[Stage]:
        model, sha256 = self._for_stills(shape)
        thorough = self._is_thorough(shape)
        settings: dict[str, Any] = {"method": "pimae", "quality": "best" if thorough else "fast"}
        consistency = Stage("data consistency", _enforce_consistency)
        if not (conditions.movie and self.remembers):
            # A timed frame counts as two, since its depth takes as long again.
            settings["mirrored"] = self._is_thorough((*shape, 1 + conditions.timed))
            fill = partial(self._fill, model, settings["mirrored"])
            return [Stage("intensity", fill, [INTENSITY], settings, sha256), consistency]
        settings["first_frame_weights_sha256"] = sha256
        step = Stage("intensity", self._step, [INTENSITY], settings, self._network("movie").sha256)
        return [step, consistency, Stage("movie memory", _remember)]

    @torch.inference_mode()
    def _fill(self, model: IntensityModel, mirrored: bool, drafts: Sequence[Draft]) -> None:
        rates, stds = self._estimate(model, mirrored, Scaled.of(*_planes(drafts)))
        for draft, rate, std in zip(drafts, rates.numpy(), stds.numpy(), strict=True):
            draft.add(INTENSITY.of(rate[0], std[0]))

    @torch.inference_mode()
    def _step(self, drafts: Sequence[Draft]) -> None:
        (draft,) = drafts
        if (frame := draft.frame).mask.size > MAX_MOVIE_PIXELS:
            raise InputError(
                f"a movie's frames may have {MAX_MOVIE_PIXELS:,} pixels at most, "
                f"but these have {frame.mask.size:,}; reconstruct them one by one"
            )
        scan, layout = Scaled.of(*_planes(drafts)), (frame.mask.shape, frame.dwell_s)
        mirrored = self._is_thorough(frame.mask.shape)
        if (state := draft.memories.get("intensity")) and state.layout == layout:
            memory, past = state.memory.followed(scan)
            rate, std = self._estimate(self._network("movie").model, mirrored, scan, past)
        else:
            memory = Memory.blank(scan.counts)
            rate, std = self._estimate(self._for_stills(frame.mask.shape).model, mirrored, scan)
        draft.add(INTENSITY.of(rate.numpy()[0, 0], std.numpy()[0, 0]))
        draft.memories["intensity"] = MovieState(memory._replace(std=std), layout)

    def _estimate(
        self, model: IntensityModel, mirrored: bool, scan: Scaled, past: Past | None = None
    ) -> tuple[Tensor, Tensor]:
        """The counts in one dwell, and their standard deviation."""
        planes = torch.cat([scan.counts, scan.exposure, scan.level, *(past or ())], 1)
        answers = tiled(partial(self._answer, model), planes, 2, mirrored)
        amplitude, std = answers.mean(0).split(1, 1)
        return amplitude**2 * scan.unit, std * scan.unit

    def _answer(self, model: IntensityModel, planes: Tensor) -> Tensor:
        counts, exposure, level, *past = planes.to(self.device).split(1, 1)
        with flushed_denormals():
            estimate = model(counts, exposure, level, Past(*past) if past else None)
        return torch.cat([estimate.amplitude.clamp(min=0), estimate.log_std.exp()], 1)


def _planes(drafts: Sequence[Draft]) -> tuple[Tensor, Tensor]:
    counts = np.stack([draft.frame.counts for draft in drafts], dtype=np.float32)
    dwells = np.stack([draft.frame.dwells for draft in drafts], dtype=np.float32)
    return torch.from_numpy(counts)[:, None], torch.from_numpy(dwells)[:, None]


def _enforce_consistency(drafts: Sequence[Draft]) -> None:
    for draft in drafts:
        frame, layer = draft.frame, draft.layers["intensity"]
        draft.add(
            layer.of(*enforce_consistency(frame.counts, frame.dwells, layer.values, layer.bar))
        )


@torch.inference_mode()
def _remember(drafts: Sequence[Draft]) -> None:
    """Adds the frame to the memory, with its amended estimate and the network's own error bar."""
    (draft,) = drafts
    memory, layout = draft.memories["intensity"]
    rate = torch.tensor(draft.layers["intensity"].values)
    draft.memories["intensity"] = MovieState(
        memory.after(*_planes(drafts), rate[None, None], memory.std), layout
    )

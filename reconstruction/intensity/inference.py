"""Running the intensity model on frames and movies."""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pimae.core.errors import InputError
from pimae.core.frame import Frame
from pimae.core.layers import INTENSITY, Layer
from pimae.reconstruction.intensity.error_bars import unexplained_variance
from pimae.reconstruction.intensity.loading import load_model
from pimae.reconstruction.intensity.lone_pixels import beside_hot_pixels, detail_nearby, hot_pixels
from pimae.reconstruction.intensity.movie_memory import Memory
from pimae.reconstruction.intensity.network import IntensityModel, Scaled
from pimae.reconstruction.intensity.non_local import refined
from pimae.reconstruction.intensity.speckle import SpeckleModel
from pimae.reconstruction.intensity.temporal_branch import Past
from pimae.reconstruction.learning.devices import choose_device, flushed_denormals
from pimae.reconstruction.learning.tiled_inference import tiled
from pimae.reconstruction.learning.weights import shipped
from pimae.reconstruction.stage import Conditions, Draft, Stage

MAX_MOVIE_PIXELS = 2**23
_MOST_PIXELS_FOR_BEST = 256**2
_MOST_PIXELS_TO_PLAN_THOROUGHLY = 128**2
_STATED_MARGIN = 1.1
_SIGMAS_IN_A_BAR = 1.5
"""A little under the 90% bar's, as the detail was measured with noise."""


class _Network(NamedTuple):
    model: IntensityModel
    sha256: str


class _Effort(NamedTuple):
    iterations: int | None
    """None stands for all."""
    mirrored: bool
    non_local: bool
    widens_bars: bool = True


class _Scan(NamedTuple):
    """A frame without its hot pixels, and its speckle."""

    frame: Frame
    hot: np.ndarray
    counts: np.ndarray
    dwells: np.ndarray
    contrast: float
    is_stated: bool

    def layer(self, rate: np.ndarray, std: np.ndarray, effort: _Effort) -> Layer:
        """The estimate, with bars for any texture that passed for noise, and its hot pixels."""
        counts, dwells, rough = self.frame.counts, self.frame.dwells, np.zeros_like(rate)
        unseen = beside_hot_pixels(counts, dwells, self.hot)
        if effort.widens_bars:
            estimate = (torch.from_numpy(each)[None, None] for each in (rate, std))
            rough = unexplained_variance(*_planes([self]), *estimate)[0, 0].numpy()
            unseen = np.maximum(unseen, detail_nearby(self.counts, self.dwells, self.contrast))
        if self.is_stated:
            rough = np.maximum(rough - (_STATED_MARGIN * self.contrast) ** 2, 0)
        else:
            rough = np.maximum(rough, self.contrast**2 - (std / (rate + 1e-9)) ** 2)
        std = np.maximum(np.sqrt(std**2 + rough * rate**2), unseen / _SIGMAS_IN_A_BAR)
        counts, dwells = counts[self.hot], dwells[self.hot]
        rate[self.hot] = counts / dwells
        std[self.hot] = np.hypot(np.sqrt(counts), self.contrast * counts) / dwells
        return INTENSITY.of(rate, std)


class MovieState(NamedTuple):
    memory: Memory
    layout: tuple[tuple[int, ...], float | None]
    """The shape and the nominal dwell. A frame with others begins a new movie."""


class NetworkReconstructor:
    """PI-MAE's stage. `thorough` runs all of the model's iterations, and not only the first.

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

    @cached_property
    def _speckle(self) -> tuple[SpeckleModel, str]:
        model, sha256 = load_model(SpeckleModel, None)
        return model.to(self.device), sha256

    @property
    def remembers(self) -> bool:
        """Whether its weights can draw on the earlier frames of a movie."""
        return self._network("movie").model.size.remembers

    def _is_cheap(self, pixels: int) -> bool:
        return pixels <= _MOST_PIXELS_FOR_BEST or self.device.type != "cpu"

    def _effort(self, pixels: int, conditions: Conditions) -> _Effort:
        if conditions.planning:
            thorough = pixels <= _MOST_PIXELS_TO_PLAN_THOROUGHLY and not conditions.timed
            # Bars that are widened over whole areas would draw the beam away from the edges.
            return _Effort(None if thorough else 1, False, False, widens_bars=False)
        thorough = self._is_cheap(pixels) if self.thorough is None else self.thorough
        # A timed frame counts as two, since its depth takes as long again.
        mirrored = thorough and self._is_cheap(pixels * (1 + conditions.timed))
        non_local = mirrored and pixels <= _MOST_PIXELS_FOR_BEST and not conditions.timed
        return _Effort(None if thorough else 1, mirrored, non_local)

    def stages(self, shape: Sequence[int], conditions: Conditions) -> list[Stage]:
        effort = self._effort(math.prod(shape), conditions)
        stated = conditions.calibration.speckle_contrast
        sha256 = self._network("intensity").sha256
        settings: dict[str, Any] = {
            "method": "pimae",
            "quality": "best" if effort.iterations is None else "fast",
            "mirrored": effort.mirrored,
            "speckle_contrast": stated,
            "speckle_weights_sha256": self._speckle[1],
        }
        work = self._fill
        if conditions.movie and self.remembers:
            settings["first_frame_weights_sha256"] = sha256
            work, sha256 = self._step, self._network("movie").sha256
        return [Stage("intensity", partial(work, effort, stated), [INTENSITY], settings, sha256)]

    def _scan(self, frame: Frame, stated: float | None) -> _Scan:
        hot = hot_pixels(frame.counts, dwells := frame.dwells)
        counts, dwells = (np.where(hot, 0, each) for each in (frame.counts, dwells))
        contrast = self._speckle[0].contrast(counts, dwells, stated)
        return _Scan(frame, hot, counts, dwells, contrast, stated is not None)

    @torch.inference_mode()
    def _fill(self, effort: _Effort, stated: float | None, drafts: Sequence[Draft]) -> None:
        scans = [self._scan(draft.frame, stated) for draft in drafts]
        scaled = Scaled.of(*_planes(scans))
        rates, stds = self._estimate("intensity", effort, scaled, [s.contrast for s in scans])
        for draft, scan, rate, std in zip(drafts, scans, rates.numpy(), stds.numpy(), strict=True):
            picture = rate[0]
            if effort.non_local:
                picture = refined(scan.counts, scan.dwells, picture, scan.contrast)
            draft.add(scan.layer(picture, std[0], effort))

    @torch.inference_mode()
    def _step(self, effort: _Effort, stated: float | None, drafts: Sequence[Draft]) -> None:
        (draft,) = drafts
        if (frame := draft.frame).mask.size > MAX_MOVIE_PIXELS:
            raise InputError(
                f"a movie's frames may have {MAX_MOVIE_PIXELS:,} pixels at most, "
                f"but these have {frame.mask.size:,}; reconstruct them one by one"
            )
        scan, layout = self._scan(frame, stated), (frame.mask.shape, frame.dwell_s)
        scaled = Scaled.of(*(planes := _planes([scan])))
        if (state := draft.memories.get("intensity")) and state.layout == layout:
            memory, past = state.memory.followed(scaled)
            rate, std = self._estimate("movie", effort, scaled, [scan.contrast], past)
        else:
            memory = Memory.blank(scaled.counts)
            rate, std = self._estimate("intensity", effort, scaled, [scan.contrast])
        draft.memories["intensity"] = MovieState(memory.after(*planes, rate, std), layout)
        draft.add(scan.layer(rate.numpy()[0, 0].copy(), std.numpy()[0, 0], effort))

    def _estimate(
        self,
        network: str,
        effort: _Effort,
        scaled: Scaled,
        contrasts: Sequence[float],
        past: Past | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The counts in one dwell, and their standard deviation."""

        def answer(planes: Tensor) -> Tensor:
            counts, exposure, level, contrast, *earlier = planes.to(self.device).split(1, 1)
            with flushed_denormals():
                *_, estimate = self._network(network).model(
                    counts, exposure, level, contrast, past and Past(*earlier), effort.iterations
                )
            return torch.cat([estimate.amplitude.clamp(min=0), estimate.log_std.exp()], 1)

        contrast = torch.tensor(contrasts).view(-1, 1, 1, 1).expand_as(scaled.counts)
        planes = torch.cat([*scaled[:3], contrast, *(past or ())], 1)
        amplitude, std = tiled(answer, planes, 2, effort.mirrored).mean(0).split(1, 1)
        return amplitude**2 * scaled.unit, std * scaled.unit


def _planes(scans: Sequence[_Scan]) -> tuple[Tensor, Tensor]:
    counts = np.stack([scan.counts for scan in scans], dtype=np.float32)
    dwells = np.stack([scan.dwells for scan in scans], dtype=np.float32)
    return torch.from_numpy(counts)[:, None], torch.from_numpy(dwells)[:, None]

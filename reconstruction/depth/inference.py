"""Running the trained depth networks on frames of any size."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pimae.reconstruction.depth.background import Background
from pimae.reconstruction.depth.cube import Cube
from pimae.reconstruction.depth.histograms import enlarged
from pimae.reconstruction.depth.network import DepthInputs, DepthModel, depth_inputs
from pimae.reconstruction.depth.pooling import Pooled, Question, Weighed, by_tiles
from pimae.reconstruction.depth.pooling_inputs import pooling_inputs
from pimae.reconstruction.depth.pooling_network import Evidence, PoolingModel
from pimae.reconstruction.depth.smoothing import Timed
from pimae.reconstruction.intensity.inference import load_model
from pimae.reconstruction.learning.devices import choose_device, flushed_denormals
from pimae.reconstruction.learning.tiled_inference import tiled
from pimae.reconstruction.learning.weights import load_tensors
from pimae.reconstruction.tiles import Window

_NO_SURFACE_LOGIT = -1.0  # a surface wrongly dropped is worse than one wrongly kept
_MOST_PIXELS_FOR_MIRRORING = 2**15


class DepthNetworks:
    """One pools faint evidence, and the other fills in between the returns of a sparse scan.

    The user's `weights` take the place of whichever they are for.
    """

    def __init__(
        self, weights: Path | None = None, device: str = "auto", thorough: bool = True
    ) -> None:
        self.device, self.thorough = choose_device(device), thorough
        own = (
            {load_tensors(weights, PoolingModel.kind, DepthModel.kind).header["kind"]: weights}
            if weights
            else {}
        )
        self._pooling, self.pooling_sha256 = load_model(PoolingModel, own.get(PoolingModel.kind))
        self.model, self.fill_sha256 = load_model(DepthModel, own.get(DepthModel.kind))
        for model in (self._pooling, self.model):
            model.to(self.device)

    @torch.inference_mode()
    def pool(self, question: Question) -> Pooled:
        arrivals, tone = question.arrivals, question.guide.tone
        sizes = arrivals.response.sigma_ps, arrivals.photons.bin_ps, arrivals.spacing_px

        def weigh(cube: Cube, window: Window) -> Weighed:
            inputs = pooling_inputs(cube, tone[window], arrivals.dwells[window], *sizes)
            evidence = Evidence(*(torch.from_numpy(each)[None].to(self.device) for each in inputs))
            with flushed_denormals():
                (coarse, _, fine), surface_logit = self._pooling(evidence)
                answers = fine.softmax(3), coarse.softmax(3), surface_logit
            chances, foretold, logit = (each[0].cpu().numpy() for each in answers)
            rows, columns = map(slice, shape := cube.totals.shape)
            return Weighed(
                chances[rows, columns], enlarged(foretold, 2, shape), logit[rows, columns]
            )

        return by_tiles(question, weigh)

    def _network(self, planes: Tensor) -> Tensor:
        inputs = depth_inputs(*planes.numpy().swapaxes(0, 1))
        estimate = self.model(DepthInputs(*(plane.to(self.device) for plane in inputs)))
        surface = torch.where(inputs.photons.any().to(self.device), estimate.surface_logit, -100)
        return torch.cat([estimate.depth, estimate.log_std.exp(), surface], 1)

    @torch.inference_mode()
    def fill(self, background: Background, measured: Timed) -> tuple[Timed, np.ndarray]:
        arrivals, found = background.arrivals, np.isfinite(measured.time_ps)
        sigma_ps = arrivals.response.sigma_ps
        stray = background.mean_counted_per_ps * 2 * arrivals.half_window_ps
        origin_ps = float(np.median(measured.time_ps[found]))  # keeps float32 precise at long range
        depth = np.where(found, (measured.time_ps - origin_ps) / sigma_ps, 0)
        photons = np.nan_to_num((sigma_ps / measured.time_std_ps) ** 2)
        planes = np.stack([depth, photons, arrivals.dwells > 0, stray], dtype=np.float32)
        mirrored = self.thorough and found.size <= _MOST_PIXELS_FOR_MIRRORING
        answers = tiled(self._network, torch.from_numpy(planes)[None], 3, mirrored)[:, 0].numpy()
        # The median, as a mean of answers that disagree about an edge would blur it.
        depth, std, surface = np.median(answers, 0).astype(float)
        timed = Timed(origin_ps + depth * sigma_ps, std * sigma_ps)
        return timed, surface > _NO_SURFACE_LOGIT

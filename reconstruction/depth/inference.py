"""Running the trained depth networks on frames of any size."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pimae.reconstruction.depth.background import Background
from pimae.reconstruction.depth.cube import Cube
from pimae.reconstruction.depth.fill import Filled
from pimae.reconstruction.depth.histograms import enlarged
from pimae.reconstruction.depth.network import DepthInputs, DepthModel, depth_inputs
from pimae.reconstruction.depth.pooling import NO_SURFACE_LOGIT, Pooled, Question, Weighed, by_tiles
from pimae.reconstruction.depth.pooling_inputs import pooling_inputs
from pimae.reconstruction.depth.pooling_network import Evidence, PoolingModel
from pimae.reconstruction.depth.smoothing import Timed
from pimae.reconstruction.intensity.loading import load_model
from pimae.reconstruction.learning.devices import choose_device, flushed_denormals
from pimae.reconstruction.learning.tiled_inference import tiled
from pimae.reconstruction.learning.weights import load_tensors
from pimae.reconstruction.tiles import Window

_MOST_PIXELS_FOR_MIRRORING = 2**15
_UNSURE_SIGMAS, _STEP_SIGMAS = 0.3, 2


def _on_a_surface(depth: Tensor, std: Tensor, inputs: DepthInputs) -> Tensor:
    """Where a guess hangs in the step between nearby returns, the closer side of that step."""
    near = inputs.at_neighbours(inputs.depth) - depth
    below, above = (torch.where(side > 0, side, torch.inf).amin(1, True) for side in (-near, near))
    # On a slope the returns are spread evenly, and the guess is surer than they are apart.
    least_step = ((near.amax(1, True) - near.amin(1, True)) / 2).clamp(min=_STEP_SIGMAS)
    hangs = (below + above > least_step) & (below + above).isfinite()
    hangs &= std > (torch.minimum(below, above) / 4).clamp(min=_UNSURE_SIGMAS)
    return torch.where(hangs, depth + torch.where(below < above, -below, above), depth)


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
        inputs = DepthInputs(*(plane.to(self.device) for plane in inputs))
        depth, _, log_std, surface = self.model(inputs)
        surface, std = torch.where(inputs.photons.any(), surface, -100), log_std.exp()
        return torch.cat([depth, std, surface, _on_a_surface(depth, std, inputs)], 1)

    @torch.inference_mode()
    def fill(self, background: Background, measured: Timed) -> tuple[Filled, np.ndarray]:
        arrivals, found = background.arrivals, np.isfinite(measured.time_ps)
        sigma_ps = arrivals.response.sigma_ps
        stray = background.mean_counted_per_ps * 2 * arrivals.half_window_ps
        origin_ps = float(np.median(measured.time_ps[found]))  # keeps float32 precise at long range
        depth = np.where(found, (measured.time_ps - origin_ps) / sigma_ps, 0)
        photons = np.nan_to_num((sigma_ps / measured.time_std_ps) ** 2)
        planes = np.stack([depth, photons, arrivals.dwells > 0, stray], dtype=np.float32)
        mirrored = self.thorough and found.size <= _MOST_PIXELS_FOR_MIRRORING
        answers = tiled(self._network, torch.from_numpy(planes)[None], 4, mirrored)[:, 0].numpy()
        # The median, as a mean of answers that disagree about an edge would blur it.
        depth, std, surface = np.median(answers[:, :3], 0).astype(float)
        closest = np.abs(answers[:, 3] - depth).argmin(0)
        step = np.take_along_axis(answers[:, 3], closest[None], 0)[0] - depth
        step_ps = step * (np.abs(step) > _UNSURE_SIGMAS) * sigma_ps
        filled = Filled(origin_ps + depth * sigma_ps + step_ps, std * sigma_ps, -step_ps)
        return filled, surface > NO_SURFACE_LOGIT

"""The pipeline's second stage, which adds depth to a reconstructed intensity."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pimae.core.calibration import Calibration
from pimae.core.frame import Frame, Reconstruction
from pimae.core.units import METRES_PER_PS
from pimae.reconstruction.classical import nearest
from pimae.reconstruction.depth.fill import DepthFill, fill_nearest
from pimae.reconstruction.depth.gates import Gate
from pimae.reconstruction.depth.returns import Returns, find_returns


@dataclass
class DepthStage:
    method: str
    weights: Path | None
    device: str
    thorough: bool

    @cached_property
    def _depth(self) -> tuple[Callable[[Returns], DepthFill], dict[str, Any]]:
        if self.method != "pimae":
            return fill_nearest, {}
        from pimae.reconstruction.image.depth_inference import NetworkDepthFiller

        filler = NetworkDepthFiller(self.weights, self.device, self.thorough)
        return filler, {"depth_weights_sha256": filler.sha256}

    @property
    def details(self) -> dict[str, Any]:
        return self._depth[1]

    def __call__(
        self,
        result: Reconstruction,
        frame: Frame,
        calibration: Calibration,
        gate: Gate | None = None,
    ) -> Reconstruction:
        assert frame.photons is not None
        if gate:
            frame = replace(
                frame, photons=frame.photons.where(gate.holds(frame.photons, calibration))
            )
        assert frame.photons is not None
        returns, nowhere = find_returns(frame, calibration), np.full(frame.mask.shape, np.nan)
        fill = self._depth[0](returns) if returns.photons.any() else DepthFill(nowhere, nowhere)
        time_ps, second_ps = fill.time_ps, nearest(returns.second_time_ps, frame.mask)
        if period_ps := frame.photons.timebase.period_ps:
            time_ps, second_ps = time_ps % period_ps, second_ps % period_ps
        signal = np.maximum(result.intensity - nearest(returns.background, frame.mask), 0)
        return replace(
            result,
            depth_m=time_ps * METRES_PER_PS,
            depth_std_m=fill.time_std_ps * METRES_PER_PS,
            second_depth_m=np.where(np.isnan(time_ps), np.nan, second_ps * METRES_PER_PS),
            signal=signal,
        )

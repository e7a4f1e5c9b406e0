"""A whole reconstruction: detector corrections, intensity, and depth where photons were timed."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pimae.core.calibration import Calibration
from pimae.core.errors import InputError
from pimae.core.frame import Frame, Reconstruction, Reconstructor
from pimae.core.tables import unknown
from pimae.core.units import METRES_PER_PS
from pimae.reconstruction.classical import FILLS, ClassicalReconstructor, nearest
from pimae.reconstruction.depth.fill import DepthFill, fill_nearest
from pimae.reconstruction.depth.returns import Returns, find_returns

METHODS = ("pimae", *FILLS)
_DEPTH_LAYERS = ("depth_m", "depth_std_m", "second_depth_m", "signal")


class Pipeline:
    """Loads its networks once, and torch only if `method` needs it."""

    def __init__(
        self,
        method: str = "pimae",
        weights: Path | None = None,
        depth_weights: Path | None = None,
        device: str = "auto",
        thorough: bool = True,
    ) -> None:
        self.method = method.lower()
        if self.method not in METHODS:
            raise unknown("method", method, METHODS)
        self._depth_options = depth_weights, device, thorough
        self.intensity: Reconstructor = ClassicalReconstructor(self.method)
        if self.method == "pimae":
            from pimae.reconstruction.image.inference import NetworkReconstructor

            self.intensity = NetworkReconstructor(weights, device, thorough)
        elif weights or depth_weights:
            raise InputError(f"the method {method} takes no weights")

    @cached_property
    def _depth(self) -> tuple[Callable[[Returns], DepthFill], dict[str, Any]]:
        if self.method != "pimae":
            return fill_nearest, {}
        from pimae.reconstruction.image.inference import NetworkDepthFiller

        filler = NetworkDepthFiller(*self._depth_options)
        return filler, {"depth_weights_sha256": filler.sha256}

    def details(self, timed: bool) -> dict[str, Any]:
        return {**self.intensity.details, **(self._depth[1] if timed else {})}

    def __call__(
        self, frames: Sequence[Frame], calibration: Calibration | None = None
    ) -> list[Reconstruction]:
        """A frame that was never reached comes back as NaN."""
        calibration = calibration or Calibration()
        scanned = [corrected(frame, calibration) for frame in frames if frame.mask.any()]
        filled = iter(self.intensity(scanned) if scanned else ())
        results = []
        for frame in frames:
            blank = np.broadcast_to(np.float32(np.nan), frame.mask.shape)
            if not frame.mask.any():
                results.append(
                    Reconstruction(
                        blank, blank, **dict.fromkeys(_DEPTH_LAYERS if frame.photons else (), blank)
                    )
                )
                continue
            result = next(filled)
            if calibration.dark_rate_hz and frame.dwell_s:
                # The dark rate was counted with its afterpulses, which are gone by now.
                dark = calibration.true_rate_hz(np.array(calibration.dark_rate_hz)) * frame.dwell_s
                result = replace(
                    result, intensity=np.maximum(result.intensity - np.float32(dark), 0)
                )
            results.append(
                self._with_depth(result, frame, calibration) if frame.photons else result
            )
        return results

    def _with_depth(
        self, result: Reconstruction, frame: Frame, calibration: Calibration
    ) -> Reconstruction:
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


def corrected(frame: Frame, calibration: Calibration) -> Frame:
    """The counts that a detector without dead time or afterpulsing would have given."""
    if not frame.dwell_s or not (calibration.dead_time_s or calibration.afterpulse_probability):
        return frame
    counts = calibration.true_rate_hz(frame.counts / frame.dwell_s) * frame.dwell_s
    return Frame(counts, frame.mask, frame.dwell_s)

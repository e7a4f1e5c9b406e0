"""A whole reconstruction: detector corrections, intensity, and depth where photons were timed."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pimae.core.calibration import Calibration
from pimae.core.errors import InputError
from pimae.core.frame import Frame, Reconstruction, Reconstructor
from pimae.core.tables import unknown
from pimae.reconstruction.classical import FILLS, ClassicalReconstructor
from pimae.reconstruction.depth.stage import DepthStage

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
        self._depth = DepthStage(self.method, depth_weights, device, thorough)
        self.intensity: Reconstructor = ClassicalReconstructor(self.method)
        if self.method == "pimae":
            from pimae.reconstruction.image.inference import NetworkReconstructor

            self.intensity = NetworkReconstructor(weights, device, thorough)
        elif weights or depth_weights:
            raise InputError(f"the method {method} takes no weights")

    def details(self, timed: bool) -> dict[str, Any]:
        return {**self.intensity.details, **(self._depth.details if timed else {})}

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
            results.append(self._depth(result, frame, calibration) if frame.photons else result)
        return results


def corrected(frame: Frame, calibration: Calibration) -> Frame:
    """The counts that a detector without dead time or afterpulsing would have given."""
    exposure_s, mask = frame.exposure_s, frame.mask
    if exposure_s is None or not (calibration.dead_time_s or calibration.afterpulse_probability):
        return frame
    counts = np.zeros(mask.shape)
    counts[mask] = calibration.true_rate_hz(frame.counts[mask] / exposure_s[mask])
    return Frame(counts * exposure_s, mask, frame.dwell_s, exposure_s=exposure_s)

"""Joins the planners to the network, whose error bars say where to look."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from pimae.core.frame import Frame
from pimae.core.reconstruction import Reconstruction
from pimae.core.settings import ScanSettings
from pimae.core.units import METRES_PER_PS
from pimae.reconstruction.intensity.classical import nearest
from pimae.reconstruction.pipeline import Pipeline
from pimae.reconstruction.stage import Conditions
from pimae.scanpatterns.auto.forecast import Belief
from pimae.scanpatterns.layout import PatternLayout
from pimae.scanpatterns.planners import Uncertainty

_USUAL_PULSE_PS = 120
_EDGE_SHARE = 0.1  # of a step in depth, which one photon leaves in doubt
_PHOTONS_TO_FIND, _POOLED_PX = 3, 7  # a return shows with so many photons, in a square so wide


def _bars_share(result: Reconstruction) -> float:
    return float(np.sqrt(np.mean(result.intensity_std**2)) / (result.intensity.mean() + 1e-9))


class NetworkUncertainty:
    def __init__(self, settings: ScanSettings) -> None:
        self.settings, self.window = settings, PatternLayout.of_scan(settings).window
        self.pipeline = Pipeline(thorough=False)
        self.pipeline.details(
            settings.shape, Conditions(timed=settings.timing)
        )  # loads the weights
        self.pipeline(
            [Frame(np.ones((16, 16)), np.ones((16, 16)))], planning=True
        )  # the first call is slow

    def _result(self, frame: Frame) -> tuple[Reconstruction, bool]:
        """For the region alone; and whether it is as sure as `--until` asks."""
        inside = frame.cropped(self.window)
        (result,) = self.pipeline([inside], self.settings.calibration, planning=True)
        wanted = self.settings.until_share or -1
        enough = _bars_share(result) <= wanted
        if enough:  # the bars that the user will get are wider
            enough = _bars_share(self.pipeline([inside], self.settings.calibration)[0]) <= wanted
        if result.depth_std_m is not None and np.isfinite(result.depth_std_m).any():
            enough |= bool(np.nanmean(result.depth_std_m) <= (self.settings.until_m or -1))
        return result, enough

    def __call__(self, frame: Frame) -> Uncertainty:
        result, enough = self._result(frame)
        # About the variance of the square root: that of the counts would favour bright parts.
        inside = result.intensity_std**2 / (result.intensity + 0.3 * result.intensity.mean() + 1e-9)
        inside /= inside.mean()
        if result.depth_std_m is not None and np.isfinite(result.depth_std_m).any():
            inside = 0.1 * inside + np.nan_to_num(result.depth_std_m) / np.nanmean(
                result.depth_std_m
            )
        worth = np.zeros(frame.mask.shape, inside.dtype)
        worth[self.window] = inside
        return Uncertainty(worth, enough)

    def belief(self, frame: Frame) -> Belief:
        """About depth where photons are timed, and else about the count rate."""
        result, enough = self._result(frame)
        assert frame.dwell_s
        rate_hz = result.intensity.astype(float) / frame.dwell_s
        rate_hz += 0.02 * rate_hz.mean() + (self.settings.calibration.dark_rate_hz or 0) + 1e-3
        if result.depth_std_m is None or not np.isfinite(result.depth_std_m).any():
            # One stray photon in the dark gets a wide bar, but is not worth a line of its own.
            most = np.maximum(ndimage.median_filter(result.intensity_std, 3), result.intensity)
            variance = (np.minimum(result.intensity_std, most).astype(float) / frame.dwell_s) ** 2
            return Belief(variance, rate_hz, rate_hz**2, 1, enough)

        assert frame.exposure_s is not None
        pulse_m = (self.settings.calibration.pulse_sigma_ps or _USUAL_PULSE_PS) * METRES_PER_PS
        return replace(
            _of_depth(result, frame.dwell_s, frame.exposure_s[self.window], pulse_m),
            small_enough=enough,
        )


def _of_depth(
    result: Reconstruction, dwell_s: float, exposure_s: np.ndarray, pulse_m: float
) -> Belief:
    depth_m, std_m, signal = (result.layers()[n] for n in ("depth_m", "depth_std_m", "signal"))
    found = np.isfinite(depth_m)
    weakest_hz = 0.05 * float(np.median(signal[found])) / dwell_s + 1e-3
    signal_hz = np.maximum(signal / dwell_s, weakest_hz)
    # A beam on an edge lights both sides, and only many photons tell on which its centre lies.
    edge_m = _EDGE_SHARE * ndimage.morphological_gradient(nearest(depth_m, found), 3) * found
    photon_m = np.hypot(pulse_m, edge_m)
    # No surface yet may be a weak one, until there has been time enough to find the weakest.
    nearby_s = ndimage.uniform_filter(exposure_s, _POOLED_PX) * _POOLED_PX**2
    hidden = np.exp(-weakest_hz * nearby_s / _PHOTONS_TO_FIND)
    variance = np.where(found, np.minimum(std_m, photon_m), 3 * pulse_m * hidden) ** 2
    variance += edge_m**2 / (1 + signal_hz * exposure_s)
    return Belief(variance, photon_m**2 / signal_hz, 0 * variance, power=0.5)

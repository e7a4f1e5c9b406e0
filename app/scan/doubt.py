"""Joins the adaptive planner to the network, whose error bars say where to look."""

import numpy as np

from pimae.core.frame import Frame
from pimae.reconstruction.pipeline import Pipeline
from pimae.scan.settings import ScanSettings
from pimae.scanpatterns.planners import Doubt


class NetworkDoubt:
    def __init__(self, settings: ScanSettings) -> None:
        self.settings = settings
        self.pipeline = Pipeline(thorough=False)
        self.pipeline.details(settings.timing)  # loads the weights

    def __call__(self, frame: Frame) -> Doubt:
        result = self.pipeline([frame], self.settings.calibration, region=self.settings.region)[0]
        window = self.settings.scan_pattern.window
        mean = float(result.intensity[window].mean()) + 1e-9
        # About the variance of the square root: that of the counts would favour bright parts.
        worth = result.intensity_std**2 / (result.intensity + 0.3 * mean)
        worth = np.nan_to_num(worth) / worth[window].mean()
        share = float(np.sqrt(np.mean(result.intensity_std[window] ** 2))) / mean
        enough = share <= (self.settings.until_share or -1)
        if result.depth_std_m is not None and np.isfinite(result.depth_std_m[window]).any():
            typical_m = float(np.nanmean(result.depth_std_m[window]))
            worth = 0.1 * worth + np.nan_to_num(result.depth_std_m) / typical_m
            enough |= typical_m <= (self.settings.until_m or -1)
        return Doubt(worth, enough)

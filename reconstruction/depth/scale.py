"""From times on a frame's own axis to ranges, by way of time zero and any gate."""

from dataclasses import dataclass

import numpy as np

from pimae.core.calibration import Calibration
from pimae.core.frame import Frame
from pimae.core.units import METRES_PER_PS
from pimae.reconstruction.depth.arrivals import Arrivals
from pimae.reconstruction.depth.gates import Gate


@dataclass(frozen=True)
class RangeScale:
    start_ps: float
    """Of the axis, from time zero."""
    period_ps: float | None
    gate: Gate | None

    @staticmethod
    def of(
        frame: Frame, arrivals: Arrivals, calibration: Calibration, gate: Gate | None
    ) -> "RangeScale":
        assert frame.photons is not None
        start_ps = arrivals.window.start_ps - (calibration.time_zero_ps or 0)
        return RangeScale(start_ps, frame.photons.timebase.period_ps, gate)

    def holds(self, time_ps: np.ndarray) -> np.ndarray:
        if not self.gate:
            return np.ones(time_ps.shape, bool)
        return self.gate.holds((time_ps + self.start_ps) * METRES_PER_PS, self.period_ps)

    def range_m(self, time_ps: np.ndarray) -> np.ndarray:
        """Within the gate, or else within one period."""
        range_m = (time_ps + self.start_ps) * METRES_PER_PS
        if self.gate:
            near_m, far_m = self.gate.to_json()
            return self.gate.unwrapped(range_m, self.period_ps).clip(near_m, far_m)
        return range_m % (self.period_ps * METRES_PER_PS) if self.period_ps else range_m

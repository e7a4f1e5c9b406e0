"""The kinds of calibration, in the order in which each builds on those before."""

from typing import Protocol

from pimae.calibration import dark, deadtime, geometry, lag, speckle, timing
from pimae.calibration.fitting import Fit
from pimae.calibration.measuring import Guide, Measurement
from pimae.core.calibration import Calibration
from pimae.core.store import Run
from pimae.core.store.header import CalibrationSetup


class Kind(Protocol):
    def measure(self, guide: Guide) -> Measurement: ...

    def fit(self, run: Run, setup: CalibrationSetup, known: Calibration) -> Fit:
        """A pure function of the stored measurement, so that it can be fitted again."""


KINDS: dict[str, Kind] = {
    "dark": dark,
    "deadtime": deadtime,
    "lag": lag,
    "geometry": geometry,
    "timing": timing,
    "speckle": speckle,
}

"""A detector's gate and its answers, which are checked because anyone may have written it."""

import logging
import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from pimae.core.errors import DeviceError, InputError
from pimae.core.frame import Timebase
from pimae.core.units import format_seconds
from pimae.core.visits import PHOTON
from pimae.instrument.protocols import Detector, TimingDetector

log = logging.getLogger("pimae")


@dataclass
class Gating:
    detector: Detector
    gate_s: float = math.nan
    _asked_s: float = math.nan

    def set(self, dwell_s: float) -> float:
        """Returns the gate that the detector really uses."""
        if dwell_s not in (self._asked_s, self.gate_s):
            gate_s = self.detector.set_dwell(dwell_s)
            if not (isinstance(gate_s, Real) and 0 < float(gate_s) < math.inf):
                raise DeviceError(
                    f"the detector's set_dwell gave {gate_s!r}, not its gate in seconds"
                )
            self._asked_s, self.gate_s = dwell_s, float(gate_s)
        return self.gate_s

    def set_nominal(self, dwell_s: float) -> None:
        """The dwell that the operator asked for, who is told if it cannot be had."""
        if not math.isclose(self.set(dwell_s), dwell_s, rel_tol=1e-6):
            log.warning(
                "the detector cannot gate for %s and uses %s",
                format_seconds(dwell_s),
                format_seconds(self.gate_s),
            )

    def timebase(self) -> Timebase:
        if not isinstance(self.detector, TimingDetector):
            raise InputError("this detector counts photons, but cannot time them")
        if not (
            isinstance(timebase := self.detector.timebase(), Timebase) and timebase.tick_ps > 0
        ):
            raise DeviceError(f"the detector gave {timebase!r}, not a Timebase with a tick above 0")
        return timebase

    def count(self) -> int:
        counts = self.detector.count()
        if not (isinstance(counts, Real) and 0 <= float(counts) < math.inf and counts % 1 == 0):
            raise DeviceError(f"the detector gave {counts!r}, which is no count")
        return int(counts)

    def histogram(self) -> np.ndarray:
        """One gate's PHOTON rows."""
        assert isinstance(self.detector, TimingDetector)
        histogram = self.detector.histogram()
        try:
            ticks, counts = table = np.array(histogram, float)
        except (TypeError, ValueError) as error:
            raise DeviceError("a histogram must be two lists of one length") from error
        if table.ndim != 2 or not ((table >= 0) & (table % 1 == 0)).all():
            raise DeviceError("a histogram's ticks and counts must be whole numbers from 0")
        return np.rec.fromarrays([ticks[counts > 0], counts[counts > 0]], PHOTON).view(
            PHOTON, np.ndarray
        )

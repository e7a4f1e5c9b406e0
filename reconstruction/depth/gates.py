"""Range gates: keeping only the photons that came back from between two ranges."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from scipy import ndimage

from pimae.core.calibration import Calibration
from pimae.core.errors import InputError
from pimae.core.frame import MAX_CHANNELS, Frame, Photons
from pimae.core.store import Run
from pimae.core.units import METRES_PER_PS, parse_range_m

GateLike = str | Sequence[float]
"""Text such as `7m:7.9m` or `47ns:53ns`, or the nearest and farthest range in metres."""
MAX_GATES = 256
_HISTOGRAM_BINS = 400
_DESCRIBED_PEAKS = 4


def ranges_m(photons: Photons, calibration: Calibration) -> np.ndarray:
    """The range of each row, on the scale of `depth_m` without a gate."""
    first_ps = calibration.time_zero_ps or 0
    further_ps = [each.get("time_zero_ps", first_ps) for each in calibration.further_channels]
    zeros_ps = np.r_[first_ps, further_ps, np.full(MAX_CHANNELS, first_ps)]
    time_ps = photons.tick * float(photons.timebase.tick_ps) - zeros_ps[photons.channel]
    period_ps = photons.timebase.period_ps
    return (time_ps % period_ps if period_ps else time_ps) * METRES_PER_PS


@dataclass(frozen=True)
class Gate:
    near_m: float
    far_m: float

    def __str__(self) -> str:
        return f"{self.near_m:.6g}m:{self.far_m:.6g}m"

    def to_json(self) -> list[float]:
        return [self.near_m, self.far_m]

    def unwrapped(self, range_m: np.ndarray, period_ps: float | None) -> np.ndarray:
        """Each range, moved by whole periods into the gate or else next to it.

        A gate that is longer than a period cannot choose, so ranges then stay in the first.
        """
        if not period_ps:
            return range_m
        period_m = period_ps * METRES_PER_PS
        spare_m = period_m - (self.far_m - self.near_m)
        start_m = self.near_m - spare_m / 2 if spare_m >= 0 else 0
        return (range_m - start_m) % period_m + start_m

    def holds(self, range_m: np.ndarray, period_ps: float | None) -> np.ndarray:
        """Which lie inside. The far end is excluded, so gates that touch share no photon."""
        # To a nanometre, so that rounding cannot move a tick that lies exactly on an end.
        range_m = self.unwrapped(range_m + 1e-9, period_ps)
        return (range_m >= self.near_m) & (range_m < self.far_m)

    def holds_photons(self, photons: Photons, calibration: Calibration) -> np.ndarray:
        return self.holds(ranges_m(photons, calibration), photons.timebase.period_ps)

    def counted(self, frame: Frame, calibration: Calibration) -> Frame:
        """The frame's raw counts within the gate."""
        assert frame.photons is not None
        photons = frame.photons.where(self.holds_photons(frame.photons, calibration))
        counts = np.bincount(photons.pixel, photons.count, frame.mask.size)
        return replace(frame, counts=counts.reshape(frame.mask.shape), channel_counts=None)


def _gate(given: Any) -> Gate:
    if isinstance(given, str):
        return Gate(*parse_range_m(given))
    ends = list(given) if isinstance(given, Iterable) else []
    if len(ends) != 2 or not all(isinstance(end, Real) and math.isfinite(end) for end in ends):
        raise InputError(f"a gate is text such as '7m:7.9m', or two ranges in metres, not {given}")
    return Gate(float(ends[0]), float(ends[1]))


def parse_gates(given: GateLike | Iterable[GateLike] | None) -> list[Gate]:
    """From no gate, one or several."""
    if given is None:
        return []
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if len(items) > MAX_GATES:
        raise InputError(f"{len(items):,} gates are too many; the limit is {MAX_GATES}")
    if len(items) > 1 and all(isinstance(item, Real) for item in items):
        return [_gate(items)]
    return [_gate(item) for item in items]


def range_histogram(
    photons: Photons, calibration: Calibration, gate: Gate | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """A frame's photons by range, and the bins' edges in metres. There must be a photon."""
    range_m = ranges_m(photons, calibration)
    tick_m = photons.timebase.tick_ps * METRES_PER_PS
    if gate and gate.far_m > range_m.max():
        range_m = gate.unwrapped(range_m, photons.timebase.period_ps)
    # Whole ticks to a bin, or some bins would hold one tick more and look like peaks.
    ticks = round(np.ptp(range_m) / tick_m) + 1
    bin_m, start_m = -(-ticks // _HISTOGRAM_BINS) * tick_m, range_m.min() - tick_m / 2
    counts = np.bincount(((range_m - start_m) / bin_m).astype(int), photons.count)
    return counts, start_m + bin_m * np.arange(len(counts) + 1)


def _peaks(counts: np.ndarray, edges_m: np.ndarray) -> list[Gate]:
    """The stretches that stand out of the background, the brightest first."""
    floor = np.quantile(counts, 0.3)
    excess = counts - floor
    bright = excess > max(5 * np.sqrt(floor + 1), 0.02 * excess.max())
    stretches = ndimage.find_objects(ndimage.label(ndimage.maximum_filter1d(bright, 3))[0])
    stretches.sort(key=lambda stretch: -excess[stretch].sum())
    return [Gate(edges_m[bins.start], edges_m[bins.stop]) for (bins,) in stretches]


def _whereabouts(photons: Photons, calibration: Calibration) -> str:
    if not len(photons.tick):
        return "the run has no photons at all"
    counts, edges_m = range_histogram(photons, calibration)
    decimals = max(2, math.ceil(-math.log10(edges_m[1] - edges_m[0])))

    def text(stretch: Gate) -> str:
        return f"{max(stretch.near_m, 0):.{decimals}f}m:{stretch.far_m:.{decimals}f}m"

    peaks = sorted(_peaks(counts, edges_m)[:_DESCRIBED_PEAKS], key=lambda peak: peak.near_m)
    spread = f"the photons lie within {text(Gate(edges_m[0], edges_m[-1]))}"
    return f"{spread}, and stand out at {', '.join(map(text, peaks))}" if peaks else spread


def require_photons(gates: Sequence[Gate], run: Run, calibration: Calibration) -> None:
    """Refuse a gate that is reversed, or that holds no photon in any frame of the run."""
    if not gates:
        return
    if run.header.timebase is None:
        raise InputError(f"{run.path} has no photon timing, so it cannot be gated")
    period_m = (run.header.timebase.period_ps or math.inf) * METRES_PER_PS
    for gate in gates:
        if gate.far_m - gate.near_m > period_m <= gate.near_m:
            raise InputError(
                f"the gate {gate} is longer than the {period_m:.4g} m of one laser period, so a "
                "surface could lie at several ranges within it; narrow it, or give --other-rate"
            )
    empty, fullest = list(gates), None
    for index in range(run.header.frames):
        photons = run.frame(index).photons
        assert photons is not None
        if fullest is None or len(photons.tick) > len(fullest.tick):
            fullest = photons
        if not (
            empty := [gate for gate in empty if not gate.holds_photons(photons, calibration).any()]
        ):
            return
    assert fullest is not None
    gate = empty[0]
    fault = "is reversed: give the nearer end first" if gate.near_m > gate.far_m else "is empty"
    raise InputError(f"the gate {gate} {fault}; in {run.path} {_whereabouts(fullest, calibration)}")

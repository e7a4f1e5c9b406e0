"""Dark rate and ambient light."""

import numpy as np

from pimae.calibration.channels import channel_visits, fit_each
from pimae.calibration.fitting import Fit, Plot, PoorFit, by_frame, mean_gate_s, with_std
from pimae.calibration.measuring import BLOCK_THE_LASER, Guide, Measurement, Setup
from pimae.core.calibration import Calibration
from pimae.core.store import Run
from pimae.core.store.header import CalibrationSetup

_COUNTS, _GATES, _LONGEST_S = 30_000, 100, 600
_FLICKER_FANO = 3.0


def measure(guide: Guide) -> Measurement:
    guide.arrange(
        Setup("Put the lens cap on the detector, and leave the laser on.", transmission=0)
    )
    total_s = min(_COUNTS / max(guide.rate_hz(), 1), _LONGEST_S)
    dwell_s = round(max(total_s / _GATES, 0.01), 2)
    ambient = Setup(BLOCK_THE_LASER + "Take the lens cap off.", laser_on=False)
    return Measurement(
        (1, _GATES),
        [(None, guide.staying(_GATES, dwell_s)), (ambient, guide.staying(_GATES // 4, dwell_s))],
        CalibrationSetup("dark"),
    )


def fit(run: Run, setup: CalibrationSetup, known: Calibration) -> Fit:
    return fit_each(run, lambda channel: _fit_dark(channel_visits(run, channel)))


def _fit_dark(visits: np.ndarray) -> Fit:
    """Frame 0 is capped with the laser on; frame 1 is open with the laser off.

    A shutter, where there is one, is closed for both.
    """
    frames, dwell_s = by_frame(visits), mean_gate_s(visits)
    means = np.array([frame["counts"].mean() for frame in frames])
    # Afterpulses make counts scatter a little more than Poisson's law says.
    variances = np.maximum([frame["counts"].var(ddof=1) for frame in frames], means)
    dark, lit = means / dwell_s
    dark_std, lit_std = np.sqrt(variances / [len(f) for f in frames]) / dwell_s
    ambient_std = float(np.hypot(dark_std, lit_std))
    if not means.any():
        raise PoorFit("the detector counted nothing; is it on, and is the threshold right?")
    if dark - lit > 4 * ambient_std:
        raise PoorFit(
            f"the capped detector counts {dark:,.0f} a second, more than the {lit:,.0f} of the "
            "open one without the laser; the lens cap is off, or leaks"
        )
    if variances[0] > _FLICKER_FANO * means[0] + 1:
        raise PoorFit(
            "the dark counts are unsteady; light leaks past the lens cap, "
            "or the detector is still cooling"
        )
    fitted = means[visits["frame"]]
    plot = Plot(
        np.arange(len(visits)),
        visits["counts"] / dwell_s,
        fitted / dwell_s,
        (visits["counts"] - fitted) / np.sqrt(fitted + 1e-9),
        "gate (capped, then open)",
        "counts a second",
        series=visits["frame"],
    )
    return Fit(
        with_std("dark_rate", "hz", dark, dark_std)
        | with_std("ambient_rate", "hz", lit - dark, ambient_std),
        plot,
    )

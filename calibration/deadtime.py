"""Dead time and afterpulsing."""

from collections.abc import Sequence

import numpy as np

from pimae.calibration.channels import channel_visits, fit_each
from pimae.calibration.fitting import Fit, Plot, PoorFit, by_frame, mean_gate_s, solve, with_std
from pimae.calibration.measuring import (
    BLOCK_THE_LASER,
    Guide,
    Measurement,
    Setup,
    filter_instruction,
)
from pimae.core.calibration import Calibration
from pimae.core.messages import warn
from pimae.core.store import Run
from pimae.core.store.header import CalibrationSetup
from pimae.instrument.protocols import TimeTagger

_AFTERPULSE_GATES, _BRIGHTEST_AFTERPULSE_HZ = 20, 30_000
_AFTERPULSES_OVER_S = 15e-6


def _gaps_name(channel: int) -> str:
    return f"gaps_{channel}_s" if channel else "gaps_s"


def measure(guide: Guide) -> Measurement:
    rig, densities, inputs = guide.engine.rig, guide.props.densities, {}
    if isinstance(rig.detector, TimeTagger):
        dim = (
            f"{BLOCK_THE_LASER}Let dim, steady light reach the detector: "
            "about 1,000 counts a second."
        )
        guide.arrange(Setup(dim, laser_on=False))
        if 0 < guide.rate_hz() < _BRIGHTEST_AFTERPULSE_HZ * len(rig.gating.channels):
            gates = [rig.channel_timestamps_s() for _ in range(_AFTERPULSE_GATES)]
            for channel, stamps_s in enumerate(zip(*gates, strict=True)):
                inputs[_gaps_name(channel)] = np.concatenate([np.diff(each) for each in stamps_s])
    lamp = (
        f"{BLOCK_THE_LASER}Shine a steady lamp at the detector, "
        "bright enough that without a filter it loses a fifth of its counts or more. "
    )
    setups = [
        Setup(
            lamp * (index == 0) + filter_instruction(density),
            transmission=10**-density,
            laser_on=False,
            lamp_on=True,
        )
        for index, density in enumerate(densities)
    ]
    frames = [(setup, guide.staying(30, 0.1)) for setup in setups]
    return Measurement(
        (1, 30), frames, CalibrationSetup("deadtime", densities=tuple(densities)), inputs
    )


def fit(run: Run, setup: CalibrationSetup, known: Calibration) -> Fit:
    def fit_one(channel: int) -> Fit:
        dead = fit_dead_time(channel_visits(run, channel), setup.densities)
        gaps_s = run.inputs().get(_gaps_name(channel), np.empty(0))
        return Fit(dead.values | fit_afterpulsing(gaps_s, dead.values["dead_time_s"]), dead.plot)

    found = fit_each(run, fit_one)
    if not all("afterpulse_probability" in each for each in (found.values, *found.further)):
        warn("afterpulsing was not measured: that needs time stamps, in dim light")
    return found


def fit_dead_time(visits: np.ndarray, densities: Sequence[float]) -> Fit:
    """One frame behind each filter, under steady light: m = r / (1 + r·tau), r = lamp·T + dark."""
    frames, dwell_s = by_frame(visits), mean_gate_s(visits)
    transmission = 10.0 ** -np.array(densities)
    counted = np.array([frame["counts"].mean() for frame in frames]) / dwell_s
    std = (
        np.array([np.sqrt((frame["counts"].var(ddof=1) + 1 / 12) / len(frame)) for frame in frames])
        / dwell_s
    )
    top, dimmest = counted.max(), int(transmission.argmin())
    if top < 2 * counted[dimmest] or not counted.all():
        raise PoorFit(
            "the counts hardly follow the filters: the detector is saturated, "
            "or sees no light, or the filters were not changed"
        )

    def model(values: np.ndarray) -> np.ndarray:  # in units of the top rate
        lamp, dead, dark = values
        rate = lamp * transmission + dark
        return top * rate / (1 + rate * dead)

    solution = solve(
        lambda values: (counted - model(values)) / std, [1.5 / transmission.max(), 0.3, 0.0]
    )
    dead, dead_std = solution.values[1], solution.stds[1]
    if (worst := np.abs(counted / model(solution.values) - 1).max()) > 0.05 and solution.misfit > 9:
        raise PoorFit(
            f"the counts miss the dead-time law by {worst:.0%}; "
            "check the filters' densities, and that the light is steady"
        )
    if not dead > max(0.02, 5 * dead_std):
        raise PoorFit(
            "the light is too dim to show a dead time; "
            "brighten it until the detector loses a fifth of its counts"
        )
    plot = Plot(
        transmission,
        counted,
        model(solution.values),
        solution.residuals,
        "transmission",
        "counts a second",
        series=np.zeros(len(counted)),
        x_scale="log",
        y_scale="log",
    )
    return Fit(with_std("dead_time", "s", dead / top, dead_std / top), plot)


def fit_afterpulsing(gaps_s: np.ndarray, dead_time_s: float) -> dict[str, float]:
    """From gaps between clicks in dim, steady light. Empty if they cannot show it.

    Long gaps are exponential. Carried back to zero, that law misses the afterpulses' share.
    """
    waits_s = gaps_s - dead_time_s
    long = waits_s[waits_s > _AFTERPULSES_OVER_S] - _AFTERPULSES_OVER_S
    if len(long) < max(1000, len(gaps_s) / 2):
        return {}
    exponent, share = _AFTERPULSES_OVER_S / long.mean(), len(long) / len(gaps_s)
    plain = share * np.exp(exponent)
    std = plain * np.sqrt((1 - share + exponent**2) / len(long))
    return with_std("afterpulse_probability", "", max(0.0, 1 - plain), std)

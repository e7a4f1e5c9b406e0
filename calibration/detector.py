"""Dark rate, ambient light, dead time and afterpulsing."""

from collections.abc import Sequence

import numpy as np

from pimae.calibration.fitting import Fit, Plot, PoorFit, by_frame, solve, with_std

_FLICKER_FANO = 3.0
_AFTERPULSES_OVER_S = 15e-6


def fit_dark(visits: np.ndarray) -> Fit:
    """Frame 0 is capped with the laser on; frame 1 is open with the laser off."""
    frames, dwell_s = by_frame(visits), float(visits["dwell_s"][0])
    means = np.array([frame["counts"].mean() for frame in frames])
    # Afterpulses make counts scatter a little more than Poisson's law says.
    variances = np.maximum([frame["counts"].var(ddof=1) for frame in frames], means)
    (dark, lit), (dark_std, lit_std) = (
        means / dwell_s,
        np.sqrt(variances / [len(f) for f in frames]) / dwell_s,
    )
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


def fit_dead_time(visits: np.ndarray, densities: Sequence[float]) -> Fit:
    """One frame behind each filter, under steady light: m = r / (1 + r·tau), r = lamp·T + dark."""
    frames, dwell_s = by_frame(visits), float(visits["dwell_s"][0])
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

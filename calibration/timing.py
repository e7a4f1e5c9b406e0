"""Time zero, the response and range walk from a flat target; the detector's kind from a lamp."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage, stats

from pimae.calibration.channels import fit_each
from pimae.calibration.fitting import Fit, Plot, PoorFit, solve, with_std
from pimae.calibration.measuring import Guide, Measurement, Setup, filter_instruction
from pimae.core.calibration import Calibration
from pimae.core.frame import Frame
from pimae.core.messages import inform
from pimae.core.store import Run
from pimae.core.store.header import CalibrationSetup
from pimae.core.units import METRES_PER_PS
from pimae.reconstruction.depth.arrivals import Arrivals, ChannelModel, read_arrivals
from pimae.reconstruction.depth.dead_time import find_detector
from pimae.reconstruction.depth.live_time import Detector
from pimae.reconstruction.depth.response import Response
from pimae.reconstruction.depth.sampling import one_channel
from pimae.reconstruction.depth.window import Window

_MOST_CLICKS_A_PULSE = 0.5
_FEWEST_PHOTONS = 500


def measure(guide: Guide) -> Measurement:
    period_ps = guide.engine.rig.gating.timebase().period_ps
    known, distance_m = guide.engine.aim.calibration, guide.props.wall_distance_m
    centre = known.commands(np.zeros((1, 2)))[0] if known.tangent_x_terms else (0, 0)
    card = (
        "With the laser on, stand a flat white target square to the beam, "
        f"exactly {distance_m:g} m from the mirror. "
    )
    densities = sorted(guide.props.densities)
    lamp_density = min(densities, key=lambda density: abs(density - densities[0] - 1))
    densities = [density for density in densities if density <= densities[0] + math.log10(12)]
    frames = [
        (
            Setup(card * (index == 0) + filter_instruction(density), transmission=10**-density),
            guide.staying(40, 0.1, centre),
        )
        for index, density in enumerate(densities)
    ]
    lamp = "Leave the laser on, and shine a steady lamp at the detector too, as for the dead time. "
    lit = Setup(
        lamp + filter_instruction(lamp_density), transmission=10**-lamp_density, lamp_on=True
    )
    frames.append((lit, guide.staying(4, 0.02, centre)))
    setup = CalibrationSetup(
        "timing", {"period_ps": period_ps}, distance_m, densities=tuple(densities)
    )
    return Measurement((1, 40), frames, setup, timing=True)


def fit(run: Run, setup: CalibrationSetup, known: Calibration) -> Fit:
    """There is a frame for each of the setup's densities, and then one with the lamp.

    A measurement that names no densities has no lamp.
    """
    frames = [run.frame(index) for index in range(run.header.frames)]
    if not (period_ps := run.header.timebase and run.header.timebase.period_ps):
        raise PoorFit("the detector does not say what the laser's period is")

    def fit_one(channel: int) -> Fit:
        own = [one_channel(frame, channel) for frame in frames]
        stated = known.of_channel(channel)
        arrivals, exposure_s = _arrivals(own[-1], period_ps), own[-1].exposure_s
        assert exposure_s is not None
        dead_time_ps = None if stated.dead_time_s is None else stated.dead_time_s * 1e12
        found = find_detector(
            arrivals, exposure_s.ravel() * 1e12 / period_ps, period_ps, None, dead_time_ps
        )
        timing = fit_timing(own[: len(setup.densities) or None], setup.distance_m, found.detector)
        if found.kind_is_proven:
            return replace(timing, values=timing.values | {"detector": found.detector.kind})
        inform(
            "the light was too dim to show the detector's kind, so each scan's photons will decide"
        )
        return timing

    return fit_each(run, fit_one)


def _arrivals(frame: Frame, period_ps: float, detector: Detector | None = None) -> Arrivals:
    """Over the whole period. The response is not known yet, and is not used."""
    assert frame.photons is not None
    model = ChannelModel(Response.gaussian(0, frame.photons.timebase.tick_ps), detector)
    return read_arrivals(frame, [model], Window(0, period_ps))


def _histograms(frames: Sequence[Frame], detector: Detector) -> tuple[np.ndarray, float]:
    """What each frame would have counted without dead time, and the tick in ps."""
    rows = []
    for frame in frames:
        clicks_hz = frame.counts_per_dwell.max() / (frame.dwell_s or 1)
        if (
            clicks_hz * max(detector.period_ps, detector.dead_time_ps) * 1e-12
            > _MOST_CLICKS_A_PULSE
        ):
            raise PoorFit("the detector is saturated: it fires on most laser pulses; dim the light")
        arrivals = _arrivals(frame, detector.period_ps, detector)
        tick_ps = arrivals.photons.tick_ps
        bins = round(detector.period_ps / tick_ps)
        ticks = np.rint(arrivals.photons.time_ps / tick_ps)
        rows.append(np.bincount(ticks.astype(int) % bins, arrivals.without_loss, bins))
    return np.array(rows), tick_ps


def _peak(total: np.ndarray) -> tuple[int, float]:
    """The strongest bin, and the pulse's sigma in bins."""
    excess = ndimage.gaussian_filter1d(total - np.median(total), 0.7, mode="wrap")
    centre = int(excess.argmax())
    high = np.roll(excess, -centre) > excess[centre] / 2
    width = int(high.argmin() + high[::-1].argmin())
    if (
        excess[centre] < 8 * np.sqrt(np.median(total) + 1)
        or excess[centre] * width < _FEWEST_PHOTONS
        or width > len(total) / 8
    ):
        raise PoorFit(
            "target not found: no pulse stands out of the background; "
            "are the laser and its sync on?"
        )
    return centre, width / 2.355


def fit_timing(frames: Sequence[Frame], distance_m: float, detector: Detector) -> Fit:
    """One frame for each brightness. The pulse is fitted as a Gaussian with an exponential tail.

    Time zero is that Gaussian's centre in faint light. The stored response is the measured one.
    """
    histograms, tick_ps = _histograms(frames, detector)
    period_ps = detector.period_ps
    bins = histograms.shape[1]
    centre, sigma = _peak(histograms.sum(0))
    histograms = np.roll(histograms, bins // 2 - centre, 1)
    offsets = np.arange(bins) - bins // 2
    core = (offsets > -5 * sigma - 2) & (offsets < 14 * sigma + 3)
    floor = np.mean(histograms[:, ~core | (offsets == offsets[0])], 1, keepdims=True)
    data = histograms[:, core]
    edges = np.r_[offsets[core] - 0.5, offsets[core][-1] + 0.5]
    signal = (data - floor).sum(1)
    if signal.min() < _FEWEST_PHOTONS:
        raise PoorFit(
            "the dimmest frame has too few photons; use a brighter target or weaker filters"
        )
    # Photons come more often from the brighter gates, so those count for more.
    rate_mhz = np.array(
        [
            total
            / frame.mask.sum()
            / (frame.dwell_s or 1)
            / 1e6
            * np.mean(frame.counts[frame.mask] ** 2.0)
            / np.mean(frame.counts[frame.mask]) ** 2
            for total, frame in zip(signal, frames, strict=True)
        ]
    )
    if rate_mhz.max() < 2 * rate_mhz.min():
        raise PoorFit(
            "the counts hardly follow the filters: the detector is saturated, "
            "or the filters were not changed"
        )

    def model(values: np.ndarray) -> np.ndarray:
        position, walk, width, share, tail = values[:5]
        z = (edges - position - walk * rate_mhz[:, None]) / width
        cumulative = (1 - share) * stats.norm.cdf(z) + share * stats.exponnorm.cdf(z, tail)
        return floor + values[5:, None] * np.diff(cumulative)

    def residuals(values: np.ndarray) -> np.ndarray:
        # Anscombe's root gives Poisson counts unit variance. The weak last two terms settle
        # a tail that the data leave open.
        misses = 2 * (np.sqrt(data + 0.375) - np.sqrt(model(values) + 0.125))
        return np.r_[misses.ravel(), (values[3] - 0.1) / 0.3, (values[4] - 2) / 3]

    lower = [-np.inf, -np.inf, 0.05, 0, 0.7, *np.zeros(len(signal))]
    upper = [np.inf, np.inf, np.inf, 1, 30, *np.full(len(signal), np.inf)]
    solution = solve(residuals, [0, 0, sigma * 0.9, 0.1, 2, *signal], bounds=(lower, upper))
    position, walk, width = solution.values[:3] * tick_ps
    stds = solution.stds * tick_ps
    zero_ps = (
        centre * tick_ps + position - distance_m / METRES_PER_PS + period_ps / 2
    ) % period_ps - period_ps / 2
    values = (
        with_std("time_zero", "ps", zero_ps, stds[0])
        | with_std("range_walk", "ps_per_mhz", walk, stds[1])
        | with_std("pulse_sigma", "ps", width, stds[2])
    )
    shifts = (position + walk * rate_mhz) / tick_ps
    plot = Plot(
        np.tile(offsets[core] * tick_ps - position, len(frames)),
        data.ravel(),
        model(solution.values).ravel(),
        solution.residuals[:-2],
        "time from the pulse's centre (ps)",
        "photons, for each filter",
        series=np.arange(len(frames)).repeat(core.sum()),
        y_scale="symlog",
    )
    return Fit(
        {
            **values,
            **_response(histograms - floor, offsets, shifts, sigma, float(floor.sum()), tick_ps),
        },
        plot,
    )


def _response(
    excess: np.ndarray,
    offsets: np.ndarray,
    shifts: np.ndarray,
    sigma: float,
    floor: float,
    tick_ps: float,
) -> dict[str, object]:
    """All frames laid on each other and lightly smoothed, with what is only noise set to zero."""
    aligned = np.sum(
        [
            np.interp(offsets + shift, offsets, row)
            for row, shift in zip(excess, shifts, strict=True)
        ],
        0,
    )
    smooth = ndimage.gaussian_filter1d(aligned, sigma / 6)
    broad = ndimage.uniform_filter1d(aligned, window := 2 * round(sigma) + 1)
    real = (broad > max(5 * np.sqrt((floor + 1) / window), 1e-3 * smooth.max())) & (
        np.abs(offsets) < 100 * sigma
    )
    first, last = np.flatnonzero(real)[[0, -1]]
    kept = slice(max(first - 1, 0), last + 2)
    shape = np.maximum(smooth * real, 0)[kept] / smooth.max()
    return {
        "response": np.round(shape, 5).tolist(),
        "response_start_ps": float(offsets[kept][0] * tick_ps),
        "response_step_ps": float(tick_ps),
    }

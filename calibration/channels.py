"""Fitting each of a rig's detectors by itself, from one measurement of them all."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pimae.calibration.fitting import Fit, PoorFit
from pimae.core.store import Run


def channel_visits(run: Run, channel: int) -> np.ndarray:
    """The run's table of visits, with that channel's counts alone."""
    if len(run.header.channels) == 1:
        return run.visits
    visits, counts = run.visits.copy(), []
    for frame in map(run.frame_visits, range(run.header.frames)):
        visit = np.arange(len(frame)).repeat(frame.rows["photon_rows"])
        own = frame.photons["count"] * (frame.photons["channel"] == channel)
        counts.append(np.bincount(visit, own, len(frame)))
    visits["counts"] = np.concatenate(counts)
    return visits


def fit_each(run: Run, fit_one: Callable[[int], Fit]) -> Fit:
    """One plot shows them all."""
    if len(channels := run.header.channels) == 1:
        return fit_one(0)
    fits = []
    for number, channel in enumerate(channels):
        try:
            fits.append(fit_one(number))
        except PoorFit as error:
            raise type(error)(f"in channel {channel.name or number}, {error}") from error
    plots = [each.plot for each in fits]
    x, y, fitted, residuals = np.hstack([[p.x, p.y, p.fitted, p.residuals] for p in plots])
    curves = [1000 * n + p.series for n, p in enumerate(plots) if p.series is not None]
    plot = replace(plots[0], x=x, y=y, fitted=fitted, residuals=residuals, series=np.hstack(curves))
    return Fit(fits[0].values, plot, [each.values for each in fits[1:]])

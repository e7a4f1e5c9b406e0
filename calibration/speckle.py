"""The contrast of speckle, from a small raster of an even surface."""

import numpy as np

from pimae.calibration.fitting import Fit, Plot, PoorFit, with_std
from pimae.calibration.measuring import Guide, Measurement, Setup
from pimae.core.calibration import Calibration, geometry_basis
from pimae.core.geometry import Aim, Grid
from pimae.core.plan import Round
from pimae.core.store import Run
from pimae.core.store.header import CalibrationSetup
from pimae.scanpatterns.routes import route

_SHAPE = (24, 24)
_FIELD_SHARE = 0.375
"""So that the steps are those of a scan of 64 pixels a side."""
_COUNTS, _DWELLS_S = 1000, (0.002, 0.1)
_FEWEST_COUNTS = 20
_MOST_LIKENESS = 0.3


def measure(guide: Guide) -> Measurement:
    guide.arrange(Setup("Fill the middle of the field with an even, matt surface, such as card."))
    aim = guide.engine.aim
    small = Aim(Grid(_SHAPE, aim.grid.half_span * _FIELD_SHARE), aim.settle_s, None, Calibration())
    commands = small.commands(pixels := route(np.ones(_SHAPE, bool)))
    dwell_s = guide.gate_s(round(float(np.clip(_COUNTS / max(guide.rate_hz(), 1), *_DWELLS_S)), 3))
    waits_s = aim.waits_s(guide.engine.rig.steering.jumps(commands))
    planned = Round(1, pixels, dwell_s, len(pixels), commands, waits_s)
    return Measurement(_SHAPE, [(None, planned)], CalibrationSetup("speckle"))


def fit(run: Run, setup: CalibrationSetup, known: Calibration) -> Fit:
    """What scatter is left about a smooth fall of the light, beyond shot noise."""
    visits = run.visits
    if (mean := visits["counts"].mean()) < _FEWEST_COUNTS:
        raise PoorFit(f"a pixel counted only {mean:.1f} photons; bring the surface nearer")
    counted_hz = visits["counts"] / visits["dwell_s"]
    rate_hz = known.true_rate_hz(counted_hz)
    basis = geometry_basis(np.c_[visits["column"], visits["row"]] / max(_SHAPE))
    smooth_hz = np.maximum(basis @ np.linalg.lstsq(basis, rate_hz)[0], 0.1 * rate_hz.mean())
    stray_hz = (known.dark_rate_hz or 0) + (known.ambient_rate_hz or 0)  # which has no speckle
    if (signal_hz := smooth_hz - stray_hz).min() < 0.2 * smooth_hz.mean():
        raise PoorFit("the laser gives too little of the light; is the surface in its beam?")
    miss = (rate_hz - smooth_hz) / signal_hz
    _require_even(miss, visits)
    shot = smooth_hz * rate_hz.mean() / mean / signal_hz**2
    excess = miss**2 * len(miss) / (len(miss) - basis.shape[1]) - shot
    variance, error = max(excess.mean(), 0), excess.std() / np.sqrt(len(excess))
    contrast = np.sqrt(variance)
    plot = Plot(
        np.arange(len(visits)),
        rate_hz,
        smooth_hz,
        miss / np.sqrt(shot + variance),
        "pixel",
        "counts a second",
    )
    std = np.sqrt(variance + error) - contrast
    return Fit(with_std("speckle_contrast", "", min(contrast, 1), std), plot)


def _require_even(miss: np.ndarray, visits: np.ndarray) -> None:
    """Speckle is new at each pixel, but a mark spreads over neighbours."""
    picture = np.zeros(_SHAPE)
    picture[visits["row"], visits["column"]] = miss
    likeness = max(np.mean(each[1:] * each[:-1]) for each in (picture, picture.T))
    if likeness > _MOST_LIKENESS * np.mean(miss**2) + 0.01**2:
        raise PoorFit("neighbouring pixels vary together, so the surface is marked or too small")

"""How far a flying beam trails its command, from where an edge seems to lie in each direction."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import stats

from pimae.calibration.edges import find_edge
from pimae.calibration.fitting import solve
from pimae.calibration.measuring import Guide
from pimae.core.calibration import Calibration
from pimae.core.plan import Round

_POINTS, _MOST_LINES, _LONGEST_S = 32, 1024, 20.0
_SHORTEST_DWELL_S, _LONGEST_DWELL_S = 2e-5, 4e-3
_MODEL_ERROR_PX = 0.02  # no real edge has quite the shape that is fitted


class Trail(NamedTuple):
    """The mirror's delay and its time constant together."""

    time_s: float
    std_s: float


def rough_lag_s(guide: Guide, edge: float) -> float:
    """Two quick looks, the second faster and with what the first has found taken out."""
    lag_s, dwell_s = 0.0, _LONGEST_DWELL_S
    for lines in (12, 64):
        aim = replace(guide.engine.aim, calibration=Calibration(mirror_lag_s=lag_s))
        visits = replace(guide.engine, aim=aim).look(_lines(guide, edge, lag_s, dwell_s, lines))
        lag_s = max(fit_trail(visits.rows, lag_s).time_s, 0)
        dwell_s = max(lag_s, 2e-4)
    return lag_s


def crossings(guide: Guide, edge: float, lag_s: float) -> Round:
    """As fast as lets the mirror reach a steady speed before the edge."""
    dwell_s = max(lag_s / 2, _SHORTEST_DWELL_S)
    lines = int(np.clip(_LONGEST_S / (2 * _POINTS * dwell_s), 16, _MOST_LINES))
    return _lines(guide, edge, lag_s, dwell_s, lines)


def _lines(guide: Guide, edge: float, lag_s: float, dwell_s: float, lines: int) -> Round:
    """Row 0 runs to the right, and row 1 back."""
    columns = np.tile(np.r_[:_POINTS, _POINTS - 1 : -1 : -1], lines // 2)
    # Each pair of lines is shifted within a pixel, so that it does not matter where the edge falls.
    shifted = columns + np.linspace(-0.5, 0.5, lines // 2, endpoint=False).repeat(2 * _POINTS)
    x = edge + (shifted / (_POINTS - 1) - 0.5) * guide.engine.aim.grid.half_span / 2
    return Round(
        1,
        np.c_[np.arange(len(x)) // _POINTS % 2, columns],
        guide.gate_s(min(dwell_s, _LONGEST_DWELL_S)),
        len(x),
        np.c_[x, 0 * x],
        np.full(len(x), lag_s),
        flying=True,
    )


def fit_trail(visits: np.ndarray, assumed_s: float) -> Trail:
    """A beam that trails by more than was assumed meets the edge late, both ways."""
    place = np.arange(_POINTS)
    lines = visits.reshape(-1, 2, _POINTS)
    counts = lines["counts"].sum(0).astype(float)
    counts[1] = counts[1, ::-1]
    edges = np.array([find_edge(place, each) for each in counts])

    def model(values: np.ndarray) -> np.ndarray:
        """A step, blurred by the spot and by the travel during a gate."""
        middle, late, blur, left, right = values
        z = (place - middle - np.array([[late], [-late]]) + np.array([[[0.5]], [[-0.5]]])) / blur
        rise = -np.diff(z * stats.norm.cdf(z) + stats.norm.pdf(z), axis=0)[0] * blur
        return np.maximum(left + (right - left) * rise, 0)

    solution = solve(
        lambda values: 2 * (np.sqrt(counts + 3 / 8) - np.sqrt(model(values) + 3 / 8)).ravel(),
        [edges.mean(), (edges[0] - edges[1]) / 2, 0.5, counts[:, :4].mean(), counts[:, -4:].mean()],
        bounds=([-np.inf, -np.inf, 0.1, -np.inf, -np.inf], np.inf),
    )
    # Under a slew limit, a pixel may take longer than its gate.
    pixel_s = np.diff(lines["time_s"][..., _POINTS // 2 - 2 : _POINTS // 2 + 2]).mean()
    late_px, std_px = solution.values[1], np.hypot(solution.stds[1], _MODEL_ERROR_PX)
    return Trail(float(assumed_s + late_px * pixel_s), float(std_px * pixel_s))

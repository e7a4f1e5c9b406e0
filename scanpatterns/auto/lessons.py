"""What the visits so far teach about the bench and the light."""

from dataclasses import replace

import numpy as np

from pimae.core.plan import Budget, Round
from pimae.core.visits import Visits

_SAMPLE = 2048


def rounds_of(visits: Visits) -> list[np.ndarray]:
    """The rows of each round that was measured in this run."""
    rows = visits.rows[visits.rows["round"] > 0]
    return np.split(rows, np.flatnonzero(np.diff(rows["round"])) + 1) if len(rows) else []


def as_planned(rows: np.ndarray, budget: Budget) -> Round:
    """A measured round again. Only its times tell whether it was flown."""
    stepped = Round(int(rows["round"][0]), Visits(rows).pixels, rows["dwell_s"])
    if not budget.can_fly:
        return stepped
    sample, taken_s = picked(stepped, slice(_SAMPLE)), np.diff(rows["time_s"][:_SAMPLE])
    stepped_miss, flying_miss = (
        np.abs(budget.visits_s(replace(sample, flying=flying))[1:] - taken_s).sum()
        for flying in (False, True)
    )
    return replace(stepped, flying=flying_miss < stepped_miss)


def picked(planned: Round, which: slice | np.ndarray) -> Round:
    dwell_s = np.broadcast_to(planned.dwell_s, len(planned.pixels))
    return replace(planned, pixels=planned.pixels[which], dwell_s=dwell_s[which])


def overheads_s(visits: Visits, budget: Budget) -> dict[bool, float]:
    """What a visit took beyond the expected, such as a device's reply; by whether it was flown."""
    found = {False: 0.0, True: 0.0}
    for rows in rounds_of(visits)[-3:]:
        if len(rows := rows[:_SAMPLE]) > 1:
            planned = as_planned(rows, budget)
            excess_s = np.diff(rows["time_s"]) - budget.visits_s(planned)[1:]
            found[planned.flying] = max(0.0, round(float(excess_s.mean()), 9))
    return found


def repeat_scatter(visits: Visits, shape: tuple[int, int]) -> float:
    """The relative variance between visits to one pixel, beyond shot noise: speckle, say.

    A longer dwell does not lessen it, but more visits do. It is taken at the low end of its error.
    """
    flat = visits.flat_pixels(shape)
    counts, dwell_s = visits.rows["counts"], visits.rows["dwell_s"]
    looks, total, exposure_s, squares = (
        np.bincount(flat, weights) for weights in (None, counts, dwell_s, dwell_s**2)
    )
    again = (looks > 1) & (total > 1)
    rows = again[flat]
    expected = (total / np.maximum(exposure_s, 1e-30))[flat[rows]] * dwell_s[rows]
    freedom = (looks[again] - 1).sum()
    excess = ((counts[rows] - expected) ** 2 / expected).sum() - freedom
    weight = ((total[again] - 1) * (1 - squares[again] / exposure_s[again] ** 2)).sum()
    return float(max(0, excess - 2 * np.sqrt(2 * freedom)) / weight) if weight > 0 else 0.0

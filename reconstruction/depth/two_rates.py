"""Absolute ranges from two scans at different laser rates.

Each knows a range only up to whole periods. Just one choice of periods makes the two agree.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pimae.core.errors import InputError
from pimae.core.returns import Returns, with_reflectivity
from pimae.core.units import METRES_PER_PS
from pimae.reconstruction.stage import Draft, Stage

_AGREEING_SIGMAS = 3
_MOST_PERIODS = 10_000
_UNSURE_STDS = 4


@dataclass(frozen=True, eq=False)
class OtherRate:
    name: str
    """Of the other run."""
    ranges_m: np.ndarray
    """Its returns, as (returns, height, width)."""
    period_ps: float
    own_period_ps: float
    sigma_ps: float
    """Of the pulse."""

    def __post_init__(self) -> None:
        if len(self._shifts_m) < 2:
            raise InputError(
                f"{self.name} has a laser period of {self.period_ps / 1000:g} ns, which tells "
                f"nothing about whole periods of {self.own_period_ps / 1000:g} ns; use a rate that "
                "differs by about 1% to 10%"
            )

    @property
    def _tolerance_m(self) -> float:
        return _AGREEING_SIGMAS * self.sigma_ps * METRES_PER_PS

    def _miss_m(self, apart_m: np.ndarray) -> np.ndarray:
        period_m = self.period_ps * METRES_PER_PS
        return np.abs((apart_m + period_m / 2) % period_m - period_m / 2)

    @property
    def _shifts_m(self) -> np.ndarray:
        """Whole periods of this run, for as long as the other can tell them apart."""
        shifts_m = np.arange(_MOST_PERIODS + 1) * self.own_period_ps * METRES_PER_PS
        alike = np.r_[self._miss_m(shifts_m[1:-1]) < 2 * self._tolerance_m, True]
        return shifts_m[: alike.argmax() + 1]

    @property
    def farthest_m(self) -> float:
        return len(self._shifts_m) * self.own_period_ps * METRES_PER_PS

    def _best_shifts(self, pixel: np.ndarray, range_m: np.ndarray) -> np.ndarray:
        """For each return, by which of the shifts it best meets one of the other's; or -1."""
        period_m, shifts_m = self.period_ps * METRES_PER_PS, self._shifts_m
        order = np.argsort(shifts_m % period_m)
        marks_m = np.r_[shifts_m[order] % period_m, period_m]
        apart_m = (self.ranges_m.reshape(len(self.ranges_m), -1)[:, pixel] - range_m) % period_m
        shift = order[np.searchsorted((marks_m[1:] + marks_m[:-1]) / 2, apart_m) % len(order)]
        miss_m = np.nan_to_num(self._miss_m(apart_m - shifts_m[shift]), nan=np.inf)
        best = np.take_along_axis(shift, miss_m.argmin(0)[None], 0)[0]
        return np.where(miss_m.min(0) < self._tolerance_m, best, -1)

    def unwrapped(self, returns: Returns) -> Returns:
        """Without those that nothing in the other scan, or beside them in this one, confirms."""
        rows, shape = returns.rows.copy(), self.ranges_m.shape[1:]
        shift = self._best_shifts(rows["pixel"], rows["range_m"])
        # At an edge the two scans may see different surfaces, which can agree by chance.
        sure = (shift >= 0) & (_UNSURE_STDS * rows["std_m"] < 2 * self._tolerance_m)
        votes = Returns(rows[sure])
        votes.rows["range_m"] += self._shifts_m[shift[sure]]
        near_m = votes.stacks(shape, max(votes.most, 1))["returns_m"]
        own_m = self.own_period_ps * METRES_PER_PS
        near_m = np.pad(near_m, ((0, 0), (2, 2), (2, 2)), constant_values=np.nan)
        row, column = np.divmod(rows["pixel"], shape[1])
        support = np.zeros(len(rows))
        best_m = np.full(len(rows), 10 * self._tolerance_m)
        turns = np.full(len(rows), np.nan)
        for layer, down, across in np.ndindex(len(near_m), 5, 5):
            if (down, across) != (2, 2):
                apart_m = near_m[layer, row + down, column + across] - rows["range_m"]
                whole = np.rint(apart_m / own_m)
                miss_m = np.abs(apart_m - whole * own_m)
                support += whole == shift
                turns, best_m = np.where(miss_m < best_m, (whole, miss_m), (turns, best_m))
        turns = np.where((shift >= 0) & ((support > 0) | (sure & np.isnan(turns))), shift, turns)
        rows["range_m"] += turns * own_m
        return Returns(with_reflectivity(rows[np.isfinite(turns)]))

    def stage(self) -> Stage:
        def unwrap(drafts: Sequence[Draft]) -> None:
            for draft in drafts:
                assert draft.returns
                draft.returns = self.unwrapped(draft.returns)

        settings = {"run": self.name, "period_ps": self.period_ps, "farthest_m": self.farthest_m}
        return Stage("second laser rate", unwrap, settings=settings)

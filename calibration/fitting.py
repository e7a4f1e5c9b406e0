"""What every calibration's fit shares."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from pimae.core.errors import PimaeError


class PoorFit(PimaeError):
    """A measurement that does not support a calibration. The message says why."""


class NothingToMeasure(PoorFit):
    """The flaw is too small to show, and so does no harm."""


@dataclass(frozen=True, eq=False)
class Plot:
    """Data, the fit at the same places, and their difference."""

    x: np.ndarray
    y: np.ndarray
    fitted: np.ndarray
    residuals: np.ndarray
    x_label: str
    y_label: str
    residual_label: str = "residual (standard deviations)"
    series: np.ndarray | None = None
    """Points with the same label here belong to one curve; None draws no curves."""
    x_scale: str = "linear"
    y_scale: str = "linear"


@dataclass(frozen=True)
class Fit:
    values: dict[str, Any]
    """Fields of Calibration."""
    plot: Plot
    further: Sequence[dict[str, Any]] = ()
    """The same for each channel after the first, where they differ."""


@dataclass(frozen=True, eq=False)
class Solution:
    values: np.ndarray
    covariance: np.ndarray
    residuals: np.ndarray
    misfit: float
    """Chi-square for each degree of freedom."""

    @property
    def stds(self) -> np.ndarray:
        return np.sqrt(np.diag(self.covariance))


def solve(
    residuals: Callable[[np.ndarray], np.ndarray], start: list[float], **options: Any
) -> Solution:
    """Least squares on residuals in standard deviations. A poor fit widens the uncertainties."""
    found = least_squares(residuals, start, x_scale="jac", **options)
    misfit = float(found.fun @ found.fun) / max(1, len(found.fun) - len(start))
    scale = np.linalg.norm(found.jac, axis=0) + 1e-300
    information = (found.jac / scale).T @ (found.jac / scale) + 1e-12 * np.eye(len(start))
    covariance = np.linalg.inv(information) / scale[:, None] / scale
    return Solution(found.x, covariance * max(1.0, misfit), found.fun, misfit)


def with_std(name: str, unit: str, value: float, std: float) -> dict[str, float]:
    """The pair of keys that Calibration has for one quantity."""
    suffix = f"_{unit}" if unit else ""
    return {f"{name}{suffix}": float(value), f"{name}_std{suffix}": float(std)}


def by_frame(visits: np.ndarray) -> list[np.ndarray]:
    return np.split(visits, np.flatnonzero(np.diff(visits["frame"])) + 1)


def mean_gate_s(visits: np.ndarray) -> float:
    """A calibration asks for one gate throughout, which a bench's clock may round."""
    return float(visits["dwell_s"].mean())

"""What was measured about a bench, and the corrections that follow from it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np

from pimae.core.errors import InputError
from pimae.core.files import File, absent, replace_file
from pimae.core.messages import warn
from pimae.core.validation import as_json, between, build, validated

FORMAT_VERSION = 2
"""Version 1 had no `detector` and no `further_channels`."""
DetectorKind = Literal["free-running", "rearmed"]
_MOST_EXTRAPOLATION = 1.2
_NotNegative = Annotated[float, between(0)]
GEOMETRY_POWERS = tuple((degree - j, j) for degree in range(4) for j in range(degree + 1))
"""Powers of the x and y commands. The cubic ones hold a two-mirror scanner's pincushion."""


def geometry_basis(commands: np.ndarray) -> np.ndarray:
    x, y = commands.T
    return np.stack([x**i * y**j for i, j in GEOMETRY_POWERS], 1)


@validated
class Calibration:
    """What was measured about a bench. `calibrate` makes one, or you type in known values.

    Its attributes are also its keyword arguments, and the keys of a
    [calibration file](runs.md#calibration-files). None means not measured. Each measured number has
    a standard deviation beside it, as `dark_rate_hz` has `dark_rate_std_hz`.

    Examples
    --------
    >>> data_sheet = pimae.Calibration(dark_rate_hz=250, dead_time_s=50e-9)
    >>> run = pimae.acquire("run.zarr", size=16, calibration=data_sheet)
    >>> run.header.bench_calibration.dead_time_s
    5e-08
    """

    dark_rate_hz: _NotNegative | None = None
    """Counts a second with the lens capped, afterpulses included."""
    dark_rate_std_hz: float | None = None
    ambient_rate_hz: float | None = None
    """Counts a second that the room's light adds."""
    ambient_rate_std_hz: float | None = None

    detector: DetectorKind | None = None
    """A "free-running" one counts again after its dead time, a "rearmed" one at the next pulse."""
    dead_time_s: _NotNegative | None = None
    """How long the detector is blind after a click, in seconds."""
    dead_time_std_s: float | None = None
    afterpulse_probability: Annotated[float, between(0, 1)] | None = None
    """The probability that a click causes a false one."""
    afterpulse_probability_std: float | None = None

    speckle_contrast: Annotated[float, between(0, 1)] | None = None
    """The standard deviation of an even surface's light from pixel to pixel, over its mean."""
    speckle_contrast_std: float | None = None

    mirror_lag_s: _NotNegative | None = None
    """The mirror's time constant, in seconds."""
    mirror_lag_std_s: float | None = None
    mirror_delay_s: float | None = None
    """The time from a command until the mirror begins to move, in seconds."""
    mirror_delay_std_s: float | None = None
    settling_time_s: float | None = None
    """The time until 1% of a step is left, in seconds."""
    settling_time_std_s: float | None = None

    tangent_x_terms: list[float] | None = None
    """The beam's x on a wall 1 m away, in metres, as the ten terms of a cubic in the commands."""
    tangent_y_terms: list[float] | None = None
    """The same for y. The keys for gain, offset, rotation, skew and pincushion describe the two."""
    gain_x_tangent: float | None = None
    gain_x_std_tangent: float | None = None
    gain_y_tangent: float | None = None
    gain_y_std_tangent: float | None = None
    offset_x_tangent: float | None = None
    offset_x_std_tangent: float | None = None
    offset_y_tangent: float | None = None
    offset_y_std_tangent: float | None = None
    rotation_deg: float | None = None
    rotation_std_deg: float | None = None
    skew_deg: float | None = None
    skew_std_deg: float | None = None
    pincushion_tangent: float | None = None
    pincushion_std_tangent: float | None = None

    time_zero_ps: float | None = None
    """The arrival time that stands for a range of zero, in picoseconds."""
    time_zero_std_ps: float | None = None
    range_walk_ps_per_mhz: float | None = None
    """The shift of the arrival time with brightness, in picoseconds for each MHz of count rate."""
    range_walk_std_ps_per_mhz: float | None = None
    pulse_sigma_ps: float | None = None
    """The width of the instrument response as a standard deviation, in picoseconds."""
    pulse_sigma_std_ps: float | None = None
    response: list[float] | None = None
    """The instrument response, sampled every `response_step_ps` from `response_start_ps`."""
    response_start_ps: float | None = None
    response_step_ps: _NotNegative | None = None
    window_ps: list[float] | None = None
    """The first and the last arrival time that are recorded, if that is not the whole period."""

    further_channels: list[dict[str, Any]] = field(default_factory=list)
    """For each detector after the first, its own values of the keys above, such as `time_zero_ps`.

    What is left out is the same as the first's, except for time zero, which is then found from the
    photons.
    """
    measured: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For each kind of calibration, when it was made, and on which bench and devices."""
    format_version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        lengths = {len(terms or ()) for terms in (self.tangent_x_terms, self.tangent_y_terms)}
        if lengths not in ({0}, {len(GEOMETRY_POWERS)}):
            raise InputError(
                f"tangent_x_terms and tangent_y_terms need {len(GEOMETRY_POWERS)} numbers each"
            )
        if self.response and (self.response_start_ps is None or not self.response_step_ps):
            raise InputError("response needs response_start_ps and response_step_ps")
        if self.window_ps and not (len(self.window_ps) == 2 and np.diff(self.window_ps) > 0):
            raise InputError("window_ps needs two times, the earlier first")
        for channel in range(len(self.further_channels)):
            self.of_channel(channel + 1)

    def of_channel(self, channel: int) -> "Calibration":
        """What holds for one detector, as if it were the only one."""
        shared: dict[str, Any] = as_json(self) | {"further_channels": []}
        if channel:
            own = (*self.further_channels, *[{}] * channel)[channel - 1]
            shared |= {"time_zero_ps": None, "time_zero_std_ps": None} | own
        return build(Calibration, shared, f"channel {channel} of the calibration")

    def with_channels(self, values: Sequence[Mapping[str, Any]]) -> "Calibration":
        """A copy with these keys set, from one table for each channel."""
        further = zip_longest(self.further_channels, values[1:], fillvalue=dict[str, Any]())
        further_channels = [{**old, **new} for old, new in further]
        return replace(self, **values[0], further_channels=further_channels)

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in as_json(self).items() if value not in (None, [])}

    @staticmethod
    def from_json(
        stored: Mapping[str, Any] | None, where: str = "the calibration"
    ) -> "Calibration":
        version = (stored or {}).get("format_version", FORMAT_VERSION)
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise InputError(f"{where} was written by a newer pimae; upgrade to read it")
        return build(Calibration, {**(stored or {}), "format_version": FORMAT_VERSION}, where)

    @staticmethod
    def load(path: Path) -> "Calibration":
        try:
            stored = json.loads(path.read_bytes())
        except FileNotFoundError:
            raise absent("calibration", path, "`pimae calibrate all` makes one") from None
        except OSError as error:
            raise InputError(f"cannot read the calibration {path}: {error.strerror}") from error
        except ValueError as error:
            raise InputError(f"the calibration {path} is not valid JSON: {error}") from error
        if not isinstance(stored, dict):
            raise InputError(f"{path} is not a calibration: it should hold one JSON object")
        return Calibration.from_json(stored, str(path))

    @staticmethod
    def of(given: "Calibration | File") -> "Calibration":
        return given if isinstance(given, Calibration) else Calibration.load(Path(given))

    def save(self, path: Path) -> None:
        replace_file(path, json.dumps(self.to_json(), indent=1).encode())

    def merged(
        self, kind: str, values: Sequence[Mapping[str, Any]], record: Mapping[str, Any]
    ) -> "Calibration":
        """With what one kind of calibration found, for each channel."""
        return replace(self.with_channels(values), measured={**self.measured, kind: dict(record)})

    def warn_of_other_devices(self, devices: Mapping[str, str]) -> None:
        others = {
            kind: made_with
            for kind, record in self.measured.items()
            for role, made_with in record.get("devices", {}).items()
            if devices.get(role, made_with) != made_with
        }
        if others:
            warn(
                f"the calibration of {', '.join(others)} was made with other devices: "
                f"{', '.join(sorted(set(others.values())))}"
            )

    def warn_of_other_aim(self, scanner: Mapping[str, Any], half_span: float) -> None:
        record = self.measured.get("geometry", {})
        if changed := [k for k, v in record.get("scanner", {}).items() if scanner.get(k, v) != v]:
            warn(f"the geometry was calibrated with another {changed[0]}; calibrate again")
        if half_span > _MOST_EXTRAPOLATION * record.get("half_span", half_span):
            warn("the geometry was calibrated on a smaller field; calibrate again")

    def warn_of_other_period(self, period_ps: float | None) -> None:
        own_ps = self.measured.get("timing", {}).get("period_ps")
        if own_ps and period_ps and abs(own_ps / period_ps - 1) > 0.01:
            warn(
                "time zero was calibrated at another laser period, so depth may be off by whole "
                f"periods of {own_ps / 1000:g} ns; calibrate timing again"
            )

    def range_walk_ps(self, rate_mhz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The detector's own shift at those signal rates, and its standard deviation.

        One that may be mere noise is left out, as a bright target would magnify it.
        """
        walk, std = self.range_walk_ps_per_mhz or 0, self.range_walk_std_ps_per_mhz or 0
        rate_mhz = rate_mhz * (abs(walk) > 3 * std)
        return walk * rate_mhz, std * rate_mhz

    def true_rate_hz(self, counted_hz: np.ndarray) -> np.ndarray:
        """Undo dead time and afterpulsing. Dark counts stay in."""
        # A detector that is dead 99% of the time says no more than "very bright".
        live_share = np.maximum(1 - counted_hz * (self.dead_time_s or 0), 0.01)
        if (live_share == 0.01).any():
            warn(f"the counts are too many for a dead time of {self.dead_time_s:g} s; check it")
        return counted_hz / live_share / (1 + (self.afterpulse_probability or 0))

    def tangents(self, commands: np.ndarray) -> np.ndarray:
        """Where commands (n, 2) send the beam, on a wall 1 m away."""
        return geometry_basis(commands) @ np.array([self.tangent_x_terms, self.tangent_y_terms]).T

    def commands(self, tangents: np.ndarray) -> np.ndarray:
        """The inverse of `tangents`."""
        terms = np.array([self.tangent_x_terms, self.tangent_y_terms])
        inverse = np.linalg.pinv(terms[:, 1:3]).T
        commands = np.zeros_like(tangents)
        with np.errstate(all="ignore"):
            for _ in range(60):
                miss = tangents - self.tangents(commands)
                if np.abs(miss).max(initial=0) < 1e-12:
                    return commands
                commands = commands + miss @ inverse
        raise InputError("the calibration's geometry does not reach this field; calibrate it again")

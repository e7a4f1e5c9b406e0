"""The simulated bench's constants. The defaults are a good bench with small, ordinary flaws."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from pimae.core.calibration import DetectorKind
from pimae.core.checks import require_between
from pimae.core.errors import InputError
from pimae.core.frame import MAX_CHANNELS

_MAY_BE_NEGATIVE = ("offset_", "rotation_", "skew_", "time_zero_", "range_walk_")
_BY_CHANNEL = {
    "channel_delays_ps": -1e12,
    "channel_efficiencies": 0,
    "channel_dead_times_s": 0,
    "channel_dark_rates_hz": 0,
}
"""With the least value of each."""


@dataclass(frozen=True)
class Physics:
    signal_rate_hz: float = 30_000
    """From a white surface at the scene's near side. It falls with the square of the range."""
    background_rate_hz: float = 400
    """Ambient light, which comes at all times alike."""
    daylight_rate_hz: float = 0
    """Ambient light from a white surface or a bright sky. Darker surfaces give less."""
    fog_extinction_per_m: float = 0
    """Fog all over the scene. It dims the beam by this share a metre, and scatters some back."""
    dark_rate_hz: float = 100
    """The detector's counts in the dark."""
    detector: DetectorKind = "free-running"
    """With timing, whether it counts again after its dead time or only at a later laser pulse."""
    dead_time_s: float = 50e-9
    """Lost photons do not extend it. A rearmed detector skips the whole periods in it."""
    afterpulse_probability: float = 0.005
    """That a click is followed by a false one."""
    afterpulse_decay_s: float = 1e-6
    """The mean delay of an afterpulse, from the end of the dead time."""
    speckle_shape: float = 30
    """Shape of the gamma distribution of brightness, drawn at each visit; 0 for no speckle."""
    spot_sigma_px: float = 0.35
    """The width of the beam, a Gaussian spot of 16 rays."""

    channel_delays_ps: Sequence[float] = ()
    """For several detectors, each one's further delay, as in `0,1200`."""
    channel_efficiencies: Sequence[float] = ()
    """The share of the light that each detector gets. By default they share it equally."""
    channel_dead_times_s: Sequence[float] = ()
    """Each detector's own, in place of `dead_time_s`."""
    channel_dark_rates_hz: Sequence[float] = ()
    """Each detector's own, in place of `dark_rate_hz`."""

    mirror_lag_s: float = 2e-4
    """The time constant with which the mirror follows its command, during a gate too."""
    full_scale_deg: float = 20
    """The optical angle at a command of 1."""
    gain_x: float = 1
    """A factor on the x command."""
    gain_y: float = 1
    """A factor on the y command."""
    offset_x: float = 0
    """An error added to the x command."""
    offset_y: float = 0
    """An error added to the y command."""
    rotation_deg: float = 0
    """How far the scanner is turned about the beam."""
    skew_deg: float = 0
    """How far its axes are from a right angle."""
    two_mirrors: bool = False
    """Angles follow the commands, which bends the field into a pincushion."""

    period_ps: float = 65_536
    """The time between laser pulses, at which arrival times wrap round."""
    tick_ps: float = 16
    """The unit of arrival times."""
    pulse_sigma_ps: float = 80
    """The standard deviation of the Gaussian laser pulse."""
    jitter_sigma_ps: float = 50
    """The standard deviation of the detector's timing."""
    tail_share: float = 0.1
    """The share of photons that come late, in an exponential tail."""
    tail_ps: float = 200
    """The time constant of that tail."""
    time_zero_ps: float = 0
    """The delay of the cables."""
    range_walk_ps_per_mhz: float = 0
    """The shift of arrival times with the signal's rate."""
    response_file: str | None = None
    """A measured response in an .npy, in place of the pulse, jitter and tail."""
    response_tick_ps: float = 8
    """The spacing of that file's samples."""

    def __post_init__(self) -> None:
        for field in fields(self):
            if field.type is float and not field.name.startswith(_MAY_BE_NEGATIVE):
                require_between(field.name, getattr(self, field.name), 0, 1e12)
        require_between("afterpulse_probability", self.afterpulse_probability, 0, 0.9)
        require_between("tail_share", self.tail_share, 0, 1)
        require_between("full_scale_deg", self.full_scale_deg, 0.001, 80)
        require_between("tick_ps", self.tick_ps, 0.01, self.period_ps)
        for name, least in _BY_CHANNEL.items():
            object.__setattr__(self, name, values := tuple(np.ravel(getattr(self, name)).tolist()))
            for value in values:
                require_between(name, value, least, 1e12)
        lengths = {name: len(getattr(self, name)) for name in _BY_CHANNEL if getattr(self, name)}
        if len(set(lengths.values())) > 1:
            given = " and ".join(f"{name} has {length}" for name, length in lengths.items())
            raise InputError(f"each channel needs one value of each kind, but {given}")
        require_between("the number of channels", self.channels, 1, MAX_CHANNELS)

    @property
    def channels(self) -> int:
        return max(1, *(len(getattr(self, name)) for name in _BY_CHANNEL))

    @property
    def efficiencies(self) -> Sequence[float]:
        return self.channel_efficiencies or [1 / self.channels] * self.channels

    def of_channel(self, channel: int) -> "Physics":
        """With that detector's own time zero, dead time and dark rate."""

        def own(values: Sequence[float], otherwise: float) -> float:
            return values[channel] if values else otherwise

        return replace(
            self,
            time_zero_ps=self.time_zero_ps + own(self.channel_delays_ps, 0),
            dead_time_s=own(self.channel_dead_times_s, self.dead_time_s),
            dark_rate_hz=own(self.channel_dark_rates_hz, self.dark_rate_hz),
        )

    @property
    def points_true(self) -> bool:
        crooked = self.offset_x, self.offset_y, self.rotation_deg, self.skew_deg, self.two_mirrors
        return self.gain_x == self.gain_y == 1 and not any(crooked)


def unlike_channels(channels: int) -> dict[str, list[float]]:
    """For an emulated rig of several detectors: each is later and dimmer than the one before."""
    weights = 1 / (1 + np.arange(channels) / 2)
    return {
        "channel_delays_ps": [700.0 * index for index in range(channels)],
        "channel_efficiencies": (weights / weights.sum()).tolist(),
    }

"""The simulated bench's constants. The defaults are a good bench with small, ordinary flaws."""

from dataclasses import dataclass, fields

from pimae.core.tables import require_between

_MAY_BE_NEGATIVE = ("offset_", "rotation_", "skew_", "time_zero_", "range_walk_")


@dataclass(frozen=True)
class Physics:
    signal_rate_hz: float = 30_000
    """From a white surface at the scene's near side."""
    background_rate_hz: float = 400
    dark_rate_hz: float = 100
    dead_time_s: float = 50e-9
    afterpulse_probability: float = 0.005
    afterpulse_decay_s: float = 1e-6
    speckle_shape: float = 30
    """Shape of the gamma distribution of brightness; 0 for no speckle."""
    spot_sigma_px: float = 0.35

    mirror_lag_s: float = 2e-4
    full_scale_deg: float = 20
    gain_x: float = 1
    gain_y: float = 1
    offset_x: float = 0
    offset_y: float = 0
    rotation_deg: float = 0
    skew_deg: float = 0
    two_mirrors: bool = False
    """Angles follow the commands, which bends the field into a pincushion."""

    period_ps: float = 65_536
    tick_ps: float = 16
    pulse_sigma_ps: float = 80
    jitter_sigma_ps: float = 50
    tail_share: float = 0.1
    tail_ps: float = 200
    time_zero_ps: float = 0
    range_walk_ps_per_mhz: float = 0
    response_file: str | None = None
    """A measured response in an .npy, in place of the pulse, jitter and tail."""
    response_tick_ps: float = 8

    def __post_init__(self) -> None:
        for field in fields(self):
            if field.type is float and not field.name.startswith(_MAY_BE_NEGATIVE):
                require_between(field.name, getattr(self, field.name), 0, 1e12)
        require_between("afterpulse_probability", self.afterpulse_probability, 0, 0.9)
        require_between("tail_share", self.tail_share, 0, 1)
        require_between("full_scale_deg", self.full_scale_deg, 0.001, 80)
        require_between("tick_ps", self.tick_ps, 0.01, self.period_ps)

    @property
    def points_true(self) -> bool:
        crooked = self.offset_x, self.offset_y, self.rotation_deg, self.skew_deg, self.two_mirrors
        return self.gain_x == self.gain_y == 1 and not any(crooked)

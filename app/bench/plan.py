"""Putting a bench together: the simulator, a rig, or that rig's emulators."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from pimae.bench.emulating import emulated
from pimae.bench.trust import remember_drivers
from pimae.core.calibration import Calibration
from pimae.core.errors import InputError
from pimae.core.geometry import Aim, Grid
from pimae.core.messages import warn
from pimae.core.plan import Budget, Round
from pimae.core.rig_file import LEVEL_KEYS, RigFile
from pimae.core.store.header import Source
from pimae.core.units import format_seconds
from pimae.core.validation import build
from pimae.formats.pictures import read_scene
from pimae.formats.reading import reading
from pimae.instrument.clocks import Clock, RealClock, VirtualClock
from pimae.instrument.drivers import make_driver
from pimae.instrument.executors.markers import Tagger
from pimae.instrument.executors.waveform_bench import BETWEEN_PIECES_S, PIECE_S
from pimae.instrument.flying import USUAL_LAG_S
from pimae.instrument.gating import channels_of, times_photons
from pimae.instrument.motion import Limits
from pimae.instrument.protocols import ScannerTraits, share_a_clock
from pimae.instrument.rig import CANNOT_FLY, Rig
from pimae.instrument.sweeps import Course, Sweep
from pimae.instrument.waveforms import on_ticks, wanted_tick_s
from pimae.instrument.wiring import require_own_pins
from pimae.sim.bench import Bench
from pimae.sim.devices import SETTLE_S
from pimae.sim.emulators import Emulated
from pimae.sim.physics import Physics, unlike_channels
from pimae.sim.scene import Scene, View
from pimae.sim.scenes import built_in, from_pictures

_SIMULATED_HALF_SPAN = 0.5


@dataclass(frozen=True)
class Assembly:
    rig: Rig
    bench: Bench | None = None
    emulators: dict[str, Emulated] = field(default_factory=dict)


class BenchPlan:
    """Everything that is known about a bench before any device is touched."""

    def __init__(
        self,
        rig_file: RigFile | None,
        emulate: bool = False,
        simulator: Mapping[str, Any] | None = None,
    ) -> None:
        if emulate and not rig_file:
            raise InputError("--emulate rehearses a rig file; name one with --rig")
        self.rig_file, self.simulated = rig_file, emulate or not rig_file
        if simulator and not self.simulated:
            raise InputError(
                "--sim sets the simulator, which a real rig does not use; add --emulate"
            )
        self.source: Source = "simulator" if not rig_file else "emulators" if emulate else "rig"
        self.limits, self.settle_s = Limits(1.0), SETTLE_S
        self._half_span: float | None = _SIMULATED_HALF_SPAN
        self.full_scale_deg: float | None = None
        self.degrees_per_command: float | None = None
        self.can_fly = self.times_photons = self.keeps_tags = not rig_file
        self._channel_names = [""]
        self.has_shutter = not rig_file or bool(rig_file.shutter)
        """The plain simulator has one for its monitor."""
        self._shutter_travel_s = 0.0
        physics = self._learn_from(rig_file) if rig_file else {}
        physics |= simulator or {}
        channels = len(self._channel_names)
        if channels > 1 and not any(key.startswith("channel_") for key in physics):
            physics |= unlike_channels(channels)
        self.physics = build(Physics, physics, "the simulator's settings")
        if emulate and self.physics.channels != channels:
            raise InputError(
                f"the simulator's settings are for {self.physics.channels} detectors, but the rig "
                f"has {channels}"
            )
        if self.simulated and not self.full_scale_deg:
            self.full_scale_deg = self.physics.full_scale_deg

    def _learn_from(self, rig_file: RigFile) -> dict[str, Any]:
        """Take the rig's limits, and return what the simulator must know to emulate it."""
        require_own_pins(devices := {role: make_driver(rig_file, role) for role in rig_file.roles})
        rules = rig_file.rules("scanner")
        scanner, detector = devices["scanner"], devices["detector"]
        self.can_fly = share_a_clock(scanner, detector)
        self.times_photons = times_photons(detector) and bool(
            getattr(detector, "laser_period_ns", 1)
        )
        self.keeps_tags = isinstance(detector, Tagger)
        self._channel_names = [channel.name for channel in channels_of(detector)]
        if not (self.can_fly or hasattr(detector, "set_dwell")):
            raise InputError("the detector has no method set_dwell, and shares no scanner's clock")
        if rig_file.shutter:
            self._shutter_travel_s = rig_file.rules("shutter").travel_ms / 1000
        traits = getattr(scanner, "traits", None)
        traits = traits if isinstance(traits, ScannerTraits) else ScannerTraits()
        if traits.needs_slew_limit and rules.max_slew_per_s is None:
            raise InputError("[scanner] needs a value for max_slew_per_s")
        self.limits = Limits(
            rules.limit,
            traits.round_field,
            rules.max_slew_per_s,
            rig_file.rules("detector").max_rate_hz,
            rules.max_acceleration_per_s2,
        )
        self.settle_s = traits.settle_s if rules.settle_ms is None else rules.settle_ms / 1000
        self._half_span, self.full_scale_deg = (
            rules.half_span,
            rules.full_scale_deg or traits.full_scale_deg,
        )
        if self.full_scale_deg and not traits.linear_in_tangent:
            self.degrees_per_command = None if self.simulated else self.full_scale_deg
            # pimae's maps are linear in the tangent. This one is right at the edge of the field.
            reach = rules.half_span or rules.limit
            slope = math.tan(math.radians(reach * self.full_scale_deg)) / reach
            self.full_scale_deg = math.degrees(math.atan(slope))
        physics = {"full_scale_deg": self.full_scale_deg} if self.full_scale_deg else {}
        if period_ns := rig_file.detector.get("laser_period_ns"):
            physics |= {"period_ps": period_ns * 1000, "tick_ps": 1}
        return physics | rig_file.simulator

    def aim(
        self,
        shape: tuple[int, int],
        calibration: Calibration,
        half_span: float | None = None,
        centre: tuple[float, float] = (0.0, 0.0),
    ) -> Aim:
        """Checked against the limits. A field that nobody sized is the largest that fits."""
        given = half_span or self._half_span
        aim = Aim(
            Grid(shape, given or self.limits.command, centre),
            self.settle_s,
            self.full_scale_deg,
            calibration,
        )
        border = aim.grid.border()
        for _ in range(0 if given else 200):
            if self.limits.allows(aim.commands(border)).all():
                break
            aim = replace(aim, grid=Grid(shape, aim.grid.half_span * 0.99))
        self.limits.check(aim.commands(border))
        return aim

    def budget(self, aim: Aim, frame_s: float | None) -> Budget:
        stepped = not self.can_fly

        def move_s(jump_px: np.ndarray) -> np.ndarray:
            jump = jump_px * aim.grid.pitch
            return aim.waits_s(jump) + self.limits.travel_s(jump, stepped)

        def visits_s(planned: Round) -> np.ndarray:
            sweep = Sweep.of(planned, aim, (0.0, 0.0))
            course = Course.plot(sweep, (0.0, 0.0), self.limits, stepped)
            if stepped or not self.rig_file or not len(course):
                return course.durations_ns() / 1e9
            course = on_ticks(course, wanted_tick_s(course.dwell_s))
            durations_s = course.durations_ns() / 1e9 * (1 + BETWEEN_PIECES_S / PIECE_S)
            durations_s[0] += BETWEEN_PIECES_S / 2 + self._shutter_travel_s
            return durations_s

        return Budget(frame_s or math.inf, move_s, self.can_fly, visits_s)

    def require_flying(self, calibration: Calibration) -> None:
        if not self.can_fly:
            raise InputError(CANNOT_FLY)
        if self.rig_file and calibration.mirror_lag_s is calibration.mirror_delay_s is None:
            warn(
                f"the mirror's lag is taken to be {format_seconds(USUAL_LAG_S)}; if alternate "
                "lines do not meet, run `pimae calibrate lag`"
            )

    def require_tags(self) -> None:
        if self.rig_file and not self.keeps_tags:
            raise InputError(
                "only the drivers swabian and picoquant give single photons for --keep-tags, and "
                f"this rig's is {self.rig_file.detector['driver']}",
                "keep_tags",
            )

    def aiming_keys(self) -> dict[str, Any]:
        return self.rig_file.aiming_keys() if self.rig_file else {}

    def view(self, grid: Grid) -> View:
        return View(grid.shape, grid.pitch * math.tan(math.radians(self.physics.full_scale_deg)))

    def scene(self, name: str, grid: Grid, seed: int) -> Scene:
        """A built-in scene, or one from a picture file."""
        if Path(name).is_file() or (Path(name).suffix and not name.startswith("text:")):
            return from_pictures(self.view(grid), *read_scene(Path(name)))
        return built_in(name, self.view(grid), np.random.default_rng([seed, *b"scene"]))

    def response(self) -> np.ndarray | None:
        if not self.physics.response_file:
            return None
        path = Path(self.physics.response_file)
        with reading(path, "an instrument response"):
            response = np.load(path).astype(float).squeeze()
        if response.ndim != 1 or not np.isfinite(response).all() or not response.max() > 0:
            raise InputError(f"{path} should hold one histogram, with some counts in it")
        return response

    @contextmanager
    def assembled(
        self,
        grid: Grid,
        scene: Callable[[], Scene],
        seed: int,
        realtime: bool = False,
        response: np.ndarray | None = None,
    ) -> Iterator[Assembly]:
        """The devices, not yet opened. `scene` is asked for only if the bench is simulated."""
        if rig_file := self.rig_file:
            remember_drivers(rig_file)
        if rig_file and not self.simulated:
            devices = {role: make_driver(rig_file, role) for role in rig_file.roles}
            yield Assembly(self._rig(devices, RealClock()))
            return
        bench = Bench(scene(), grid, self.physics, seed, VirtualClock(paced=realtime), response)
        with emulated(rig_file, bench, self.can_fly, self._channel_names) as (devices, emulators):
            yield Assembly(self._rig(devices, bench.clock), bench, emulators)

    def _rig(self, devices: Mapping[str, Any], clock: Clock) -> Rig:
        rig = Rig(limits=self.limits, clock=clock, **devices)
        if not (file := self.rig_file):
            return rig
        return replace(
            rig,
            shutter_travel_s=self._shutter_travel_s,
            deadlines_s={role: file.rules(role).deadline_s for role in file.roles},
            levels_v={key: file.detector[key] for key in LEVEL_KEYS if key in file.detector},
        )

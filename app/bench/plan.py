"""Putting a bench together: the simulator, a rig, or that rig's emulators."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from pimae.bench.trust import remember_drivers
from pimae.core.calibration import Calibration
from pimae.core.errors import InputError
from pimae.core.files import File
from pimae.core.geometry import Aim, Grid
from pimae.core.plan import Budget, Round
from pimae.core.tables import build
from pimae.core.units import format_seconds
from pimae.formats.reading import reading
from pimae.instrument.clocks import RealClock, VirtualClock
from pimae.instrument.flying import USUAL_LAG_S
from pimae.instrument.motion import Limits
from pimae.instrument.protocols import ScannerTraits
from pimae.instrument.rig import CANNOT_FLY, Rig
from pimae.instrument.rig_file import RigFile
from pimae.instrument.sweeps import Course, Sweep
from pimae.sim.bench import Bench
from pimae.sim.devices import SETTLE_S, SimulatedClock, SimulatedDetector, SimulatedScanner
from pimae.sim.emulators import EMULATORS
from pimae.sim.emulators.servers import serving
from pimae.sim.emulators.wire import Emulator
from pimae.sim.physics import Physics
from pimae.sim.scenes import Scene, View

log = logging.getLogger("pimae")
_SIMULATED_HALF_SPAN = 0.5


@dataclass(frozen=True)
class Assembly:
    rig: Rig
    bench: Bench | None = None
    emulators: dict[str, Emulator] = field(default_factory=dict)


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
        self.source = "simulator" if not rig_file else "emulators" if emulate else "rig"
        self.limits, self.settle_s = Limits(1.0), SETTLE_S
        self._half_span: float | None = _SIMULATED_HALF_SPAN
        self.full_scale_deg: float | None = None
        self.can_fly = not rig_file
        physics = self._learn_from(rig_file) if rig_file else {}
        self.physics = build(Physics, {**physics, **(simulator or {})}, "the simulator's settings")
        if self.simulated and not self.full_scale_deg:
            self.full_scale_deg = self.physics.full_scale_deg

    def _learn_from(self, rig_file: RigFile) -> dict[str, Any]:
        """Take the rig's limits, and return what the simulator must know to emulate it."""
        rules = rig_file.rules("scanner")
        traits = getattr(rig_file.device("scanner"), "traits", None)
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
            return Course.plot(sweep, (0.0, 0.0), self.limits, stepped).durations_ns() / 1e9

        return Budget(frame_s or math.inf, move_s, self.can_fly, visits_s)

    def require_flying(self, calibration: Calibration) -> None:
        if not self.can_fly:
            raise InputError(CANNOT_FLY)
        if self.rig_file and calibration.mirror_lag_s is calibration.mirror_delay_s is None:
            log.warning(
                "the mirror's lag is taken to be %s; if alternate lines do not meet, run "
                "`pimae calibrate lag`",
                format_seconds(USUAL_LAG_S),
            )

    def aiming_keys(self) -> dict[str, Any]:
        return self.rig_file.aiming_keys() if self.rig_file else {}

    def view(self, grid: Grid) -> View:
        return View(grid.shape, grid.pitch * math.tan(math.radians(self.physics.full_scale_deg)))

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
            yield Assembly(
                Rig(
                    rig_file.device("scanner"),
                    rig_file.device("detector"),
                    self.limits,
                    RealClock(),
                )
            )
            return
        clock = VirtualClock(paced=realtime)
        bench = Bench(scene(), grid, self.physics, seed, clock, response)
        if not rig_file:
            pair = SimulatedScanner(bench), SimulatedDetector(bench)
            yield Assembly(Rig(*pair, self.limits, clock, SimulatedClock(bench)), bench)
            return
        devices: dict[str, Any] = {
            "scanner": SimulatedScanner(bench),
            "detector": SimulatedDetector(bench),
        }
        emulators = {}
        with ExitStack() as servers:
            for role in devices:
                table = getattr(rig_file, role)
                if kind := EMULATORS.get(table["driver"].lower()):
                    emulators[role] = kind(bench, table)
                    devices[role] = rig_file.device(
                        role, address=servers.enter_context(serving(emulators[role]))
                    )
                else:
                    log.warning(
                        "there is no emulator for %s, so the simulator stands in for it",
                        table["driver"],
                    )
            yield Assembly(
                Rig(devices["scanner"], devices["detector"], self.limits, clock), bench, emulators
            )


@contextmanager
def wire_logging(path: File | None) -> Iterator[None]:
    """Append every command and reply to `path`."""
    if not path:
        yield
        return
    logger = logging.getLogger("pimae.wire")
    try:
        handler = logging.FileHandler(path, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        logger.setLevel(logging.NOTSET)
        logger.removeHandler(handler)
        handler.close()

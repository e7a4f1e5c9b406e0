"""Carrying out a scan's settings: bench, planner and store, joined to the acquisition loop."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from pimae.bench.plan import Assembly
from pimae.core.calibration import Calibration
from pimae.core.errors import InputError
from pimae.core.frame import Timebase
from pimae.core.store import Run, RunHeader, RunWriter, create_run
from pimae.core.units import format_seconds
from pimae.core.visits import Planner, Round, Visits
from pimae.instrument.clocks import VirtualClock
from pimae.instrument.engine import Scan
from pimae.instrument.rig import Rig
from pimae.scan.settings import ScanSettings
from pimae.scanpatterns.planners import AdaptivePlanner, FixedPlanner
from pimae.sim.photons import require_timeable
from pimae.sim.replay import Replay
from pimae.sim.scenes import Scene

log = logging.getLogger("pimae")


class TimedPlanner:
    """Counts the seconds that the mirror would stand still while the planner thinks."""

    def __init__(self, planner: Planner) -> None:
        self.planner, self.seconds = planner, 0.0

    def next_round(self, frame_index: int, so_far: Visits) -> Round | None:
        start_s = time.perf_counter()
        planned = self.planner.next_round(frame_index, so_far)
        self.seconds += time.perf_counter() - start_s
        return planned


class Recording:
    """One scan, checked and ready. Nothing has been opened, moved or written yet."""

    def __init__(
        self, settings: ScanSettings, inputs: Mapping[str, np.ndarray], calibration: Calibration
    ) -> None:
        self.plan = settings.bench_plan()
        if settings.timing and self.plan.simulated and not settings.replay:
            require_timeable(self.plan.physics, settings.dwell_s)
        self.aim = self.plan.aim(settings.shape, calibration, settings.half_span)
        self.settings = replace(settings, half_span=self.aim.grid.half_span)
        self.inputs, self.calibration = inputs, calibration
        self.planning_s = 0.0
        self.on_assembly: Callable[[Assembly], object] = lambda assembly: None
        """Sees the devices before they are opened, for instance to give an emulator a fault."""
        self._doubt = None
        if settings.scan_pattern.kind == "adaptive":
            from pimae.scan.doubt import NetworkDoubt

            self._doubt = NetworkDoubt(self.settings, calibration)

    @contextmanager
    def _assembled(self, visits_before: int) -> Iterator[Assembly]:
        settings, inputs = self.settings, self.inputs
        if settings.replay:
            replay = Replay(Run(settings.replay))
            yield Assembly(Rig(replay, replay, self.plan.limits, VirtualClock(settings.realtime)))
            return
        # Resumed emulators cannot be rehearsed, and must not draw the same photons again.
        seed = settings.seed + (visits_before if settings.emulate else 0)
        with self.plan.assembled(
            self.aim.grid,
            lambda: Scene(inputs["scene_reflectivity"], inputs["scene_range_m"]),
            seed,
            settings.realtime,
            inputs.get("response"),
        ) as assembly:
            self.on_assembly(assembly)
            yield assembly

    def start(self, out: Path) -> None:
        # The store is entered first, so that it is tidied only after the mirror is parked.
        with ExitStack() as store, self._assembled(0) as assembly, assembly.rig.opened() as rig:
            header = self._header(rig)
            replayed = Run(self.settings.replay).truth() if self.settings.replay else {}
            truth = assembly.bench.truth(rig.dwell_s) if assembly.bench else replayed
            create_run(out, header, inputs=self.inputs, truth=truth)
            self._record(rig, store.enter_context(RunWriter.recording(out)))

    def _header(self, rig: Rig) -> RunHeader:
        settings, scale = self.settings, self.aim.tangent_per_command
        tangent_per_px = scale and scale * self.aim.grid.pitch
        return RunHeader(
            settings.shape,
            settings.frames,
            "replay" if settings.replay else self.plan.source,
            settings.to_json(),
            rig.devices,
            None if self.calibration == Calibration() else self.calibration.to_json(),
            self._set_up(rig),
            Run(settings.replay).header.tangent_per_px if settings.replay else tangent_per_px,
        )

    def resume(self, path: Path) -> None:
        with RunWriter.recording(path) as writer:
            run = writer.run
            measured = run.visits[run.visits["round"] > 0]
            with self._assembled(run.visit_count) as assembly, assembly.rig.opened() as rig:
                self._set_up(rig)
                if len(measured) and not math.isclose(measured["dwell_s"][0], rig.dwell_s):
                    raise InputError(
                        f"{path} was scanned with another gate than this detector's "
                        f"{format_seconds(rig.dwell_s)}"
                    )
                if rig.devices != run.header.devices:
                    log.warning(
                        "%s was begun with other devices: %s",
                        path,
                        " and ".join(run.header.devices.values()),
                    )
                if (
                    isinstance(rig.clock, VirtualClock)
                    and not self.settings.emulate
                    and len(measured)
                ):
                    self._rehearse(rig, rig.clock, Visits(measured).pixels)
                self._record(rig, writer)

    def _set_up(self, rig: Rig) -> Timebase | None:
        rig.set_dwell(self.settings.dwell_s)
        if not self.settings.replay:
            self.calibration.warn_of_other_devices(rig.devices)
            self.calibration.warn_of_other_aim(self.plan.aiming_keys(), self.aim.grid.half_span)
        return rig.timebase() if self.settings.timing else None

    def _rehearse(self, rig: Rig, clock: VirtualClock, pixels: np.ndarray) -> None:
        """Bring the simulator's mirror, clock and random streams to where the run stopped."""
        clock.paced = False
        for _ in rig.measure(rig.sweep(self.aim, 0, pixels), self.settings.timing):
            pass
        clock.paced = self.settings.realtime

    def _record(self, rig: Rig, writer: RunWriter) -> None:
        settings, run, pattern = self.settings, writer.run, self.settings.scan_pattern
        own_mask = self.inputs.get("mask")
        planner = TimedPlanner(
            AdaptivePlanner(pattern, settings.seed, self._doubt, run.header.timebase)
            if self._doubt
            else FixedPlanner(pattern, settings.seed, own_mask)
        )
        pixels = (
            pattern.cell_count * pattern.patch_px**2 if own_mask is None else int(own_mask.sum())
        )
        with tqdm(
            desc="scanning",
            total=pixels * settings.frames,
            initial=run.visit_count,
            unit="px",
            delay=1,
            leave=False,
            disable=None,
        ) as bar:
            extended = Run(settings.extend) if settings.extend else None
            Scan(
                rig, self.aim, planner, settings.budget_s or math.inf, extended, bar.update
            ).record(writer)
        self.planning_s = planner.seconds

"""Carrying out a scan's settings: bench, planner and store, joined to the engine."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from pimae.bench.plan import Assembly, BenchPlan
from pimae.core.calibration import Calibration
from pimae.core.errors import InputError
from pimae.core.geometry import Grid
from pimae.core.messages import warn
from pimae.core.publisher import Publisher
from pimae.core.settings import ScanSettings
from pimae.core.store import RunHeader, create_run
from pimae.core.units import format_seconds
from pimae.core.visits import Visits
from pimae.instrument.clocks import VirtualClock
from pimae.instrument.engine import Engine
from pimae.instrument.links.wire_log import wire_logging
from pimae.instrument.rig import Rig
from pimae.instrument.stopping import Stop
from pimae.reports.run import Run, RunWriter
from pimae.scan import simulated_scene
from pimae.scan.planning import Planning
from pimae.scanpatterns.layout import PatternLayout
from pimae.sim.bench import rates_hz
from pimae.sim.movies import Movie
from pimae.sim.photons import require_timeable
from pimae.sim.replay import Replay


class Recording:
    """One scan, checked and ready. Nothing has been opened, moved or written yet."""

    def __init__(self, settings: ScanSettings, inputs: Mapping[str, np.ndarray] = {}) -> None:
        settings.require_consistent()
        if "scene_range_m" not in inputs:
            settings = simulated_scene.with_its_physics(settings)
        patch_px = PatternLayout.of_scan(settings).patch_px
        self.plan = BenchPlan(settings.rig, settings.emulate, settings.simulator)
        if settings.keep_tags:
            self.plan.require_tags()
        self.aim = self.plan.aim(
            settings.shape, settings.calibration, settings.half_span, settings.centre
        )
        self.settings = replace(settings, half_span=self.aim.grid.half_span, patch_px=patch_px)
        self.inputs = dict(inputs)
        if self.plan.simulated and not settings.replay:
            if "scene_range_m" not in inputs:
                name = settings.scene or "letters"
                self.inputs |= simulated_scene.scene_inputs(
                    name, settings.seed, self.plan, self.aim.grid
                )
            if settings.timing:
                rates = rates_hz(Movie.of(self.inputs).scene(0), self.plan.physics)
                require_timeable(rates.max(), settings.dwell_s)
        self.planning = Planning(settings, self.plan, self.aim)
        self.events, self.stop = Publisher(), Stop()
        self.planning_s = 0.0
        self.on_assembly: Callable[[Assembly], object] = lambda assembly: None
        """Sees the devices before they are opened, for instance to give an emulator a fault."""

    def start(self, out: Path) -> Run:
        # The store is entered first, so that it is tidied only after the mirror is parked.
        with self._scanning() as store, self._opened(0) as assembly:
            header = self._header(assembly.rig)
            truth, grows = self._first_truth(assembly), self._moves(assembly)
            create_run(out, header, inputs=self.inputs, truth=truth, truth_grows=grows)
            self._record(assembly, writer := store.enter_context(RunWriter.recording(out)))
        return writer.run

    def resume(self, path: Path) -> None:
        with self._scanning() as store:
            writer = store.enter_context(RunWriter.recording(path))
            run = writer.run
            with self._opened(run.visit_count) as assembly:
                rig = assembly.rig
                if run.dwell_s and not math.isclose(run.dwell_s, rig.gating.gate_s):
                    raise InputError(
                        f"{path} was scanned with another gate than this detector's "
                        f"{format_seconds(rig.gating.gate_s)}"
                    )
                if len(rig.gating.channels) != len(run.header.channels):
                    raise InputError(
                        f"{path} was begun with {len(run.header.channels)} channels, but this "
                        f"detector has {len(rig.gating.channels)}"
                    )
                if rig.devices != run.header.devices:
                    others = " and ".join(run.header.devices.values())
                    warn(f"{path} was begun with other devices: {others}")
                if isinstance(rig.clock, VirtualClock) and not self.settings.emulate:
                    self._rehearse(assembly, rig.clock, run)
                self._record(assembly, writer)

    @contextmanager
    def _scanning(self) -> Iterator[ExitStack]:
        with (
            self.stop.running(),
            self.events.announcing(),
            wire_logging(self.settings.wire_log),
            ExitStack() as store,
        ):
            self.planning.load()  # before the mirror is enabled
            yield store

    @contextmanager
    def _opened(self, visits_before: int) -> Iterator[Assembly]:
        settings, calibration = self.settings, self.settings.calibration
        with self._assembled(visits_before) as assembly:
            assembly.rig.stop = self.stop
            self.on_assembly(assembly)
            with assembly.rig.opened(settings.dwell_s) as rig:
                if not settings.replay:
                    calibration.warn_of_other_devices(rig.devices)
                    calibration.warn_of_other_aim(self.plan.aiming_keys(), self.aim.grid.half_span)
                yield assembly

    @contextmanager
    def _assembled(self, visits_before: int) -> Iterator[Assembly]:
        settings, inputs = self.settings, self.inputs
        if settings.replay:
            replay = Replay(Run(settings.replay), VirtualClock(settings.realtime))
            yield Assembly(Rig(replay, replay, self.plan.limits, replay.clock, replay))
            return
        # Resumed emulators cannot be rehearsed, and must not draw the same photons again.
        seed = settings.seed + (visits_before if settings.emulate else 0)
        with self.plan.assembled(
            self.aim.grid,
            lambda: Movie.of(inputs).scene(0),
            seed,
            settings.realtime,
            inputs.get("response"),
        ) as assembly:
            if assembly.bench and settings.whole_field:
                assembly.bench.field = Grid(settings.whole_field[:2], settings.whole_field[2])
            yield assembly

    def _first_truth(self, assembly: Assembly) -> dict[str, np.ndarray]:
        """By layer (frames, height, width). One frame stands for all of a still scene."""
        if assembly.bench:
            truth = assembly.bench.truth(assembly.rig.gating.gate_s)
            return {layer: picture[None] for layer, picture in truth.items()}
        return Run(self.settings.replay).truth(slice(None)) if self.settings.replay else {}

    def _moves(self, assembly: Assembly) -> bool:
        return bool(assembly.bench) and "mover_range_m" in self.inputs

    def _header(self, rig: Rig) -> RunHeader:
        settings, scale = self.settings, self.aim.tangent_per_command
        tangent_per_px = scale and scale * self.aim.grid.pitch
        turn_deg = None if settings.calibration.tangent_x_terms else self.plan.degrees_per_command
        if settings.replay:
            source = Run(settings.replay).header
            tangent_per_px, turn_deg = source.tangent_per_px, source.degrees_per_command
            if turn_deg and source.grid:  # the same angles, from the replay's own commands
                turn_deg *= source.grid.pitch / self.aim.grid.pitch
        timebase = rig.gating.timebase() if settings.timing else None
        return RunHeader(
            settings.shape,
            settings.frames,
            "replay" if settings.replay else self.plan.source,
            settings,
            note=settings.note,
            tags=settings.tags,
            devices=rig.devices,
            bench_calibration=None
            if settings.calibration == Calibration()
            else settings.calibration,
            timebase=timebase,
            tag_period_ps=timebase.period_ps if timebase and settings.keep_tags else None,
            channels=rig.gating.channels,
            tangent_per_px=tangent_per_px,
            degrees_per_command=turn_deg,
            dwell_s=rig.gating.gate_s,
        )

    def _rehearse(self, assembly: Assembly, clock: VirtualClock, run: Run) -> None:
        """Bring the simulator's mirror, clock and random streams to where the run stopped."""
        engine = Engine(assembly.rig, self.aim, self.settings.timing)
        clock.paced = False
        for index in range(run.last_frame + 1):
            if assembly.bench and self._moves(assembly):
                assembly.bench.scene = Movie.of(self.inputs).scene(index)
            for planned, _rows in run.history(index).measured():
                for _ in engine.measure(planned, index):
                    pass
        clock.paced = self.settings.realtime

    def _record(self, assembly: Assembly, writer: RunWriter) -> None:
        player = None
        if assembly.bench and self._moves(assembly):
            gate_s = assembly.rig.gating.gate_s
            player = simulated_scene.MoviePlayer(
                assembly.bench, Movie.of(self.inputs), gate_s, writer
            )
            player.show(writer.run.last_frame)

        def begin_frame(index: int) -> Visits | None:
            if player:
                player.show(index)
            return self.planning.carried(index)

        engine = Engine(assembly.rig, self.aim, self.settings.timing, self.events)
        if period_ps := writer.run.header.tag_period_ps:
            engine.tag_period_s = period_ps / 1e12
        planner = self.planning.planner(assembly.rig, writer.run.header, self.inputs.get("mask"))
        try:
            engine.record(writer, planner, self.planning.budget, begin_frame)
        finally:
            if player:
                player.save()
        self.planning_s = engine.planning_s

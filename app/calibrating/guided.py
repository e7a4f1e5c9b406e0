"""`calibrate`: measure into a run, fit that run, and merge the result into one file."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pimae.bench.plan import BenchPlan
from pimae.bench.progress import progress_bar
from pimae.calibration import dot_grid
from pimae.calibration.fitting import NothingToMeasure
from pimae.calibration.kinds import KINDS
from pimae.calibration.measuring import Guide, Props, Setup
from pimae.calibration.merging import fit_and_merge, protect_real
from pimae.calibration.simulated_operator import SimulatedOperator
from pimae.core.calibration import Calibration
from pimae.core.checks import require_between, require_known
from pimae.core.errors import InputError
from pimae.core.events import Listener
from pimae.core.files import File, free_name, require_free
from pimae.core.geometry import Aim, Grid
from pimae.core.messages import inform, messages_to, warn
from pimae.core.publisher import Publisher
from pimae.core.rig_file import RigFile
from pimae.core.store import Run
from pimae.core.store.header import Source
from pimae.instrument.engine import Engine
from pimae.instrument.links.wire_log import wire_logging
from pimae.instrument.rig import Rig
from pimae.instrument.stopping import Stop
from pimae.reports import figures
from pimae.reports.calibration import save_fit_figure
from pimae.sim.scene import WALL_M
from pimae.sim.scenes import built_in

_DENSITIES = (0, 0.3, 0.6, 1, 1.5, 2)
_SIMULATED_MARGIN = 1.25


def calibration_path(
    out: File | None, rig: File | None, emulate: bool, from_run: File | None = None
) -> Path:
    """A rehearsal never defaults to the real rig's file."""
    if out or emulate or (from_run and Run(from_run).header.source == "emulators"):
        return Path(out or "calibration-emulated.json")
    return Path((rig and RigFile.load(Path(rig)).calibration) or "calibration.json")


def calibrate(
    kind: str,
    out: File | None = None,
    *,
    rig: File | None = None,
    emulate: bool = False,
    simulator: Mapping[str, Any] | None = None,
    prompt: Callable[[str], object] | None = None,
    grid_distance_m: float | None = None,
    dot_pitch_m: float = dot_grid.PITCH_M,
    wall_distance_m: float | None = None,
    densities: Sequence[float] | None = None,
    from_run: File | None = None,
    seed: int = 0,
    wire_log: File | None = None,
    stop: Stop | None = None,
    listener: Listener | None = None,
) -> Calibration:
    """Measure the bench, fit the result, and merge it into a calibration file.

    Each kind's raw measurement is kept beside that file as a run, with a figure of the fit.

    Parameters
    ----------
    kind : str
        "dark" (dark rate and ambient light), "deadtime" (dead time and afterpulsing), "lag" (the
        mirror's settling), "geometry" (where commands send the beam), "timing" (time zero, the
        response and range walk), "speckle" (its contrast), or "all" for each in turn.
    out : path, optional
        The file to merge into. Without it, that is the one that the rig file names, or else
        calibration.json. For a rehearsal it is calibration-emulated.json.
    rig : path, optional
        A rig file. Without one, the simulator is used.
    emulate : bool, default False
        Rehearse the rig on emulators of its devices.
    simulator : dict, optional
        Constants of the simulator, as in `{"rotation_deg": 3}`.
    prompt : callable, optional
        It is called with each instruction for the operator, and returns once that is carried out.
        On a real rig give one, such as `input`: without it, nothing waits for the operator.
    grid_distance_m : float, optional
        From the mirror to the printed grid of dots, in metres. A real rig needs it for "geometry".
    dot_pitch_m : float, default 0.02
        From one dot to the next as measured on the print, in metres.
    wall_distance_m : float, optional
        From the mirror to the flat target, in metres. A real rig needs it for "timing".
    densities : sequence of float, optional
        The optical densities of your filters, of which at least four must differ. Without it, they
        are 0, 0.3, 0.6, 1, 1.5 and 2.
    from_run : Run or path, optional
        Fit this stored measurement of the same `kind` again, and measure nothing.
    seed : int, default 0
        Seeds the simulator.
    wire_log : path, optional
        Append every command and reply to this file.
    stop : pimae.instrument.stopping.Stop, optional
        Another thread can end the calibration by calling its `request()`.
    listener : callable, optional
        It is called with each event of each measurement. They are those of `pimae.events`.

    Returns
    -------
    Calibration
        All that the file now holds.

    Raises
    ------
    PimaeError
        If a fit is poor. The message gives the cause, and that kind's values stay as they were.

    Examples
    --------
    >>> calibration = pimae.calibrate("dark", "bench.json", simulator={"dark_rate_hz": 2000})
    >>> round(calibration.dark_rate_hz, -3)
    2000.0
    """
    require_known("calibration", kind, (*KINDS, "all"))
    if (path := calibration_path(out, rig, emulate, from_run)).exists():
        calibration = Calibration.load(path)
    else:
        require_free(path)
        calibration = Calibration()
    if from_run:
        return _fit(Run(from_run), kind, calibration, path)
    plan = BenchPlan(RigFile.load(Path(rig)) if rig else None, emulate, simulator)
    protect_real(calibration, plan.source, path)
    grid = plan.aim((64, 64), Calibration()).grid
    props = Props(
        grid_distance_m
        or dot_pitch_m * (2 * dot_grid.REACH + 1.2) / (plan.view(grid).tangent_per_px * 64),
        dot_pitch_m,
        wall_distance_m or WALL_M,
        _DENSITIES if densities is None else np.asarray(densities, float).tolist(),
    )
    for density in props.densities:
        require_between("an optical density", density, 0, 8)
    if len(set(props.densities)) < 4:
        raise InputError("--densities needs at least four different values")
    kinds = _possible_kinds(kind, plan)
    for needs, option, given in (
        ("geometry", "--grid-distance", grid_distance_m),
        ("timing", "--wall-distance", wall_distance_m),
    ):
        if needs in kinds and not plan.simulated and not given:
            raise InputError(
                f"calibrating {needs} needs the target's distance from the mirror, "
                f"as in {option} 0.5m"
            )
    with (
        Publisher().announcing() as log,
        wire_logging(wire_log),
        _bench(plan, grid, props, seed, prompt, stop or Stop()) as (opened, arrange),
    ):
        calibration.warn_of_other_devices(opened.devices)
        for each in kinds:
            aim = Aim(grid, plan.settle_s, plan.full_scale_deg, calibration)
            guide = Guide(Engine(opened, aim), arrange, props, plan.aiming_keys())
            kept_at = free_name(path.with_name(f"{path.stem}-{each}.zarr"))
            run = _measure(guide, each, plan.source, kept_at, listener)
            with messages_to(log):  # at once, in the dark, so that they precede the next prompt
                try:
                    calibration = _fit(run, each, calibration, path)
                except NothingToMeasure as error:
                    if kind != "all":
                        raise
                    warn(str(error))
    return calibration


def _possible_kinds(kind: str, plan: BenchPlan) -> Sequence[str]:
    if kind != "all":
        return [kind]
    if not plan.times_photons:
        inform("timing is left out, as this detector is not set up to time photons")
        return [each for each in KINDS if each != "timing"]
    return list(KINDS)


@contextmanager
def _bench(
    plan: BenchPlan,
    grid: Grid,
    props: Props,
    seed: int,
    prompt: Callable[[str], object] | None,
    stop: Stop,
) -> Iterator[tuple[Rig, Callable[[Setup], None]]]:
    wide = Grid((170, 170), grid.half_span * _SIMULATED_MARGIN)
    view = plan.view(wide)
    with (
        plan.assembled(
            wide,
            lambda: built_in("wall", view, np.random.default_rng(0)),
            seed,
            response=plan.response(),
        ) as assembly,
        replace(assembly.rig, stop=stop).opened() as rig,
    ):
        hands = assembly.bench and SimulatedOperator(
            assembly.bench,
            view,
            rig.limits.rate_hz,
            props.grid_distance_m,
            props.dot_pitch_m,
            props.wall_distance_m,
        )

        def arrange(setup: Setup) -> None:
            rig.light.shut()
            rig.light.wanted = setup.laser_on and setup.transmission > 0
            if rig.shutter is not None:
                setup = setup.with_shutter()
            if hands:
                hands(setup)
            if prompt:
                with rig.stop.interruptible():
                    prompt(setup.instruction)
            elif not hands:
                inform(setup.instruction)

        yield rig, arrange


def _measure(guide: Guide, kind: str, source: Source, path: Path, listener: Listener | None) -> Run:
    measurement, events = KINDS[kind].measure(guide), Publisher()
    unsubscribe = events.subscribe(listener) if listener else lambda: None
    try:
        with progress_bar(events, kind):
            guide.record(measurement, source, path, events)
    finally:
        unsubscribe()
    return Run(path)


def _fit(run: Run, kind: str, known: Calibration, path: Path) -> Calibration:
    calibration, fit = fit_and_merge(run, kind, known, path)
    save_fit_figure(fit.plot, kind, figure := figures.beside(run.path))
    inform(f"{kind} is calibrated; see {figure}. The raw measurement is {run.path}")
    return calibration

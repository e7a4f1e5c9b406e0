"""`acquire`, `resume` and `start`."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pimae.bench.progress import progress_bar
from pimae.core.errors import InputError, PimaeError
from pimae.core.files import File, as_typed, require_free
from pimae.core.messages import warn
from pimae.reports.run import Run
from pimae.scan.handle import Scan
from pimae.scan.options import settings_of, shows_options
from pimae.scan.preparing import new_scan, resumed_scan


def acquire(out: File = "run.zarr", **options: Any) -> Run:
    """Scan into a new run: on the rig if one is named, or else on the simulator.

    An option that is left at None has the default that is listed below.

    Parameters
    ----------
    out : path, default "run.zarr"
        The new run. It must not exist yet.
    pattern : str, default "random90"
        Where the beam goes. "random", "adaptive", "bluenoise", "stratified" and "coarse" end in the
        percentage of pixels that is left out. "raster" stops at every pixel, and "flying" crosses
        them all without stopping. "auto" chooses for itself, and needs `budget_s`, `until_share`
        or `until_m`.
    size : int or (int, int), default 32
        The side of the frame in pixels, or its height and width.
    patch_px : int, optional
        The side, in pixels, of the squares that are scanned or left out together. Without it, that
        is 2 for a random pattern and 1 for the others.
    dwell_s : float, default 0.01
        The counting time at each pixel, in seconds.
    frames : int, default 1
        How many frames to scan, each with a new pattern.
    seed : int, optional
        Seeds the pattern and the simulator. Without it, one is drawn at random and stored.
    region : (int, int, int, int), optional
        Scan only this box: its top row, left column, height and width, in pixels.
    mask : path, optional
        Scan the bright pixels of this picture or array file, or those listed in this CSV. It takes
        the place of `pattern` and `budget_s`.
    budget_s : float, optional
        The most bench time that a frame may take, in seconds, with moving and settling included.
    until_share : float, optional
        Stop an adaptive or auto scan when the root mean square of the error bars has fallen to this
        share of the mean intensity, such as 0.15.
    until_m : float, optional
        Stop such a scan when the mean error bar of depth has fallen to this many metres. It needs
        `timing`.
    timing : bool, default False
        Record the photons' arrival times, for depth.
    keep_tags : bool, default False
        Also keep every single photon's laser pulse, delay and channel, and the markers. It implies
        `timing`, and needs the simulator, or a Swabian or PicoQuant tagger.
    scene : str or path, optional
        What the simulator looks at: "letters" unless you name another, such as "chart", "chair",
        "text:Hi", "moving" or a picture file.
    simulator : dict, optional
        Constants of the simulator, as in `{"signal_rate_hz": 900}`.
    rig : path, optional
        A rig file. Without one, the simulator is used.
    emulate : bool, default False
        Rehearse the rig on emulators of its devices.
    realtime : bool, default False
        Let a simulated scan take as long as a real one.
    replay : Run or path, optional
        Answer each visit from this fully scanned run, in place of a bench. Its size, frames and
        dwell are kept.
    extend : Run or path, optional
        Start the new run with this one's pixels, and add more. Its bench, size, dwell and
        calibration are kept.
    one_way : bool, default False
        With the pattern "flying", fly every line from left to right.
    zoom : (int, int, int, int), optional
        Scan this box of the run `of` again: its top row, left column, height and width, in that
        run's pixels. `size` is then the number of new pixels along the box's longer side.
    of : Run or path, optional
        The run that `zoom` looks into.
    calibration : Calibration or path, optional
        Use this one in place of the one that the rig file names.
    wire_log : path, optional
        Append every command and reply to this file.
    note : str, optional
        Any text to keep with the run.
    tags : dict, optional
        Names and values to keep with the run as text, as in `{"sample": "A3"}`.

    Returns
    -------
    Run
        The finished run.

    Raises
    ------
    InputError
        If an option cannot be used, or `out` exists.
    SafetyError
        If the scan would break a limit of the rig.
    DeviceError
        If an instrument fails. The visits so far are saved, and `resume` goes on from them.

    Examples
    --------
    >>> run = pimae.acquire("run.zarr", pattern="random75", size=16, dwell_s=0.005, scene="R")
    >>> print(run.frame().mask.sum(), "of 256 pixels were scanned")
    64 of 256 pixels were scanned
    """
    require_free(out := Path(out))
    recording = new_scan(options)
    with _resume_hint(out), progress_bar(recording.events, "scanning"):
        run = recording.start(out)
    if recording.settings.extend and not any(rows["round"].any() for rows in run.visit_blocks()):
        warn(f"nothing was added: give a --pattern that masks less than {options['extend']} does")
    return run


def resume(run: File, *, rig: File | None = None, wire_log: File | None = None) -> Run:
    """Finish an interrupted run, with its own settings.

    Parameters
    ----------
    run : Run or path
        The run. One that is complete already is left as it is, with a warning.
    rig : path, optional
        A rig file, for devices that have new addresses. It may differ from the run's own only in
        how the devices are reached.
    wire_log : path, optional
        Append every command and reply to this file.

    Returns
    -------
    Run
        The finished run.

    Raises
    ------
    InputError
        If `acquire` or `start` did not make the run, or `rig` describes another bench.
    SafetyError
        If the mirror's settings in the run's rig file have changed since the run was begun.

    Examples
    --------
    >>> scan = pimae.start("run.zarr", size=16, realtime=True)
    >>> unsubscribe = scan.subscribe(lambda event: scan.stop())  # at the first event
    >>> unfinished = scan.wait()
    >>> pimae.resume(unfinished).complete
    True
    """
    settings_of(stored := Run(run))
    if stored.complete:
        warn(f"{stored.path} is complete already")
        return stored
    recording = resumed_scan(stored, rig, wire_log)
    with _resume_hint(stored.path), progress_bar(recording.events, "scanning"):
        recording.resume(stored.path)
    return Run(run)


def start(out: File = "run.zarr", **options: Any) -> Scan:
    """Begin the scan that `acquire` would make, on a thread of its own, and return at once.

    Parameters
    ----------
    out : path, default "run.zarr"
        The new run. It must not exist yet.
    **options
        All the others are those of `acquire`.

    Returns
    -------
    Scan
        The handle by which you follow the scan, stop it or wait for it.

    Raises
    ------
    InputError
        If an option cannot be used, or `out` exists. `Scan.wait` raises what goes wrong later.

    Examples
    --------
    >>> scan = pimae.start("run.zarr", pattern="raster", size=8)
    >>> run = scan.wait()
    >>> len(run.visits)
    64
    """
    require_free(path := Path(out).absolute())  # the program may change its folder meanwhile
    recording = new_scan(options)
    return Scan(recording, recording.start, path)


def start_resuming(run: File, *, rig: File | None = None) -> Scan:
    """Go on with an interrupted run as `resume` does, but return at once as `start` does.

    Parameters
    ----------
    run : Run or path
        The run, which must not be complete.
    rig : path, optional
        A rig file, for devices that have new addresses.

    Returns
    -------
    Scan
        The handle by which you follow the scan, stop it or wait for it.

    Examples
    --------
    >>> scan = pimae.start("run.zarr", size=16, realtime=True)
    >>> unsubscribe = scan.subscribe(lambda event: scan.stop())  # at the first event
    >>> pimae.start_resuming(scan.wait()).wait().complete
    True
    """
    if (stored := Run(run)).complete:
        raise InputError(f"{stored.path} is complete already")
    recording = resumed_scan(stored, rig, None)
    return Scan(recording, recording.resume, stored.path.absolute())


shows_options(acquire)
shows_options(start)


@contextmanager
def _resume_hint(path: Path) -> Iterator[None]:
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        # A run that cannot be read must not hide the cause, which may be about the mirror.
        with suppress(PimaeError, OSError):
            if not isinstance(error, InputError) and not (run := Run(path)).complete:
                error.add_note(
                    f"{run.visit_count:,} visits are saved. "
                    f"To go on: pimae acquire --resume {as_typed(path)}"
                )
        raise

"""`import_scan`: other people's files become runs."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np

from pimae.core.calibration import Calibration, DetectorKind
from pimae.core.checks import require_between, unknown, whole
from pimae.core.errors import InputError
from pimae.core.files import File, discard_leftovers, require_free
from pimae.core.frame import MAX_SIDE_PX, Channel, Frame, Timebase, as_shape
from pimae.core.geometry import tangent_per_px
from pimae.core.messages import warn
from pimae.core.store import RunHeader, create_run
from pimae.core.units import FWHM_IN_SIGMAS, format_seconds
from pimae.core.visits import Visits
from pimae.files.tag_import import checked_markers, import_tags
from pimae.formats.axes import checked_axes
from pimae.formats.npz_context import read_context
from pimae.formats.readers import read_recording
from pimae.formats.recording import Recording, Values, Wishes
from pimae.reports.run import Run


def import_scan(
    source: File,
    out: File,
    *,
    size: int | tuple[int, int] | None = None,
    variable: str | None = None,
    axes: str | None = None,
    bin_axis: int | None = None,
    values: Values | None = None,
    first_pixel: int | None = None,
    tick_ps: float | None = None,
    period_ps: float | None = None,
    pulse_fwhm_ps: float | None = None,
    dwell_s: float | None = None,
    dead_time_s: float | None = None,
    detector: DetectorKind | None = None,
    field_deg: float | None = None,
    channel: int | None = None,
    keep_frames: bool = False,
    line_shift_px: float | None = None,
    keep_tags: bool = False,
    sync_channel: int | None = None,
    markers: Mapping[str, int] | None = None,
    both_ways: bool = False,
) -> Run:
    """Read counts or photon times from a file of your own into a new run.

    Parameters
    ----------
    source : path
        An npz, npy, MATLAB, HDF5, Photon-HDF5, PTU, SDT or CSV file, a picture, or a folder of
        per-pixel CSVs.
    out : path
        The new run. It must not exist yet.
    size : int or (int, int), optional
        The side of the frame in pixels, or its height and width, where the file leaves that open.
    variable : str, optional
        The variable, column or image that holds the scan, where the file has several.
    axes : str, optional
        What each axis of an array is, as in "CYXH": T for frames, C for channels, Y for rows, X for
        columns and H for time bins. Without it, the file's own labels say.
    bin_axis : int, optional
        The time axis of a cube of histograms, from 0. Without it or a label, that is the last.
    values : {"counts", "rates", "times"}, optional
        What the numbers are: photons, photons a second, or each one photon's arrival in ticks.
    first_pixel : {0, 1}, optional
        The number of the first row and column in a list of pixels, where that does not show.
    tick_ps : float, optional
        The unit of the time tags, or the width of a bin, in picoseconds.
    period_ps : float, optional
        The time between laser pulses, in picoseconds.
    pulse_fwhm_ps : float, optional
        The pulse's full width at half height, in picoseconds. Without it, the width is estimated
        from the photons.
    dwell_s : float, optional
        The counting time at each pixel, in seconds, which the corrections for dead time and pile-up
        need. If the file gives each pixel an exposure of its own, that is kept.
    dead_time_s : float, optional
        How long each detector is blind after a click, in seconds.
    detector : {"free-running", "rearmed"}, optional
        Whether it counts again after its dead time, or only from the next laser pulse on. Without
        it, that is worked out from the photons.
    field_deg : float, optional
        The field of view across the longer side, in degrees.
    channel : int, optional
        One detector, by its number in the file, from 0. Without it, all are kept apart.
    keep_frames : bool, default False
        Keep the repeats in a PTU or Photon-HDF5 file as frames, and do not add them up.
    line_shift_px : float, optional
        Move the return lines of a bidirectional PTU scan this many pixels to the right.
    keep_tags : bool, default False
        Keep the single photons of a T3 scan, or of pimae's own .npz. Those of a T2 stream, of a
        list of time tags and of a stream without markers are always kept.
    sync_channel : int, optional
        The channel of the laser's sync in a stream of absolute times, by its number in the file.
    markers : dict, optional
        The inputs of the stream's markers, as in `{"pixel": 3}`. Their kinds are "pixel", "line",
        "stop" for a line's end, and "frame".
    both_ways : bool, default False
        Every other line of the stream runs from right to left, though its file does not say so.

    Returns
    -------
    Run
        The new run.

    Raises
    ------
    InputError
        If `out` exists, or the file cannot be read as a scan.

    Examples
    --------
    >>> np.savez("scan.npz", counts=np.full((8, 8), 40), mask=np.eye(8, dtype=bool))
    >>> run = pimae.import_scan("scan.npz", "scan.zarr", dwell_s=0.001)
    >>> len(run.visits), run.dwell_s
    (8, 0.001)
    """
    source, out = Path(source), Path(out)
    require_free(out)
    discard_leftovers(out)
    quantities = {
        "tick_ps": tick_ps,
        "period_ps": period_ps,
        "pulse_fwhm_ps": pulse_fwhm_ps,
        "dwell_s": dwell_s,
    }
    for name, value in quantities.items():
        if value is not None:
            require_between(name, value, 1e-12)
    if dead_time_s is not None:
        require_between("dead_time_s", dead_time_s, 0)
    if detector not in (None, *get_args(DetectorKind)):
        raise unknown("detector", str(detector), get_args(DetectorKind))
    shape = None if size is None else as_shape(size)
    if line_shift_px is not None:
        require_between("the line shift in pixels", line_shift_px, -MAX_SIDE_PX, MAX_SIDE_PX)
    channel = None if channel is None else whole("the channel", channel, 0)
    if values not in (None, *get_args(Values)):
        raise unknown("kind of values", str(values), get_args(Values))
    wishes = Wishes(
        variable,
        tick_ps,
        None if bin_axis is None else whole("the bin axis", bin_axis, 0),
        shape,
        dwell_s,
        channel,
        bool(keep_frames),
        line_shift_px,
        period_ps,
        axes and checked_axes(axes),
        values,
        bool(keep_tags),
        None if sync_channel is None else whole("the sync channel", sync_channel, -(2**16)),
        checked_markers(markers, sync_channel),
        bool(both_ways),
        first_pixel=None if first_pixel is None else whole("the first pixel", first_pixel, 0, 1),
    )
    recording = read_recording(source, wishes)
    if recording.tagged:
        context = read_context(source, recording.tagged.layout.shape)
        known = _calibration(context.calibration, recording, dead_time_s, detector)
        context = replace(context, calibration=known)
        overruled = _overruled(source, {"tick_ps": recording.tag_tick_ps}, quantities)
        import_tags(recording, out, wishes, context, pulse_fwhm_ps, field_deg, overruled)
        return Run(out)
    if wishes.of_tags:
        raise InputError(
            "--keep-tags, --sync, --markers and --both-ways are for time tags, which pimae finds "
            f"in PTU files and in lists named timestamps and channels; {source} has none"
        )
    recording = recording if channel is None else recording.of_channel(source, channel)
    frames = recording.frames
    found = frames[0].mask.shape
    if shape and shape != found:
        raise InputError(f"{source} is {found[0]}x{found[1]}, not {shape[0]}x{shape[1]}")
    if not any(frame.mask.any() for frame in frames):
        raise InputError(f"the mask in {source} has no scanned pixel; True means scanned")

    context = read_context(source, found)
    timebase = frames[0].photons.timebase if frames[0].photons else None
    stated = {"dead_time_s": max(recording.dead_time_ps.values(), default=0) / 1e12}
    if timebase:
        sigma_ps = (pulse_fwhm_ps or 0) / FWHM_IN_SIGMAS or context.pulse_sigma_ps
        stated |= {"tick_ps": timebase.tick_ps, "period_ps": timebase.period_ps or 0}
        timebase = Timebase(tick_ps or timebase.tick_ps, period_ps or timebase.period_ps, sigma_ps)
    elif tick_ps or period_ps or pulse_fwhm_ps:
        raise InputError(
            f"{source} holds counts but no photon times, so --tick, --period and --pulse do not "
            "apply; if its numbers are arrival times, give --values times"
        )
    if not recording.took_dwell and _evenly_exposed(frames):
        stated["dwell_s"] = _nominal_dwell_s(frames) or 0
    overruled = _overruled(source, stated, quantities | {"dead_time_s": dead_time_s})
    frames, dwell_s = _exposed(source, frames, None if recording.took_dwell else dwell_s)
    header = RunHeader(
        found,
        len(frames),
        "import",
        imported_from=source.name,
        overruled=overruled,
        **context.notes,
        bench_calibration=_calibration(context.calibration, recording, dead_time_s, detector),
        channels=tuple(map(Channel, recording.channels.values())),
        timebase=timebase,
        tangent_per_px=(
            context.tangent_per_px if field_deg is None else tangent_per_px(field_deg, found)
        ),
        dwell_s=dwell_s,
    )
    beams = context.beam_tangents if field_deg is None else None
    create_run(
        out,
        header,
        inputs=None if beams is None else {"beam_tangents": beams},
        all_visits=(Visits.from_frame(frame, index) for index, frame in enumerate(frames)),
    )
    return Run(out)


def _overruled(
    source: Path, stated: dict[str, float], given: dict[str, float | None]
) -> dict[str, float]:
    """What the file stated where the user gave another value. Zero stands for not stated."""
    overruled = {}
    for name, own in stated.items():
        if (
            own
            and (other := given[name]) is not None
            and not math.isclose(own, other, rel_tol=1e-3)
        ):
            quantity, _, unit = name.replace("_", "-").rpartition("-")
            was, now = (
                format_seconds(each / (1e12 if unit == "ps" else 1)) for each in (own, other)
            )
            warn(
                f"{source} states a {quantity.replace('-', ' ')} of {was}, but --{quantity} {now} "
                "is used; the run records both"
            )
            overruled[name] = own
    return overruled


def _nominal_dwell_s(frames: list[Frame]) -> float | None:
    return next(frame.dwell_s for frame in frames if frame.mask.any())


def _evenly_exposed(frames: list[Frame]) -> bool:
    return all(np.allclose(frame.dwells[frame.mask], 1) for frame in frames)


def _calibration(
    stored: Calibration | None,
    recording: Recording,
    dead_time_s: float | None,
    detector: DetectorKind | None,
) -> Calibration | None:
    """What the user says of the detectors, over what the file says."""
    if stored and len(recording.channels) == 1:
        stored = stored.of_channel(*recording.channels)
    stated: list[dict[str, Any]] = []
    for number in recording.channels:
        own_ps = recording.dead_time_ps.get(number)
        dead_s = own_ps / 1e12 if dead_time_s is None and own_ps is not None else dead_time_s
        dead = {} if dead_s is None else {"dead_time_s": dead_s, "dead_time_std_s": None}
        stated.append(dead | ({"detector": detector} if detector else {}))
    return (stored or Calibration()).with_channels(stated) if any(stated) else stored


def _exposed(
    source: Path, frames: list[Frame], dwell_s: float | None
) -> tuple[list[Frame], float | None]:
    """The frames and their nominal dwell. The user's replaces a dwell, but no map of exposures."""
    if not dwell_s:
        return frames, _nominal_dwell_s(frames)
    if _evenly_exposed(frames):
        return [replace(frame, dwell_s=dwell_s, exposure_s=None) for frame in frames], dwell_s
    warn(
        f"{source} states each pixel's exposure, which is kept; --dwell only sets the time in "
        "which intensities are counted"
    )
    return frames, dwell_s

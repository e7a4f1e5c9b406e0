"""A stream of time tags becomes a run that keeps them."""

from collections.abc import Mapping
from pathlib import Path

from pimae.core.checks import require_known, whole
from pimae.core.errors import InputError
from pimae.core.frame import Channel, Timebase
from pimae.core.geometry import tangent_per_px
from pimae.core.store import RunHeader, create_run
from pimae.core.units import FWHM_IN_SIGMAS
from pimae.formats.npz_context import Context
from pimae.formats.recording import Recording, Wishes
from pimae.formats.tag_streams import MARKER_BITS


def checked_markers(given: Mapping[str, int] | None, sync: int | None) -> dict[str, int]:
    if not isinstance(given := given or {}, Mapping):
        raise InputError(f'markers name their inputs, as in {{"pixel": 3}}, not {given!r}')
    for kind in given:
        require_known("kind of marker", kind, MARKER_BITS)
    markers = {kind: whole(f"the {kind} marker", n, -(2**16)) for kind, n in given.items()}
    if markers and not markers.keys() & {"pixel", "line"}:
        raise InputError("--markers needs a pixel or a line marker")
    if len({sync, *markers.values()}) <= len(markers):
        raise InputError("the sync and each kind of marker need an input of their own")
    return markers


def import_tags(
    recording: Recording,
    out: Path,
    wishes: Wishes,
    context: Context,
    pulse_fwhm_ps: float | None,
    field_deg: float | None,
    overruled: dict[str, float],
) -> None:
    scan = recording.tagged
    assert scan
    shape, timebase = scan.layout.shape, scan.timebase
    if wishes.shape not in (None, shape):
        raise InputError("{} is {}x{}, not {}x{}".format(scan.path, *shape, *wishes.shape or ()))
    if timebase:
        sigma_ps = pulse_fwhm_ps / FWHM_IN_SIGMAS if pulse_fwhm_ps else context.pulse_sigma_ps
        timebase = Timebase(timebase.tick_ps, timebase.period_ps, sigma_ps)
    elif pulse_fwhm_ps:
        raise InputError(f"{scan.path} is read without a sync, so --pulse does not apply")
    step, beams = context.tangent_per_px, context.beam_tangents
    if field_deg is not None:
        step, beams = tangent_per_px(field_deg, shape), None
    header = RunHeader(
        shape,
        scan.frames,
        "import",
        imported_from=scan.path.name,
        overruled=overruled,
        **context.notes,
        bench_calibration=context.calibration,
        channels=tuple(map(Channel, recording.channels.values())),
        timebase=timebase,
        tag_period_ps=scan.unit_ps,
        tangent_per_px=step,
        dwell_s=scan.dwell_s,
    )
    inputs = None if beams is None else {"beam_tangents": beams}
    create_run(out, header, inputs=inputs, all_visits=scan.visits(len(header.channels)))

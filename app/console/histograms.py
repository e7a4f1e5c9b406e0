"""Photons by range, and over them what a reconstruction's returns foretell."""

from dataclasses import replace
from typing import Any

import numpy as np

from pimae.console.frame_views import FrameView, StoredView
from pimae.console.regions import widened
from pimae.core.calibration import Calibration
from pimae.core.frame import Photons, window
from pimae.core.units import METRES_PER_PS
from pimae.core.visits import Visits
from pimae.reconstruction.depth.clear_returns import clear_returns
from pimae.reconstruction.depth.gates import Gate, range_histogram, ranges_m
from pimae.reconstruction.depth.goodness import counted_and_expected
from pimae.reconstruction.depth.likelihood import PULSE
from pimae.reconstruction.depth.scale import RangeScale
from pimae.scanpatterns.layout import Region

_MOST_MODELLED_PIXELS = 4096
_CONTEXT_PX = 24
"""Fog is found over several blocks of pixels."""


def histogram(
    photons: Photons | None, calibration: Calibration, gate: Gate | None = None
) -> dict[str, Any] | None:
    if photons is None or not len(photons.tick):
        return None
    counts, edges_m = range_histogram(photons, calibration, gate)
    return {"counts": counts.tolist(), "edges_m": edges_m.tolist()}


def photons_of(view: FrameView, visits: Visits) -> Photons | None:
    """All together, as if in one pixel."""
    if not (timebase := view.run.header.timebase):
        return None
    tick, count, channel = (visits.photons[name] for name in ("tick", "count", "channel"))
    return Photons(np.zeros_like(tick), tick, count, timebase, channel)


def _aligning(view: FrameView) -> Calibration:
    """With the delays between the channels that depth is fitted with."""
    if not isinstance(view, StoredView) or len(view.run.header.channels) == 1:
        return view.calibration
    receiver = view.conditions().receiver
    assert receiver
    zero_ps = view.calibration.time_zero_ps or 0
    zeros = [{"time_zero_ps": zero_ps + model.delay_ps} for model in receiver.models]
    return view.calibration.with_channels(zeros)


def region_histogram(
    view: FrameView, region: Region, within_m: list[float], channel: int | None
) -> dict[str, Any] | None:
    """It spends its bins on the ranges `within_m`, if any photon came from there."""
    if (photons := photons_of(view, visits := view.visits(region))) is None or not len(visits):
        return None
    calibration, gate, period_ps = _aligning(view), view.gate, photons.timebase.period_ps
    if channel is not None:
        photons = photons.where(np.equal(photons.channel, channel))
    # Only a gate past the first period moves the axis, which otherwise stays put under a drag.
    gate = gate if gate and period_ps and gate.far_m > period_ps * METRES_PER_PS else None
    if within_m:
        range_m = ranges_m(photons, calibration)
        range_m = gate.unwrapped(range_m, period_ps) if gate else range_m
        kept = (min(within_m) <= range_m) & (range_m <= max(within_m))
        photons = photons.where(kept) if kept.any() else photons
    found = histogram(photons, calibration, gate)
    if found and channel is None and isinstance(view, StoredView):
        scanned = np.count_nonzero(view.measured().pictures["mask"][window(region)])
        if scanned <= _MOST_MODELLED_PIXELS and view.result().held.returns:
            found["model"] = _model(view, region, np.array(found["edges_m"]))
    return found


def _model(view: StoredView, region: Region, edges_m: np.ndarray) -> list[float | None]:
    """The photons that each bin should count: returns and background, in the live time.

    A gated result knows nothing of the returns outside its gate, so those bins have none.
    """
    shape, conditions = view.run.header.shape, view.conditions()
    context = widened(region, _CONTEXT_PX, (0, 0, *shape))
    frame, returns = view.whole().cropped(window(context)), view.result().held.returns
    assert returns and conditions.receiver  # noqa: PT018
    arrivals = conditions.receiver.read(frame)
    scale = RangeScale.of(frame, arrivals, conditions.calibration, None)

    def wrapped(time_ps: np.ndarray) -> np.ndarray:
        return time_ps % scale.period_ps if scale.period_ps else time_ps

    places, chosen = np.full(shape, -1, np.int32), np.zeros(shape, bool)
    places[window(context)] = np.arange(frame.mask.size).reshape(frame.mask.shape)
    chosen[window(region)] = view.whole().mask[window(region)]
    rows = returns.renumbered(np.where(chosen, places, -1)).rows
    rate_mhz = np.nan_to_num(rows["photons"]) / frame.channels / (frame.dwell_s or np.inf) / 1e6
    walk_ps = conditions.calibration.range_walk_ps(rate_mhz)[0]
    pulses = np.zeros(len(rows), PULSE)
    pulses["pixel"], pulses["stretch"] = rows["pixel"], 1
    pulses["time_ps"] = wrapped(rows["range_m"] / METRES_PER_PS + walk_ps - scale.start_ps)
    pulses["signal"] = np.nan_to_num(rows["photons"]) * frame.dwells.take(rows["pixel"])

    # The frame's own axis may begin in the middle of the histogram's.
    edges_ps, span_ps = edges_m / METRES_PER_PS - scale.start_ps, arrivals.window.span_ps
    cells_ps = np.unique(np.r_[0, wrapped(edges_ps).clip(0, span_ps), span_ps])
    pixel = places[chosen]
    every_ps = np.broadcast_to(cells_ps, (len(pixel), len(cells_ps)))
    expected = counted_and_expected(clear_returns(arrivals)[1], pulses, pixel, every_ps)[1].sum(
        (0, 1)
    )
    middles_ps = wrapped((cells_ps[1:] + cells_ps[:-1]) / 2 - edges_ps[0]) + edges_ps[0]
    model = np.histogram(middles_ps, edges_ps, weights=expected)[0]
    known = replace(scale, gate=view.gate).holds((edges_ps[1:] + edges_ps[:-1]) / 2)
    return [float(each) if inside else None for each, inside in zip(model, known, strict=True)]

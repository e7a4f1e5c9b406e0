"""The stages that correct the intensity's counts for dead time, a gate and the dark."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pimae.core.calibration import Calibration
from pimae.core.frame import Frame, counts_by_channel
from pimae.reconstruction.depth.scale import RangeScale
from pimae.reconstruction.stage import Conditions, Draft, Stage


def _mean_rate_gain(
    counts: np.ndarray, frame: Frame, calibration: Calibration
) -> np.ndarray | float:
    """Without times in the laser's period, the light has to be taken as steady."""
    if frame.exposure_s is None:
        return 1
    rate_hz = np.divide(counts, frame.exposure_s, out=np.zeros(counts.shape), where=frame.mask)
    return calibration.true_rate_hz(rate_hz) / np.maximum(rate_hz, 1e-300)


def _corrected(draft: Draft, conditions: Conditions) -> Frame:
    """What detectors without dead time or afterpulsing would have counted within the gate."""
    frame = draft.measured
    arrivals = draft.arrivals
    counts = counts_by_channel(draft.measured)
    known = [conditions.calibration.of_channel(number) for number in range(frame.channels)]
    has_live_time = frame.photons and frame.photons.timebase.period_ps
    known = [replace(each, dead_time_s=0) for each in known] if has_live_time else known
    gains = [_mean_rate_gain(own, frame, each) for own, each in zip(counts, known, strict=True)]
    if arrivals and (arrivals.live.channels or conditions.gate):
        photons, weight = arrivals.photons, arrivals.without_loss
        if conditions.gate:
            weight = weight * RangeScale.of(
                frame, arrivals, conditions.calibration, conditions.gate
            ).holds(photons.time_ps)
        place = photons.pixel + np.multiply(photons.channel, photons.pixels, dtype=np.int64)
        counts = np.bincount(place, weight, counts.size).reshape(counts.shape)
    counts = np.array([own * gain for own, gain in zip(counts, gains, strict=True)])
    apart = counts if frame.channels > 1 else None
    return Frame(counts.sum(0), frame.mask, frame.dwell_s, None, frame.exposure_s, apart)


def count_stages(conditions: Conditions) -> Iterator[Stage]:
    """The one that comes before the intensity is filled in, if it has anything to do."""

    def correct(drafts: Sequence[Draft]) -> None:
        for draft in drafts:
            if conditions.receiver:
                draft.arrivals = conditions.receiver.read(draft.measured)
            draft.frame = _corrected(draft, conditions)

    calibration, gate = conditions.calibration, conditions.gate
    flaws = {key: getattr(calibration, key) for key in ("dead_time_s", "afterpulse_probability")}
    if conditions.timed or any(flaws.values()) or calibration.further_channels:
        yield Stage("detector corrections", correct, settings=flaws | (vars(gate) if gate else {}))


def dark_counts(draft: Draft, conditions: Conditions) -> np.ndarray:
    """Each channel's in one dwell, within the gate."""
    frame, share = draft.measured, 1.0
    if draft.arrivals:
        scale = RangeScale.of(frame, draft.arrivals, conditions.calibration, conditions.gate)
        span_ps = draft.arrivals.window.span_ps
        share = (
            scale.holds(np.linspace(0, span_ps, 10_000, endpoint=False)).mean()
            * span_ps
            / (scale.period_ps or span_ps)
        )
    known = map(conditions.calibration.of_channel, range(frame.channels))
    # The dark rate was counted with its afterpulses, which are gone by now.
    rates_hz = [each.true_rate_hz(np.array(each.dark_rate_hz or 0)) for each in known]
    return np.multiply(rates_hz, share * (frame.dwell_s or 0), dtype=np.float32)


def dark_stages(conditions: Conditions) -> Iterator[Stage]:
    """The one that subtracts dark counts from the intensity, if their rate is known."""

    def subtract(drafts: Sequence[Draft]) -> None:
        for draft in drafts:
            layer = draft.layers["intensity"]
            draft.add(layer.of(np.maximum(layer.values - dark_counts(draft, conditions).sum(), 0)))

    if rate_hz := conditions.calibration.dark_rate_hz:
        yield Stage("dark counts", subtract, settings={"dark_rate_hz": rate_hz})

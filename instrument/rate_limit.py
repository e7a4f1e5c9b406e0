"""Stopping a scan whose light could harm the detector."""

from collections.abc import Iterator, Sequence

import numpy as np

from pimae.core.errors import SafetyError
from pimae.core.frame import Channel
from pimae.core.visits import Visits
from pimae.instrument.channels import label

_RATE_SPAN_S = 1e-3


def too_bright(rate_hz: float, most_hz: float, detector: str) -> SafetyError:
    return SafetyError(
        f"stopped: {detector} counts {rate_hz:,.0f} a second, above the "
        f"rig's max_rate_hz of {most_hz:,.0f}. Block or dim the light"
    )


def within_rate(
    measured: Iterator[Visits], most_hz: float, channels: Sequence[Channel]
) -> Iterator[Visits]:
    """Passes visits on until one is too bright for any one detector, and then raises."""
    for visits in measured:
        dwell_s = visits.rows["dwell_s"]
        if (visits.rows["counts"] / dwell_s).max(initial=0) > most_hz:
            apart = visits.channel_counts(len(channels)).T
            rates_hz = np.stack([_recent_rates_hz(counts, dwell_s) for counts in apart], 1)
            for first, channel in np.argwhere(rates_hz > most_hz * (1 + 1e-9))[:1].tolist():
                if first:
                    yield visits.head(first)
                raise too_bright(rates_hz[first, channel], most_hz, label(channels, channel))
        yield visits


def _recent_rates_hz(counts: np.ndarray, dwell_s: np.ndarray) -> np.ndarray:
    """Short gates are judged together with those before, as a few photons say little of a rate."""
    if len(counts) == 1 or dwell_s.min() >= _RATE_SPAN_S:
        return counts / dwell_s
    counted, open_s = np.r_[0, np.cumsum(counts)], np.r_[0, np.cumsum(dwell_s)]
    since = np.maximum(np.searchsorted(open_s, open_s[1:] - _RATE_SPAN_S, "right") - 1, 0)
    span_s = np.maximum(open_s[1:] - open_s[since], min(_RATE_SPAN_S, open_s[-1]))
    return (counted[1:] - counted[since]) / span_s

"""What a result assumed about the receiver, in words."""

from collections.abc import Iterator, Mapping
from typing import Any

_FROM = {"stated": "as stated", "found": "found from the photons", "assumed": "assumed"}


def _channel(facts: Mapping[str, Any], is_first: bool) -> str:
    parts = ["dead time not corrected, for lack of the period or the dwell"]
    if "detector" in facts:
        kind, dead = _FROM[facts["detector_from"]], _FROM[facts["dead_time_from"]]
        first = facts["detector"] if kind == dead else f"{facts['detector']} ({kind})"
        parts = [f"{first}, dead for {facts['dead_time_s'] * 1e9:.3g} ns ({dead})"]
    parts.append(f"pulse {facts['pulse_fwhm_ps']:.0f} ps wide ({_FROM[facts['pulse_from']]})")
    if (facts["tail_share"] or 0) >= 0.01:
        parts[-1] += f", with {facts['tail_share']:.0%} of its photons in a tail"
    if not is_first and "delay_from" in facts:
        parts.append(f"delayed by {facts['delay_ps']:.0f} ps ({_FROM[facts['delay_from']]})")
    return "; ".join(parts)


def assumption_lines(details: Mapping[str, Any]) -> Iterator[str]:
    """For one stored result. There are none if it has no depth."""
    if not (assumed := details.get("assumed")):
        return
    channels = assumed["channels"]
    for number, facts in enumerate(channels):
        name = f"channel {number}" if len(channels) > 1 else "detector"
        yield f"  {name}: {_channel(facts, not number)}"
    if window_ps := assumed["window_ps"]:
        start_ns, end_ns = (end_ps / 1000 for end_ps in window_ps)
        source = _FROM[assumed["window_from"]]
        yield f"  recorded from {start_ns:.4g} ns to {end_ns:.4g} ns ({source})"
    for stage in details["stages"]:
        if farthest_m := stage["settings"].get("farthest_m"):
            yield f"  the two laser rates tell ranges apart up to {farthest_m:,.0f} m"
    if (details["calibration"] or {}).get("time_zero_ps") is None:
        yield "  ranges are relative, as time zero is not calibrated"

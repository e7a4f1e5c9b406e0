"""What there is to say about a run, as data and as text."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import starmap
from typing import Any

import numpy as np

from pimae.core.dead_time import measured_detectors
from pimae.core.files import as_typed
from pimae.core.reconstruction import Reconstruction
from pimae.core.store import Run
from pimae.core.units import format_seconds
from pimae.core.validation import as_json
from pimae.core.visits import Visits
from pimae.reconstruction import metrics
from pimae.reports.assumptions import assumption_lines
from pimae.reports.choice import describe_choice


def bench_seconds(run: Run) -> float | None:
    """From the first move to the last gate's end, without any pause before a resume."""
    last = max(0, run.visit_count - 1), run.visit_count
    if run.column("visits", "round", *last).any():
        return float(run.column("visits", "time_s", *last)[0])
    for index in range(run.last_frame, -1, -1):
        rows = run.frame_rows(index)
        if len(times_s := rows["time_s"][rows["round"] > 0]):
            return float(times_s[-1])
    return None


def run_summary(run: Run) -> dict[str, Any]:
    header, pixels = run.header, run.scanned_pixels
    shortest_s, longest_s = math.inf, 0.0
    for index in range(run.last_frame + 1):
        frame = Visits(run.frame_rows(index)).to_frame(header.shape)
        if frame.exposure_s is not None:
            shortest_s = min(shortest_s, frame.exposure_s[frame.mask].min())
            longest_s = max(longest_s, frame.exposure_s.max())
    return {
        **as_json(header, exclude={"scan", "bench_calibration"}),
        "settings": header.settings,
        "calibration": header.calibration,
        "complete": run.complete,
        "visits": run.visit_count,
        "scanned_pixels": pixels,
        "scanned_share": pixels / (run.dense_frames * math.prod(header.shape)),
        "rounds": int(run.rounds["round"].max(initial=0)),
        "reasons": Counter(filter(None, run.rounds["reason"])),
        "photons": int(run.totals.counts),
        "dwell_s": run.dwell_s,
        "exposure_range_s": [float(shortest_s), float(longest_s)] if longest_s else None,
        "bench_s": bench_seconds(run),
        "measured_detectors": measured_detectors(run) if header.tag_period_ps else None,
        "reconstructions": run.reconstructions(),
    }


def headline(run: Run) -> str:
    height, width = run.header.shape
    frames = run.header.frames
    pixels = run.scanned_pixels
    several = f"{frames} frames of " if frames > 1 else ""
    if run.dense_frames < frames:
        several, frames = f"{run.dense_frames} of {several}", run.dense_frames
    again = f" in {run.visit_count:,} visits" if run.visit_count > pixels else ""
    return (
        f"{run.path}: {several}{height}x{width}, {pixels:,} pixels "
        f"scanned ({pixels / (frames * height * width):.1%}){again}, "
        f"{run.totals.counts / max(1, pixels):,.1f} photons a pixel"
    )


def _plain(text: object) -> str:
    """A note may come from anyone, and must not steer the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))


def _gated(name: str, details: Mapping[str, Any]) -> str:
    gate_m = details.get("gate_m")
    return f"{name} ({gate_m[0]:g} to {gate_m[1]:g} m)" if gate_m else name


def _channel_lines(run: Run, measured: list[dict[str, Any]] | None) -> dict[str, str]:
    """Each one's name, and what its time tags show."""
    channels, lines = run.header.channels, {}
    for index, channel in enumerate(channels):
        found = measured[index] if measured else {}
        said = [channel.name, found.get("detector")]
        if dead_s := found.get("dead_time_s"):
            said.append(f"dead time {dead_s * 1e9:.4g} ± {found['dead_time_std_s'] * 1e9:.2g} ns")
        elif measured:
            said.append("its tags do not tell its dead time")
        if (chance := found.get("afterpulse_probability")) is not None:
            said.append(f"afterpulsing {chance:.2%} ± {found['afterpulse_probability_std']:.2%}")
        lines[f"channel {index}"] = ", ".join(filter(None, said)) or "no name" * (len(channels) > 1)
    return lines


def describe_run(run: Run) -> str:
    facts, scan = run_summary(run), run.header.scan
    timebase = run.header.timebase
    resume = f"pimae acquire --resume {as_typed(run.path)}"
    exposures = dict.fromkeys(map(format_seconds, facts["exposure_range_s"] or ()))
    lines = {
        "note": facts["note"],
        "tags": ", ".join(f"{name}={value}" for name, value in facts["tags"].items()),
        "state": "complete" if run.complete else f"unfinished: {resume}",
        "source": " ".join(filter(None, [facts["source"], facts["imported_from"]])),
        "created": f"{facts['created']}, format {facts['format_version']}",
        "pattern": scan and f"{scan.pattern}, patch {scan.patch_px}, seed {scan.seed}",
        "zoom": scan and scan.zoom and "{},{},{}x{} of {}".format(*scan.zoom, scan.of),
        **describe_choice(run),
        "rounds": facts["rounds"] > 1 and facts["rounds"],
        "dwell": facts["dwell_s"] and format_seconds(facts["dwell_s"]),
        "exposure": len(exposures) > 1 and " to ".join(exposures) + " a pixel",
        "bench time": facts["bench_s"] and format_seconds(facts["bench_s"]),
        "timing": timebase and f"ticks of {timebase.tick_ps:g} ps",
        "time tags": facts["tag_period_ps"] and f"{facts['photons']:,}",
        **_channel_lines(run, facts["measured_detectors"]),
        **facts["devices"],
        "calibration": facts["calibration"]
        and (", ".join(facts["calibration"]["measured"]) or "yes"),
        "reconstructions": ", ".join(starmap(_gated, facts["reconstructions"].items())) or "none",
    }
    return "\n".join(
        [
            headline(run),
            *(f"  {name:<16}{_plain(text)}" for name, text in lines.items() if text),
        ]
    )


def stage_lines(run: Run) -> Iterator[str]:
    """For each stored reconstruction: its stages, with their settings and weights."""
    for name, details in run.reconstructions().items():
        yield f"{_plain(name)}:"
        for stage in details["stages"]:
            facts = stage["settings"] | {"weights_sha256": stage["weights_sha256"]}
            text = ", ".join(f"{key}={value}" for key, value in facts.items() if value is not None)
            yield _plain(f"  {stage['name']:<22}{text}".rstrip())
        yield from assumption_lines(details)


def nearest_truth_m(truth: Mapping[str, np.ndarray]) -> np.ndarray:
    """Depth shows a window or a net, where one stands before the solid surface."""
    see_through = [each for name, each in truth.items() if name.startswith("see_through")]
    return np.fmin.reduce([truth["depth_m"], *see_through])


def scores(result: Reconstruction, truth: Mapping[str, np.ndarray]) -> dict[str, str]:
    """Against the simulator's truth, by layer."""
    if not truth:
        return {}
    window = metrics.claimed(result.intensity)
    intensities = result.intensity[window], truth["intensity"][window]
    text = {"intensity": f"PSNR {metrics.psnr_db(*intensities):.1f} dB"}
    if (similarity := metrics.ssim(*intensities)) is not None:
        text["intensity"] += f", SSIM {similarity:.2f}"
    if result.depth_m is not None:
        error_m = metrics.depth_error_m(result.depth_m[window], nearest_truth_m(truth)[window])
        text["depth_m"] = f"depth error {1000 * error_m:.1f} mm"
    return text

"""What there is to say about a run, as data and as text."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pimae.core.files import as_typed
from pimae.core.frame import Reconstruction
from pimae.core.store import Run
from pimae.core.units import format_seconds
from pimae.reconstruction import metrics


def bench_seconds(run: Run) -> float | None:
    """From the first move to the last gate's end, without any pause before a resume."""
    times_s = run.visits["time_s"][run.visits["round"] > 0]
    return float(times_s[-1]) if len(times_s) else None


def run_summary(run: Run) -> dict[str, Any]:
    header, visits = run.header, run.visits
    dwell_s = float(visits["dwell_s"][0]) if len(visits) else np.nan
    return {
        **header.to_json(),
        "complete": run.complete,
        "visits": run.visit_count,
        "scanned_share": run.visit_count / (header.frames * header.shape[0] * header.shape[1]),
        "rounds": int(visits["round"].max(initial=0)),
        "photons": int(visits["counts"].sum()),
        "dwell_s": None if np.isnan(dwell_s) else dwell_s,
        "bench_s": bench_seconds(run),
        "reconstructions": run.reconstructions(),
    }


def headline(run: Run) -> str:
    facts = run_summary(run)
    frames = f"{facts['frames']} frames of " if facts["frames"] > 1 else ""
    return (
        f"{run.path}: {frames}{facts['shape'][0]}x{facts['shape'][1]}, {facts['visits']:,} pixels "
        f"scanned ({facts['scanned_share']:.1%}), "
        f"{facts['photons'] / max(1, facts['visits']):,.1f} photons a pixel"
    )


def describe_run(run: Run) -> str:
    facts, settings = run_summary(run), run.header.settings
    timebase, resume = run.header.timebase, f"pimae acquire --resume {as_typed(run.path)}"
    lines = {
        "state": "complete" if run.complete else f"unfinished: {resume}",
        "source": " ".join(filter(None, [facts["source"], settings.get("imported_from")])),
        "created": f"{facts['created']}, format {facts['format_version']}",
        "pattern": "pattern" in settings
        and f"{settings['pattern']}, patch {settings['patch_px']}, seed {settings['seed']}",
        "rounds": facts["rounds"] > 1 and facts["rounds"],
        "dwell": facts["dwell_s"] and format_seconds(facts["dwell_s"]),
        "bench time": facts["bench_s"] and format_seconds(facts["bench_s"]),
        "timing": timebase and f"ticks of {timebase.tick_ps:g} ps",
        **facts["devices"],
        "calibration": facts["calibration"]
        and (", ".join(facts["calibration"]["measured"]) or "yes"),
        "reconstructions": ", ".join(facts["reconstructions"]) or "none",
    }
    return "\n".join(
        [headline(run), *(f"  {name:<16}{text}" for name, text in lines.items() if text)]
    )


def scores(result: Reconstruction, truth: Mapping[str, np.ndarray]) -> dict[str, str]:
    """Against the simulator's truth, by layer."""
    if not truth:
        return {}
    similarity = metrics.ssim(result.intensity, truth["intensity"])
    text = {
        "intensity": f"PSNR {metrics.psnr_db(result.intensity, truth['intensity']):.1f} dB"
        + ("" if similarity is None else f", SSIM {similarity:.2f}")
    }
    if result.depth_m is not None:
        text["depth_m"] = (
            f"depth error {1000 * metrics.depth_error_m(result.depth_m, truth['depth_m']):.1f} mm"
        )
    return text

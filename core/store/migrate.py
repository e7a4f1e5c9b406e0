"""Reading what formats 1 and 2 stored. No other module knows their layout.

The header of such a run is never rewritten. It may have been resumed or given newer results, so
its rounds and each of its results show their own layout.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from pimae.core.layers import DEPTH, INTENSITY, SIGNAL
from pimae.core.pattern import Pattern
from pimae.core.plan import ROUND
from pimae.core.reconstruction import Reconstruction
from pimae.core.returns import SECOND_DEPTH, Returns, as_relative
from pimae.core.store.header import RunHeader

_NO_GAP_S = 1e-7


def header(stored: dict[str, Any]) -> dict[str, Any]:
    """In today's layout. The older ones had one table of `settings`, whatever made the run."""
    if stored["format_version"] > 2:
        return stored
    new = dict(stored)
    settings, new["bench_calibration"] = dict(new.pop("settings")), new.pop("calibration")
    new |= {key: settings.pop(key) for key in ("imported_from", "note", "tags") if key in settings}
    if "pattern" in settings:
        # In format 1 the masks of successive frames were unrelated.
        pattern = Pattern.parse(settings["pattern"])
        new["scan"] = {"take_turns": False} | settings | {"pattern": pattern}
        if new["source"] in ("simulator", "emulators") and settings.get("timing"):
            # Their simulator knew no other kind of detector.
            new["scan"]["simulator"] = {"detector": "rearmed"} | settings.get("simulator", {})
    elif "calibrates" in settings:
        renamed = {"calibrates": "kind", "conditions": "jumps"}
        new["calibrates"] = {renamed.get(key, key): value for key, value in settings.items()}
    return new


def rounds(run: RunHeader, frames: Iterable[np.ndarray]) -> np.ndarray:
    """The table of rounds, from each frame's visits. These formats did not store it."""
    kind, found = run.scan and run.scan.pattern.kind, []
    for index, rows in enumerate(frames):
        for number in np.unique(rows["round"][rows["round"] > 0]).tolist():
            flying = kind == "flying" or (kind == "auto" and _flew(rows[rows["round"] == number]))
            found.append((index, number, flying, ""))
    return np.array(found, ROUND)


def _flew(rows: np.ndarray) -> bool:
    """A mirror that steps must settle, so only a flown gate follows its neighbour's at once."""
    gaps_s = np.diff(rows["time_s"]) - rows["dwell_s"][1:]
    return bool((gaps_s[np.diff(rows["column"]) != 0] < _NO_GAP_S).any())


def result_details(stored: dict[str, Any], run_frames: int) -> dict[str, Any]:
    """A result's attributes in today's layout. The older ones recorded only their networks."""
    if "stages" in stored:
        return stored
    layers = [
        each for each in (INTENSITY, DEPTH, SECOND_DEPTH, SIGNAL) if each.name in stored["layers"]
    ]
    if (stored.get("calibration") or {}).get("time_zero_ps") is None:
        layers = [as_relative(each) if each.unit == "m" else each for each in layers]
    settings = {key: stored[key] for key in ("method", "quality") if key in stored}
    sha256 = stored.get("movie_weights_sha256") or stored.get("weights_sha256")
    stages = [{"name": "intensity", "settings": settings, "weights_sha256": sha256}]
    if DEPTH.name in stored["layers"]:
        sha256 = stored.get("depth_weights_sha256")
        stages.append({"name": "returns", "settings": {}, "weights_sha256": sha256})
    return {
        "frames": run_frames,
        "movie": "movie_weights_sha256" in stored,
        "stages": stages,
        "descriptions": [layer.to_json() for layer in layers],
        "has_returns": False,
    } | stored


def result_returns(result: Reconstruction) -> Returns | None:
    """For a result without a stored table. The older ones kept their surfaces only as layers."""
    return Returns.from_pictures(result.layers()) if SECOND_DEPTH.name in result else None

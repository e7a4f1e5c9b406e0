"""What a scan will do and how long it will take, told before anything moves."""

import math
from dataclasses import replace
from typing import Any

from pimae.console.form import Form
from pimae.console.notices import warnings_to
from pimae.console.wording import for_the_page
from pimae.core.calibration import Calibration
from pimae.core.errors import InputError, PimaeError
from pimae.core.pattern import Pattern
from pimae.core.plan import Budget, History, Round
from pimae.core.settings import ScanSettings
from pimae.core.visits import Visits
from pimae.scan.preparing import new_scan
from pimae.scan.recording import Recording
from pimae.scanpatterns.layout import PatternLayout
from pimae.scanpatterns.planners import FixedPlanner

_SAMPLE_PX = 32
_AUTO_SAMPLE_SHARE = 0.1


def forecast(form: Form) -> dict[str, Any]:
    warnings: list[str] = []
    # Drawing the chosen scene could take seconds, and tells nothing about the scan.
    options = form.options | ({"scene": "wall"} if "scene" in form.options else {})
    try:
        if not form.mistakes:
            with warnings_to(warnings.append):
                expected = _expected(recording := new_scan(options), form.scanned_pixels)
            said = [for_the_page(each, form.station.folder.path) for each in warnings]
            return expected | {
                "mistakes": {},
                "warnings": form.remarks + said,
                "command": form.command,
                "calibration": _calibration(form, recording.settings),
            }
    except PimaeError as error:
        form.blame(error)
    return {"mistakes": form.mistakes}


def _calibration(form: Form, settings: ScanSettings) -> str:
    if settings.calibration == Calibration():
        return "Not calibrated"
    file = None if form.fields["closer"] else form.station.calibration_in_force()
    kinds = ", ".join(settings.calibration.measured)
    origin = f"by {file.name}" if file else "as the earlier run"
    return f"Calibrated {origin}{f': {kinds}' * bool(kinds)}"


def _expected(recording: Recording, scanned_pixels: int) -> dict[str, Any]:
    """From a corner of the pattern, as all of a large one takes seconds to draw."""
    settings, budget = recording.settings, recording.planning.budget
    pattern = recording.planning.layout.within(budget, settings.dwell_s, Visits())
    expected = {"frames": settings.frames, "adaptive": not settings.pattern.is_fixed}
    if pattern.kind == "auto":
        sample = _sample(_corner(pattern, _AUTO_SAMPLE_SHARE), settings)
        return expected | {"sample": _drawn(sample), "frame_s": budget.frame_s}
    if (pixels := pattern.pixel_count - scanned_pixels) < 1:
        raise InputError("this would add no pixel; leave out less, or choose Automatic")
    share = pixels / math.prod(pattern.region[2:])
    sample = _sample(_corner(pattern, share), settings)
    visits_s = budget.visits_s(sample)
    # The first visit's move comes from the centre, and is made only once.
    frame_s = float(visits_s[0] + (pixels - 1) * visits_s[len(visits_s) > 1 :].mean())
    return expected | {
        "sample": _drawn(sample),
        "pixels": pixels,
        "share": share,
        "frame_s": min(budget.frame_s, frame_s),
    }


def _corner(pattern: PatternLayout, share: float) -> PatternLayout:
    """Flown lines stay whole, as their time depends on their length."""
    height, width = (min(side, _SAMPLE_PX) for side in pattern.region[2:])
    if pattern.kind == "flying":
        width = pattern.region[3]
        thinned = max(1, round(share * height)) * width if pattern.most_cells else None
        return replace(pattern, region=(0, 0, height, width), most_cells=thinned)
    return replace(
        pattern,
        kind=pattern.kind if Pattern(pattern.kind).is_fixed else "bluenoise",
        masked_percent=100 * (1 - share),
        region=(0, 0, height, width),
        shape=(height, width),
        patch_px=min(pattern.patch_px, max(height, width)),
        most_cells=None,
    )


def _sample(corner: PatternLayout, settings: ScanSettings) -> Round:
    planned = FixedPlanner(corner, settings.seed, settings.dwell_s).next_round(History(), Budget())
    assert planned is not None
    return planned


def _drawn(sample: Round) -> list[list[int]]:
    return sample.pixels[sample.pixels[:, 1] < _SAMPLE_PX].tolist()

"""All that defines a scan, from the command line to the run's header and back.

To add an option, add a field here and its flag in `cli/acquire.py`.
"""

from dataclasses import field, fields
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from pimae.core.calibration import Calibration
from pimae.core.checks import whole
from pimae.core.errors import InputError
from pimae.core.frame import as_shape, check_size
from pimae.core.pattern import Pattern
from pimae.core.rig_file import RigFile
from pimae.core.validation import between, validated

Region = tuple[int, int, int, int]
"""Top row, left column, height and width."""
OF_BENCH = "a scan that goes on from another keeps this"
DERIVED = "pimae works this out; it is no argument of a scan"
_UNSTORED = Field(exclude=True)


def _region(numbers: Any) -> tuple[int, ...]:
    if len(region := tuple(whole("a region", n, 0) for n in np.ravel(numbers).tolist())) != 4:
        raise InputError(f"a region is its top row, left column, height and width, not {numbers}")
    return region


_Region = Annotated[Region, BeforeValidator(_region)]
_Positive = Annotated[float, between(1e-9)]


@validated
class ScanSettings:
    """The options of a scan. A run keeps them as `header.scan`.

    Each option of `acquire` is an attribute with the same name and unit, but `size` is called
    `shape`, and `str(pattern)` gives the pattern's name. A stored run keeps neither the path of
    the `mask` nor that of the `wire_log`.
    """

    pattern: Pattern = Pattern("random", 90)
    shape: Annotated[tuple[int, int], BeforeValidator(as_shape), OF_BENCH] = (32, 32)
    patch_px: Annotated[int, between(1, name="the patch size")] | None = None
    dwell_s: Annotated[float, between(1e-9, 3600, "the dwell in seconds"), OF_BENCH] = 0.01
    frames: Annotated[int, between(1, name="the number of frames"), OF_BENCH] = 1
    seed: Annotated[int, between(0, 2**63 - 1, "the seed")] = 0
    region: _Region | None = None
    mask: Annotated[str | None, _UNSTORED] = None
    budget_s: _Positive | None = None
    until_share: _Positive | None = None
    until_m: _Positive | None = None
    timing: Annotated[bool, OF_BENCH] = False
    keep_tags: Annotated[bool, OF_BENCH] = False
    scene: Annotated[str | None, OF_BENCH] = None
    simulator: Annotated[dict[str, Any], OF_BENCH] = field(default_factory=dict)
    rig: Annotated[RigFile | None, OF_BENCH] = None
    emulate: Annotated[bool, OF_BENCH] = False
    realtime: bool = False
    replay: Annotated[str | None, OF_BENCH] = None
    extend: str | None = None
    one_way: bool = False
    zoom: Annotated[_Region | None, OF_BENCH] = None
    of: Annotated[str | None, OF_BENCH] = None
    calibration: Annotated[Calibration, _UNSTORED, OF_BENCH] = field(default_factory=Calibration)
    wire_log: Annotated[str | None, _UNSTORED] = None
    note: Annotated[str | None, _UNSTORED] = None
    tags: Annotated[dict[str, str], _UNSTORED] = field(default_factory=dict)

    half_span: Annotated[float | None, DERIVED, OF_BENCH] = None
    centre: Annotated[tuple[float, float], DERIVED, OF_BENCH] = (0.0, 0.0)
    whole_field: Annotated[tuple[int, int, float] | None, DERIVED, OF_BENCH] = None
    """For a zoom, the height, width and half span of the first run, which the scene fills."""
    joint_region: Annotated[Region | None, DERIVED] = None
    """For an extension, what holds both its own region and the earlier run's."""
    source_marks: Annotated[list[str] | None, DERIVED] = None
    """They tell the replayed and the extended run from others that later take their names."""
    take_turns: Annotated[bool, DERIVED] = True
    """Successive frames share out the pixels, so that each is visited. Else they are unrelated."""

    @classmethod
    def marked(cls, mark: str) -> list[str]:
        return [each.name for each in fields(cls) if mark in getattr(each.type, "__metadata__", ())]

    def of_bench(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.marked(OF_BENCH)}

    def require_consistent(self) -> None:
        """Before a scan. A stored run opens whatever these rules have become."""
        check_size(self.shape, self.frames)
        if self.mask and self.budget_s:
            raise InputError("--mask names the very pixels to scan; leave out --budget", "budget_s")
        pattern, until = self.pattern, self.until_share or self.until_m
        if until and pattern.is_fixed:
            raise InputError("--until needs an adaptive pattern, such as adaptive75 or auto")
        if pattern.kind == "auto" and not (until or self.budget_s):
            raise InputError(
                "auto must know when to stop: give --budget 10s, or --until 10%", "budget_s"
            )
        if pattern.kind == "auto" and self.replay:
            raise InputError("auto chooses its own dwells, which a replay cannot answer")
        if self.one_way and pattern.kind != "flying":
            raise InputError("--one-way is for --pattern flying")
        if self.until_m and not self.timing:
            raise InputError("--until with a length is about depth, and needs --timing", "timing")
        if self.replay and (self.rig or self.scene or self.simulator):
            raise InputError(
                "--replay takes the place of the bench; leave out --rig, --scene and --sim"
            )
        if self.replay and self.keep_tags:
            raise InputError(
                "a replay answers with histograms, and cannot keep time tags; `pimae cut` makes "
                "new runs from those",
                "keep_tags",
            )
        if self.scene and self.rig and not self.emulate:
            raise InputError(
                "--scene is for the simulator, which a real rig does not use; add --emulate"
            )

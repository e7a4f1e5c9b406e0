"""All that defines a scan, from the command line to the run's header.

Each field that is made by `_option` is an argument of `acquire` and `start`. To add an option, add
a field here and its flag in `cli/acquire.py`.
"""

import inspect
import secrets
from collections.abc import Callable, Mapping
from dataclasses import Field, asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from pimae.core.calibration import Calibration
from pimae.core.errors import InputError
from pimae.core.files import File
from pimae.core.frame import as_shape, check_size
from pimae.core.store import Run
from pimae.core.tables import require_between, unknown, whole
from pimae.instrument.rig_file import RigFile
from pimae.scanpatterns.pattern import Region, ScanPattern

_LONGEST_NOTE, _LONGEST_TAG, _MOST_TAGS = 100_000, 1000, 1000


def _option(
    default: Any,
    read: Callable[[Any], Any] = lambda value: value,
    *,
    argument: str | None = None,
    of_bench: bool = False,
    stored: bool = True,
) -> Any:
    """`read` takes what a user gives. A scan that goes on from another keeps what is `of_bench`."""
    facts = {"read": read, "argument": argument, "of_bench": of_bench, "stored": stored}
    if default == {}:
        return field(default_factory=dict, metadata=facts)
    return field(default=default, metadata=facts)


def _whole(name: str, least: int) -> Callable[[Any], int]:
    return lambda value: whole(name, value, least)


def _region(numbers: Any) -> tuple[int, ...]:
    if len(region := tuple(whole("a region", n, 0) for n in np.ravel(numbers).tolist())) != 4:
        raise InputError(f"a region is its top row, left column, height and width, not {numbers}")
    return region


def _file(given: File) -> str:
    if isinstance(given, np.ndarray):
        raise InputError("a mask or a scene is a file; save the array with numpy.save")
    return str(given)


def _absolute(given: File) -> str:
    return str(Path(given).resolve())


def _text(name: str, given: Any, longest: int) -> str:
    if len(text := str(given)) > longest:
        raise InputError(f"{name} has {len(text):,} characters, but the limit is {longest:,}")
    return text.encode(errors="replace").decode()  # a terminal's stray bytes cannot be stored


def _tags(given: Any) -> dict[str, str]:
    if not isinstance(given, Mapping) or len(given) > _MOST_TAGS or "" in given:
        raise InputError(f"tags are up to {_MOST_TAGS:,} names with values, as in sample=A3")
    return {
        _text("a tag", k, _LONGEST_TAG): _text("a tag", v, _LONGEST_TAG) for k, v in given.items()
    }


@dataclass(frozen=True)
class ScanSettings:
    pattern: str = _option("random90")
    shape: tuple[int, int] = _option((32, 32), as_shape, argument="size", of_bench=True)
    patch_px: int | None = _option(None, _whole("the patch size", 1))
    dwell_s: float = _option(0.01, of_bench=True)
    frames: int = _option(1, _whole("the number of frames", 1), of_bench=True)
    seed: int = _option(0, _whole("the seed", 0))
    region: Region | None = _option(None, _region)
    mask: str | None = _option(None, _file, stored=False)
    budget_s: float | None = _option(None)
    until_share: float | None = _option(None)
    until_m: float | None = _option(None)
    timing: bool = _option(False, bool, of_bench=True)
    scene: str | None = _option(None, _file, of_bench=True)
    simulator: dict[str, Any] = _option({}, dict, of_bench=True)
    rig: RigFile | None = _option(None, lambda path: RigFile.load(Path(path)), of_bench=True)
    emulate: bool = _option(False, bool, of_bench=True)
    realtime: bool = _option(False, bool)
    replay: str | None = _option(None, _absolute, of_bench=True)
    extend: str | None = _option(None, _absolute)
    one_way: bool = _option(False, bool)
    zoom: Region | None = _option(None, _region, of_bench=True)
    of: str | None = _option(None, _absolute, of_bench=True)
    calibration: Calibration = _option(Calibration(), Calibration.of, of_bench=True, stored=False)
    wire_log: str | None = _option(None, _absolute, stored=False)
    note: str | None = _option(None, lambda given: _text("the note", given, _LONGEST_NOTE))
    tags: dict[str, str] = _option({}, _tags)

    half_span: float | None = field(default=None, metadata={"of_bench": True})
    centre: tuple[float, float] = field(default=(0.0, 0.0), metadata={"of_bench": True})
    whole_field: tuple[int, int, float] | None = field(default=None, metadata={"of_bench": True})
    """For a zoom, the height, width and half span of the first run, which the scene fills."""
    joint_region: Region | None = None
    """For an extension, what holds both its own region and the earlier run's."""
    source_marks: list[str] | None = None
    take_turns: bool = True

    def __post_init__(self) -> None:
        check_size(self.shape, self.frames)
        require_between("the dwell in seconds", self.dwell_s, 1e-9, 3600)
        require_between("the seed", self.seed, 0, 2**63 - 1)
        for name in ("budget_s", "until_share", "until_m"):
            if (value := getattr(self, name)) is not None:
                require_between(name, value, 1e-9)
        if self.mask and self.budget_s:
            raise InputError("--mask names the very pixels to scan; leave out --budget")
        pattern, until = self.scan_pattern, self.until_share or self.until_m
        if until and pattern.is_fixed:
            raise InputError("--until needs an adaptive pattern, such as adaptive75 or auto")
        if pattern.kind == "auto" and not (until or self.budget_s):
            raise InputError("auto must know when to stop: give --budget 10s, or --until 10%")
        if pattern.kind == "auto" and self.replay:
            raise InputError("auto chooses its own dwells, which a replay cannot answer")
        if self.one_way and pattern.kind != "flying":
            raise InputError("--one-way is for --pattern flying")
        if self.until_m and not self.timing:
            raise InputError("--until with a length is about depth, and needs --timing")
        if self.replay and (self.rig or self.scene or self.simulator):
            raise InputError(
                "--replay takes the place of the bench; leave out --rig, --scene and --sim"
            )
        if self.scene and self.rig and not self.emulate:
            raise InputError(
                "--scene is for the simulator, which a real rig does not use; add --emulate"
            )

    @property
    def scan_pattern(self) -> ScanPattern:
        named = ScanPattern.named(self.pattern, self.shape, self.patch_px, self.region)
        return replace(named, take_turns=self.take_turns)

    def marks_of_sources(self) -> list[str]:
        """They tell the replayed and the extended run from others that later take their names."""
        headers = [Run(path).header for path in (self.replay, self.extend) if path]
        return [f"{each.created} {each.shape} {each.settings.get('seed')}" for each in headers]

    def of_bench(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.metadata.get("of_bench")}

    def to_json(self) -> dict[str, Any]:
        """The calibration and a mask have places of their own in a run."""
        values = asdict(replace(self, patch_px=self.scan_pattern.patch_px))
        return {f.name: values[f.name] for f in fields(self) if f.metadata.get("stored", True)}

    @staticmethod
    def of_run(run: Run) -> "ScanSettings":
        if "pattern" not in (stored := run.header.settings):
            raise InputError(
                f"{run.path} was not made by `pimae acquire`, so nothing can be added to it"
            )
        known = {f.name for f in fields(ScanSettings) if f.metadata.get("stored", True)}
        if stored.keys() - known:
            raise InputError(f"{run.path} was begun by a newer pimae; upgrade to go on with it")
        values: dict[str, Any] = {"take_turns": False} | stored  # runs of version 1 did not
        values |= {
            k: tuple(v) for k, v in stored.items() if isinstance(v, list) and k != "source_marks"
        }
        values["rig"] = stored["rig"] and RigFile(**stored["rig"])
        return ScanSettings(**values, calibration=Calibration.from_json(run.header.calibration))


_OPTIONS: dict[str, Field[Any]] = {
    each.metadata["argument"] or each.name: each
    for each in fields(ScanSettings)
    if "read" in each.metadata
}


def read_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The fields that a user's arguments set. None, False and what is empty count as not given."""
    given = {"seed": secrets.randbelow(2**31)}
    for argument, value in options.items():
        if argument not in _OPTIONS:
            raise TypeError(str(unknown("argument of a scan", argument, _OPTIONS)))
        if value is None or value is False or (isinstance(value, str | Mapping) and not value):
            continue
        if (read := _OPTIONS[argument].metadata["read"](value)) is not False:
            given[_OPTIONS[argument].name] = read
    return given


def shows_options(function: Callable[..., Any]) -> None:
    """Lists the options in place of a function's `**options`, for help and for completion."""
    signature = inspect.signature(function)
    options = [
        inspect.Parameter(
            argument,
            inspect.Parameter.KEYWORD_ONLY,
            default=False if each.default is False else None,
        )
        for argument, each in _OPTIONS.items()
    ]
    *own, _ = signature.parameters.values()
    function.__signature__ = signature.replace(parameters=own + options)  # type: ignore[attr-defined]

"""rig.toml: the operator's description of a bench."""

import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import field
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any

from pimae.core.errors import InputError
from pimae.core.files import absent
from pimae.core.validation import between, build, keys_of, validated

FORMAT_VERSION = 3
LEVEL_KEYS = ("pulse_v", "sync_pulse_v", "marker_v")
_REACH = {
    *("address", "baud", "backend", "library", "server", "timeout_s", "deadline_s"),
    *("max_rate_hz", *LEVEL_KEYS),
}
DEADLINE_S = 30.0
_LIBRARY_KEYS = {"backend", "library"}
_WITHOUT_EFFECT_ON_AIM = {
    "driver",
    "limit",
    "half_span",
    "settle_ms",
    "max_slew_per_s",
    "max_acceleration_per_s2",
    "filter_hz",
    "pixel_marker",
    "line_marker",
}


_Deadline = Annotated[float, between(0.1, 3600)]


@validated
class ScannerRules:
    """The keys of [scanner] that every driver has."""

    driver: str
    limit: Annotated[float, between(1e-6, 1)]
    """The largest command on either axis, up to 1. Nothing beyond it is sent."""
    half_span: Annotated[float, between(1e-6, 1)] | None = None
    """From the centre to the edge of the frame's longer side. By default, the most that fits."""
    settle_ms: Annotated[float, between(0, 60_000)] | None = None
    """The wait after each move, until `lag` is calibrated. By default, the driver's own."""
    max_slew_per_s: Annotated[float, between(0.01, 1e9)] | None = None
    """The largest change of command in a second. Galvos require it."""
    full_scale_deg: Annotated[float, between(0.001, 80)] | None = None
    """The optical angle at a command of 1, for 3D points. By default, the driver's own."""
    max_acceleration_per_s2: Annotated[float, between(0.1, 1e12)] | None = None
    """The largest change of slew in a second. By default there is no limit."""
    deadline_s: _Deadline = DEADLINE_S


@validated
class DetectorRules:
    driver: str
    max_rate_hz: Annotated[float, between(1)] = 5e6
    """A higher count rate on any one detector stops the scan. A clocked rig judges gates under 1 ms
    together."""
    pulse_v: float | None = None
    """The height of the detector's pulses at the input, behind any attenuator. If you give it,
    it is checked against what the input tolerates, and against the threshold."""
    sync_pulse_v: float | None = None
    """The same for the laser's sync pulses."""
    marker_v: float | None = None
    """The same for the pixel marker. By default it is taken to come straight from the scanner."""
    deadline_s: _Deadline = DEADLINE_S


@validated
class ShutterRules:
    driver: str
    travel_ms: Annotated[float, between(0, 10_000)] = 20
    """The wait for the blade to open or close."""
    deadline_s: _Deadline = DEADLINE_S


RULES: dict[str, Any] = {
    "scanner": ScannerRules,
    "detector": DetectorRules,
    "shutter": ShutterRules,
}


@validated
class RigFile:
    """Each table has its role's `RULES` and its driver's own keys, which the driver checks."""

    scanner: dict[str, Any]
    detector: dict[str, Any]
    simulator: dict[str, Any] = field(default_factory=dict)
    calibration: str | None = None
    format_version: int = FORMAT_VERSION
    origin: str | None = field(default=None, compare=False)
    """The file that it was read from."""
    shutter: dict[str, Any] = field(default_factory=dict)

    @property
    def roles(self) -> list[str]:
        return [role for role in RULES if role != "shutter" or self.shutter]

    @staticmethod
    def load(path: Path) -> "RigFile":
        """Runs no driver. Paths are made absolute, so that a run's copy works from anywhere."""
        try:
            tables = _lower_keys(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except FileNotFoundError:
            raise absent("rig file", path, "`pimae rig init` writes one") from None
        except OSError as error:
            raise InputError(f"cannot read the rig file {path}: {error.strerror}") from error
        except ValueError as error:
            raise InputError(f"the rig file {path} is not valid TOML in UTF-8: {error}") from error
        if isinstance(version := tables.get("format_version"), int) and version > FORMAT_VERSION:
            raise InputError(f"{path} is meant for a newer pimae; upgrade to read it")
        if isinstance(tables.get("calibration"), str):
            tables["calibration"] = str((path.parent / tables["calibration"]).resolve())
        rig = build(RigFile, tables | {"origin": str(path.resolve())}, str(path))
        if tables.get("shutter") == {}:
            raise InputError(f"[shutter] in {path} is empty; name its driver, or delete the table")
        for role in RULES:
            table = getattr(rig, role)
            file, suffix, name = str(table.get("driver")).rpartition(".py:")
            if suffix:
                table["driver"] = f"{(path.parent / file).resolve()}{suffix}{name}"
        return rig

    def rules(self, role: str) -> Any:
        common = keys_of(RULES[role])
        return build(
            RULES[role], {k: v for k, v in getattr(self, role).items() if k in common}, f"[{role}]"
        )

    def named_code(self) -> list[str]:
        """The files, modules and libraries that it would load, beyond installed drivers."""
        tables = [getattr(self, role) for role in RULES]
        drivers = [name for table in tables if ":" in (name := str(table.get("driver")))]
        libraries = [
            str(value)
            for table in tables
            for key, value in table.items()
            if key.lower() in _LIBRARY_KEYS and value not in ("@py", "@ivi")
        ]
        return drivers + libraries

    def scanner_changes(self) -> list[str]:
        """What its file now says otherwise of mirror and shutter, if that can still be read."""
        try:
            now = RigFile.load(Path(self.origin)) if self.origin else self
        except InputError:
            return []
        return now.differences(self, ("scanner", "shutter"))

    def aiming_keys(self) -> dict[str, Any]:
        """Those that may change where a command sends the beam."""
        return {k: v for k, v in self.scanner.items() if k not in _REACH | _WITHOUT_EFFECT_ON_AIM}

    def differences(
        self, other: "RigFile", roles: Iterable[str] = ("scanner", "detector")
    ) -> list[str]:
        """Settings that differ, other than how the devices are reached."""
        found = []
        for role in roles:
            ours, theirs = (_wherever_kept(getattr(rig, role)) for rig in (self, other))
            keys = sorted({*ours, *theirs} - _REACH)
            found += [f"{role}.{key}" for key in keys if ours.get(key) != theirs.get(key)]
        return found


def _wherever_kept(table: dict[str, Any]) -> dict[str, Any]:
    """A driver's file is the same one in a folder that was moved, even from Windows."""
    return table | {"driver": PureWindowsPath(str(table.get("driver"))).name}


def _lower_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    lowered = {
        key.lower(): _lower_keys(value) if isinstance(value, dict) else value
        for key, value in table.items()
    }
    if len(lowered) < len(table):
        raise ValueError("a key is given twice, in different letter case")
    return lowered

"""The page of rig keys, from the classes that check them."""

import inspect
import json
import tomllib
from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

from writing import attribute_docs, document, prose, table

from pimae.core.rig_file import DetectorRules, ScannerRules, ShutterRules
from pimae.core.validation import keys_of
from pimae.instrument.drivers import built_in
from pimae.sim.physics import Physics

_INTRODUCTION = """\
A rig file is TOML. It has the tables `[scanner]` and `[detector]`, and may have `[shutter]` and
`[simulator]`. Above them, `calibration` may name a calibration file, relative to the rig file.
[Connect your rig](../how-to/rig.md) shows how to begin one, and [Drivers](drivers.md) says how each
device is treated. A *command* is the scanner's position, from -1 to 1 on each axis."""
_SIMULATOR = """\
Set these in `[simulator]`, or with `--sim KEY=VALUE`. They also hold for the scene that emulators
look at. Photons come with Poisson statistics, and a simulated scan waits 1.5 ms after each move
until its lag is calibrated."""

# Keys that mean the same to several drivers. Any other needs a docstring in its class.
_SHARED = {
    "driver": "One of the names below, or [your own](../how-to/own-device.md).",
    "address": "Where the device is.",
    "backend": 'The VISA library: "@py" for pyvisa-py, or "@ivi" for an installed one.',
    "baud": "The speed of the serial line.",
    "timeout_s": "How long a reply may take, beyond the counting time.",
    "deadline_s": "A call to the device that outlasts its gate by this long stops the scan. "
    "Opening may take four times as long.",
    "server": "The host:port of NI's gRPC device server, to reach the card through that.",
    "volts_per_degree": "Volts for a mechanical degree, as set by the galvo driver's jumper.",
    "channel": "The detector's input.",
    "channel_names": 'A name for each detector, as in `["parallel", "crossed"]`.',
    "threshold_v": "The trigger level for the detector's pulses.",
    "sync_channel": "The input for the laser's sync pulses.",
    "sync_threshold_v": "The trigger level for the laser's sync pulses.",
    "laser_period_ns": "The time between laser pulses, which `--timing` needs.",
}


def _default(key: inspect.Parameter) -> str:
    if key.default is key.empty:
        return "**required**"
    return "" if key.default in (None, "") else f"`{json.dumps(key.default)}`"


def _keys(cls: Any, template: str = "") -> str:
    meanings, examples, rows = _SHARED | attribute_docs(cls), tomllib.loads(template), []
    for name, key in keys_of(cls).items():
        meaning = prose(meanings[name])
        if get_origin(key.annotation) is Literal:
            meaning += f" One of {', '.join(map(json.dumps, get_args(key.annotation)))}."
        elif name == "address" and name in examples:
            meaning = f"{meaning.removesuffix('.')}, as in `{json.dumps(examples[name])}`."
        rows.append((f"`{name}`", _default(key), meaning))
    return table(("Key", "Default", "Meaning"), rows)


def _role(role: str, rules: type) -> Iterator[str]:
    yield f"## The {role}"
    yield f"`[{role}]` has these keys, and those of its driver."
    yield _keys(rules)
    drivers = built_in(role)
    for each in dict.fromkeys(drivers.values()):
        yield f"### {', '.join(name for name in drivers if drivers[name] == each)}"
        yield inspect.getdoc(inspect.getmodule(each.device)) or ""
        yield _keys(each.device, each.template)


def page() -> str:
    return document(
        "# The rig file",
        _INTRODUCTION,
        *_role("scanner", ScannerRules),
        *_role("detector", DetectorRules),
        *_role("shutter", ShutterRules),
        "## The simulator",
        _SIMULATOR,
        _keys(Physics),
    )

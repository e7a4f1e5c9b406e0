"""Drivers by name. They were tested on emulators, not on hardware."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from runpy import run_path
from typing import Any

from pimae.core.errors import InputError
from pimae.core.tables import unknown

BUILT_IN = {
    "scanner": {
        "mirrorcle": "mirrorcle:Mirrorcle",
        "optotune-mre2": "optotune:OptotuneMre2",
        "keysight-33500b": "keysight_33500b:GalvoGenerator",
    },
    "detector": {
        "keysight-53220a": "keysight_53220a:Keysight53220A",
        "keysight-53230a": "keysight_53220a:Keysight53220A",
        "srs-sr400": "sr400:Sr400",
        "s15-tdc1": "tdc1:Tdc1",
        "idq-id900": "id900:Id900",
    },
}


@cache
def _names_in(file: str, content: bytes) -> dict[str, Any]:
    """Run once for each content, so that a file's scanner and detector share its globals."""
    return run_path(file)


def missing_methods(device: Any, role: str) -> list[str]:
    own = ("move_to",) if role == "scanner" else ("set_dwell",)
    return [method for method in ("open", "close", *own) if not hasattr(device, method)]


def find_driver(role: str, name: str) -> Any:
    """A built-in name, an entry point, `module:Class` or `file.py:Class`."""
    known = {point.name: point.value for point in entry_points(group=f"pimae.{role}s")}
    known |= {key: f"{__name__}.{target}" for key, target in BUILT_IN[role].items()}
    target = known.get(name) or known.get(name.lower(), name)
    module, colon, attribute = target.rpartition(":")
    if not colon:
        raise unknown(f"{role} driver", name, known)
    try:
        if module.endswith(".py"):
            return _names_in(module, Path(module).read_bytes())[attribute]
        return EntryPoint(name, target, role).load()
    except (ImportError, OSError, KeyError, AttributeError, SyntaxError) as error:
        raise InputError(f"cannot load the {role} driver {name!r}: {error!r}") from error

"""A calibration whose prompts and report are on the page."""

import json
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pimae.calibrating.guided import calibrate
from pimae.calibration.kinds import KINDS
from pimae.console.activity import Attended
from pimae.console.form import number
from pimae.console.notices import Notices
from pimae.console.station import Station
from pimae.core.calibration import Calibration
from pimae.core.checks import require_between, require_known
from pimae.core.errors import InputError
from pimae.core.events import Event, VisitsMeasured, Warned
from pimae.core.units import parse_metres
from pimae.instrument.stopping import POLL_S
from pimae.reports.calibration import describe, save_target


def _densities(text: str) -> list[float]:
    densities = [number(part.strip()) for part in text.split(",")]
    for density in densities:
        require_between("an optical density", density, 0, 8)
    if len(set(densities)) < 4:
        raise InputError("give at least four different densities, with commas between them")
    return densities


_FIELDS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "grid_distance_m": ("geometry", parse_metres),
    "dot_pitch_m": ("geometry", parse_metres),
    "wall_distance_m": ("timing", parse_metres),
    "densities": ("deadtime", _densities),
}
"""Each with the kind of calibration that reads it."""
_NEEDED_ON_A_RIG = ("grid_distance_m", "wall_distance_m")


def read_props(
    kind: str, fields: Mapping[str, Any], station: Station
) -> tuple[dict[str, Any], dict[str, str]]:
    """The arguments for `calibrate`, and the mistakes by field. Other kinds' fields are unread."""
    require_known("calibration", kind, (*KINDS, "all"))
    every = [each for each in KINDS if each != "timing" or station.plan.times_photons]
    props, mistakes = {}, {}
    for name, (reader, parse) in _FIELDS.items():
        if reader not in (every if kind == "all" else [kind]):
            continue
        try:
            if text := str(fields.get(name, "")).strip():
                props[name] = parse(text)
            elif name in _NEEDED_ON_A_RIG and not station.plan.simulated:
                raise InputError("measure this distance from the mirror, and give it as in 0.5m")
        except InputError as error:
            mistakes[name] = str(error)
    return props, mistakes


def figures(station: Station) -> dict[str, Path]:
    """Of the fit that each kind's values came from."""
    if not (path := station.calibration_file).exists():
        return {}
    beside = {
        kind: path.with_name(f"{Path(str(record.get('run'))).stem}.png")
        for kind, record in Calibration.load(path).measured.items()
    }
    return {kind: file for kind, file in beside.items() if file.is_file() and not file.is_symlink()}


def target_pdf() -> bytes:
    with TemporaryDirectory() as folder:
        save_target(path := Path(folder, "target.pdf"))
        return path.read_bytes()


def _use(station: Station) -> str:
    path, in_force = station.calibration_file, station.calibration_in_force()
    if path == station.rig_calibration:
        return f"The values are merged into {path}, which every scan on this rig uses."
    if path.exists() and in_force != path:
        return f"Scans here do not use {path}, as it was not measured on this bench alone."
    text = f"The values go into {path}, and new scans in this console use them."
    if station.rig and not station.emulate:
        line = f"calibration = {json.dumps(path.as_posix(), ensure_ascii=False)}"
        return f"{text} For all other scans, begin {station.rig.name} with the line {line}"
    return text


def report(station: Station) -> dict[str, Any]:
    path = station.calibration_file
    return {
        "use": _use(station),
        "text": describe(Calibration.load(path), Path(path.name)) if path.exists() else None,
        "figures": list(figures(station)),
    }


class GuidedCalibration(Attended):
    kind = "calibrate"

    def __init__(
        self, station: Station, notices: Notices, kind: str, props: Mapping[str, Any]
    ) -> None:
        def work() -> None:
            calibrate(
                kind,
                station.calibration_file,
                **station.options,
                **props,
                prompt=self._prompt,
                stop=self._stop,
                listener=self._hear,
            )

        super().__init__(notices, work)
        self._notices, self._done_share = notices, 0.0
        self._prompts: list[str] = []
        self._answered = threading.Event()
        self._answered.set()

    @property
    def waiting(self) -> bool:
        return not self._answered.is_set()

    def answer(self, step: int) -> None:
        """Numbered, so that a double click or a second page cannot skip an instruction."""
        if step == len(self._prompts):
            self._answered.set()

    def state(self) -> dict[str, Any]:
        return {
            "prompts": self._prompts,
            "waiting": self.waiting,
            "done_share": self._done_share,
        }

    def _prompt(self, instruction: str) -> None:
        self._notices.bench_opened()
        self._answered.clear()
        self._prompts = [*self._prompts, instruction]
        while not self._answered.wait(POLL_S):
            self._stop.check()

    def _hear(self, event: Event) -> None:
        if isinstance(event, VisitsMeasured):
            self._done_share = event.done_share
        elif isinstance(event, Warned):
            self._notices.add(event.message)

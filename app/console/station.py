"""The bench that the console was started with. No request can change it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pimae.bench.plan import BenchPlan
from pimae.calibrating.guided import calibration_path
from pimae.console.folder import Folder
from pimae.core.calibration import Calibration
from pimae.core.errors import InputError
from pimae.core.rig_file import RigFile
from pimae.core.settings import ScanSettings
from pimae.core.store import Run

SOURCES = {"simulator": "the simulator", "emulators": "emulators", "rig": "a real rig"}


@dataclass(frozen=True)
class Station:
    folder: Folder
    rig: Path | None = None
    emulate: bool = False

    @cached_property
    def plan(self) -> BenchPlan:
        return BenchPlan(RigFile.load(self.rig) if self.rig else None, self.emulate)

    @property
    def options(self) -> dict[str, Any]:
        return {"rig": self.rig, "emulate": self.emulate}

    @property
    def calibration_file(self) -> Path:
        """Where this console's calibrations go."""
        return self.folder.path / calibration_path(None, self.rig, self.emulate)

    @property
    def rig_calibration(self) -> Path | None:
        """The one that the rig file names."""
        named = self.plan.rig_file and self.plan.rig_file.calibration
        return Path(named) if named else None

    def calibration_in_force(self) -> Path | None:
        """The console's own file if it was measured on this kind of bench, or else the rig's."""
        if (own := self.calibration_file) != self.rig_calibration and own.exists():
            sources = {record.get("source") for record in Calibration.load(own).measured.values()}
            if sources == {self.plan.source}:
                return own
        return self.rig_calibration

    def require_own(self, run: Run) -> None:
        """Refuse to resume or extend a run that was not scanned on this console's bench.

        The scan itself checks that a rig's devices and limits are still the same.
        """
        source, scan = self.plan.source, run.header.scan or ScanSettings()
        if run.header.source != source or bool(scan.rig) != bool(self.rig):
            raise InputError(
                f"{run.path.name} was not scanned on {SOURCES[source]}, which this console drives"
            )
        if scan.emulate != self.emulate or scan.replay:
            raise InputError(f"the settings of {run.path.name} do not match its source")
        if not run.complete and (earlier := scan.extend):
            if Path(earlier).parent != self.folder.path:
                raise InputError(f"{run.path.name} needs a run outside the console's folder")
            self.folder.open(Path(earlier).name)

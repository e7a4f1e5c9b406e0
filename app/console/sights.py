"""What a page looks at: one frame of a run, with one of its reconstructions."""

import math
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from pimae.console.folder import Folder
from pimae.console.layers import Layers, window
from pimae.core.calibration import Calibration
from pimae.core.frame import Frame
from pimae.core.store import Run
from pimae.reconstruction.depth.gates import Gate
from pimae.reconstruction.pipeline import Pipeline
from pimae.scanpatterns.pattern import Region

T = TypeVar("T")
MOST_PREVIEW_PIXELS = 2**20
_KEPT_PIXELS, _MOST_KEPT = 2**27, 400


class Sight(Protocol):
    @property
    def run(self) -> Run: ...

    @property
    def calibration(self) -> Calibration: ...

    def frame(self, region: Region) -> Frame: ...

    def measured(self) -> Layers: ...

    def result(self) -> Layers:
        """Without any picture, where there is no reconstruction."""


class _Kept:
    """The values last used, up to so many pixels. Each is made once, whoever asks meanwhile."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: dict[Hashable, tuple[threading.Lock, int, list[Any]]] = {}

    def get(self, key: Hashable, pixels: int, make: Callable[[], T]) -> T:
        with self._lock:
            entries = self._entries
            turn, _, made = entries[key] = entries.pop(key, (threading.Lock(), pixels, []))
            while len(entries) > _MOST_KEPT or sum(e[1] for e in entries.values()) > _KEPT_PIXELS:
                del entries[next(iter(entries))]
        with turn:
            if not made:
                made.append(make())
        return made[0]


class StoredRuns:
    def __init__(self, folder: Folder) -> None:
        self.folder, self.kept = folder, _Kept()

    def fast_pipeline(self) -> Pipeline:
        return self.kept.get("pipeline", 0, lambda: Pipeline(thorough=False))

    def open(self, name: str) -> Run:
        """The same object while the run has not grown, as it remembers what it has read."""
        seen = Run(self.folder.run_path(name))
        return self.kept.get(identity(seen), seen.visit_count, lambda: self.folder.open(name))

    def sight(self, name: str, index: int, result: str | None, gate: Gate | None) -> "StoredSight":
        """With a `gate`, or without a stored `result`, the reconstruction is a preview."""
        (run := self.open(name)).require_frame(index)
        details = run.reconstructions().get(result, {}) if result else {}
        calibration = Calibration.from_json(details.get("calibration") or run.header.calibration)
        if gate is None and details.get("gate_m"):
            return StoredSight(self, run, index, result, Gate(*details["gate_m"]), calibration)
        return StoredSight(self, run, index, None if gate else result, gate, calibration)


def identity(run: Run) -> Hashable:
    return run.path.name, run.header.created, run.visit_count, run.complete


@dataclass(frozen=True)
class StoredSight:
    runs: StoredRuns
    run: Run
    index: int
    result_name: str | None
    gate: Gate | None
    calibration: Calibration

    def _kept(self, key: Hashable, make: Callable[[], T]) -> T:
        pixels = math.prod(self.run.header.shape)
        return self.runs.kept.get((identity(self.run), self.index, key), pixels, make)

    def _whole(self) -> Frame:
        return self._kept("frame", lambda: self.run.frame(self.index))

    def frame(self, region: Region) -> Frame:
        whole = self._whole()
        return whole if region[2:] == whole.mask.shape else whole.cropped(window(region))

    def measured(self) -> Layers:
        def make() -> Layers:
            frame = self._whole()
            if self.gate and frame.photons:
                frame = self.gate.counted(frame, frame, self.calibration)
            return Layers.measured(frame)

        return self._kept(("measured", self.gate), make)

    def result(self) -> Layers:
        return self._kept(("result", self.result_name, self.gate), self._result)

    def _result(self) -> Layers:
        if self.result_name:
            return Layers(self.run.layers(self.result_name, self.index))
        if math.prod(self.run.header.shape) > MOST_PREVIEW_PIXELS:
            return Layers({})
        (result,) = self.runs.fast_pipeline()(
            [self._whole()], self.calibration, gate=self.gate, region=self.run.header.region
        )
        return Layers(result.layers())

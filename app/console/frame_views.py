"""The frame that a page shows, with one of its run's reconstructions or a preview."""

import math
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from pimae.console.accumulator import Accumulator
from pimae.console.folder import Folder
from pimae.console.pictures import Pictures
from pimae.console.preview import REACH_PX
from pimae.console.regions import box_around, scanned_region, widened
from pimae.core.calibration import Calibration
from pimae.core.frame import Frame
from pimae.core.layers import measured_layers
from pimae.core.store import Run
from pimae.core.visits import Visits
from pimae.reconstruction.depth.gates import Gate
from pimae.reconstruction.pipeline import Pipeline
from pimae.scanpatterns.layout import Region

T = TypeVar("T")
MOST_PREVIEW_PIXELS = 2**20
_KEPT_PIXELS, _MOST_KEPT = 2**27, 400


class FrameView(Protocol):
    @property
    def run(self) -> Run: ...

    @property
    def calibration(self) -> Calibration: ...

    def visits(self, region: Region) -> Visits: ...

    def measured(self) -> Pictures: ...

    def result(self) -> Pictures:
        """The reconstruction's pictures. There are none if there is no reconstruction."""


class _Cache:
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
        self.folder, self.cache = folder, _Cache()

    def fast_pipeline(self) -> Pipeline:
        return self.cache.get("pipeline", 0, lambda: Pipeline(thorough=False))

    def open(self, name: str) -> Run:
        """The run of that name. It is cached until it grows, as it remembers what it has read."""
        seen = Run(self.folder.run_path(name))
        return self.cache.get(identity(seen), seen.visit_count, lambda: self.folder.open(name))

    def view(self, name: str, index: int, result: str | None, gate: Gate | None) -> "StoredView":
        """With a `gate`, or without a stored `result`, the reconstruction is a preview."""
        (run := self.open(name)).require_frame(index)
        details = run.details(result) if result else {}
        calibration = run.calibration(details.get("name"))
        if gate is None and details.get("gate_m"):
            return StoredView(self, run, index, result, Gate(*details["gate_m"]), calibration)
        return StoredView(self, run, index, None if gate else result, gate, calibration)


def identity(run: Run) -> Hashable:
    return run.path.name, run.header.created, run.visit_count, run.complete


@dataclass(frozen=True)
class StoredView:
    runs: StoredRuns
    run: Run
    index: int
    result_name: str | None
    gate: Gate | None
    calibration: Calibration

    def _cached(self, key: Hashable, make: Callable[[], T]) -> T:
        pixels = math.prod(self.run.header.shape)
        return self.runs.cache.get((identity(self.run), self.index, key), pixels, make)

    def _whole(self) -> Frame:
        return self._cached("frame", lambda: self.run.frame(self.index))

    def _accumulator(self) -> Accumulator:
        """Far quicker to make than a large `Frame`."""

        def make() -> Accumulator:
            accumulator = Accumulator(self.run, self.index)
            if len(visits := self.run.frame_visits(self.index)):
                accumulator.add(visits)
            return accumulator

        return self._cached("accumulator", make)

    def visits(self, region: Region) -> Visits:
        return self._accumulator().visits(region)

    def measured(self) -> Pictures:
        def make() -> Pictures:
            if not (self.gate and (frame := self._whole()).photons):
                return Pictures(self._accumulator().layers.held.values())
            return Pictures(measured_layers(self.gate.counted(frame, self.calibration)))

        return self._cached(("measured", self.gate), make)

    def result(self) -> Pictures:
        return self._cached(("result", self.result_name, self.gate), self._result)

    def _result(self) -> Pictures:
        if self.result_name:
            result = self.run.reconstruction(self.index, self.result_name)
            return Pictures(result.values(), result.returns)
        if math.prod(self.run.header.shape) > MOST_PREVIEW_PIXELS:
            return Pictures()
        frame, region = self._whole(), scanned_region(self.run.header)
        if not self.run.complete and frame.mask.any():
            region = widened(box_around(*frame.mask.nonzero()), REACH_PX, region)
        pipeline = self.runs.fast_pipeline()
        (result,) = pipeline([frame], self.calibration, gate=self.gate, region=region)
        return Pictures(result.values(), result.returns)

"""The frame that a page shows, with one of its run's reconstructions or a preview."""

import math
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

import numpy as np

from pimae.console.accumulator import Accumulator
from pimae.console.folder import Folder, channel_names
from pimae.console.notices import warnings_to
from pimae.console.pictures import Pictures
from pimae.console.preview import REACH_PX
from pimae.console.regions import box_around, scanned_region, widened
from pimae.core.calibration import Calibration
from pimae.core.errors import InputError
from pimae.core.frame import Frame
from pimae.core.layers import DEPTH, Display, Layer, measured_layers
from pimae.core.reconstruction import Reconstruction
from pimae.core.store import Run
from pimae.core.visits import Visits
from pimae.reconstructing.wishes import Wishes
from pimae.reconstruction.depth.gates import Gate, require_photons
from pimae.reconstruction.pipeline import Pipeline
from pimae.reconstruction.stage import Conditions
from pimae.scanpatterns.layout import Region

T = TypeVar("T")
MOST_PREVIEW_PIXELS = 2**20
_KEPT_PIXELS, _MOST_KEPT = 2**27, 400
REFLECTIVITY = Layer("reflectivity", "counts m2", Display("Reflectivity", "reflectivity", "gray"))
"""A column of the table of returns, which the console shows as a picture."""


class FrameView(Protocol):
    @property
    def run(self) -> Run: ...

    @property
    def calibration(self) -> Calibration: ...

    @property
    def gate(self) -> Gate | None: ...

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

    def view(
        self, name: str, index: int, result: str | None, gate: Gate | None, surface: int = 0
    ) -> "StoredView":
        """With a `gate`, or without a stored `result`, the reconstruction is a preview."""
        run = self.open(name)
        if index > run.last_frame:
            raise InputError(f"{name} has {run.last_frame + 1} frames, and no frame {index + 1}")
        details = run.details(result) if result else {}
        calibration = run.calibration(result)
        if gate:
            key = identity(run), result, gate
            self.cache.get(key, 0, lambda: require_photons([gate], run, calibration))
        kept = Gate(*details["gate_m"]) if details.get("gate_m") else None
        stored = bool(result and not gate)
        return StoredView(self, run, index, result, stored, gate or kept, calibration, surface)


def ratios(run: Run) -> dict[str, str]:
    """Those that its channels allow, such as "1/0", each in the words of its layer."""
    names = list(enumerate(channel_names(run.header.channels)))
    return {f"{a}/{b}": f"{above} / {below}" for a, above in names for b, below in names if a != b}


def ratio_of(run: Run, details: dict[str, Any]) -> str | None:
    """The one that a stored result holds."""
    held = [stage["settings"].get("ratio") for stage in details.get("stages", ())]
    return next((key for key, words in ratios(run).items() if words in held), None)


def _of_surface(result: Reconstruction, surface: int) -> Pictures:
    """Depth and reflectivity are those of each pixel's main surface, or of its nth nearest."""
    if not (returns := result.returns):
        return Pictures(result.values())
    rows, layers, shape = returns.rows, dict(result), result.intensity.shape
    rows = rows[returns.numbers()[0] == surface - 1 if surface else rows["rank"] == 0]

    def picture(column: str) -> np.ndarray:
        values = np.full(shape, np.nan, rows.dtype[column])
        values.ravel()[rows["pixel"]] = rows[column]
        return values

    if surface:
        layers[DEPTH.name] = layers[DEPTH.name].of(picture("range_m"), picture("std_m"))
    return Pictures([*layers.values(), REFLECTIVITY.of(picture("reflectivity"))], returns)


def identity(run: Run) -> Hashable:
    return run.path.name, run.header.created, run.visit_count, run.complete


@dataclass(frozen=True)
class StoredView:
    runs: StoredRuns
    run: Run
    index: int
    result_name: str | None
    """A preview takes this result's calibration and ratio."""
    stored: bool
    """Whether that result itself is shown."""
    gate: Gate | None
    calibration: Calibration
    surface: int = 0
    """Each pixel's main one, or else its nth nearest."""

    def _cached(self, key: Hashable, make: Callable[[], T]) -> T:
        pixels = math.prod(self.run.header.shape)
        return self.runs.cache.get((identity(self.run), self.index, key), pixels, make)

    def conditions(self) -> Conditions:
        """As `reconstruct` finds them for the whole run, without a gate."""

        def make() -> Conditions:
            name, run = self.result_name, self.run
            ratio = ratio_of(run, run.details(name)) if name else None
            with warnings_to(lambda text: None):  # a stored reconstruction gives them
                return Wishes(self.calibration if name else None, ratio=ratio).conditions(run)[0]

        return self.runs.cache.get((identity(self.run), self.result_name), 0, make)

    def whole(self) -> Frame:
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
            if not (self.gate and (frame := self.whole()).photons):
                return Pictures(self._accumulator().layers.held.values())
            return Pictures(measured_layers(self.gate.counted(frame, self.calibration)))

        return self._cached(("measured", self.gate, self.gate and self.result_name), make)

    def result(self) -> Pictures:
        key = self.result_name, self.stored, self.gate

        def make() -> Pictures:
            return _of_surface(self._cached(("result", key), self._result), self.surface)

        return self._cached(("pictures", key, self.surface), make)

    def _result(self) -> Reconstruction:
        if self.stored:
            return self.run.reconstruction(self.index, self.result_name)
        if math.prod(self.run.header.shape) > MOST_PREVIEW_PIXELS or not self.run.visit_count:
            return Reconstruction()
        frame, region = self.whole(), scanned_region(self.run.header)
        if not self.run.complete and frame.mask.any():
            region = widened(box_around(*frame.mask.nonzero()), REACH_PX, region)
        conditions = replace(self.conditions(), gate=self.gate, region=region)
        return self.runs.fast_pipeline()([frame], **vars(conditions))[0]

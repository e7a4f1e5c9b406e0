"""Which pattern gives the best picture for the seconds spent?"""

import math
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
from tqdm import tqdm

from pimae.bench.plan import BenchPlan
from pimae.core.calibration import Calibration
from pimae.core.errors import InputError
from pimae.core.frame import Frame
from pimae.core.pattern import Kind, Pattern
from pimae.core.reconstruction import Reconstruction
from pimae.core.settings import ScanSettings
from pimae.core.store import Run
from pimae.formats.photon_frames import timed_frame
from pimae.reconstruction.metrics import depth_error_m, psnr_db
from pimae.reconstruction.pipeline import Pipeline
from pimae.reports.summaries import bench_seconds
from pimae.scan.recording import Recording

SHORT_DWELL = "full raster, short dwell"
STRATEGIES: dict[str, Kind] = {
    "random": "random",
    "blue noise": "bluenoise",
    "adaptive": "adaptive",
    "coarse raster": "coarse",
    SHORT_DWELL: "raster",
    "flying raster": "flying",
    "auto": "auto",
}
_NOT_IN_A_REPLAY = ("flying", "auto")


@dataclass(frozen=True)
class Result:
    """Means over seeds and frames. Quality is PSNR in dB, or depth error in mm."""

    strategy: str
    masked_percent: float
    bench_s: float
    planning_s: float
    network: float
    network_std: float
    classical: float


class Comparison:
    def __init__(self, base: ScanSettings, calibration: Calibration | None = None) -> None:
        self.base = base
        # A mirror that waits as long as each jump needs: short steps are then a raster's due.
        lag_s = BenchPlan(None, False, base.simulator).physics.mirror_lag_s
        if calibration and calibration.mirror_lag_s is None:
            raise InputError(
                "that calibration does not know the mirror's lag; run `pimae calibrate lag`"
            )
        known = calibration or Calibration(mirror_lag_s=lag_s)
        self.waits = Calibration(
            mirror_lag_s=known.mirror_lag_s, mirror_delay_s=known.mirror_delay_s
        )
        self.network = Pipeline()
        self.classical = [
            Pipeline(name) for name in (["nearest"] if base.timing else ["biharmonic", "smooth"])
        ]

    def _truths(self, run: Run) -> list[np.ndarray]:
        """The simulator's, or else what the full raster itself shows."""
        layer = "depth_m" if self.base.timing else "intensity"
        if run.truth():
            return [run.truth(index)[layer] for index in range(run.header.frames)]
        full = Run(self.base.replay or "")
        frames = [full.frame(index) for index in range(full.header.frames)]
        return [getattr(self.classical[0]([frame])[0], layer) for frame in frames]

    def _quality(
        self, results: Sequence[Reconstruction], truths: Sequence[np.ndarray], gain: float
    ) -> float:
        pairs = zip(results, truths, strict=True)
        return float(
            np.mean(
                [
                    psnr_db(result.intensity * gain, truth)
                    if result.depth_m is None
                    else 1000 * depth_error_m(result.depth_m, truth)
                    for result, truth in pairs
                ]
            )
        )

    def _settings(self, kind: Kind, percent: float, seed: int) -> ScanSettings:
        """Flying and auto get the time of a coarse raster, its moves included."""
        base, share = replace(self.base, seed=seed, calibration=self.waits), 1 - percent / 100
        if kind not in _NOT_IN_A_REPLAY:
            return replace(base, pattern=Pattern(kind, 0 if kind == "raster" else percent))
        move_s = Recording(base).planning.budget.move_s(np.array([share**-0.5]))[0]
        each_s = share * (base.dwell_s + move_s)
        if kind == "flying":
            return replace(base, pattern=Pattern(kind), dwell_s=each_s)
        return replace(base, pattern=Pattern(kind), budget_s=each_s * math.prod(base.shape))

    def _once(self, strategy: str, percent: float, seed: int) -> tuple[float, float, float, float]:
        recording = Recording(self._settings(STRATEGIES[strategy], percent, seed))
        with tempfile.TemporaryDirectory() as folder:
            recording.start(path := Path(folder, "run.zarr"))
            run = Run(path)
            frames, truths = (
                [run.frame(index) for index in range(run.header.frames)],
                self._truths(run),
            )
            # On a bench, auto plans while it scans.
            bench_s = (bench_seconds(run) or 0) + recording.planning_s * (strategy != "auto")
            counting_s = float(run.visits["dwell_s"].sum())
        share = 1 - percent / 100 if strategy == SHORT_DWELL else 1
        if share < 1:
            rng = np.random.default_rng(seed)
            bench_s -= (1 - share) * counting_s
            frames = [_shortened(frame, share, rng) for frame in frames]
        classical = [self._quality(method(frames), truths, 1 / share) for method in self.classical]
        best = min(classical) if self.base.timing else max(classical)
        return (
            bench_s / len(frames),
            recording.planning_s / len(frames),
            self._quality(self.network(frames), truths, 1 / share),
            best,
        )

    def results(self, percents: Sequence[float], seeds: int) -> Iterator[Result]:
        possible = [
            name
            for name, kind in STRATEGIES.items()
            if not (self.base.replay and kind in _NOT_IN_A_REPLAY)
        ]
        for strategy, percent in tqdm(
            list(product(possible, percents)), "comparing", leave=False, disable=None
        ):
            bench_s, planning_s, network, classical = np.array(
                [self._once(strategy, percent, seed) for seed in range(seeds)]
            ).T
            yield Result(
                strategy,
                percent,
                bench_s.mean(),
                planning_s.mean(),
                network.mean(),
                network.std(),
                classical.mean(),
            )


def _shortened(frame: Frame, share: float, rng: np.random.Generator) -> Frame:
    """The frame as a shorter dwell would have seen it: each photon stays with chance `share`."""
    dwell_s = frame.dwell_s and frame.dwell_s * share
    if (photons := frame.photons) is None:
        return Frame(rng.binomial(frame.counts, share), frame.mask, dwell_s)
    kept = replace(photons, count=rng.binomial(photons.count, share))
    kept = kept.where(kept.count > 0)
    return replace(
        timed_frame(frame.mask, kept.pixel, kept.tick, kept.count, kept.timebase), dwell_s=dwell_s
    )


def tried(results: Sequence[Result]) -> list[str]:
    return list(dict.fromkeys(result.strategy for result in results))


def _curve(results: Sequence[Result], strategy: str, depth: bool) -> tuple[np.ndarray, np.ndarray]:
    """Log seconds, and a merit that grows with quality."""
    own = sorted(
        (result for result in results if result.strategy == strategy),
        key=lambda result: result.bench_s,
    )
    quality = np.array([result.network for result in own])
    return np.log([result.bench_s for result in own]), -np.log(quality + 1e-9) if depth else quality


def verdicts(results: Sequence[Result], depth: bool) -> list[str]:
    """The winner at each of adaptive's times, and its time against random's at equal quality."""
    curves = {strategy: _curve(results, strategy, depth) for strategy in tried(results)}
    lines = []
    for log_s, merit in zip(*curves["adaptive"], strict=True):
        # A strategy never tried this fast takes no part; one never this slow keeps its last value.
        reached = {
            name: np.interp(log_s, times, merits)
            for name, (times, merits) in curves.items()
            if times[0] <= log_s + 0.1
        }
        winner = max(reached, key=lambda name: reached[name])
        line = f"At {math.exp(log_s):.3g} s, {winner} wins."
        times, merits = curves["random"][0], np.maximum.accumulate(curves["random"][1])
        if merit > merits[-1]:
            line += f" Random does not match adaptive even in {math.exp(times[-1]):.3g} s."
        elif merit >= merits[0]:
            factor = math.exp(np.interp(merit, merits, times) - log_s)
            line += f" Random needs {factor:.1f} times adaptive's time to match it."
        lines.append(line)
    return lines

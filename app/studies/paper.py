"""The PI-MAE paper's study, rerun: what does telling the encoder the scan pattern gain?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from pimae.bench.plan import BenchPlan
from pimae.core.calibration import Calibration
from pimae.core.errors import InputError
from pimae.core.frame import Frame
from pimae.core.pattern import Pattern
from pimae.core.plan import Round
from pimae.formats.reading import reading
from pimae.instrument.engine import Engine
from pimae.reconstruction.metrics import psnr_db, silhouette_iou
from pimae.reconstruction.pipeline import Pipeline
from pimae.reports import figures
from pimae.scanpatterns.layout import PatternLayout
from pimae.scanpatterns.routes import route
from pimae.sim.random_scenes import cluttered
from pimae.sim.scenes import built_in
from pimae.training.data import read_items
from pimae.training.images import train

_LETTERS = "ABCDEGHKMNORSUWZ"
_PERCENTS = (75, 90)
_CONDITIONS = [(masking, percent) for masking in ("physical", "noise") for percent in _PERCENTS]


@dataclass(frozen=True, eq=False)
class _Case:
    frame: Frame
    truth: np.ndarray

    @property
    def percent(self) -> int:
        return min(_PERCENTS, key=lambda percent: abs(percent - 100 * (1 - self.frame.mask.mean())))


def _simulated_cases() -> Iterator[_Case]:
    plan, rng = BenchPlan(None), np.random.default_rng(0)
    aim = plan.aim((32, 32), Calibration())
    for seed, letter in enumerate(_LETTERS):
        scene = partial(built_in, letter, plan.view(aim.grid), rng)
        with plan.assembled(aim.grid, scene, seed) as assembly, assembly.rig.opened() as rig:
            assert assembly.bench
            for percent in _PERCENTS:
                mask = PatternLayout.of(Pattern("random", percent), aim.grid.shape).mask(rng)
                visits = Engine(rig, aim).look(Round(1, route(mask), 0.01))
                yield _Case(visits.to_frame(mask.shape), assembly.bench.truth(0.01)["intensity"])


def _real_cases(path: Path) -> list[_Case]:
    with reading(path, "scans with counts, mask and truth"), np.load(path) as file:
        cases = [
            _Case(Frame(counts, mask), truth)
            for counts, mask, truth in zip(file["counts"], file["mask"], file["truth"], strict=True)
        ]
    if {case.percent for case in cases} != set(_PERCENTS):
        raise InputError(f"{path} needs scans at both 75% and 90% masking")
    return cases


def _handed(case: _Case, masking: str, told: bool) -> tuple[np.ndarray, np.ndarray]:
    """A picture with zeros or uniform noise where the beam never went, and a mask.

    A plain MAE is not `told` the pattern, and hides patches of its own choosing.
    """
    counts, mask = case.frame.counts, case.frame.mask
    rng = np.random.default_rng(int(counts.sum()))
    noise = rng.uniform(0, counts.max(), mask.shape) * (masking == "noise")
    own = PatternLayout.of(Pattern("random", case.percent), mask.shape).mask(rng)
    return np.where(mask, counts, noise), mask if told else own


def _reconstructed(
    method: Pipeline, told: bool, cases: Sequence[_Case], masking: str
) -> list[np.ndarray]:
    return [each.intensity for each in method([Frame(*_handed(c, masking, told)) for c in cases])]


def _mean_iou(method: Pipeline, told: bool, cases: Sequence[_Case], masking: str) -> float:
    pictures = _reconstructed(method, told, cases, masking)
    return float(np.mean(list(map(silhouette_iou, pictures, (case.truth for case in cases)))))


def _clutter_psnr_db(method: Pipeline) -> float:
    rng, frames, rates = np.random.default_rng(1), [], []
    for percent in 6 * _PERCENTS:
        picture = cluttered(rng, 64)
        rates.append(rate := 50 * picture / picture.mean())
        mask = PatternLayout.of(Pattern("random", percent), rate.shape).mask(rng)
        frames.append(Frame(rng.poisson(rate), mask))
    return float(np.mean(list(map(psnr_db, (each.intensity for each in method(frames)), rates))))


def _trained(
    folder: Path, name: str, data: list[Path], preset: str, steps: int, device: str
) -> Pipeline:
    path = folder / f"{name}-{steps}.safetensors"
    if not path.exists():
        train(
            data,
            path,
            preset=preset,
            steps=steps,
            device=device,
            resume=path.with_suffix(".checkpoint").exists(),
        )
    return Pipeline(weights=path, device=device)


def run_study(mnist: Path, scans: Path | None, steps: int, folder: Path, device: str) -> str:
    cases = _real_cases(scans) if scans else list(_simulated_cases())
    read_items([mnist], None)  # to refuse a bad file before the folder is made
    shipped = Pipeline(device=device)
    folder.mkdir(exist_ok=True)
    digits = _trained(folder, "mnist", [mnist], "default", steps, device)
    methods: dict[str, tuple[Pipeline, bool]] = {
        "PI-MAE, shipped": (shipped, True),
        "PI-MAE, MNIST alone": (digits, True),
        "plain MAE, shipped": (shipped, False),
        "plain MAE, MNIST alone": (digits, False),
        "biharmonic": (Pipeline("biharmonic"), True),
        f"PI-MAE, {steps} steps": (
            _trained(folder, "generated", [], "default", steps, device),
            True,
        ),
        f"convolutions alone, {steps} steps": (
            _trained(folder, "convolutions", [], "convolutions", steps, device),
            True,
        ),
    }
    lines = [
        f"{'silhouette IoU':<32}"
        + "".join(f"{f'{masking} {percent}%':>14}" for masking, percent in _CONDITIONS)
        + "  clutter PSNR"
    ]
    for name, (method, told) in methods.items():
        ious = [
            _mean_iou(method, told, [case for case in cases if case.percent == percent], masking)
            for masking, percent in _CONDITIONS
        ]
        lines.append(
            f"{name:<32}"
            + "".join(f"{iou:14.3f}" for iou in ious)
            + (f"{_clutter_psnr_db(method):11.2f} dB" if told else "")
        )
    picture = figures.beside(folder / "figure.png")
    figures.save(_figure(cases, dict(list(methods.items())[:5])), picture)
    return "\n".join([*lines, f"figure: {picture}"])


def _figure(cases: list[_Case], methods: dict[str, tuple[Pipeline, bool]]) -> Figure:
    figure = Figure((2 * (len(methods) + 3), 2.1 * len(_CONDITIONS)), layout="constrained")
    for row, (panels, (masking, percent)) in enumerate(
        zip(figure.subplots(len(_CONDITIONS), len(methods) + 3), _CONDITIONS, strict=True)
    ):
        matching = [case for case in cases if case.percent == percent]
        case = matching[row % len(matching)]
        pictures = {
            "scan pattern": case.frame.mask,
            "picture given": _handed(case, masking, told=True)[0],
            **{
                name: _reconstructed(method, told, [case], masking)[0]
                for name, (method, told) in methods.items()
            },
            "truth": case.truth,
        }
        for axes, (title, picture) in zip(panels, pictures.items(), strict=True):
            figures.show(
                axes, np.sqrt(picture.astype(float)), "" if row else title, colours="gray", vmin=0
            )
        panels[0].set_ylabel(f"{masking} masking, {percent}%")
    return figure

"""`pimae compare`: its plot and table."""

import csv
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from pimae.core.calibration import Calibration
from pimae.core.files import free_name, new_path, require_free
from pimae.core.pattern import Pattern
from pimae.core.settings import ScanSettings
from pimae.core.store import Run
from pimae.reports import figures
from pimae.scan.preparing import as_replayed
from pimae.studies.comparison import Comparison, Result, tried, verdicts


def plot(axes: Any, results: Sequence[Result], depth: bool) -> None:
    for number, strategy in enumerate(tried(results)):
        own = sorted(
            (result for result in results if result.strategy == strategy),
            key=lambda result: result.bench_s,
        )
        seconds = [result.bench_s for result in own]
        axes.plot(
            seconds, [result.network for result in own], "o-", color=f"C{number}", label=strategy
        )
        axes.plot(seconds, [result.classical for result in own], ".:", color=f"C{number}")
    axes.plot([], [], ".:", color="grey", label="the same scan, filled classically")
    axes.set(
        xscale="log",
        xlabel="bench seconds a frame",
        ylabel="depth error (mm)" if depth else "PSNR (dB)",
    )
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(lambda x, _: f"{x:g}" if f"{x:e}"[0] in "25" else "")
    axes.legend(fontsize=8)


def compare_and_report(
    scene: str | None,
    replay: Path | None,
    size: tuple[int, int] | None,
    dwell_s: float | None,
    timing: bool,
    masked: Sequence[float],
    seeds: int,
    calibration: Path | None,
    simulator: Mapping[str, Any],
    out: Path | None,
) -> str:
    out = out or figures.beside(Path("compare.png"))
    require_free(out)
    asked: dict[str, Any] = {
        "scene": scene,
        "shape": size,
        "dwell_s": dwell_s,
        "timing": timing,
        "simulator": dict(simulator),
    }
    asked = {name: value for name, value in asked.items() if value}
    if replay:
        asked = as_replayed(Run(replay), asked, by_time=True)
        asked |= {"replay": str(replay), "timing": timing}
    else:
        asked = {"shape": (64, 64), "scene": "solids" if timing else "clutter"} | asked
    base = ScanSettings(**asked)
    for percent in masked:
        replace(base, pattern=Pattern("random", percent)).require_consistent()
    results = list(
        Comparison(base, Calibration.load(calibration) if calibration else None).results(
            masked, seeds
        )
    )

    figure = Figure((7, 4.8), layout="constrained")
    plot(figure.subplots(), results, timing)
    figures.save(figure, out)
    with (
        new_path(table := free_name(out.with_suffix(".csv"))) as scratch,
        scratch.open("w", encoding="utf-8", newline="") as file,
    ):
        csv.writer(file).writerows(
            [asdict(results[0]), *(asdict(result).values() for result in results)]
        )
    lines = [
        "Depth error in mm, lower is better." if timing else "PSNR in dB, higher is better.",
        f"{'pattern':<26}{'masked':>7}{'bench s':>9}{'planning s':>12}{'network':>16}"
        f"{'classical':>11}",
        *(
            f"{r.strategy:<26}{r.masked_percent:>6g}%{r.bench_s:9.2f}{r.planning_s:12.2f}"
            f"{r.network:8.2f} +/-{r.network_std:4.1f}{r.classical:11.2f}"
            for r in results
        ),
    ]
    return "\n".join([*lines, *verdicts(results, timing), f"saved {out} and {table}"])

"""`pimae reconstruct`: several runs in turn, with a few lines and a figure for each."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pimae.core.calibration import Calibration
from pimae.core.errors import InputError, PimaeError
from pimae.core.files import require_free
from pimae.core.ranks import rank_and_count
from pimae.core.store import copy_run
from pimae.reconstructing.runs import reconstruct_with
from pimae.reconstructing.wishes import Wishes
from pimae.reconstruction.depth.gates import Gate, parse_gates
from pimae.reconstruction.pipeline import Pipeline, is_thorough
from pimae.reports import figures, summaries
from pimae.reports.assumptions import assumption_lines
from pimae.reports.check import describe_check, describe_fit
from pimae.reports.run import Run


def reconstruct_and_report(
    runs: Sequence[Path],
    method: str,
    weights: Path | None,
    depth_weights: Path | None,
    calibration: Path | None,
    check: bool,
    device: str,
    out: Path | None,
    figure: Path | None,
    no_figure: bool,
    frame: int,
    movie: bool,
    quality: str | None,
    gates: Sequence[str],
    no_pooling: bool,
    other_rate: Path | None,
    ratio: str | None,
    speckle: float | None,
) -> Iterator[str]:
    ranges = parse_gates(gates)
    if figure and len(ranges) > 1:
        raise InputError("--figure names one file, but several gates are given")
    for option, path in (("--figure", figure), ("--out", out)):
        if path and len(runs) > 1:
            raise InputError(f"{option} names one file, but several runs are given")
    if out:
        require_free(out)
    if figure:
        figures.require_savable(figure)
    for path in runs:
        Run(path).require_frame(frame)
    other = Calibration.load(calibration) if calibration else None
    pipeline = Pipeline(
        method, weights, depth_weights, device, is_thorough(quality), not no_pooling
    )
    wishes = Wishes(other, ranges, movie, other_rate, ratio, speckle)
    rank, ranks = rank_and_count()
    failures = []
    for source in runs[rank::ranks]:
        try:
            plans = wishes.conditions(Run(source))
            path = copy_run(source, out) if out else source
            for conditions in plans:
                name = reconstruct_with(pipeline, path, conditions, check)
                yield from _lines(run := Run(path), name, frame, conditions.gate)
                if not run.details(name).get("histograms", {}).get("fits", True):
                    failures.append(
                        f"the model does not describe the photons of {path}, so distrust the depth "
                        f"that was stored as {name}"
                    )
                if not no_figure:
                    picture = figure or figures.beside(path if path.name else path.resolve())
                    figures.save(run.figure(frame=frame, reconstruction=name), picture)
                    yield f"  figure: {picture}"
        except PimaeError as error:  # one bad run must not cost the others
            failures.append(str(error))
    if failures:
        raise PimaeError("\n".join(failures))


def _lines(run: Run, name: str, frame: int, gate: Gate | None) -> Iterator[str]:
    if gate:  # the truth knows of no gate
        facts = [f"gate {gate}"]
    else:
        scores = summaries.scores(run.reconstruction(frame, name), run.truth(frame))
        facts = [f"against the simulator's truth: {', '.join(scores.values())}"] * bool(scores)
    yield "; ".join([f"{run.path}: stored the result as {name}", *facts])
    yield from assumption_lines(details := run.details(name))
    if "histograms" in details:
        yield describe_fit(details["histograms"])
    if "check" in details:
        yield describe_check(details["check"], details["method"], details["lattice"])

"""`pimae reconstruct`, `pimae demo` and `pimae watch`."""

from pathlib import Path

import click

from pimae.cli import options
from pimae.core.errors import PimaeError
from pimae.core.files import free_name, refuse_existing
from pimae.core.ranks import rank_and_count


@click.command()
@click.argument("runs", nargs=-1, required=True, type=options.PATH)
@options.method
@options.weights
@click.option(
    "--depth-weights", type=options.PATH, help="Weights from `pimae train --preset depth`."
)
@click.option(
    "--calibration", type=options.PATH, help="In place of the one that the run was acquired with."
)
@click.option(
    "--check", is_flag=True, help="Hold back scanned pixels, and compare with classical methods."
)
@options.device
@click.option(
    "--figure", type=options.PATH, help="Where to save the figure.  [default: beside the run]"
)
@click.option("--no-figure", is_flag=True, help="Save no figure.")
@click.option(
    "--frame", type=click.IntRange(0), default=0, help="The frame that the figure shows, from 0."
)
def reconstruct(
    runs: tuple[Path, ...],
    method: str,
    weights: Path | None,
    depth_weights: Path | None,
    calibration: Path | None,
    check: bool,
    device: str,
    figure: Path | None,
    no_figure: bool,
    frame: int,
) -> None:
    """Fill in runs, store the results in them, and save a figure of each.

    Under torchrun the runs are shared among the processes.

    \b
    Example:
      pimae reconstruct run.zarr --check
    """
    from pimae import figures, summaries
    from pimae.core.calibration import Calibration
    from pimae.core.store import Run
    from pimae.reconstructing import reconstruct_with
    from pimae.reconstruction.pipeline import Pipeline

    if figure and len(runs) > 1:
        raise click.UsageError("--figure names one file, but several runs are given")
    if figure:
        refuse_existing(figure)
    for path in runs:
        Run(path).require_frame(frame)
    other = Calibration.load(calibration) if calibration else None
    pipeline = Pipeline(method, weights, depth_weights, device)
    rank, ranks = rank_and_count()
    failures = []
    for path in runs[rank::ranks]:
        try:
            name = reconstruct_with(pipeline, path, other, check)
            run = Run(path)
            scores = summaries.scores(run.reconstruction(frame, name), run.truth())
            click.echo("; ".join([f"{path}: stored {name}", *scores.values()]))
            if check:
                click.echo(
                    summaries.describe_check(run.reconstructions()[name]["check"], pipeline.method)
                )
            if not no_figure:
                picture = figure or free_name(
                    (path if path.name else path.resolve()).with_suffix(".png")
                )
                figures.save(figures.run_figure(run, name, frame), picture)
                click.echo(f"  figure: {picture}")
        except PimaeError as error:  # one bad run must not cost the others
            failures.append(str(error))
    if failures:
        raise PimaeError("\n".join(failures))


@click.command()
@click.pass_context
def demo(ctx: click.Context) -> None:
    """Scan a simulated letter at 90% masking, reconstruct it and save the figure.

    \b
    Example:
      pimae demo
    """
    from pimae import acquiring, summaries

    run = acquiring.acquire(
        free_name(Path("demo.zarr")), pattern="random90", scene="A", size=64, seed=1
    )
    click.echo(summaries.headline(run))
    ctx.invoke(reconstruct, runs=(run.path,))


@click.command()
@click.argument("run", type=options.PATH)
@options.method
@options.weights
@options.device
@click.option(
    "--interval",
    "interval_s",
    type=options.SECONDS,
    default="1s",
    show_default=True,
    help="Between looks at the run.",
)
@click.option("--close", is_flag=True, help="Close the window when the run is complete.")
def watch(
    run: Path, method: str, weights: Path | None, device: str, interval_s: float, close: bool
) -> None:
    """Show a growing run and its reconstruction in a window, from a second terminal.

    \b
    Example:
      pimae watch run.zarr
    """
    from pimae import watching
    from pimae.reconstruction.pipeline import Pipeline

    watching.watch(run, Pipeline(method, weights, device=device, thorough=False), interval_s, close)

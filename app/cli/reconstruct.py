"""`pimae reconstruct`, `pimae demo` and `pimae watch`."""

from pathlib import Path
from typing import Any

import click

from pimae.cli import options
from pimae.cli.help_sections import Sectioned, section
from pimae.cli.messages import echo
from pimae.core.files import free_name


@click.command(short_help="Fill in the unscanned pixels of runs.", cls=Sectioned)
@click.argument("runs", nargs=-1, required=True, type=options.PATH)
@section("How to fill in")
@options.method
@click.option(
    "--quality",
    type=click.Choice(["fast", "best"], case_sensitive=False),
    help="fast runs only the model's first, small network, and best all of it.  "
    "[default: best up to 256x256 or on a GPU]",
)
@click.option(
    "--speckle",
    type=float,
    metavar="CONTRAST",
    help="From 0 to 1.  [default: the calibration's, or else estimated from each frame]",
)
@click.option("--movie", is_flag=True, help="Let each frame draw on the frames before it.")
@click.option(
    "--no-pooling", is_flag=True, help="Take each pixel's depth from its own photons alone."
)
@click.option(
    "--ratio", metavar="A/B", help="The two channels whose ratio is a layer.  [default: 1/0]"
)
@click.option(
    "--check",
    is_flag=True,
    help="Hold back scanned pixels, and compare with classical methods. Fail if the fitted "
    "histograms do not describe the photons.",
)
@section("Which photons, and their corrections")
@click.option(
    "--gate",
    "gates",
    multiple=True,
    metavar="NEAR:FAR",
    help="Use only this range, as 7m:7.9m or 47ns:53ns. It may lie past the laser's period. "
    "Repeat it for one result each.",
)
@click.option(
    "--other-rate",
    type=options.PATH,
    metavar="RUN",
    help="A reconstructed scan at another laser rate, for ranges beyond one period.",
)
@click.option(
    "--calibration", type=options.PATH, help="In place of the one that the run was acquired with."
)
@section("The networks")
@options.weights
@click.option(
    "--depth-weights",
    type=options.PATH,
    help="Weights from `pimae train --preset pooling` or `depth`.",
)
@options.device
@section("Output")
@click.option(
    "--out", type=options.PATH, help="Work on a new copy of the run, as for a read-only one."
)
@options.figure
@options.figure_format
@options.no_figure
@click.option(
    "--frame", type=options.Whole(0), default=0, help="The frame that the figure shows, from 0."
)
def reconstruct(**given: Any) -> None:
    """Fill in runs, store the results in them, and save a figure of each.

    Under torchrun the runs are shared among the processes.

    \b
    Example:
      pimae reconstruct run.zarr --check
      pimae reconstruct clip.zarr --movie
    """
    from pimae.reconstructing.batch import reconstruct_and_report

    for line in reconstruct_and_report(**given):
        echo(line)


@click.command(short_help="Scan and reconstruct a simulated letter.")
@options.figure_format
@click.pass_context
def demo(ctx: click.Context) -> None:
    """Scan a simulated letter at 90% masking, reconstruct it and save the figure.

    \b
    Example:
      pimae demo
    """
    from pimae.reports import summaries
    from pimae.scan import acquiring

    run = acquiring.acquire(
        free_name(Path("demo.zarr")), pattern="random90", scene="A", size=64, seed=1
    )
    echo(summaries.headline(run))
    ctx.invoke(reconstruct, runs=(run.path,), gates=())


@click.command(short_help="Follow a growing run in a window.")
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
    from pimae.reconstructing import watching
    from pimae.reconstruction.pipeline import Pipeline

    watching.watch(run, Pipeline(method, weights, device=device, thorough=False), interval_s, close)

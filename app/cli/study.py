"""`pimae train`, `pimae compare` and `pimae experiment`."""

from pathlib import Path
from typing import Any

import click

from pimae.cli import options
from pimae.cli.help_sections import Sectioned, section
from pimae.cli.messages import echo


@click.command(short_help="Train or fine-tune PI-MAE.", cls=Sectioned)
@click.argument("data", nargs=-1, type=options.PATH)
@section("The model")
@click.option(
    "--preset",
    default="default",
    show_default=True,
    help="default, movie, speckle, pooling, depth, small, large, paper or convolutions.",
)
@options.start
@section("The data")
@click.option(
    "--photographs",
    type=options.PATH,
    help="A folder of photographs to mix into the generated scenes.",
)
@click.option("--variable", help="The array of pictures in an .npz that has several.")
@options.validation_share
@section("The training")
@click.option("--steps", type=options.Whole(1), help="In place of the preset's.")
@options.batch_size
@options.learning_rate
@options.training_seed
@options.resume_training
@options.device
@click.option(
    "--workers",
    type=options.Whole(0, 256),
    help="Processes that make scenes.  [default: the spare cores with a GPU, else 0]",
)
@section("Output")
@options.weights_out
@options.figure_format
def train(**given: Any) -> None:
    """Train PI-MAE on generated scenes, or on DATA: pictures, folders of them, an .npz, or runs.

    Sparse runs need no truth: some of their scanned pixels are hidden and predicted.
    Under torchrun the processes train together.

    \b
    Example:
      pimae train my-scans/*.zarr --from shipped --out mine.safetensors
    """
    from pimae.training import images

    if summary := images.train(**given):
        echo(summary)


@click.command(short_help="Find the best pattern for a scene and a mirror.", cls=Sectioned)
@section("The scene and the bench")
@options.scene
@click.option("--replay", type=options.PATH, help="A fully scanned run, in place of a scene.")
@click.option("--size", type=options.SIZE, help="Frame size of the scene.  [default: 64]")
@click.option("--calibration", type=options.PATH, help="Take the mirror's settling from this file.")
@options.simulator
@section("The scans to try")
@click.option(
    "--masked",
    type=options.NUMBERS,
    default="95,90,75",
    show_default=True,
    help="Percentages to try.",
)
@click.option(
    "--dwell", "dwell_s", type=options.SECONDS, help="Counting time a pixel.  [default: 10ms]"
)
@click.option("--timing", is_flag=True, help="Compare depth rather than intensity.")
@click.option(
    "--seeds",
    type=options.Whole(1, 100),
    default=3,
    show_default=True,
    help="Repeats of each scan.",
)
@section("Output")
@click.option(
    "--out",
    type=options.PATH,
    help="The plot; the table goes beside it as CSV.  [default: compare.png]",
)
@options.figure_format
def compare(**given: Any) -> None:
    """Quality against bench seconds for each pattern, with the network and without.

    \b
    Example:
      pimae compare --scene clutter --size 128
      pimae compare --replay full.zarr
    """
    from pimae.studies.comparison_report import compare_and_report

    echo(compare_and_report(**given))


@click.group()
def experiment() -> None:
    """Rerun a published study.

    \b
    Example:
      pimae experiment paper --mnist mnist.npz
    """


@experiment.command(short_help="Rerun the PI-MAE paper's study.")
@click.option("--mnist", type=options.PATH, required=True, help="MNIST as an .npz with x_train.")
@click.option(
    "--scans",
    type=options.PATH,
    help="An .npz of real scans (counts, mask, truth).  [default: simulated letters]",
)
@click.option(
    "--steps",
    type=options.Whole(1),
    default=1000,
    show_default=True,
    help="Training steps for each model.",
)
@click.option(
    "--out",
    type=options.PATH,
    default="paper-study",
    show_default=True,
    help="A folder; a study in it is continued.",
)
@options.figure_format
@options.device
def paper(mnist: Path, scans: Path | None, steps: int, out: Path, device: str) -> None:
    """The PI-MAE paper's study: physical and noise masking, with and without the scan pattern.

    \b
    Example:
      pimae experiment paper --mnist mnist.npz --steps 1000
    """
    from pimae.studies.paper import run_study

    echo(run_study(mnist, scans, steps, out, device))

"""`pimae calibrate`."""

from pathlib import Path
from typing import Any

import click

from pimae.cli import options
from pimae.cli.help_sections import Sectioned, section
from pimae.cli.messages import echo

_KINDS = ("dark", "deadtime", "lag", "geometry", "timing", "speckle", "all", "show", "target")


def _prompt(instruction: str) -> None:
    click.prompt(f"{instruction}\nThen press Enter", default="", show_default=False, err=True)


@click.command(short_help="Measure the detector, the mirror and the timing.", cls=Sectioned)
@click.argument("kind", type=click.Choice(_KINDS, case_sensitive=False), metavar="KIND")
@click.argument("file", type=options.PATH, required=False)
@section("The bench")
@options.rig
@options.emulate
@options.wire_log
@options.simulator
@click.option("--seed", type=options.SEED, default=0, help="For the simulator.")
@section("Your targets and filters")
@click.option(
    "--grid-distance",
    "grid_distance_m",
    type=options.METRES,
    help="From the mirror to the dot grid.",
)
@click.option(
    "--dot-pitch",
    "dot_pitch_m",
    type=options.METRES,
    default="20mm",
    show_default=True,
    help="As measured on the print.",
)
@click.option(
    "--wall-distance",
    "wall_distance_m",
    type=options.METRES,
    help="From the mirror to the flat target, for timing.",
)
@click.option(
    "--densities",
    type=options.NUMBERS,
    help="Optical densities of your filters.  [default: 0,0.3,0.6,1,1.5,2]",
)
@section("How to proceed")
@click.option("--yes", is_flag=True, help="Skip the operator's prompts.")
@click.option(
    "--from", "from_run", type=options.PATH, help="Fit a stored measurement, and measure nothing."
)
@section("Output")
@click.option(
    "--out",
    type=options.PATH,
    help="The file to merge into.  [default: the rig's, else calibration.json]",
)
@options.figure_format
def calibrate(kind: str, file: Path | None, yes: bool, **given: Any) -> None:
    """Measure the bench, fit the result, and merge it into one calibration file.

    \b
      dark      dark rate and ambient light
      deadtime  dead time and afterpulsing
      lag       how long the mirror takes to settle
      geometry  where commands send the beam
      timing    time zero, instrument response and range walk
      speckle   how grainy an even surface looks
      all       each of these in turn
      show      print the calibration FILE
      target    save the dot grid for geometry as the PDF FILE

    \b
    Example:
      pimae calibrate all --yes
      pimae calibrate geometry --rig rig.toml --grid-distance 0.5m
    """
    from pimae.calibrating import guided
    from pimae.core.calibration import Calibration
    from pimae.reports.calibration import describe, save_target

    if kind == "target":
        save_target(pdf := file or given["out"] or Path("target.pdf"))
        echo(f"saved {pdf}; print it at 100% scale")
        return
    if file and kind != "show":
        raise click.UsageError("name the calibration file with --out")
    path = guided.calibration_path(
        file or given["out"], given["rig"], given["emulate"], given["from_run"]
    )
    if kind != "show":
        simulated = given["emulate"] or not given["rig"]
        guided.calibrate(kind, prompt=None if yes or simulated else _prompt, **given)
    echo(describe(Calibration.load(path), path))

"""`pimae import`, `pimae export`, `pimae cut` and `pimae info`."""

import json
import signal
from pathlib import Path
from typing import Any

import click

from pimae.cli import options
from pimae.cli.help_sections import Sectioned, section
from pimae.cli.messages import echo


@click.command("import", short_help="Make a run from your own file.", cls=Sectioned)
@click.argument("source", type=options.PATH)
@section("Where the scan lies in the file")
@click.option("--variable", help="The variable, column or image that holds the scan.")
@click.option(
    "--size", type=options.SIZE, help="Frame size, height first, where the file leaves it open."
)
@click.option(
    "--axes",
    metavar="LETTERS",
    help="What each axis is, as in CYXH: T frames, C channels, Y rows, X columns, H time bins.  "
    "[default: as the file says]",
)
@click.option(
    "--bin-axis",
    type=options.Whole(0, 4),
    help="The time axis of a histogram cube, from 0.  [default: as the file says, or the last]",
)
@click.option(
    "--values",
    type=click.Choice(["counts", "rates", "times"], case_sensitive=False),
    help="What the numbers are: photons, photons a second, or arrival times in ticks.",
)
@click.option(
    "--first-pixel",
    type=options.Whole(0, 1),
    help="Whether a list numbers its rows and columns from 0 or from 1.  [default: as it shows]",
)
@click.option(
    "--channel", type=options.Whole(0), help="One detector, from 0.  [default: all, kept apart]"
)
@section("What the file does not say")
@click.option(
    "--dwell",
    "dwell_s",
    type=options.SECONDS,
    help="Counting time a pixel, for dead time and pile-up. A file's own exposure_s is kept.",
)
@click.option(
    "--tick",
    "tick_ps",
    type=options.PICOSECONDS,
    help="Length of a time tag's unit or of a bin, as in 8ps.",
)
@click.option(
    "--period",
    "period_ps",
    type=options.PICOSECONDS,
    help="Time between laser pulses, as in 100ns.",
)
@click.option(
    "--pulse",
    "pulse_fwhm_ps",
    type=options.PICOSECONDS,
    help="Pulse width at half height.  [default: estimated]",
)
@click.option(
    "--dead-time",
    "dead_time_s",
    type=options.SECONDS,
    help="How long a detector is blind after a click, as in 50ns.",
)
@click.option(
    "--detector",
    type=click.Choice(["free-running", "rearmed"], case_sensitive=False),
    help="Whether it counts again after its dead time, or from the next pulse on.  "
    "[default: worked out]",
)
@options.field
@section("For streams: PTU, Photon-HDF5 and lists of time tags")
@click.option("--keep-frames", is_flag=True, help="Do not add up the repeats of the picture.")
@click.option(
    "--line-shift",
    "line_shift_px",
    type=float,
    help="Move the return lines of a bidirectional PTU this many pixels to the right.",
)
@click.option("--keep-tags", is_flag=True, help="Keep the single photons of a scan too.")
@click.option(
    "--sync",
    "sync_channel",
    type=int,
    metavar="N",
    help="The laser's channel among absolute times.",
)
@click.option(
    "--markers",
    type=options.MARKERS,
    help="The inputs of the markers, as in pixel=3 or line=3,stop=4,frame=5.",
)
@click.option("--both-ways", is_flag=True, help="Every other line runs from right to left.")
@section("Output")
@click.option("--out", type=options.PATH, required=True, help="The new run.")
def import_(**given: Any) -> None:
    """Make a run from npz, npy, MATLAB, HDF5, PTU, SDT, CSV, a picture or per-pixel CSVs.

    \b
    Example:
      pimae import scan.npz --out scan.zarr
      pimae import tags.mat --tick 8ps --out tags.zarr
      pimae import spad.mat --size 72x88 --tick 97.66ps --out spad.zarr
    """
    from pimae.files import importing
    from pimae.reports import summaries

    echo(summaries.headline(importing.import_scan(**given)))


@click.command(short_help="Write a run as arrays, pictures or points.")
@click.argument("run", type=options.PATH)
@click.argument("file", type=options.PATH)
@click.option(
    "--layer",
    help="What a picture or a figure shows; `overview` is the figure of all layers.  "
    "[default: depth_m, else intensity, else counts]",
)
@click.option(
    "--frame",
    type=options.Whole(0),
    help="One frame, from 0.  [default: all; the first for PNG, figures and points]",
)
@click.option("--reconstruction", help="A name from `pimae info`.  [default: the latest]")
@options.field
def export(**given: Any) -> None:
    """Write a run in the format that FILE's name ends in.

    \b
      .npz            all arrays
      .tif .png .gif  one layer, pixel for pixel
      .pdf .svg       a figure, with axes, a colour bar and a scale bar
      .csv            the table of visits
      .ptu            the time tags, if the run keeps them
      .ply .las .laz  points

    \b
    Example:
      pimae export run.zarr result.npz
      pimae export run.zarr errors.tif --layer intensity_std
      pimae export run.zarr figure.pdf --layer intensity
    """
    from pimae.files import exporting

    before = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it tidies up
    try:
        echo(f"saved {exporting.export(**given)}")
    finally:
        signal.signal(signal.SIGTERM, before)


@click.command(short_help="Cut a new run from a run's time tags.")
@click.argument("run", type=options.PATH)
@click.option(
    "--frame-range", type=options.FRAMES, help="Only these, as in 10:20 for frames 10 to 19."
)
@click.option(
    "--line-shift",
    "line_shift_px",
    type=float,
    help="Move the lines that were flown to the left this many pixels to the right.",
)
@click.option(
    "--dwell", "dwell_s", type=options.SECONDS, help="Only this first part of each visit."
)
@click.option("--share", type=float, help="Only this first share of each visit, as in 0.25.")
@click.option(
    "--split", type=options.Whole(1), default=1, help="Divide each visit into so many frames."
)
@click.option("--join", type=options.Whole(1), default=1, help="Add up so many frames into one.")
@click.option("--out", type=options.PATH, required=True, help="The new run.")
def cut(**given: Any) -> None:
    """Cut a new run from the time tags of RUN. The options apply in the order of this list.

    \b
    Example:
      pimae cut run.zarr --dwell 1ms --out short.zarr
      pimae cut movie.zarr --frame-range 10:30 --join 4 --out slower.zarr
    """
    from pimae.files import cutting
    from pimae.reports import summaries

    echo(summaries.headline(cutting.cut(**given)))


@click.command(short_help="Describe and check a run or a cloud.")
@click.argument("path", metavar="RUN|CLOUD", type=options.PATH)
@click.option("--stages", is_flag=True, help="List the stages that made each reconstruction.")
@options.unit
@options.as_json
def info(path: Path, stages: bool, unit: str | None, as_json: bool) -> None:
    """Describe a cloud file, or a run after checking all of it against its checksums.

    \b
    Example:
      pimae info run.zarr --json
    """
    from pimae.core.store import Run
    from pimae.reports import summaries

    if path.is_file():
        from pimae.points import clouds

        facts = clouds.cloud_summary(clouds.stored_cloud(clouds.CloudFile(path, unit)))
        text = f"{path}: {facts['points']:,} points"
        if facts["points"]:
            low, high = (", ".join(f"{n:.10g}" for n in facts[end]) for end in ("min", "max"))
            text += f", from ({low}) to ({high})"
        echo(json.dumps(facts, indent=2) if as_json else text)
        return
    run = Run(path)
    run.verify()
    if as_json:
        echo(json.dumps(summaries.run_summary(run), indent=2))
    else:
        echo(
            "\n".join(
                [summaries.describe_run(run), *(summaries.stage_lines(run) if stages else ())]
            )
        )

"""`pimae acquire` and `pimae pattern`."""

from pathlib import Path
from typing import Any

import click

from pimae.cli import options
from pimae.cli.help_sections import Sectioned, section
from pimae.cli.messages import echo
from pimae.core.files import as_typed
from pimae.core.units import format_seconds

_PATTERNS = (
    "random, adaptive, bluenoise, stratified or coarse, then the percentage masked; raster; "
    "flying, a raster that never stops; or auto, which chooses for a --budget."
)


@click.command(cls=Sectioned)
@section("Where to scan")
@click.option("--pattern", help=f"{_PATTERNS}  [default: random90]")
@options.size
@options.patch
@options.region
@click.option(
    "--mask",
    type=options.PATH,
    help="Scan the bright pixels of this picture, or those in this CSV.",
)
@click.option("--one-way", is_flag=True, help="Fly every line from left to right.")
@click.option(
    "--seed", type=options.SEED, help="For the pattern and the simulator.  [default: random]"
)
@section("What to measure, and for how long")
@click.option(
    "--dwell", "dwell_s", type=options.SECONDS, help="Counting time a pixel.  [default: 10ms]"
)
@click.option("--timing", is_flag=True, help="Record arrival times, for depth.")
@click.option("--keep-tags", is_flag=True, help="Keep every photon's time tag. Implies --timing.")
@click.option(
    "--frames", type=int, metavar="N", help="Frames to scan, each with a new pattern.  [default: 1]"
)
@click.option(
    "--budget", "budget_s", type=options.SECONDS, help="Most bench time for a frame, as in 30s."
)
@click.option(
    "--until",
    type=options.UNCERTAINTY,
    help="Stop an adaptive scan at this uncertainty: 15% or 5mm.",
)
@section("On a rig")
@options.rig
@options.emulate
@click.option(
    "--calibration", type=options.PATH, help="In place of the one that the rig file names."
)
@options.wire_log
@section("On the simulator")
@options.scene
@options.simulator
@click.option("--realtime", is_flag=True, help="Let a simulated scan take as long as a real one.")
@section("From an earlier run")
@click.option("--resume", type=options.PATH, help="Finish this run, with its own settings.")
@click.option(
    "--extend", type=options.PATH, help="Start the new run with this one's pixels, and add more."
)
@click.option(
    "--zoom",
    type=options.REGION,
    help="Scan this part of an earlier run's field, with --size pixels.",
)
@click.option("--of", type=options.PATH, help="The run that --zoom looks into.")
@click.option("--replay", type=options.PATH, help="Answer each visit from this fully scanned run.")
@section("Output")
@click.option("--out", type=options.PATH, help="The new run.  [default: run.zarr]")
@click.option("--note", help="Any text to keep with the run.")
@click.option(
    "--tag",
    "tags",
    type=options.TAG,
    multiple=True,
    callback=lambda ctx, param, pairs: dict(pairs),
    help="A name and a value to keep with the run, as in sample=A3. Repeat it for more.",
)
def acquire(resume: Path | None, until: dict[str, Any] | None, **given: Any) -> None:
    """Scan part of a frame, on a rig or on the simulator.

    \b
    Example:
      pimae acquire --pattern random90
      pimae acquire --pattern adaptive90 --size 128 --rig rig.toml --out wall.zarr
    """
    from pimae.reports import choice, summaries
    from pimae.scan import acquiring

    given = {
        name: value
        for name, value in given.items()
        if value is not None and value is not False and value != {}
    }
    if resume and (until or given.keys() - {"rig", "wire_log"}):
        raise click.UsageError(
            "--resume takes all settings from the run; only --rig and --wire-log may go with it"
        )
    run = (
        acquiring.resume(resume, **given) if resume else acquiring.acquire(**given, **(until or {}))
    )
    echo(summaries.headline(run))
    for sentence in choice.describe_choice(run).values():
        echo(sentence)
    if bench_s := summaries.bench_seconds(run):
        verb = "The scan took" if run.header.source == "rig" else "A real scan would take"
        command = f"pimae reconstruct {as_typed(run.path)}"
        echo(f"{verb} {format_seconds(bench_s)}. Next: {command}")


@click.command(short_help="Draw a pattern, or list its points.")
@click.argument("name", default="random90")
@options.size
@options.patch
@options.region
@click.option(
    "--seed", type=options.SEED, default=0, show_default=True, help="As in `pimae acquire`."
)
@click.option(
    "--out",
    type=options.PATH,
    multiple=True,
    help="A picture, or a .csv of the points. Repeat it for both.  [default: NAME.png]",
)
def pattern(
    name: str,
    size: tuple[int, int] | None,
    patch_px: int | None,
    region: Any,
    seed: int,
    out: tuple[Path, ...],
) -> None:
    """Draw a fixed pattern with its route, or list its points for another program.

    \b
    Example:
      pimae pattern bluenoise90 --size 64 --out pattern.png --out points.csv
    """
    from pimae.scan.patterns import save_pattern

    echo(save_pattern(name, size or (32, 32), patch_px, region, seed, out))

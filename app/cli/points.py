"""`pimae points`: Point-MAE's answers about one cloud."""

import json
from pathlib import Path
from typing import Any

import click

from pimae.cli import options
from pimae.core.files import free_name, require_free

_source = click.argument("source", metavar="CLOUD|RUN", type=options.PATH)
_weights = click.option(
    "--weights",
    type=options.PATH,
    help="From `points train`, or the Point-MAE authors' .pth, in place of the shipped ones.",
)
_frame = click.option("--frame", type=click.IntRange(0), default=0, help="A run's frame, from 0.")
_out = click.option(
    "--out", type=options.PATH, help="A new .ply, .las or .laz.  [default: named after CLOUD]"
)


def _on_an_object(command: Any) -> Any:
    cut_background = click.option(
        "--cut-background/--keep-background",
        default=None,
        help="Leave out wall and floor.  [default: for a run, and for the shipped weights]",
    )
    for each in (options.device, cut_background, options.normalize, _frame, _weights, _source):
        command = each(command)
    return command


def _named_after(source: Path, ending: str) -> Path:
    return free_name(Path(f"{source.resolve().stem}-{ending}"))


def _new_file(given: Path | None, source: Path, ending: str) -> Path:
    require_free(path := given or _named_after(source, ending))
    return path


@click.group(short_help="Classify, segment and complete point clouds.")
def points() -> None:
    """Run or train Point-MAE, on runs and cloud files (PLY, PCD, LAS, LAZ, OFF, XYZ, npy).

    \b
    Example:
      pimae acquire --timing --scene chair --pattern random75 --size 64
      pimae reconstruct run.zarr
      pimae points classify run.zarr
    """


@points.command()
@_on_an_object
@options.figure
@options.no_figure
@options.as_json
def classify(
    source: Path, figure: Path | None, no_figure: bool, as_json: bool, **given: Any
) -> None:
    """Name the object in a cloud.

    \b
    Example:
      pimae points classify run.zarr
      pimae points classify chair.ply --weights modelnet.pth --json
    """
    from pimae.points import answers, reports

    if figure:
        require_free(figure)
    answer = answers.classify(source, **given)
    click.echo(json.dumps(reports.class_facts(answer)) if as_json else reports.class_lines(answer))
    if not no_figure:
        reports.save_classes(answer, figure or _named_after(source, "class.png"))


@points.command()
@_on_an_object
@click.option("--category", help="The object's class, by name or number.  [default: classified]")
@_out
def segment(source: Path, out: Path | None, **given: Any) -> None:
    """Label every point with its part.

    \b
    Example:
      pimae points segment run.zarr
      pimae points segment plane.ply --weights parts.pth --category 0
    """
    from pimae.points import answers, reports

    out = _new_file(out, source, "parts.ply")
    click.echo(reports.save_parts(answers.segment(source, **given), out))


@points.command()
@_on_an_object
@click.option("--out", type=options.PATH, help="A new .npy.  [default: named after CLOUD]")
def embed(source: Path, out: Path | None, **given: Any) -> None:
    """Save one vector that describes the object's shape.

    \b
    Example:
      pimae points embed run.zarr
    """
    from pimae.points import answers, reports

    out = _new_file(out, source, "embedding.npy")
    if out.suffix.lower() != ".npy":
        raise click.UsageError("the vector is saved as .npy")
    click.echo(reports.save_embedding(*answers.embedded(source, **given), out))


@points.command(short_help="Hide patches and predict them, as in the paper.")
@_on_an_object
@click.option(
    "--seed", type=options.SEED, default=0, show_default=True, help="Chooses the hidden patches."
)
@options.masking
@_out
def reconstruct(source: Path, out: Path | None, **given: Any) -> None:
    """Hide 60% of the patches and predict them from their centres, as in the paper.

    \b
    Example:
      pimae points reconstruct run.zarr --masking block
    """
    from pimae.points import answers, reports

    out = _new_file(out, source, "reconstructed.ply")
    click.echo(reports.save_masked(answers.reconstruct_masked(source, **given), out))


@points.command(short_help="Predict a sparse run's unscanned points.")
@_source
@_weights
@_frame
@click.option(
    "--truth", type=options.PATH, help="A full scan to score against.  [default: the simulator's]"
)
@options.device
@_out
def complete(source: Path, out: Path | None, **given: Any) -> None:
    """Predict the points of a sparse run's unscanned areas, about its reconstructed depth.

    \b
    Example:
      pimae points complete run.zarr
    """
    from pimae.points import answers, reports

    out = _new_file(out, source, "completed.ply")
    click.echo(reports.save_completion(answers.complete(source, **given), out))

"""`pimae points`: Point-MAE's answers about one cloud."""

import json
from functools import wraps
from pathlib import Path
from typing import Any

import click

from pimae.cli import options, point_training
from pimae.cli.messages import echo
from pimae.core.files import File, free_name, require_free

_camera_axes = click.option(
    "--camera-axes/--z-up",
    default=None,
    help="Whether a cloud file has z forward and y down.  [default: as the file shows]",
)
_weights = click.option(
    "--weights",
    type=options.PATH,
    help="From `points teach` or `train`, or the Point-MAE authors' .pth.  [default: shipped]",
)
_frame = click.option("--frame", type=click.IntRange(0), default=0, help="A run's frame, from 0.")
_out = click.option(
    "--out", type=options.PATH, help="A new .ply, .las or .laz.  [default: named after CLOUD]"
)


def _source(command: Any) -> Any:
    """The argument, and the options that say more about it, as one `CloudFile`."""

    @click.argument("source", metavar="CLOUD|RUN", type=options.PATH)
    @options.unit
    @_camera_axes
    @options.field
    @wraps(command)
    def described(source: Path, **given: Any) -> None:
        from pimae.points.clouds import CloudFile

        said = (given.pop(name) for name in ("unit", "camera_axes", "field_deg"))
        command(CloudFile(source, *said), **given)

    return described


def _on_an_object(command: Any) -> Any:
    cut_background = click.option(
        "--cut-background/--keep-background",
        default=None,
        help="Leave out wall and floor.  [default: for a run, and for the shipped weights]",
    )
    common = options.figure_format, options.device, cut_background, options.normalize
    for each in (*common, _frame, _weights, _source):
        command = each(command)
    return command


def _named_after(source: File, ending: str) -> Path:
    return Path(f"{Path(source).resolve().stem}-{ending}")


def _new_file(given: Path | None, source: File, ending: str) -> Path:
    require_free(path := given or free_name(_named_after(source, ending)))
    return path


def _new_picture(given: Path | None, source: File, ending: str) -> Path:
    from pimae.reports import figures

    figures.require_savable(path := given or figures.beside(_named_after(source, ending)))
    return path


@click.group(short_help="Find, name and complete the objects in point clouds.")
def points() -> None:
    """Run or train Point-MAE, on runs and cloud files (PLY, PCD, LAS, LAZ, OFF, XYZ, npy).

    In a cloud, x is to the right, y away from the scanner and z up. Start with `objects` for a
    scene, `classify` for one object, and `teach` to give names to your own objects.

    \b
    Example:
      pimae acquire --timing --scene chair --pattern random75 --size 64
      pimae reconstruct run.zarr
      pimae points classify run.zarr
    """


@points.command(short_help="Find, name and measure every object of a scene.")
@_source
@_weights
@_frame
@options.device
@click.option("--out", type=options.PATH, help="A new .ply, .las or .laz, with a field `object`.")
@options.figure_format
@options.figure
@options.no_figure
@options.as_json
def objects(
    source: File,
    frame: int,
    out: Path | None,
    figure: Path | None,
    no_figure: bool,
    as_json: bool,
    **given: Any,
) -> None:
    """Take away walls, floor and bench, and name and measure each object that is left.

    Objects are listed from left to right, with the centre and size of what was seen of them, in
    metres. One that fits no class of the weights is called unknown.

    \b
    Example:
      pimae points objects run.zarr --out objects.ply
    """
    from pimae.points import reports, scene_report, scenes

    if out:
        require_free(out)
    picture = _new_picture(figure, source, "objects.png")
    found = scenes.objects(cloud := scenes.scene_cloud(source, frame), **given)
    if out:
        scene_report.save_numbered(cloud, found, out)
    facts = scene_report.object_facts(found)
    echo(json.dumps(facts) if as_json else scene_report.object_lines(found))
    if not no_figure:
        reports.save_if_possible(scene_report.scene_figure(cloud, found), picture)


@points.command()
@_on_an_object
@options.figure
@options.no_figure
@options.as_json
def classify(
    source: File, figure: Path | None, no_figure: bool, as_json: bool, **given: Any
) -> None:
    """Name the one object in a cloud, or call it unknown.

    \b
    Example:
      pimae points classify run.zarr
      pimae points classify chair.ply --weights modelnet.pth --json
    """
    from pimae.points import reports, single_object

    picture = _new_picture(figure, source, "class.png")
    answer = single_object.classify(source, **given)
    echo(json.dumps(reports.class_facts(answer)) if as_json else reports.class_lines(answer))
    if not no_figure:
        reports.save_classes(answer, picture)


@points.command()
@_on_an_object
@click.option("--category", help="The object's class, by name or number.  [default: classified]")
@_out
def segment(source: File, out: Path | None, **given: Any) -> None:
    """Label every point with its part.

    \b
    Example:
      pimae points segment run.zarr
      pimae points segment plane.ply --weights parts.pth --category 0
    """
    from pimae.points import reports, single_object

    out = _new_file(out, source, "parts.ply")
    echo(reports.save_parts(single_object.segment(source, **given), out))


@points.command()
@_on_an_object
@click.option("--out", type=options.PATH, help="A new .npy.  [default: named after CLOUD]")
def embed(source: File, out: Path | None, **given: Any) -> None:
    """Save one vector that describes the object's shape.

    \b
    Example:
      pimae points embed run.zarr
    """
    from pimae.points import reports, single_object

    out = _new_file(out, source, "embedding.npy")
    if out.suffix.lower() != ".npy":
        raise click.UsageError("the vector is saved as .npy")
    echo(reports.save_embedding(*single_object.embedded(source, **given), out))


@points.command(short_help="Hide patches and predict them, as in the paper.")
@_on_an_object
@click.option(
    "--seed", type=options.SEED, default=0, show_default=True, help="Chooses the hidden patches."
)
@options.masking
@_out
def reconstruct(source: File, out: Path | None, **given: Any) -> None:
    """Hide 60% of the patches and predict them from their centres, as in the paper.

    \b
    Example:
      pimae points reconstruct run.zarr --masking block
    """
    from pimae.points import reports, single_object

    out = _new_file(out, source, "reconstructed.ply")
    echo(reports.save_masked(single_object.reconstruct_masked(source, **given), out))


@points.command(short_help="Add the hidden side of each object.")
@_source
@_weights
@_frame
@click.option(
    "--truth",
    type=options.PATH,
    help="A full scan or a mesh to score against.  [default: the simulator's]",
)
@options.device
@_out
@options.figure_format
def complete(source: File, out: Path | None, **given: Any) -> None:
    """Keep every point of a scan, and add predicted ones on the hidden side of each object.

    \b
    Example:
      pimae points complete run.zarr
    """
    from pimae.points import completion, reports

    out = _new_file(out, source, "completed.ply")
    echo(reports.save_completion(completion.complete(source, **given), out))


for _command in point_training.COMMANDS:
    points.add_command(_command)

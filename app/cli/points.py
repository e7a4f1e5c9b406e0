"""`pimae points`: Point-MAE on a cloud."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pimae.cli import options
from pimae.core.files import free_name, new_path

if TYPE_CHECKING:
    from pimae.core.cloud import Cloud
    from pimae.reconstruction.points.inference import PointNetwork

_out = click.option(
    "--out", type=options.PATH, help="A new .ply, .las or .laz.  [default: named after CLOUD]"
)


def _on_a_cloud(command: Any) -> Any:
    for parameter in (
        options.device,
        click.option(
            "--no-normalize",
            is_flag=True,
            help="Do not centre the cloud and scale it to the unit ball.",
        ),
        click.option(
            "--weights",
            type=options.PATH,
            required=True,
            help="A .pth checkpoint in the Point-MAE authors' format.",
        ),
        click.argument("source", metavar="CLOUD|RUN", type=options.PATH),
    ):
        command = parameter(command)
    return command


def _loaded(
    source: Path, weights: Path, no_normalize: bool, device: str
) -> tuple["Cloud", "PointNetwork"]:
    from pimae.point_clouds import load_cloud
    from pimae.reconstruction.points.inference import PointNetwork

    cloud = load_cloud(source)
    return cloud, PointNetwork(weights, cloud.xyz, not no_normalize, device)


@click.group()
def points() -> None:
    """Run Point-MAE on a cloud file (PLY, PCD, LAS, LAZ, OFF, XYZ, npy) or a run's points.

    \b
    Example:
      pimae points classify chair.ply --weights modelnet.pth
    """


@points.command()
@_on_a_cloud
@options.as_json
def classify(as_json: bool, **given: Any) -> None:
    """Name the class of a cloud, by its number in the weights.

    \b
    Example:
      pimae points classify chair.ply --weights modelnet.pth --json
    """
    from scipy.special import softmax

    logits = _loaded(**given)[1].logits()
    if as_json:
        click.echo(json.dumps({"class": int(logits.argmax()), "logits": logits.tolist()}))
        return
    for number in logits.argsort()[:-4:-1]:
        click.echo(f"class {number}: {softmax(logits)[number]:.1%}")


@points.command()
@_on_a_cloud
@click.option(
    "--category",
    type=click.IntRange(0),
    required=True,
    help="The object's category, by its number.",
)
@_out
def segment(category: int, out: Path | None, **given: Any) -> None:
    """Label every point with its part.

    \b
    Example:
      pimae points segment plane.ply --weights parts.pth --category 0
    """
    from pimae.point_clouds import save_labelled

    cloud, network = _loaded(**given)
    out = out or free_name(Path(f"{given['source'].stem}-parts.ply"))
    click.echo(save_labelled(cloud, "part", network.parts(category), out))


@points.command()
@_on_a_cloud
@click.option("--out", type=options.PATH, help="A new .npy.  [default: named after CLOUD]")
def embed(out: Path | None, **given: Any) -> None:
    """Save one vector that describes the cloud's shape.

    \b
    Example:
      pimae points embed chair.ply --weights pretrain.pth
    """
    import numpy as np

    vector = _loaded(**given)[1].embedding()
    out = out or free_name(Path(f"{given['source'].stem}-embedding.npy"))
    with new_path(out) as scratch, scratch.open("wb") as file:
        np.save(file, vector)
    click.echo(f"saved {out}: {len(vector)} numbers")


@points.command()
@_on_a_cloud
@click.option(
    "--seed", type=options.SEED, default=0, show_default=True, help="Chooses the hidden patches."
)
@_out
def reconstruct(seed: int, out: Path | None, **given: Any) -> None:
    """Hide 60% of the patches and predict them from their centres, as in the paper.

    \b
    Example:
      pimae points reconstruct chair.ply --weights pretrain.pth
    """
    import numpy as np

    from pimae.core.cloud import Cloud
    from pimae.point_clouds import save_labelled

    shown, filled, loss = _loaded(**given)[1].masked_reconstruction(seed)
    out = out or free_name(Path(f"{given['source'].stem}-reconstructed.ply"))
    predicted = np.repeat([0, 1], [len(shown), len(filled)])
    saved = save_labelled(Cloud(np.r_[shown, filled]), "predicted", predicted, out)
    click.echo(f"Chamfer L2 x 1000 on the hidden patches: {1000 * loss:.2f}; {saved}")

"""The `pimae points` commands that make weights and sets, or score them."""

import json
from pathlib import Path
from typing import Any

import click

from pimae.cli import options
from pimae.cli.messages import echo

_data = click.argument("data", type=options.PATH)
_model = click.option(
    "--model",
    type=click.Choice(["small", "A", "B", "C"], case_sensitive=False),
    help="The size, in place of the preset's.",
)
_epochs = click.option(
    "--epochs", type=click.IntRange(1, 100_000), help="In place of the preset's."
)
_preset = click.option(
    "--preset",
    default="small",
    show_default=True,
    help="small, for a CPU; paper; or scanobjectnn, the paper's classifier for that set.",
)


def _print(scores: dict[str, Any], as_json: bool) -> None:
    lines = (
        f"{name.replace('_', ' ')}: {f'{value:.4g}' if isinstance(value, float) else value}"
        for name, value in scores.items()
        if not isinstance(value, list | dict)
    )
    echo(json.dumps(scores) if as_json else "\n".join(lines))


@click.command(short_help="Pretrain Point-MAE, or train it on labels.")
@click.argument(
    "task", type=click.Choice(["pretrain", "classify", "segment"], case_sensitive=False)
)
@_data
@options.weights_out
@_preset
@_model
@options.start
@_epochs
@options.batch_size
@options.learning_rate
@click.option("--points", type=click.IntRange(64, 8192), help="How many a cloud the model sees.")
@click.option("--mirror", is_flag=True, help="Also train on the clouds flipped in x.")
@options.masking
@click.option(
    "--chamfer",
    type=click.Choice(["l2", "l1"], case_sensitive=False),
    default="l2",
    show_default=True,
    help="Pretraining's loss.",
)
@options.training_seed
@options.validation_share
@options.device
@options.resume_training
@options.figure_format
def train(**given: Any) -> None:
    """Train Point-MAE on DATA: a folder of clouds or runs for each class, an .npz, or a public set.

    DATA's test set is left alone. The weights that do best on the validation set are kept.
    Under torchrun the processes train together.

    \b
    Example:
      pimae points train classify my-objects --from shipped --out mine.safetensors
    """
    from pimae.points.training import train_points

    if summary := train_points(**given):
        echo(summary)


@click.command(short_help="Learn your own objects from a few scans, in seconds.")
@_data
@options.weights_out
@click.option(
    "--from",
    "start",
    help="A describer from `train-shapes`, or a classifier that is to learn to say unknown.",
)
@options.device
def teach(**given: Any) -> None:
    """Make weights for `classify` and `objects` from DATA: a folder of scans for each class.

    Five runs or clouds of each object, from different sides, are enough.

    \b
    Example:
      pimae points teach my-objects --out mine.safetensors
    """
    from pimae.points import teaching

    echo(f"saved {teaching.teach(**given)}")


@click.command(short_help="Train the describer on generated shapes.")
@options.weights_out
@options.start
@click.option(
    "--steps", type=click.IntRange(1), help="How many batches to train on.  [default: 6000]"
)
@options.batch_size
@options.learning_rate
@options.training_seed
@options.device
@options.resume_training
@options.figure_format
def train_shapes(**given: Any) -> None:
    """Train the describer, which names objects and finds their parts and hidden sides.

    This is the recipe of the shipped describer.safetensors. It needs no data.

    \b
    Example:
      pimae points train-shapes --steps 20000 --from shipped --out longer.safetensors
    """
    from pimae.points import shape_training

    if summary := shape_training.train_shapes(**given):
        echo(summary)


@click.command(short_help="Train the separator on generated heaps.")
@options.weights_out
@click.option(
    "--steps", type=click.IntRange(1), help="How many batches to train on.  [default: 6500]"
)
@options.batch_size
@options.learning_rate
@options.training_seed
@options.device
@options.resume_training
@options.figure_format
def train_scenes(**given: Any) -> None:
    """Make the weights of the separator, which parts a scene into objects, from generated heaps.

    This is the recipe of the shipped separator.safetensors.

    \b
    Example:
      pimae points train-scenes --out separator.safetensors
    """
    from pimae.points import shape_training

    if summary := shape_training.train_scenes(**given):
        echo(summary)


@click.command(short_help="Score weights on a labelled set.")
@_data
@click.option(
    "--weights",
    type=options.PATH,
    default="describer",
    show_default=True,
    help="A file; or the shipped `describer`, or its head `segmenter` or `pretrained`.",
)
@click.option(
    "--votes",
    type=click.IntRange(0, 100),
    default=10,
    show_default=True,
    help="Varied samples of each cloud for the accuracy with voting.",
)
@options.normalize
@options.device
@options.as_json
def evaluate(as_json: bool, **given: Any) -> None:
    """Score weights on DATA's test set, or on all of DATA if it has no splits.

    \b
    Example:
      pimae points evaluate my-objects --weights mine.safetensors
    """
    from pimae.points.evaluation import evaluate_points

    _print(evaluate_points(**given), as_json)


@click.command(short_help="Try learning from a few examples a class.")
@_data
@click.option("--way", type=click.IntRange(2), default=5, show_default=True, help="Classes a draw.")
@click.option(
    "--shot", type=click.IntRange(1), default=10, show_default=True, help="Examples a class."
)
@click.option(
    "--draws", type=click.IntRange(1, 1000), default=10, show_default=True, help="How many trials."
)
@_preset
@_model
@options.start
@_epochs
@options.batch_size
@options.learning_rate
@options.training_seed
@options.device
@options.as_json
def fewshot(as_json: bool, **given: Any) -> None:
    """Train on a few examples of a few classes, test on 20 others of each, and repeat.

    \b
    Example:
      pimae points fewshot my-objects --way 5 --shot 10 --from pretrained.safetensors
    """
    from pimae.points.evaluation import few_shot

    _print(few_shot(**given), as_json)


@click.command(short_help="Make a labelled set of simulated scans.")
@click.argument("out", type=options.PATH)
@click.option(
    "--count",
    type=click.IntRange(1, 100_000),
    default=90,
    show_default=True,
    help="How many objects.",
)
@click.option("--pattern", help="As for `acquire`.  [default: several]")
@click.option("--size", type=options.SIZE, help="Frame size.  [default: 32 to 96]")
@click.option("--seed", type=options.SEED, default=0, show_default=True, help="For the objects.")
def simulate(out: Path, **given: Any) -> None:
    """Make a labelled set: solids scanned in the simulator, reconstructed and cut from the wall.

    \b
    Example:
      pimae points simulate solids.npz --count 90 --pattern random75 --size 64
    """
    from pimae.points.simulated_sets import save_set

    save_set(out, **given)
    echo(f"saved {out}")


COMMANDS = (teach, train, train_shapes, train_scenes, evaluate, fewshot, simulate)

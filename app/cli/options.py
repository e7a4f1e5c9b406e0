"""The options, and kinds of option, that several commands share."""

from pathlib import Path

import click

from pimae.cli import parsing
from pimae.cli.parsing import Parsed
from pimae.core import units


class Whole(click.IntRange):
    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return "N"


SECONDS = Parsed("time", units.parse_seconds)
PICOSECONDS = Parsed("time", lambda text: float(f"{units.parse_seconds(text) * 1e12:.12g}"))
METRES = Parsed("length", units.parse_metres)
SIZE = Parsed("N|HxW", units.parse_size)
REGION = Parsed("row,column,size", parsing.parse_region)
UNCERTAINTY = Parsed("percent|length", parsing.parse_uncertainty)
NUMBERS = Parsed("a,b,...", parsing.parse_numbers)
FRAMES = Parsed("first:stop", parsing.parse_frames)
MARKERS = Parsed("kind=N,...", parsing.parse_markers)
TAG = Parsed("key=value", parsing.parse_tag)
PATH = click.Path(path_type=Path)
SEED = Parsed("N", parsing.parse_seed)

size = click.option("--size", type=SIZE, help="Frame size, height first.  [default: 32]")
patch = click.option(
    "--patch",
    "patch_px",
    type=int,
    metavar="N",
    help="Side of a patch.  [default: 2 for random, else 1]",
)
region = click.option(
    "--roi", "region", type=REGION, help="Scan only this region, as in 8,16,32x48."
)
rig = click.option("--rig", type=PATH, help="A rig file. Without one, the simulator is used.")
emulate = click.option(
    "--emulate", is_flag=True, help="Rehearse the rig on emulators of its devices."
)
wire_log = click.option(
    "--wire-log", type=PATH, help="Append every command and reply to this file."
)
scene = click.option(
    "--scene",
    help="What the simulator looks at: letters, digits, one character, text:WORDS, chart, "
    "clutter, wall, solids, tabletop, fog, window, retro, outdoors, far, polarisation, "
    "a solid such as chair, a picture, or an .npz of depth and intensity. "
    "For --frames: moving, or moving:SCENE.",
)
simulator = click.option(
    "--sim",
    "simulator",
    type=Parsed("key=value", parsing.parse_setting),
    multiple=True,
    callback=lambda ctx, param, pairs: dict(pairs),
    help="A constant of the simulator, as in signal_rate_hz=900. Repeat it for more.",
)
method = click.option(
    "--method", default="pimae", show_default=True, help="pimae, biharmonic, smooth or nearest."
)
weights = click.option(
    "--weights", type=PATH, help="Weights from `pimae train`, in place of the shipped ones."
)
device = click.option(
    "--device",
    default="auto",
    show_default=True,
    help="cpu, cuda, cuda:N or mps; auto takes a GPU if there is one.",
)
field = click.option(
    "--field",
    "field_deg",
    type=float,
    metavar="DEGREES",
    help="Field of view across the longer side, in degrees.",
)
unit = click.option(
    "--unit",
    type=click.Choice(["um", "mm", "cm", "m", "km", "in", "ft", "us-ft"], case_sensitive=False),
    help="Of a cloud file's coordinates.  [default: as the file says, or m]",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

weights_out = click.option(
    "--out", type=PATH, default="weights.safetensors", show_default=True, help="The new weights."
)
start = click.option("--from", "start", help="Fine-tune these weights; `shipped` for pimae's own.")
batch_size = click.option(
    "--batch", "batch_size", type=Whole(1, 4096), help="In place of the preset's."
)
learning_rate = click.option(
    "--rate",
    "learning_rate",
    type=click.FloatRange(0, 1, min_open=True),
    help="In place of the preset's peak learning rate.",
)
training_seed = click.option(
    "--seed", type=SEED, default=0, show_default=True, help="For the start and the examples."
)
validation_share = click.option(
    "--validation",
    "validation_share",
    type=click.FloatRange(0, 0.5, min_open=True),
    default=0.1,
    show_default=True,
    help="Share of DATA held back.",
)
resume_training = click.option(
    "--resume", is_flag=True, help="Go on from the checkpoint of the same command."
)


def _use_figure_format(ctx: click.Context, param: click.Parameter, name: str | None) -> None:
    if name:
        from pimae.reports import figures

        ctx.find_root().with_resource(figures.in_format(name))


figure = click.option("--figure", type=PATH, help="Where to save the figure: .png, .pdf or .svg.")
figure_format = click.option(
    "--figure-format",
    type=click.Choice(["png", "pdf", "svg"], case_sensitive=False),
    callback=_use_figure_format,
    expose_value=False,
    help="For the figures that pimae names itself.  [default: png]",
)
no_figure = click.option("--no-figure", is_flag=True, help="Save no figure.")
normalize = click.option(
    "--no-normalize",
    "normalize",
    is_flag=True,
    callback=lambda ctx, param, given: not given,
    help="Do not centre the cloud and scale it to the unit ball.",
)
masking = click.option(
    "--masking",
    type=click.Choice(["random", "block"], case_sensitive=False),
    default="random",
    show_default=True,
    help="Which patches are hidden.",
)

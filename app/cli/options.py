"""Option types, and the options that several commands share."""

import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from pimae.core import units
from pimae.core.errors import InputError


class _Parsed(click.ParamType):
    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except InputError as error:
            self.fail(str(error), param, ctx)

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return self.name.upper() if self.name.islower() else self.name


class Whole(click.IntRange):
    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return "N"


def _seed(text: str) -> int:
    if not (re.fullmatch(r"\s*\+?\d{1,19}\s*", text) and int(text) < 2**63):
        raise InputError(f"cannot read {text!r}: give a whole number from 0 to {2**63 - 1}")
    return int(text)


def _region(text: str) -> tuple[int, ...]:
    if not (match := re.fullmatch(r"\s*(\d+)\s*,\s*(\d+)\s*,([^,]+)", text)):
        raise InputError(
            f"cannot read {text!r}: give top row, left column and size, as in 8,16,32x48"
        )
    return int(match[1]), int(match[2]), *units.parse_size(match[3])


def _uncertainty(text: str) -> dict[str, float]:
    if match := re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*%\s*", text):
        return {"until_share": float(match[1]) / 100}
    try:
        return {"until_m": units.parse_metres(text)}
    except InputError:
        raise InputError(
            f"cannot read {text!r}: give a percentage such as 15%, or a length such as 5mm"
        ) from None


def _setting(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise InputError(f"cannot read {text!r}: give KEY=VALUE, as in signal_rate_hz=900")
    try:
        return key.lower(), tomllib.loads(f"value = {value.lower()}")["value"]
    except tomllib.TOMLDecodeError:
        return key.lower(), value


def _tag(text: str) -> tuple[str, str]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (name and equals):
        raise InputError(f"cannot read {text!r}: give KEY=VALUE, as in sample=A3")
    return name, value


def _numbers(text: str) -> tuple[float, ...]:
    try:
        return tuple(float(part) for part in text.split(","))
    except ValueError:
        raise InputError(f"cannot read {text!r}: give numbers with commas between them") from None


SECONDS = _Parsed("time", units.parse_seconds)
PICOSECONDS = _Parsed("time", lambda text: float(f"{units.parse_seconds(text) * 1e12:.12g}"))
METRES = _Parsed("length", units.parse_metres)
SIZE = _Parsed("N|HxW", units.parse_size)
REGION = _Parsed("row,column,size", _region)
UNCERTAINTY = _Parsed("percent|length", _uncertainty)
NUMBERS = _Parsed("a,b,...", _numbers)
TAG = _Parsed("key=value", _tag)
PATH = click.Path(path_type=Path)
SEED = _Parsed("N", _seed)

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
    "clutter, wall, solids, tabletop, a solid such as chair, a picture, "
    "or an .npz of depth and intensity. "
    "For --frames: moving, or moving:SCENE.",
)
simulator = click.option(
    "--sim",
    "simulator",
    type=_Parsed("key=value", _setting),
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

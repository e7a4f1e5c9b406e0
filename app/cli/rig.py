"""`pimae rig`: describing, checking and aligning a bench."""

from pathlib import Path
from typing import Any

import click

from pimae.cli import options
from pimae.cli.messages import echo
from pimae.core.files import as_typed, new_path
from pimae.core.units import format_seconds


class _DriverOption(click.Option):
    """Loads the drivers only when its own help is shown."""

    def __init__(self, *arguments: Any, **keys: Any) -> None:
        super().__init__(*arguments, **keys)
        self.help = "Its driver."

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        from pimae.instrument.drivers import built_in

        self.help = f"Its driver: {', '.join(built_in(str(self.name)))}."
        return super().get_help_record(ctx)


def _bench_options(command: Any) -> Any:
    for option in (
        options.wire_log,
        click.option(
            "--dwell",
            "dwell_s",
            type=options.SECONDS,
            default="100ms",
            show_default=True,
            help="Length of a reading.",
        ),
        options.emulate,
        click.option(
            "--rig",
            "path",
            type=options.PATH,
            default="rig.toml",
            show_default=True,
            help="The rig file.",
        ),
    ):
        command = option(command)
    return command


def _say_parked(emulate: bool) -> None:
    rehearsal = " That was a rehearsal: no real device was touched." if emulate else ""
    echo(
        f"The {'emulated ' * emulate}mirror is parked, and disabled if its controller allows."
        + rehearsal
    )


@click.group()
def rig() -> None:
    """Describe, check and align a bench.

    \b
    Example:
      pimae rig init --scanner mirrorcle --detector s15-tdc1
    """


@rig.command()
@click.option("--scanner", cls=_DriverOption, default="mirrorcle", show_default=True)
@click.option("--detector", cls=_DriverOption, default="keysight-53220a", show_default=True)
@click.option("--shutter", cls=_DriverOption)
@click.option(
    "--out", type=options.PATH, default="rig.toml", show_default=True, help="The new rig file."
)
def init(scanner: str, detector: str, shutter: str | None, out: Path) -> None:
    """Write a commented rig file to fill in.

    \b
    Example:
      pimae rig init --scanner optotune-mre2 --detector srs-sr400
    """
    from pimae.instrument.rig_template import rig_template

    text = rig_template(scanner, detector, shutter)
    with new_path(out) as scratch:
        scratch.write_text(text, encoding="utf-8")
    echo(
        f"saved {out}; fill in the lines with a question mark, then: "
        f"pimae rig check --rig {as_typed(out)} --emulate"
    )


@rig.command(short_help="Identify the devices and park the mirror.")
@_bench_options
def check(path: Path, emulate: bool, dwell_s: float, wire_log: Path | None) -> None:
    """Identify the devices, show the count rate at the centre, then park and disable the mirror.

    First it looks for two functions on one pin, for a threshold that the model does not have, and
    for pulses that an input does not tolerate. Every scan does that too.

    \b
    Example:
      pimae rig check --rig rig.toml --emulate
    """
    from pimae.instrument.channels import SILENT_ADVICE, label
    from pimae.scan.monitoring import monitoring

    with monitoring(path, emulate, dwell_s, realtime=False, wire_log=wire_log) as live:
        for role, identity in live.rig.devices.items():
            echo(f"{role:<9} {identity}")
        timer = (
            "the scanner's clock, so --pattern flying works" if live.rig.clocked else "the computer"
        )
        echo(f"timed by  {timer}")
        reading, gate = live.read(), format_seconds(live.rig.gating.gate_s)
    echo(f"rate      {reading.rate_hz:,.0f} counts a second, in a gate of {gate}")
    for index, rate_hz in enumerate(reading.channel_rates_hz):
        if len(channels := live.rig.gating.channels) > 1:
            silent = f"; it is silent, so {SILENT_ADVICE}" * (not rate_hz)
            echo(f"          {rate_hz:,.0f} on {label(channels, index)}{silent}")
    _say_parked(emulate)


@rig.command()
@_bench_options
@click.option(
    "--at",
    "position",
    type=float,
    nargs=2,
    default=(0, 0),
    help="The x and y commands.  [default: 0 0]",
)
@click.option(
    "--readings", type=options.Whole(1), help="Stop after this many.  [default: at Ctrl-C]"
)
def monitor(
    path: Path,
    emulate: bool,
    dwell_s: float,
    wire_log: Path | None,
    position: tuple[float, float],
    readings: int | None,
) -> None:
    """Show the live count rate at one position, for alignment.

    \b
    Example:
      pimae rig monitor --at 0.1 -0.2
    """
    from contextlib import suppress
    from itertools import count

    from pimae.scan.monitoring import monitoring

    best_hz = 1.0
    with (
        suppress(KeyboardInterrupt),
        monitoring(path, emulate, dwell_s, position=position, wire_log=wire_log) as live,
    ):
        for _reading in range(readings) if readings else count():
            rate_hz, _, rates_hz = live.read()
            best_hz = max(best_hz, rate_hz)
            apart = "".join(
                f"  {channel.name or index}: {rates_hz[index]:,.0f}"
                for index, channel in enumerate(live.rig.gating.channels)
            )
            echo(
                f"{rate_hz:12,.0f} /s |{'#' * round(40 * rate_hz / best_hz):<40}| best "
                f"{best_hz:,.0f}{apart * (len(rates_hz) > 1)}"
            )
    _say_parked(emulate)

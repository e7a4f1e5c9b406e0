"""`pimae rig`: describing, checking and aligning a bench."""

from pathlib import Path
from typing import Any

import click

from pimae.cli import options
from pimae.core.files import as_typed, new_path
from pimae.core.units import format_seconds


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
    click.echo(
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
@click.option(
    "--scanner",
    default="mirrorcle",
    show_default=True,
    help="mirrorcle, optotune-mre2 or keysight-33500b.",
)
@click.option(
    "--detector",
    default="keysight-53220a",
    show_default=True,
    help="keysight-53220a, keysight-53230a, srs-sr400, s15-tdc1 or idq-id900.",
)
@click.option(
    "--out", type=options.PATH, default="rig.toml", show_default=True, help="The new rig file."
)
def init(scanner: str, detector: str, out: Path) -> None:
    """Write a commented rig file to fill in.

    \b
    Example:
      pimae rig init --scanner optotune-mre2 --detector srs-sr400
    """
    from pimae.instrument.rig_template import rig_template

    text = rig_template(scanner, detector)
    with new_path(out) as scratch:
        scratch.write_text(text, encoding="utf-8")
    click.echo(
        f"saved {out}; fill in the lines with a question mark, then: "
        f"pimae rig check --rig {as_typed(out)} --emulate"
    )


@rig.command(short_help="Identify the devices and park the mirror.")
@_bench_options
def check(path: Path, emulate: bool, dwell_s: float, wire_log: Path | None) -> None:
    """Identify the devices, show the count rate at the centre, then park and disable the mirror.

    \b
    Example:
      pimae rig check --rig rig.toml --emulate
    """
    from pimae.scan.monitoring import counting_at

    with counting_at(path, emulate, (0, 0), dwell_s, wire_log, realtime=False) as (opened, read_hz):
        for role, identity in opened.devices.items():
            click.echo(f"{role:<9} {identity}")
        click.echo(
            f"rate      {read_hz():,.0f} counts a second, "
            f"in a gate of {format_seconds(opened.gating.gate_s)}"
        )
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
    "--readings", type=click.IntRange(1), help="Stop after this many.  [default: at Ctrl-C]"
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

    from pimae.scan.monitoring import counting_at

    best_hz = 1.0
    with (
        suppress(KeyboardInterrupt),
        counting_at(path, emulate, position, dwell_s, wire_log, realtime=True) as (_, read_hz),
    ):
        for _reading in range(readings) if readings else count():
            best_hz = max(best_hz, rate_hz := read_hz())
            click.echo(
                f"{rate_hz:12,.0f} /s |{'#' * round(40 * rate_hz / best_hz):<40}| best "
                f"{best_hz:,.0f}"
            )
    _say_parked(emulate)

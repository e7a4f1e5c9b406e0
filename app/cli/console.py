"""`pimae console`."""

import signal
import time
import webbrowser
from contextlib import suppress
from pathlib import Path

import click

from pimae.cli import options
from pimae.cli.messages import echo
from pimae.core.errors import import_extra


@click.command(short_help="Align, scan, look and calibrate in a browser.")
@click.argument("run", type=options.PATH, required=False)
@options.rig
@options.emulate
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="On 127.0.0.1.  [default: a free one]"
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def console(run: Path | None, rig: Path | None, emulate: bool, port: int, no_browser: bool) -> None:
    """Open the instrument in a browser. Runs are kept in this folder, or in that of RUN.

    \b
    Example:
      pimae console
      pimae console --rig rig.toml
      pimae console run.zarr
    """
    for package in ("aiohttp", "plotly"):
        import_extra(package, "the console")
    from pimae.console.server import open_session, serving

    # A shell starts a background job deaf to Ctrl-C, but as in a scan it must still park.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    session = open_session(run, rig, emulate)
    with suppress(KeyboardInterrupt), serving(session, port) as url:
        echo(url)
        echo("Ctrl-C parks the mirror and ends the console.", err=True)
        if not no_browser:
            webbrowser.open(url)
        session.warm_up()
        while True:
            time.sleep(0.2)
    if session.state()["reconstructing"]:
        echo("A reconstruction is finishing. Another Ctrl-C abandons it.", err=True)

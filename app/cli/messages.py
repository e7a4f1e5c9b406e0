"""What the terminal hears: pimae's own news and warnings, and one message for a failure."""

import io
import logging
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from pimae.cli.help_sections import SectionedGroup
from pimae.core.errors import PimaeError
from pimae.core.terminal import printable

_INTERRUPTED = 130
# What these say of a bad file or a missing glyph is no help; pimae gives the one message.
_QUIET_LOGGERS = (
    "PIL",
    "fontTools",
    "laspy",
    "matplotlib",
    "ptufile",
    "sdtfile",
    "tifffile",
    "trimesh",
)
_QUIET_MODULES = r"(pimae|numpy|scipy|skimage|torch|zarr|h5py|mpl_toolkits|{})(\.|$)"


@contextmanager
def _only_own_messages() -> Iterator[None]:
    """A maker's library and a user's own driver may still warn. `python -W default` shows all."""
    handlers: dict[str, logging.Handler] = {"pimae": _Messages()}
    with warnings.catch_warnings():
        if not sys.warnoptions:
            warnings.filterwarnings(
                "ignore", module=_QUIET_MODULES.format("|".join(_QUIET_LOGGERS))
            )
            handlers |= dict.fromkeys(_QUIET_LOGGERS, logging.NullHandler())
        logging.getLogger("pimae").setLevel(logging.INFO)
        for name, handler in handlers.items():
            logging.getLogger(name).addHandler(handler)
        try:
            yield
        finally:
            for name, handler in handlers.items():
                logging.getLogger(name).removeHandler(handler)


class _Messages(logging.Handler):
    _last = ""

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        if self._last == record.getMessage():  # once, not once a frame
            return
        self._last = record.getMessage()
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(prefix + printable(record.getMessage()), sys.stderr)


def echo(text: object = "", err: bool = False) -> None:
    """Prints it so that no name or note within can steer the terminal."""
    click.echo(printable(str(text)), err=err)  # noqa: TID251


def _explained(error: Exception) -> str | None:
    """None for a fault of pimae's own, which keeps its traceback for the report."""
    if isinstance(error, PimaeError):
        return str(error)
    # runpy gives that name to a driver's file.
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if frame.f_globals.get("__name__") == "<run_path>":
            return f"your driver {frame.f_code.co_filename} raised {error!r} in line {line}"
    if isinstance(error, OSError) and not isinstance(error, BrokenPipeError):  # click ends quietly
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    torch_ran_out = isinstance(error, RuntimeError) and "memory" in str(error)
    if isinstance(error, MemoryError) or torch_ran_out:
        return f"this computer has too little memory for the job. {error}"
    return None


class Reporting(SectionedGroup):
    """Turns a failure into one message."""

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows cannot spell every path
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            with _only_own_messages():
                return super().invoke(ctx)
        except Exception as error:
            if (cause := _explained(error)) is None:
                raise
            notes = getattr(error, "__notes__", [])
            raise click.ClickException(printable("\n".join([cause, *notes]))) from error
        except KeyboardInterrupt as error:
            echo(" ".join(["Stopped.", *getattr(error, "__notes__", [])]), err=True)
            ctx.exit(_INTERRUPTED)

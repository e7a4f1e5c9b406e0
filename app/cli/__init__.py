"""The `pimae` command. Commands import what they need when they run, so that help is quick."""

import io
import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from pimae.cli import (
    acquire,
    calibrate,
    console,
    files,
    points,
    reconstruct,
    rig,
    study,
)
from pimae.cli.helping import SectionedGroup
from pimae.core.errors import PimaeError

_INTERRUPTED = 130
# What these say of a bad file or a missing glyph is no help; pimae gives the one message.
_QUIET_LOGGERS = ("PIL", "fontTools", "laspy", "matplotlib", "ptufile", "tifffile", "trimesh")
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
        tqdm.write(prefix + record.getMessage(), sys.stderr)


class _Pimae(SectionedGroup):
    """Turns a failure into one message."""

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows cannot spell every path
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            with _only_own_messages():
                return super().invoke(ctx)
        except PimaeError as error:
            raise click.ClickException(
                "\n".join([str(error), *getattr(error, "__notes__", [])])
            ) from error
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            raise click.ClickException(cause) from error
        except (MemoryError, RuntimeError) as error:
            if isinstance(error, RuntimeError) and "memory" not in str(error):  # torch's kind
                raise
            raise click.ClickException(
                f"this computer has too little memory for the job. {error}"
            ) from error
        except KeyboardInterrupt as error:
            click.echo(" ".join(["Stopped.", *getattr(error, "__notes__", [])]), err=True)
            ctx.exit(_INTERRUPTED)


@click.group(
    cls=_Pimae, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="pimae")
def main() -> None:
    """Sparse single-photon LiDAR: scan a tenth of the frame and reconstruct the rest.

    \b
    Example:
      pimae acquire --pattern random90
      pimae reconstruct run.zarr

    `pimae COMMAND --help` explains each command.
    """


main.add_section("Start here", reconstruct.demo, console.console)
main.add_section("Scan", acquire.acquire, reconstruct.watch, acquire.pattern)
main.add_section("Make pictures and points", reconstruct.reconstruct, points.points)
main.add_section("Read and write files", files.info, files.import_, files.export)
main.add_section("Set up a bench", rig.rig, calibrate.calibrate)
main.add_section("Train and study", study.train, study.compare, study.experiment)

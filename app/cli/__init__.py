"""The `pimae` command. Commands import what they need when they run, so that help is quick."""

import io
import logging
import sys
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
from pimae.core.errors import PimaeError

_INTERRUPTED = 130
logging.getLogger("tifffile").addHandler(logging.NullHandler())  # a bad file gets one message


class _Messages(logging.Handler):
    _last = ""

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        if self._last == record.getMessage():  # once, not once a frame
            return
        self._last = record.getMessage()
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(prefix + record.getMessage(), sys.stderr)


class _Pimae(click.Group):
    """Turns a failure into one message."""

    def invoke(self, ctx: click.Context) -> Any:
        logger, handler = logging.getLogger("pimae"), _Messages()
        logger.setLevel(logging.INFO)
        if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows cannot spell every path
            sys.stdout.reconfigure(errors="backslashreplace")
        logger.addHandler(handler)
        try:
            return super().invoke(ctx)
        except PimaeError as error:
            raise click.ClickException(
                "\n".join([str(error), *getattr(error, "__notes__", [])])
            ) from error
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as error:
            raise click.ClickException(str(error)) from error
        except (MemoryError, RuntimeError) as error:
            if isinstance(error, RuntimeError) and "memory" not in str(error):  # torch's kind
                raise
            raise click.ClickException(
                f"this computer has too little memory for the job. {error}"
            ) from error
        except KeyboardInterrupt as error:
            click.echo(" ".join(["Stopped.", *getattr(error, "__notes__", [])]), err=True)
            ctx.exit(_INTERRUPTED)
        finally:
            logger.removeHandler(handler)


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
    """


for command in (
    console.console,
    acquire.acquire,
    acquire.pattern,
    reconstruct.reconstruct,
    reconstruct.demo,
    reconstruct.watch,
    files.import_,
    files.export,
    files.info,
    rig.rig,
    calibrate.calibrate,
    points.points,
    study.train,
    study.compare,
    study.experiment,
):
    main.add_command(command)

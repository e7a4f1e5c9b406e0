"""The `pimae` command. Commands import what they need when they run, so that help is quick."""

import click

from pimae.cli import acquire, calibrate, console, files, points, reconstruct, rig, study
from pimae.cli.messages import Reporting
from pimae.cli.wildcards import Expanding


class _Program(Expanding, Reporting):
    pass


@click.group(
    cls=_Program,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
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
main.add_section("Read and write files", files.info, files.import_, files.export, files.cut)
main.add_section("Set up a bench", rig.rig, calibrate.calibrate)
main.add_section("Train and study", study.train, study.compare, study.experiment)

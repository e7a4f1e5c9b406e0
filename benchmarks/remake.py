"""Measure again what docs/benchmarks.md states, section by section."""

import subprocess
import sys
from pathlib import Path

import click

HERE = Path(__file__).resolve().parent
SCORES = (
    "letters",
    "adaptive",
    "natural",
    "photos",
    "depth",
    "face",
    "speed",
    "movie",
    "starved",
    "physics",
    "budget",
)
OWN = (
    "adaptive",
    "calibration_accuracy",
    "scaling",
    "export_memory",
    "loop_overhead",
    "grouping",
    "shipped_points",
    "networks",
    "fine_detail",
    "fine_tuning",
    "unseen_depth",
    "depth_movie",
    "auto",
    "clocked_rigs",
    "time_tags",
    "stopping",
    "console",
    "throughput",
    "whole_scenes",
    "cartons",
    "paper_sizes",
)
PUBLIC = ("scores", "paper", "public_points", "starved_depth", "few_scans", "heaps")


def commands(section: str, public: Path) -> list[list[object]]:
    data = public / "data"
    study = "--mnist", data / "mnist.npz", "--scans", data / "letters.npz", "--steps", 600
    special: dict[str, list[list[object]]] = {
        "scores": [[public / "bench" / "score.py", name] for name in SCORES],
        "paper": [["-m", "pimae", "experiment", "paper", *study]],
        "starved_depth": [[HERE / "starved_depth.py", public]],
        "few_scans": [[HERE / "few_scans.py", data / "points"]],
        "heaps": [[HERE / "heaps.py", data / "points" / "tabletops.npz"]],
        "public_points": [[HERE / "public_points.py", data / "points"]],
    }
    return special.get(section, [[HERE / f"{section}.py"]])


@click.command(help=__doc__)
@click.argument("sections", nargs=-1, type=click.Choice(OWN + PUBLIC))
@click.option(
    "--public",
    type=click.Path(resolve_path=True, path_type=Path),
    default=HERE.parents[1] / "shared",
    help="The folder with the public data and their scoring script.",
)
@click.option(
    "--work",
    type=click.Path(file_okay=False, path_type=Path),
    default="benchmark-results",
    show_default=True,
    help="Where weights and figures are kept.",
)
def main(sections: tuple[str, ...], public: Path, work: Path) -> None:
    work.mkdir(exist_ok=True)
    failed = []
    for section in sections or OWN + PUBLIC:
        print(f"\n## {section}", flush=True)
        if section in PUBLIC and not public.is_dir():
            print(f"left out: there is no folder {public}")
            continue
        for words in commands(section, public):
            if subprocess.run([sys.executable, *map(str, words)], cwd=work).returncode:
                failed.append(section)
    if failed:
        raise click.ClickException(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()

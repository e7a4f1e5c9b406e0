"""Fails unless all that `pip install ".[all]"` needs comes as wheels: lab computers lack compilers.

uv resolves for other systems than this one, which pip cannot do, and installs nothing.
"""

import os
import subprocess
import sys
from itertools import product
from pathlib import Path

PLATFORMS = ("x86_64-manylinux_2_28", "x86_64-pc-windows-msvc", "aarch64-apple-darwin")
PYTHONS = ("3.11", "3.12", "3.13", "3.14")
PROJECT = Path(__file__).resolve().parents[1] / "pyproject.toml"


def resolve(project: Path, platform: str, python: str, *options: str) -> set[str]:
    """The pinned packages. Exits with uv's reason if there are none."""
    command = [sys.executable, "-m", "uv", "pip", "compile", str(project), "--extra", "all"]
    command += ["--python-platform", platform, "--python-version", python, *options]
    command += ["--python", sys.executable, "--quiet", "--no-header", "--no-annotate"]
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"}
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    if result.returncode:
        sys.exit(f"Python {python} on {platform}:\n{result.stderr}")
    return set(result.stdout.split())


def main(project: Path) -> None:
    for platform, python in product(PLATFORMS, PYTHONS):
        # pip takes the newest release even if only older ones have wheels, so both must agree.
        wheels = resolve(project, platform, python, "--only-binary", ":all:")
        if sources := resolve(project, platform, python) - wheels:
            sys.exit(f"Python {python} on {platform} has no wheel of {', '.join(sorted(sources))}")
        print(f"Python {python} on {platform}: {len(wheels)} packages, all as wheels")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else PROJECT)

"""Remakes what the manual takes from the code: `reference`, `tutorial`, `depth`, or all three."""

import contextlib
import re
import sys
import tempfile
from functools import partial
from pathlib import Path

import reference_api
import reference_commands
import reference_rig
from following import DOCS, follow
from PIL import Image

GENERATED = {
    DOCS / "reference" / "api.md": reference_api.page,
    DOCS / "reference" / "commands.md": reference_commands.page,
    DOCS / "reference" / "rig-file.md": reference_rig.page,
}
_COMMANDS_AND_OUTPUT = re.compile(r"(```sh\n.*?```\n)(\n```text\n.*?```\n)?", re.S)
_PICTURE_PX = (1200, 2000)


def reference() -> None:
    for path, page in GENERATED.items():
        path.write_text(page(), "utf-8", newline="\n")


def walk_through(page: Path) -> None:
    """Its pictures are made again, and a `text` block right after a `sh` block gets its output."""
    text = page.read_text("utf-8")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        outputs = iter(follow(page)[0])
        for name in re.findall(r"pictures/(.+?)\.webp\)", text):
            picture = Image.open(f"{name}.png").convert("RGB")
            picture.thumbnail(_PICTURE_PX, Image.Resampling.LANCZOS)
            picture.save(DOCS / "pictures" / f"{name}.webp", quality=88)

    def with_output(block: re.Match[str]) -> str:
        output = next(outputs)
        return f"{block[1]}\n```text\n{output}```\n" if block[2] else block[1]

    page.write_text(_COMMANDS_AND_OUTPUT.sub(with_output, text), "utf-8", newline="\n")


if __name__ == "__main__":
    parts = {
        "reference": reference,
        "tutorial": partial(walk_through, DOCS / "tutorial.md"),
        "depth": partial(walk_through, DOCS / "how-to" / "depth.md"),
    }
    for name in sys.argv[1:] or parts:
        parts[name]()

"""The manual's commands run as they stand."""

import re
import shlex
from pathlib import Path

import pytest

PAGES = [
    path
    for path in sorted((Path(__file__).parents[2] / "docs").glob("*.md"))
    if "```sh" in path.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands(page, cli):
    lines = "".join(re.findall("```sh\n(.*?)```", page.read_text("utf-8"), re.S)).splitlines()
    for line in lines:
        program, *words = shlex.split(line)
        assert program == "pimae"
        assert cli(*words)

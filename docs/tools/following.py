"""Follows a page of the manual as a reader would, in the present folder and in one process."""

import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch
from urllib.request import ProxyHandler, build_opener

from click.testing import CliRunner

from pimae.cli import main

DOCS = Path(__file__).resolve().parents[1]
BLOCK = re.compile(
    r'^```(?P<language>\w+)(?: title="(?P<title>.+?)")?\n(?P<text>.*?)^```$', re.M | re.S
)


def command_lines(text: str) -> list[list[str]]:
    parts = re.split(r"\n|&&", text)
    return [words for part in parts if (words := shlex.split(part, comments=True))]


def _look_and_press_ctrl_c(url: str) -> None:
    with build_opener(ProxyHandler({})).open(url) as page:
        assert b"<html" in page.read()
    raise KeyboardInterrupt


def run(arguments: list[str]) -> str:
    """What `pimae` prints. The console is ended as soon as it has served its page."""
    with patch("webbrowser.open", _look_and_press_ctrl_c):
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, f"pimae {shlex.join(arguments)}\n{result.output}"
    return result.output


def follow(
    page: Path, amend: Callable[[list[str]], list[str]] = list
) -> tuple[list[str], dict[str, Any]]:
    """Saves the blocks that have a title, and runs Python and the `pimae` commands.

    Returns the output of each `sh` block, and the names that the Python blocks defined.
    """
    outputs: list[str] = []
    names: dict[str, Any] = {}
    for block in BLOCK.finditer(page.read_text("utf-8")):
        if block["title"]:
            Path(block["title"]).write_text(block["text"], "utf-8")
        elif block["language"] == "python":
            exec(block["text"], names)
        elif block["language"] == "sh":
            own = [words[1:] for words in command_lines(block["text"]) if words[0] == "pimae"]
            outputs.append("".join(run(amend(arguments)) for arguments in own))
    return outputs, names

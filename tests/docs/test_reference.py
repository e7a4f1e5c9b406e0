"""What the manual names exists, and its generated pages are current."""

import re
import tomllib

import pytest
from following import DOCS
from reference_commands import contexts
from remake import GENERATED

ROOT = DOCS.parent
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
FLAGS = {
    each.command_path: {"--help"}.union(*(p.opts + p.secondary_opts for p in each.command.params))
    for each in contexts()
}


def found(pattern):
    return [
        (page.name, match)
        for page in PAGES
        for match in re.findall(pattern, page.read_text("utf-8"), re.M)
    ]


@pytest.mark.parametrize("path", GENERATED, ids=lambda path: path.name)
def test_a_generated_page_is_current(path):
    assert path.read_text("utf-8") == GENERATED[path](), "run docs/tools/remake.py reference"


def test_commands_in_sentences_and_examples_are_spelt_rightly():
    lines = found(r"`(pimae [a-z][^`]*)`") + found(r"^ *(pimae [a-z-]+ .*--.*)$")
    assert len(lines) > 100
    for page, line in lines:
        words = line.split()
        start = next((" ".join(words[:n]) for n in (3, 2) if " ".join(words[:n]) in FLAGS), None)
        if start is None:  # a group, such as `pimae points`
            assert any(name.startswith(f"{line} ") for name in FLAGS), (page, line)
        else:
            assert set(re.findall(r" (--[a-z-]+)", line)) <= FLAGS[start], (page, line)


def test_flags_and_extras_that_stand_alone_exist():
    flags = set().union(*FLAGS.values(), {"--config-settings"})  # that one is pip's
    assert [each for each in found(r"`(--[a-z-]+)") if each[1] not in flags] == []
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    for page, extras in found(r'"\.\[(.+?)\]"') + found(r"extra `\[(\w+)\]`"):
        assert set(extras.split(",")) <= set(project["optional-dependencies"]), page


def test_files_of_the_repository_that_are_named_exist():
    folders = "|".join(re.escape(path.name) for path in ROOT.iterdir() if path.is_dir())
    named = found(rf"`((?:{folders})/[\w/.]*\.(?:py|toml))`")
    readme = (ROOT / "README.md").read_text("utf-8")  # the site's build checks the others' links
    named += [("README.md", link) for link in re.findall(r"\]\(([^)#]+)", readme)]
    assert len(named) > 30
    assert [each for each in named if not (ROOT / each[1]).exists()] == []


def test_every_page_is_in_the_sites_menu():
    menu = (ROOT / "zensical.toml").read_text("utf-8")
    pages = {page.relative_to(DOCS).as_posix() for page in PAGES[1:]}
    assert set(re.findall(r'"([\w/-]+\.md)"', menu)) == pages

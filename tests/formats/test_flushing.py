import os
from pathlib import Path

import pytest

from pimae.core.files import new_path, replace_file

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Windows cannot flush a folder")


@pytest.fixture
def flushed(monkeypatch):
    """Each flush, as the inode and whether `new` had its name by then."""
    seen = []
    monkeypatch.setattr(
        os, "fsync", lambda handle: seen.append((os.fstat(handle).st_ino, Path("new").exists()))
    )
    return seen


def inode(name):
    return Path(name).stat().st_ino


def test_content_is_flushed_before_its_name_and_the_folder_after(flushed):
    with new_path(Path("new")) as scratch:
        (scratch / "inner").mkdir(parents=True)
        (scratch / "inner" / "file").write_text("content")
    before = [(inode(name), False) for name in ("new/inner/file", "new/inner", "new")]
    assert flushed == [*before, (inode("."), True)]


def test_only_a_new_name_costs_a_flush_of_the_folder(flushed):
    replace_file(Path("new"), b"1")
    assert flushed == [(inode("new"), False), (inode("."), True)]
    replace_file(Path("new"), b"2")
    assert flushed[2:] == [(inode("new"), True)]

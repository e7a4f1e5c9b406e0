import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from pimae.cli import main

settings.register_profile("pimae", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("pimae")

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(autouse=True, scope="session")
def without_waiting_for_the_disk():
    """A small run is flushed over a hundred times. test_flushing.py checks that by itself."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", os.fstat)
        yield


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    folder = tmp_path / "données 1"  # spaces and accents must work everywhere
    folder.mkdir()
    monkeypatch.chdir(folder)
    for name in ("XDG_CONFIG_HOME", "APPDATA"):  # where pimae notes the drivers that were used
        monkeypatch.setenv(name, str(tmp_path / "settings"))


@pytest.fixture
def level_with_seams(monkeypatch):
    """As the releases had it. Tiny sample weights, unlike trained ones, feel the difference."""
    monkeypatch.setattr("pimae.reconstruction.intensity.smooth_fills._LEVEL_MARGIN_PX", 0)


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("the measured data in ../shared/data are absent")
    return SHARED


@pytest.fixture
def cli():
    """Runs a command line. With `fails`, expects one clean error, and returns its text."""

    def run(*words, fails=False):
        result = CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)
        assert bool(result.exit_code) == fails, result.output
        return result.stderr if fails else result.stdout

    return run

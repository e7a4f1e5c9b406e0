"""The Python API takes what a script has at hand: its own objects, and numpy's numbers."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import pimae
from pimae.core.store import create_run


def test_runs_and_calibrations_are_passed_as_they_are_returned():
    full = pimae.acquire("full.zarr", pattern="raster", size=8, seed=1)
    part = pimae.acquire("part.zarr", pattern="random75", replay=full, dwell_s=1e-3)
    assert part.header.settings["dwell_s"] == part.frame().dwell_s == 0.01
    assert pimae.acquire("more.zarr", pattern="random50", extend=part).frame().mask.sum() == 32
    assert pimae.resume(part).complete
    dark = pimae.Calibration(dark_rate_hz=100)
    result = pimae.reconstruct(full, method="nearest", calibration=dark).reconstruction()
    assert (result.intensity == np.maximum(full.frame().counts - 1, 0)).all()
    assert pimae.acquire(size=8, calibration=dark).header.calibration["dark_rate_hz"] == 100


def test_numpy_numbers():
    run = pimae.acquire(
        size=np.float64(16),
        frames=2.0,
        region=np.array([0, 0, 8, 8]),
        pattern="raster",
        simulator={"mirror_lag_s": np.float64(1e-4)},
    )
    assert run.visit_count == 128
    two = np.int64(2)
    rate = np.float32(1e-3)
    done = pimae.train(run, preset="small", steps=two, batch_size=two, seed=two, learning_rate=rate)
    assert done.history.steps == [1, 2]


@pytest.mark.parametrize(
    "given",
    [
        {"frames": 1.5},
        {"size": "8x8"},
        {"size": (1, 2, 3)},
        {"dwell_s": "10ms"},
        {"mask": np.eye(4)},
    ],
    ids=str,
)
def test_a_mistyped_argument_leaves_nothing(given):
    with pytest.raises(pimae.InputError):
        pimae.acquire(**given)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("way", ["replay", "extend"])
def test_a_resume_notices_that_its_source_was_replaced(way):
    source = pimae.acquire("source.zarr", pattern="raster", size=8, seed=1)
    whole = pimae.acquire("whole.zarr", pattern="raster", **{way: source})
    create_run(Path("cut.zarr"), whole.header, inputs=whole.inputs())
    shutil.rmtree(source)
    pimae.acquire(source, pattern="raster", size=8, seed=2)
    with pytest.raises(pimae.InputError, match="no longer the run"):
        pimae.resume("cut.zarr")


def test_a_budget_pays_only_for_the_pixels_that_an_extension_adds():
    run = pimae.acquire(pattern="random75")
    more = pimae.acquire("more.zarr", extend=run, pattern="random50", budget_s=2)
    assert 150 < more.visit_count - run.visit_count < 180

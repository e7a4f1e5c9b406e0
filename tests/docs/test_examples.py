"""The scripts in examples/ run as they stand, and find what is there."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import trimesh
from following import DOCS
from runs import cut_short

import pimae


def run_example(name):
    runpy.run_path(str(DOCS.parent / "examples" / name), run_name="__main__")


def test_the_sweep_records_each_setting_and_carries_on_where_it_was(capsys):
    run_example("sweep.py")
    runs = [pimae.Run(f"density-{density}.zarr") for density in (2, 1, 0)]
    assert [run.header.settings["tags"]["density"] for run in runs] == ["2", "1", "0"]
    dim, middle, bright = (run.reconstruction().intensity.mean() for run in runs)
    assert dim < middle < bright
    assert capsys.readouterr().out.count("100% scanned") >= len(runs)

    Path("density-1.zarr").rename("whole.zarr")
    cut_short(pimae.Run("whole.zarr"), 100, "density-1.zarr")
    shutil.rmtree("density-0.zarr")
    run_example("sweep.py")
    assert pimae.Run("density-1.zarr").visit_count == pimae.Run("density-0.zarr").visit_count == 256
    assert len(pimae.Run("density-2.zarr").reconstructions()) == 1
    assert "density 2: 100%" not in capsys.readouterr().out


def test_the_clocked_device_sees_its_bright_half():
    run_example("clocked_device.py")
    assert (pimae.Run("board.zarr").frame().counts.T == [10] * 4 + [0] * 4).all()


def test_the_file_becomes_a_plate_before_a_wall():
    run_example("file_to_cloud.py")
    range_m = np.linalg.norm(trimesh.load("cloud.ply").vertices, axis=1)
    assert np.mean(abs(range_m - 2) < 0.02) == pytest.approx(0.25, abs=0.02)
    assert np.mean(abs(range_m - 3) < 0.02) == pytest.approx(0.75, abs=0.02)

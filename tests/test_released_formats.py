"""Files written by released versions must open whole for ever. Never regenerate a sample."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import zarr

import pimae
from pimae.core.rig_file import RigFile
from pimae.instrument.drivers import make_driver
from pimae.reconstruction.depth.inference import DepthNetworks
from pimae.reconstruction.depth.network import depth_inputs
from pimae.reconstruction.points.checkpoints import load_trained
from pimae.reconstruction.points.grouping import group

SAMPLES = Path(__file__).with_name("samples")


def test_run_version_1_opens_and_resumes():
    shutil.unpack_archive(SAMPLES / "run-1.zip")
    run, expected = pimae.Run("run.zarr"), np.load(SAMPLES / "run-1.npz")
    run.verify()
    exported = np.load(pimae.export(run, "now.npz"))
    assert all(np.array_equal(exported[name], expected[name], equal_nan=True) for name in expected)
    finished = pimae.resume("run.zarr")
    assert (run.visit_count, finished.visit_count) == (20, 32)
    assert finished.visits[:20].tobytes() == run.visits.tobytes()


def test_run_version_2_opens_and_resumes():
    shutil.unpack_archive(SAMPLES / "run-2.zip")
    run, expected = pimae.Run("run.zarr"), np.load(SAMPLES / "run-2.npz")
    run.verify()
    exported = np.load(pimae.export(run, "now.npz"))
    assert all((exported[name][0] == expected[name]).all() for name in expected)
    assert run.visit_count > run.frame().mask.sum()
    assert (run.dwell_s, run.header.settings["tags"]) == (0.01, {"sample": "A3"})
    finished = pimae.resume("run.zarr")
    assert finished.visits[: run.visit_count].tobytes() == run.visits.tobytes()
    assert 0.39 < finished.visits["time_s"][-1] <= 0.4


@pytest.mark.parametrize("version", [1, 2])
def test_an_older_result_opens_beside_a_new_one(version, cli):
    shutil.unpack_archive(SAMPLES / f"run-{version}.zip")
    run = pimae.reconstruct("run.zarr", method="nearest")
    old, new = (run.reconstruction(0, name) for name in ("001-nearest", "002-nearest"))
    expected = zarr.open_array("run.zarr/reconstructions/001-nearest/depth_m/0")[0]
    np.testing.assert_array_equal(old["depth_m"].values, expected)
    np.testing.assert_array_equal(old.returns.picture("range_m", 0, expected.shape), expected)
    assert {key: each.to_json() for key, each in old.items()} == {
        key: each.to_json() for key, each in new.items()
    }
    assert np.isnan(old.returns.rows["photons"]).all()
    assert np.isfinite(new.returns.rows["photons"]).any()
    assert cli("info", "run.zarr", "--stages").count("method=nearest") == 2


def test_runs_of_version_2_of_every_kind_open_and_go_on():
    """The `.npz` has what that version made of each."""
    shutil.unpack_archive(SAMPLES / "runs-2.zip")
    expected = np.load(SAMPLES / "runs-2.npz")
    header = pimae.Run("imported.zarr").header
    assert (header.imported_from, header.note, header.scan) == ("flown.npz", "a note", None)
    assert header.bench_calibration.mirror_lag_s == 2e-4

    refitted = pimae.calibrate("deadtime", "again.json", from_run="deadtime.zarr")
    assert refitted.dead_time_s == pytest.approx(expected["dead_time_s"], rel=1e-6)

    assert pimae.Run("rig.zarr").header.scan.rig.rules("scanner").max_slew_per_s == 400
    assert pimae.resume("rig.zarr").rounds[["round", "flying"]].tolist() == [(1, True)]

    begun = pimae.Run("flown.zarr")
    assert begun.rounds["flying"].tolist() == expected["flying"][: len(begun.rounds)].tolist()
    finished = pimae.resume(begun)
    finished.verify()
    assert finished.round_count == len(finished.rounds) == len(expected["flying"])
    assert finished.visits[: begun.visit_count].tobytes() == begun.visits.tobytes()
    assert finished.visits["time_s"][-1] == pytest.approx(0.3, rel=0.02)


def test_run_version_3_opens_and_resumes():
    shutil.unpack_archive(SAMPLES / "run-3.zip")
    run, expected = pimae.Run("run.zarr"), np.load(SAMPLES / "run-3.npz")
    run.verify()
    exported = np.load(pimae.export(run, "now.npz"))
    assert all(np.array_equal(exported[name], expected[name], equal_nan=True) for name in expected)
    assert (run.rounds["reason"][0], run.header.tags) == ("an even start", {"sample": "A3"})
    assert pimae.resume("run.zarr").frame().mask.sum() == 20


def test_run_version_3_with_channels_and_time_tags_opens_and_resumes():
    shutil.unpack_archive(SAMPLES / "tagged-3.zip")
    run, expected = pimae.Run("run.zarr"), np.load(SAMPLES / "tagged-3.npz")
    run.verify()
    exported = np.load(pimae.export(run, "now.npz"))
    assert all(np.array_equal(exported[name], expected[name]) for name in expected)
    assert [channel.name for channel in run.header.channels] == ["parallel", "crossed"]
    finished = pimae.resume("run.zarr")
    assert (run.visit_count, finished.visit_count) == (10, 16)
    kept = finished.time_tags().head(10)
    assert np.array_equal(kept.marker[kept.visit] + kept.pulse, expected["tag_pulse"])
    assert finished.frame().channel_counts.sum() == len(finished.time_tags().pulse)


def test_calibration_version_1():
    calibration = pimae.Calibration.load(SAMPLES / "calibration-1.json")
    assert set(calibration.measured) == {"dark", "deadtime", "lag", "geometry", "timing"}
    assert calibration.dead_time_s == pytest.approx(50e-9, rel=1e-3)
    assert calibration.tangents(np.array([[0.4, 0.0]]))[0] == pytest.approx(
        [0.1472, 0.0147], abs=3e-4
    )


def test_calibration_version_2():
    calibration = pimae.Calibration.load(SAMPLES / "calibration-2.json")
    assert calibration.detector == "free-running"
    zeros_ps = [calibration.of_channel(channel).time_zero_ps for channel in (0, 1)]
    assert zeros_ps == pytest.approx([700, 2600], abs=6)


def test_rig_file_version_1():
    rig = RigFile.load(SAMPLES / "rig-1.toml")
    assert (make_driver(rig, "scanner").max_difference_v, rig.rules("scanner").limit) == (140, 0.5)


def test_rig_file_version_2():
    rig = RigFile.load(SAMPLES / "rig-2.toml")
    assert make_driver(rig, "shutter").address == "Dev1/port0/line0"
    assert rig.rules("scanner").max_acceleration_per_s2 == 2e6


def test_rig_file_version_3():
    rig = RigFile.load(SAMPLES / "rig-3.toml")
    assert (rig.rules("scanner").deadline_s, rig.rules("detector").marker_v) == (10, 0.8)


def test_weights_version_1(level_with_seams):
    expected = np.load(SAMPLES / "weights-1.npz")
    result = pimae.fill(
        expected["counts"],
        expected["mask"],
        weights=SAMPLES / "weights-1.safetensors",
        device="cpu",
    )
    assert result.intensity == pytest.approx(expected["intensity"], rel=1e-3)


def test_depth_weights_version_2(level_with_seams):
    expected = np.load(SAMPLES / "depth-weights-2.npz")
    networks = DepthNetworks(SAMPLES / "depth-weights-2.safetensors", "cpu")
    with torch.no_grad():
        estimate = networks.model(depth_inputs(*expected["planes"]))
    assert estimate.depth.numpy() == pytest.approx(expected["depth"], abs=1e-3)
    assert estimate.log_std.numpy() == pytest.approx(expected["log_std"], abs=1e-3)


def test_point_weights_version_1():
    trained = load_trained(SAMPLES / "point-weights-1.safetensors")
    expected = np.load(SAMPLES / "point-weights-1.npz")
    points = torch.from_numpy(expected["points"])
    scores = trained.model(group(points, trained.model.size), points, torch.tensor([1]))
    assert scores.detach().numpy() == pytest.approx(expected["scores"], abs=1e-4)
    assert trained.vocabulary.classes == ("rod", "disc")
    assert trained.parts_of(1).tolist() == [0, 1]

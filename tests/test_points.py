import json
import zlib
from pathlib import Path

import laspy
import numpy as np
import plyfile
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import pimae
from pimae.core.cloud import Cloud
from pimae.formats.clouds import read_cloud, write_cloud
from pimae.reconstruction.points import checkpoints, grouping
from pimae.reconstruction.points.checkpoints import load_point_model
from pimae.reconstruction.points.models import Autoencoder, Classifier, PointArchitecture, Segmenter

UTM = np.random.default_rng(0).normal(size=(3000, 3)) + np.array([665_187, 5_648_349, 241])


def made_up(key, shape):
    rng = np.random.RandomState(zlib.crc32(key.encode()))
    if key.endswith("num_batches_tracked"):
        return torch.tensor(0)
    if len(shape) > 1:
        return torch.tensor(rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))).float()
    return torch.tensor(
        rng.uniform(
            *((0.8, 1.2) if key.endswith(("weight", "running_var")) else (-0.1, 0.1)), shape
        )
    ).float()


@pytest.fixture
def reference(shared):
    return np.load(shared / "pointmae_reference.npz")


def authors_model(reference, kind, holder="base_model"):
    state = {
        f"module.{key}": made_up(key, shape)
        for key, shape in json.loads(str(reference[f"{kind}_shapes"])).items()
    }
    torch.save({holder: state, "test_acc": np.float64(0.9)}, f"{kind}.pth")
    return load_point_model(Path(f"{kind}.pth")).requires_grad_(False)


def batch(array):
    return torch.from_numpy(array).float()


def test_the_classifier_matches_the_authors(reference, cli):
    model = authors_model(reference, "classifier")
    assert sum(parameter.numel() for parameter in model.parameters()) == 22_099_752
    assert (
        grouping.farthest_points(batch(reference["points_1024"]), 64).numpy()
        == reference["centres"]
    ).all()
    np.save("cloud.npy", reference["points_1024"][1])
    answer = json.loads(
        cli(
            "points",
            "classify",
            "cloud.npy",
            "--weights",
            "classifier.pth",
            "--no-normalize",
            "--json",
        )
    )
    assert answer["logits"] == pytest.approx(reference["classifier_logits"][1], abs=1e-3)


def test_the_autoencoder_matches_the_authors(reference):
    patches, hidden = (
        grouping.group(batch(reference["points_1024"])),
        torch.from_numpy(reference["hidden"]),
    )
    predicted = authors_model(reference, "pretrain")(patches, hidden)
    assert predicted.numpy().ravel() == pytest.approx(
        reference["pretrain_groups"].ravel(), abs=1e-3
    )
    assert grouping.chamfer_l2(
        predicted.flatten(0, 1), patches.offsets[hidden]
    ).item() == pytest.approx(reference["pretrain_loss"], abs=1e-3)


def test_the_segmenter_matches_the_authors(reference):
    points, model = (
        batch(reference["points_2048"]),
        authors_model(reference, "segmenter", "model_state_dict"),
    )
    scores = model(grouping.group(points), points, torch.tensor(reference["category"]).long())
    assert scores[:, ::16].numpy().ravel() == pytest.approx(
        reference["segmenter_log_probs"].ravel(), abs=1e-3
    )


@given(st.integers(64, 300), st.integers(0, 99))
def test_grouping_agrees_with_brute_force(count, seed):
    points = torch.rand(2, count, 3, generator=torch.Generator().manual_seed(seed))
    assert torch.equal(
        grouping.farthest_points(points, 20), grouping.farthest_points_in_torch(points, 20)
    )
    centres, offsets = grouping.group(points)
    assert offsets[1].norm(dim=2).numpy() == pytest.approx(
        np.sort(cdist(centres[1], points[1]))[:, :32], abs=1e-6
    )


def small_checkpoint(kind):
    """Random weights under the authors' names."""
    torch.manual_seed(0)
    names = {ours: theirs for theirs, ours in checkpoints._NAMES.items()}
    state = kind(PointArchitecture(64, 3, 1, labels=5, categories=2)).state_dict()
    starts = {
        key: max((ours for ours in names if key.startswith(ours)), key=len, default="")
        for key in state
    }
    torch.save(
        {
            "model": {
                names.get(start, "") + key.removeprefix(start): state[key]
                for key, start in starts.items()
            }
        },
        "small.pth",
    )
    return "small.pth"


def test_answers_come_in_the_users_coordinates_for_every_point(cli):
    np.save("utm.npy", np.r_[UTM, [[np.nan, 0, 0]]])
    np.save("local.npy", 10 * (UTM - UTM[0]))
    for name in ("utm", "local"):
        cli(
            "points",
            "segment",
            f"{name}.npy",
            "--weights",
            small_checkpoint(Segmenter),
            "--category",
            1,
        )
        cli("points", "embed", f"{name}.npy", "--weights", "small.pth")
    vertex = plyfile.PlyData.read("utm-parts.ply")["vertex"]
    assert (vertex["y"] == UTM[:, 1]).all()
    assert vertex["part"].max() < 5
    assert np.load("utm-embedding.npy") == pytest.approx(np.load("local-embedding.npy"), abs=1e-4)
    cli(
        "points",
        "reconstruct",
        "utm.npy",
        "--weights",
        small_checkpoint(Autoencoder),
        "--out",
        "filled.laz",
    )
    filled = laspy.read("filled.laz")
    assert filled["predicted"].sum() == 38 * 32
    assert np.abs(filled.xyz - UTM.mean(0)).max() < 20
    assert "classifier weights are needed" in cli(
        "points", "classify", "utm.npy", "--weights", "small.pth", fails=True
    )
    np.save("few.npy", UTM[:10])
    assert "at least 64" in cli(
        "points", "classify", "few.npy", "--weights", small_checkpoint(Classifier), fails=True
    )


class Trap:
    def __reduce__(self):
        return Path("sprung").touch, ()


def test_a_checkpoint_cannot_run_code():
    torch.save({"base_model": Trap()}, "trap.pth")
    with pytest.raises(pimae.InputError, match="not safe"):
        load_point_model(Path("trap.pth"))
    assert not Path("sprung").exists()


def pcd(path):
    header = (
        "VERSION 0.7\nFIELDS x y z\nSIZE 8 8 8\nTYPE F F F\nCOUNT 1 1 1\nWIDTH 3000\nHEIGHT "
        "1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS 3000\nDATA binary\n"
    )
    path.write_bytes(header.encode() + UTM.tobytes())


WRITERS = {
    **dict.fromkeys(("c.ply", "c.las", "c.laz"), lambda path: write_cloud(path, Cloud(UTM))),
    "c.pcd": pcd,
    "c.npy": lambda path: np.save(path, UTM),
    "c.off": lambda path: np.savetxt(path, UTM, header="OFF3000 0 0", comments=""),
    "c.xyz": lambda path: np.savetxt(path, np.c_[UTM, UTM[:, 0]]),
    "c.csv": lambda path: np.savetxt(
        path, np.c_[np.arange(3000), UTM[:, ::-1]], delimiter=";", header="id;Z;Y;X", comments=""
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_cloud_files_keep_their_precision(name, cli):
    WRITERS[name](path := Path(name))
    assert read_cloud(path).xyz == pytest.approx(UTM, abs=1e-6)
    assert json.loads(cli("info", name, "--json"))["max"] == pytest.approx(UTM.max(0), abs=1e-6)
    if path.suffix not in (".xyz", ".csv"):  # a list of points does not say how long it is
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
        assert name in cli("info", name, fails=True)


@pytest.mark.parametrize(
    ("name", "points"),
    [
        ("bathtub_0002.off", 700),
        ("lamppost.pcd", 1771),
        ("samp24-utm.pcd", 7492),
        ("simple.laz", 1065),
    ],
)
def test_clouds_as_users_bring_them(shared, name, points):
    assert len(read_cloud(shared / "files" / name)) == points

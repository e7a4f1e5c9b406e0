import json
from pathlib import Path

import h5py
import numpy as np
import pytest
import trimesh

import pimae
from pimae.core.cloud import Cloud
from pimae.formats.clouds import read_cloud, write_cloud
from pimae.point_clouds import load_cloud_set
from pimae.reconstruction.points.sampling import surface

UTM = np.random.default_rng(0).normal(size=(3000, 3)) + np.array([665_187, 5_648_349, 241])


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


@pytest.mark.parametrize("name", ["c.ply", "c.laz"])
def test_part_labels_survive_a_file(name):
    parts = np.arange(3000, dtype=np.int32) % 5 - 1
    write_cloud(Path(name), Cloud(UTM, {"part": parts}))
    assert (read_cloud(Path(name)).fields["part"] == parts).all()


TWO_SQUARES = (
    "OFF8 2 0\n0 0 0\n1 0 0\n1 1 0\n0 1 0\n0 0 1\n3 0 1\n3 1 1\n0 1 1\n4 0 1 2 3\n4 4 5 6 7\n"
)


def test_a_mesh_is_sampled_by_area():
    Path("mesh.off").write_text(TWO_SQUARES)
    xyz = surface(read_cloud(Path("mesh.off"))).xyz
    upper = xyz[:, 2] > 0.5
    assert upper.mean() == pytest.approx(0.75, abs=0.02)
    assert xyz[upper].mean(0) == pytest.approx([1.5, 0.5, 1], abs=0.03)
    Path("cut.off").write_text(TWO_SQUARES.rpartition("4 4")[0])
    with pytest.raises(pimae.InputError, match="1 of its 2 faces"):
        read_cloud(Path("cut.off"))


def put(name, content):
    (path := Path("set", name)).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content)
    else:
        (np.save if path.suffix == ".npy" else np.savetxt)(path, content)


def listed(path="set"):
    clouds = load_cloud_set(Path(path))
    return [(clouds.classes[each.label], each.split) for each in clouds.specimens]


def test_modelnet_folders():
    for name in ("bed/test/b.off", "bed/train/a.off", "sofa/Train/c.OFF", "sofa/Train/._c.off"):
        put(name, TWO_SQUARES)
    put("README.txt", "About this set")
    assert listed() == [("bed", "test"), ("bed", "train"), ("sofa", "train")]


def test_shapenet_files_and_lists():
    put("shapenet_pc/02691156-aa.npy", UTM)
    put("shapenet_pc/03001627-bb.npy", UTM)
    put("ShapeNet-55/train.txt", "02691156-aa.npy\n")
    put("ShapeNet-55/test.txt", "03001627-bb.npy\n")
    assert listed() == [("02691156", "train"), ("03001627", "test")]


def test_shapenetpart():
    for name in ("02691156/aa", "04379243/bb"):
        put(f"{name}.txt", np.c_[UTM[:70], np.ones((70, 3)), 47 + np.arange(70) % 3])
    put("synsetoffset2category.txt", "Airplane\t02691156\nTable\t04379243\n")
    put("train_test_split/shuffled_val_file_list.json", '["shape_data/04379243/bb"]')
    put("train_test_split/shuffled_train_file_list.json", '["shape_data/02691156/aa"]')
    assert listed() == [("Airplane", "train"), ("Table", "validation")]
    parts = load_cloud_set(Path("set")).specimens[1].read().fields["part"]
    assert parts[:4].tolist() == [47, 48, 49, 47]


def test_scanobjectnn_finds_the_test_file_of_its_own_variant():
    files = {"training_objectdataset": [0, 1], "test_objectdataset": [2], "test_other": [1, 1]}
    for name, labels in files.items():
        with h5py.File(f"{name}.h5", "w") as file:
            file["data"], file["label"] = np.ones((len(labels), 70, 3)), labels
    assert listed("training_objectdataset.h5") == [("2", "test"), ("0", "train"), ("1", "train")]
    with pytest.raises(pimae.InputError, match="name one of its HDF5 files"):
        listed(".")


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"clouds": np.ones((2, 70, 3))}, "no array `points`"),
        ({"points": np.ones((70, 3))}, "clouds, points, 3"),
        ({"points": np.ones((2, 70, 3)), "labels": [0, -1]}, "2 whole numbers"),
        ({"points": np.ones((2, 70, 3)), "labels": [0, 1], "classes": ["a"]}, "names 1 classes"),
        ({"points": np.ones((2, 70, 3)), "parts": np.ones((2, 9))}, "parts in"),
    ],
)
def test_a_faulty_set_is_refused_by_its_cause(arrays, cause):
    np.savez("set.npz", **arrays)
    with pytest.raises(pimae.InputError, match=cause):
        listed("set.npz")


def test_the_public_shapenetpart_files(shared):
    clouds = load_cloud_set(shared / "files" / "shapenetpart")
    assert {each.read().fields["part"].min() for each in clouds.specimens} <= {44, 45, 47}


@pytest.mark.parametrize(
    "text",
    [
        "Point;Northing;Easting;Height\n1;5 648 349,5;665 187,25;241,0\n",
        "665\N{NO-BREAK SPACE}187,25;5\N{NO-BREAK SPACE}648\N{NO-BREAK SPACE}349,5;241;7;8;9\n",
        "x (m)\ty (m)\tz (m)\n665'187.25\t5'648'349.5\t241\n",
    ],
)
def test_survey_tables_as_spreadsheets_save_them(text):
    Path("c.csv").write_text(text, encoding="utf-8")
    assert read_cloud(Path("c.csv")).xyz.tolist() == [[665_187.25, 5_648_349.5, 241]]


def test_an_unreadable_axis_is_not_replaced_by_the_next_column():
    Path("c.csv").write_text("x,y,z,red\n1m,2,3,4\n5m,6,7,8\n")
    with pytest.raises(pimae.InputError, match="named x"):
        read_cloud(Path("c.csv"))


def test_a_ply_mesh_that_lacks_faces_is_refused():
    lines = trimesh.creation.box().export(file_type="ply", encoding="ascii").splitlines(True)
    Path("cut.ply").write_bytes(b"".join(lines[:-5]))
    with pytest.raises(pimae.InputError, match="7 of its 12 faces"):
        read_cloud(Path("cut.ply"))

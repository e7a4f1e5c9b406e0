import json
from pathlib import Path

import laspy
import numpy as np
import plyfile
import pypcd4
import pytest
import trimesh

import pimae
from pimae.core.cloud import Cloud
from pimae.formats import cloud_tables
from pimae.formats.cloud_writing import write_cloud
from pimae.formats.clouds import read_cloud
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


@pytest.mark.parametrize(
    "text",
    [
        ",x,y,z\n0,1.5,2.5,3.5\n1,,,\n",
        ",0,1,2\n0,1.5,2.5,3.5\n",
        "x_mm,y_mm,z_mm,x,y,z\n1500,2500,3500,1.5,2.5,3.5\n",
        "0,1,2\n1.5,2.5,3.5\n",
        "Point,X_mm,Y_mm,Z_mm\n7,1500,2500,3500\n",
        "x (cm),y (cm),z (metres)\n150,250,3.5\n",
        "id,pos_x,pos_y,pos_z,note\n7,1.5,2.5,3.5,\n",
        '"intensity","Points:0","Points:1","Points:2"\n7,1.5,2.5,3.5\n',
    ],
)
def test_tables_as_programs_save_them(text):
    Path("c.csv").write_text(text)
    assert read_cloud(Path("c.csv")).xyz.tolist() == [[1.5, 2.5, 3.5]]


@pytest.mark.parametrize("more", [[200], [20], [200, 10, 20, 255], [-108, 23, 19, 34]])
def test_intensity_and_colour_are_not_parts(more):
    np.savetxt("c.xyz", [[1, 2, 3, *more]] * 2)
    assert "part" not in read_cloud(Path("c.xyz")).fields


def test_a_ply_header_with_empty_elements_and_accents():
    write_cloud(path := Path("c.ply"), Cloud(UTM))
    odd = "comment Müller\nelement face 0\nend_header".encode("latin-1")
    path.write_bytes(path.read_bytes().replace(b"end_header", odd))
    assert (read_cloud(path).xyz == UTM).all()


def test_a_segmented_survey_keeps_all_that_it_had(cli):
    survey = laspy.create(point_format=7, file_version="1.4")
    survey.header.offsets, survey.header.scales = UTM[0].round(), [1e-3] * 3
    survey.header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr('PROJCS["UTM 32N"]'))
    survey.xyz = UTM
    survey.red = survey.intensity = survey.gps_time = np.arange(3000)
    survey.write("survey.las")
    for name in ("out.laz", "out.ply"):
        cli("points", "segment", "survey.las", "--out", name)
    out, vertices = laspy.read("out.laz"), plyfile.PlyData.read("out.ply")["vertex"]
    assert out.header.vlrs[0].string == 'PROJCS["UTM 32N"]'
    for name in ("red", "intensity", "gps_time"):
        assert out[name].tolist() == vertices[name].tolist() == list(range(3000))
    assert (out["part"] == vertices["part"]).all()
    write_cloud(Path("back.las"), read_cloud(Path("out.ply")))
    assert laspy.read("back.las")["source_red"].tolist() == list(range(3000))


def test_a_mesh_keeps_its_faces():
    Path("mesh.off").write_text(TWO_SQUARES)
    write_cloud(Path("mesh.ply"), read_cloud(Path("mesh.off")))
    faces = plyfile.PlyData.read("mesh.ply")["face"]["vertex_indices"]
    assert np.stack(faces).tolist() == [[0, 1, 2], [0, 2, 3], [4, 5, 6], [4, 6, 7]]


@pytest.mark.parametrize("name", ["c.ply", "c.las"])
def test_no_field_is_lost_to_its_name(name):
    names = ("время", "класс", "bit_fields", "header", "scales", "classification")
    fields = {key: np.full(3000, 100.5 + n) for n, key in enumerate(names)}
    write_cloud(Path(name), Cloud(UTM, fields))
    found = {values[0] for values in read_cloud(Path(name)).fields.values()}
    assert found >= {values[0] for values in fields.values()}


def test_a_cloud_without_a_finite_point_is_described(cli):
    np.save("c.npy", np.full((5, 3), np.nan))
    assert "c.npy: 0 points" in cli("info", "c.npy")
    assert '"points": 0, "dropped": 5' in " ".join(cli("info", "c.npy", "--json").split())


BALL = np.random.default_rng(1).normal(size=(40, 3)).round(3) + 5


@pytest.mark.parametrize("numbers", [np.arange(1, 41), np.arange(40)[::-1] ** 2])
@pytest.mark.parametrize("name", ["c.csv", "c.npy"])
def test_a_running_number_is_not_x(numbers, name):
    (np.save if name == "c.npy" else np.savetxt)(name, np.c_[numbers, BALL])
    assert np.array_equal(read_cloud(Path(name)).xyz, BALL)


@pytest.mark.parametrize("name", ["c.ply", "c.las"])
@pytest.mark.parametrize("zeros", [1, 20])
def test_rows_of_zeros_are_no_return(name, zeros):
    write_cloud(Path(name), Cloud(np.r_[np.zeros((zeros, 3)), BALL]))
    cloud = read_cloud(Path(name))
    assert (cloud.xyz, cloud.dropped) == (pytest.approx(BALL), zeros)
    cloud.fields["part"] = np.arange(40)
    write_cloud(Path("parts.las"), cloud)
    assert laspy.read("parts.las").xyz == pytest.approx(BALL)


def test_a_lone_origin_among_the_points_is_a_point():
    np.save("c.npy", np.indices((3, 3, 3)).reshape(3, -1).T)
    assert len(read_cloud(Path("c.npy"))) == 27


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_pcd_files_of_another_writer(encoding):
    columns = [*BALL.T, np.arange(40)]
    types = [np.float64] * 3 + [np.uint16]
    cloud = pypcd4.PointCloud.from_points(columns, ("x", "y", "z", "ring"), types)
    cloud.save(path := Path("c.pcd"), pypcd4.Encoding(encoding))
    content = path.read_bytes().replace(b"FIELDS", b"FIELDS _").replace(b"SIZE", b"SIZE 1")
    content = content.replace(b"TYPE", b"TYPE U").replace(b"COUNT", b"COUNT 0")
    path.write_bytes(content.replace(b" ", b" \t  ") if encoding == "ascii" else content)
    assert read_cloud(path).xyz == pytest.approx(BALL)
    assert read_cloud(path).fields["ring"].tolist() == list(range(40))


def test_a_ply_with_a_boolean_field():
    write_cloud(path := Path("c.ply"), Cloud(BALL, {"keep": np.ones(40, np.uint8)}))
    path.write_bytes(path.read_bytes().replace(b"uchar keep", b"bool keep"))
    assert np.array_equal(read_cloud(path).xyz, BALL)


@pytest.mark.parametrize(
    ("name", "header"),
    [
        (
            "c.ply",
            b"ply\nformat ascii 1.0\nelement vertex 50000001\nproperty float x\nend_header\n",
        ),
        ("c.pcd", b"FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH 10000\nHEIGHT 5001\nDATA binary\n"),
        ("c.off", b"OFF\n# 3\n50000001 0 0\n"),
        (
            "c.npy",
            b"\x93NUMPY\1\0\x40\0"
            + b"{'descr':'<f4','fortran_order':False,'shape':(50000001,3)}".ljust(64),
        ),
    ],
)
def test_too_many_points_are_refused_from_the_header(name, header):
    Path(name).write_bytes(header)
    with pytest.raises(pimae.InputError, match="the limit is 50,000,000"):
        read_cloud(Path(name))


def test_too_many_lines_are_refused_before_they_are_parsed(monkeypatch):
    monkeypatch.setattr(cloud_tables, "MAX_POINTS", 40)
    np.savetxt("c.xyz", BALL, header="title\nx y z", newline="\r\n")
    assert len(read_cloud(Path("c.xyz"))) == 40
    monkeypatch.setattr(cloud_tables, "MAX_POINTS", 39)
    monkeypatch.delattr(cloud_tables, "read_table")
    with pytest.raises(pimae.InputError, match="more than 39 points"):
        read_cloud(Path("c.xyz"))

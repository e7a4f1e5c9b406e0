"""A cloud's units, axes and count of points are those that its file states."""

import json
import struct
from pathlib import Path

import laspy
import numpy as np
import plyfile
import pypcd4
import pyproj
import pytest

import pimae
from pimae.formats.clouds import read_cloud
from pimae.points.clouds import load_cloud

XYZ = np.random.default_rng(0).normal(size=(40, 3)).round(3) + np.array([301_233, 4_401_234, 150])
FOOT, US_FOOT = 0.3048, 1200 / 3937


def save_las(name, system=None):
    """`system` is well-known text, or GeoTIFF's keys."""
    header = laspy.LasHeader(point_format=3, version="1.2")
    header.offsets, header.scales = XYZ[0].round(), np.full(3, 1e-3)
    points = laspy.LasData(header)
    if isinstance(system, str):
        points.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr(system))
    elif system:
        rows = [(1, 1, 0, len(system)), *((key, 0, 1, value) for key, value in system.items())]
        points.vlrs.append(laspy.VLR("LASF_Projection", 34735, "", np.array(rows, "<u2").tobytes()))
    points.xyz = XYZ
    points.write(name)
    return Path(name)


@pytest.mark.parametrize(
    ("system", "metres"),
    [
        ('LOCAL_CS["site",LOCAL_DATUM["site",0],UNIT["foot",0.3048]]', FOOT),
        (pyproj.CRS("EPSG:2263+5703").to_wkt("WKT1_GDAL"), (US_FOOT, US_FOOT, 1)),
        (pyproj.CRS("EPSG:32632").to_wkt(), 1),
        ({1024: 1, 3072: 2263}, US_FOOT),
        ({1024: 1, 2048: 4269, 3072: 32767, 3076: 9002, 4099: 9001}, (FOOT, FOOT, 1)),
        ({1024: 1, 3072: 26910, 4096: 6360}, (1, 1, US_FOOT)),
    ],
    ids=range(6),
)
def test_las_units_become_metres(system, metres):
    assert read_cloud(save_las("c.las", system)).xyz == pytest.approx(XYZ * metres, abs=1e-4, rel=0)


@pytest.mark.parametrize("system", [pyproj.CRS(4326).to_wkt(), {1024: 2}, None], ids=range(3))
def test_degrees_are_refused(system, cli):
    np.savetxt(name := "c.csv", XYZ, delimiter=",", header="lon,lat,height", comments="")
    name = save_las("c.las", system) if system else name
    assert "are degrees" in cli("info", name, fails=True)
    facts = json.loads(cli("info", name, "--unit", "mm", "--json"))
    assert facts["max"] == pytest.approx(XYZ.max(0) / 1000)


def test_a_las_header_is_checked_against_its_records():
    content = bytearray((path := save_las("c.las")).read_bytes())
    struct.pack_into("<I", content, 107, 30)
    path.write_bytes(content)
    with pytest.raises(pimae.InputError, match="40 points, but its header says 30"):
        read_cloud(path)


def test_laz_without_chunks():
    content = bytearray((path := save_las("c.laz")).read_bytes())
    (start,), settings = struct.unpack_from("<I", content, 96), content.find(b"laszip encoded") + 52
    (table,) = struct.unpack_from("<q", content, start)
    struct.pack_into("<H", content, settings, 1)
    struct.pack_into("<i", content, settings + 12, -1)
    path.write_bytes(content[:start] + content[start + 8 : table])
    assert read_cloud(path).xyz == pytest.approx(XYZ, abs=1e-4, rel=0)


PCD = "FIELDS X Y Z\nSIZE 4 4 4\nTYPE F F F\nPOINTS 40\nDATA ascii"
PLY = "ply\nformat ascii 1.0\nelement vertex 40\n{}end_header".format(
    "".join(f"property float {axis}\n" for axis in "XYZ")
)


@pytest.mark.parametrize(("name", "header"), [("c.pcd", PCD), ("c.ply", PLY)])
def test_text_keeps_its_digits_whatever_type_it_declares(name, header):
    np.savetxt(name, XYZ, "%.3f", header=header, comments="")
    assert read_cloud(Path(name)).xyz == pytest.approx(XYZ, abs=1e-6, rel=0)


def test_pts_counts_each_of_its_scans():
    lines = [f"{x} {y} {z} -108 23 19 34" for x, y, z in XYZ]
    (path := Path("c.pts")).write_text("\n".join(["25", *lines[:25], "15", *lines[25:]]))
    cloud = read_cloud(path)
    assert np.array_equal(cloud.xyz, XYZ)
    assert {name: each[0] for name, each in cloud.fields.items()} == {
        "intensity": -108,
        "red": 23,
        "green": 19,
        "blue": 34,
    }
    path.write_text("\n".join(["25", *lines[:25], "15", *lines[25:30]]))
    with pytest.raises(pimae.InputError, match="5 of its 15"):
        read_cloud(path)


@pytest.mark.parametrize(
    ("header", "values", "cause"),
    [
        ("", np.c_[np.arange(40), XYZ.round()], "id,x,y,z if that is a running number"),
        ("signal a b c", np.c_[XYZ[:, 2], XYZ], "name its coordinates"),
        ("x_px y_px z_px", XYZ, "give --unit"),
    ],
)
def test_unclear_columns_are_refused(header, values, cause):
    np.savetxt("c.xyz", values, header=header, comments="")
    with pytest.raises(pimae.InputError, match=cause):
        read_cloud(Path("c.xyz"))


def ball_before_a_wall():
    """In camera axes. The ball is 0.3 m wide, above the axis and to its right."""
    across, down = np.meshgrid(*[np.linspace(-0.35, 0.35, 64)] * 2)
    rays = np.stack([across, down, np.ones_like(down)], -1).reshape(-1, 3)
    centre, squares = np.array([0.1, -0.2, 1.5]), (rays**2).sum(1)
    reach = (rays @ centre) ** 2 - squares * (centre @ centre - 0.15**2)
    ball_z = (rays @ centre - np.sqrt(reach.clip(0))) / squares
    return rays * np.where(reach > 0, ball_z, 2.2)[:, None], reach > 0


def test_a_pcd_in_camera_axes_is_answered_in_those_axes(cli):
    xyz, on_ball = ball_before_a_wall()
    pypcd4.PointCloud.from_xyz_points(xyz).save("c.pcd")
    (ball,) = json.loads(cli("points", "objects", "c.pcd", "--json", "--out", "o.ply"))["objects"]
    assert (ball["name"], ball["centre_m"][:2]) == ("ball", pytest.approx([0.1, -0.2], abs=0.02))
    vertices = plyfile.PlyData.read("o.ply")["vertex"]
    assert np.c_[vertices["x"], vertices["y"], vertices["z"]] == pytest.approx(xyz, abs=1e-6)
    assert np.mean((vertices["object"] == 0) == on_ball) > 0.99
    assert pimae.objects("o.ply")[0].centre_m == pytest.approx(ball["centre_m"])


def test_other_formats_in_camera_axes_need_the_users_word(cli):
    xyz, on_ball = ball_before_a_wall()
    (header := laspy.LasHeader(point_format=3)).scales = np.full(3, 1e-4)
    points = laspy.LasData(header)
    points.xyz = xyz
    points.write("c.las")
    assert "--camera-axes if z is forward" in cli("points", "objects", "c.las", fails=True)
    cli("points", "objects", "c.las", "--camera-axes", "--no-figure", "--out", "o.laz")
    assert np.mean((laspy.read("o.laz")["object"] == 0) == on_ball) > 0.99


def test_a_whole_solid_above_the_origin_is_no_cameras_view():
    xyz = np.random.default_rng(0).normal(size=(2000, 3))
    xyz = xyz / np.linalg.norm(xyz, axis=1, keepdims=True) / 2 + [0, 0, 1]
    pypcd4.PointCloud.from_xyz_points(xyz).save("c.pcd")
    np.save("c.npy", xyz)
    assert not any(load_cloud(name).turned for name in ("c.pcd", "c.npy"))


PLY = "ply\nformat ascii 1.0\n{}element vertex {}\n{}end_header"
AXES = "".join(f"property float {each}\n" for each in "xyz")
POINTS = np.random.default_rng(0).random((20, 3))


@pytest.mark.parametrize(
    ("name", "header", "metres"),
    [
        ("c.csv", "# Units: feet\nx y z", 0.3048),
        ("c.xyz", "// length unit = mm", 1e-3),
        ("c.xyz", "# scanned by unit 7", 1),
        ("c.ply", PLY.format("comment units in mm\n", 20, AXES), 1e-3),
    ],
)
def test_a_comment_may_name_the_unit(name, header, metres):
    np.savetxt(name, POINTS, header=header, comments="")
    assert read_cloud(Path(name)).xyz == pytest.approx(POINTS * metres)
    assert read_cloud(Path(name), 1).xyz == pytest.approx(POINTS)


def test_degrees_show_without_a_coordinate_system():
    np.savetxt("c.xyz", POINTS * [1e-3, 1e-3, 20] + [-74, 40.7, 5])  # a block of houses
    with pytest.raises(pimae.InputError, match=r"degrees.*--unit"):
        read_cloud(Path("c.xyz"))
    assert len(read_cloud(Path("c.xyz"), 1)) == 20


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("c.ply", PLY.format("", 0, AXES)),
        ("c.off", "OFF\n10 0 0"),
        ("c.pcd", "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nPOINTS 0\nDATA ascii"),
    ],
)
def test_points_beyond_the_headers_count_are_not_lost(name, header):
    np.savetxt(name, POINTS, header=header, comments="")
    with pytest.raises(pimae.InputError, match="but its header says"):
        read_cloud(Path(name))

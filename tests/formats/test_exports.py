import csv
import json
import math
import os
import subprocess
import sys
from pathlib import Path

import laspy
import numpy as np
import plyfile
import pytest
import tifffile
import xarray
from PIL import Image, ImageSequence

import pimae
from pimae.core.cloud import Cloud
from pimae.core.store import RunHeader, create_run
from pimae.core.visits import Visits
from pimae.formats.cloud_writing import write_cloud
from pimae.formats.clouds import read_cloud

NOTES = {
    "note": '=1+1\nend_header\nimages=9 "5 µm" TextureFile a.png',
    "tags": {"sample\n": "@A1,é", "element vertex 3": ""},
}
RELATIVE = NOTES | {"range_is_relative": True}
RNG = np.random.default_rng(0)
EXPOSURE_S = RNG.choice([0, 1e-3, 4e-3, 4e-3], (2, 6, 7))
COUNTS = RNG.poisson(1e4 * EXPOSURE_S)


def imported(given_s=None, **arrays):
    np.savez("scan.npz", **arrays)
    return pimae.import_scan("scan.npz", "run.zarr", dwell_s=given_s)


@pytest.mark.parametrize(
    ("stored", "given_s", "nominal_s"),
    [
        ({"exposure_s": EXPOSURE_S, "dwell_s": 2e-3}, None, 2e-3),
        ({"exposure_s": EXPOSURE_S, "dwell_s": 2e-3}, 5e-3, 5e-3),
        ({"exposure_s": np.where(EXPOSURE_S, EXPOSURE_S, np.nan)}, None, 4e-3),
        ({"dwell_s": EXPOSURE_S}, None, 4e-3),
    ],
)
def test_exposure_goes_in_and_out(stored, given_s, nominal_s):
    run = imported(given_s, counts=COUNTS, **stored)
    assert run.header.dwell_s == nominal_s
    out = np.load(pimae.export(run, "out.npz"))
    assert out["dwell_s"] == nominal_s
    assert np.array_equal(out["exposure_s"], EXPOSURE_S)
    assert np.array_equal(out["mask"], EXPOSURE_S > 0)
    assert np.allclose(tifffile.imread(pimae.export(run, "e.tif", layer="exposure_s")), EXPOSURE_S)


def test_the_users_dwell_replaces_an_even_one():
    run = imported(0.5, counts=COUNTS, dwell_s=1e-3, exposure_s=np.full(COUNTS.shape, 1e-3))
    assert (run.frame(1).exposure_s == 0.5).all()


def test_a_cube_drops_the_photons_of_unexposed_pixels():
    frame = imported(cube=np.ones((6, 7, 9)), tick_ps=8, exposure_s=EXPOSURE_S[0]).frame()
    assert frame.photons.count.sum() == frame.counts.sum() == 9 * np.count_nonzero(EXPOSURE_S[0])


def test_export_sums_a_pixels_visits():
    once = Visits.from_frame(pimae.Frame(COUNTS[0], EXPOSURE_S[0] > 0, 1e-3), 0)
    create_run(Path("r.zarr"), RunHeader((6, 7), 1, "import", dwell_s=1e-3), all_visits=[once] * 3)
    out = np.load(pimae.export("r.zarr", "out.npz"))
    assert np.array_equal(out["counts"][0], 3 * COUNTS[0])
    assert np.allclose(out["exposure_s"][0], 3e-3 * (EXPOSURE_S[0] > 0))


@pytest.mark.parametrize("calibrated_later", [False, True])
def test_an_export_reconstructs_to_the_same_points(calibrated_later):
    calibration = pimae.Calibration(
        time_zero_ps=4000,
        dead_time_s=2e-8,
        dark_rate_hz=300,
        tangent_x_terms=[0.01, 0.3, 0.02, 0.01, *[0] * 6],
        tangent_y_terms=[0, 0.01, 0.35, *[0] * 7],
    )
    run = pimae.acquire(
        size=8, timing=True, scene="wall", calibration=None if calibrated_later else calibration
    )
    run = pimae.reconstruct(run, method="nearest", calibration=calibration)
    again = pimae.import_scan(pimae.export(run, "scan.npz"), "again.zarr")
    again = pimae.reconstruct(again, method="nearest")
    assert again.header.timebase == run.header.timebase
    for name, layer in run.stacks().layers().items():
        assert np.allclose(again.stacks().layers()[name], layer, equal_nan=True), name
    first, second = (read_cloud(pimae.export(r, f"{r.path.stem}.ply")).xyz for r in (run, again))
    assert len(first) > 8
    assert np.allclose(first, second)


def test_notes_stay_text_in_every_format():
    scan = pimae.acquire(size=8, timing=True, scene="wall", **NOTES)
    run = pimae.reconstruct(scan, method="nearest")
    out = {
        end: pimae.export(run, f"a.{end}")
        for end in ["npz", "tif", "png", "gif", "csv", "ply", "las"]
    }

    settings = pimae.import_scan(out["npz"], "again.zarr").header.settings
    assert settings == {"imported_from": "a.npz", **NOTES}
    with tifffile.TiffFile(out["tif"]) as file:
        assert json.loads(file.imagej_metadata["Info"]) == RELATIVE
        assert file.asarray().shape == (8, 8)
    with Image.open(out["png"]) as png, Image.open(out["gif"]) as gif:
        assert {"note": png.text["Description"], "tags": json.loads(png.text["Tags"])} == NOTES
        assert json.loads(gif.info["comment"]) == RELATIVE
        assert png.text["range_is_relative"] == "true"
    assert json.loads("".join(plyfile.PlyData.read(out["ply"]).comments)) == RELATIVE
    las = laspy.read(out["las"])
    assert json.loads(las.vlrs.get_by_id("LASF_Spec", [3])[0].record_data[:-1]) == RELATIVE
    assert las.header.global_encoding.wkt
    assert len(read_cloud(out["ply"])) == len(las.points) > 0
    assert len(list(csv.DictReader(out["csv"].read_text().splitlines()))) == run.visit_count


@pytest.mark.parametrize("name", ["long.ply", "long.laz"])
def test_a_long_note_leaves_a_cloud_readable(name):
    write_cloud(Path(name), Cloud(np.eye(3), notes={"note": "é" * 20_000}))
    assert np.allclose(read_cloud(Path(name)).xyz, np.eye(3))


def test_a_movie_is_a_gif_on_one_scale():
    counts = np.arange(1, 4)[:, None, None] * np.full((4, 5), 85)
    run = imported(counts=counts, mask=np.arange(20).reshape(4, 5) > 0)
    with Image.open(pimae.export(run, "movie.gif")) as gif:
        shown = np.array([np.array(each.convert("L")) for each in ImageSequence.Iterator(gif)])
    counts[:, 0, 0] = 0
    assert np.array_equal(shown, counts)


@pytest.mark.parametrize("version", [1, 2])
def test_each_version_of_the_npz_opens(version):
    sample = Path(__file__).parents[1] / "samples" / f"export-{version}.npz"
    run = pimae.import_scan(sample, "run.zarr")
    assert (run.frame().counts.tolist(), run.dwell_s) == ([[2, 0], [1, 3]], 1e-3)
    assert run.frame().photons.tick.tolist() == [5, 9, 7, 4, 8]
    if version > 1:
        header = run.header
        assert (header.timebase.pulse_sigma_ps, header.tangent_per_px) == pytest.approx((100, 1))
        assert header.calibration["time_zero_ps"] == 4000
        assert header.settings["tags"] == {"lens": "50 mm"}


def two_surfaces(**options):
    cube = np.zeros((8, 8, 400), int)
    cube[..., 99:102], cube[..., 299:302] = (15, 40, 15), (10, 30, 10)
    np.savez("scan.npz", cube=cube, tick_ps=100)
    run = pimae.import_scan("scan.npz", "run.zarr", pulse_fwhm_ps=170, **options)
    return pimae.reconstruct(run, method="nearest")


def test_las_numbers_each_return_of_a_pixel():
    points = laspy.read(pimae.export(two_surfaces(field_deg=10), "a.las"))
    assert np.array_equal(points.return_number, 1 + (np.linalg.norm(points.xyz, axis=1) > 3))
    assert np.array_equal(points.number_of_returns, [2] * 128)


def test_points_need_a_field_of_view(cli):
    run = two_surfaces()
    for command in (("export", run.path, "a.ply"), ("points", "objects", run.path)):
        assert "--field" in cli(*command, fails=True)
    cli("points", "objects", run.path, "--field", 10, "--no-figure", "--out", "a.ply")
    x, y, _ = (cloud := read_cloud(Path("a.ply"))).xyz.T
    assert (x / y).max() == pytest.approx(math.tan(math.radians(5)) * 7 / 8)
    assert cloud.notes == {"range_is_relative": True}
    assert "Points" not in [axes.get_title() for axes in run.figure().axes]


def test_a_tiff_has_its_scale_and_units():
    with tifffile.TiffFile(pimae.export(two_surfaces(field_deg=2), "a.tif")) as file:
        assert file.pages.first.resolution == pytest.approx((4, 4), rel=1e-3)
        assert (file.imagej_metadata["unit"], file.imagej_metadata["vunit"]) == ("degree", "m")


def test_any_tag_survives_netcdf():
    tags = {"gain/dB": "3", "lens ": "a", "zero": "a\0b", "sample": "A3"}
    pimae.acquire(size=4, tags=tags).to_xarray().to_netcdf("a.nc", engine="h5netcdf")
    with xarray.open_dataset("a.nc", engine="h5netcdf") as stored:
        assert (json.loads(stored.attrs["tags"]), stored.attrs["tag_sample"]) == (tags, "A3")


def test_names_and_notes_cannot_steer_the_terminal(cli):
    steering = "\x1b]0;title\x07\x9b2J\r"
    name = f"a{steering * (os.name != 'nt')}.zarr"  # Windows allows no such name
    said = cli("acquire", "--size", 4, "--note", steering, "--tag", f"k={steering}", "--out", name)
    said += cli("info", name) + cli("export", name, "a.ply", fails=True)
    assert "title" in said
    assert not set(said) & set("\x1b\x07\x9b\r")
    assert json.loads(cli("info", name, "--json"))["settings"]["note"] == steering


def test_an_export_clears_what_a_killed_one_left():
    Path(".partial-0123abcd-a[1].npz").touch()
    Path(other := ".partial-0123abcd-b.npz").touch()
    pimae.export(pimae.acquire(size=4), "a[1].npz")
    assert [path.name for path in Path().glob(".partial*")] == [other]


def test_a_full_disk_is_named_and_leaves_nothing():
    pytest.importorskip("resource")
    two_surfaces(field_deg=10)
    script = """
import resource, pimae.reports.figures
resource.setrlimit(resource.RLIMIT_FSIZE, (40, 40))
for suffix in "npz tif gif png csv ply las laz pdf svg".split():
    try:
        pimae.export("run.zarr", f"out.{suffix}")
    except pimae.InputError as error:
        print(error)
"""
    said = subprocess.check_output([sys.executable, "-B", "-c", script], text=True).splitlines()
    assert [line.partition(": ")[2] for line in said] == ["File too large"] * 10
    assert not list(Path().glob("*out.*"))


def test_a_replay_needs_the_dwell_where_that_changes_its_result(cli):
    np.save("full.npy", np.full((8, 8), 40))
    pimae.import_scan("full.npy", "full.zarr")
    pimae.import_scan("full.npy", "blind.zarr", dead_time_s=5e-8)
    for command in (
        ("compare", "--replay", "full.zarr"),
        ("acquire", "--replay", "full.zarr", "--budget", "0.1s"),
        ("acquire", "--replay", "blind.zarr"),
    ):
        assert "give it as --dwell" in cli(*command, fails=True)
    assert pimae.acquire(replay="blind.zarr", dwell_s=1e-3).dwell_s == 1e-3

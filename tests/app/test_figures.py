import base64
import io
import math
import re
import shutil
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import pimae


@pytest.fixture(scope="module")
def wall(tmp_path_factory):
    """Not square, and with timing."""
    out = tmp_path_factory.mktemp("figures") / "wall.zarr"
    note = "<script>alert(1)</script> $a_$"
    run = pimae.acquire(
        out, size=(12, 20), scene="wall", pattern="random50", timing=True, seed=1, note=note
    )
    return pimae.reconstruct(run, method="nearest")


def imported(shape=(8, 16), **options):
    np.save("scan.npy", np.random.default_rng(0).poisson(30, shape))
    return pimae.import_scan("scan.npy", "scan.zarr", **options)


def ticks(axis):
    labels = (each.get_text().replace("\N{MINUS SIGN}", "-") for each in axis.get_ticklabels())
    return np.array([float(label) for label in labels]), axis.get_ticklocs()


def test_ticks_stand_where_the_beam_has_that_angle():
    (axes,) = imported(field_deg=90).figure("counts").axes
    x_deg, columns = ticks(axes.xaxis)
    y_deg, rows = ticks(axes.yaxis)
    assert len(x_deg) >= 3 and len(y_deg) >= 2  # noqa: PT018
    assert columns == pytest.approx(7.5 + 8 * np.tan(np.radians(x_deg)), abs=0.02)
    assert rows == pytest.approx(3.5 - 8 * np.tan(np.radians(y_deg)), abs=0.02)


def test_an_unknown_field_gets_pixels_and_no_scale_bar():
    run = imported()
    (axes,) = run.figure("counts").axes
    assert np.array_equal(*ticks(axes.xaxis))
    assert not axes.artists
    assert run.to_xarray().x.attrs["units"] == "pixels"


def test_the_scale_bar_is_as_long_as_it_says(wall):
    (axes,) = wall.figure("depth_m").axes
    (bar,) = axes.artists
    width_mm, range_m = map(float, re.findall(r"[\d.]+", bar.txt_label.get_text()))
    assert range_m == pytest.approx(np.nanmedian(wall.reconstruction().depth_m), rel=0.01)
    length_px = bar.size_bar.get_children()[0].get_width()
    pixel_mm = 1000 * range_m * wall.header.tangent_per_px
    assert length_px * pixel_mm == pytest.approx(width_mm, rel=0.01)


def test_a_zoom_keeps_the_angles_of_the_run_that_it_looks_into(wall):
    zoom = pimae.acquire("zoom.zarr", zoom=(2, 12, 4, 4), of=wall, size=4).to_xarray()
    whole = wall.to_xarray()
    assert zoom.x.values == pytest.approx(whole.x.values[12:16])
    assert zoom.y.values == pytest.approx(whole.y.values[2:6])


def test_labelled_arrays_agree_with_the_run_and_its_points(wall):
    data, frame = wall.to_xarray(), wall.frame()
    assert dict(data.sizes) == {"frame": 1, "y": 12, "x": 20, "return": 1}
    assert np.array_equal(data.counts[0], np.where(frame.mask, frame.counts, np.nan), True)
    assert np.array_equal(data.depth_m[0], wall.reconstruction().depth_m, True)
    assert (data.depth_m.units, data.exposure_s.units, data.x.units) == ("m", "s", "degrees")
    edge = math.degrees(math.atan(9.5 * wall.header.tangent_per_px))
    assert (data.x[-1], data.x[0]) == pytest.approx((edge, -edge))
    assert data.y[0] > 0
    assert data.time_s[0] == wall.visits["time_s"][-1]
    data.to_netcdf("wall.nc", engine="scipy")


def test_a_notebook_shows_a_picture_and_notes_as_text(wall):
    tags, texts, parser = {}, [], HTMLParser()
    parser.handle_starttag, parser.handle_data = tags.__setitem__, texts.append
    parser.feed(wall._repr_html_())
    assert tags.keys() == {"pre", "img"}
    assert wall.header.settings["note"] in "".join(texts)
    content = base64.b64decode(dict(tags["img"])["src"].partition(",")[2])
    assert np.asarray(Image.open(io.BytesIO(content))).std() > 20


def test_a_notebook_outlives_its_run():
    shutil.rmtree(run := imported())
    assert "<img" not in run._repr_html_()


def test_vector_figures_keep_their_text(wall, cli):
    cli("export", wall.path, "depth.svg")
    texts = {each.text for each in ElementTree.parse("depth.svg").findall(".//{*}text")}
    assert "Relative range (m)" in texts
    cli("export", wall.path, "all.pdf", "--layer", "overview")
    content = Path("all.pdf").read_bytes()
    assert content.startswith(b"%PDF")
    assert b"/Type3" not in content  # which journals refuse


def test_the_figure_format_holds_for_one_command(cli):
    imported()
    cli("reconstruct", "scan.zarr", "--method", "nearest", "--figure-format", "svg")
    cli("pattern", "raster", "--size", 4)
    assert {path.name for path in Path().glob("*.??g")} == {"scan.svg", "raster.png"}


@pytest.mark.parametrize("name", ["figure", "figure.docx"])
def test_a_figure_that_cannot_be_saved_is_refused_before_the_work(cli, name):
    run = imported()
    assert name in cli("reconstruct", run.path, "--figure", name, fails=True)
    assert not run.reconstructions()


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (40, 2)])
def test_a_dark_line_can_be_drawn_without_a_warning(shape, recwarn):
    np.savez("dark.npz", counts=np.zeros(shape, int), mask=np.ones(shape, bool))
    run = pimae.import_scan("dark.npz", "dark.zarr", field_deg=5)
    assert run.figure()._repr_png_()
    assert not recwarn.list

"""The numbers that reach the page are those in the run."""

import io
import math
import os
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import pimae
from pimae.console.pictures import block_means
from pimae.reconstruction.depth.gates import ranges_m


@given(st.integers(1, 20), st.integers(1, 20), st.integers(1, 9), st.integers(0, 99))
def test_blocks_are_means_of_the_pixels_that_have_a_value(height, width, step, seed):
    rng = np.random.default_rng(seed)
    picture = np.where(rng.random((height, width)) < 0.3, rng.random((height, width)), np.nan)
    means = block_means(picture, step)
    assert means.shape == (math.ceil(height / step), math.ceil(width / step))
    for (row, column), mean in np.ndenumerate(means):
        block = picture[row * step :, column * step :][:step, :step]
        known = block[np.isfinite(block)]
        assert mean == pytest.approx(known.mean() if known.size else np.nan, 1e-5, nan_ok=True)


def test_layers_regions_profiles_and_points_of_a_stored_run(console):
    run = pimae.acquire(size=(20, 30), timing=True, scene="wall", pattern="random50", seed=1)
    run = pimae.reconstruct(run, method="nearest")
    frame, result = run.frame(), run.reconstruction()
    which = {"run": "run.zarr", "result": run.latest_reconstruction()}
    sent = console.layers((20, 30), **which, part="measured", layers="mask,counts")
    np.testing.assert_array_equal(sent["counts"], np.where(frame.mask, frame.counts, np.nan))
    sent = console.layers((2, 3), **which, layers="intensity", box="4,8,8,12", step=4)
    assert sent["intensity"][1, 2] == pytest.approx(result.intensity[8:12, 16:20].mean())
    console.get("layers", 400, **which, box="4,8,80,12")

    region = console.get("region", **which, box="8,12,4,6")
    assert region["means"]["intensity"] == pytest.approx(result.intensity[8:12, 12:18].mean())
    counts = console.get("histogram", **which, box="8,12,4,6")["histogram"]["counts"]
    assert region["photons"] == frame.counts[8:12, 12:18].sum() == sum(counts)
    assert region["area_m2"] == pytest.approx(24 * (2 * run.header.tangent_per_px) ** 2, rel=0.02)
    closer = console.get("histogram", **which, within_m="1.9,2.2")["histogram"]
    range_m = ranges_m(frame.photons, run.calibration())
    assert sum(closer["counts"]) == frame.photons.count[abs(range_m - 2.05) <= 0.15].sum()
    assert np.ptp(closer["edges_m"]) < 0.31
    line = console.get("profile", **which, line="2,3,12,13")
    assert line["intensity"] == pytest.approx(result.intensity[2:13, 3:14].diagonal(), rel=1e-5)
    assert line["distance_px"][-1] == pytest.approx(10 * math.sqrt(2), rel=1e-5)
    points = console.get("points", **which)
    assert np.median(points["y"]) == pytest.approx(2, abs=0.01)
    assert sum(points["measured"]) == pytest.approx(frame.mask.sum(), rel=0.05)
    assert "photons lie within" in console.get("gate", 400, **which, gate="3m:2m")["error"]


def test_counts_are_shown_for_one_dwell_also_where_no_time_is_known(console):
    counts, mask = np.full((4, 4), 12), np.eye(4, dtype=bool)
    np.savez("plain.npz", counts=counts, mask=mask)
    np.savez("uneven.npz", counts=counts, exposure_s=np.diag([1, 2, 3, 4.0]), dwell_s=2)
    for name, diagonal in (("plain", 12), ("uneven", [24, 12, 8, 6])):
        pimae.import_scan(f"{name}.npz", run := f"{name}.zarr")
        sent = console.layers((4, 4), run=run, part="measured", layers="counts")["counts"]
        np.testing.assert_allclose(sent, np.where(mask, diagonal, np.nan), rtol=1e-6)


def test_a_stopped_run_is_previewed_only_where_the_beam_has_been(console):
    with pimae.start(size=64, pattern="raster", scene="wall", realtime=True) as scan:
        console.until(lambda: Path("run.zarr").exists() and pimae.Run("run.zarr").visit_count)
    last_row = scan.wait().visits["row"].max()
    intensity = console.layers((64, 64), run="run.zarr", layers="intensity")["intensity"]
    assert np.isfinite(intensity[: last_row + 1, 0]).all()
    assert np.isnan(intensity[last_row + 7 :]).all()


def test_every_export_downloads_and_leaves_the_folder_alone(console, tmp_path):
    pimae.reconstruct(pimae.acquire(size=16, timing=True, frames=2), method="nearest")
    before, which = set(Path().iterdir()), {"run": "run.zarr", "result": "001-nearest"}
    for suffix in ("npz", "tif", "gif", "csv", "ply", "las", "laz"):
        own = pimae.export("run.zarr", tmp_path / f"export.{suffix}").read_bytes()
        layer = "depth_m" if suffix in ("tif", "gif") else ""
        sent = console.fetch("export", **which, format=suffix, layer=layer, every=1)
        assert (len(sent), sent[:4]) == (len(own), own[:4])
    for layer, suffix, begins in (("second_depth_m", "pdf", b"%PDF"), ("signal", "svg", b"<?xml")):
        sent = console.fetch("export", run="run.zarr", format=suffix, layer=layer)
        assert sent.startswith(begins)
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize("scene", ["window", "fog", "polarisation"])
def test_the_model_over_a_histogram_follows_its_photons(console, scene):
    run = pimae.acquire(size=24, pattern="raster", timing=True, scene=scene, dwell_s=5e-3, seed=2)
    which = {
        "run": "run.zarr",
        "result": pimae.reconstruct(run, method="nearest").details()["name"],
    }
    for within_m in ("", "1.9,5.2"):
        drawn = console.get("histogram", **which, box="4,4,12,12", within_m=within_m)["histogram"]
        counts, model = np.array(drawn["counts"]), np.array(drawn["model"])
        beyond_chance = np.maximum(abs(counts - model) - 3 * np.sqrt(model + 1), 0)
        assert beyond_chance.sum() < 0.03 * counts.sum()
        assert model.sum() == pytest.approx(counts.sum(), rel=0.04)


def test_the_bar_of_a_boxs_range_covers_its_scatter_about_the_truth(console):
    run = pimae.acquire(size=48, pattern="bluenoise75", timing=True, scene="wall", seed=4)
    which = {"run": "run.zarr", "result": pimae.reconstruct(run).details()["name"]}
    truth_m, found = run.truth()["depth_m"], []
    for top, left in 6 * np.argwhere(np.ones((8, 8))):
        range_m, bar_m = console.get("region", **which, box=f"{top},{left},6,6")["range_m"]
        found.append((range_m - truth_m[top : top + 6, left : left + 6].mean(), bar_m))
    errors_m, bars_m = np.transpose(found)
    assert 0.3 < np.std(errors_m) / np.sqrt(np.mean(bars_m**2)) < 1.2


def test_runs_are_listed_as_they_were_scanned_and_found_by_all_that_their_cards_show(console):
    pimae.acquire("a.zarr", size=8, note="Café wall", tags={"lens": "50mm"}, frames=2)
    time.sleep(1)  # a run's time has whole seconds
    pimae.acquire("b.zarr", size=(8, 12), note="wall", timing=True)
    os.utime("a.zarr")
    (pimae.acquire("c.zarr", size=8).path / "visits" / "zarr.json").write_text("{")
    (pimae.acquire("d.zarr", size=8).path / "zarr.json").unlink()
    (pimae.acquire("e.zarr", size=8).path / "visits" / "counts" / "c" / "0").write_bytes(b"?")
    Path("notes").mkdir()

    def found(words):
        return [each["name"][0] for each in console.get("runs", words=words, most=9)]

    assert found("WALL") == ["b", "a"]
    assert found("lens=50 CAFÉ") == found("2 frames café") == ["a"]
    assert found("8x12") == found("8\u00d712 timed") == ["b"]
    assert "b" in found(console.get("run", run="b.zarr")["when"])
    assert "e.zarr is damaged" in console.get("thumbnail", 400, run="e.zarr")["error"]
    assert sorted(found("damaged")) == ["c", "d", "e"]
    assert not any("`" in each.get("fault", "") for each in console.get("runs", most=9))
    assert Image.open(io.BytesIO(console.fetch("thumbnail", run="b.zarr"))).size == (12, 8)

"""The numbers that reach the page are those in the run."""

import io
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import pimae
from pimae.console.layers import block_means, window
from pimae.console.live import LiveSight
from pimae.console.preview import FastModel
from pimae.core.visits import Visits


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


def in_pieces(visits, length):
    starts = np.arange(length, len(visits), length)
    photon_starts = np.cumsum(visits.rows["photon_rows"])[starts - 1]
    return map(Visits, np.split(visits.rows, starts), np.split(visits.photons, photon_starts))


def test_a_live_frame_equals_the_stored_one():
    run = pimae.acquire(size=(20, 30), frames=2, timing=True, dwell_s=1e-3, pattern="random50")
    sight = LiveSight(run, 100, FastModel())  # as on a resume
    rest = list(in_pieces(Visits.join([run.frame_visits(0), run.frame_visits(1)]), 100))[1:]
    for piece in in_pieces(Visits.join(rest), 37):
        sight.add(piece)
    stored, box = run.frame(1), (3, 5, 9, 11)
    counts = np.where(stored.mask, stored.counts, np.nan)
    np.testing.assert_allclose(sight.measured().pictures["counts"], counts, rtol=1e-5)
    live, part = sight.frame(box), stored.cropped(window(box))
    np.testing.assert_array_equal(live.counts, part.counts)
    np.testing.assert_array_equal(live.photons.summed().tick, part.photons.summed().tick)


def test_a_preview_drawn_in_bands_is_as_good_and_stays_behind_the_beam():
    run = pimae.acquire(size=(160, 112), pattern="stratified75", scene="chart", seed=1)
    sight = LiveSight(run, 0, FastModel())
    for piece in in_pieces(run.frame_visits(0), 900):
        sight.add(piece)
        assert sight.update_preview()
        assert np.isnan(sight.result().pictures["intensity"][piece.rows["row"].max() + 7 :]).all()
    assert not sight.update_preview()
    frame, truth = run.frame(), run.truth()["intensity"]
    whole = pimae.fill(frame.counts, frame.mask, quality="fast").intensity
    banded = sight.result().pictures["intensity"]
    assert np.std(banded - truth) < 1.1 * np.std(whole - truth)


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
    assert (
        region["photons"] == frame.counts[8:12, 12:18].sum() == sum(region["histogram"]["counts"])
    )
    assert region["area_m2"] == pytest.approx(24 * (2 * run.header.tangent_per_px) ** 2, rel=0.02)
    line = console.get("profile", **which, start="2,3,1,1", end="12,13,1,1")
    assert line["intensity"] == pytest.approx(result.intensity[2:13, 3:14].diagonal(), rel=1e-5)
    assert line["distance_px"][-1] == pytest.approx(10 * math.sqrt(2), rel=1e-5)
    points = console.get("points", **which)
    assert np.median(points["y"]) == pytest.approx(2, abs=0.01)
    assert sum(points["measured"]) == pytest.approx(frame.mask.sum(), rel=0.05)
    assert "photons lie within" in console.get("gate", 400, **which, gate="20m:30m")["error"]


def test_every_export_downloads_and_leaves_the_folder_alone(console, tmp_path):
    pimae.reconstruct(pimae.acquire(size=16, timing=True, frames=2), method="nearest")
    before = set(Path().iterdir())
    for suffix in ("npz", "tif", "png", "gif", "csv", "ply", "las", "laz"):
        own = pimae.export("run.zarr", tmp_path / f"export.{suffix}").read_bytes()
        sent = console.fetch("export", run="run.zarr", format=suffix)
        assert (len(sent), sent[:4]) == (len(own), own[:4])
    assert set(Path().iterdir()) == before


def test_runs_are_found_by_any_word_and_a_damaged_one_hides_none(console):
    pimae.acquire("a.zarr", size=8, note="Café wall", tags={"lens": "50mm"})
    pimae.acquire("b.zarr", size=(8, 12), note="wall")
    (pimae.acquire("c.zarr", size=8).path / "visits" / "zarr.json").write_text("{")
    Path("notes").mkdir()

    def found(words):
        return {each["name"]: each for each in console.get("runs", words=words, most=9)}

    assert "damaged" in found("")["c.zarr"]["fault"]
    assert found("WALL").keys() == {"a.zarr", "b.zarr"}
    assert found("lens=50 CAFÉ").keys() == {"a.zarr"}
    assert found("8x12").keys() == {"b.zarr"}
    assert Image.open(io.BytesIO(console.fetch("thumbnail", run="b.zarr"))).size == (12, 8)

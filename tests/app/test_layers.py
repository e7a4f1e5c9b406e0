"""Layers, stages and returns, on their way from the pipeline to the store and out again."""

import json
from hashlib import sha256

import numpy as np
import pytest
import tifffile
from made_up_layer import add_to_pipeline
from runs import cut_short
from timed_frames import PERIOD_PS, TICK_PS, timed

import pimae
from pimae.core.units import METRES_PER_PS
from pimae.formats.clouds import read_cloud
from pimae.reconstruction.learning.weights import shipped


def test_a_new_layer_is_stored_drawn_and_exported(monkeypatch):
    with monkeypatch.context() as patch:  # what follows knows the layer only from the run
        add_to_pipeline(patch)
        scan = pimae.acquire(pattern="random50", region=(2, 4, 8, 12), size=16, frames=2, seed=0)
        run = pimae.reconstruct(cut_short(scan, 20), method="nearest")
    run.verify()
    result, delay = run.reconstruction(), run.reconstruction()["delay_s"]
    assert np.isfinite(delay.values).sum() == 8 * 12
    np.testing.assert_allclose(delay.values, -result.intensity / 1000, 1e-6)
    np.testing.assert_allclose(delay.bar, result.intensity_std / 1000, 1e-6)
    assert np.isnan(run.reconstruction(1)["delay_s"].bar).all()  # a frame that was never reached
    assert run.details()["stages"][-1]["settings"] == {"per_count_s": -0.001}

    titles = " ".join(axes.get_title("left") for axes in run.figure().axes)
    assert "Made-up delay" in titles
    assert "Standard deviation of delay" in titles
    (image,) = run.figure("delay_s").axes[0].images
    assert (image.cmap.name, image.colorbar.ax.get_ylabel()) == ("magma", "Delay (ms)")
    np.testing.assert_allclose(image.get_array().filled(np.nan), -result.intensity, 1e-6)

    exported = np.load(pimae.export(run, "all.npz"))
    np.testing.assert_array_equal(exported["delay_s"][0], delay.values)
    picture = tifffile.imread(pimae.export(run, "bar.tif", layer="delay_std_s", frame=0))
    np.testing.assert_array_equal(picture, delay.bar)
    assert run.to_xarray().delay_s.attrs == {"long_name": "delay", "units": "s"}


def test_a_result_records_every_stage(cli):
    calibration = pimae.Calibration(dead_time_s=5e-8, dark_rate_hz=100.0)
    run = pimae.acquire(size=16, frames=2, timing=True, seed=0)
    pimae.reconstruct(run, calibration=calibration, gate=(1, 3), movie=True, quality="fast")
    facts = json.loads(cli("info", run.path, "--json"))["reconstructions"]["001-pimae"]
    stages = {stage["name"]: stage for stage in facts["stages"]}
    assert ", ".join(stages) == (
        "detector corrections, intensity, returns, depth memory, depth layers, dark counts"
    )
    assert stages["detector corrections"]["settings"]["far_m"] == 3
    names = "movie", "pooling", "intensity", "depth"
    hashes = [sha256(shipped(name).read_bytes()).hexdigest() for name in names]
    assert [stages[name]["weights_sha256"] for name in ("intensity", "returns")] == hashes[:2]
    printed = cli("info", run.path, "--stages")
    assert all(text in printed for text in (*stages, "dead_time_s=5e-08", *hashes))


def test_the_table_holds_each_surface_with_its_own_photons():
    frame = timed([(10_000, 150), (14_000, 60)], 5)
    times = frame.photons.tick.repeat(frame.photons.count)
    np.savez("two.npz", counts=frame.counts, times=times, tick_ps=TICK_PS, period_ps=PERIOD_PS)
    run = pimae.reconstruct(pimae.import_scan("two.npz", "two.zarr"), method="nearest")
    result = run.reconstruction()
    near, far = (result.returns.rows[result.returns.rows["rank"] == rank] for rank in (0, 1))
    for rows, time_ps, photons in ((near, 10_000, 150), (far, 14_000, 60)):
        range_m = time_ps * METRES_PER_PS
        assert rows["pixel"].tolist() == list(range(32 * 32))
        assert rows["range_m"] == pytest.approx(range_m, abs=5 * 0.0225 / photons**0.5)
        assert rows["photons"].mean() == pytest.approx(photons, rel=0.03)
        assert rows["reflectivity"].mean() == pytest.approx(photons * range_m**2, rel=0.03)
    assert (result.second_depth_m.ravel() == far["range_m"]).all()
    cloud = read_cloud(pimae.export(run, "two.ply", field_deg=10))
    ranges_m = np.r_[near["range_m"], far["range_m"]]
    assert np.linalg.norm(cloud.xyz, axis=1) == pytest.approx(ranges_m, abs=1e-5)


def test_each_frame_of_a_region_gets_its_own_returns(monkeypatch):
    monkeypatch.setattr("pimae.core.store.pictures._CHUNK_PIXELS", 2 * 16 * 20)  # several blocks
    options = {"size": (16, 20), "region": (2, 4, 8, 12), "frames": 4, "timing": True, "seed": 0}
    scan = pimae.acquire(pattern="random50", **options)
    run = pimae.reconstruct(cut_short(scan, 3 * scan.visit_count // 4), method="nearest")
    for index in range(4):
        result = run.reconstruction(index)
        range_m, photons = (result.returns.picture(c, 0, (16, 20)) for c in ("range_m", "photons"))
        np.testing.assert_array_equal(range_m, result.depth_m)
        assert np.isfinite(range_m).sum() == (8 * 12 if index < 3 else 0)
        assert (np.isfinite(photons) == np.isfinite(range_m)).all()


def test_every_run_that_the_api_returns_can_draw_itself():
    run = pimae.acquire(size=8)
    runs = [
        run,
        pimae.resume(cut_short(run, 2)),
        pimae.start("started.zarr", size=8).wait(),
        pimae.reconstruct(run, method="nearest"),
        pimae.import_scan(pimae.export(run, "run.npz"), "imported.zarr"),
    ]
    assert [type(each) for each in runs] == [pimae.Run] * 5
    assert all(each.figure("counts").axes for each in runs)

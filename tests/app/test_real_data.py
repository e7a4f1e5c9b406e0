"""Public measurements, which the project does not ship."""

import numpy as np
import pytest
import tifffile

import pimae
from pimae.core.units import METRES_PER_PS
from pimae.reconstruction.intensity.classical import biharmonic
from pimae.reconstruction.metrics import silhouette_iou
from pimae.reconstruction.pipeline import Pipeline


def depth_of(path, **options):
    return pimae.reconstruct(pimae.import_scan(path, "run.zarr", **options)).reconstruction()


def test_the_papers_letters_beat_biharmonic(shared):
    scans = np.load(shared / "letters.npz")
    frames = [pimae.Frame(*pair) for pair in zip(scans["counts"], scans["mask"], strict=True)]
    gains = np.array(
        [
            silhouette_iou(result.intensity, truth)
            - silhouette_iou(biharmonic(frame.counts, frame.mask), truth)
            for frame, result, truth in zip(frames, Pipeline()(frames), scans["truth"], strict=True)
        ]
    )
    assert gains[scans["percent"] == 75].mean() > 0.015
    assert gains[scans["percent"] == 90].mean() > 0.08


def test_the_papers_csv_folder_is_one_of_its_scans(shared):
    frame = pimae.import_scan(shared / "paper_csv/A-32-90mask/26", "a.zarr").frame()
    assert any(
        (frame.counts == counts).all() for counts in np.load(shared / "letters.npz")["counts"]
    )


def test_the_ptu_matches_the_vendors_picture(shared):
    counts = (
        pimae.import_scan(shared / "photons/Example_PTU_PicoHarp.ptu", "run.zarr").frame().counts
    )
    assert (
        counts == tifffile.imread(shared / "photons/SymPhoTime_photon_count.tif")
    ).mean() >= 0.999
    tagged = pimae.import_scan(
        shared / "photons/Example_PTU_PicoHarp.ptu", "b.zarr", keep_tags=True
    )
    assert np.array_equal(tagged.frame().counts, counts)


def test_a_real_t2_stream_is_one_point_over_time(shared):
    run = pimae.import_scan(shared / "photons/v30_t2.ptu", "run.zarr")
    assert (run.header.shape, run.header.frames, run.dwell_s) == ((1, 1), 500, 0.01)
    assert run.visits["counts"].sum() == 305_565


def test_the_towers_sky_is_no_surface(shared):
    depth_m = depth_of(shared / "photons/tower.mat", tick_ps=1).depth_m
    assert np.isnan(depth_m[:, :45]).mean() > 0.99
    assert np.isfinite(depth_m[45:115, 85:115]).mean() > 0.9


def test_both_layers_are_found(shared):
    result, reference = (
        depth_of(shared / "photons/two_layer.npz"),
        np.load(shared / "photons/two_layer.npz"),
    )
    ticks = np.stack([result.depth_m, result.second_depth_m]) / (8 * 299_792_458e-12 / 2)
    for known in (reference["ref_front"], reference["ref_back"] + 72):
        assert (np.abs(ticks - known) < 100).any(0)[np.isfinite(known)].mean() > 0.75


def test_a_gate_shows_the_mannequin_behind_the_scatterer(shared):
    run = pimae.import_scan(shared / "photons/two_layer.npz", "run.zarr")
    depth_m = pimae.reconstruct(run, gate="6.9m:8m").reconstruction().depth_m
    known_m = np.load(shared / "photons/two_layer.npz")["ref_back"] * 8 * METRES_PER_PS
    for part in (np.isfinite(known_m), known_m < 7.4):  # with the wall behind it, and alone
        miss_m = (depth_m - known_m)[part]
        assert np.mean(np.abs(miss_m - np.nanmedian(miss_m)) < 0.05) > 0.6


def test_a_post_one_pixel_wide_keeps_its_depth(shared):
    run = pimae.acquire(timing=True, pattern="raster", scene=shared / "field/post.npz", seed=0)
    assert pimae.reconstruct(run).reconstruction().depth_m[16, 16] == pytest.approx(1.5, abs=0.005)

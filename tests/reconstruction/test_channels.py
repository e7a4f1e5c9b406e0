"""Several detectors: one depth from all of them, and a picture for each."""

import numpy as np
import pytest
from clicks import SIGMA_PS, WALL_PS, clicked, imported

import pimae
from pimae.core.calibration import Calibration
from pimae.core.units import METRES_PER_PS
from pimae.reconstruction.depth.receiver import find_receiver
from pimae.reconstruction.pipeline import Pipeline

ROW, COLUMN = np.indices((64, 64))
DISC = np.hypot(ROW - 30, COLUMN - 28) < 17


def counted(first, second, share=1):
    rng = np.random.default_rng(0)
    mask = rng.random(DISC.shape) < share
    apart = rng.poisson(np.broadcast_arrays(first * mask, second * mask)).astype(float)
    return pimae.Frame(apart.sum(0), mask, 1e-3, channel_counts=apart)


@pytest.mark.parametrize("delay_ps", [0, 170, 1200, -9000, 35_000])
def test_delays_are_found_and_make_no_false_surface(delay_ps):
    frame = clicked([(WALL_PS, 64)], channels=((0.6, 0), (0.4, delay_ps)))
    facts = find_receiver([frame], Calibration()).assumptions["channels"][1]
    assert (facts["delay_ps"], facts["delay_from"]) == (pytest.approx(delay_ps, abs=6), "found")
    rows = Pipeline("nearest", pooling=False)([frame])[0].returns.rows
    assert len(rows) <= WALL_PS.size + 3
    main = rows[rows["rank"] == 0]
    miss_ps = main["range_m"] / METRES_PER_PS - WALL_PS.flat[main["pixel"]]
    assert np.sqrt(np.mean(miss_ps**2)) == pytest.approx(SIGMA_PS / 8, rel=0.15)
    assert main["photons"].mean() == pytest.approx(64, rel=0.03)


def test_delays_are_found_from_a_photon_or_two_a_pixel():
    frame = clicked(
        [(30_000, 1.5)], 3, channels=((0.5, 0), (0.5, 2500)), mask=np.ones((40, 40), bool)
    )
    facts = find_receiver([frame], Calibration()).assumptions["channels"][1]
    assert facts["delay_ps"] == pytest.approx(2500, abs=30)


def test_calibrated_time_zeros_stand():
    frame = clicked([(WALL_PS, 60)], channels=((0.5, 500), (0.5, 3000)))
    known = Calibration(time_zero_ps=500, further_channels=[{"time_zero_ps": 3000}])
    assert find_receiver([frame], known).assumptions["channels"][1]["delay_from"] == "stated"
    depth_m = Pipeline("nearest")([frame], known)[0].depth_m
    assert np.mean(depth_m / METRES_PER_PS - WALL_PS) == pytest.approx(0, abs=3)


def test_each_of_four_detectors_has_its_own_dead_time():
    shares = 0.4, 0.3, 0.2, 0.1
    frame = clicked(
        [(WALL_PS, 1600)], 50, pulses=500, channels=[(s, 900 * n) for n, s in enumerate(shares)]
    )
    result = Pipeline("nearest")([frame], Calibration(dead_time_s=45e-9))[0]
    assert [result[f"channel_{n}"].values.mean() / 1650 for n in range(4)] == pytest.approx(
        shares, rel=0.02
    )
    assert np.mean(result.depth_m / METRES_PER_PS - WALL_PS) == pytest.approx(0, abs=4)
    assert result.returns.rows["photons"].mean() == pytest.approx(1600, rel=0.03)


def test_a_dark_channel_does_not_spoil_the_others():
    frame = clicked([(WALL_PS, 60)], channels=((0, 0), (1, 0)))
    assert np.abs(Pipeline("nearest")([frame])[0].depth_m / METRES_PER_PS - WALL_PS).max() < 80


@pytest.mark.parametrize(("light", "share"), [(8, 1), (200, 1), (200, 0.25), (40, 0.1)])
def test_pictures_and_their_ratio_have_honest_bars(light, share):
    truths = light * np.where(DISC, 1.6, 0.5), light * np.where(DISC, 0.3, 0.45 + COLUMN / 400)
    result = Pipeline(thorough=False)([counted(*truths, share)])[0]
    first, second, ratio = (result[name] for name in ("channel_0", "channel_1", "ratio"))
    assert first.values + second.values == pytest.approx(result.intensity, rel=1e-4)
    for layer, truth in zip((first, second, ratio), (*truths, truths[1] / truths[0]), strict=True):
        assert np.median(np.abs(layer.values / truth - 1)) < 0.6 / light**0.5
        assert 0.8 < np.mean(np.abs(layer.values - truth) < 1.645 * layer.bar) < 0.998


def test_a_dim_channel_borrows_the_edges_of_a_bright_one():
    truths = np.where(DISC, 400, 50), np.where(DISC, 2, 10)
    frame, pipeline = counted(*truths, 0.25), Pipeline(thorough=False)
    joint = pipeline([frame])[0]["channel_1"].values
    alone = pipeline([pimae.Frame(frame.channel_counts[1], frame.mask)])[0].intensity
    rim = np.abs(np.hypot(ROW - 30, COLUMN - 28) - 17) < 3
    assert np.abs(joint - truths[1])[rim].mean() < 0.95 * np.abs(alone - truths[1])[rim].mean()


def test_one_clearly_different_pixel_keeps_its_ratio():
    dot = (ROW == 20) & (COLUMN == 20)
    result = Pipeline("nearest")([counted(np.where(dot, 200, 1000), np.where(dot, 1800, 1000))])[0]
    assert result["ratio"].values[dot] == pytest.approx(9, rel=0.2)


def test_from_import_to_export(cli):
    imported(clicked([(WALL_PS, 60)], channels=((0.75, 0), (0.25, 1500))))
    assert "names two channels" in cli("reconstruct", "run.zarr", "--ratio", "1", fails=True)
    assert "channel '2'" in cli("reconstruct", "run.zarr", "--ratio", "2/0", fails=True)
    said = cli("reconstruct", "run.zarr", "--method", "nearest", "--ratio", "0/1")
    assert "channel 1:" in said
    assert "delayed by 1" in said
    cli("export", "run.zarr", "out.npz")
    out = np.load("out.npz")
    assert out["channel_intensity"].shape == out["channel_intensity_std"].shape == (1, 2, 16, 16)
    assert out["channel_intensity"].sum(1) == pytest.approx(out["intensity"], rel=1e-4)
    assert np.median(out["ratio"]) == pytest.approx(3, rel=0.07)

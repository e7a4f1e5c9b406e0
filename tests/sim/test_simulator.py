import numpy as np
import pytest
from PIL import Image

import pimae
from pimae.sim import scenes, solids
from pimae.sim.mirror import Mirror
from pimae.sim.photons import PhotonCounter
from pimae.sim.physics import Physics

FLAWLESS = {"dead_time_s": 0, "afterpulse_probability": 0, "speckle_shape": 0}


def counter(**changes):
    return PhotonCounter(Physics(**FLAWLESS | changes), seed=0)


@pytest.mark.parametrize(
    ("changes", "mean", "fano"),
    [
        ({}, 1000, 1),
        ({"dead_time_s": 1e-5}, 500, 0.25),
        ({"afterpulse_probability": 0.2}, 1200, 1.6 / 1.2),
    ],
)
def test_counting_statistics(changes, mean, fano):
    counts = counter(**changes).counts(np.full(40_000, 1e5), 0.01)
    assert counts.mean() == pytest.approx(mean, rel=0.002)
    assert counts.var() / counts.mean() == pytest.approx(fano, rel=0.03)


def test_speckle_has_the_gamma_contrast():
    assert counter(speckle_shape=4).speckled(np.ones((50_000, 1))).std() == pytest.approx(
        0.5, rel=0.02
    )


def test_the_mirror_lags_exponentially():
    where = Mirror(Physics(mirror_lag_s=1e-3)).follow(
        np.array([1 + 0j]), np.array([2e-3]), np.array([1e-3]), np.array([0, 1])
    )
    assert where[0].real == pytest.approx(1 - np.exp([-2, -3]))


def test_light_falls_off_with_range_squared():
    brightness = scenes.Scene(np.ones((1, 2)), np.array([[1.0, 3.0]])).brightness[0]
    assert brightness[0] / brightness[1] == pytest.approx(9)


def test_a_traced_ball_is_round():
    ball = solids.Piece("ball", "body", np.zeros(3), 0.5 * np.eye(3))
    x, y = scenes.View((41, 41), 0.01).tangents((41, 41))
    seen = solids.render([ball], x, y, 2.0)
    rays = np.stack(np.broadcast_arrays(x, y, 1.0), -1)
    points = (rays / np.linalg.norm(rays, axis=-1, keepdims=True) * seen.range_m[..., None])[
        seen.part == 0
    ]
    assert len(points) > 200
    assert np.linalg.norm(points - [0, 0, 1.4], axis=1) == pytest.approx(0.5 * 1.4 * 0.2)


@pytest.mark.parametrize(
    "scene", ["7", "text:Hi", "digits", "chart", "clutter", "solids", "chair", "corner.png"]
)
def test_counts_follow_the_stored_truth(scene):
    Image.fromarray(np.pad(np.full((10, 10), 255, np.uint8), ((0, 30), (0, 50)))).save("corner.png")
    run = pimae.acquire(
        pattern="raster",
        size=(24, 30),
        scene=scene,
        seed=1,
        simulator=FLAWLESS | {"dark_rate_hz": 0, "mirror_lag_s": 0},
    )
    truth = run.truth()["intensity"]
    assert truth.max() > 2 * truth.min()
    assert ((run.frame().counts - truth) ** 2 / truth).mean() == pytest.approx(1, abs=0.2)
    if scene == "corner.png":
        assert truth[0, 0] > 20 * max(truth[-1, 0], truth[0, -1])


def test_a_dry_run_tells_the_real_time(cli):
    assert "would take 2.78 h" in cli("acquire", "--dwell", "100s")

"""What `reconstruct` assumes, says and checks on timed runs, and ranges past the period."""

import numpy as np
import pytest
from clicks import COLUMN, ROW, WALL_PS, clicked, imported

import pimae
from pimae.core.units import METRES_PER_PS

QUICK = "--method", "nearest", "--no-figure"


def test_the_result_says_what_was_assumed(cli):
    imported(
        clicked([(WALL_PS, 100)], 1500, rearmed=True, recorded_ps=(0, 50_000)), dead_time_ps=45_000
    )
    for said in cli("reconstruct", "run.zarr", *QUICK), cli("info", "run.zarr", "--stages"):
        assert "rearmed (found from the photons), dead for 45 ns (as stated)" in said
        assert "recorded from 0 ns to 50 ns (found from the photons)" in said
        assert "ranges are relative" in said


def test_kept_tags_give_the_dead_time_that_daylight_hides():
    bench = {"dead_time_s": 24e-9, "background_rate_hz": 3e6}
    run = pimae.acquire(
        keep_tags=True, scene="wall", pattern="raster", size=8, dwell_s=1e-3, simulator=bench
    )
    run = pimae.reconstruct(run, method="nearest")
    assert run.details()["assumed"]["channels"][0]["dead_time_s"] == pytest.approx(24e-9, rel=0.02)
    assert run.reconstruction().intensity.mean() == pytest.approx(
        run.truth()["intensity"].mean(), rel=0.02
    )


def test_a_range_is_relative_until_time_zero_is_calibrated():
    imported(clicked([(WALL_PS, 30)]))
    for calibration, quantity in (
        (None, "relative range"),
        (pimae.Calibration(time_zero_ps=0), "range"),
    ):
        run = pimae.reconstruct("run.zarr", method="nearest", calibration=calibration)
        assert run.reconstruction()["depth_m"].display.quantity == quantity


@pytest.mark.parametrize(
    "light",
    [
        {"ambient": 1500},
        {"ambient": 1500, "rearmed": True},
        {"fog": 200},
        {"tail": (0.3, 1000)},
        {"channels": ((0.5, 0), (0.5, 800))},
    ],
)
def test_the_check_passes_where_the_model_holds(cli, light):
    imported(clicked([(WALL_PS, 200)], **light), dead_time_ps=45_000)
    assert "pixels fit:" in cli("reconstruct", "run.zarr", "--check", *QUICK)


@pytest.mark.parametrize(
    ("light", "stated"),
    [
        ({"ambient": 1500, "rearmed": True}, {"detector": "free-running", "dead_time_s": 45e-9}),
        ({"ambient": 1500}, {"detector": "rearmed"}),
        ({}, {"pulse_sigma_ps": 50}),
        ({}, {"pulse_sigma_ps": 300}),
        (
            {"tail": (0.4, 900)},
            {
                "response": [0, 0.14, 0.6, 1, 0.6, 0.14, 0],
                "response_start_ps": -360,
                "response_step_ps": 120,
            },
        ),
    ],
)
def test_the_check_fails_where_what_was_stated_is_wrong(cli, light, stated):
    imported(clicked([(WALL_PS, 200)], **light), dead_time_ps=45_000)
    pimae.Calibration(**stated).save(pimae.Run("run.zarr").path.with_name("wrong.json"))
    said = cli(
        "reconstruct", "run.zarr", "--check", "--calibration", "wrong.json", *QUICK, fails=True
    )
    assert "does not describe the photons" in said
    assert not pimae.Run("run.zarr").details()["histograms"]["fits"]


def test_no_pooling_leaves_unscanned_pixels_empty(cli):
    imported(clicked([(WALL_PS, 40)], mask=ROW % 2 == 0))
    cli("reconstruct", "run.zarr", "--no-pooling", *QUICK)
    assert (np.isfinite(pimae.Run("run.zarr").reconstruction().depth_m) == (ROW % 2 == 0)).all()


class TestTwoRates:
    TRUE_PS = np.select([COLUMN < 5, ROW < 6], [WALL_PS, WALL_PS + 2_345_000], WALL_PS + 1_000_000)

    def scanned(self, *periods_ps):
        for name, period_ps in zip("ab", periods_ps, strict=True):
            imported(
                clicked([(self.TRUE_PS, 40)], period_ps=period_ps, seed=period_ps), f"{name}.zarr"
            )
        pimae.reconstruct("b.zarr", method="nearest")

    def test_they_give_the_absolute_range(self, cli):
        self.scanned(80_000, 82_000)
        said = cli("reconstruct", "a.zarr", "--other-rate", "b.zarr", *QUICK)
        assert "up to 492 m" in said  # 41 of the shorter periods
        depth_m = pimae.Run("a.zarr").reconstruction().depth_m
        assert depth_m == pytest.approx(self.TRUE_PS * METRES_PER_PS, abs=0.02)

    def test_equal_ones_are_refused(self, cli):
        self.scanned(80_000, 80_000)
        said = cli("reconstruct", "a.zarr", "--other-rate", "b.zarr", *QUICK, fails=True)
        assert "use a rate that differs" in said
        assert not pimae.Run("a.zarr").reconstructions()

import json
from pathlib import Path

import numpy as np
import pytest
from rigs import rig_file, write_rig

import pimae
from pimae.calibration.fitting import PoorFit
from pimae.calibration.simulated_operator import SimulatedOperator
from pimae.core.calibration import Calibration
from pimae.core.geometry import Aim, Grid
from pimae.reconstruction.metrics import psnr_db
from pimae.reconstruction.points.run_geometry import run_cloud
from pimae.sim.mirror import Mirror
from pimae.sim.physics import Physics

FLAWS = {
    "dark_rate_hz": 700,
    "dead_time_s": 4e-6,
    "afterpulse_probability": 0.02,
    "mirror_lag_s": 1.5e-3,
    "gain_x": 1.06,
    "gain_y": 0.95,
    "offset_x": 0.02,
    "rotation_deg": -4,
    "skew_deg": 1.5,
    "two_mirrors": True,
    "time_zero_ps": 2345,
    "range_walk_ps_per_mhz": -900,
}


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    path = tmp_path_factory.mktemp("calibration") / "bench.json"
    pimae.calibrate("all", path, simulator=FLAWS)
    return path


def test_hidden_flaws_come_back(measured):
    found = Calibration.load(measured)
    assert found.dark_rate_hz == pytest.approx(700 * 1.02, rel=0.03)
    assert found.ambient_rate_hz == pytest.approx(400, rel=0.1)
    assert found.dead_time_s == pytest.approx(4e-6, rel=0.01)
    assert found.afterpulse_probability == pytest.approx(
        0.02, abs=4 * found.afterpulse_probability_std
    )
    assert found.settling_time_s == pytest.approx(1.5e-3 * np.log(100), rel=0.1)
    assert (found.rotation_deg, found.skew_deg) == pytest.approx((-4, 1.5), abs=0.2)
    assert found.time_zero_ps == pytest.approx(2345, abs=5)
    assert found.range_walk_ps_per_mhz == pytest.approx(
        -900, abs=4 * found.range_walk_std_ps_per_mhz
    )
    assert len(list(measured.parent.glob("*.png"))) == 6


@pytest.mark.parametrize("detector", ["free-running", "rearmed"])
def test_every_channel_is_measured_in_one_go(detector, cli):
    bench = {
        "detector": detector,
        "time_zero_ps": 700,
        "channel_delays_ps": [0, 1900],
        "channel_efficiencies": [0.6, 0.4],
    }
    for kind in ("dark", "deadtime", "timing"):
        found = pimae.calibrate(kind, simulator=bench)
    for channel, zero_ps in enumerate((700, 2600)):
        own = found.of_channel(channel)
        assert (own.detector, own.time_zero_ps) == (detector, pytest.approx(zero_ps, abs=6))
        assert own.dead_time_s == pytest.approx(50e-9, rel=0.02)
        assert own.dark_rate_hz == pytest.approx(100, rel=0.05)
    assert found.response != found.of_channel(1).response
    assert "channel 1" in cli("calibrate", "show").lower()

    run = pimae.acquire(
        timing=True, scene="wall", size=12, pattern="raster", simulator=bench, calibration=found
    )
    result = pimae.reconstruct(run, method="nearest").reconstruction()
    assert np.mean(result.depth_m - run.truth()["depth_m"]) == pytest.approx(0, abs=0.001)
    assert result.returns.most == 1


def test_pixels_land_on_a_true_grid(measured):
    grid, pixels = Grid((64, 64)), np.argwhere(np.ones((64, 64)))
    commands = Aim(grid, 0, 20, Calibration.load(measured)).commands(pixels)
    miss = Mirror(Physics(**FLAWS)).beam(commands @ [1, 1j]) - grid.positions(pixels) @ [1, 1j]
    assert np.sqrt(np.mean(np.abs(miss) ** 2)) < 0.1 * grid.pitch


def test_waits_follow_the_jump():
    aim = Aim(Grid((100, 100)), 1, calibration=Calibration(mirror_lag_s=1e-3))
    assert aim.waits_s(np.array([0, 0.01, 1])) == pytest.approx(1e-3 * np.log([1, 10, 1000]))


def test_calibration_restores_the_picture_and_the_wall(measured):
    def quality(name, **bench):
        run = pimae.reconstruct(
            pimae.acquire(
                f"{name}.zarr", pattern="random50", size=48, scene="chart", seed=0, **bench
            )
        )
        return psnr_db(run.reconstruction().intensity, run.truth()["intensity"])

    ideal = quality(
        "ideal",
        simulator={
            "dark_rate_hz": 0,
            "dead_time_s": 0,
            "afterpulse_probability": 0,
            "mirror_lag_s": 0,
        },
    )
    assert (
        quality("before", simulator=FLAWS) + 3
        < ideal
        < quality("after", simulator=FLAWS, calibration=measured) + 0.5
    )
    assert pimae.Run("after.zarr").header.calibration == json.loads(measured.read_text())

    # Applied later, to a run that was acquired without it.
    raw = pimae.acquire("wall.zarr", timing=True, scene="wall", simulator=FLAWS, seed=0).visits
    cloud = run_cloud(pimae.reconstruct("wall.zarr", calibration=measured))
    assert np.median(cloud.xyz[:, 1]) == pytest.approx(2, abs=0.002)
    assert pimae.Run("wall.zarr").visits.tobytes() == raw.tobytes()


def test_a_stored_measurement_fits_again_and_merges(measured, cli):
    for kind in ("lag", "dark"):
        cli("calibrate", kind, "--from", measured.with_name(f"bench-{kind}.zarr"))
    again, first = Calibration.load(Path("calibration.json")), Calibration.load(measured)
    assert (again.mirror_lag_s, again.dark_rate_hz, again.dead_time_s) == (
        first.mirror_lag_s,
        first.dark_rate_hz,
        None,
    )
    assert "settling time" in cli("calibrate", "show")


@pytest.mark.parametrize(
    ("kind", "mistake", "cause"),
    [
        ("dark", {"transmission": 1}, "lens cap is off"),
        ("deadtime", {"transmission": 1}, "filters were not changed"),
        ("deadtime", {"lamp_rate_hz": 2e4}, "too dim"),
        ("deadtime", {"lamp_rate_hz": 1e11}, "saturated"),
        ("lag", {"laser_on": False}, "target not found"),
        ("geometry", {"laser_on": False}, "target not found"),
        ("timing", {"laser_on": False}, "target not found"),
        ("timing", {"lamp_rate_hz": 3e5}, "saturated"),
    ],
)
def test_a_poor_measurement_is_refused_with_its_cause(kind, mistake, cause, monkeypatch):
    careful = SimulatedOperator.__call__

    def careless(self, setup):
        careful(self, setup)
        vars(self.bench).update(mistake)

    monkeypatch.setattr(SimulatedOperator, "__call__", careless)
    with pytest.raises(PoorFit, match=cause):
        pimae.calibrate(kind, simulator={"period_ps": 4e6} if kind == "timing" else {})
    assert not Path("calibration.json").exists()


def test_through_emulators_with_prompts_and_a_warning_for_other_devices(caplog):
    asked = []
    found = pimae.calibrate(
        "dark", rig=write_rig(rig_file(detector="srs-sr400")), emulate=True, prompt=asked.append
    )
    assert found.dark_rate_hz == pytest.approx(100, rel=0.03)
    assert ["cap on" in asked[0], "cap off" in asked[1]] == [True, True]
    Path("rig.toml").write_text(
        'calibration = "calibration-emulated.json"\n'
        + Path(write_rig(rig_file(), "other.toml")).read_text()
    )
    assert (
        pimae.acquire(rig="rig.toml", emulate=True, size=4).header.calibration["dark_rate_hz"]
        == found.dark_rate_hz
    )
    assert "other devices: SRS SR400" in caplog.text


def test_the_target_is_an_a4_pdf(cli):
    cli("calibrate", "target")
    assert b"/MediaBox [ 0 0 595.2" in Path("target.pdf").read_bytes()


@pytest.mark.parametrize(
    "known",
    [
        {"dark_rate_hz": 37},
        {"dead_time_s": 5e-8, "measured": {"deadtime": {"devices": {"detector": "SRS SR400"}}}},
    ],
    ids=["typed", "measured"],
)
def test_a_dry_run_leaves_a_real_calibration_alone(cli, known):
    Path("calibration.json").write_text(json.dumps(known))
    assert "real bench" in cli("calibrate", "dark", fails=True)
    assert json.loads(Path("calibration.json").read_text()) == known


def test_what_was_saved_during_a_measurement_stays():
    def meanwhile(instruction):
        Path("c.json").write_text('{"mirror_lag_s": 0.001}')

    merged = pimae.calibrate("dark", "c.json", prompt=meanwhile)
    assert merged.mirror_lag_s == 0.001
    assert merged.dark_rate_hz == pytest.approx(100, abs=5)


def test_a_calibration_warns_outside_the_conditions_that_it_was_made_in(cli, caplog):
    rig = write_rig(rig_file("keysight-33500b", "idq-id900", max_angle_deg=5))
    records = {
        "geometry": {"half_span": 0.1, "scanner": {"max_angle_deg": 10}},
        "timing": {"period_ps": 100_000},
    }
    known = pimae.Calibration(measured=records)
    run = pimae.acquire(rig=rig, emulate=True, timing=True, size=6, calibration=known)
    pimae.reconstruct(run, method="nearest")
    for cause in ("another max_angle_deg", "smaller field", "another laser period"):
        assert cause in caplog.text


def test_all_goes_on_past_a_mirror_too_fast_to_measure():
    found = pimae.calibrate("all", simulator={"mirror_lag_s": 1e-5})
    assert list(found.measured) == ["dark", "deadtime", "geometry", "timing", "speckle"]
    assert found.measured["geometry"]["half_span"] == 0.5
    assert found.measured["timing"]["period_ps"] == 65536

import numpy as np
import pytest
from timed_frames import SIGMA_PS, TICK_PS, timed

import pimae
from pimae.core.calibration import Calibration
from pimae.core.units import METRES_PER_PS
from pimae.reconstruction.depth.gates import Gate, parse_gates

FRONT_M, BACK_M = 1.5, 4.5


@pytest.fixture
def layers():
    """A bright veil before a faint wall, as run.zarr."""
    frame = timed([(FRONT_M / METRES_PER_PS, 40), (BACK_M / METRES_PER_PS, 3)], 10, (16, 16))
    times = frame.photons.tick.repeat(frame.photons.count)
    np.savez("scan.npz", counts=frame.counts, times=times, tick_ps=TICK_PS)
    return pimae.import_scan("scan.npz", "run.zarr")


def photons_between(run, near_m, far_m):
    photons = run.frame().photons
    range_m = photons.tick * TICK_PS * METRES_PER_PS
    inside = photons.count * (range_m >= near_m) * (range_m < far_m)
    return np.bincount(photons.pixel, inside, 256).reshape(16, 16)


@pytest.mark.parametrize(
    "given", ["0m:1.5m", " 0 : 150 CM", "0ns:10.00692ns", "0mm:10006.92ps", (0, 1.5), [[0, 1.5]]]
)
def test_a_gate_is_lengths_or_times(given):
    (gate,) = parse_gates(given)
    assert gate.to_json() == pytest.approx([0, 1.5], abs=1e-5)


@pytest.mark.parametrize(
    "given", ["7", "7:8", "7m", "7m:8kg", "1m:1e999m", 7, (1, 2, 3), (1, np.nan)]
)
def test_an_unreadable_gate_is_refused(given):
    with pytest.raises(pimae.InputError, match=r"7m:7\.9m|finite"):
        parse_gates(given)


def test_gates_that_touch_share_the_photons_out():
    photons = timed([], 200, (4, 4)).photons
    calibration = Calibration(time_zero_ps=3000)
    gates = parse_gates(["0ns:10ns", "10ns:47.05ns", "47.05ns:50ns"])
    assert (sum(gate.holds_photons(photons, calibration) for gate in gates) == 1).all()
    assert (
        gates[0].holds_photons(photons, calibration)
        == (photons.tick // 20 - 3 < 10) & (photons.tick >= 60)
    ).all()


def test_each_gate_gives_its_own_depth_and_intensity(layers, cli):
    cli(
        "reconstruct",
        "run.zarr",
        "--method=nearest",
        "--gate=1m:2m",
        "--gate=27ns:33ns",
        "--no-figure",
    )
    stored = pimae.Run("run.zarr").reconstructions()
    assert len(stored) == 2
    for (name, details), surface_m, signal in zip(
        stored.items(), (FRONT_M, BACK_M), (40, 3), strict=True
    ):
        result = pimae.Run("run.zarr").reconstruction(0, name)
        assert details["gate_m"][0] < surface_m < details["gate_m"][1]
        assert (result.intensity == photons_between(layers, *details["gate_m"])).all()
        assert np.abs(result.depth_m - surface_m).mean() < 0.3 * SIGMA_PS * METRES_PER_PS
        assert np.isnan(result.second_depth_m).all()
        assert result.signal.mean() == pytest.approx(signal, rel=0.1)


def test_a_gate_on_background_alone_shows_no_surface(layers):
    result = pimae.reconstruct(layers, method="nearest", gate=(2.5, 3.5)).reconstruction()
    assert np.isnan(result.depth_m).all()


@pytest.mark.parametrize(
    ("gate", "fault"), [("2m:1m", "reversed"), ("20m:30m", "empty"), ("2m:2m", "empty")]
)
def test_a_useless_gate_is_told_where_the_photons_are(layers, gate, fault):
    where = r"stand out at 1\.4\dm:1\.[56]\dm, 4\.4\dm:4\.5\dm"
    with pytest.raises(pimae.InputError, match=f"{fault}.*{where}"):
        pimae.reconstruct(layers, method="nearest", gate=["1m:2m", gate])
    assert not pimae.Run("run.zarr").reconstructions()


def test_a_run_without_timing_cannot_be_gated():
    with pytest.raises(pimae.InputError, match="no photon timing"):
        pimae.reconstruct(pimae.acquire(size=8), method="nearest", gate="1m:2m")


def test_the_figure_shows_all_photons_in_metres_with_the_gates(layers):
    run = pimae.reconstruct(layers, method="nearest", gate=[(1, 2), (4, 5)])
    figure = run.figure()
    (axes,) = [axes for axes in figure.axes if axes.get_xlabel() == "Relative range (m)"]
    histogram, *bands = axes.patches
    counts, edges_m, _ = histogram.get_data()
    assert counts.sum() == run.frame().counts.sum()
    assert edges_m[counts.argmax()] == pytest.approx(FRONT_M, abs=0.04)
    assert len(bands) == 2
    assert axes.get_legend().get_texts()[0].get_text() == f"gate {Gate(4, 5)}"

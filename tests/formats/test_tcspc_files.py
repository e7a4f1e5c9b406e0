from pathlib import Path

import h5py
import numpy as np
import pytest
from imports import histograms, imported
from tcspc_files import raster_events, write_marked_scan, write_photon_hdf5, write_sdt

import pimae

ALL = np.random.default_rng(0).poisson(0.4, (2, 2, 5, 7, 16))  # TCYXH


@pytest.mark.parametrize("zipped", [False, True])
def test_an_sdts_blocks_are_channels(zipped):
    write_sdt("a.sdt", ALL[0], (5, 7), zipped=zipped)
    run = imported("a.sdt")
    assert np.array_equal(histograms(run), ALL[:1])
    assert run.header.timebase.tick_ps == 12_500 / 16
    assert np.array_equal(histograms(imported("a.sdt", channel=1)), ALL[:1, 1:])
    Path("a.sdt").write_bytes(Path("a.sdt").read_bytes()[:-64])
    with pytest.raises(pimae.InputError, match=r"a\.sdt"):
        imported("a.sdt")


def test_a_series_in_an_sdt_names_both_readings():
    write_sdt("a.sdt", ALL[:, 0], (5, 7), steps=2)
    with pytest.raises(pimae.InputError, match=r"--axes TYXH if .* frames, or --axes CYXH"):
        imported("a.sdt")
    assert np.array_equal(histograms(imported("a.sdt", axes="TYXH")), ALL[:, :1])


def test_curves_without_an_image_size_need_one():
    write_sdt("a.sdt", ALL[0, :1], (0, 0))
    with pytest.raises(pimae.InputError, match="--size"):
        imported("a.sdt")
    assert np.array_equal(histograms(imported("a.sdt", size=(5, 7))), ALL[:1, :1])


@pytest.mark.parametrize(
    ("clocks", "options"),
    [
        (["pixel", "line", "frame"], {}),
        (["frame", "pixel"], {"size": (5, 7)}),
        (["pixel"], {"size": (5, 7)}),
        (["line", "frame"], {"size": (5, 7), "dwell_s": 1e-5}),
    ],
)
def test_photon_hdf5_with_named_markers(clocks, options):
    write_marked_scan("a.h5", ALL, clocks)
    run = imported("a.h5", **options)
    assert np.array_equal(histograms(run), ALL.sum(0, keepdims=True))
    assert (run.header.timebase, run.dwell_s) == (pimae.Timebase(16, 1e5), pytest.approx(2e-5))
    assert np.array_equal(histograms(imported("a.h5", keep_frames=True, **options)), ALL)
    if options:
        with pytest.raises(pimae.InputError, match="--size"):
            imported("a.h5")


@pytest.mark.parametrize("numbers", [(65, 66, 68), (12, 10, 11)])
def test_photon_hdf5_with_markers_of_unstated_meaning(numbers):
    more = {
        "photon_data/measurement_specs/detectors_specs/non_photon_id1": numbers,
        "setup/detectors/id": [0, 1],
        "setup/detectors/label": np.array(["green", "red"], "S"),
    }
    ids = dict(zip(("line", "stop", "frame"), numbers, strict=True))
    write_photon_hdf5("a.h5", raster_events(ALL, ids), more)
    run = imported("a.h5", size=(5, 7), keep_frames=True)
    assert np.array_equal(histograms(run), ALL)
    assert [each.name for each in run.header.channels] == ["green", "red"]


def test_photon_hdf5_of_an_array_or_of_one_point():
    cube = ALL[0, 0].reshape(35, 16)
    detector, tick = (index.repeat(cube[cube > 0]) for index in cube.nonzero())
    row, column = np.divmod(np.arange(35), 7)
    more = {"setup/detectors/id": np.arange(35), "setup/detectors/position": np.c_[column, row]}
    write_photon_hdf5("array.h5", np.c_[np.arange(len(tick)), detector, tick], more)
    assert np.array_equal(histograms(imported("array.h5")), ALL[:1, :1])
    write_photon_hdf5("point.h5", raster_events(ALL, {}), {"acquisition_duration": 2.0})
    run = imported("point.h5")
    assert (histograms(run) == ALL.sum((0, 2, 3), keepdims=True)).all()
    assert run.dwell_s == 2
    with h5py.File("point.h5", "a") as file:
        del file["photon_data/nanotimes"]
    assert (histograms(imported("point.h5")) == ALL.sum((0, 2, 3, 4), keepdims=True)).all()

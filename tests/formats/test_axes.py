"""Frames, channels and time bins are told apart by what a file says of its axes."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
import xarray
from imports import histograms, imported
from PIL import Image
from scipy.io import savemat
from scipy.sparse import csc_array

import pimae

RNG = np.random.default_rng(0)
ALL = RNG.poisson(0.5, (3, 2, 5, 7, 12)).astype(np.uint16)  # TCYXH
CUBE, COUNTS = ALL[0, 0], ALL.sum(4, np.uint16)


def arranged(axes):
    """Without H, the sum over time; without T or C, the first."""
    values, held = (ALL, "TCYXH") if "H" in axes else (COUNTS, "TCYX")
    values = values[tuple(slice(None if each in axes else 1) for each in held)]
    order = [held.index(each) for each in axes]
    stored = np.moveaxis(values, order, range(len(axes)))
    return stored.reshape(stored.shape[: len(axes)]), values


def assert_read(run, expected):
    found = histograms(run)
    assert np.array_equal(found if expected.ndim == 5 else found[..., 0], expected)
    assert bool(run.header.timebase) == (expected.ndim == 5)


def labelled(axes, stored):
    names = {"T": "frame", "C": "channel", "Y": "y", "X": "x", "H": "bins"}
    with h5py.File("a.h5", "w") as file:
        file["data"] = stored
        for dimension, letter in zip(file["data"].dims, axes, strict=True):
            dimension.label = names[letter]
    return "a.h5", {}


def with_attribute(axes, stored):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("scan/data", data=stored).attrs["axes"] = np.bytes_(axes)
    return "a.h5", {}


def typed(axes, stored):
    savemat("a.mat", {"data": stored})
    return "a.mat", {"axes": axes.lower()}


def shaped_tiff(axes, stored):
    tifffile.imwrite("a.tif", stored, photometric="minisblack", metadata={"axes": axes})
    return "a.tif", {}


@pytest.mark.parametrize("write", [labelled, with_attribute, typed, shaped_tiff])
@pytest.mark.parametrize("axes", ["XY", "CYX", "YXT", "TCYX", "HYX", "XHCY", "TCYXH"])
def test_any_order_of_axes(write, axes):
    stored, expected = arranged(axes)
    name, options = write(axes, stored)
    assert_read(imported(name, tick_ps=8 if "H" in axes else None, **options), expected)


def test_a_mask_is_turned_with_its_scan():
    mask = RNG.random((5, 7)) < 0.5
    np.savez("a.npz", counts=COUNTS[:, 0].T, mask=mask.T)
    assert np.array_equal(imported("a.npz", axes="XYT").frame(2).counts, COUNTS[2, 0] * mask)


def test_netcdf_gives_the_tick_and_the_unit():
    time = xarray.Variable("time", 0.2 * np.arange(12), {"units": "ns"})
    data = xarray.Dataset({"photons": (("time", "y", "x"), arranged("HYX")[0])}, {"time": time})
    data.to_netcdf("cube.h5", engine="h5netcdf")
    assert_read(run := imported("cube.h5"), ALL[:1, :1])
    assert run.header.timebase.tick_ps == 200
    rates = xarray.Variable(("y", "x"), COUNTS[0, 0] / 4, {"units": "kcps"})
    xarray.Dataset({"apd": rates}).to_netcdf("rates.h5", engine="h5netcdf")
    with pytest.raises(pimae.InputError, match=r"holds kcps.*--dwell"):
        imported("rates.h5")
    assert_read(imported("rates.h5", dwell_s=4e-3), COUNTS[:1, :1])


def test_a_stack_of_one_frame_beside_its_index_table():
    with h5py.File("a.h5", "w") as file:
        file["scan/count_rate_map"], file["scan/hist"] = COUNTS[:1, 0], ALL[:1, 0]
        file["scan/rate_map"] = COUNTS[:1, 0] * 500.0
        file["scan/scan_index_array"] = np.indices((1, 5, 7)).reshape(3, -1).T
    assert_read(imported("a.h5", variable="scan/count_rate_map"), COUNTS[:1, :1])
    assert_read(imported("a.h5", variable="rate_map", dwell_s=2e-3), COUNTS[:1, :1])
    assert_read(imported("a.h5", tick_ps=8), ALL[:1, :1])
    with h5py.File("a.h5", "a") as file:
        del file["scan/hist"]
    with pytest.raises(pimae.InputError, match="--variable"):
        imported("a.h5")


def test_a_narrow_table_is_no_picture():
    np.savez("a.npz", path=np.indices((1, 5, 7)).reshape(3, -1).T, gain=np.ones(3))
    with pytest.raises(pimae.InputError, match=r"a list of pixels or a picture.*--size 35x3"):
        imported("a.npz")
    assert imported("a.npz", size=(35, 3)).header.shape == (35, 3)


@pytest.mark.parametrize("shape", [(12, 12, 32), (12, 20, 64), (4, 5, 100)])
@pytest.mark.parametrize("name", ["a.npz", "a.tif"])
def test_a_cube_without_its_tick_is_no_movie(shape, name):
    cube = np.random.default_rng(0).poisson(0.5, shape).astype(np.uint16)
    np.savez("a.npz", counts=cube)
    tifffile.imwrite("a.tif", cube, photometric="minisblack")
    with pytest.raises(pimae.InputError, match=r"--axes TYX if .* --tick if"):
        imported(name)
    assert_read(imported(name, tick_ps=8), cube[None, None])
    assert_read(imported(name, axes="TYX"), cube[:, None])


def test_other_ways_to_name_frames_and_channels():
    time = xarray.Variable("time", [0, 0.5, 1.1], {"units": "s"})
    data = xarray.Dataset({"photons": (("time", "y", "x"), COUNTS[:, 0])}, {"time": time})
    data.to_netcdf("movie.h5", engine="h5netcdf")
    assert_read(imported("movie.h5"), COUNTS[:, :1])
    with h5py.File("ilastik.h5", "w") as file:
        tags = json.dumps({"axes": [{"key": each, "typeFlags": 2} for each in "txyc"]})
        file.create_dataset("data", data=arranged("TXYC")[0]).attrs["axistags"] = tags
    assert_read(imported("ilastik.h5"), COUNTS)
    np.savez("named.npz", counts=COUNTS[0], channel_names=["s", "p"])
    assert_read(imported("named.npz"), COUNTS[:1])


def test_each_frame_may_have_its_dwell():
    np.savez("a.npz", counts=COUNTS[:, 0], dwell_s=[1e-3, 2e-3, 4e-3])
    run = imported("a.npz")
    assert [run.frame(n).exposure_s.max() for n in range(3)] == [1e-3, 2e-3, 4e-3]


def test_a_second_picture_in_a_tiff_is_no_preview():
    with tifffile.TiffWriter("a.tif") as file:
        file.write(COUNTS[0, 0])
        file.write(COUNTS[0, 1, :, :5])
    with pytest.raises(pimae.InputError, match="several images; choose one with --variable"):
        imported("a.tif")
    assert_read(imported("a.tif", variable="1"), COUNTS[:1, 1:, :, :5])


@pytest.mark.parametrize(("photons", "tick"), [(4, 40), (100, 4200)])
def test_lists_of_arrivals_are_no_histograms(photons, tick):
    savemat("a.mat", {"arrival": RNG.normal(tick, 2, (35, photons)).round()})
    with pytest.raises(pimae.InputError, match="--values times"):
        imported("a.mat", size=(5, 7), tick_ps=8)
    run = imported("a.mat", size=(5, 7), tick_ps=8, values="times")
    assert (run.frame().counts == photons).all()


def test_frames_of_one_line_stay_frames():
    np.savez("a.npz", counts=COUNTS[:, 0, :1])
    assert_read(imported("a.npz"), COUNTS[:, :1, :1])


LIFETIME = (
    'Type="lifetime" Start="0" End="11"/>',
    'Type="lifetime" Unit="ps" Start="0" Step="50" End="550"/>',
)
TIFFS = {
    "OME modulo": ("TCHYX", {"ome": True}, {}),
    "OME, by Z": ("HYX", {"ome": True}, {"axes": "ZYX", "PhysicalSizeZ": 0.2}),
    "OME, by T": (
        "CHYX",
        {"ome": True},
        {"axes": "CTYX", "TimeIncrement": 50, "TimeIncrementUnit": "ps"},
    ),
    "ImageJ, by T": ("HCYX", {"imagej": True}, {"axes": "TCYX", "finterval": 0.05, "tunit": "ns"}),
    "ImageJ, channels": ("CYX", {"imagej": True}, {}),
    "ImageJ, movie": ("TCYX", {"imagej": True}, {"finterval": 0.05}),
    "ImageJ, slices": ("TYX", {"imagej": True}, {"axes": "ZYX"}),
    "samples": ("YXC", {"planarconfig": "contig", "photometric": "minisblack"}, {"axes": "YXS"}),
}


@pytest.mark.parametrize("name", TIFFS)
def test_tiffs_are_read_by_their_own_axes(name):
    axes, options, notes = TIFFS[name]
    stored, expected = arranged(axes)
    tifffile.imwrite("a.tif", stored, metadata={"axes": axes} | notes, **options)
    if "modulo" in name:
        tifffile.tiffcomment("a.tif", tifffile.tiffcomment("a.tif").replace(*LIFETIME))
    if name == "OME, by Z":
        with pytest.raises(pimae.InputError, match=r"--tick if its axis Z.*--axes TYX"):
            imported("a.tif")
        assert_read(imported("a.tif", tick_ps=50, bin_axis=0), expected)
    run = imported("a.tif", tick_ps=50 if name == "OME, by Z" else None)
    assert_read(run, expected)
    assert "H" not in axes or run.header.timebase.tick_ps == 50


def test_ome_names_its_channels_and_keeps_its_images_apart():
    with tifffile.TiffWriter("a.ome.tif") as file:
        for counts in COUNTS[:2]:
            file.write(counts, metadata={"axes": "CYX", "Channel": {"Name": ["s", "p"]}})
    with pytest.raises(pimae.InputError, match="several images; choose one with --variable"):
        imported("a.ome.tif")
    assert_read(run := imported("a.ome.tif", variable="1"), COUNTS[1:2])
    assert [each.name for each in run.header.channels] == ["s", "p"]


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_altered_pictures_are_counts_only_on_the_users_word(name):
    Image.new("RGB", (8, 8), (90, 90, 90 + 9 * name.endswith("png"))).save(name)
    with pytest.raises(pimae.InputError, match="--values counts"):
        imported(name)
    assert imported(name, values="counts").frame().counts == pytest.approx(90, abs=1)


@pytest.mark.parametrize(("photons", "values"), [(1, None), (3, "times")])
@pytest.mark.parametrize("turned", [False, True])
def test_first_photons_are_arrival_times(photons, values, turned):
    times = RNG.integers(4000, 4200, (5, 7, photons)).astype(float)
    times[1, 2] = 0
    table = times.reshape(35, photons, order="F")
    savemat("a.mat", {"arrival": table.T if turned else table})
    if values:
        with pytest.raises(pimae.InputError, match="--values times"):
            imported("a.mat", size=(5, 7), tick_ps=8)
    np.save("a.npy", times.squeeze())
    for run in (
        imported("a.mat", size=(5, 7), tick_ps=8, values=values),
        imported("a.npy", tick_ps=8, values="times"),
    ):
        found = histograms(run)[0, 0]
        assert np.array_equal(found @ np.arange(found.shape[2]), times.sum(2))
        assert np.array_equal(found.sum(2), (times > 0).sum(2))


def cells(items):
    held = np.empty((1, len(items)), object)
    for place, item in enumerate(items):
        held[0, place] = item
    return held


def matlab_73(name, content):
    with h5py.File(name, "w") as file:
        groups = []
        for number, matrix in enumerate(content["spad"].flat):
            groups.append(group := file.create_group(f"#refs#/{number}"))
            group.attrs["MATLAB_sparse"] = matrix.shape[0]
            group.update(data=matrix.data, ir=matrix.indices, jc=matrix.indptr)
        references = np.array([[each.ref] for each in groups], h5py.ref_dtype)
        file.create_dataset("spad", data=references).attrs["MATLAB_class"] = "cell"


@pytest.mark.parametrize("save", [savemat, matlab_73])
@pytest.mark.parametrize("frames", [1, 3])
def test_sparse_matrices_in_a_cell_are_frames(save, frames):
    tables = [csc_array(cube.T.reshape(12, 35).astype(float)) for cube in ALL[:frames, 0]]
    save("a.mat", {"spad": cells(tables), "camera": cells(list(COUNTS[:frames, 0]))})
    assert_read(imported("a.mat", size=(5, 7), tick_ps=26), ALL[:frames, :1])
    with pytest.raises(pimae.InputError, match="12 pixels or 35"):
        imported("a.mat", tick_ps=26)
    if save is savemat:
        assert_read(imported("a.mat", variable="camera"), COUNTS[:frames, :1])


def test_the_users_tick_overrules_the_files_and_both_are_recorded(cli, caplog):
    np.savez("a.npz", cube=CUBE, tick_ps=8, period_ps=1e5)
    cli("import", "a.npz", "--tick", "4ps", "--period", "100ns", "--out", "run.zarr")
    header = pimae.Run("run.zarr").header
    assert (header.timebase.tick_ps, header.overruled) == (4, {"tick_ps": 8})
    assert "states a tick of 8 ps, but --tick 4 ps is used" in caplog.text


@pytest.mark.parametrize(("axes", "cause"), [("YXX", "one letter for each"), ("TCYX", "not fit")])
def test_wrong_axes_are_named(axes, cause):
    np.save(path := Path("a.npy"), CUBE)
    with pytest.raises(pimae.InputError, match=cause):
        imported(path, axes=axes)

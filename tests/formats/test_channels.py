"""Several detectors and several surfaces, from an import to the exports and back."""

from dataclasses import replace

import numpy as np
import pytest
import tifffile

import pimae
from pimae.core.layers import INTENSITY
from pimae.core.reconstruction import Reconstruction
from pimae.core.returns import Returns
from pimae.core.store import RunWriter

RNG = np.random.default_rng(0)
CUBES = RNG.poisson(0.3, (2, 3, 4, 2, 9))  # frame, row, column, channel, bin
APART = np.moveaxis(CUBES.sum(4), 3, 1)
*_, CHANNEL, TICK = (index.repeat(CUBES[CUBES > 0]) for index in CUBES.nonzero())
TIMED = {"counts": APART.sum(1), "times": TICK, "channel": CHANNEL, "tick_ps": 8}
UNTIMED = {"counts": APART.sum(1), "channel_counts": APART}


def imported(arrays, out="run.zarr", **options):
    np.savez("scan.npz", **arrays)
    return pimae.import_scan("scan.npz", out, **options)


def cubes(run):
    found = np.zeros((run.header.frames, 12, len(run.header.channels), 9), int)
    for index, cube in enumerate(found):
        photons = run.frame(index).photons
        np.add.at(cube, (photons.pixel, photons.channel, photons.tick), photons.count)
    return found.reshape(len(found), 3, 4, -1, 9)


@pytest.mark.parametrize("arrays", [TIMED, UNTIMED])
def test_channels_go_in_and_out(arrays):
    run = imported(arrays | {"channel_names": ["parallel", "crossed"], "dead_time_ps": [4e4, 5e4]})
    out = np.load(pimae.export(run, "out.npz"))
    assert np.array_equal(out["channel_counts"], APART)
    again = pimae.import_scan("out.npz", "again.zarr")
    assert [each.name for each in again.header.channels] == ["parallel", "crossed"]
    assert np.array_equal(again.frame(1).channel_counts, APART[1])
    assert [again.calibration().of_channel(n).dead_time_s for n in (0, 1)] == [4e-8, 5e-8]
    one = pimae.import_scan("out.npz", "one.zarr", channel=1)
    assert np.array_equal(one.frame(1).counts, APART[1, 1])
    assert (one.calibration().dead_time_s, len(one.header.channels)) == (5e-8, 1)
    if arrays is TIMED:
        assert np.array_equal(cubes(again), CUBES)
        assert np.array_equal(cubes(one), CUBES[..., 1:, :])


def test_the_user_overrules_the_files_dead_time(cli):
    np.savez("scan.npz", **TIMED, dead_time_ps=[4e4, 5e4])
    cli("import", "scan.npz", "--dead-time", "22ns", "--detector", "rearmed", "--out", "run.zarr")
    second = pimae.Run("run.zarr").calibration().of_channel(1)
    assert (second.dead_time_s, second.detector) == (22e-9, "rearmed")


def test_inputs_keep_their_numbers_as_names():
    run = imported(TIMED | {"channel": 1 + 3 * CHANNEL, "dead_time_ps": 1e4})
    assert [each.name for each in run.header.channels] == ["input 1", "input 4"]
    assert np.array_equal(cubes(run), CUBES)


@pytest.mark.parametrize(
    ("arrays", "options", "cause"),
    [
        (TIMED, {"channel": 2}, r"no channel 2; its channels are: 0 \(\d+ photons\), 1"),
        ({"counts": APART[0, 0]}, {"channel": 1}, "no channel 1"),
        (TIMED, {"detector": "gated"}, "rearmed"),
        (TIMED | {"channel": CHANNEL[1:]}, {}, "entries, but times has"),
        (TIMED | {"channel": CHANNEL - 1}, {}, "one is -1"),
        (TIMED | {"channel_names": ["a"]}, {}, "no name for channel 1"),
        (TIMED | {"dead_time_ps": [1, -1]}, {}, "dead_time_ps must"),
        (UNTIMED | {"channel_counts": APART + 1}, {}, "the sum of"),
    ],
)
def test_bad_channels_are_named(arrays, options, cause):
    with pytest.raises(pimae.InputError, match=cause):
        imported(arrays, **options)


@pytest.mark.parametrize("calibration", [None, {"time_zero_ps": 0.0}])
def test_returns_and_channels_are_stacked(calibration):
    ranges_m = np.full((2, 3, 3, 4), np.nan)  # frame, rank, row, column
    ranges_m[:, 0], ranges_m[1, 1:, 2, 1] = 5, (7, 2)
    results = []
    for own_m, counts in zip(ranges_m, APART, strict=True):
        returns = Returns.of(own_m, own_m / 100, 3)
        channels = [
            replace(INTENSITY, name=f"channel_{n}").of(c, c / 2) for n, c in enumerate(counts)
        ]
        results.append(Reconstruction([*returns.layers((3, 4)), *channels], returns))
    details = {"method": "made", "stages": [], "calibration": calibration}
    with RunWriter.locked(imported(TIMED).path) as writer:
        writer.add_reconstruction(details, [results])
    run = pimae.Run("run.zarr")
    out, labelled = np.load(pimae.export(run, "out.npz")), run.to_xarray()
    for arrays in (out, labelled):
        assert np.array_equal(arrays["returns_m"], np.sort(ranges_m, 1), equal_nan=True)
        assert np.array(arrays["returns_reflectivity"])[1, :, 2, 1].tolist() == [12, 75, 147]
        assert np.array_equal(arrays["channel_intensity_std"], APART / 2)
        assert "channel_0" not in arrays
    assert labelled["returns_m"].dims == ("frame", "return", "y", "x")
    assert labelled["channel_counts"].dims == ("frame", "channel", "y", "x")
    assert out["range_is_relative"] == labelled.attrs["range_is_relative"] == (not calibration)
    assert np.load(pimae.export(run, "first.npz", frame=0))["returns_m"].shape == (1, 1, 3, 4)
    with tifffile.TiffFile(pimae.export(run, "depth.tif")) as file:
        assert ("relative" in file.imagej_metadata.get("Info", "")) == (not calibration)

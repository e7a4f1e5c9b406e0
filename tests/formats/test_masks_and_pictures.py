from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.io import savemat
from scipy.sparse import csc_array

import pimae
from pimae.formats.masks import read_mask
from pimae.formats.pictures import read_counts
from pimae.formats.recording import Wishes
from pimae.formats.scans import read_scan

RNG = np.random.default_rng(0)
MASK, COUNTS = RNG.random((8, 10)) < 0.3, RNG.poisson(200, (8, 10))
SPELLINGS = {
    "bool": MASK,
    "1": MASK.astype(np.uint8),
    "255": MASK * np.uint8(255),
    "nan": np.where(MASK, 1, np.nan).astype(np.float32),
}
WRITERS = {
    "m.npy": np.save,
    "m.npz": lambda name, values: np.savez(name, counts=COUNTS, mask=values),
    "m.mat": lambda name, values: savemat(name, {"chosen": values}),
    "m.tif": tifffile.imwrite,
    "m.csv": lambda name, values: np.savetxt(name, values, "%s", ","),
    "list.dat": lambda name, values: Path(name).write_text(
        "row column scan\n" + "".join(f"{r} {c} {values[r, c]}\n" for r, c in np.ndindex(8, 10))
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("name", WRITERS)
def test_a_mask_means_the_same_in_every_format(name, spelling):
    WRITERS[name](name, SPELLINGS[spelling])
    assert np.array_equal(read_mask(Path(name), (8, 10)), MASK)
    if name == "m.npz":
        assert np.array_equal(read_scan(Path(name), Wishes()).frames[0].mask, MASK)


@pytest.mark.parametrize("listing", [np.argwhere, np.nonzero])
def test_an_array_may_list_pixels(listing):
    np.save("m.npy", listing(MASK))
    assert np.array_equal(read_mask(Path("m.npy"), None), np.pad(MASK, ((0, 24), (0, 22))))


@pytest.mark.parametrize(
    ("name", "words", "cause"),
    [("ok", "01", "name it scan"), ("scan", "-x", "1 or 0"), ("scan", "12", "1 and 0")],
)
def test_an_unclear_column_is_never_ignored(name, words, cause):
    lines = (f"{r},{c},{words[int(MASK[r, c])]}\n" for r, c in np.ndindex(8, 10))
    Path("m.csv").write_text(f"row,column,{name}\n{''.join(lines)}")
    with pytest.raises(pimae.InputError, match=cause):
        read_mask(Path("m.csv"), (8, 10))


def test_nan_is_unscanned_in_arrays_and_cubes():
    np.save("a.npy", np.where(MASK, COUNTS, np.nan))
    np.save("cube.npy", cube := np.where(MASK[..., None], np.ones(20), np.nan))
    assert np.array_equal(read_scan(Path("a.npy"), Wishes()).frames[0].mask, MASK)
    assert np.array_equal(
        read_scan(Path("cube.npy"), Wishes(tick_ps=8)).frames[0].counts, 20 * MASK
    )
    cube[..., 0] = 1
    np.save("cube.npy", cube)
    with pytest.raises(pimae.InputError, match="nan in part"):
        read_scan(Path("cube.npy"), Wishes(tick_ps=8))


@pytest.mark.parametrize("largest", [1, 15, 100, 255, 256, 1023, 4095, 65_534, 65_535])
@pytest.mark.parametrize("plain", [False, True])
def test_a_pgm_keeps_its_own_scale(largest, plain):
    values = RNG.integers(0, largest + 1, (8, 10))
    stored = values.astype(">u2" if largest > 255 else "u1").tobytes()
    body = " ".join(map(str, values.flat)).encode() if plain else stored
    Path("a.pgm").write_bytes(f"P{2 if plain else 5}\n# made up\n10 8\n{largest}\n".encode() + body)
    assert np.array_equal(read_counts(Path("a.pgm"))[0], values)


def test_imagejs_signed_shift_is_undone():
    notes = {"cf": 0, "c0": -32768.0, "c1": 1.0}
    tifffile.imwrite("a.tif", (COUNTS + 32768).astype("u2"), imagej=True, metadata=notes)
    assert np.array_equal(read_counts(Path("a.tif"))[0], COUNTS)


def test_a_png_keeps_its_depth_and_its_holes():
    Image.fromarray((COUNTS * 99).astype("u2")).save("deep.png")
    assert np.array_equal(read_counts(Path("deep.png"))[0], COUNTS * 99)
    Image.fromarray(np.dstack([COUNTS, MASK * 255]).astype("u1")).save("holes.png")
    assert np.array_equal(np.isfinite(read_counts(Path("holes.png"))[0]), MASK)


def matlab_73(name, content):
    with h5py.File(name, "w") as file:
        group, matrix = file.create_group("spad"), content["spad"]
        group.attrs["MATLAB_sparse"] = matrix.shape[0]
        group.update(data=matrix.data, ir=matrix.indices, jc=matrix.indptr)


@pytest.mark.parametrize("save", [savemat, matlab_73])
def test_a_sparse_cube_has_its_pixels_in_column_order(save, cli):
    shape, pixel = (300, 200), np.arange(60_000)
    row, column = np.unravel_index(pixel, shape, "F")
    spad = csc_array((np.full(60_000, 3.0), (pixel, 1000 * column + row)), (60_000, 10**6))
    save("cube.mat", {"spad": spad, "depth": np.ones((4, 4))})  # 480 GB, if it were dense
    photons = read_scan(Path("cube.mat"), Wishes(tick_ps=80, shape=shape)).frames[0].photons
    assert np.array_equal(photons.tick, 1000 * (photons.pixel % 200) + photons.pixel // 200)
    assert photons.count.sum() == 180_000
    assert "60,000 pixels" in cli("import", "cube.mat", "--out", "a", "--size", "9", fails=True)


def test_a_drawing_that_shows_high_values_as_black_is_no_mask():
    mask = np.eye(8, dtype=bool)
    tifffile.imwrite("array.tif", mask)  # which tifffile saves in that way
    assert np.array_equal(read_mask(Path("array.tif"), None), mask)
    tifffile.imwrite("drawn.tif", mask, photometric="miniswhite", metadata=None)
    with pytest.raises(pimae.InputError, match="either black or white"):
        read_mask(Path("drawn.tif"), None)

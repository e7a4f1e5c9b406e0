from pathlib import Path

import h5py
import numpy as np
import ptufile
import pytest
import tifffile
from PIL import Image
from scipy.io import savemat

import pimae
from pimae.formats import arrays
from pimae.formats.pictures import read_counts
from pimae.formats.text_tables import read_table

CUBE = np.random.default_rng(0).poisson(0.1, (5, 7, 40)).astype(np.uint16)
CUBE[2, 3] = 0
TAGS = [np.arange(40).repeat(histogram) for histogram in CUBE.reshape(-1, 40)]


def matlab_73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        cells = np.empty(35, h5py.ref_dtype)
        for index, tags in enumerate(TAGS):
            cell = file.create_dataset(
                f"#refs#/{index}", data=tags[None].astype(float) if len(tags) else [0, 0]
            )
            if not len(tags):
                cell.attrs["MATLAB_empty"] = 1
            cells[index] = cell.ref
        file.create_dataset("tags", data=cells.reshape(5, 7).T, dtype=h5py.ref_dtype).attrs[
            "MATLAB_class"
        ] = "cell"
    with Path(path).open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def hdf5(path):
    with h5py.File(path, "w") as file:
        file["scan/histograms"] = CUBE


WRITERS = {
    "tags.npz": lambda path: np.savez(path, counts=CUBE.sum(2), times=np.concatenate(TAGS)),
    "cube.npy": lambda path: np.save(path, CUBE),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(CUBE)),
    "cube.npz": lambda path: np.savez_compressed(path, hist=CUBE, note=np.arange(3)),
    "cube.h5": hdf5,
    "cube.mat": lambda path: savemat(path, {"hist": CUBE}),
    "cells.mat": lambda path: savemat(path, {"tags": np.array(TAGS, object).reshape(5, 7), "n": 3}),
    "cells73.mat": matlab_73,
    "scan.ptu": lambda path: ptufile.imwrite(path, CUBE, 40 * 8e-12, 8e-12),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_timed_format_gives_the_same_photons(name, monkeypatch):
    monkeypatch.setattr(arrays, "_SLAB_VALUES", 300)
    WRITERS[name](name)
    run = pimae.import_scan(name, "run.zarr", tick_ps=None if name.endswith("ptu") else 8)
    photons, cube = run.frame().photons, np.zeros((35, 40))
    cube[photons.pixel, photons.tick] = photons.count
    assert (cube.reshape(CUBE.shape) == CUBE).all()
    assert (run.frame().counts == CUBE.sum(2)).all()
    assert photons.timebase.tick_ps == pytest.approx(8)
    assert not run.header.overruled


@pytest.mark.parametrize("name", WRITERS)
def test_a_truncated_file_gets_one_message(name, cli):
    WRITERS[name](name)
    Path(name).write_bytes(Path(name).read_bytes()[: Path(name).stat().st_size * 3 // 4])
    assert name in cli("import", name, "--out", "run.zarr", "--tick", "8ps", fails=True)
    assert [path.name for path in Path().iterdir()] == [name]


ONES = np.ones((4, 4), int)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"counts": -ONES}, "row 0, column 0 is -1"),
        ({"counts": ONES * 0.5}, "whole numbers"),
        ({"counts": ONES * np.nan}, "is nan"),
        ({"counts": ONES, "mask": np.ones((4, 5))}, "mask's shape"),
        ({"counts": ONES, "mask": ONES * 7}, "1 and 0"),
        ({"counts": ONES, "mask": ONES * 0}, "no scanned pixel"),
        ({"counts": np.ones(4)}, r"\(H,W\)"),
        ({"counts": np.array([[None]])}, "not an array of numbers"),
        ({"a": CUBE, "b": CUBE}, r"--variable.*a \(5x7x40 uint16\), b"),
        ({"counts": ONES, "times": np.arange(16)}, r"--tick.*times \(16 int64\)"),
        ({"counts": ONES, "times": np.arange(15), "tick_ps": 8}, "15 photons.*16"),
        ({"counts": ONES, "times": -np.arange(16), "tick_ps": 8}, "time tags"),
        ({"hist": CUBE.T, "tick_ps": 8}, "--bin-axis"),
        ({"hist": np.ones((20, 16, 16)), "tick_ps": 8}, "--bin-axis 0 if time comes first"),
        ({"hist": CUBE}, "--tick if it holds histograms.*--axes TYX"),
        ({"counts": CUBE}, "--axes TYX if frames come first, or --tick"),
        ({"counts": np.ones((8, 8, 2))}, "YXT or YXC"),
        ({"counts": np.ones((2, 3, 8, 8))}, "--axes with a letter for each axis"),
        ({"first": 4000 + CUBE[..., :3], "tick_ps": 8}, "--values times.*--values counts"),
    ],
)
def test_bad_arrays_are_named(content, cause):
    np.savez("scan.npz", **content)
    with pytest.raises(pimae.InputError, match=cause):
        pimae.import_scan("scan.npz", "run.zarr")
    assert len(list(Path().iterdir())) == 1


def test_import_and_export_round_trip(cli):
    rng = np.random.default_rng(0)
    counts, mask = rng.poisson(70_000, (3, 9, 13)), rng.random((3, 9, 13)) < 0.4
    mask[1] = False
    np.savez("scan.npz", counts=counts, mask=mask)
    cli("import", "scan.npz", "--out", "run.zarr")
    cli("reconstruct", "run.zarr", "--method", "nearest")
    for name in ("out.npz", "out.tif", "out.png", "out.csv"):
        cli("export", "run.zarr", name)
    out = np.load("out.npz")
    assert (out["counts"] == counts * mask).all()
    assert (out["mask"] == mask).all()
    assert (out["intensity"][mask] == counts[mask]).all()
    assert np.isnan(out["intensity"][1]).all()
    assert np.array_equal(tifffile.imread("out.tif"), out["intensity"], equal_nan=True)
    cli("export", "run.zarr", "counts.tif", "--layer", "counts")
    assert (pimae.import_scan("counts.tif", "again.zarr").frame(2).mask == mask[2]).all()
    assert np.asarray(Image.open("out.png")).shape == (9, 13)
    assert (np.genfromtxt("out.csv", delimiter=",", names=True)["counts"] == counts[mask]).all()


@pytest.mark.parametrize(
    "text",
    [
        "y,x,counts\n-0.5, 0.25, 3\n0.5, 0.25, 1200\n",
        "\ufeffScan of A\r\n\r\nY;X;Counts (n)\r\n-0,5;0,25;3\r\n;;\r\n0,5;0,25;1200\r\n",
        '"y","x","counts",\n"-0.5","0.25","3",\n"0.5","0.25","1,200",\n',
        "note,y,x,counts\nok,-0.5,0.25,3\nsee log,0.5,0.25,1200\n",
        "# y x counts\n-0,5  0,25  3\n 5e-1 0,25 1200",
        "\ty\tx\tcounts\n\t-.5\t.25\t3\n\t.5\t.25\t1200.0\n",
    ],
)
def test_tables_as_people_save_them(text):
    Path("t.csv").write_text(text, encoding="utf-8", newline="")
    table = read_table(Path("t.csv"))
    assert (table.headers[-1], table.values.tolist()) == (
        ["y", "x", "counts"],
        [[-0.5, 0.25, 3], [0.5, 0.25, 1200]],
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a;b\n1;1,200\n", "decimal comma or a thousands"),
        ("a,b\n1,2\n3,\n", "line 3"),
        ("n/a,1\n2,3\n4,5\n", "line 1"),
        ("a,b\n", "no table"),
    ],
)
def test_unclear_tables_are_named(text, cause):
    Path("t.csv").write_text(text)
    with pytest.raises(pimae.InputError, match=cause):
        read_table(Path("t.csv"))


def test_the_papers_layouts_come_out_upright():
    Path("pixels").mkdir()
    Path("pixels/0-2-1-90-1.csv").write_text("y,x,counts\n0.1, -0.5, 7\n")
    frame = pimae.import_scan("pixels", "a.zarr", size=(3, 5)).frame()
    assert (frame.counts[0, 0], frame.mask.sum(), frame.mask.shape) == (7, 1, (3, 5))
    rows = [
        f"{-0.5 + 0.021875 * j:.3f}, {0.021875 * i:.3f}, {10 * i + j}"
        for i in range(4)
        for j in range(3)
    ]
    Path("ALL.csv").write_text("\n".join(["y,x,counts", *rows[::-1]]))
    assert pimae.import_scan("ALL.csv", "b.zarr").frame().counts.tolist() == [
        [2, 12, 22, 32],
        [1, 11, 21, 31],
        [0, 10, 20, 30],
    ]


STACK = np.arange(6 * 32 * 32, dtype=np.uint16).reshape(6, 32, 32)


def append_frames(name):
    for frame in STACK:
        tifffile.imwrite(name, frame, append=True)


STACK_WRITERS = {
    "imagej": lambda name: tifffile.imwrite(name, STACK, imagej=True),
    "imagej, one page": lambda name: tifffile.imwrite(name, STACK, imagej=True, truncate=True),
    "ome": lambda name: tifffile.imwrite(name, STACK, ome=True, metadata={"axes": "TYX"}),
    "bare": lambda name: tifffile.imwrite(name, STACK, metadata=None, bigtiff=True),
    "appended": append_frames,
}


@pytest.mark.parametrize("writer", STACK_WRITERS)
def test_a_tiff_stack_is_read_whole_or_not_at_all(writer):
    STACK_WRITERS[writer](path := Path("stack.tif"))
    assert np.array_equal(read_counts(path), STACK)
    whole = path.read_bytes()
    for size in range(100, len(whole) - 500, 397):
        path.write_bytes(whole[:size])
        with pytest.raises(pimae.InputError, match="stack"):
            read_counts(path)


def test_tiff_pages_keep_their_order_beside_a_thumbnail():
    with tifffile.TiffWriter("stack.tif") as file:
        file.write(STACK[0, :4, :4], metadata=None)
        file.write(np.zeros((64, 64), np.uint8), metadata=None)
        for number, frame in enumerate(STACK):
            file.write(frame, compression="lzw" if number % 2 else None, metadata=None)
    assert np.array_equal(read_counts(Path("stack.tif")), STACK)
    tifffile.imwrite("two.tif", STACK.reshape(3, 2, 32, 32), imagej=True, metadata={"axes": "TCYX"})
    with pytest.raises(pimae.InputError, match="one channel"):
        read_counts(Path("two.tif"))


def test_a_matrix_with_pandas_index_and_names():
    Path("m.csv").write_text(",0,1,2,3\n0,5,6,7,8\n1,9,nan,7,6\n")
    frame = pimae.import_scan("m.csv", "run.zarr").frame()
    assert (frame.counts.tolist(), frame.mask.sum()) == ([[5, 6, 7, 8], [9, 0, 7, 6]], 7)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("5,6,7,8\n,,,\n5,6,7,8\n", "empty cells"),
        ("5,,6,,7,,8\n5,,6,,7,,8\n", "empty cells"),
        ("5,6,7\n5,6,7,8\n5,6,7,8\n", "line 1"),
        ("3,1,20,10\n" * 64, "list of pixels or a picture"),
    ],
)
def test_a_matrix_never_changes_its_shape(text, cause):
    Path("m.csv").write_text(text)
    with pytest.raises(pimae.InputError, match=cause):
        pimae.import_scan("m.csv", "run.zarr")


def test_a_sparse_list_of_pixels_takes_its_size():
    Path("t.csv").write_text("x,y,counts\n0,0,5\n3,4,7\n6,4,nan\n")
    frame = pimae.import_scan("t.csv", "run.zarr", size=(6, 8)).frame()
    assert (frame.counts[5, 0], frame.counts[1, 3], frame.mask.sum()) == (5, 7, 2)


def test_hdf5_scans_keep_their_own_mask_and_tick():
    with h5py.File("two.h5", "w") as file:
        file.attrs["tick_ps"] = 1
        for name, tick_ps, mask in (("a", 4, CUBE[..., 0] < 1), ("b", 64, CUBE[..., 0] < 9)):
            file[f"{name}/cube"], file[f"{name}/mask"] = CUBE, mask
            file[f"{name}/cube"].attrs["tick_ps"] = tick_ps
    run = pimae.import_scan("two.h5", "run.zarr", variable="a/cube")
    assert run.header.timebase.tick_ps == 4
    assert (run.frame().mask == (CUBE[..., 0] < 1)).all()


def test_a_bin_axis_makes_counts_a_cube():
    np.savez("scan.npz", counts=CUBE)
    with pytest.raises(pimae.InputError, match="--tick"):
        pimae.import_scan("scan.npz", "run.zarr", bin_axis=2)


def test_timing_survives_an_npz():
    run = pimae.acquire(size=8, timing=True, dwell_s=1e-3)
    again = pimae.import_scan(pimae.export(run, "scan.npz"), "again.zarr")
    assert again.header.timebase.period_ps == run.header.timebase.period_ps
    assert again.frame().dwell_s == 1e-3


def test_a_saved_pattern_is_not_misread_as_a_mask(cli):
    cli("pattern", "bluenoise90", "--size", "16x24", "--out", "p.png", "--out", "p.csv")
    assert "is a figure" in cli("acquire", "--mask", "p.png", fails=True)
    assert "--size" in cli("acquire", "--mask", "p.csv", fails=True)


@pytest.mark.parametrize(
    ("stored", "read"), [(np.full((4, 4), 0.5), 0.5), ([1, 2], None), ("1", None)]
)
def test_a_stored_dwell_never_blocks_an_import(stored, read):
    np.savez("scan.npz", counts=ONES, dwell_s=stored)
    assert pimae.import_scan("scan.npz", "run.zarr").frame().dwell_s == read

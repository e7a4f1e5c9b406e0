from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pimae
from pimae.formats.recording import Wishes
from pimae.formats.text_scans import read_text_scan

CLEAN = np.random.default_rng(0).poisson(200, (6, 9))
PIXELS = [(row, column, CLEAN[row, column]) for row, column in np.ndindex(CLEAN.shape)]


def matrix(head=None, side=None, separator=",", values=CLEAN):
    rows = [[side(n), *row] if side else row for n, row in enumerate(values)]
    return "".join(f"{separator.join(map(str, row))}\n" for row in [head] * bool(head) + rows)


def read(text, encoding="utf-8", **wishes):
    Path("scan.dat").write_text(text, encoding=encoding)
    return read_text_scan(Path("scan.dat"), Wishes(**wishes)).frames


def series(pattern, start=1):
    return [pattern.format(n + start) for n in range(9)]


MATRICES = {
    "R, write.csv": matrix(['""', *series('"V{}"')], lambda n: f'"{n + 1}"'),
    "R, write.table": matrix(series('"V{}"'), lambda n: f'"{n + 1}"', " "),
    "R, no row names": matrix(series('"V{}"')),
    "R, numbers as names": matrix(series('"{}"'), lambda n: f'"{n + 1}"', " "),
    "Fiji": matrix([" ", *series("X{}", 0)], lambda n: n + 1),
    "Fiji, labelled rows": matrix([" ", *series("X{}", 0)], lambda n: f"Y{n}", "\t"),
    "MATLAB, writetable": matrix(series("Var{}")),
    "MATLAB, named rows": matrix(["Row", *series("img_{}")], lambda n: n + 1),
    "MATLAB, axes": matrix(["NaN", *series("0.{}")], lambda n: -n / 3),
    "MATLAB, a zero corner": matrix([0, *series("{}00", 5)], lambda n: 7 * n),
    "Excel, letters": matrix(["", *"ABCDEFGHI"], lambda n: n + 1, ";"),
    "Excel, a named corner": matrix(["y\\x", *series("0,{}")], lambda n: 10 * n, ";"),
    "units": matrix(["y (µm)", *series("{} µm")], lambda n: n / 2),
    "pandas, floats": matrix(["", *series("{}.5e-06")], lambda n: n / 2, values=CLEAN * 1.0),
    "numbered columns": matrix(series("{}")),
    "numbered rows": matrix(side=lambda n: n),
    "rounded positions": matrix([round(n * 100 / 3) for n in range(9)]),
    "positions of rows": matrix(side=lambda n: round(n / 3, 2)),
    "a long heading": "# gain 1 2\n" * 300 + matrix(separator="\t"),
    "percent comments": "% scan 3 of 4\n" + matrix(separator=" "),
    "an empty line after each": matrix().replace("\n", "\n\n"),
}


@pytest.mark.parametrize("name", MATRICES)
@pytest.mark.parametrize("size", [None, CLEAN.shape])
def test_labels_are_never_data(name, size):
    if not size and name in ("numbered columns", "numbered rows", "rounded positions"):
        with pytest.raises(pimae.InputError, match=r"--size 6x9 if it holds labels, or --size"):
            read(MATRICES[name])
    else:
        (frame,) = read(MATRICES[name], shape=size)
        assert np.array_equal(frame.counts, CLEAN)


def test_a_size_says_that_a_rising_row_is_data():
    assert read(MATRICES["numbered columns"], shape=(7, 9))[0].counts[0].tolist() == [*range(1, 10)]


@given(st.integers(0, 10**6), st.sampled_from([0.3, 2, 50]), st.integers(0, 3))
def test_counts_and_ramps_are_never_labels(seed, mean, slope):
    ramp = slope * np.arange(54).reshape(6, 9)
    for values in (
        ramp,
        np.round(ramp * 100 / 3),
        np.random.default_rng(seed).poisson(mean + ramp),
    ):
        assert np.array_equal(read(matrix(values=values))[0].counts, values)


@pytest.mark.parametrize("between", ["\n", "# frame 1\n", "Frame 2\n", "\nval(:,:,2) =\n\n", ""])
@pytest.mark.parametrize("name", ["Fiji", "positions of rows", "percent comments"])
def test_several_frames_in_one_matrix(between, name):
    frames = read(between.join([MATRICES[name]] * 3), shape=None if between else (6, 9))
    assert np.array_equal([frame.counts for frame in frames], [CLEAN] * 3)


def test_one_empty_line_in_the_middle_names_both_readings():
    text = matrix() + "\n" + matrix()
    with pytest.raises(pimae.InputError, match="height 12 for one picture, or 6 for frames"):
        read(text)
    assert [len(read(text, shape=(rows, 9))) for rows in (12, 6)] == [1, 2]
    assert len(read(matrix() + "Frame 2\n" + matrix())) == 2


def test_unequal_parts_name_both_readings():
    text = (matrix() + "\n") * 2 + matrix(values=CLEAN[:4])
    with pytest.raises(pimae.InputError, match=r"one picture or several frames.*--size"):
        read(text)
    assert read(text, shape=(16, 9))[0].mask.all()
    assert read(matrix().replace("\n", "\n\n", 1))[0].counts.shape == CLEAN.shape


def test_a_named_column_without_numbers_is_not_lost():
    with pytest.raises(pimae.InputError, match="empty cells"):
        read(matrix(series("V{}"), values=[[*row[:-1], ""] for row in CLEAN]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252", "cp850", "gbk"])
@pytest.mark.parametrize(
    "header",
    [
        "X_mm,Y_mm,Counts",
        "x (°),y (°),counts [1]",
        "x/°,y/°,photons",
        '"x..mm.","y..mm.","cts"',
        "#x position (m),y position (m),counts APD1",
    ],
)
def test_lists_with_units_in_any_encoding(header, encoding):
    lines = [f"{column / 4},{-row / 4},{count}" for row, column, count in PIXELS]
    assert np.array_equal(read("\n".join([header, *lines]), encoding)[0].counts, CLEAN)


@pytest.mark.parametrize("first", [0, 1])
def test_a_list_by_row_and_column_has_row_zero_on_top(first):
    lines = [f"{column + first} {row + first} {count}" for row, column, count in PIXELS]
    assert np.array_equal(read("\n".join(["col row counts (n)", *lines]))[0].counts, CLEAN)


@pytest.mark.parametrize("names", ["row,column,counts", "col,row,counts", "x,y,counts"])
@pytest.mark.parametrize(("units", "remark"), [(["-,-,-"], ""), ([], ",checked")])
def test_a_list_may_have_a_row_of_units_or_a_column_of_remarks(names, units, remark):
    lines = [",".join(map(str, pixel)) for pixel in PIXELS]
    clean = read("\n".join([names, *lines]))[0].counts
    text = "\n".join([names + remark, *units, *(line + remark for line in lines)])
    assert np.array_equal(read(text)[0].counts, clean)


def test_imagejs_list_has_y_downwards():
    lines = [f"{column},{row},{count}" for row, column, count in PIXELS]
    assert np.array_equal(read("\n".join(["X,Y,Value", *lines]))[0].counts, CLEAN)


def test_frames_and_flags_in_a_list():
    lines = [f"{n},{r},{c},{count},{c > n}" for n in (0, 1) for r, c, count in PIXELS]
    frames = read("\n".join(["frame,row,column,counts,scanned", *lines]))
    assert [frame.counts.sum() for frame in frames] == [CLEAN[:, 1:].sum(), CLEAN[:, 2:].sum()]


def test_an_exported_table_comes_back():
    run = pimae.acquire(size=8, frames=2, pattern="random75")
    again = pimae.import_scan(pimae.export(run, "visits.csv"), "again.zarr", size=8)
    assert np.array_equal(again.frame(1).counts, run.frame(1).counts)
    assert np.array_equal(again.frame(1).exposure_s, run.frame(1).exposure_s)


def test_rates_become_counts_with_a_dwell():
    text = "#Data:\n#counts/s:\n" + matrix(separator="\t", values=CLEAN * 50)
    with pytest.raises(pimae.InputError, match=r"--dwell to turn them.*--values counts"):
        read(text)
    assert np.array_equal(read(text, values="counts")[0].counts, CLEAN * 50)
    assert np.array_equal(read(text, dwell_s=0.02)[0].counts, CLEAN)
    with pytest.raises(pimae.InputError, match="check --dwell"):
        read(text, dwell_s=2e-6)


@pytest.mark.parametrize("word", ["nan", "NaN", "NA", "#N/A"])
def test_a_missing_count_is_unscanned(word):
    (frame,) = read(matrix(values=np.where(CLEAN > 200, word, CLEAN.astype(str))))
    assert np.array_equal(frame.mask, CLEAN <= 200)


@pytest.mark.parametrize(("name", "factor"), [("count rate", 50), ("kcps", 0.05), ("counts/s", 50)])
def test_a_column_of_rates_needs_its_counting_time(name, factor):
    lines = [f"{row},{column},{count * factor:g}" for row, column, count in PIXELS]
    text = "\n".join([f"row,column,{name}", *lines])
    wishes = {"variable": name} if "/" in name else {}
    with pytest.raises(pimae.InputError, match="--dwell"):
        read(text, **wishes)
    assert np.array_equal(read(text, dwell_s=0.02, **wishes)[0].counts, CLEAN)
    timed = "\n".join([f"row,column,{name},dwell_ms", *(f"{line},20" for line in lines)])
    assert np.array_equal(read(timed, **wishes)[0].counts, CLEAN)


@pytest.mark.parametrize("picture", [CLEAN, CLEAN[:, :6]])
def test_qudis_scans_are_turned_upright_and_know_their_dwell(picture):
    stored = picture[::-1].T * 500.0  # [first axis, second axis], which it draws upwards
    heading = (
        "# [General]\n# column_headers='Image (columns is X, rows is Y)'\n#\n# [Metadata]\n"
        f"# x axis resolution={len(stored)}\n# z axis resolution=6\n# pixel frequency=500.0\n"
        "#\n# ---- END HEADER ----\n"
    )
    (frame,) = read(heading + matrix(separator="\t", values=stored))
    assert (frame.counts.tolist(), frame.dwell_s) == (picture.tolist(), 0.002)
    with pytest.raises(pimae.InputError, match=f"promises {len(stored)} lines"):
        read(heading + matrix(separator="\t", values=stored[:-1]))


@pytest.mark.parametrize("names", ["row,column", "y,x"])
def test_a_sparse_list_that_begins_at_one_names_both_readings(names):
    text = f"{names},counts\n1,2,5\n4,6,7\n2,1,3\n"
    with pytest.raises(pimae.InputError, match=r"--first-pixel 1 if .* --first-pixel 0 if"):
        read(text, shape=(8, 8))
    for first in (0, 1):
        counts = read(text, shape=(8, 8), first_pixel=first)[0].counts
        assert (counts[::-1] if names == "y,x" else counts)[1 - first, 2 - first] == 5
    assert read(text, shape=(4, 6))[0].counts[3 * (names == "y,x"), 1] == 5  # it reaches the edge


def test_an_exposure_with_its_unit_in_each_cell_is_not_lost():
    with pytest.raises(pimae.InputError, match=r"dwell .* must be a bare number"):
        read("row,column,counts,dwell\n0,0,5,2 ms\n0,1,7,4 ms\n")


@pytest.mark.parametrize("dwell_s", [2e-3, 3e-3])
def test_rates_without_a_label_show_by_their_steps(dwell_s):
    counts = np.random.default_rng(0).poisson(30, (6, 9))
    text = "\n".join(",".join(f"{each:.3f}" for each in row) for row in counts / dwell_s)
    for options in ({}, {"dwell_s": 7e-4}):
        with pytest.raises(pimae.InputError, match="--values rates"):
            read(text, **options)
    assert np.array_equal(read(text, dwell_s=dwell_s)[0].counts, counts)


def test_unclear_columns_are_refused():
    with pytest.raises(pimae.InputError, match="X,Y,Value if y runs downwards"):
        read("x,y,value\n0,0,5\n1,1,7\n")
    text = "row,column,counts,exposure\n0,0,5,2\n0,1,7,2\n0,2,7,6\n"
    with pytest.raises(pimae.InputError, match="has no unit"):
        read(text)
    assert read(text, dwell_s=0.5)[0].exposure_s.tolist() == [[0.5, 0.5, 1.5]]

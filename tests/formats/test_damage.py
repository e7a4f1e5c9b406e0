"""A file that is cut off or damaged is read, or refused with one message."""

import struct
from pathlib import Path

import h5py
import numpy as np
import ptufile
import pypcd4
import pytest
import tifffile
from PIL import Image
from scipy.io import savemat
from scipy.sparse import csc_array
from tcspc_files import write_marked_scan, write_sdt

import pimae
from pimae.core.cloud import Cloud
from pimae.formats.cloud_writing import write_cloud
from pimae.formats.clouds import read_cloud
from pimae.formats.readers import read_recording
from pimae.formats.recording import Wishes

ALL = np.random.default_rng(0).poisson(0.4, (2, 2, 5, 7, 16)).astype(np.uint16)  # TCYXH
COUNTS, XYZ = ALL.sum(4, np.uint16), np.random.default_rng(0).normal(size=(50, 3))


def hdf5(name):
    with h5py.File(name, "w") as file:
        file.create_dataset("scan", data=COUNTS).attrs["axes"] = np.bytes_("TCYX")


def matlab_cells(name):
    cells = np.empty((2, 3), object)
    for place in np.ndindex(cells.shape):
        cells[place] = np.arange(1.0, 2 + place[1])
    savemat(name, {"tick_ps": 8.0, "tags": cells})


def matlab_sparse(name):
    savemat(name, {"counts": np.array([csc_array(COUNTS[0, 0].astype(float))], object)})


WRITERS = {
    "cells.mat": matlab_cells,
    "sparse.mat": matlab_sparse,
    "a.npz": lambda name: np.savez(name, cube=ALL[0, 0], tick_ps=8),
    "a.npy": lambda name: np.save(name, COUNTS[0, 0]),
    "a.mat": lambda name: savemat(name, {"counts": COUNTS[0, 0]}, do_compression=True),
    "a.h5": hdf5,
    "photons.h5": lambda name: write_marked_scan(name, ALL, ["pixel", "line", "frame"]),
    "a.sdt": lambda name: write_sdt(name, ALL[0], (5, 7)),
    "a.ptu": lambda name: ptufile.imwrite(name, ALL[0, 0], 16e-10, 1e-10),
    "a.ome.tif": lambda name: tifffile.imwrite(name, COUNTS, metadata={"axes": "TCYX"}),
    "a.tif": lambda name: tifffile.imwrite(name, COUNTS, imagej=True),
    "a.png": lambda name: Image.fromarray(COUNTS[0, 0]).save(name),
    **dict.fromkeys(("c.las", "c.laz", "c.ply"), lambda name: write_cloud(Path(name), Cloud(XYZ))),
    "c.pcd": lambda name: pypcd4.PointCloud.from_xyz_points(XYZ).save(name),
}


def outcome(path):
    """Its points, its counts, or why it is refused."""
    try:
        if path.stem == "c":
            return read_cloud(path).xyz
        wishes = Wishes(shape=(5, 7) if path.stem == "sparse" else None)
        return np.array([frame.counts for frame in read_recording(path, wishes).frames])
    except pimae.InputError as error:
        return str(error)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", WRITERS)
def test_a_cut_off_file_is_whole_or_refused(name):
    WRITERS[name](name)
    right, whole = outcome(path := Path(name)), Path(name).read_bytes()
    assert not isinstance(right, str), right
    for length in range(0, len(whole) - 40, len(whole) // 23):
        path.write_bytes(whole[:length])
        found = outcome(path)
        assert name in found if isinstance(found, str) else np.array_equal(found, right), length


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [each for each in WRITERS if each != "c.laz"])
def test_a_damaged_file_is_read_or_refused(name):
    """Few formats have a checksum, so a changed count cannot show. No other error may escape."""
    WRITERS[name](name)
    whole, rng, refused = Path(name).read_bytes(), np.random.default_rng(0), 0
    for start in (0, *rng.integers(min(len(whole) - 4, 1000), size=40)):
        Path(name).write_bytes(whole[:start] + b"\xff\xfe\xfd\x7f" + whole[start + 4 :])
        refused += isinstance(outcome(Path(name)), str)
    assert refused


@pytest.mark.parametrize("place", ["records", "later records", "chunks"])
def test_a_laz_that_promises_too_much_is_refused_at_once(place):
    write_cloud(path := Path("c.laz"), Cloud(XYZ))
    content = bytearray(path.read_bytes())
    (table,) = struct.unpack_from("<q", content, *struct.unpack_from("<I", content, 96))
    start = {"records": 100, "later records": 243, "chunks": table + 4}[place]
    struct.pack_into("<I", content, start, 2**31)
    path.write_bytes(content)
    assert "is damaged" in outcome(path)

"""Which reader a scan's file goes to."""

from pathlib import Path

from pimae.core.errors import InputError
from pimae.core.files import absent
from pimae.formats import arrays, clouds, paper_csv, photon_hdf5, pictures, text_tables, tiffs
from pimae.formats.ptu import read_ptu
from pimae.formats.recording import Recording, Wishes
from pimae.formats.scans import read_scan, read_variables
from pimae.formats.sdt import read_sdt
from pimae.formats.text_scans import read_text_scan
from pimae.formats.tiff_scans import read_tiff_scan


def read_recording(source: Path, wishes: Wishes) -> Recording:
    suffix = source.suffix.lower()
    if not source.exists():
        raise absent("file or folder", source)
    if (source / "zarr.json").is_file() and (source / "visits").is_dir():
        raise InputError(f"{source} is a run already; `pimae reconstruct` takes it as it is")
    if suffix == ".ptu":
        return read_ptu(source, wishes)
    if (
        suffix in photon_hdf5.SUFFIXES
        and not wishes.variable
        and photon_hdf5.is_photon_hdf5(source)
    ):
        return photon_hdf5.read_photon_hdf5(source, wishes)
    recording = _of_arrays(source, wishes)
    if (wishes.keep_frames or wishes.line_shift_px) and not recording.tagged:
        raise InputError(
            "--keep-frames and --line-shift are for PTU and Photon-HDF5 files, and for lists of "
            "time tags"
        )
    return recording


def _of_arrays(source: Path, wishes: Wishes) -> Recording:
    suffix = source.suffix.lower()
    if source.is_dir():
        return Recording([paper_csv.read_pixel_folder(source, wishes.shape)])
    if suffix in arrays.SUFFIXES:
        return read_scan(source, wishes)
    if suffix == ".sdt":
        return read_sdt(source, wishes)
    if suffix in text_tables.SUFFIXES:
        return read_text_scan(source, wishes)
    if suffix in tiffs.SUFFIXES:
        return read_tiff_scan(source, wishes)
    if suffix in pictures.SUFFIXES:
        (picture,) = pictures.read_counts(source, even_if_altered=bool(wishes.values))
        return read_variables(source, {"picture": arrays.in_memory(picture, "YX")}, wishes)
    if suffix in clouds.READ_SUFFIXES:
        raise InputError(f"{source} is a cloud, not a scan; `pimae points` takes it as it is")
    if suffix in (".xls", ".xlsx", ".ods"):
        raise InputError(f"{source} is a spreadsheet; save it as CSV, and import that")
    known = (*arrays.SUFFIXES, ".ptu", ".sdt", *text_tables.SUFFIXES, ".png", ".tif", ".pgm")
    raise InputError(
        f"cannot import {source}: pimae reads {', '.join(known)}, and folders of per-pixel CSVs"
    )

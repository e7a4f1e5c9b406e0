"""Writers of Becker & Hickl and Photon-HDF5 files, after those formats' own descriptions."""

import io
import struct
import zipfile
from pathlib import Path

import h5py
import numpy as np

PIXEL_PULSES = 100


def write_sdt(name, blocks, shape, range_s=12.5e-9, zipped=False, steps=1):
    """Each block holds histograms (..., bins) of 16 bits, from an image of that `shape`."""
    info = b"*IDENTIFICATION\r\n  ID        : \x04SPC Setup & Data File\x04\r\n*END\r\n\r\n"
    setup = bytearray(512)
    struct.pack_into("<fh", setup, 64, 4 * range_s, 4)  # tac_r and tac_g
    struct.pack_into("<h", setup, 82, blocks[0].shape[-1])  # adc_re
    struct.pack_into("<H", setup, 105, steps)
    struct.pack_into("<4i", setup, 173, shape[1], shape[0], 1, 1)  # scan_x, _y, _rx and _ry
    first = 42 + len(info) + len(setup)
    sizes = (first, len(blocks), blocks[0].size * 2, 42 + len(info), 1, len(setup))
    header = struct.pack("<hihiHihIihhHIHH", 0x28F, 42, len(info), 0, 0, *sizes, 0x5555, 0, 0, 0)
    content = header + info + setup
    for number, block in enumerate(blocks):
        stored = plain = block.astype("<u2").tobytes()
        if zipped:
            with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
                archive.writestr("data_block", plain)
            stored = packed.getvalue()
        start, kind = len(content) + 22, 0x61 | 0x1000 * zipped
        content += struct.pack(
            "<HIIHhII", 0, start, start + len(stored), kind, 0, number, len(plain)
        )
        content += stored
    Path(name).write_bytes(content)


def raster_events(cubes, ids):
    """Rows of time, id and delay for (frames, channels, height, width, bins).

    `ids` has those of the markers "frame", "line", "pixel" and "stop" that are to be recorded.
    """
    events, time = [], 10
    for frame in cubes:
        events.append((time, ids.get("frame"), 0))
        for row in np.moveaxis(frame, 0, 2):
            events.append((time, ids.get("line"), 0))
            for pixel in row:
                events.append((time, ids.get("pixel"), 0))
                channel, tick = (index.repeat(pixel[pixel > 0]) for index in pixel.nonzero())
                events += zip(time + 5 + np.arange(len(tick)), channel, tick, strict=True)
                time += PIXEL_PULSES
            events.append((time, ids.get("stop"), 0))
            time += 333
    return np.array([event for event in events if event[1] is not None])


def write_photon_hdf5(name, events, more):
    """At 10 MHz, in ticks of 16 ps."""
    with h5py.File(name, "w") as file:
        file.attrs["format_name"] = "Photon-HDF5"
        photons = file.create_group("photon_data")
        photons["timestamps"], photons["detectors"], photons["nanotimes"] = events.T
        photons["timestamps_specs/timestamps_unit"] = 1e-7
        photons["nanotimes_specs/tcspc_unit"] = 16e-12
        photons["measurement_specs/laser_repetition_rate"] = 1e7
        for key, value in more.items():
            file[key] = value


def write_marked_scan(name, cubes, clocks):
    """With the space-time markers of version 0.6."""
    ids = {clock: 20 + place for place, clock in enumerate(clocks)}
    specs = "photon_data/measurement_specs/detectors_specs"
    more = {f"{specs}/space_time_marker{n}": each for n, each in enumerate(ids.values(), 1)}
    more["setup/space_time_markers"] = np.array(clocks, "S")
    events = raster_events(cubes, ids)
    more["acquisition_duration"] = (events[-1, 0] + PIXEL_PULSES) * 1e-7
    write_photon_hdf5(name, events, more)

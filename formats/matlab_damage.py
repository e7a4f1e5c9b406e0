"""A check of a MATLAB v5 file's structure, as scipy crashes Python where that is damaged."""

import math
import os
import struct
import zlib
from pathlib import Path
from typing import BinaryIO

_HEADER_BYTES, _BYTES_AT_ONCE = 128, 2**16
# The types of elements, and the classes of matrices.
_MATRIX, _COMPRESSED, _PLAIN = 14, 15, {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_CELL, _CHAR, _SPARSE, _LAST_NUMERIC, _COMPLEX = 1, 4, 5, 15, 0x800


def require_sound_matlab(path: Path) -> None:
    with path.open("rb") as file:
        header, size = file.read(_HEADER_BYTES), path.stat().st_size
        if not (order := {b"IM": "<", b"MI": ">"}.get(header[126:])) or 0 in header[:4]:
            return  # version 4, which scipy reads in Python
        while len(tag := file.read(8)) == 8:
            kind, length = struct.unpack(f"{order}II", tag)
            if (end := file.tell() + length) > size:
                raise EOFError("the file is cut short")
            if kind == _COMPRESSED:
                _check_sum(file, end)
            else:
                _require(kind == _MATRIX)
                _check_matrix(file, end, order)
            file.seek(end)


def _require(sound: bool) -> None:
    if not sound:
        raise ValueError("the file is damaged")


def _check_sum(file: BinaryIO, end: int) -> None:
    """zlib does so at the end of a stream, by when scipy has acted on all of it."""
    inflater = zlib.decompressobj()
    while packed := file.read(min(_BYTES_AT_ONCE, end - file.tell())):
        inflater.decompress(packed)
    _require(inflater.eof)


def _check_matrix(file: BinaryIO, end: int, order: str) -> None:
    """Its elements are its flags, its shape, its name and then its values or its cells."""
    kinds, contents = [], list[bytes]()
    while (start := file.tell() + 8) <= end:
        kind, size = struct.unpack(f"{order}II", file.read(8))
        if small := kind >> 16:  # its bytes lie within the tag
            kind, size, start = kind & 0xFFFF, small, file.seek(-4, os.SEEK_CUR)
        _require(start + size <= end and small <= 4 and (kind in _PLAIN or kind == _MATRIX))
        if len(contents) < 2:
            contents.append(file.read(min(size, _BYTES_AT_ONCE)))
        elif kind == _MATRIX:
            _check_matrix(file, start + size, order)
        kinds.append(kind)
        file.seek(start + (4 if small else size + -size % 8))
    if kinds:
        _require(len(contents) == 2 and len(contents[0]) == 8)
        _check_values(contents[0], contents[1], kinds[3:], order)


def _check_values(flags: bytes, sides: bytes, kinds: list[int], order: str) -> None:
    """That the elements after the name are those which its class and its shape promise."""
    (bits,) = struct.unpack_from(f"{order}I", flags)
    if (matlab_class := bits & 0xFF) == _CELL:
        shape = struct.unpack_from(f"{order}{len(sides) // 4}I", sides)
        _require(len(kinds) == kinds.count(_MATRIX) == math.prod(shape))
    elif _CHAR <= matlab_class <= _LAST_NUMERIC:
        needed = (3 if matlab_class == _SPARSE else 1) + bool(bits & _COMPLEX)
        _require(len(kinds) >= needed and _MATRIX not in kinds)

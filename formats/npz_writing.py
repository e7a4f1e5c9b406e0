"""Writing an .npz whose arrays need not fit into memory."""

import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Protocol

import numpy as np


class Streamed(Protocol):
    """An array that is read in blocks along its first axis."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def blocks(self) -> Iterable[np.ndarray]: ...


def write_npz(path: Path, arrays: Mapping[str, np.ndarray | Streamed]) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                if isinstance(array, np.ndarray):
                    np.lib.format.write_array(file, array, allow_pickle=False)
                    continue
                header = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
                np.lib.format.write_array_header_1_0(file, header)
                for block in array.blocks():
                    file.write(np.ascontiguousarray(block, array.dtype).ravel().view(np.uint8).data)

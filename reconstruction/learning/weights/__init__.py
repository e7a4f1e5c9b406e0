"""Weight files: safetensors in half precision, with the architecture in their header."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from pimae.core.errors import InputError
from pimae.core.files import replace_file

FORMAT_VERSION = 3
"""2 gave the intensity model its exposure and its memory, and 3 its speckle and its iterations."""
PTH_SUFFIXES = (".pth", ".pt")


@dataclass(frozen=True)
class Weights:
    tensors: dict[str, Tensor]
    header: dict[str, Any]
    sha256: str


def shipped(kind: str) -> Path:
    return Path(__file__).with_name(f"{kind}.safetensors")


def save_tensors(path: Path, tensors: Mapping[str, Tensor], header: Mapping[str, Any]) -> None:
    packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    metadata = {"pimae": json.dumps({"format_version": FORMAT_VERSION, **header})}
    replace_file(path, safetensors.torch.save(packed, metadata))


def load_tensors(path: Path, *kinds: str) -> Weights:
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["pimae"])
            # Copies, as Windows does not let a file be replaced while it is mapped into memory.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except FileNotFoundError:
        raise InputError(f"there is no weights file {path}") from None
    except (safetensors.SafetensorError, OSError, KeyError, ValueError) as error:
        raise InputError(f"{path} is not a pimae weights file, or is damaged ({error})") from error
    if header["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer pimae; upgrade to read it")
    if header["kind"] not in kinds:
        needed = " or ".join(kinds)
        raise InputError(f"{path} holds {header['kind']} weights, but {needed} weights are needed")
    return Weights(tensors, header, hashlib.sha256(path.read_bytes()).hexdigest())


@contextmanager
def fitting(path: Path) -> Iterator[None]:
    """Turn a mismatch between a file's tensors and its architecture into one clear error."""
    try:
        yield
    except (KeyError, TypeError, RuntimeError, ZeroDivisionError) as error:
        raise InputError(
            f"the weights in {path} do not fit the architecture that it names"
        ) from error

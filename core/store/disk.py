"""zarr on disk, with its silent failures turned into errors."""

import asyncio
import json
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec, ZstdCodec
from zarr.core.buffer import Buffer
from zarr.storage import LocalStore

from pimae.core.errors import PimaeError, StoreError
from pimae.core.files import patiently, replace_file, why_refused


class StrictStore(LocalStore):
    """Flushes each file to the disk before it takes its name, and refuses missing chunks."""

    _supports_sync_io = False  # or zarr 3.4's fused pipeline would go round these methods

    async def get(self, key: str, *args: Any, **kwargs: Any) -> Buffer | None:
        try:
            value = await super().get(key, *args, **kwargs)
        except PermissionError:  # on Windows, while the writer replaces the file
            with suppress(FileNotFoundError):
                await asyncio.to_thread(patiently, (self.root / key).read_bytes, 1)
            value = await super().get(key, *args, **kwargs)
        # A writer asks for a chunk that does not exist yet, each time it starts one.
        if value is None and self.read_only and "/c/" in f"/{key}":
            raise FileNotFoundError(f"the chunk {key} is missing")
        return value

    async def set(self, key: str, value: Buffer) -> None:
        self._check_writable()
        (self.root / key).parent.mkdir(parents=True, exist_ok=True)
        await asyncio.to_thread(replace_file, self.root / key, value.to_bytes())

    async def set_if_not_exists(self, key: str, value: Buffer) -> None:
        # zarr's own uses hard links, which memory sticks and many network drives lack.
        if not await self.exists(key):
            await self.set(key, value)


def refuse_links(run: Path) -> None:
    """A run may come from anyone, and a link in it would turn our writing onto other files."""
    root = run.resolve()
    for folder, folders, files in os.walk(root):
        # A Windows junction is no symbolic link, but it too resolves to somewhere else.
        links = [name for name in folders if (path := Path(folder, name)).resolve() != path]
        links += [name for name in files if Path(folder, name).is_symlink()]
        if links:
            raise StoreError(
                f"{run} holds a link, {Path(folder, links[0]).relative_to(root)}, and pimae never "
                "writes or copies through one; put what it leads to in its place"
            )


def new_group(path: Path, attributes: dict[str, Any] | None = None) -> zarr.Group:
    return zarr.create_group(StrictStore(path), attributes=attributes)


def open_group(path: Path, writable: bool = False) -> zarr.Group:
    store = StrictStore(path, read_only=not writable)
    return zarr.open_group(
        store, mode="r+" if writable else "r", zarr_format=3, use_consolidated=False
    )


def open_array(path: Path, writable: bool = False) -> "zarr.Array[Any]":
    store = StrictStore(path, read_only=not writable)
    array = zarr.open_array(store, mode="r+" if writable else "r", zarr_format=3)
    return array.with_config({"write_empty_chunks": True})


def new_array(
    group: zarr.Group,
    name: str,
    dtype: Any,
    shape: Sequence[int],
    chunks: Sequence[int],
    dimensions: Sequence[str],
    quick: bool = False,
) -> "zarr.Array[Any]":
    """Checksummed. What was never written reads as NaN or -1 in other programs.

    A `quick` one is packed several times faster, for columns with a row for each photon.
    """
    kind = np.dtype(dtype).kind
    return group.create_array(
        name,
        dtype=str if kind == "O" else dtype,
        shape=tuple(shape),
        chunks=tuple(chunks),
        dimension_names=list(dimensions),
        compressors=[
            BloscCodec(cname="lz4", clevel=1) if quick else ZstdCodec(level=1),
            Crc32cCodec(),
        ],
        fill_value={"f": np.nan, "i": -1, "O": ""}.get(kind, 0),
        config={"write_empty_chunks": True},
    )


def sealed(content: dict[str, Any]) -> dict[str, Any]:
    """Attributes with a checksum of their own, as zarr gives them none."""
    plain = json.loads(json.dumps(content, allow_nan=False, default=lambda value: value.item()))
    return {"pimae": plain, "pimae_crc32": zlib.crc32(json.dumps(plain, sort_keys=True).encode())}


def unsealed(group: zarr.Group) -> dict[str, Any]:
    attributes: dict[str, Any] = group.attrs.asdict()
    if sealed(attributes["pimae"])["pimae_crc32"] != attributes["pimae_crc32"]:
        raise ValueError("its attributes do not match their checksum")
    return attributes["pimae"]


@contextmanager
def reading(run: Path, part: str) -> Iterator[None]:
    try:
        yield
    except PimaeError:
        raise
    except PermissionError as error:
        raise StoreError(f"you have no permission to read {part} of {run}") from error
    except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
        # Python closes zarr's thread pool when the main thread ends, whatever else still runs.
        if isinstance(error, RuntimeError) and "shutdown" in str(error):
            raise StoreError(
                f"cannot read {run} after the main thread has ended; let it `join` this thread"
            ) from error
        raise StoreError(f"{run} is damaged in {part}: {error}") from error


@contextmanager
def writing(run: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(f"cannot write to {run}: {why_refused(error)}") from error

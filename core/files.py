"""Writing a file or folder whole or not at all, and never over another."""

import difflib
import glob
import os
import re
import shlex
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from pimae.core.errors import InputError, StoreError

File = str | os.PathLike[str]
SCRATCH_PREFIX = ".partial-"
_PATIENCE_S = 10
_IN_USE = (5, 32)  # Windows: access is denied, and a sharing violation
T = TypeVar("T")


def patiently(action: Callable[[], T], patience_s: float = _PATIENCE_S) -> T:
    """Windows refuses a file for a moment while a reader or a virus scanner has it open."""
    deadline_s = time.monotonic() + patience_s
    while time.monotonic() < deadline_s:
        try:
            return action()
        except PermissionError:
            time.sleep(0.025)
    return action()


def why_refused(error: OSError) -> str:
    """The system's reason, and on Windows the file that is probably open elsewhere."""
    reason = error.strerror or str(error)
    names = [str(name) for name in (error.filename, error.filename2) if name]
    if names and getattr(error, "winerror", None) in _IN_USE:
        name = min(names, key=lambda name: SCRATCH_PREFIX in name)  # one that the user knows
        return f"{reason}; another program may have {name} open"
    return reason


def discard(path: Path) -> None:
    """Removes a file or folder that is no longer needed. One that is kept open is left there."""
    with suppress(OSError):
        patiently(partial(shutil.rmtree if path.is_dir() else os.unlink, path), 1)


def as_typed(path: File) -> str:
    """For a command that the user may copy: into sh, or on Windows into cmd or PowerShell."""
    text = os.fspath(path)
    if os.name != "nt":
        return shlex.quote(text)
    if re.fullmatch(r"[\w.:=/\\-]+", text):
        return text
    # Within quotes, a quote is doubled, and so are the backslashes before any quote.
    return '"' + re.sub(r'(\\*)("|\Z)', r"\1\1\2\2", text) + '"'


def absent(what: str, path: Path, advice: str = "") -> InputError:
    """Names a neighbour that was perhaps meant, and else gives the `advice`."""
    alike: dict[str, Path] = {}
    with suppress(OSError):
        suffixes = {path.suffix.lower()} if path.suffix else {"", ".zarr"}
        alike = {p.stem.lower(): p for p in path.parent.iterdir() if p.suffix.lower() in suffixes}
    close = difflib.get_close_matches(path.stem.lower(), alike, 1, 0.7)
    if close and alike[close[0]] != path:  # a dead link is listed too
        advice = f"did you mean {alike[close[0]]}?"
    return InputError("; ".join(filter(None, (f"there is no {what} {path}", advice))))


def _refuse_existing(path: Path) -> None:
    if os.path.lexists(path):  # also a link to a drive that is unplugged
        raise InputError(f"{path} exists already, and pimae never overwrites; choose another name")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")


def scratch_name(path: Path) -> Path:
    return path.with_name(f"{SCRATCH_PREFIX}{uuid.uuid4().hex[:8]}-{path.name}")


def discard_leftovers(path: Path) -> None:
    """Those of an attempt to write this very file, which was killed before it could tidy up."""
    for each in path.parent.glob(f"{SCRATCH_PREFIX}{'?' * 8}-{glob.escape(path.name)}"):
        discard(each)


@contextmanager
def _scratch_beside(path: Path) -> Iterator[Path]:
    scratch = scratch_name(path)
    try:
        yield scratch
    except OSError as error:
        raise InputError(f"cannot write {path}: {why_refused(error)}") from error
    except StoreError as error:  # which names the scratch, of which the user knows nothing
        raise StoreError(str(error).replace(scratch.name, path.name)) from error
    finally:
        discard(scratch)


def require_free(path: Path) -> None:
    """Before the work begins. Only trying tells whether a folder may be written to."""
    _refuse_existing(path)
    with _scratch_beside(path) as scratch:
        scratch.touch()


def free_name(path: Path) -> Path:
    """`path`, or the first of `name-2`, `name-3`, ... that is not taken."""
    candidate, number = path, 1
    while os.path.lexists(candidate):
        number += 1
        candidate = path.with_stem(f"{path.stem}-{number}")
    return candidate


def _flush_folder(folder: Path) -> None:
    """Makes the names in it last. Windows and some network drives offer no way to ask."""
    with suppress(OSError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def _flush(path: Path) -> None:
    """A file, or a folder with all that is in it."""
    if path.is_dir():
        for child in path.iterdir():
            _flush(child)
        _flush_folder(path)
    else:
        with patiently(lambda: path.open("r+b")) as file:  # Windows flushes only for a writer
            os.fsync(file.fileno())


@contextmanager
def new_path(path: Path) -> Iterator[Path]:
    """A scratch name beside `path`, which becomes `path` if the block succeeds.

    The content reaches the disk before the name, so that a power cut leaves no empty file.
    """
    _refuse_existing(path)
    with _scratch_beside(path) as scratch:
        yield scratch
        _flush(scratch)
        _refuse_existing(path)
        patiently(lambda: scratch.rename(path))
        _flush_folder(path.parent)


def replace_file(path: Path, content: bytes) -> None:
    """For the few files that are updated: a kill leaves the old content or the new."""
    scratch = path.with_name(SCRATCH_PREFIX + uuid.uuid4().hex[:8])
    try:
        with scratch.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        is_new = not path.exists()
        patiently(lambda: scratch.replace(path))
        if is_new:  # a scan replaces its last chunks several times a second
            _flush_folder(path.parent)
    finally:
        discard(scratch)

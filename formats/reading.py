"""Text from files, and one message for a file that cannot be read, whichever library tried."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from charset_normalizer import from_path

from pimae.core.errors import InputError, PimaeError
from pimae.core.files import absent

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
"""Every Windows code page spells digits and separators as these last two do."""


def read_text(path: Path) -> str:
    return str(from_path(path, cp_isolation=_ENCODINGS, threshold=float("inf")).best())


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    if not path.exists():
        raise absent("file", path)
    try:
        yield
    except (PimaeError, MemoryError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    # Each library has its own ways of failing on a damaged file, and Rust's is no Exception.
    except BaseException as error:
        reason = " ".join(str(error).split()) or type(error).__name__
        raise InputError(f"cannot read {path} as {kind}: {reason}") from error

"""One message for a file that cannot be read, whichever library tried."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pimae.core.errors import InputError, PimaeError


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    if not path.exists():
        raise InputError(f"there is no file {path}")
    try:
        yield
    except (PimaeError, MemoryError):
        raise
    except Exception as error:  # each library has its own ways of failing on a cut-off file
        reason = " ".join(str(error).split()) or type(error).__name__
        raise InputError(f"cannot read {path} as {kind}: {reason}") from error

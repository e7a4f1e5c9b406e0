"""The file of all that passes between pimae and the devices."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from pimae.core.errors import InputError
from pimae.core.files import File


@contextmanager
def wire_logging(path: File | None) -> Iterator[None]:
    """Append every command and reply to `path`."""
    if not path:
        yield
        return
    logger = logging.getLogger("pimae.wire")
    try:
        handler = logging.FileHandler(path, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        logger.setLevel(logging.NOTSET)
        logger.removeHandler(handler)
        handler.close()

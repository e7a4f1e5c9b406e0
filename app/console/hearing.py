"""Bringing the jobs' warnings to the page."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_hearer: ContextVar[Callable[[str], object] | None] = ContextVar("hearer", default=None)


def _divert(record: logging.LogRecord) -> bool:
    if hearer := _hearer.get():
        if record.levelno >= logging.WARNING:
            hearer(record.getMessage())
        return False
    return True


logging.getLogger("pimae").addFilter(_divert)


@contextmanager
def warnings_to(hearer: Callable[[str], object]) -> Iterator[None]:
    """Those of this thread, which then do not reach the terminal."""
    token = _hearer.set(hearer)
    try:
        yield
    finally:
        _hearer.reset(token)

"""Warnings and news for the user. They are events, and go to the log unless a job takes them."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pimae.core.events import Event, Informed, Listener, Warned
from pimae.core.terminal import printable


def _log(event: Event) -> None:
    if isinstance(event, Warned | Informed):
        level = logging.WARNING if isinstance(event, Warned) else logging.INFO
        logging.getLogger("pimae").log(level, "%s", printable(event.message))


_listener: ContextVar[Listener] = ContextVar("listener", default=_log)


def warn(message: str, topic: str | None = None) -> None:
    _listener.get()(Warned(message, topic))


def inform(message: str) -> None:
    _listener.get()(Informed(message))


@contextmanager
def messages_to(listener: Listener) -> Iterator[Listener]:
    """Gives `listener` the messages of this context. Yields the listener that had them before."""
    before, token = _listener.get(), _listener.set(listener)
    try:
        yield before
    finally:
        _listener.reset(token)

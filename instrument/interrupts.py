"""Ctrl-C and its kin, held back until the rig can stop cleanly."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_SIGNALS = [
    getattr(signal, name)
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
    if hasattr(signal, name)
]


class Interrupts:
    """The first signal asks for a stop at the next pixel; a second cuts the present one short.

    Parking and saving are never cut short.
    """

    def __init__(self) -> None:
        self.requested = False
        self._may_abort = self._at_once = False

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if (self.requested or self._at_once) and self._may_abort:
            self._may_abort = False
            raise KeyboardInterrupt
        self.requested = True

    def raise_if_requested(self) -> None:
        if self.requested:
            self._may_abort = False
            raise KeyboardInterrupt

    @contextmanager
    def installed(self) -> Iterator[None]:
        self.requested = False
        # Only the main thread gets signals, or may set their handlers. Under nohup a hang-up
        # is ignored, and must stay so.
        in_main = threading.current_thread() is threading.main_thread()
        heeded = [
            n for n in _SIGNALS if n == signal.SIGINT or signal.getsignal(n) != signal.SIG_IGN
        ]
        earlier = {number: signal.signal(number, self._handle) for number in heeded if in_main}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

    @contextmanager
    def abortable(self, at_once: bool = False) -> Iterator[None]:
        """`at_once` lets the first signal through, for waits that hold no measurement."""
        self._may_abort, self._at_once = True, at_once
        try:
            yield
        finally:
            self._may_abort = False

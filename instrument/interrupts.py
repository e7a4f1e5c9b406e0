"""Ctrl-C and its kin, held back until the rig can stop cleanly."""

import math
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_SIGNALS = [
    getattr(signal, name)
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")
    if hasattr(signal, name)
]


class Interrupts:
    """The first signal asks for a stop at the next pixel; a second cuts the present one short.

    Parking and saving are never cut short.
    """

    def __init__(self) -> None:
        self._received, self._aborting = 0, math.inf

    def _handle(self, number: int, frame: FrameType | None) -> None:
        self._received += 1
        if self._received >= self._aborting:
            self.raise_if_requested()

    def raise_if_requested(self) -> None:
        if self._received:
            self._aborting = math.inf
            raise KeyboardInterrupt

    @contextmanager
    def installed(self) -> Iterator[None]:
        self._received = 0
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
    def abortable(self, by_signal: int = 2) -> Iterator[None]:
        """Lets that signal and any later one through: the first, where nothing is measured."""
        self._aborting = by_signal
        try:
            yield
        finally:
            self._aborting = math.inf

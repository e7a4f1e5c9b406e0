"""What holds the bench, one at a time: a scan, an alignment or a calibration."""

import threading
from collections.abc import Callable
from typing import Any, Protocol

from pimae.console.notices import Notices
from pimae.instrument.stopping import Stop


class Activity(Protocol):
    kind: str
    running: bool
    """Until the mirror is parked."""

    def begin(self) -> None: ...

    def stop(self) -> None: ...

    def state(self) -> dict[str, Any]: ...


class Attended:
    """An activity whose loop runs on a thread of the console's."""

    def __init__(self, notices: Notices, work: Callable[[], None]) -> None:
        self.running, self._stop = True, Stop()

        def run() -> None:
            with self._stop.running(), notices.reporting():
                work()
            self.running = False

        self._thread = threading.Thread(target=run, name="pimae-console")

    def begin(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stop.request()

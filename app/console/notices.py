"""Bringing the jobs' warnings and errors to the page."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from pimae.console.wording import for_the_page
from pimae.core.errors import DeviceError, PimaeError, SafetyError
from pimae.core.events import Event, Warned
from pimae.core.messages import messages_to
from pimae.instrument.stopping import StopRequested

_MOST_NOTICES = 5
_LEVELS = ("warning", "error", "danger")
_MIRROR_ON, _SHUTTER_OPEN = "THE MIRROR MAY STILL", "THE SHUTTER MAY STILL"


@contextmanager
def warnings_to(hearer: Callable[[str], object], but: str = "") -> Iterator[None]:
    """Those of this context, `but` for one topic. No message then reaches the terminal."""

    def hear(event: Event) -> None:
        if isinstance(event, Warned) and event.topic != but:
            hearer(event.message)

    with messages_to(hear):
        yield


class Notices:
    """Messages for the operator. They wait on the server, so a closed page misses none."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.shown: list[dict[str, Any]] = []
        self.bench_failed = False
        self.mirror = "untouched"
        """As the last job left it: "parked", or "failed" if it could not be."""
        self._numbers, self._lock = count(), threading.Lock()

    def add(self, text: str, level: str = "warning", job: str = "bench") -> None:
        text = for_the_page(text, self._folder)
        with self._lock:
            others = [each for each in self.shown if each["text"] != text]
            # A crowd of warnings must not push out the news of a mirror that is not parked.
            others.sort(key=lambda each: _LEVELS.index(each["level"]))
            new = {"id": next(self._numbers), "level": level, "text": text, "job": job}
            self.shown = [*others[1 - _MOST_NOTICES :], new]

    def dismiss(self, number: int) -> None:
        self._keep(lambda each: each["id"] != number)

    def _keep(self, stays: Callable[[dict[str, Any]], bool]) -> None:
        with self._lock:
            self.shown = list(filter(stays, self.shown))

    def begin_job(self) -> None:
        """What was said of earlier jobs no longer applies, unless the bench may be unsafe."""
        self._keep(lambda each: each["level"] == "danger")

    def begin_reconstruction(self) -> None:
        self._keep(lambda each: each["job"] != "reconstruction")

    def bench_opened(self) -> None:
        """Every device answers, and the job will park the mirror or else say so."""
        self.bench_failed, self.mirror = False, "parked"
        self._keep(lambda each: each["level"] != "danger")

    def add_error(self, error: BaseException, job: str = "bench") -> None:
        """In the terminal too, as no page may be left to show it."""
        self.bench_failed |= isinstance(error, DeviceError | SafetyError)
        expected = isinstance(error, PimaeError | OSError)
        text = str(error) if expected else f"pimae has a fault, which the terminal shows: {error}"
        if _MIRROR_ON in text:
            self.mirror = "failed"
        self.add(text, "danger" if _MIRROR_ON in text or _SHUTTER_OPEN in text else "error", job)
        logging.getLogger("pimae").error("%s", error, exc_info=None if expected else error)

    @contextmanager
    def reporting(self, job: str = "bench", but: str = "") -> Iterator[None]:
        """Around a job on a thread of the console's. Warnings of the topic `but` are left out."""
        try:
            with warnings_to(lambda text: self.add(text, job=job), but):
                yield
        except StopRequested:
            pass
        except Exception as error:
            self.add_error(error, job)

"""Executors turn a checked course into visits. They differ in whose clock times the gates."""

from collections.abc import Iterator
from typing import Protocol

from pimae.core.visits import Visits
from pimae.instrument.stopping import Stop
from pimae.instrument.sweeps import Course


class Executor(Protocol):
    def run(self, course: Course, stop: Stop) -> Iterator[Visits]:
        """Yields visits as they are measured, in order, and keeps the steering's position true."""

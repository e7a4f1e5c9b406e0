"""Executors turn a checked course into visits. They differ in whose clock times the gates."""

from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar

from pimae.core.errors import DeviceError
from pimae.core.messages import warn
from pimae.core.visits import Visits
from pimae.instrument.motion import Steering
from pimae.instrument.protocols import DataLost
from pimae.instrument.stopping import POLL_S, Stop
from pimae.instrument.sweeps import Course

T = TypeVar("T")
_TRIES = 3


class Executor(Protocol):
    def run(self, course: Course, stop: Stop) -> Iterator[Visits]:
        """Yields visits as they are measured, in order, and keeps the steering's position true."""


def without_loss(measure: Callable[[], T], steering: Steering, stop: Stop) -> T:
    """After a loss all is measured again from the same start, so no count slips to a neighbour."""
    start, losses = steering.position, list[DataLost]()
    while len(losses) < _TRIES:
        try:
            measured = measure()
        except DataLost as error:
            losses.append(error)
        else:
            for why in dict.fromkeys(map(str, losses)):
                warn(f"{why}; those pixels were measured again")
            return measured
        steering.travel(*start, stop)
        steering.clock.sleep_ns(round(POLL_S * 1e9))
    raise DeviceError(f"stopped after {_TRIES} tries at the same pixels: {losses[-1]}") from losses[
        -1
    ]

"""The laser's light, which a shutter passes only while something is being measured with it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pimae.core.errors import DeviceError
from pimae.core.visits import Visits
from pimae.instrument.clocks import Clock
from pimae.instrument.protocols import SensedShutter, Shutter

_ASK_EVERY_NS = 250_000_000


@dataclass
class Shuttering:
    shutter: Shutter | None
    clock: Clock
    travel_s: float = 0.0
    wanted: bool = True
    """False while measuring in the dark."""
    is_open: bool = False
    """True from the order to open until the order to close is confirmed."""

    def set(self, light: bool) -> None:
        if self.shutter is not None and light != self.is_open:
            self.is_open = True
            self.shutter.set_light(light)
            self.is_open = light
            self.clock.sleep_ns(round(self.travel_s * 1e9))

    def shut(self) -> None:
        self.set(False)

    @contextmanager
    def shut_afterwards(self) -> Iterator[None]:
        try:
            yield
        finally:
            self.shut()

    def vouched(self, measured: Iterator[Visits], each: bool) -> Iterator[Visits]:
        """Holds visits back until the shutter says that it is still open.

        Unless it is to be asked after `each`, it is asked seldom, as an answer may take 20 ms.
        """
        if not (self.is_open and isinstance(self.shutter, SensedShutter)):
            yield from measured
            return
        held, asked_ns = [], self.clock.now_ns()
        for visits in measured:
            held.append(visits)
            if each or self.clock.now_ns() - asked_ns >= _ASK_EVERY_NS:
                _require_light(self.shutter)
                yield Visits.join(held)
                held, asked_ns = [], self.clock.now_ns()
        if held:
            _require_light(self.shutter)
            yield Visits.join(held)


def _require_light(shutter: SensedShutter) -> None:
    if not shutter.passes_light():
        raise DeviceError(
            "the shutter closed by itself, as an interlock or the card's watchdog makes it do; "
            "the pixels that it may have darkened were not kept"
        )

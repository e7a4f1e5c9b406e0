"""A shutter on a digital line of an NI card, whose watchdog closes it if pimae is killed."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from pimae.core.errors import DeviceError
from pimae.core.tables import require_between
from pimae.instrument.drivers import driver
from pimae.instrument.links.daqmx import Daqmx, parsed

_TEMPLATE = """\
address = "Dev1/port0/line0"
# open_level = "high"       # or "low"
# watchdog_s = 5            # the card closes it this long after pimae falls silent; 0 for never
"""


@driver("shutter", "ni-line", template=_TEMPLATE)
@dataclass
class NiLine:
    address: str
    open_level: Literal["high", "low"] = "high"
    """The level at which the shutter passes light."""
    watchdog_s: float = 5.0
    """The card closes the shutter this long after pimae is killed. Give 0 if it cannot."""
    server: str | None = None

    def __post_init__(self) -> None:
        if self.watchdog_s:
            require_between("watchdog_s", self.watchdog_s, 0.05, 30)
        line = parsed("address", self.address, r"port\d+/line\d+", "Dev1/port0/line0")
        self._line, self._card = line[0].lstrip("/"), Daqmx(line[1], self.server)
        self._tasks: list[Any] = []
        self._writer: Any = None
        self._watchdog: Any = None
        self._feeder: threading.Thread | None = None
        self._closing, self._lit = threading.Event(), False

    def open(self) -> str:
        card = self._card
        identity = card.open()
        with card.doing(f"take {self._line}"):
            self._tasks.append(task := card.task())
            task.do_channels.add_do_chan(self._line)
            task.start()
            self._writer = card.api.stream_writers.DigitalSingleChannelWriter(task.out_stream)
        self.set_light(False)
        if self.watchdog_s:
            try:
                self._start_watchdog()
            except DeviceError as error:
                error.add_note("If the card has no watchdog, set watchdog_s = 0 in [shutter].")
                raise
            self.set_light(False)  # an expired watchdog made the card ignore the first
        return identity

    def _start_watchdog(self) -> None:
        card, api = self._card, self._card.api
        shut = api.constants.Level.LOW if self.open_level == "high" else api.constants.Level.HIGH
        with card.doing("start its watchdog"):
            watchdog = api.system.watchdog.WatchdogTask(
                card.device, timeout=self.watchdog_s, grpc_options=card.options
            )
            self._tasks.append(watchdog)
            watchdog.cfg_watchdog_do_expir_states([api.types.DOExpirationState(self._line, shut)])
            watchdog.clear_expiration()  # after a kill the card ignores writes until this
            watchdog.start()
        self._watchdog = watchdog
        self._closing.clear()
        self._feeder = threading.Thread(target=self._feed, name="pimae-watchdog", daemon=True)
        self._feeder.start()

    def _feed(self) -> None:
        with suppress(self._card.api.errors.Error):  # `passes_light` tells of what follows
            while not self._closing.wait(self.watchdog_s / 5):
                self._watchdog.reset_timer()

    def set_light(self, on: bool) -> None:
        self._lit |= on
        with self._card.doing(f"{'open' if on else 'close'} the shutter"):
            self._writer.write_one_sample_one_line(on == (self.open_level == "high"))
        self._lit = on

    def passes_light(self) -> bool:
        with self._card.doing("say whether its watchdog has expired"):
            return not (self._watchdog and self._watchdog.expired)

    def close(self) -> None:
        self._closing.set()
        if self._feeder:
            self._feeder.join(1)
        if self._lit and self._watchdog:  # left unfed, it does what pimae could not
            self._tasks.remove(self._watchdog)
        self._watchdog = self._feeder = None
        self._card.release(self._tasks)
        self._card.close()

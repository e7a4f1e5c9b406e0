"""Optotune MR-E-2 mirror driver in its simple serial mode."""

from dataclasses import dataclass

from pimae.core.errors import DeviceError
from pimae.instrument.drivers import driver
from pimae.instrument.links.link import Dialect, Link
from pimae.instrument.links.ports import SerialPort
from pimae.instrument.protocols import ScannerTraits

_REFUSALS = {
    "OU": "the position is too high",
    "OL": "the position is too low",
    "ERROR": "it has a fault: the mirror is unplugged, unstable, too hot, at its current "
    "limit, or its EEPROM is invalid",
}
_TEMPLATE = """\
address = "COM3"            # or "/dev/ttyACM0"
# baud = 115200
"""


@driver("scanner", "optotune-mre2", template=_TEMPLATE)
@dataclass
class OptotuneMre2:
    address: str
    baud: int = 115_200
    timeout_s: float = 1.0

    # The maker's settling time is unconfirmed, so this one is generous.
    traits = ScannerTraits(
        settle_s=15e-3, round_field=True, full_scale_deg=50, linear_in_tangent=True
    )

    def __post_init__(self) -> None:
        # Every good reply is OK, so only a word that it does not know gives a distinct one.
        dialect = Dialect("Optotune MR-E-2", b"\r\n", b"\n", "pimae", lambda line: line == "NO")
        self._link = Link(SerialPort(self.address, self.baud), dialect, self.timeout_s)

    def _order(self, command: str) -> None:
        reply = self._link.ask(command, "OK|OU|OL|ERROR")[0].upper()
        if reply != "OK":
            raise DeviceError(f"{self._link} refused {command!r}: {_REFUSALS[reply]}")

    def open(self) -> str:
        try:
            self._link.open("Start", "OK|ERROR")
        except DeviceError as error:
            error.add_note("After Optotune's own software it stays in binary mode: power-cycle it.")
            raise
        self._order("acknowledge")
        return "Optotune MR-E-2"

    def move_to(self, x: float, y: float) -> None:
        self._order(f"xy= {x:.4f};{y:.4f}")

    def close(self) -> None:
        """Simple mode has no command to disable, so the mirror is only parked."""
        try:
            if self._link.identified:
                self.move_to(0, 0)
        finally:
            self._link.close()

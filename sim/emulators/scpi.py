"""SCPI chains and the error queue, as Keysight instruments have them."""

from typing import ClassVar

from pimae.sim.emulators.wire import Emulator

_QUEUE_LENGTH = 20


class ScpiError(Exception):
    """Its argument is the entry for the error queue."""


UNDEFINED_HEADER = '-113,"Undefined header"'
OUT_OF_RANGE = '-222,"Data out of range"'


class ScpiEmulator(Emulator):
    address_format = "TCPIP::127.0.0.1::{port}::SOCKET"
    reply_end: ClassVar[bytes] = b"\n"
    identity: str

    def power_on(self) -> None:
        self.errors: list[str] = []

    def execute(self, header: str, argument: str) -> str | None:
        raise NotImplementedError

    def answer(self, line: str) -> str | None:
        replies = []
        for command in filter(None, line.upper().split(";")):
            header, _, argument = command.strip(": ").partition(" ")
            try:
                replies.append(self._common(header, argument))
            except (ScpiError, ValueError) as error:
                entry = str(error) if isinstance(error, ScpiError) else '-104,"Data type error"'
                self.errors = [*self.errors, entry][:_QUEUE_LENGTH]
        return ";".join(reply for reply in replies if reply is not None) or None

    def _common(self, header: str, argument: str) -> str | None:
        if header == "*IDN?":
            return self.identity
        if header == "SYST:ERR?":
            return self.errors.pop(0) if self.errors else '+0,"No error"'
        if header == "*CLS":
            self.errors.clear()
            return None
        return self.execute(header, argument)


def scientific(value: float, exponent_digits: int = 2) -> str:
    mantissa, exponent = f"{value:+.14E}".split("E")
    return f"{mantissa}E{int(exponent):+0{exponent_digits + 1}}"

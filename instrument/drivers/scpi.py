"""What the two Keysight instruments share."""

from pimae.core.errors import DeviceError
from pimae.instrument.links.link import Dialect, Link
from pimae.instrument.links.ports import VisaPort

NUMBER = r"[-+]?\d+\.\d+E[-+]\d+"
_IDENTITY = r"[^,]*,\s*{model}\w*,[^,]*,[^,]*"


class ScpiLink(Link):
    def __init__(self, name: str, address: str, backend: str, timeout_s: float) -> None:
        dialect = Dialect(name, b"\n", b"\n", "*IDN?", lambda line: line.count(",") == 3)
        super().__init__(VisaPort(address, backend), dialect, timeout_s)

    def open_model(self, model: str) -> str:
        return self.open("*IDN?", _IDENTITY.format(model=model))

    def order(self, *commands: str) -> None:
        """Send settings, and learn from the error queue whether they were taken."""
        chain = ";:".join([*commands, "SYST:ERR?"]).replace(
            ":*", "*"
        )  # common commands have no path
        # *CLS first, or an error from the try before would be blamed on this one.
        error = self.ask(f"*CLS;{chain}", r'([-+]?\d+),"([ -~]*)"')
        if int(error[1]):
            raise DeviceError(f"{self} refused {'; '.join(commands)}: {error[2]} ({error[1]})")

    def number(self, query: str) -> float:
        return float(self.ask(query, NUMBER)[0])

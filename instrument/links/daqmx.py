"""What the drivers of NI cards share: tasks, and NI's errors in pimae's terms."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pimae.core.errors import DeviceError, InputError, import_extra
from pimae.instrument.links.link import wire_log
from pimae.instrument.protocols import DataLost

_LOSSES = {
    **dict.fromkeys((-200016, -200018, -200621, -200290), "its output ran out of samples"),
    -200279: "its input was overwritten before it was read",
    -200361: "its input's FIFO overflowed",
    -200284: "its counter got too few clock ticks",
}
_ADVICE = {
    -50103: "it is in use by another program or task; close that",
    -89137: "a route that it needs is in use; close the other program",
    -200220: "there is no such device; see its name in NI MAX, and check that it is plugged in",
    -200170: "the card has no such channel",
    -89120: "the card has no such terminal",
}


def parsed(key: str, value: str, channel: str, example: str) -> re.Match[str]:
    """Group 1 is the device's name. NI's own tools take any letter case, and a leading slash."""
    if not (match := re.fullmatch(rf"/?([\w-]+)/{channel}", value.strip(), re.I)):
        raise InputError(f'{key} is "{value}", but must be like "{example}"')
    return match


class Daqmx:
    """One card, through NI's driver on this computer or through its gRPC device server.

    The card is never reset, as that would throw its outputs to 0 V.
    """

    def __init__(self, device: str, server: str | None) -> None:
        self.device, self._server = device, server
        self.api: Any = None
        self.options: Any = None

    def open(self) -> str:
        self.api = import_extra("nidaqmx", "an NI card")
        for module in ("stream_readers", "stream_writers", "system.watchdog"):
            import_extra(f"nidaqmx.{module}", "an NI card")
        if self._server:
            settings = ("enable_http_proxy", 0), ("max_receive_message_length", -1)
            channel = import_extra("grpc", "an NI device server").insecure_channel(
                self._server, [(f"grpc.{name}", value) for name, value in settings]
            )
            self.options = self.api.GrpcSessionOptions(channel, "")
        with self.doing("identify itself"):
            card = self.api.system.Device(self.device, grpc_options=self.options)
            return f"NI {card.product_type} {card.serial_num:08X}"

    def task(self) -> Any:
        return self.api.Task(grpc_options=self.options)

    def clock(self, task: Any, tick_s: float, ticks: int, source: str = "") -> None:
        finite = self.api.constants.AcquisitionType.FINITE
        task.timing.cfg_samp_clk_timing(
            1 / tick_s, source, sample_mode=finite, samps_per_chan=ticks
        )

    @contextmanager
    def doing(self, what: str) -> Iterator[None]:
        wire_log.debug("%s <- %s", self.device, what)
        errors, card = self.api.errors, f"the NI card {self.device}"
        try:
            yield
        except (errors.DaqNotFoundError, errors.DaqNotSupportedError) as error:
            raise DeviceError(f"{card} needs NI's driver: {error}") from error
        except errors.Error as error:
            code, words = getattr(error, "error_code", None), " ".join(str(error).split())
            wire_log.debug("%s -> %s", self.device, words)
            if code in _LOSSES:
                raise DataLost(f"{card} lost data: {_LOSSES[code]} ({code})") from error
            why = f"{_ADVICE[code]} ({code})" if code in _ADVICE else words
            raise DeviceError(f"{card} could not {what}: {why}") from error

    def release(self, tasks: list[Any]) -> None:
        """Empties the list. Clearing a task stops it, and repeats any error that it has had."""
        while tasks:
            with suppress(self.api.errors.Error):
                tasks.pop().close()

    def close(self) -> None:
        if self.options:
            self.options.grpc_channel.close()
            self.options = None

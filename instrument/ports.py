"""Byte pipes to instruments: pyserial, pyvisa and ZeroMQ behind one small interface."""

import errno
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Protocol

from pimae.core.errors import DeviceError, missing_extra


class PortError(DeviceError):
    """The connection itself failed."""


class Port(Protocol):
    address: str

    def open(self) -> None: ...

    def write(self, data: bytes) -> None: ...

    def read_line(self, end: bytes, timeout_s: float) -> bytes:
        """Up to and with `end`. After a timeout the result does not finish with `end`."""

    def read_some(self, timeout_s: float) -> bytes:
        """Whatever comes first, or nothing."""

    def close(self) -> None: ...


@contextmanager
def _connection(*errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except errors as error:
        raise PortError(str(error)) from error


class SerialPort:
    """A COM port, a device file, or any pyserial URL such as socket://host:port."""

    def __init__(self, address: str, baud: int) -> None:
        self.address, self.baud = address, baud
        self._serial: Any = None

    def open(self) -> None:
        import serial

        try:
            self._serial = serial.serial_for_url(
                self.address, self.baud, exclusive=True, write_timeout=2
            )
        except (OSError, ValueError) as error:
            # Windows reports a port in use as "Access is denied".
            code = getattr(error, "errno", None)
            if code in (errno.EAGAIN, errno.EBUSY) or "PermissionError" in str(error):
                raise PortError("the port is busy; close the other program that uses it") from error
            if code == errno.EACCES:
                raise PortError(
                    "you have no permission to use it; on Linux join the group dialout"
                ) from error
            raise PortError(f"is it plugged in, and is the address right? ({error})") from error

    def _wait_at_most(self, timeout_s: float) -> None:
        if self._serial.timeout != timeout_s:  # setting it reconfigures the port
            self._serial.timeout = timeout_s

    def write(self, data: bytes) -> None:
        with _connection(OSError):
            self._serial.write(data)

    def read_line(self, end: bytes, timeout_s: float) -> bytes:
        with _connection(OSError):
            self._wait_at_most(timeout_s)
            return self._serial.read_until(end, 4096)

    def read_some(self, timeout_s: float) -> bytes:
        with _connection(OSError):
            self._wait_at_most(0)
            deadline_s = time.monotonic() + timeout_s
            while not (data := self._serial.read(2**20)) and time.monotonic() < deadline_s:
                time.sleep(0.001)
            return data

    def close(self) -> None:
        if self._serial is not None:
            with suppress(OSError):
                self._serial.close()
            self._serial = None


class VisaPort:
    """A VISA resource. It is never cleared: that hangs some devices and wipes others."""

    def __init__(self, address: str, backend: str, baud: int | None = None) -> None:
        self.address, self.backend, self.baud = address, backend, baud
        self._resource: Any = None
        self._end = b""

    def open(self) -> None:
        import pyvisa

        try:
            self._resource = pyvisa.ResourceManager(self.backend).open_resource(
                self.address, open_timeout=3000
            )
            if self.baud and self.address.upper().startswith("ASRL"):
                self._resource.baud_rate = self.baud
        except Exception as error:  # pyvisa-py raises a bare Exception for a failed connection
            busy = "BUSY" in str(error).upper() or "PermissionError" in str(error)
            hint = "the port is busy" if busy else "is it plugged in, and is the address right?"
            raise PortError(f"{hint} ({' '.join(str(error).split())})") from error
        self._end = b""

    def write(self, data: bytes) -> None:
        import pyvisa

        with _connection(OSError, pyvisa.Error):
            self._resource.write_raw(data)

    def _read(self, timeout_s: float, single_byte: bool) -> bytes:
        import pyvisa

        with _connection(OSError, pyvisa.Error):
            self._resource.timeout = max(1, round(timeout_s * 1000))
            try:
                return self._resource.read_bytes(1) if single_byte else self._resource.read_raw()
            except pyvisa.VisaIOError as error:
                if error.error_code != pyvisa.constants.StatusCode.error_timeout:
                    raise
                return b""

    def read_line(self, end: bytes, timeout_s: float) -> bytes:
        if end != self._end:
            self._resource.read_termination, self._end = end.decode(), end
        return self._read(timeout_s, single_byte=False)

    def read_some(self, timeout_s: float) -> bytes:
        return self._read(timeout_s, single_byte=True)

    def close(self) -> None:
        if self._resource is not None:
            with suppress(Exception):
                self._resource.close()
            self._resource = None


class ZmqPort:
    """A ZeroMQ request socket. Messages have no terminator, so one is added on reading."""

    def __init__(self, address: str) -> None:
        self.address = address if "://" in address else f"tcp://{address}:5555"
        self._socket: Any = None
        self._awaiting_reply = False

    def open(self) -> None:
        try:
            import zmq
        except ImportError:
            raise missing_extra("this detector", "pyzmq") from None
        with _connection(zmq.ZMQError):
            self._socket = zmq.Context.instance().socket(zmq.REQ)
            self._socket.linger = 0
            self._socket.connect(self.address)
        self._awaiting_reply = False

    def write(self, data: bytes) -> None:
        if self._awaiting_reply:  # the socket is stuck, and a new one also drops the late reply
            self.close()
            self.open()
        self._socket.send(data)
        self._awaiting_reply = True

    def read_line(self, end: bytes, timeout_s: float) -> bytes:
        if not self._awaiting_reply or not self._socket.poll(timeout_s * 1000):
            return b""
        self._awaiting_reply = False
        return self._socket.recv().strip() + end

    def read_some(self, timeout_s: float) -> bytes:
        return self.read_line(b"\n", timeout_s)

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
            self._socket = None

"""Putting an emulator on a loopback port, where real drivers can reach it on any system."""

import select
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from pimae.core.errors import import_extra

if TYPE_CHECKING:
    from pimae.sim.emulators.wire import Emulator

_POLL_S = 0.02


class Disconnect(Exception):
    """The server is to drop its client."""


@contextmanager
def serving(emulator: "Emulator") -> Iterator[str]:
    """Yields the address, as the emulated device's driver wants it."""
    zeromq = emulator.address_format.startswith("tcp://")
    with (_zmq_server if zeromq else _tcp_server)(emulator) as port:
        yield emulator.address_format.format(port=port)


@contextmanager
def _repeating(step: Callable[[], None]) -> Iterator[None]:
    stop = threading.Event()

    def repeat() -> None:
        while not stop.is_set():
            step()

    thread = threading.Thread(target=repeat, name="pimae-emulator", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(1)  # it may be sitting out a long gate in real time


@contextmanager
def _tcp_server(emulator: "Emulator") -> Iterator[int]:
    sockets = [socket.create_server(("127.0.0.1", 0))]

    def step() -> None:
        for ready in select.select(sockets, [], [], _POLL_S)[0]:
            if ready is sockets[0]:
                sockets.append(ready.accept()[0])
                sockets[-1].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                continue
            with suppress(Disconnect, OSError):
                if data := ready.recv(65536):
                    ready.sendall(emulator.feed(data))
                    continue
            sockets.remove(ready)
            ready.close()

    try:
        with _repeating(step):
            yield sockets[0].getsockname()[1]
    finally:
        for each in sockets:
            each.close()


@contextmanager
def _zmq_server(emulator: "Emulator") -> Iterator[int]:
    zmq = import_extra("zmq", "this detector")
    router = zmq.Context.instance().socket(zmq.ROUTER)
    port = router.bind_to_random_port("tcp://127.0.0.1")

    def step() -> None:
        if router.poll(int(_POLL_S * 1000)):
            client, gap, command = router.recv_multipart()
            with suppress(Disconnect):
                reply = emulator.feed_line(command)
                # Messages come whole or not at all, and a late one goes to a socket that is gone.
                if not emulator.take_held() and reply:
                    router.send_multipart([client, gap, reply])

    try:
        with _repeating(step):
            yield port
    finally:
        router.close(0)

"""The web server, on a thread of its own and on this computer alone."""

import asyncio
import logging
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from logging.handlers import QueueHandler, QueueListener
from pathlib import Path
from queue import SimpleQueue

from aiohttp import web

from pimae.console import bench_routes, downloads, frame_routes, run_routes
from pimae.console.folder import Folder
from pimae.console.guard import add_headers, guard
from pimae.console.handlers import SESSION
from pimae.console.session import Session
from pimae.console.station import Station
from pimae.core.errors import InputError
from pimae.core.store import Run
from pimae.instrument.stopping import stop_all_before_a_fatal_signal

_PAGE = Path(__file__).with_name("page")
_LAST_ANSWERS_S = 0.2


def open_session(run: Path | None, rig: Path | None, emulate: bool) -> Session:
    """A session on the folder that `run` lies in, or else on the present folder."""
    path = Run(run).path.resolve() if run else None
    station = Station(Folder(path.parent if path else Path()), rig and rig.resolve(), emulate)
    _ = station.plan  # a faulty rig file is named in the terminal, now
    return Session(station, path.name if path else None)


def _application(session: Session, token: str) -> web.Application:
    page = (_PAGE / "index.html").read_text("utf-8").replace("{token}", token)

    async def index(request: web.Request) -> web.Response:
        return web.Response(text=page, content_type="text/html")

    async def plotly(request: web.Request) -> web.FileResponse:
        return web.FileResponse(str(files("plotly") / "package_data" / "plotly.min.js"))

    api = web.Application()
    api[SESSION] = session
    for part in (bench_routes, run_routes, frame_routes, downloads):
        api.add_routes(part.ROUTES)
    app = web.Application(middlewares=[guard(token)])
    app.on_response_prepare.append(add_headers)
    app.add_subapp(f"/{token}/api", api)
    app.router.add_get("/", index)
    app.router.add_get(f"/{token}/plotly.js", plotly)
    app.router.add_static(f"/{token}/page", _PAGE)
    return app


@contextmanager
def _logging_apart() -> Iterator[None]:
    """The server's thread carries Stop, so it must not wait for a terminal that is blocked."""
    handler = QueueHandler(SimpleQueue())
    loggers = [logging.getLogger(name) for name in ("asyncio", "aiohttp")]
    QueueListener(handler.queue, logging.getLogger()).start()  # type: ignore[arg-type]
    for logger in loggers:
        logger.addHandler(handler)
        logger.propagate = False
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeHandler(handler)
            logger.propagate = True
        handler.queue.put_nowait(None)  # ends the listener, without waiting for it


@contextmanager
def serving(session: Session, port: int = 0) -> Iterator[str]:
    """Yields the page's URL. However the block ends, the mirror is parked."""
    stop_all_before_a_fatal_signal()
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(f"cannot listen on port {port}; give another --port. {error}") from error
    # Windows' usual loop stops listening for good if one connection is dropped as it arrives.
    token, loop = secrets.token_hex(16), asyncio.SelectorEventLoop()
    runner = web.AppRunner(
        _application(session, token), access_log=None, shutdown_timeout=_LAST_ANSWERS_S
    )
    thread = threading.Thread(target=loop.run_forever, name="pimae-server", daemon=True)
    thread.start()
    try:
        asyncio.run_coroutine_threadsafe(runner.setup(), loop).result()
        asyncio.run_coroutine_threadsafe(web.SockSite(runner, listener).start(), loop).result()
        with _logging_apart():
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/?token={token}"
    finally:
        session.close()
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()

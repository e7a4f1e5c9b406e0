"""The requests that drive the bench, and the socket on which each page hears the state."""

import asyncio
import json
import time
from contextlib import suppress
from typing import Any

from aiohttp import web

from pimae.console import calibrating
from pimae.console.form import SCENES, WITHOUT_PERCENTAGE
from pimae.console.handlers import SESSION, Arguments, answering
from pimae.console.pictures import colour_tables
from pimae.console.session import Session
from pimae.core.errors import InputError
from pimae.reconstruction.pipeline import METHODS

_LOOK_EVERY_S, _DURING_A_SCAN_S = 0.04, 0.25
_SIGN_OF_LIFE_S, _HEARTBEAT_S = 1.0, 10.0


def _welcome(session: Session, arguments: Arguments) -> dict[str, Any]:
    station = session.station
    return {
        "source": station.plan.source,
        "rig": station.rig and station.rig.name,
        "folder": str(station.folder.path),
        "times_photons": station.plan.times_photons,
        "draft": session.draft,
        "scenes": SCENES,
        "methods": METHODS,
        "without_percentage": WITHOUT_PERCENTAGE,
        "colour_maps": colour_tables(),
    }


def _plan(session: Session, arguments: Arguments) -> dict[str, Any]:
    return session.plan(arguments.values)


def _scan(session: Session, arguments: Arguments) -> dict[str, Any]:
    return session.scan(arguments.values)


def _resume(session: Session, arguments: Arguments) -> None:
    session.resume(arguments.text("run"))


def _align(session: Session, arguments: Arguments) -> dict[str, Any]:
    timing, running = (arguments.get(name, bool, False) for name in ("timing", "running"))
    return {"mistakes": session.align(arguments.text("scene").strip() or "H", timing, running)}


def _point(session: Session, arguments: Arguments) -> None:
    session.alignment().point(arguments.get("x", float), arguments.get("y", float))


def _shutter(session: Session, arguments: Arguments) -> None:
    session.alignment().wants_light = arguments.get("open", bool)


def _calibrate(session: Session, arguments: Arguments) -> dict[str, Any]:
    return {"mistakes": session.calibrate(arguments.text("kind"), arguments.values)}


def _answer(session: Session, arguments: Arguments) -> None:
    if calibration := session.doing(calibrating.GuidedCalibration):
        calibration.answer(arguments.get("step", int))


def _dismiss(session: Session, arguments: Arguments) -> None:
    session.notices.dismiss(arguments.get("id", int))


def _report(session: Session, arguments: Arguments) -> dict[str, Any]:
    return calibrating.report(session.station)


def _figure(session: Session, arguments: Arguments) -> web.FileResponse:
    if not (file := calibrating.figures(session.station).get(arguments.text("kind"))):
        raise InputError("that has not been calibrated")
    return web.FileResponse(file)


def _target(session: Session, arguments: Arguments) -> web.Response:
    return web.Response(body=calibrating.target_pdf(), content_type="application/pdf")


async def _socket(request: web.Request) -> web.WebSocketResponse:
    """A page's one message is `stop`. It comes this way, where no picture queues ahead of it."""
    session, socket = request.app[SESSION], web.WebSocketResponse(heartbeat=_HEARTBEAT_S)
    await socket.prepare(request)
    telling = asyncio.create_task(_tell_state(session, socket))
    session.pages += 1
    try:
        async for message in socket:
            if message.data == "stop":
                session.stop()
    finally:
        session.pages -= 1
        telling.cancel()
    return socket


async def _tell_state(session: Session, socket: web.WebSocketResponse) -> None:
    told, told_s = None, 0.0
    with suppress(ConnectionError):
        while True:
            state = session.state()
            if state != told or time.monotonic() - told_s > _SIGN_OF_LIFE_S:
                told, told_s = state, time.monotonic()
                await socket.send_str(json.dumps(state))
            scanning = state["activity"] and state["activity"].get("run")
            await asyncio.sleep(_DURING_A_SCAN_S if scanning else _LOOK_EVERY_S)


ROUTES = [
    web.get("/socket", _socket),
    web.get("/welcome", answering(_welcome)),
    web.get("/calibration", answering(_report)),
    web.get("/calibration-figure", answering(_figure)),
    web.get("/target", answering(_target)),
    web.post("/plan", answering(_plan)),
    web.post("/scan", answering(_scan)),
    web.post("/resume", answering(_resume)),
    web.post("/align", answering(_align)),
    web.post("/point", answering(_point)),
    web.post("/shutter", answering(_shutter)),
    web.post("/calibrate", answering(_calibrate)),
    web.post("/answer", answering(_answer)),
    web.post("/dismiss", answering(_dismiss)),
]

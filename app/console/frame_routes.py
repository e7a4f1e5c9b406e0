"""The requests about the frame in view: its pictures, and the numbers that are read from it."""

from typing import Any

from aiohttp import web

from pimae.console import measurements
from pimae.console.form import number, quantity, read_region
from pimae.console.frame_views import FrameView, StoredView
from pimae.console.handlers import Arguments, answering
from pimae.console.histograms import region_histogram
from pimae.console.notices import warnings_to
from pimae.console.session import Session
from pimae.core.errors import InputError
from pimae.reconstruction.depth.gates import parse_gates
from pimae.reconstruction.points.run_geometry import run_cloud
from pimae.scanpatterns.layout import Region


def stored_view(session: Session, arguments: Arguments) -> StoredView:
    """What a page's address names."""
    return session.runs.view(
        arguments.text("run"),
        arguments.whole("frame", 0),
        arguments.text("result") or None,
        next(iter(parse_gates(arguments.text("gate") or None)), None),
        arguments.whole("surface", 0),
    )


def _view(session: Session, arguments: Arguments) -> FrameView:
    return session.live(arguments.text("run")) or stored_view(session, arguments)


def _numbers(arguments: Arguments, name: str) -> list[float]:
    return [number(part) for part in arguments.text(name).split(",") if part]


def _box(view: FrameView, arguments: Arguments) -> Region:
    shape, text = view.run.header.shape, arguments.text("box")
    return read_region(text, shape) if text else (0, 0, *shape)


def _cut(view: FrameView, arguments: Arguments) -> tuple[list[str], Region, int]:
    return arguments.text("layers").split(","), _box(view, arguments), arguments.whole("step", 1)


def _uncached(body: bytes) -> web.Response:
    return web.Response(body=body, headers={"Cache-Control": "no-store"})


def _layers(session: Session, arguments: Arguments) -> web.Response:
    view = _view(session, arguments)
    layers = view.measured() if arguments.text("part") == "measured" else view.result()
    most = returns.most if (returns := layers.held.returns) else 0
    return _uncached(layers.packed(*_cut(view, arguments), surfaces=most))


def _growth(session: Session, arguments: Arguments) -> web.Response:
    """What has changed in a running scan since the page's two stamps; nothing once it is over."""
    if not (view := session.live(arguments.text("run"))):
        return _uncached(b"")
    measured, result = arguments.whole("measured", 0), arguments.whole("result", 0)
    cut = _cut(view, arguments)
    view.await_preview(result)
    parts = view.measured().packed_since(measured, *cut), view.result().packed_since(result, *cut)
    return _uncached(b"".join(parts))


def _region(session: Session, arguments: Arguments) -> dict[str, Any]:
    return measurements.region_facts(view := _view(session, arguments), _box(view, arguments))


def _histogram(session: Session, arguments: Arguments) -> dict[str, Any]:
    view = _view(session, arguments)
    channel = arguments.whole("channel", 0) if arguments.text("channel") else None
    drawn = region_histogram(view, _box(view, arguments), _numbers(arguments, "within_m"), channel)
    return {"histogram": drawn, "gate_m": view.gate and view.gate.to_json()}


def _profile(session: Session, arguments: Arguments) -> dict[str, Any]:
    if len(ends := _numbers(arguments, "line")) != 4:
        raise InputError("a line is the row and column of each of its ends")
    return measurements.profile(_view(session, arguments), ends[:2], ends[2:])


def _points(session: Session, arguments: Arguments) -> dict[str, Any]:
    return measurements.points(_view(session, arguments), arguments.text("result") or None)


def _gate(session: Session, arguments: Arguments) -> None:
    """Nothing, or a refusal that says where the photons are."""
    stored_view(session, arguments)


def _quantity(session: Session, arguments: Arguments) -> float:
    return quantity(arguments.text("text").strip(), arguments.text("unit"))


def _objects(session: Session, arguments: Arguments) -> list[dict[str, Any]]:
    from pimae.points.scenes import objects

    run = session.runs.open(arguments.text("run"))
    with warnings_to(session.notices.add):
        cloud = run_cloud(run, arguments.whole("frame", 0), arguments.text("result") or None)
        return [each.to_json() for each in objects(cloud)]


ROUTES = [
    web.get("/layers", answering(_layers)),
    web.get("/growth", answering(_growth)),
    web.get("/region", answering(_region)),
    web.get("/histogram", answering(_histogram)),
    web.get("/quantity", answering(_quantity)),
    web.get("/profile", answering(_profile)),
    web.get("/points", answering(_points)),
    web.get("/gate", answering(_gate)),
    web.get("/objects", answering(_objects)),
]

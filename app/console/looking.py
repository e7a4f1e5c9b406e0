"""The requests about runs: listing, showing, measuring, reconstructing and exporting them."""

import asyncio
import re
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from aiohttp import web

from pimae.console import inspecting
from pimae.console.folder import Folder, card
from pimae.console.form import number, read_region
from pimae.console.hearing import warnings_to
from pimae.console.layers import Layers
from pimae.console.requests import SESSION, Asked, answering, refusal
from pimae.console.session import Session
from pimae.console.sights import MOST_PREVIEW_PIXELS, Sight
from pimae.core.errors import InputError, PimaeError
from pimae.core.store import Run
from pimae.core.tables import require_known, whole
from pimae.files.exporting import export
from pimae.reconstruction.depth.gates import parse_gates, require_photons
from pimae.reconstruction.pipeline import METHODS
from pimae.reconstruction.run_points import run_cloud
from pimae.scanpatterns.pattern import Region

_DOWNLOAD_CHUNK = 2**20


def _whole(asked: Asked, name: str, least: int) -> int:
    return whole(name, number(asked.text(name) or str(least)), least, 2**31)


def _sight(session: Session, asked: Asked) -> Sight:
    name, gates = asked.text("run"), parse_gates(asked.text("gate") or None)
    return session.live(name) or session.runs.sight(
        name, _whole(asked, "frame", 0), asked.text("result") or None, next(iter(gates), None)
    )


def _box(sight: Sight, asked: Asked, name: str = "box") -> Region:
    shape = sight.run.header.shape
    return read_region(asked.text(name), shape) if asked.text(name) else (0, 0, *shape)


def _cut(sight: Sight, asked: Asked) -> tuple[list[str], Region, int]:
    return asked.text("layers").split(","), _box(sight, asked), _whole(asked, "step", 1)


def _unkept(body: bytes) -> web.Response:
    return web.Response(body=body, headers={"Cache-Control": "no-store"})


def _runs(session: Session, asked: Asked) -> list[dict[str, Any]]:
    return session.station.folder.search(asked.text("words"), _whole(asked, "most", 1))


def _run(session: Session, asked: Asked) -> dict[str, Any]:
    live = session.live(name := asked.text("run"))
    run = live.run if live else session.runs.open(name)
    try:
        session.station.require_own(run)
        foreign = None
    except InputError as error:
        foreign = str(error)
    height, width = run.header.shape
    return card(run) | {
        "live": bool(live),
        "frames_reached": run.last_frame + 1,
        "dwell_s": run.dwell_s,
        "tangent_per_px": run.header.tangent_per_px,
        "previews": height * width <= MOST_PREVIEW_PIXELS,
        "foreign": foreign,
        "latest": run.latest_reconstruction(),
        "results": [
            {"name": name, "gate_m": details.get("gate_m"), "movie": details.get("movie")}
            | {"stale": details["visits"] != run.visit_count}
            for name, details in run.reconstructions().items()
        ],
    }


def _layers(session: Session, asked: Asked) -> web.Response:
    sight = _sight(session, asked)
    layers = sight.measured() if asked.text("part") == "measured" else sight.result()
    return _unkept(layers.packed(*_cut(sight, asked)))


def _growth(session: Session, asked: Asked) -> web.Response:
    """What has changed in a running scan since the page's two stamps; nothing once it is over."""
    if not (sight := session.live(asked.text("run"))):
        return _unkept(b"")
    measured, result = _whole(asked, "measured", 0), _whole(asked, "result", 0)
    cut = _cut(sight, asked)
    sight.await_preview(result)
    parts = sight.measured().packed_since(measured, *cut), sight.result().packed_since(result, *cut)
    return _unkept(b"".join(parts))


def _region(session: Session, asked: Asked) -> dict[str, Any]:
    within_m = [number(end) for end in asked.text("within_m").split(",") if end]
    return inspecting.region_facts(sight := _sight(session, asked), _box(sight, asked), within_m)


def _profile(session: Session, asked: Asked) -> dict[str, Any]:
    sight = _sight(session, asked)
    return inspecting.profile(sight, _box(sight, asked, "start")[:2], _box(sight, asked, "end")[:2])


def _points(session: Session, asked: Asked) -> dict[str, Any]:
    return inspecting.points(_sight(session, asked), asked.text("result") or None)


def _gate(session: Session, asked: Asked) -> list[float]:
    """Its ends in metres, or a refusal that says where the photons are."""
    sight, (gate,) = _sight(session, asked), parse_gates(asked.text("gate"))
    require_photons([gate], sight.run, sight.calibration)
    return gate.to_json()


def _objects(session: Session, asked: Asked) -> list[dict[str, Any]]:
    from pimae.points.scenes import objects

    run = session.runs.open(asked.text("run"))
    with warnings_to(session.notices.add):
        cloud = run_cloud(run, _whole(asked, "frame", 0), asked.text("result") or None)
        return [each.to_json() for each in objects(cloud)]


def _thumbnail(session: Session, asked: Asked) -> web.Response:
    folder = session.station.folder
    run = folder.open(asked.text("run"))
    state = run.header.created, run.visit_count, run.latest_reconstruction()
    return web.Response(body=_drawn(folder, run.path.name, *state), content_type="image/png")


@lru_cache(2000)
def _drawn(folder: Folder, name: str, created: str, visits: int, result: str | None) -> bytes:
    run = Run(folder.run_path(name))
    if result:
        return Layers(run.layers(result, 0)).thumbnail("intensity")
    return Layers.measured(run.frame()).thumbnail("counts")


def _reconstruct(session: Session, asked: Asked) -> None:
    require_known("method", method := asked.text("method"), METHODS)
    session.reconstruct(
        session.station.folder.open(asked.text("run")).path,
        method=method,
        gate=asked.text("gate") or None,
        movie=asked.get("movie", bool, False),
        quality=asked.text("quality") or None,
    )


def _exported(session: Session, asked: Asked, folder: Path) -> Path:
    if not re.fullmatch("[a-z]{3,4}", suffix := asked.text("format")):
        raise InputError(f"{suffix!r} is not a format")
    with warnings_to(session.notices.add):
        return export(
            session.station.folder.open(asked.text("run")),
            folder / f"export.{suffix}",
            layer=asked.text("layer") or None,
            frame=_whole(asked, "frame", 0) if asked.text("frame") else None,
            reconstruction=asked.text("result") or None,
        )


async def _export(request: web.Request) -> web.StreamResponse:
    """Through a temporary file, so that a download leaves nothing in the folder."""
    with TemporaryDirectory() as folder:
        try:
            arguments = request.app[SESSION], Asked(request.query), Path(folder)
            path = await asyncio.to_thread(_exported, *arguments)
        except (PimaeError, OSError) as error:
            return refusal(error)
        response = web.StreamResponse(headers={"Content-Disposition": "attachment"})
        response.content_length = path.stat().st_size
        await response.prepare(request)
        with path.open("rb") as file:
            while chunk := file.read(_DOWNLOAD_CHUNK):
                await response.write(chunk)
        return response


ROUTES = [
    web.get("/runs", answering(_runs)),
    web.get("/run", answering(_run)),
    web.get("/layers", answering(_layers)),
    web.get("/growth", answering(_growth)),
    web.get("/region", answering(_region)),
    web.get("/profile", answering(_profile)),
    web.get("/points", answering(_points)),
    web.get("/gate", answering(_gate)),
    web.get("/objects", answering(_objects)),
    web.get("/thumbnail", answering(_thumbnail)),
    web.get("/export", _export),
    web.post("/reconstruct", answering(_reconstruct)),
]

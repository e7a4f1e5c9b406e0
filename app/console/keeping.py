"""The requests about whole runs: listing, describing, reconstructing and exporting them."""

import asyncio
import re
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from aiohttp import web

from pimae.console.folder import Folder, card
from pimae.console.layers import Layers
from pimae.console.notices import warnings_to
from pimae.console.requests import SESSION, Asked, answering, refusal
from pimae.console.session import Session
from pimae.console.sights import MOST_PREVIEW_PIXELS
from pimae.core.errors import InputError, PimaeError
from pimae.core.store import Run
from pimae.core.tables import require_known
from pimae.files.exporting import export
from pimae.reconstruction.pipeline import METHODS

_DOWNLOAD_CHUNK = 2**20


def _runs(session: Session, asked: Asked) -> list[dict[str, Any]]:
    return session.station.folder.search(asked.text("words"), asked.whole("most", 1))


def _run(session: Session, asked: Asked) -> dict[str, Any]:
    live = session.live(name := asked.text("run"))
    run = live.run if live else session.runs.open(name)
    try:
        session.station.require_own(run)
        foreign = None
    except InputError as error:
        foreign = str(error)
    (height, width), settings = run.header.shape, run.header.settings
    earlier = settings.get("extend") or settings.get("of")
    return card(run) | {
        "live": bool(live),
        "frames_reached": run.last_frame + 1,
        "dwell_s": run.dwell_s,
        "tangent_per_px": run.header.tangent_per_px,
        "previews": height * width <= MOST_PREVIEW_PIXELS,
        "foreign": foreign,
        "earlier": earlier and Path(earlier).name,
        "latest": run.latest_reconstruction(),
        "results": [
            {
                "name": name,
                "gate_m": details.get("gate_m"),
                "movie": "movie_weights_sha256" in details,
                "stale": details["visits"] != run.visit_count,
            }
            for name, details in run.reconstructions().items()
        ],
    }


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
            frame=asked.whole("frame", 0) if asked.text("frame") else None,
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
    web.get("/thumbnail", answering(_thumbnail)),
    web.get("/export", _export),
    web.post("/reconstruct", answering(_reconstruct)),
]

"""The requests about whole runs: listing, describing, reconstructing and exporting them."""

import asyncio
import re
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from aiohttp import web

from pimae.console.folder import Folder, card
from pimae.console.frame_views import MOST_PREVIEW_PIXELS
from pimae.console.handlers import SESSION, Arguments, answering, refusal
from pimae.console.notices import warnings_to
from pimae.console.pictures import Pictures, offered
from pimae.console.session import Session
from pimae.core.checks import require_known
from pimae.core.errors import InputError, PimaeError
from pimae.core.layers import COUNTS, EXPOSURE, Layer, measured_layers
from pimae.core.store import Run
from pimae.files.exporting import export
from pimae.reconstruction.pipeline import METHODS, Pipeline
from pimae.reconstruction.stage import Conditions

_DOWNLOAD_CHUNK = 2**20


def _runs(session: Session, arguments: Arguments) -> list[dict[str, Any]]:
    return session.station.folder.search(arguments.text("words"), arguments.whole("most", 1))


def _layers(run: Run) -> list[Layer]:
    """Those of the measurement, of a preview and of the stored results, without their values."""
    # A classical method names a preview's layers, and loads no network to do so.
    names = [each.name for each in run.header.channels]
    timed = run.header.timebase is not None
    conditions = Conditions(run.calibration(), timed=timed, channels=names)
    stages = Pipeline("nearest").stages(run.header.shape, conditions)
    layers = [layer for stage in stages for layer in stage.layers]
    for details in run.reconstructions().values():
        layers += map(Layer.from_json, details["descriptions"])
    return [
        COUNTS,
        *{layer.name: layer for layer in layers}.values(),
        *[EXPOSURE] * bool(run.dwell_s),
    ]


def _run(session: Session, arguments: Arguments) -> dict[str, Any]:
    live = session.live(name := arguments.text("run"))
    run = live.run if live else session.runs.open(name)
    try:
        session.station.require_own(run)
        foreign = None
    except InputError as error:
        foreign = str(error)
    (height, width), scan = run.header.shape, run.header.scan
    earlier = scan and (scan.extend or scan.of)
    return card(run) | {
        "live": bool(live),
        "frames_reached": run.last_frame + 1,
        "dwell_s": run.dwell_s,
        "tangent_per_px": run.header.tangent_per_px,
        "previews": height * width <= MOST_PREVIEW_PIXELS,
        "foreign": foreign,
        "earlier": earlier and Path(earlier).name,
        "latest": run.latest_reconstruction(),
        "layers": offered(_layers(run)),
        "results": [
            {
                "name": name,
                "gate_m": details.get("gate_m"),
                "movie": details["movie"],
                "layers": details["layers"],
                "stale": details["visits"] != run.visit_count,
            }
            for name, details in run.reconstructions().items()
        ],
    }


def _thumbnail(session: Session, arguments: Arguments) -> web.Response:
    folder = session.station.folder
    run = folder.open(arguments.text("run"))
    state = run.header.created, run.visit_count, run.latest_reconstruction()
    return web.Response(body=_drawn(folder, run.path.name, *state), content_type="image/png")


@lru_cache(2000)
def _drawn(folder: Folder, name: str, created: str, visits: int, result: str | None) -> bytes:
    run = Run(folder.run_path(name))
    if result:
        return Pictures(run.reconstruction(0, result).values()).thumbnail("intensity")
    return Pictures(measured_layers(run.frame())).thumbnail("counts")


def _reconstruct(session: Session, arguments: Arguments) -> None:
    require_known("method", method := arguments.text("method"), METHODS)
    session.reconstruct(
        session.station.folder.open(arguments.text("run")).path,
        method=method,
        gate=arguments.text("gate") or None,
        movie=arguments.get("movie", bool, False),
        quality=arguments.text("quality") or None,
    )


def _exported(session: Session, arguments: Arguments, folder: Path) -> Path:
    if not re.fullmatch("[a-z]{3,4}", suffix := arguments.text("format")):
        raise InputError(f"{suffix!r} is not a format")
    with warnings_to(session.notices.add):
        return export(
            session.station.folder.open(arguments.text("run")),
            folder / f"export.{suffix}",
            layer=arguments.text("layer") or None,
            frame=arguments.whole("frame", 0) if arguments.text("frame") else None,
            reconstruction=arguments.text("result") or None,
        )


async def _export(request: web.Request) -> web.StreamResponse:
    """Through a temporary file, so that a download leaves nothing in the folder."""
    with TemporaryDirectory() as folder:
        try:
            arguments = request.app[SESSION], Arguments(request.query), Path(folder)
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

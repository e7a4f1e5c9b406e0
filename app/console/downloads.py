"""Downloads. A picture is made from the same view as its pane, and the rest by `export`."""

import asyncio
import json
import re
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from aiohttp import web
from PIL.PngImagePlugin import PngInfo

from pimae.console.form import number
from pimae.console.frame_routes import stored_view
from pimae.console.frame_views import StoredView
from pimae.console.handlers import SESSION, Arguments, refusal
from pimae.console.notices import warnings_to
from pimae.console.pictures import COLOUR_MAPS, Pictures, coloured
from pimae.console.session import Session
from pimae.core.checks import require_known
from pimae.core.errors import InputError, PimaeError
from pimae.files.exporting import export, write_stack
from pimae.reports.arrays import Stack

_CHUNK_BYTES = 2**20


def _holding(view: StoredView, layer: str) -> Pictures:
    pictures = view.measured() if layer in view.measured().pictures else view.result()
    if layer not in pictures.pictures:
        raise InputError(f"there is no picture {layer!r} in view; press Reconstruct")
    return pictures


def _png(view: StoredView, arguments: Arguments, path: Path) -> None:
    pictures, texts = _holding(view, layer := arguments.text("layer")), PngInfo()
    require_known("colour map", colours := arguments.text("colours"), COLOUR_MAPS)
    low, high = (number(arguments.text(end)) for end in ("low", "high"))
    if note := view.run.header.note:
        texts.add_itxt("Description", note)
    if tags := view.run.header.tags:
        texts.add_itxt("Tags", json.dumps(tags, ensure_ascii=False))
    coloured(pictures.pictures[layer], colours, low, high).save(path, pnginfo=texts)


def _stack(view: StoredView, layer: str, every: bool) -> Stack:
    def read(block: range) -> np.ndarray:
        views = (replace(view, index=index) for index in block)
        return np.array([_holding(each, layer).pictures[layer] for each in views])

    frames = range(view.run.last_frame + 1) if every else range(view.index, view.index + 1)
    return Stack(_holding(view, layer).held.pictures()[layer], frames, view.run.header.shape, read)


def _exported(session: Session, arguments: Arguments, folder: Path) -> Path:
    if not re.fullmatch("[a-z]{3,4}", suffix := arguments.text("format")):
        raise InputError(f"{suffix!r} is not a format")
    view, path = stored_view(session, arguments), folder / f"export.{suffix}"
    layer, every = arguments.text("layer"), bool(arguments.text("every"))
    if suffix == "png":
        _png(view, arguments, path)
    elif suffix in ("tif", "gif"):
        write_stack(view.run, path, _stack(view, layer, every), view.result_name)
    elif arguments.text("gate"):
        raise InputError(f"a {suffix.upper()} file needs a stored result; press Keep first")
    else:
        with warnings_to(session.notices.add):
            export(
                view.run,
                path,
                layer=layer or None,
                frame=None if every else view.index,
                reconstruction=None if suffix == "csv" else view.result_name,
            )
    return path


async def _export(request: web.Request) -> web.StreamResponse:
    """Through a temporary file, so that a download leaves nothing in the folder."""
    with TemporaryDirectory() as folder:
        try:
            arguments = request.app[SESSION], Arguments(request.query), Path(folder)
            path = await asyncio.to_thread(_exported, *arguments)
        except (PimaeError, OSError) as error:
            return refusal(request, error)
        response = web.StreamResponse(headers={"Content-Disposition": "attachment"})
        response.content_length = path.stat().st_size
        await response.prepare(request)
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                await response.write(chunk)
        return response


ROUTES = [web.get("/export", _export)]

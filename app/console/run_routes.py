"""The requests about whole runs: listing, describing and reconstructing them."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from aiohttp import web

from pimae.console.folder import Folder, card, channel_names
from pimae.console.frame_views import MOST_PREVIEW_PIXELS, REFLECTIVITY, ratio_of, ratios
from pimae.console.handlers import Arguments, answering
from pimae.console.live import LiveScan
from pimae.console.pictures import Pictures, offered
from pimae.console.session import Session
from pimae.core.checks import require_known
from pimae.core.errors import InputError
from pimae.core.layers import COUNTS, EXPOSURE, Layer, measured_layers
from pimae.core.store import Run
from pimae.reconstruction.pipeline import METHODS, Pipeline
from pimae.reconstruction.stage import Conditions
from pimae.reports.assumptions import assumption_lines
from pimae.reports.choice import describe_choice


def _runs(session: Session, arguments: Arguments) -> list[dict[str, Any]]:
    scanning = scan.state()["run"] if (scan := session.doing(LiveScan)) else None
    words, most = arguments.text("words"), arguments.whole("most", 1)
    return session.station.folder.search(words, most, scanning)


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
        *[REFLECTIVITY] * timed,
        *[EXPOSURE] * bool(run.dwell_s),
    ]


def _field(run: Run) -> list[float] | None:
    """In the mirror's commands: its top edge, counted downwards, its left edge, and a pixel."""
    if not (grid := run.header.grid):
        return None
    (height, width), (x, y), pitch = grid.shape, grid.centre, grid.pitch
    return [-y - pitch * height / 2, x - pitch * width / 2, pitch]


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
        "shape": (height, width),
        "field": _field(run),
        "frames": run.header.frames,
        "visits": run.visit_count,
        "timed": run.header.timebase is not None,
        "channels": channel_names(run.header.channels),
        "ratios": list(ratios(run).items()),
        "calibrated": bool(run.header.bench_calibration),
        "choice": "" if live else " ".join(describe_choice(run).values()),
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
                "method": details["method"],
                "pooling": all(
                    each["settings"].get("pooling") is not False for each in details["stages"]
                ),
                "ratio": ratio_of(run, details),
                "calibrated": bool(details["calibration"]),
                "assumed": [line.strip() for line in assumption_lines(details)],
                "layers": details["layers"],
                "stale": details["visits"] != run.visit_count,
            }
            for name, details in run.reconstructions().items()
        ],
    }


def _thumbnail(session: Session, arguments: Arguments) -> web.Response:
    """Or why the run is damaged. Reading all of it waits until no scan needs the computer."""
    folder, name = session.station.folder, arguments.text("run")
    if not session.doing(LiveScan):
        folder.verify(name)
    run = folder.open(name)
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
    run, like = session.station.folder.open(arguments.text("run")), arguments.text("result")
    # A gate was drawn on the ranges of the result in view, which may have had another calibration.
    known = run.calibration(like or None)
    session.reconstruct(
        run.path,
        method=method,
        calibration=None if known == run.calibration() else known,
        gate=arguments.text("gate") or None,
        movie=arguments.get("movie", bool, False),
        quality=arguments.text("quality") or None,
        ratio=arguments.text("ratio") or None,
        pooling=arguments.get("pooling", bool, True),
    )


ROUTES = [
    web.get("/runs", answering(_runs)),
    web.get("/run", answering(_run)),
    web.get("/thumbnail", answering(_thumbnail)),
    web.post("/reconstruct", answering(_reconstruct)),
]

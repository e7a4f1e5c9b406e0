"""The one folder whose runs the console shows. A request names a run in it, never a path."""

import math
import os
import re
import threading
from collections.abc import Hashable, Sequence
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from pimae.console.wording import for_the_page
from pimae.core.errors import InputError, PimaeError, StoreError
from pimae.core.files import free_name
from pimae.core.frame import MAX_FRAMES, MAX_RUN_PIXELS, Channel
from pimae.core.store import Run, refuse_links

_LISTED_NOTE = 300


def continuous_frames(shape: tuple[int, int]) -> int:
    """The number of frames that a continuous scan asks for: as many as a run can hold."""
    return min(MAX_FRAMES, MAX_RUN_PIXELS // math.prod(shape))


def is_continuous(run: Run) -> bool:
    return run.header.frames == continuous_frames(run.header.shape)


def channel_names(channels: Sequence[Channel]) -> list[str]:
    return [each.name or f"channel {number}" for number, each in enumerate(channels)]


def card(run: Run) -> dict[str, Any]:
    """What its header tells of a run. The texts are made here, where they are searched."""
    header, continuous = run.header, is_continuous(run)
    about = [
        "\u00d7".join(map(str, header.shape)),
        header.frames > 1 and ("continuous" if continuous else f"{header.frames} frames"),
        str(header.scan.pattern) if header.scan else header.source,
        header.timebase and "timed",
        len(header.channels) > 1 and f"{len(header.channels)} channels",
    ]
    created = datetime.fromisoformat(header.created).astimezone()
    return {
        "name": run.path.name,
        "created_s": created.timestamp(),
        "when": f"{created:%Y-%m-%d %H:%M}",
        "about": " · ".join(filter(None, about)),  # type: ignore[arg-type]
        "state": "" if run.complete or continuous else "Unfinished",
        "source": header.source,
        "complete": run.complete,
        "note": header.note or "",
        "tags": [f"{name}={value}" for name, value in header.tags.items()],
    }


def _stamp(*paths: Path) -> Hashable:
    """It changes when one of those files does."""
    try:
        return tuple((each.st_mtime_ns, each.st_size) for each in map(os.lstat, paths))
    except OSError:
        return None


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self._finished_card = lru_cache(20_000)(lambda name, stamp: self._card(name))
        self._verified: dict[str, tuple[Hashable, str | None]] = {}
        self._verifying = threading.Lock()

    def new_run(self, kind: str) -> Path:
        return free_name(self.path / f"{kind}-{datetime.now():%Y%m%d-%H%M%S}.zarr")

    def run_path(self, name: str) -> Path:
        """The path of a run in this folder. A link is refused, as it could lead anywhere."""
        path = self.path / name
        if not re.fullmatch(r"[^./\\\0][^/\\\0]{0,254}", name) or path.resolve() != path:
            raise InputError(f"there is no run {name!r} in the console's folder")
        if path.parent != self.path:  # on Windows, as in C:name
            raise InputError(f"{name!r} lies outside the console's folder")
        return path

    def open(self, name: str) -> Run:
        refuse_links(path := self.run_path(name))
        return Run(path)

    def verify(self, name: str) -> None:
        """Read all of a run, unless none of its files has changed since that was last done."""
        path = self.run_path(name)
        with self._verifying:
            stamp = hash(_stamp(*path.rglob("*")))
            if self._verified.get(name, (None,))[0] != stamp:
                try:
                    self.open(name).verify()
                    self._verified[name] = stamp, None
                except PimaeError as error:
                    self._verified[name] = stamp, str(error)
        if fault := self._verified[name][1]:
            raise StoreError(fault)

    def _card(self, name: str) -> dict[str, Any] | None:
        try:
            path = self.run_path(name)
        except InputError:
            return None
        try:
            # Only headers are read, and looking for links in all of a run takes far longer.
            headers = [path / "zarr.json", *path.glob("*/zarr.json")]
            linked = any(each.is_symlink() or each.parent.is_symlink() for each in headers)
            run = self.open(name) if linked else Run(path)
            return None if run.header.calibrates else card(run)
        except (PimaeError, ValueError) as error:
            changed_s = path.stat().st_mtime
            return {"name": name, "created_s": changed_s} | self._damaged(error)

    def _damaged(self, fault: object) -> dict[str, str]:
        return {"state": "Damaged", "fault": for_the_page(fault, self.path)}

    def search(self, words: str, most: int, scanning: str | None = None) -> list[dict[str, Any]]:
        """The runs whose card holds every word. The one that was scanned last comes first."""
        with os.scandir(self.path) as entries:
            changes = [
                (entry.stat().st_mtime_ns, entry.name)
                for entry in entries
                if entry.is_dir(follow_symlinks=False)
                and (entry.name.endswith(".zarr") or Path(entry, "visits", "zarr.json").exists())
            ]
        # Runs of the same second stay in the order in which their folders were filled.
        cards = (self._fresh_card(name, scanning) for _, name in sorted(changes, reverse=True))
        found = [each for each in cards if each and _holds(each, words)]
        found.sort(key=lambda each: -each["created_s"])
        return [each | {"note": each.get("note", "")[:_LISTED_NOTE]} for each in found[:most]]

    def _fresh_card(self, name: str, scanning: str | None) -> dict[str, Any] | None:
        stamp = _stamp(*(self.path / name / part / "zarr.json" for part in ("", "visits")))
        kept = self._finished_card(name, stamp)
        if not (fresh := self._card(name) if kept and not kept.get("complete") else kept):
            return None
        if name == scanning:
            return fresh | {"state": "Scanning"}
        fault = self._verified.get(name, (None, None))[1]
        return fresh | self._damaged(fault) if fault else fresh


def _holds(each: dict[str, Any], words: str) -> bool:
    parts = [each.get(key) for key in ("name", "about", "when", "state", "fault", "source", "note")]
    text = " ".join(filter(None, [*parts, ", ".join(each.get("tags", ()))]))
    text, words = (part.casefold().replace("\u00d7", "x") for part in (text, words))
    return all(word in text for word in words.split())

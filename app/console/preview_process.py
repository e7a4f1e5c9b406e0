"""The preview's network, in a process of its own so that it cannot slow the scan's threads."""

import logging
import multiprocessing
import os
import signal
import threading
import time
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import ndimage
from tqdm import tqdm

from pimae.core.calibration import Calibration
from pimae.core.errors import PimaeError
from pimae.core.frame import Frame, Photons, Timebase
from pimae.core.reconstruction import Reconstruction
from pimae.core.returns import Returns
from pimae.reconstruction.depth.receiver import ASSUMED, Receiver, find_receiver

_NICENESS = 10
_RECEIVER_KEPT_S = 3.0
_STRONG_SHARE = 0.15
_REACH_SPACINGS = 1.5
"""In the typical distance between scanned pixels."""


def _rehearsal() -> Frame:
    """A wall, half scanned. Filling it in loads every model that a scan will need."""
    mask = np.indices((8, 8)).sum(0) % 2 == 0
    pixels = np.flatnonzero(mask)
    photons = Photons(pixels, np.full_like(pixels, 100), np.full_like(pixels, 20), Timebase(50))
    return Frame(20 * mask, mask, 1e-3, photons)


def _with_depth_between(result: Reconstruction, mask: np.ndarray) -> Reconstruction:
    """Its pictures alone, with the nearest strong return as the depth.

    A pixel without a return takes the range of one close by, but no bar.
    """
    layers = dict(result)
    if result.returns and len(rows := result.returns.rows):
        strongest = result.returns.picture("photons", 0, mask.shape).take(rows["pixel"])
        rows = rows[~(rows["photons"] < _STRONG_SHARE * strongest)]
        rows["rank"] = Returns(rows).numbers()[0]
        depth, second = Returns(rows).layers(mask.shape)
        lacking = np.isnan(depth.values)
        apart_px, nearest = ndimage.distance_transform_edt(lacking, return_indices=True)
        close = apart_px <= _REACH_SPACINGS / np.sqrt(mask.mean())
        depth_m = np.where(close, depth.values[tuple(nearest)], np.nan)
        layers |= {depth.name: depth.of(depth_m), second.name: second}
    return Reconstruction(layers.values())


class _RecentReceiver:
    """Finding the receiver is a third of a preview's work, and it changes only with the bench."""

    def __init__(self) -> None:
        self._bench: object = None
        self._receiver: Receiver | None = None
        self._until_s = 0.0

    def of(self, frame: Frame, calibration: Calibration) -> Receiver | None:
        if not (frame.photons and frame.mask.any()):
            return None
        bench = frame.photons.timebase, frame.channels, calibration
        if bench != self._bench or time.monotonic() > self._until_s:
            self._bench, self._receiver = bench, find_receiver([frame], calibration)
            channels = self._receiver.assumptions["channels"]
            shown = any(each["pulse_from"] != ASSUMED for each in channels)
            self._until_s = time.monotonic() + _RECEIVER_KEPT_S * shown
        return self._receiver


def _serve(pipe: Any) -> None:
    """Until the console closes its end of the pipe, which it also does by dying."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.disable(logging.WARNING)  # the scan's own reconstruction will give them, once
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed process would leak
    import torch

    from pimae.reconstruction.pipeline import Pipeline

    torch.set_num_threads(min(torch.get_num_threads(), (os.cpu_count() or 2) // 2 or 1))
    # Pooling would take five times as long as all the rest, and leave the preview far behind.
    pipeline, memory = Pipeline(thorough=False, pooling=False), None
    pipeline.step(_rehearsal())
    recent = _RecentReceiver()
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    with suppress(EOFError, OSError):
        while True:
            frame, calibration, remembering = pipe.recv()
            try:
                memory, receiver = memory if remembering else None, recent.of(frame, calibration)
                result, memory = pipeline.step(frame, memory, calibration, receiver=receiver)
                pipe.send(_with_depth_between(result, frame.mask))
            except PimaeError as error:
                pipe.send(error)


class Previewer:
    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._pipe: Any = None
        self._process: Any = None

    def start(self) -> None:
        """Start the process. Loading takes seconds, which are better spent before a scan."""
        with self._turn:
            if not self._pipe:
                context = multiprocessing.get_context("spawn")
                self._pipe, other_end = context.Pipe()
                with other_end:
                    process = context.Process(target=_serve, args=[other_end], daemon=True)
                    process.start()
                self._process = process

    def close(self) -> None:
        """Kill the process, which may still be loading. It holds nothing that could be lost."""
        if self._process:
            self._process.kill()

    def fill(
        self, frame: Frame, calibration: Calibration, remembering: bool = False
    ) -> Reconstruction:
        """Reconstruct a frame. If `remembering`, it draws on the frames before, as in a movie."""
        self.start()
        with self._turn:
            try:
                self._pipe.send((frame, calibration, remembering))
                answer = self._pipe.recv()
            except (EOFError, OSError):
                self._pipe = None
                raise PimaeError("the preview has failed; the scan goes on without it") from None
        if isinstance(answer, PimaeError):
            raise answer
        return answer

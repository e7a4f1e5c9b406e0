"""`reconstruct` for runs and `fill` for arrays."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from pimae.core.calibration import Calibration
from pimae.core.checks import require_between
from pimae.core.errors import InputError
from pimae.core.files import File
from pimae.core.frame import Frame
from pimae.core.messages import warn
from pimae.core.reconstruction import Reconstruction
from pimae.core.store import copy_run
from pimae.reconstructing.wishes import Wishes, sampled_frames, with_speckle
from pimae.reconstruction.corrections import count_stages
from pimae.reconstruction.depth.gates import GateLike, parse_gates
from pimae.reconstruction.depth.goodness import check_histograms
from pimae.reconstruction.intensity.cross_validation import hold_out, on_lattice
from pimae.reconstruction.pipeline import Pipeline, is_thorough
from pimae.reconstruction.stage import Conditions, Draft
from pimae.reports.run import Run, RunWriter

UNFINISHED = "unfinished"
"""The topic of the warning about a run that was stopped."""


def _path(file: File | None) -> Path | None:
    return Path(file) if file else None


def fill(
    counts: ArrayLike,
    mask: ArrayLike,
    *,
    method: str = "pimae",
    weights: File | None = None,
    device: str = "auto",
    quality: str | None = None,
    exposure_s: ArrayLike | None = None,
    dwell_s: float | None = None,
    speckle: float | None = None,
) -> Reconstruction:
    """Fill in the unscanned pixels of one picture, without making a run.

    Parameters
    ----------
    counts : array
        The photons counted at each pixel, (height, width). Unscanned pixels may hold any number.
    mask : array of bool
        True where the pixel was scanned, in the same shape.
    method, weights, device, quality, speckle
        As for `reconstruct`.
    exposure_s : array, optional
        Each pixel's counting time in seconds, in the same shape. Without it, all are taken to be
        equal.
    dwell_s : float, optional
        With `exposure_s`, the result is the counts in this many seconds. Without it, the median
        exposure of the scanned pixels is taken.

    Returns
    -------
    Reconstruction
        It has `intensity` and `intensity_std`, in counts.

    Raises
    ------
    InputError
        If the shapes differ, a scanned count is negative or NaN, or no pixel was scanned.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> counts, mask = rng.poisson(100, (16, 16)), rng.random((16, 16)) < 0.25
    >>> result = pimae.fill(counts, mask)
    >>> print(result.intensity.shape, result.intensity.mean().round(-1))
    (16, 16) 100.0
    """
    if dwell_s is not None:
        require_between("the dwell in seconds", dwell_s, 1e-15, 1e6)
    exposure = None if exposure_s is None else np.asarray(exposure_s)
    frame = Frame(np.asarray(counts), np.asarray(mask), dwell_s, exposure_s=exposure)
    if not frame.mask.any():
        raise InputError("the mask has no scanned pixel")
    pipeline = Pipeline(method, _path(weights), None, device, is_thorough(quality))
    return pipeline([frame], with_speckle(Calibration(), speckle))[0]


def reconstruct(
    run: File,
    *,
    method: str = "pimae",
    weights: File | None = None,
    depth_weights: File | None = None,
    calibration: Calibration | File | None = None,
    device: str = "auto",
    check: bool = False,
    out: File | None = None,
    movie: bool = False,
    quality: str | None = None,
    gate: GateLike | Iterable[GateLike] | None = None,
    pooling: bool = True,
    other_rate: File | None = None,
    ratio: str | None = None,
    speckle: float | None = None,
) -> Run:
    """Fill in every frame of a run, and store the result in it beside any earlier ones.

    A run with photon times gets depth as well as intensity.

    Parameters
    ----------
    run : Run or path
        The run. It may be unfinished.
    method : str, default "pimae"
        "pimae" is the network. "biharmonic", "smooth" and "nearest" are classical methods.
    weights : path, optional
        Weights from `train`, in place of the shipped ones.
    depth_weights : path, optional
        Weights from `train` with the preset "pooling" or "depth", in place of the shipped ones.
    calibration : Calibration or path, optional
        Use this one in place of the one that the run was acquired with.
    device : str, default "auto"
        Where to compute: "cpu", "cuda", "cuda:N" or "mps". "auto" takes a GPU if there is one.
    check : bool, default False
        Hold back some scanned pixels, and compare how well this method and the classical ones
        predict them. The scores are under "check" in `Run.reconstructions`. With photon times, the
        fitted histograms are tested too, and "histograms" there says whether the model "fits".
    out : path, optional
        Leave the run alone, and store the result in a new copy of it with this name.
    movie : bool, default False
        Let each frame draw on the frames before it.
    quality : str, optional
        "fast" runs only the model's first, small network, and "best" all of it. Without it, "best"
        is used up to 256x256 pixels or on a GPU.
    gate : str, (float, float) or a list of them, optional
        Use only the light from between two ranges: "7m:7.9m", "47ns:53ns", or (7, 7.9) in metres.
        A list of gates stores one result for each. The run must have photon times. A gate that
        lies past the laser's period gives the ranges within it.
    pooling : bool, default True
        With False, each pixel's depth comes from its own photons alone, and unscanned pixels have
        none.
    other_rate : Run or path, optional
        A reconstructed scan of the same scene at another laser rate. The two together give ranges
        beyond one period.
    ratio : str, optional
        The two channels whose ratio is a layer, by name or number, as in "crossed/parallel".
        Without it, that is "1/0".
    speckle : float, optional
        The contrast of speckle, from 0 to 1. Without it, that is the calibration's, or else it is
        estimated from each frame.

    Returns
    -------
    Run
        The run, or its copy, opened afresh. `Run.reconstruction` gives the result.

    Raises
    ------
    InputError
        If an option cannot be used, or the run has no scanned pixel.
    StoreError
        If the run is damaged, read-only, or still being written.

    Examples
    --------
    >>> run = pimae.acquire("run.zarr", pattern="bluenoise75", size=16, scene="R")
    >>> run = pimae.reconstruct(run)
    >>> run.reconstruction().intensity.shape
    (16, 16)
    """
    source, other = Run(run), Calibration.of(calibration) if calibration else None
    pipeline = Pipeline(
        method, _path(weights), _path(depth_weights), device, is_thorough(quality), bool(pooling)
    )
    wishes = Wishes(other, parse_gates(gate), movie, _path(other_rate), ratio, speckle)
    plans = wishes.conditions(source)
    path = copy_run(source.path, Path(out)) if out else source.path
    for conditions in plans:
        reconstruct_with(pipeline, path, conditions, check)
    return Run(path)


def reconstruct_with(pipeline: Pipeline, path: Path, conditions: Conditions, check: bool) -> str:
    """Returns the name under which the result is stored."""
    with RunWriter.locked(path) as writer:
        run, used = writer.run, conditions.calibration
        if not run.complete:
            warn(
                f"{path} is unfinished; reconstructing from the {run.visit_count:,} visits that it "
                "has",
                UNFINISHED,
            )
        if conditions.movie and not pipeline.intensity.remembers:
            conditions = replace(conditions, movie=False)
            warn(
                "each frame is reconstructed alone: only the method pimae can use earlier frames, "
                "and only with the shipped weights or those from `pimae train --preset movie`"
            )
        shape = run.header.region[2:] if run.header.region else run.header.shape
        details = pipeline.details(shape, conditions)
        details["calibration"] = None if used == Calibration() else used.to_json()
        details["movie"] = conditions.movie
        if conditions.gate:
            details["gate_m"] = conditions.gate.to_json()
        if conditions.receiver:
            details["assumed"] = conditions.receiver.assumptions
        if check:
            details |= _check(run, pipeline, conditions)
        return writer.add_reconstruction(details, _blocks(run, pipeline, conditions))


def _blocks(run: Run, pipeline: Pipeline, conditions: Conditions) -> Iterator[list[Reconstruction]]:
    state, total = None, run.header.frames
    with tqdm(None, "reconstructing", total, False, unit="frame", delay=1, disable=None) as bar:
        for block in run.frame_blocks():
            frames, results = [run.frame(index) for index in block], []
            if conditions.movie:
                for frame in frames:
                    result, state = pipeline.step(frame, state, **vars(conditions))
                    results.append(result)
                    bar.update()
            else:
                results = pipeline(frames, **vars(conditions))
                bar.update(len(block))
            yield results


def _check(run: Run, pipeline: Pipeline, conditions: Conditions) -> dict[str, Any]:
    measured = sampled_frames(run)
    drafts = [Draft(frame, frame) for frame in measured]
    for stage in count_stages(conditions):
        stage.apply(drafts)
    frames = [replace(draft.frame, channel_counts=None) for draft in drafts]
    stated = with_speckle(Calibration(), conditions.calibration.speckle_contrast)
    methods = (pipeline, *map(Pipeline, ("biharmonic", "smooth")))
    found = {
        "check": hold_out(
            frames, {each.method: partial(each, calibration=stated) for each in methods}
        ),
        "lattice": any(on_lattice(frame.mask) for frame in frames),
    }
    if conditions.receiver:
        found["histograms"] = check_histograms(
            measured, conditions.calibration, conditions.receiver
        )
    return found

"""Loading point clouds, and labelled sets of them, from runs, files or arrays."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pimae.core.checks import unknown
from pimae.core.cloud import BACKGROUND, Cloud, CloudSet, finite_cloud, require_few_points
from pimae.core.errors import InputError
from pimae.core.files import File
from pimae.core.messages import inform, warn
from pimae.core.store import Run
from pimae.formats.cloud_sets import read_cloud_set
from pimae.formats.cloud_units import METRES
from pimae.formats.clouds import read_cloud
from pimae.reconstruction.points.camera_axes import camera_view_deg
from pimae.reconstruction.points.foreground import foreground
from pimae.reconstruction.points.run_geometry import run_cloud

CloudSource = File | np.ndarray
_A_WHOLE_VIEW_DEG = 30


@dataclass(frozen=True)
class CloudFile:
    """A cloud file or a run, with what it does not say itself. It serves wherever its path does.

    Examples
    --------
    >>> run = pimae.acquire("run.zarr", pattern="raster", timing=True, scene="ball", seed=1)
    >>> file = pimae.export(pimae.reconstruct(run), "ball.ply")
    >>> [thing.size_m[0] < 0.001 for thing in pimae.objects(pimae.CloudFile(file, unit="mm"))]
    [True]
    """

    path: File
    """The file or the run."""
    unit: str | None = None
    """Of a file's coordinates: "um", "mm", "cm", "m", "km", "in", "ft" or "us-ft"."""
    camera_axes: bool | None = None
    """True if a file has z forward and y down, and False if it has z up."""
    field_deg: float | None = None
    """A run's field of view across the longer side, in degrees."""

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def __str__(self) -> str:
        return os.fspath(self.path)


def as_run(source: CloudSource) -> Run | None:
    return Run(source) if isinstance(source, str | os.PathLike) and Path(source).is_dir() else None


def load_cloud(source: CloudSource, frame: int = 0) -> Cloud:
    """A cloud file, an array (n, 3), or one frame of a reconstructed run: in metres, with z up."""
    if not isinstance(source, str | os.PathLike):
        return stored_cloud(source, frame)
    given = source if isinstance(source, CloudFile) else CloudFile(source)
    if run := as_run(source):
        if given.unit or given.camera_axes:
            raise InputError("--unit and --camera-axes are for cloud files, and not for runs")
        run.require_frame(frame)
        return run_cloud(run, frame, field_deg=given.field_deg)
    if given.field_deg is not None:
        raise InputError("--field is for runs, and not for cloud files")
    cloud = stored_cloud(given, frame)
    turned = (
        _in_camera_axes(Path(source), cloud) if given.camera_axes is None else given.camera_axes
    )
    return cloud.upright() if turned else cloud


def _in_camera_axes(path: Path, cloud: Cloud) -> bool:
    """A PCD is in its sensor's axes. No other format says where the sensor was."""
    if "camera_axes" in cloud.notes or "measured" in cloud.fields:  # pimae wrote it
        return "camera_axes" in cloud.notes
    if cloud.triangles is not None or (view_deg := camera_view_deg(cloud.xyz)) is None:
        return False
    if path.suffix.lower() == ".pcd":
        inform(
            f"{path} lies along z from its sensor, so it is in camera axes; --z-up overrules that"
        )
        return True
    if view_deg > _A_WHOLE_VIEW_DEG:
        raise InputError(
            f"{path} lies along z from its origin. Give --camera-axes if z is forward and y down, "
            "or --z-up if z is up"
        )
    return False


def stored_cloud(source: CloudSource, frame: int = 0, in_a_set: bool = False) -> Cloud:
    """A cloud file or an array in its own axes, and in metres."""
    if frame:
        raise InputError("--frame chooses among a run's frames; a cloud has none")
    if isinstance(source, str | os.PathLike):
        unit = source.unit if isinstance(source, CloudFile) else None
        if unit is not None and unit not in METRES:
            raise unknown("unit", unit, METRES)
        cloud, name = read_cloud(Path(source), METRES.get(unit or ""), in_a_set), str(source)
    elif (xyz := np.asarray(source, float)).shape[1:] == (3,):
        require_few_points("the array", len(xyz))
        cloud, name = finite_cloud(xyz), "the array"
    else:
        raise InputError(f"a cloud is an array of shape (n, 3), not {xyz.shape}")
    if cloud.dropped:
        warn(
            f"{cloud.dropped:,} points of {name} are not finite or are 0 0 0, which stands for no "
            "return, and were dropped"
        )
    return cloud


def load_cloud_set(source: Path) -> CloudSet:
    """A labelled set without backgrounds: the part -1 if marked, or else cut from a run's cloud."""

    def load(member: Path) -> Cloud:
        cloud = load_cloud(member) if member.is_dir() else stored_cloud(member, in_a_set=True)
        if "camera_axes" in cloud.notes or member.suffix.lower() == ".pcd":
            cloud = cloud.upright() if _in_camera_axes(member, cloud) else cloud
        if (marked := cloud.fields.get("part", np.empty(0)) == BACKGROUND).any():
            return cloud.pick(~marked)
        return cloud.pick(foreground(cloud.xyz)) if "measured" in cloud.fields else cloud

    return read_cloud_set(source, load)


def cloud_summary(cloud: Cloud) -> dict[str, Any]:
    low, high = (
        (cloud.xyz.min(0).tolist(), cloud.xyz.max(0).tolist()) if len(cloud) else (None, None)
    )
    return {"points": len(cloud), "dropped": cloud.dropped, "min": low, "max": high}

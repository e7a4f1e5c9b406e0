"""`pimae points complete`: a scan's cloud, and the hidden side of each object in it."""

import numpy as np

from pimae.core.errors import InputError
from pimae.core.files import File
from pimae.core.messages import warn
from pimae.points.clouds import CloudSource, as_run, load_cloud
from pimae.points.single_object import PredictedCloud
from pimae.reconstruction.points.back_projection import directions
from pimae.reconstruction.points.classification import on_device
from pimae.reconstruction.points.clusters import were_measured
from pimae.reconstruction.points.completion import chamfer_distance, completed
from pimae.reconstruction.points.gallery import Gallery
from pimae.reconstruction.points.run_geometry import beam_tangents
from pimae.reconstruction.points.sampling import surface


def _gallery(weights: File | None, device: str) -> Gallery:
    if gallery := on_device(weights, device, "describer", "pretrained").gallery:
        return gallery
    raise InputError(
        f"{weights} cannot predict a hidden side; give weights from `pimae points train-shapes` "
        "or `teach`, or none"
    )


def complete(
    source: CloudSource, truth: File | None, weights: File | None, frame: int, device: str
) -> PredictedCloud:
    """The scores are Chamfer distances to the truth, in the cloud's unit, where that is known."""
    cloud, true_xyz = load_cloud(source, frame), _true_points(source, truth)
    if cloud.triangles is not None:
        raise InputError(f"{source} is a mesh, and not a scan from one side")
    whole = completed(surface(cloud, str(source)), _gallery(weights, device))
    if len(whole) == len(cloud):
        warn("no object with a hidden side was found, so no points were added")
    xyz, measured = cloud.xyz, were_measured(cloud)
    rivals = {"depth": xyz, "measured": xyz[measured], "completed": whole.xyz}
    scored = {name: each for name, each in rivals.items() if len(each) and len(true_xyz)}
    return PredictedCloud(
        whole, {name: chamfer_distance(each, true_xyz) for name, each in scored.items()}
    )


def _true_points(source: CloudSource, truth: File | None) -> np.ndarray:
    if truth:
        cloud = load_cloud(truth)
        return cloud.xyz if cloud.triangles is None else surface(cloud).xyz
    if not (run := as_run(source)) or (range_m := run.truth().get("depth_m")) is None:
        return np.empty((0, 3))
    return (directions(beam_tangents(run)[0]) * range_m[..., None])[np.isfinite(range_m)]

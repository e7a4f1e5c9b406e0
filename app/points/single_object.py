"""`classify`, `segment`, `embed` and `reconstruct`: Point-MAE's answers about one cloud."""

from dataclasses import dataclass, replace

import numpy as np

from pimae.core.checks import unknown
from pimae.core.cloud import BACKGROUND, Cloud
from pimae.core.errors import InputError
from pimae.core.files import File
from pimae.core.messages import inform, warn
from pimae.points.clouds import CloudSource, as_run, load_cloud
from pimae.reconstruction.points.classification import (
    Classification,
    load_namer,
    named,
    names_or_numbers,
    on_device,
)
from pimae.reconstruction.points.foreground import foreground
from pimae.reconstruction.points.gallery import UNKNOWN
from pimae.reconstruction.points.inference import Sample
from pimae.sim.solids import OBJECTS


@dataclass(frozen=True, eq=False)
class Segmentation:
    """The parts of one object, as `segment` gives them."""

    category: str
    """The object's class, or "unknown", which is then also its one part."""
    part_names: tuple[str, ...]
    """The names of all parts that the weights know."""
    cloud: Cloud
    """The whole cloud, with its background. Its `xyz` are the points (n, 3) in metres, z up."""
    parts: np.ndarray
    """For each point an index into `part_names`, or -1 for the background."""


@dataclass(frozen=True, eq=False)
class PredictedCloud:
    cloud: Cloud
    """Its field `predicted` is 1 for the model's points."""
    scores: dict[str, float]


def _object_in(
    source: CloudSource,
    frame: int,
    weights: File | None,
    cut_background: bool | None,
    expects_scans: bool = False,
) -> tuple[Cloud, np.ndarray, Cloud]:
    """The whole cloud, which of its points are the object's, and those as a cloud."""
    cloud, run = load_cloud(source, frame), as_run(source)
    if not weights and not (run and run.header.scan and run.header.scan.scene in OBJECTS):
        warn(
            "the shipped weights know only nine simulated solids, scanned from one side with y "
            "away and z up; for other objects see `pimae points teach`"
        )
    usual = ("measured" in cloud.fields or expects_scans or not weights) and cloud.triangles is None
    cut = usual if cut_background is None else cut_background
    if not cut or (kept := foreground(cloud.xyz)).all():
        if cut_background:
            warn("no background was found; it is sought as seen from the origin, along y")
        return cloud, np.ones(len(cloud), bool), cloud
    inform(f"{(~kept).sum():,} of {len(kept):,} points are background")
    return cloud, kept, cloud.pick(kept)


def classify(
    cloud: CloudSource,
    *,
    weights: File | None = None,
    frame: int = 0,
    normalize: bool = True,
    cut_background: bool | None = None,
    device: str = "auto",
) -> Classification:
    """Name the one object in a cloud, or call it unknown.

    Parameters
    ----------
    cloud : Run, path, CloudFile or array
        A reconstructed run with depth, a cloud file, or an array (n, 3). Points are in metres, with
        x to the right, y away from the scanner and z up, unless the file or a `CloudFile` says
        otherwise.
    weights : path, optional
        Weights from `teach` or `train_points`, or a .pth of Point-MAE's authors. Without it, the
        shipped ones are used, which know only nine simulated solids.
    frame : int, default 0
        Which frame of a run, from 0.
    normalize : bool, default True
        Centre the object and scale it to the unit ball before the network sees it. With the shipped
        or taught weights, `classify` always does that.
    cut_background : bool, optional
        Whether to take away wall and floor first. Without it, that is done for a run and for the
        shipped or taught weights, but never for a mesh.
    device : str, default "auto"
        Where to compute: "cpu", "cuda", "cuda:N" or "mps". "auto" takes a GPU if there is one.

    Returns
    -------
    Classification
        The object's `name`, and the probability of each class.

    Raises
    ------
    InputError
        If the cloud cannot be read, or the object has fewer than 64 points.

    Examples
    --------
    >>> run = pimae.acquire("run.zarr", pattern="raster", timing=True, scene="ball", seed=1)
    >>> pimae.classify(pimae.reconstruct(run)).name
    'ball'
    """
    trained = load_namer(weights, device)
    thing = _object_in(cloud, frame, weights, cut_background, trained.model.kind == "describer")[2]
    return named(trained, thing, normalize)


def segment(
    cloud: CloudSource,
    *,
    category: str | int | None = None,
    weights: File | None = None,
    frame: int = 0,
    normalize: bool = True,
    cut_background: bool | None = None,
    device: str = "auto",
) -> Segmentation:
    """Label every point of one object with its part, such as a chair's seat or legs.

    Parameters
    ----------
    cloud, frame, normalize, device
        As for `classify`.
    category : str or int, optional
        The object's class, by name or number. With a describer, such as the shipped one, it is
        found as by `classify` if you leave it out. Other weights need it if they know several.
    weights : path, optional
        A segmenter from `train_points`, a describer from `pimae points train-shapes`, or a .pth of
        Point-MAE's authors, in place of the shipped describer.
    cut_background : bool, optional
        Whether to take away wall and floor first. Without it, that is done for a run and for a
        describer, but never for a mesh.

    Returns
    -------
    Segmentation
        The cloud, and the part of each of its points.

    Examples
    --------
    >>> run = pimae.acquire("run.zarr", pattern="raster", timing=True, scene="chair", seed=1)
    >>> result = pimae.segment(pimae.reconstruct(run), category="chair")
    >>> seat_m = result.cloud.xyz[result.parts == result.part_names.index("seat")]
    >>> len(seat_m) > 0
    True
    """
    trained = on_device(weights, device, "segmenter")
    size, vocabulary = trained.model.size, trained.vocabulary
    categories = names_or_numbers(vocabulary.classes, size.categories)
    whole, kept, thing = _object_in(cloud, frame, weights, cut_background, bool(trained.gallery))
    part_names = names_or_numbers(vocabulary.parts, size.labels)
    parts = np.full(len(whole), BACKGROUND, np.int32)
    if category is None and trained.gallery:
        answer = named(replace(trained, model=trained.gallery.describer), thing)
        if not answer.known:
            warn(
                "the object is of no class that the weights know, so its parts are unknown; for "
                f"those of the likeliest, give --category {answer.classes[answer.logits.argmax()]}"
            )
            parts[kept] = len(part_names)
            return Segmentation(UNKNOWN, (*part_names, UNKNOWN), whole, parts)
        category = answer.name
    number = _category_number(category, categories)
    parts[kept] = Sample(trained, thing, normalize).parts(number)
    return Segmentation(categories[number], part_names, whole, parts)


def _category_number(category: str | int | None, categories: tuple[str, ...]) -> int:
    if category is None and len(categories) > 1:
        raise InputError(f"these weights need a --category: {', '.join(categories)}")
    numbers = {str(n): n for n in range(len(categories))}
    numbers |= {name.lower(): n for n, name in enumerate(categories)}
    if (word := str(category or 0).lower()) not in numbers:
        raise unknown("category", word, categories)
    return numbers[word]


def embed(
    cloud: CloudSource,
    *,
    weights: File | None = None,
    frame: int = 0,
    normalize: bool = True,
    cut_background: bool | None = None,
    device: str = "auto",
) -> np.ndarray:
    """Describe the shape of one object by a vector, so that like shapes get like vectors.

    Parameters
    ----------
    cloud, frame, normalize, device
        As for `classify`.
    weights : path, optional
        Weights of any kind of Point-MAE, in place of the shipped describer's.
    cut_background : bool, optional
        As for `segment`.

    Returns
    -------
    numpy.ndarray
        The maximum and then the mean of the encoder's tokens, each as long as the model is wide.

    Examples
    --------
    >>> box_m = np.random.default_rng(0).uniform(0, 0.1, (500, 3))
    >>> pimae.embed(box_m, cut_background=False).shape
    (192,)
    """
    return embedded(cloud, weights, frame, normalize, cut_background, device)[0]


def embedded(
    cloud: CloudSource,
    weights: File | None,
    frame: int,
    normalize: bool,
    cut_background: bool | None,
    device: str,
) -> tuple[np.ndarray, np.ndarray]:
    """The vector, and the points that it describes."""
    trained = on_device(weights, device, "describer", "classifier", "segmenter", "pretrained")
    thing = _object_in(cloud, frame, weights, cut_background)[2]
    return Sample(trained, thing, normalize).embedding(), thing.xyz


def reconstruct_masked(
    cloud: CloudSource,
    seed: int,
    masking: str,
    weights: File | None,
    frame: int,
    normalize: bool,
    cut_background: bool | None,
    device: str,
) -> PredictedCloud:
    trained = on_device(weights, device, "pretrained")
    thing = _object_in(cloud, frame, weights, cut_background)[2]
    shown, predicted, loss = Sample(trained, thing, normalize).masked_reconstruction(seed, masking)
    flags = np.repeat(np.arange(2, dtype=np.int32), [len(shown), len(predicted)])
    both = Cloud(
        np.r_[shown, predicted], {"predicted": flags}, notes=thing.notes, turned=thing.turned
    )
    return PredictedCloud(both, {"chamfer_l2": loss})

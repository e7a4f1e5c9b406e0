"""`classify`, `segment`, `embed` and the two fills: Point-MAE's answers about one cloud."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.special import softmax

from pimae.core.cloud import BACKGROUND, Cloud
from pimae.core.errors import InputError
from pimae.core.files import File
from pimae.core.tables import unknown
from pimae.points.clouds import CloudSource, as_run, load_cloud
from pimae.reconstruction.depth.points import directions
from pimae.reconstruction.devices import choose_device
from pimae.reconstruction.points.checkpoints import Trained, load_trained
from pimae.reconstruction.points.completion import chamfer_distance, completed
from pimae.reconstruction.points.foreground import foreground
from pimae.reconstruction.points.inference import Sample
from pimae.reconstruction.run_points import beam_tangents
from pimae.reconstruction.weights import shipped
from pimae.sim.solids import OBJECTS

log = logging.getLogger("pimae")


@dataclass(frozen=True, eq=False)
class Classification:
    classes: tuple[str, ...]
    logits: np.ndarray
    xyz: np.ndarray
    """The object's points, without any background."""

    @property
    def name(self) -> str:
        return self.classes[self.logits.argmax()]

    @property
    def probabilities(self) -> np.ndarray:
        return softmax(self.logits)


@dataclass(frozen=True, eq=False)
class Segmentation:
    category: str
    part_names: tuple[str, ...]
    cloud: Cloud
    parts: np.ndarray
    """For each point an index into `part_names`, or -1 for the background."""


@dataclass(frozen=True, eq=False)
class Filling:
    cloud: Cloud
    """Its field `predicted` is 1 for the model's points."""
    scores: dict[str, float]


def _trained(weights: File | None, device: str, *kinds: str) -> Trained:
    trained = load_trained(Path(weights) if weights else shipped(kinds[0]), *kinds)
    trained.model.to(choose_device(device))
    return trained


def _object_in(
    source: CloudSource, frame: int, weights: File | None, cut_background: bool | None
) -> tuple[Cloud, np.ndarray, Cloud]:
    """The whole cloud, which of its points are the object's, and those as a cloud."""
    cloud, run = load_cloud(source, frame), as_run(source)
    if not weights and not (run and run.header.settings.get("scene") in OBJECTS):
        log.warning(
            "the shipped weights know only nine simulated solids, scanned from one side with y "
            "away and z up; for other objects see `pimae points train`"
        )
    usual = ("measured" in cloud.fields or not weights) and cloud.triangles is None
    cut = usual if cut_background is None else cut_background
    if not cut or (kept := foreground(cloud.xyz)).all():
        if cut_background:
            log.warning("no background was found; it is sought as seen from the origin, along y")
        return cloud, np.ones(len(cloud), bool), cloud
    log.info("%s of %s points are background", f"{(~kept).sum():,}", f"{len(kept):,}")
    return cloud, kept, cloud.pick(kept)


def _names(known: tuple[str, ...], count: int) -> tuple[str, ...]:
    return known or tuple(map(str, range(count)))


def classify(
    cloud: CloudSource,
    *,
    weights: File | None = None,
    frame: int = 0,
    normalize: bool = True,
    cut_background: bool | None = None,
    device: str = "auto",
) -> Classification:
    """Name the object in a run, a cloud file or an array (n, 3)."""
    trained = _trained(weights, device, "classifier")
    thing = _object_in(cloud, frame, weights, cut_background)[2]
    logits = Sample(trained, thing, normalize).logits()
    return Classification(_names(trained.vocabulary.classes, len(logits)), logits, thing.xyz)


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
    """Label every point with its part. With the shipped weights, `category` is found if need be."""
    trained = _trained(weights, device, "segmenter")
    size, vocabulary = trained.model.size, trained.vocabulary
    categories = _names(vocabulary.classes, size.categories)
    whole, kept, thing = _object_in(cloud, frame, weights, cut_background)
    if category is None and not weights:
        classifier = _trained(None, device, "classifier")
        category = classifier.vocabulary.classes[Sample(classifier, thing).logits().argmax()]
    number = _category_number(category, categories)
    parts = np.full(len(whole), BACKGROUND, np.int32)
    parts[kept] = Sample(trained, thing, normalize).parts(number)
    return Segmentation(categories[number], _names(vocabulary.parts, size.labels), whole, parts)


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
    """One vector that describes the object's shape."""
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
    trained = _trained(weights, device, "classifier", "segmenter", "pretrained")
    thing = _object_in(cloud, frame, weights, cut_background)[2]
    return Sample(trained, thing, normalize).embedding(), thing.xyz


def _joined(given: np.ndarray, predicted: np.ndarray) -> Cloud:
    flags = np.repeat(np.arange(2, dtype=np.int32), [len(given), len(predicted)])
    return Cloud(np.r_[given, predicted], {"predicted": flags})


def reconstruct_masked(
    cloud: CloudSource,
    seed: int,
    masking: str,
    weights: File | None,
    frame: int,
    normalize: bool,
    cut_background: bool | None,
    device: str,
) -> Filling:
    trained = _trained(weights, device, "pretrained")
    sample = Sample(trained, _object_in(cloud, frame, weights, cut_background)[2], normalize)
    shown, predicted, loss = sample.masked_reconstruction(seed, masking)
    return Filling(_joined(shown, predicted), {"chamfer_l2": loss})


def complete(
    source: CloudSource, truth: File | None, weights: File | None, frame: int, device: str
) -> Filling:
    """The scores are Chamfer distances to the truth, in the cloud's unit, where that is known."""
    cloud = load_cloud(source, frame)
    if "measured" not in cloud.fields:
        raise InputError(
            f"{source} does not say which points were measured; give a run, or a cloud that "
            "`pimae export` made of one. `points reconstruct` takes any cloud"
        )
    measured, true_xyz = cloud.fields["measured"] > 0, _true_points(source, truth)
    if measured.all() or not measured.any():
        raise InputError(f"{source} needs both measured and unscanned points to be completed")
    model = _trained(weights, device, "pretrained").model
    filling = Filling(_joined(cloud.xyz[measured], completed(model, cloud.xyz, measured)), {})
    if not len(true_xyz):
        return filling
    rivals = {"completed": filling.cloud.xyz, "measured": cloud.xyz[measured], "depth": cloud.xyz}
    return replace(
        filling, scores={name: chamfer_distance(xyz, true_xyz) for name, xyz in rivals.items()}
    )


def _true_points(source: CloudSource, truth: File | None) -> np.ndarray:
    if truth:
        return load_cloud(truth).xyz
    if not (run := as_run(source)) or (range_m := run.truth().get("depth_m")) is None:
        return np.empty((0, 3))
    return (directions(beam_tangents(run)[0]) * range_m[..., None])[np.isfinite(range_m)]

"""`pimae points teach`: weights that know a lab's own objects, from a few scans of each."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from pimae.core.cloud import Specimen
from pimae.core.errors import InputError
from pimae.core.files import File
from pimae.points.clouds import load_cloud_set
from pimae.points.naming import load_describer, on_device
from pimae.reconstruction.points.architecture import Vocabulary
from pimae.reconstruction.points.checkpoints import save_trained
from pimae.reconstruction.points.describing import descriptions
from pimae.reconstruction.points.foreground import foreground
from pimae.reconstruction.points.gallery import UNKNOWN, Gallery
from pimae.reconstruction.points.models import Describer
from pimae.reconstruction.points.sampling import at_most, surface
from pimae.reconstruction.training.runs import require_place

log = logging.getLogger("pimae")
_MOST_EXAMPLES = 4000


def described(describer: Describer, specimens: Sequence[Specimen]) -> np.ndarray:
    """Each is cut from its background, as `classify` will cut what it is asked about."""
    rows = []
    for specimen in tqdm(specimens, "describing", leave=False, delay=1, disable=None):
        cloud = specimen.read()
        xyz = surface(cloud, specimen.name).xyz
        is_cut = "measured" in cloud.fields or cloud.triangles is not None
        rows.append(descriptions(describer, [xyz if is_cut else xyz[foreground(xyz)]])[0])
    return np.array(rows)


def examples_among(specimens: Sequence[Specimen]) -> list[Specimen]:
    """All, or of a large set a like number from each class."""
    classes: dict[int, list[Specimen]] = {}
    for specimen in specimens:
        classes.setdefault(specimen.label, []).append(specimen)
    most = max(2, _MOST_EXAMPLES // max(len(classes), 1))
    return [own[index] for own in classes.values() for index in at_most(len(own), most)]


def gallery_of(describer: Describer, examples: Sequence[Specimen]) -> Gallery:
    labels = np.unique([example.label for example in examples], return_inverse=True)[1]
    return Gallery.taught(describer, described(describer, examples), labels)


def teach(
    data: File,
    out: File = "weights.safetensors",
    *,
    start: File | None = None,
    device: str = "auto",
) -> Path:
    """Make weights for `classify` and `objects` from a folder of scans for each class."""
    require_place(out := Path(out), resume=False)
    origin = on_device(None if start == "shipped" else start, device, "describer", "classifier")
    clouds = load_cloud_set(Path(data))
    if not (examples := examples_among(clouds.split("train", "validation", ""))):
        raise InputError(f"{data} has no clouds outside its test set")
    classes = tuple(clouds.classes[n] for n in sorted({example.label for example in examples}))
    if UNKNOWN in map(str.lower, classes):
        raise InputError(f"`{UNKNOWN}` is the name of what fits no class; take that folder away")
    if isinstance(origin.model, Describer):
        gallery = gallery_of(origin.model, examples)
        origin = replace(origin, vocabulary=Vocabulary(classes))
    else:
        gallery = gallery_of(load_describer(None, device), examples)
    save_trained(out, replace(origin, gallery=gallery))
    log.info("%d scans of %s", len(examples), ", ".join(classes))
    for example, label, logits in zip(
        examples, gallery.labels, gallery.likeness_to_the_others(), strict=True
    ):
        if len(examples) <= 200 and logits.argmax() != label and np.isfinite(logits[label]):
            log.warning(
                "%s looks more like the scans of %s", example.name, classes[logits.argmax()]
            )
    return out

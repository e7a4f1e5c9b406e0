"""The sizes of Point-MAE, and what a trained model knows of its labels."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class PointArchitecture:
    """The defaults are the paper's size A."""

    width: int = 384
    depth: int = 12
    decoder_depth: int = 4
    labels: int = 0
    """Classes or parts to tell apart."""
    categories: int = 0
    """Kinds of object that the segmenter can be told of."""
    head_width: int = 64
    embedder_width: int = 128
    """Of the patch embedder's first layer; the next two double it."""
    labeller_width: int = 256
    """Of the segmenter's last hidden layer; the others scale with it."""
    points: int = 1024
    """How many of a cloud's points the model sees."""
    points_a_patch: int = 32
    points_a_centre: int = 16
    lean: bool = False
    """For a short training on generated shapes, which never run out: narrower, and no drop path."""
    parts: int = 0
    """That a describer's segmenter tells apart."""


SIZES = {
    "A": PointArchitecture(),
    "B": PointArchitecture(width=768),
    "C": PointArchitecture(depth=24, decoder_depth=8),
    # As many patches as A, and as wide, from half the points.
    "small": PointArchitecture(
        width=96,
        depth=4,
        decoder_depth=2,
        head_width=24,
        embedder_width=32,
        labeller_width=64,
        points=512,
        points_a_patch=16,
        points_a_centre=8,
    ),
}
DESCRIBER = PointArchitecture(
    width=96,
    depth=3,
    decoder_depth=1,
    head_width=32,
    embedder_width=16,
    labeller_width=48,
    points=256,
    points_a_patch=12,
    points_a_centre=8,
    lean=True,
)
"""Half the patches of `small`, as an object in a scene has few points."""
SEPARATOR = PointArchitecture(
    width=64, depth=7, decoder_depth=0, head_width=16, embedder_width=8, lean=True
)
"""A scene brings its own patches, so the numbers of points do not apply."""


@dataclass(frozen=True)
class Vocabulary:
    classes: tuple[str, ...] = ()
    parts: tuple[str, ...] = ()
    parts_of_class: tuple[tuple[int, ...], ...] = ()
    """The segmenter chooses among these alone."""

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Vocabulary":
        parts_of_class = tuple(map(tuple, fields["parts_of_class"]))
        return cls(tuple(fields["classes"]), tuple(fields["parts"]), parts_of_class)

"""The shipped point weights on unseen solids, through `acquire` and `reconstruct`.

Give a set from `pimae points simulate --count 1800` for the classical rival to draw on; else it is
made anew.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from templates import Templates

import pimae
from pimae.points.clouds import load_cloud_set
from pimae.points.simulated_sets import save_set, true_parts
from pimae.reconstruction.learning.weights import shipped
from pimae.reconstruction.points.checkpoints import load_trained
from pimae.reconstruction.points.training.scores import shape_iou
from pimae.sim import scenes, solids

NAMES = list(solids.OBJECTS)
CASES = (("random75", 32, 20), ("random75", 64, 20), ("random90", 64, 20))
SEGMENTER = load_trained(shipped("describer"), "segmenter")


def scores(run: pimae.Run, name: str, seed: int, rival: Templates) -> list[float]:
    """The segmenter is given the likeliest class, and a wrong one costs it; the rival is told."""
    label, likeliest = NAMES.index(name), int(pimae.classify(run).logits.argmax())
    answer = pimae.segment(run, category=likeliest)
    xyz, parts = answer.cloud.xyz[answer.parts >= 0], answer.parts[answer.parts >= 0]
    pieces = solids.posed(name, np.random.default_rng([seed, *b"scene"]))
    truth = true_parts(pieces, scenes.View(run.header.shape, run.header.tangent_per_px), xyz)
    own = SEGMENTER.parts_of(label)
    ious = [shape_iou(each, truth, own) for each in (parts, rival.parts(xyz, label))]
    return [
        answer.category == name,
        rival.label(xyz) == label,
        *ious,
        *(ious if len(own) > 1 else [np.nan] * 2),
    ]


def main(folder: Path) -> None:
    known = Path(sys.argv[1]) if sys.argv[1:] else folder / "solids.npz"
    if not known.exists():
        save_set(known, 1800, None, None, 0)
    rival = Templates(load_cloud_set(known))
    for pattern, side_px, repeats in CASES:
        rows = []
        for seed, name in enumerate(NAMES * repeats, 2000 * side_px):
            path = folder / f"{pattern}-{seed}.zarr"
            pimae.acquire(path, pattern=pattern, size=side_px, scene=name, seed=seed, timing=True)
            try:
                rows.append(scores(pimae.reconstruct(path), name, seed, rival))
            except pimae.InputError:  # too few points: no answer counts as a wrong one
                several = len(SEGMENTER.parts_of(NAMES.index(name))) > 1
                rows.append([0, 0, 0, 0, *[0 if several else np.nan] * 2])
        print(
            f"{pattern} at {side_px}: {len(rows)} scans\n"
            "  accuracy {:.3f} ({:.3f}), mIoU {:.3f} ({:.3f}), "
            "with several parts {:.3f} ({:.3f})".format(*np.nanmean(rows, 0))
        )
        right = np.reshape(np.array(rows)[:, 0], (repeats, -1)).mean(0)
        print(" ", dict(zip(NAMES, right.tolist(), strict=True)), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))

"""The dense pictures that a run keeps for other programs. They are derived from its visits."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from pimae.core.files import discard, new_path, patiently, scratch_name
from pimae.core.store.pictures import new_mask_stack, new_stack
from pimae.core.store.reader import Run


def write_images(run: Run) -> None:
    """Counts with their mask, and the exposure where it is uneven."""
    images, shape = run.path / "images", (run.dense_frames, *run.header.shape)
    for name in ("counts", "exposure_s"):
        if (outdated := images / name).exists():  # by a resume
            discard(patiently(partial(outdated.rename, scratch_name(outdated))))
    totals, scanned = run.totals, 0
    # Most viewers cannot show 64-bit pictures.
    huge = totals.counts >= 2**32 and any(s.max() >= 2**32 for _, s, _ in _sums(run, "counts"))
    with new_path(images / "counts") as image:
        counts = new_stack(image, shape, "u8" if huge else "u4", "counts")
        masks = new_mask_stack(image, shape)
        for frames, sums, mask in _sums(run, "counts"):
            counts[frames], masks[frames] = sums, mask
            scanned += int(mask.sum())
    run.scanned_pixels = scanned  # which spares it another pass
    if run.is_exposed_unevenly:
        with new_path(images / "exposure_s") as image:
            exposures = new_stack(image, shape, "f4", "exposure_s")
            for frames, sums, _ in _sums(run, "dwell_s"):
                exposures[frames] = sums


def _sums(run: Run, column: str) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """For each block of frames: a column summed over each pixel's visits, and the mask."""
    for block in run.frame_blocks():
        yield slice(block.start, block.stop), *run.summed(column, block)

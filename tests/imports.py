"""Importing files, and seeing all that came of them."""

from pathlib import Path

import numpy as np

import pimae
from pimae.core.files import free_name


def imported(source, **options):
    return pimae.import_scan(source, free_name(Path("imported.zarr")), **options)


def histograms(run):
    """(frames, channels, height, width, bins). Without timing, there is one bin."""
    frames, channels = [run.frame(n) for n in range(run.header.frames)], len(run.header.channels)
    if not run.header.timebase:
        apart = [f.counts[None] if channels == 1 else f.channel_counts for f in frames]
        return np.array(apart)[..., None]
    bins = 1 + max(frame.photons.tick.max(initial=0) for frame in frames)
    found = np.zeros((len(frames), channels, frames[0].mask.size, bins), int)
    for own, photons in zip(found, (frame.photons for frame in frames), strict=True):
        np.add.at(own, (photons.channel, photons.pixel, photons.tick), photons.count)
    return found.reshape(len(frames), channels, *run.header.shape, bins)
